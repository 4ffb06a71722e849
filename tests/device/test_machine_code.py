"""Checks on what the assembler makes of the kernels. Run with -s for the table of counts."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import sass

FULL = "LOWPREC_TEST_FULL" in os.environ
pytestmark = pytest.mark.skipif(
    not (shutil.which("nvcc") and shutil.which("cuobjdump")), reason="needs nvcc and cuobjdump"
)

# The rows of default_gpu_tuning: elements a thread, and tiles in flight.
STEP, LEAN, CONVERT, REDUCE = (128, 1), (256, 1), (64, 4), (256, 4)
# Each kernel's shape, the bytes that it moves for an element, and the most load on any pipe.
KERNELS = {
    "adamw_master": (STEP, 30, 0.7),
    "adamw_split32": (STEP, 26, 0.7),
    "adamw_collage_plus": (STEP, 22, 0.7),
    "adamw_collage_light": (STEP, 18, 0.7),
    "adamw_plain": (STEP, 14, 0.7),
    "adamw_stochastic": (STEP, 14, 0.7),
    "adamw_split24_packed": (LEAN, 12, 0.55),
    "adamw_stochastic_packed": (LEAN, 10, 0.55),
    "adamw_stochastic_byte": (LEAN, 8.1875, 1.1),  # It is bound by its instructions.
    "one_split24_packed": (LEAN, 12, 0.55),
    "one_stochastic_packed": (LEAN, 10, 0.55),
    "gradient_norm": (REDUCE, 2, 0.7),
    "cast_fp32_bf16": (CONVERT, 6, 0.7),
    "cast_fp32_bf16_stochastic": (CONVERT, 6, 0.7),
    "cast_fp32_bf16_lattice": (CONVERT, 6, 0.7),
    "cast_bf16_e4m3": (CONVERT, 3, 0.7),
    "cast_e4m3_bf16": (CONVERT, 3, 0.7),
    "quantize_e4m3": (CONVERT, 3, 1),
    "quantize_mxfp8": (CONVERT, 3 + 1 / 32, 0.7),
    "quantize_mxfp4": (CONVERT, 2.5 + 1 / 32, 1),
    "quantize_nvfp4": (CONVERT, 2.5 + 1 / 16, 1),
}
FP8_MATRICES = ["mxfp8", "rowwise", "1x128", "128x128"]
# The bytes that each moves for an element, and the most load on any pipe.
MATRICES = {f"matrix_{name}{side}": (3, 0.7) for name in FP8_MATRICES for side in ("", "_t")}
MATRICES |= {"matrix_mxfp4": (2.5, 1), "matrix_nvfp4": (2.5, 1)}
LIMITS = {name: row[1:] for name, row in KERNELS.items()} | MATRICES
# Rewrite it with LOWPREC_RECORD_COUNTS=1, once a change in it is understood.
RECORD = Path(__file__).with_name("machine_code.json")


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    """The sm_90 kernels under --use_fast_math: resources, and (address, text) of instructions."""
    cubin = tmp_path_factory.mktemp("sass") / "kernels.cubin"
    return sass.assemble("90", cubin, "--use_fast_math"), sass.disassemble(cubin)


@pytest.fixture(scope="module")
def kernels(hopper):
    resources, code = hopper
    flat = {name: sass.Kernel(code[name], resources[name][0], KERNELS[name][0]) for name in KERNELS}
    return flat | {name: sass.MatrixKernel(code[name], resources[name][0]) for name in MATRICES}


@pytest.mark.parametrize("target", ["75", "120", *(["80", "89", "100"] if FULL else [])])
def test_no_warnings_and_no_spills(target, tmp_path):
    resources = sass.assemble(target, tmp_path / "kernels.cubin", *([] if FULL else ["-DFEW"]))
    assert [name for name, (_, local) in resources.items() if local] == []
    check_short_ways(sass.disassemble(tmp_path / "kernels.cubin"))


def test_hopper_divides_as_the_vectors_do(hopper):
    check_short_ways(hopper[1])


def test_hopper_has_no_local_memory(hopper):
    resources, code = hopper
    for name, (_, local) in resources.items():
        assert local == 0, name
        assert not any(re.search(r"\b(LDL|STL)", text) for _, text in code[name]), name


@pytest.mark.parametrize("name", KERNELS)
def test_main_loop_moves_whole_vectors(kernels, name):
    (_, tiles), moved, _ = KERNELS[name]
    loop = kernels[name].loop
    sizes = sass.accesses(loop)
    # What is read for a whole tensor stays in a cache, and several threads share a block's scale.
    tensor_scales = tiles if re.search("quantize_(e4m3|nvfp4)", name) else 0
    sharing = 2 if "nvfp4" in name else 4
    counted = sum(size / sharing if size == 1 else size for size in sizes) - 4 * tensor_scales
    assert counted == moved * tiles * sass.ELEMENTS_PER_TILE
    # Eight elements of fp8 are 8 bytes, of fp4 4, and a scale is 1; all else moves 16 at once.
    assert set(sizes) <= ({1, 4, 8, 16} if re.search("fp8|fp4|e4m3|split24|byte", name) else {16})
    assert not any(re.match(r"(LD|ST)\.E|CALL", sass.opcode(text)) for text in loop)


@pytest.mark.parametrize("name", MATRICES)
def test_matrices_move_whole_vectors(kernels, name):
    kernel, written = kernels[name], MATRICES[name][0] - 2
    assert kernel.bytes_moved("LD", 16) == 2
    assert kernel.bytes_moved("ST", int(16 * written)) == written
    assert not any(re.match(r"(LD|ST)\.E|CALL", sass.opcode(text)) for _, text in kernel.way)


@pytest.mark.parametrize("name", LIMITS)
def test_no_pipe_is_overloaded(kernels, name):
    moved, most = LIMITS[name]
    loads = kernels[name].loads(moved)
    assert max(loads.values()) <= most, loads
    assert most > 1 or kernels[name].bytes_in_flight() >= 32 * 1024


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("adamw_collage_light", "F2FP.BF16.F32.PACK_AB"),
        ("cast_fp32_bf16", "F2FP.BF16.F32.PACK_AB"),
        ("cast_bf16_e4m3", "F2FP.SATFINITE.E4M3.F32.PACK_AB"),
        ("cast_e4m3_bf16", "F2FP.F16.E4M3.UNPACK_B"),
    ],
)
def test_conversions_use_the_hardware(kernels, name, instruction):
    assert any(instruction in text for text in kernels[name].loop)


@pytest.mark.parametrize("name", ["transform_float", "transform_fp16", "transform_bf16"])
def test_fast_math_neither_fuses_nor_flushes(hopper, name):
    arithmetic = [t for _, t in hopper[1][name] if re.search(r"\b[FH](ADD|MUL|FMA)", t)]
    arithmetic = [text for text in arithmetic if "-RZ, RZ" not in text]  # A way to load constants.
    assert len(arithmetic) == 4  # The product, and the three sums of two_sum.
    assert not any("FTZ" in text for text in arithmetic)
    # The assembler may spell a sum as a * 1 + b, and a product as a * b - 0.
    assert all(re.search(r"1, 1|-RZ|-0\.0", text) for text in arithmetic if "FMA" in text)


@pytest.mark.parametrize("twin", ["scalar", "packed", "narrow", "rms_norm"])
def test_no_more_instructions_than_intrinsics(hopper, twin):
    def count(name):
        return sum("NOP" not in text for _, text in hopper[1][name])

    assert count(f"ours_{twin}") <= count(f"theirs_{twin}")


@pytest.mark.parametrize("launch", ["adamw", "one"])
@pytest.mark.parametrize(("recipe", "most"), [("stochastic_packed", 62), ("split24_packed", 72)])
def test_packed_recipes_stay_short(kernels, launch, recipe, most):
    kernel = kernels[f"{launch}_{recipe}"]
    assert len(kernel.loop) <= most * sass.ELEMENTS_PER_TILE
    assert kernel.registers <= 64


@pytest.mark.parametrize(
    ("name", "pairs", "most"), [("pair_sum", 1, 32), ("packed_pair_sum", 4, 100)]
)
def test_a_pairs_sum_is_seven_operations_and_one_test(hopper, name, pairs, most):
    code = hopper[1][name]
    way = [text for _, text in sass.shortest_way(code, 0, sass.last_exit(code))]
    print(name, len(way))
    assert sum(bool(re.match(r"H(ADD|FMA)2.*BF16", text)) for text in way) == 7 * pairs
    assert len(way) <= most


def test_blackwell_rounds_stochastically_in_hardware(tmp_path):
    sass.assemble("100a", tmp_path / "kernels.cubin", "-DFEW")
    code = sass.disassemble(tmp_path / "kernels.cubin")["adamw_stochastic_byte"]
    assert any(re.search(r"F2FP\.BF16.*\.RS", text) for _, text in code)


def test_a_kernel_without_doubles_has_no_fp64(hopper):
    opcodes = [sass.opcode(text) for _, text in hopper[1]["without_double"]]
    assert [name for name in opcodes if re.search(r"F64|^D(ADD|MUL|FMA|SETP)", name)] == []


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


def test_no_count_gets_worse(kernels):
    counts = {
        name: {"registers": k.registers, "instructions": round(sum(k.per_element().values()), 1)}
        for name, k in kernels.items()
    }
    print("\n| Kernel | Registers | Instructions |", " | ".join(sass.PIPES), "| KB in flight |")
    for name, kernel in kernels.items():
        loads = [f"{load:.0%}" for load in kernel.loads(LIMITS[name][0]).values()]
        row = [f"`{name}`", *counts[name].values(), *loads, kernel.bytes_in_flight() // 1024]
        print("|", " | ".join(map(str, row)), "|")

    if "LOWPREC_RECORD_COUNTS" in os.environ:
        RECORD.write_text(json.dumps({"nvcc": sass.release(), "kernels": counts}, indent=1) + "\n")
    recorded = json.loads(RECORD.read_text())
    if recorded["nvcc"] != sass.release():
        pytest.skip(f"the counts were recorded with nvcc {recorded['nvcc']}")
    worse = {
        (name, figure): (value, counts[name][figure])
        for name in LIMITS
        for figure, value in recorded["kernels"][name].items()
        if counts[name][figure] > value
    }
    assert not worse
