"""The Conan 2 recipe: `conan create .`"""

import re
from pathlib import Path

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy


class Lowprec(ConanFile):
    name = "lowprec"
    description = "Low-precision arithmetic for host and CUDA code"
    license = "MIT"
    package_type = "header-library"
    settings = "compiler"
    exports_sources = "include/*", "examples/lowprec_optim/*", "LICENSE"
    no_copy_source = True
    test_package_folder = "packaging/conan/test_package"

    def set_version(self) -> None:
        header = Path(self.recipe_folder, "include/lowprec/version.hpp").read_text()
        self.version = ".".join(re.findall(r"VERSION_\w+ (\d+)", header))

    def validate(self) -> None:
        if self.settings.get_safe("compiler.cppstd"):  # type: ignore[attr-defined]
            check_min_cppstd(self, 17)

    def package_id(self) -> None:
        self.info.clear()

    def package(self) -> None:
        source, package = Path(self.source_folder), Path(self.package_folder)
        copy(self, "lowprec/*", source / "include", package / "include")
        copy(self, "lowprec_optim/*", source / "examples", package / "include")
        copy(self, "LICENSE", source, package / "licenses")

    def package_info(self) -> None:
        self.cpp_info.set_property("cmake_target_name", "lowprec::all")
        self.cpp_info.set_property("cmake_config_version_compat", "AnyNewerVersion")
        for component, name in (("core", "lowprec"), ("optim", "optim")):
            part = self.cpp_info.components[component]
            part.set_property("cmake_target_name", f"lowprec::{name}")
            part.bindirs, part.libdirs = [], []
        self.cpp_info.components["optim"].requires = ["core"]
