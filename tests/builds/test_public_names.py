"""The list of public names, and the namespace of types."""

import shutil
import subprocess
import sys

import pytest

LIST = "tests/builds/public_names.txt"

BESIDE_STD = """
#if __has_include(<bits/stdc++.h>)
#include <bits/stdc++.h>
#endif
#include <cmath>
#include <utility>
#include <lowprec/lowprec.hpp>
namespace both {
using namespace std;
using namespace lowprec::types;
static_assert(is_same_v<bf16, lowprec::bf16>);
static_assert(is_same_v<decltype(sqrt(bf16{} * bf16{})), bf16>);
static_assert(is_same_v<decltype(exp(vec<fp16, 8>{} + 1)), vec<fp16, 8>>);
static_assert(is_same_v<pair<e8m0, int>, std::pair<e8m0, int>>);
}
"""


@pytest.fixture
def check(root):
    pytest.importorskip("clang.cindex", reason="the Python package libclang is not installed")

    def faults(*options):
        command = [sys.executable, root / "scripts/public_names.py", *options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode == 0) == (done.stderr == "")
        return done.stderr.splitlines()

    return faults


def test_the_list_has_every_public_name_and_no_other(check):
    faults = check()
    assert not faults, "\n".join(faults)


def test_changes_are_found_and_an_update_removes_nothing(root, check, tmp_path):
    for folder in ("include", "examples/lowprec_optim", "examples/pytorch/src"):
        shutil.copytree(root / folder, tmp_path / folder)
    (tmp_path / LIST).parent.mkdir(parents=True)
    shutil.copy(root / LIST, tmp_path / LIST)

    def replace(path, old, new):
        (tmp_path / path).write_text((root / path).read_text().replace(old, new))

    replace("include/lowprec/scaling/loss_scaler.hpp", "bool stuck()", "bool wedged()")
    replace("include/lowprec/format/atomic.hpp", "atomic_add", "add_atomically")
    replace("include/lowprec/version.hpp", "VERSION_PATCH", "VERSION_MICRO")
    replace("examples/pytorch/src/lowprec_torch/__init__.py", '"Lion"', '"Tiger"')
    (tmp_path / "examples/lowprec_optim/more.hpp").write_text(
        "namespace lowprec::optim { class shown { int hidden; }; namespace detail { int inner; } }"
    )
    gone = ["LOWPREC_VERSION_PATCH", "lowprec::atomic_add", "lowprec::loss_scaler::stuck"]
    gone = [f"gone: {name}" for name in [*gone, "lowprec_torch.Lion"]]
    new = ["LOWPREC_VERSION_MICRO", "lowprec::add_atomically", "lowprec::loss_scaler::wedged"]
    new += ["lowprec::optim::shown", "lowprec_torch.Tiger"]
    assert check("--root", tmp_path)[:-1] == gone + [f"not listed: {name}" for name in new]
    assert check("--root", tmp_path, "--update")[:-1] == gone
    before, after = (set((place / LIST).read_text().splitlines()) for place in (root, tmp_path))
    assert after == before | set(new)


def test_the_types_clash_with_nothing_in_std(root, run):
    prefix = "lowprec::types::"
    lines = (root / LIST).read_text().splitlines()
    names = [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]
    assert {"bf16", "vec"} <= set(names)
    # A using-declaration of an ambiguous name does not compile.
    source = BESIDE_STD + "".join(f"using both::{name};\n" for name in names)
    run("c++", "-std=c++2b", "-fsyntax-only", f"-I{root}/include", "-xc++", "-", input=source)
