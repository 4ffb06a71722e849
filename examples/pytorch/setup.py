"""Builds the extension, with its CUDA side if nvcc and a matching PyTorch are there."""

import os
import re
import subprocess
from pathlib import Path

import torch
from setuptools import setup
from torch.utils import cpp_extension

ROOT = Path(__file__).resolve().parents[2]


def has_matching_nvcc() -> bool:
    nvcc = Path(cpp_extension.CUDA_HOME or "/nonexistent") / "bin" / "nvcc"
    if torch.version.cuda is None or not nvcc.exists():
        return False
    release = subprocess.check_output([nvcc, "--version"], text=True)
    return f"release {torch.version.cuda.split('.')[0]}." in release


families = ["matrices", "masters", "pairs", "stochastic", "packed"]
sources = ["csrc/binding.cpp", *(f"csrc/cpu_{family}.cpp" for family in families)]
# nvcc's -O is for the host's side only, which just fills in a launch's arguments.
flags = {"cxx": ["-O2", "-g0", "-fopenmp"], "nvcc": ["-O1", "-DNDEBUG"]}
make_extension = cpp_extension.CppExtension
if has_matching_nvcc():
    sources += [f"csrc/cuda_{family}.cu" for family in families]
    flags["cxx"].append("-DLOWPREC_TORCH_CUDA")
    make_extension = cpp_extension.CUDAExtension
    if not torch.cuda.is_available():  # There is no GPU to ask.
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0+PTX")
else:
    print("lowprec_torch: no nvcc that matches this PyTorch; building for the CPU only")

os.environ.setdefault("MAX_JOBS", str(os.cpu_count()))
version = re.findall(r"VERSION_\w+ (\d+)", (ROOT / "include/lowprec/version.hpp").read_text())
headers = ["include/lowprec", "examples/lowprec_optim", "examples/pytorch/csrc"]
setup(
    version=".".join(version),
    ext_modules=[
        make_extension(
            "lowprec_torch._native",
            sources,
            include_dirs=[str(ROOT / "include"), str(ROOT / "examples")],
            depends=[str(path) for folder in headers for path in (ROOT / folder).rglob("*.*")],
            extra_compile_args=flags,
            extra_link_args=["-fopenmp"],
        )
    ],
    cmdclass={"build_ext": cpp_extension.BuildExtension},
)
