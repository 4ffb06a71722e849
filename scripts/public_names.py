"""Compares the public names of lowprec and lowprec_torch with tests/builds/public_names.txt.

A name is public if it is in the namespace lowprec and in no `detail`, is a public member of such a
type, is a LOWPREC_ macro, or is in lowprec_torch's `__all__`. Overloads are one name.
"""

import argparse
import ast
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
LIST = ROOT / "tests/builds/public_names.txt"
MARK = "  (accidental)"

# Enough of CUDA and NCCL to read declarations, so that the list is the same without a toolkit.
STAND_INS = {
    "cuda_runtime.h": """
        #define __host__
        #define __device__
        #define __global__
        #define __shared__
        #define __grid_constant__
        #define __forceinline__ inline
        struct uint2 { unsigned x, y; };
        struct uint3 { unsigned x, y, z; };
        struct uint4 { unsigned x, y, z, w; };
        using cudaStream_t = struct CUstream_st*;
        enum cudaError_t { cudaSuccess };
    """,
    "library_types.h": "enum cudaDataType_t {};",
    "nccl.h": "enum ncclDataType_t {};",
}
# The back ends are internal, and need the intrinsics of the compiler that reads them.
PRELUDE = """
#include "scripts/cuda_for_tidy.hpp"
#undef LOWPREC_DETAIL_X86
#undef LOWPREC_DETAIL_ARM
#define LOWPREC_DETAIL_X86 0
#define LOWPREC_DETAIL_ARM 0
"""


def every_header(root):
    """cub.cuh is left out: it needs CUB, and only specialises CUB's templates."""
    headers = [*root.glob("include/lowprec/**/*.*"), *root.glob("examples/lowprec_optim/*.*")]
    headers = [path for path in headers if path.suffix in (".hpp", ".cuh")]
    return "".join(f'#include "{path}"\n' for path in sorted(headers) if path.name != "cub.cuh")


def preprocess(source, *flags):
    command = ["c++", *flags, "-E", "-xc++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True)


def standard_library():
    """libclang brings no headers, so it reads those of the system's compiler."""
    listing = preprocess("", "-v").stderr.split("<...> search starts here:")[1]
    folders = listing.split("End of search list.")[0].strip().splitlines()
    return ["-nostdinc", *(f"-isystem{folder.strip()}" for folder in folders)]


def declared_in(scope, prefix):
    from clang.cindex import AccessSpecifier, CursorKind

    scopes = {CursorKind.NAMESPACE, CursorKind.ENUM_DECL, CursorKind.UNION_DECL}
    scopes |= {CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.CLASS_TEMPLATE}
    scopes |= {CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION}
    ignored = {CursorKind.TEMPLATE_TYPE_PARAMETER, CursorKind.TEMPLATE_NON_TYPE_PARAMETER}
    ignored |= {CursorKind.TEMPLATE_TEMPLATE_PARAMETER, CursorKind.DESTRUCTOR}
    for child in scope.get_children():
        if child.access_specifier in (AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED):
            continue
        if child.kind == CursorKind.CXX_BASE_SPECIFIER:
            # An internal base has no entry of its own to list its members under.
            base = child.referenced
            if base is not None and base.semantic_parent.spelling == "detail":
                inherited = declared_in(base, prefix)
                yield from (name for name in inherited if name != f"{prefix}::{base.spelling}")
            continue
        if child.kind == CursorKind.FRIEND_DECL:
            friends = (one for one in child.get_children() if one.kind == CursorKind.FUNCTION_DECL)
            yield from (f"{prefix}::{one.spelling}" for one in friends)
        name = child.spelling
        if not child.kind.is_declaration() or child.kind in ignored or name == "detail":
            continue
        if not name or name.startswith("<deduction guide"):
            continue
        if not name.startswith("operator"):
            name = name.split("<")[0]  # A constructor of a class template.
        elif "type-parameter" in name:
            name = "operator T"
        yield f"{prefix}::{name}"
        if child.kind in scopes:
            # The names of an enum that is not scoped are in the enclosing scope.
            is_open = child.kind == CursorKind.ENUM_DECL and not child.is_scoped_enum()
            yield from declared_in(child, prefix if is_open else f"{prefix}::{name}")


def cpp_names(root):
    from clang.cindex import Diagnostic, Index, TranslationUnit

    source = PRELUDE + every_header(root)
    with tempfile.TemporaryDirectory() as stand_ins:
        for name, text in STAND_INS.items():
            Path(stand_ins, name).write_text(f"#pragma once\n{text}\n")
        flags = ["-std=c++17", f"-I{stand_ins}", f"-I{root}/include", f"-I{root}/examples"]
        flags += [f"-I{ROOT}"]
        macros = {line.split()[1] for line in preprocess(source, *flags, "-dM").stdout.splitlines()}
        unit = Index.create().parse(
            "all.cpp",
            [*flags, *standard_library(), "-ferror-limit=0"],
            [("all.cpp", source)],
            TranslationUnit.PARSE_SKIP_FUNCTION_BODIES,
        )
    # A declaration with an error may be missing from the tree. A standard library that is newer
    # than libclang can have errors that do not matter here.
    errors = [
        str(found)
        for found in unit.diagnostics
        if found.severity == Diagnostic.Fatal
        or (found.severity == Diagnostic.Error and not found.location.is_in_system_header)
    ]
    if errors:
        sys.exit("\n".join(["libclang could not read the headers:", *errors[:10]]))
    names = {macro.split("(")[0] for macro in macros if macro.startswith("LOWPREC_")}
    names = {name for name in names if not name.startswith("LOWPREC_DETAIL_")}
    for child in unit.cursor.get_children():
        if child.spelling == "lowprec":
            names.update(declared_in(child, "lowprec"))
    return names


def python_names(root):
    module = ast.parse((root / "examples/pytorch/src/lowprec_torch/__init__.py").read_text())
    for node in module.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return {f"lowprec_torch.{name}" for name in ast.literal_eval(node.value)}
    return set()


def read_list(path=LIST):
    """Each name, and whether it is public by accident."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    return {line.removesuffix(MARK): line.endswith(MARK) for line in lines}


def write_list(path, listed):
    heading = [line for line in path.read_text().splitlines() if line.startswith("#")]
    names = [name + MARK * is_accidental for name, is_accidental in sorted(listed.items())]
    path.write_text("\n".join([*heading, "", *names, ""]))


def compare_with_sources(root, update):
    path = root / LIST.relative_to(ROOT)
    listed, found = read_list(path), cpp_names(root) | python_names(root)
    faults = [f"gone: {name}" for name in sorted(listed.keys() - found)]
    new = sorted(found - listed.keys())
    if not update:
        return faults + [f"not listed: {name}" for name in new]
    write_list(path, listed | dict.fromkeys(new, False))
    print("".join(f"added: {name}\n" for name in new), end="")
    return faults


def compare_with_reference(folder):
    shown = set()
    for compound in ElementTree.parse(folder / "index.xml").findall("compound"):
        if compound.get("kind") in ("namespace", "struct", "class"):
            scope = compound.findtext("name")
            shown |= {scope, *(f"{scope}::{one.text}" for one in compound.findall("member/name"))}
    accidental = {name for name, is_accidental in read_list().items() if is_accidental}
    return [f"accidental, but in the reference: {name}" for name in sorted(accidental & shown)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=ROOT, help="the checkout to read")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--update", action="store_true", help="add new names; none is removed")
    choice.add_argument(
        "--reference", type=Path, help="check that Doxygen's XML here has no accidental name"
    )
    options = parser.parse_args()
    if options.reference:
        faults = compare_with_reference(options.reference)
    else:
        faults = compare_with_sources(options.root, options.update)
    if faults:
        sys.exit("\n".join([*faults, f"The top of {LIST.relative_to(ROOT)} says what to do."]))


if __name__ == "__main__":
    main()
