"""A vector loop that calls its leaves gives the right bits, but at a tenth of the speed."""

import os
import platform
import re

import pytest

COMPILERS = ["c++", *(["nvcc", "clang++-19"] if "LOWPREC_TEST_FULL" in os.environ else [])]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_vector_loops_call_none_of_the_library(root, tool, run, tmp_path, compiler):
    flags = ["-std=c++17", "-O2", "-DNDEBUG", f"-I{root}/include", f"-I{root}/examples"]
    flags += ["-x", "cu"] if compiler == "nvcc" else []
    run(tool(compiler), *flags, root / "tests/builds/inlined.cpp", "-o", tmp_path / "program")
    listing = run(tool("objdump"), "--disassemble", "--demangle", tmp_path / "program")
    loops = re.findall(
        r"^\w+ <void lowprec::detail::(?:avx\d+|neon)_.*\n((?:.+\n)+)", listing, re.M
    )
    assert len(loops) >= (4 if platform.machine() == "x86_64" else 2)
    assert re.findall(r"\s(?:call|bl)\s.*lowprec.*", "".join(loops))[:3] == []
