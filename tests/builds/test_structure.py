"""The layers of the headers, and the manual's excerpts of code."""

import re
import textwrap

# Each may include only those before it.
LAYERS = ["config.hpp", "version.hpp", "status.hpp", "span.hpp", "diagnostics.hpp", "exact"]
LAYERS += ["format", "vec", "random"]
LAYERS += ["expansion", "reduce", "scaling", "storage", "launch", "interop", "algorithm"]
LAYERS += ["types.hpp", "lowprec.hpp"]
SOURCES = (".hpp", ".cpp", ".cuh", ".cu")


def test_no_folder_includes_a_later_one(root):
    headers = root / "include/lowprec"
    assert sorted(path.name for path in headers.iterdir()) == sorted(LAYERS)
    for path in headers.rglob("*.*"):
        layer = LAYERS.index(path.relative_to(headers).parts[0])
        for included in re.findall(r"#include <lowprec/([^/>]+)", path.read_text()):
            assert LAYERS.index(included) <= layer, f"{path} includes {included}"


def test_the_architecture_page_lists_the_folders_in_order(root):
    listed = re.findall(r"^\| `(\w+)/` \|", (root / "docs/architecture.md").read_text(), re.M)
    assert listed == [layer for layer in LAYERS if "." not in layer]


def test_released_include_paths_still_work(root, run):
    """-MG passes over CUDA's headers where they are missing."""
    released = (root / "tests/builds/released_headers.txt").read_text().split()
    flags = ["-std=c++17", "-MM", "-MG", f"-I{root}/include", f"-I{root}/examples", "-xc++", "-"]
    found = run("c++", *flags, input="".join(f"#include <{path}>\n" for path in released)).split()
    for path in released:
        folder = "examples" if path.startswith("lowprec_optim/") else "include"
        assert f"{root}/{folder}/{path}" in found


def test_moved_headers_forward_and_nothing_here_includes_them(root):
    headers = root / "include"
    moved = {path: path.read_text() for path in headers.rglob("*.*")}
    moved = {path: text for path, text in moved.items() if text.count("\n") == 1}
    assert moved
    for path, text in moved.items():
        # Such as launch/cpu_loops.hpp to launch/cpu/loops.hpp.
        target = headers / re.match(r"#include <(.*)>", text)[1]
        assert target.exists() and path.name in (target.name, f"{target.parent.name}_{target.name}")
    old = {str(path.relative_to(headers)) for path in moved}
    for folder in ("include", "examples", "bench", "tests"):
        for path in (root / folder).rglob("*"):
            if path.suffix in SOURCES and "releases" not in path.relative_to(root).parts:
                assert not old & set(re.findall(r"#include <(.*?)>", path.read_text())), path


def test_the_kernel_header_brings_no_launcher_or_streams(root, run):
    included = run(
        "c++", "-std=c++17", "-M", f"-I{root}/include", root / "include/lowprec/lowprec.hpp"
    )
    assert not re.search(r"immintrin|/launch/|/ostream\b", included)


def test_examples_use_only_the_public_interface(root):
    """Inside lowprec::optim, `detail` is its own."""
    for path in (root / "examples").rglob("*"):
        if path.suffix not in SOURCES:
            continue
        assert not re.search(r"(lp|lowprec)::detail|LOWPREC_DETAIL", path.read_text()), path


def test_excerpts_are_cut_from_compiled_files(root):
    """A block follows `<!-- FILE: NAME -->`, and is what stands between two `[NAME]` in FILE."""
    checked = 0
    for page in [root / "README.md", *(root / "docs").glob("*.md")]:
        pattern = r"(?:<!-- (\S+): (\S+) -->\n)?```(cpp|python)\n(.*?)```"
        for file, name, language, block in re.findall(pattern, page.read_text(), re.S):
            if language == "python" and not file:
                continue
            assert file, f"{page} has C++ from no file"
            excerpt = re.split(rf" *(?://|#) \[{name}\]\n", (root / file).read_text())[1]
            assert block.strip() == textwrap.dedent(excerpt).strip(), f"{page}: {name}"
            checked += 1
    assert checked > 0
