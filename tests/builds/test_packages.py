"""Each way to get lowprec: a consumer is built outside the checkout, and takes an AdamW step."""

import os
import shlex
import shutil

import pytest


@pytest.fixture
def checkout(root, tmp_path):
    """The library's files, away from any build."""
    ignored = shutil.ignore_patterns(".*", "build", "__pycache__")
    return shutil.copytree(root, tmp_path / "checkout", ignore=ignored)


@pytest.fixture
def consume(root, run, tmp_path):
    def with_options(*options):
        project = shutil.copytree(root / "tests/builds/consumer", tmp_path / "project")
        run("cmake", "-S", project, "-B", tmp_path / "build", *options)
        run("cmake", "--build", tmp_path / "build", "--parallel", "2")
        assert run(tmp_path / "build/consumer") == "ok\n"

    return with_options


@pytest.fixture
def compile_by_hand(root, run, tmp_path):
    def with_flags(*flags):
        project = root / "tests/builds/consumer"
        run("c++", "-std=c++17", *flags, project / "manual.cpp", "-o", tmp_path / "consumer")
        assert run(tmp_path / "consumer") == "ok\n"
        if shutil.which("nvcc"):
            run("nvcc", "-std=c++17", *flags, "-c", project / "gpu.cu", "-o", tmp_path / "gpu.o")

    return with_flags


@pytest.fixture
def installed(checkout, run, tmp_path):
    """Installed, then moved, with the sources gone."""
    run("cmake", "-S", checkout, "-B", checkout / "build")
    run("cmake", "--install", checkout / "build", "--prefix", tmp_path / "first")
    shutil.rmtree(checkout)
    return (tmp_path / "first").rename(tmp_path / "moved")


def test_find_package(installed, consume):
    consume(f"-DCMAKE_PREFIX_PATH={installed}")


def test_pkg_config(installed, tool, run, compile_by_hand):
    flags = run(tool("pkg-config"), "--cflags", installed / "share/pkgconfig/lowprec.pc")
    compile_by_hand(*shlex.split(flags))


def test_include_paths(checkout, compile_by_hand):
    compile_by_hand(f"-I{checkout}/include", f"-I{checkout}/examples")


def test_add_subdirectory(checkout, consume):
    consume("-DROUTE=subdirectory", f"-DFROM={checkout}")


def test_fetch_content(checkout, tool, run, consume):
    git = [tool("git"), "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *command)
    consume("-DROUTE=fetch", f"-DFROM=file://{checkout}")


def test_conan(checkout, tool, run, tmp_path):
    environment = os.environ | {"CONAN_HOME": str(tmp_path / "conan")}
    run(tool("conan"), "profile", "detect", env=environment)
    run(tool("conan"), "create", checkout, "--no-remote", env=environment)


def test_vcpkg(checkout, tool, run, consume, tmp_path):
    vcpkg = tool("vcpkg/bin/vcpkg")
    environment = os.environ | {
        "VCPKG_ROOT": vcpkg.removesuffix("bin/vcpkg") + "share/vcpkg",
        "VCPKG_FORCE_SYSTEM_BINARIES": "1",
        "VCPKG_DISABLE_METRICS": "1",
    }
    places = [
        f"--x-{name}-root={tmp_path / name}" for name in ("install", "buildtrees", "packages")
    ]
    ports = f"--overlay-ports={checkout}/packaging/vcpkg"
    options = ["--no-downloads", "--binarysource=clear", f"--downloads-root={tmp_path}/downloads"]
    run(
        vcpkg,
        "install",
        "lowprec:x64-linux",
        ports,
        *options,
        *places,
        env=environment,
        cwd=tmp_path,
    )
    consume(f"-DCMAKE_PREFIX_PATH={tmp_path}/install/x64-linux")
