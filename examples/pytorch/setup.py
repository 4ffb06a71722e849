"""Builds the extension. These variables of the environment choose what it has.

LOWPREC_RECIPES      Names with commas between them. All by default.
LOWPREC_OPTIMIZERS   Likewise.
LOWPREC_CUDA         0 leaves the CUDA side out, and 1 insists on it. By default it is built if
                     nvcc and a matching PyTorch are there.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import torch
from setuptools import setup
from setuptools.command.sdist import sdist
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent
# A source package carries the headers, laid out as the repository has them.
BUNDLED = "bundled"
ROOT = HERE / BUNDLED if (HERE / BUNDLED).exists() else HERE.parents[1]


class SourcesWithHeaders(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        for folder in ("include/lowprec", "examples/lowprec_optim"):
            shutil.copytree(ROOT / folder, Path(base_dir, BUNDLED, folder), dirs_exist_ok=True)


def chosen(variable: str, pattern: str) -> set[str]:
    """The names in a variable. Those that there are match `pattern` in instantiate.hpp."""
    known = set(re.findall(pattern, (HERE / "csrc/instantiate.hpp").read_text(), re.MULTILINE))
    names = set(os.environ.get(variable, "").replace(",", " ").split())
    if unknown := sorted(names - known):
        raise SystemExit(
            f"lowprec_torch: {variable} has the unknown name {unknown[0]!r}; "
            f"choose from {', '.join(sorted(known))}"
        )
    return names or known


def has_matching_nvcc() -> bool:
    nvcc = Path(cpp_extension.CUDA_HOME or "/nonexistent") / "bin" / "nvcc"
    if torch.version.cuda is None or not nvcc.exists():
        return False
    release = subprocess.check_output([nvcc, "--version"], text=True)
    return f"release {torch.version.cuda.split('.')[0]}." in release


def builds_cuda() -> bool:
    wish = os.environ.get("LOWPREC_CUDA", "")
    if wish not in ("", "0", "1"):
        raise SystemExit(f"lowprec_torch: LOWPREC_CUDA must be 0 or 1, not {wish!r}")
    if wish == "0":
        return False
    if has_matching_nvcc():
        return True
    lack = f"no nvcc matches PyTorch {torch.__version__}, whose CUDA is {torch.version.cuda}"
    if wish == "1":
        raise SystemExit(f"lowprec_torch: LOWPREC_CUDA is 1, but {lack}")
    print(f"lowprec_torch: {lack}; building for the CPU only")
    return False


recipes = chosen("LOWPREC_RECIPES", r"^ +LOWPREC_TORCH_ADD\((\w+)")
optimizers = chosen("LOWPREC_OPTIMIZERS", r"^ +add_if_chosen<Launcher, (?:lean<)?(\w+)")
if "muon" in optimizers:  # It gives AdamW whatever is not a matrix.
    optimizers.add("adamw")
# Not with commas, at which nvcc would split the option.
macros: list[tuple[str, str | None]] = [
    ("LOWPREC_TORCH_RECIPES", "+".join(sorted(recipes))),
    ("LOWPREC_TORCH_OPTIMIZERS", "+".join(sorted(optimizers))),
]

families = ["matrices", "masters", "pairs", "stochastic", "packed"]
sources = ["csrc/binding.cpp", *(f"csrc/cpu_{family}.cpp" for family in families)]
# nvcc's -O is for the host's side only, which just fills in a launch's arguments.
flags = {"cxx": ["-O2", "-g0", "-fopenmp"], "nvcc": ["-O1", "-DNDEBUG"]}
make_extension = cpp_extension.CppExtension
if builds_cuda():
    sources += [f"csrc/cuda_{family}.cu" for family in families]
    flags["cxx"].append("-DLOWPREC_TORCH_CUDA")
    make_extension = cpp_extension.CUDAExtension
    if not torch.cuda.is_available():  # There is no GPU to ask.
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0+PTX")

os.environ.setdefault("MAX_JOBS", str(os.cpu_count()))
version = re.findall(r"VERSION_\w+ (\d+)", (ROOT / "include/lowprec/version.hpp").read_text())
setup(
    version=".".join(version),
    ext_modules=[
        make_extension(
            "lowprec_torch._native",
            sources,
            include_dirs=[str(ROOT / "include"), str(ROOT / "examples")],
            define_macros=macros,
            extra_compile_args=flags,
            extra_link_args=["-fopenmp"],
        )
    ],
    cmdclass={"build_ext": cpp_extension.BuildExtension, "sdist": SourcesWithHeaders},
    # setuptools would go by the files' times, and miss a new choice. Ninja looks at flags too.
    options={"build_ext": {"force": True}},
)
