"""Builds the tests' consumer project against the package, and runs its AdamW step."""

from io import StringIO

from conan import ConanFile
from conan.errors import ConanException
from conan.tools.build import can_run
from conan.tools.cmake import CMake, cmake_layout


class Consumer(ConanFile):
    settings = "os", "arch", "compiler", "build_type"
    generators = "CMakeDeps", "CMakeToolchain"

    def requirements(self) -> None:
        self.requires(self.tested_reference_str)

    def layout(self) -> None:
        cmake_layout(self)

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure(build_script_folder="../../../tests/builds/consumer")
        cmake.build()

    def test(self) -> None:
        if can_run(self):
            output = StringIO()
            self.run(f"./{self.cpp.build.bindir}/consumer", stdout=output)
            if output.getvalue().strip() != "ok":
                raise ConanException(f"the consumer printed {output.getvalue()!r}")
