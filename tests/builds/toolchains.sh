# shellcheck shell=bash
# Gets the compilers, emulators and package managers of a full run, after scripts/setup.sh. A test
# whose tool is still missing is reported as skipped, and fails under CI.

want_packages clang-14 clang-19 g++-aarch64-linux-gnu qemu-user busybox-static genisoimage \
  debian-archive-keyring python3-dev
need_python_tools conan==2.35.0

want_conda gcc gxx_impl_linux-64=15
want_conda cuda-12.4 cuda-nvcc-impl=12.4 cuda-cudart-dev=12.4 libcurand-dev
want_conda vcpkg vcpkg
