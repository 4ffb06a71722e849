"""Checks on what the assembler makes of the kernels. Run with -s for the table of counts."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FULL = "LOWPREC_TEST_FULL" in os.environ
pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

# An H100 stays memory-bound below about this many instructions for each byte moved.
BUDGET = 9.6
ELEMENTS_PER_TRIP = 8
BYTES_MOVED = {
    "adamw_master": 28,
    "adamw_split32": 26,
    "adamw_collage_plus": 22,
    "adamw_collage_light": 18,
    "adamw_plain": 14,
    "adamw_stochastic": 14,
    "adamw_split24_fp8": 12.125,
    "adamw_split24_packed": 12,
    "adamw_stochastic_fp8": 10.125,
    "adamw_stochastic_packed": 10,
    "adamw_stochastic_fp4": 9.125,
    "cast_fp32_bf16": 6,
    "cast_fp32_bf16_stochastic": 6,
    "cast_fp32_bf16_lattice": 6,
    "cast_bf16_e4m3": 3,
    "cast_e4m3_bf16": 3,
}


def short_name(symbol):
    match = re.search(r"pass_kernelI(\d+)", symbol)
    if not match:
        return symbol
    return symbol[match.end() :][: int(match[1])] + ("_ragged" if "Li1ELb0E" in symbol else "")


def assemble(target, cubin, *flags):
    """Compiles without a warning, and returns each kernel's registers and local bytes."""
    result = subprocess.run(
        ["nvcc", "-std=c++17", "-DNDEBUG", "-cubin", f"-arch=sm_{target}", *flags]
        + ["--Werror=all-warnings", "-Xptxas=-v", f"-I{ROOT}/include", f"-I{ROOT}/examples"]
        + [HERE / "machine_code.cu", "-o", cubin],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    resources = {}
    for report in result.stderr.split("Compiling entry function '")[1:]:
        local = sum(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill)", report)))
        registers = int(re.search(r"Used (\d+) registers", report)[1])
        resources[short_name(report.split("'")[0])] = (registers, local)
    assert set(BYTES_MOVED) <= set(resources)
    return resources


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    """The sm_90 kernels under --use_fast_math: resources, and (address, text) of instructions."""
    cubin = tmp_path_factory.mktemp("sass") / "kernels.cubin"
    return assemble("90", cubin, "--use_fast_math"), disassemble(cubin)


def disassemble(cubin):
    if not shutil.which("cuobjdump"):
        pytest.skip("cuobjdump is not installed")
    listing = subprocess.check_output(["cuobjdump", "-sass", cubin], text=True)
    code = {}
    for function in listing.split("Function : ")[1:]:
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", function)
        code[short_name(function.split()[0])] = [(int(at, 16), text) for at, text in lines]
    return code


def branch_target(text):
    match = re.search(r"BRA\S* .*?0x([0-9a-f]+)", text)
    return int(match[1], 16) if match else None


def main_loop(code):
    """The shortest way round the loop with 16-byte accesses. Each branch in it only skips work that
    is rarely needed: mending NaN and overflow, or the long way to divide or take a root."""
    wide = next(at for at, text in code if re.search(r"\b(LD|ST)G?\.\S*128", text))
    end, start = next(
        (at, to) for at, text in code if at > wide and (to := branch_target(text)) and to <= wide
    )
    body = [(at, text) for at, text in code if start <= at <= end]
    ways = {end: [body[-1][1]]}
    for (at, text), (following, _) in reversed(list(itertools.pairwise(body))):
        to = branch_target(text) if "BRA.DIV" not in text else None
        successors = [to, following] if text.startswith("@") or to is None else [to]
        onward = [ways[successor] for successor in successors if successor in ways]
        if onward:
            ways[at] = [text, *min(onward, key=len)]
    return ways[start]


@pytest.mark.parametrize("target", ["75", "120", *(["80", "89", "100"] if FULL else [])])
def test_no_warnings_and_no_spills(target, tmp_path):
    resources = assemble(target, tmp_path / "kernels.cubin")
    assert [name for name, (_, local) in resources.items() if local] == []
    check_short_ways(disassemble(tmp_path / "kernels.cubin"))


def test_hopper_divides_as_the_vectors_do(hopper):
    check_short_ways(hopper[1])


def test_hopper_has_no_local_memory(hopper):
    resources, code = hopper
    for name, (_, local) in resources.items():
        assert local == 0, name
        assert not any(re.search(r"\b(LDL|STL)", text) for _, text in code[name]), name


@pytest.mark.parametrize("name", BYTES_MOVED)
def test_main_loop_moves_whole_vectors(hopper, name):
    moved = 0
    narrow = []
    for text in main_loop(hopper[1][name]):
        if re.match(r"@\S+ +LD", text):  # Only where a master is zero.
            continue
        if access := re.search(r"\b(LD|ST)G?\.E\S*", text):
            bits = re.search(r"\.[US]?(8|16|64|128)\b", access[0])
            size = int(bits[1]) // 8 if bits else 4
            moved += size / 4 if size == 1 else size  # Four threads share a scale.
            narrow += [size] if size < 16 else []
    assert moved == BYTES_MOVED[name] * ELEMENTS_PER_TRIP
    # Eight elements of fp8 are 8 bytes, of fp4 4, and a scale is 1; all else moves 16 at once.
    assert set(narrow) <= ({1, 4, 8} if re.search("fp8|fp4|e4m3|split24", name) else set())


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("adamw_collage_light", "F2FP.BF16.F32.PACK_AB"),
        ("adamw_stochastic_fp8", "F2FP.F16.E4M3.UNPACK_B"),
        ("adamw_stochastic_fp8", "FMUL.RZ"),  # No conversion rounds stochastically.
        ("cast_fp32_bf16", "F2FP.BF16.F32.PACK_AB"),
        ("cast_bf16_e4m3", "F2FP.SATFINITE.E4M3.F32.PACK_AB"),
        ("cast_e4m3_bf16", "F2FP.F16.E4M3.UNPACK_B"),
    ],
)
def test_conversions_use_the_hardware(hopper, name, instruction):
    assert any(instruction in text for text in main_loop(hopper[1][name]))


@pytest.mark.parametrize("name", ["transform_float", "transform_fp16", "transform_bf16"])
def test_fast_math_neither_fuses_nor_flushes(hopper, name):
    arithmetic = [t for _, t in hopper[1][name] if re.search(r"\b[FH](ADD|MUL|FMA)", t)]
    arithmetic = [text for text in arithmetic if "-RZ, RZ" not in text]  # A way to load constants.
    assert len(arithmetic) == 4  # The product, and the three sums of two_sum.
    assert not any("FTZ" in text for text in arithmetic)
    # The assembler may spell a sum as a * 1 + b, and a product as a * b - 0.
    assert all(re.search(r"1, 1|-RZ|-0\.0", text) for text in arithmetic if "FMA" in text)


@pytest.mark.parametrize("twin", ["scalar", "packed", "narrow"])
def test_no_more_instructions_than_intrinsics(hopper, twin):
    def count(name):
        return sum("NOP" not in text for _, text in hopper[1][name])

    assert count(f"ours_{twin}") <= count(f"theirs_{twin}")


@pytest.mark.parametrize(
    ("name", "most"), [("adamw_stochastic_packed", 62), ("adamw_split24_packed", 72)]
)
def test_packed_recipes_stay_short(hopper, name, most):
    resources, code = hopper
    assert len(main_loop(code[name])) <= most * ELEMENTS_PER_TRIP
    assert resources[name][0] <= 64


def as_formula(code):
    """What a kernel's shortest way stores, as one expression of what it loads."""
    values, loads = {"RZ": "0", "1": "1", "0.5": "0.5"}, {"": "a", "+0x4": "b"}
    for _, text in code:
        opcode, *operands = re.split(r",? +", re.sub(r"\.reuse|\.FTZ", "", text))
        if opcode.startswith("STG"):
            return values[operands[1]]
        if opcode.startswith("LDG"):
            values[operands[0]] = loads[re.search(r"(\+0x4)?\]$", operands[1])[1] or ""]
        elif opcode.startswith(("MUFU", "FFMA", "FMUL")):
            terms = [values[name.lstrip("-")] for name in operands[1:]]
            negated = "-" * sum(name.startswith("-") for name in operands[1:])
            factors = sorted(terms[:2])
            values[operands[0]] = f"{opcode}({negated}{', '.join(factors + terms[2:])})"
    raise AssertionError("the kernel stores nothing")


def check_short_ways(code):
    """vec/ptx_divide.hpp gives the hardware's bits only while these are the assembler's ways."""
    reciprocal = "FFMA(FFMA(-MUFU.RCP(b), b, 1), MUFU.RCP(b), MUFU.RCP(b))"
    quotient = f"FFMA({reciprocal}, a, 0)"
    excess = f"FFMA(-{quotient}, b, a)"
    assert as_formula(code["assembler_divide"]) == f"FFMA({excess}, {reciprocal}, {quotient})"
    root = "FMUL(MUFU.RSQ(a), a)"
    excess = f"FFMA(-{root}, {root}, a)"
    assert as_formula(code["assembler_root"]) == f"FFMA({excess}, FMUL(0.5, MUFU.RSQ(a)), {root})"


def test_report_instruction_counts(hopper):
    resources, code = hopper
    print("\n| Kernel | Registers | Instructions an element | Budget | Share |")
    for name, moved in BYTES_MOVED.items():
        loop = main_loop(code[name])
        assert "BRA" in loop[-1] and not any("CALL" in text for text in loop)
        count, budget = len(loop) / ELEMENTS_PER_TRIP, BUDGET * moved
        used = resources[name][0]
        print(f"| `{name}` | {used} | {count:.1f} | {budget:.0f} | {count / budget:.0%} |")
