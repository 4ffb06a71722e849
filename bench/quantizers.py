"""lowprec_torch.quantize beside torchao's quantisers. Each allocates what it returns."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import peers
import torch
from measurements import Measurements, table
from torch import Tensor

E4M3 = torch.float8_e4m3fn


def ao(path: str) -> Callable[..., Tensor]:
    function: Callable[..., Tensor] = peers.named(f"torchao.{path}")
    return function


def theirs(name: str) -> Callable[[Tensor], object]:
    """torchao's quantiser of a contiguous matrix, with its scales as a product reads them."""
    if name.startswith("mx"):
        element = E4M3 if name == "mxfp8" else torch.float4_e2m1fn_x2
        mode = peers.named("torchao.prototype.mx_formats.config.ScaleCalculationMode").RCEIL
        to_mx = ao("prototype.mx_formats.mx_tensor.to_mx")
        return lambda x: to_mx(x, element, 32, mode, is_swizzled_scales=True)
    if name == "nvfp4":
        to_nvfp4 = ao("prototype.mx_formats.nvfp4_tensor.nvfp4_quantize")
        to_blocked = ao("prototype.mx_formats.utils.to_blocked")

        def nvfp4(x: Tensor) -> object:
            scales, elements = to_nvfp4(x, 16, x.abs().max().float() / (448 * 6))
            return elements, to_blocked(scales)

        return nvfp4
    if name == "fp8_rowwise":
        to_scale = ao("float8.float8_utils.amax_to_scale")
        to_fp8 = ao("float8.float8_utils.to_fp8_saturated")

        def rowwise(x: Tensor) -> object:
            factors = to_scale(x.abs().amax(-1, keepdim=True), E4M3)
            return to_fp8(x.float() * factors, E4M3), factors.reciprocal()

        return rowwise
    kind = "act_quant_lhs" if name == "fp8_1x128" else "weight_quant"
    return ao(f"prototype.blockwise_fp8_training.kernels.torch_blockwise_scale_{kind}")


def triton_kernel(name: str, transposes: bool) -> Callable[[Tensor], object] | None:
    """torchao's own GPU kernel for this work, if it has one."""
    paths = {
        ("fp8_1x128", False): "act_quant_lhs",
        ("fp8_1x128", True): "act_quant_transposed_lhs",
        ("fp8_128x128", False): "weight_quant_transposed_rhs",
        ("fp8_128x128", True): "weight_quant_rhs",
    }
    path = paths.get((name, transposes))
    prefix = "prototype.blockwise_fp8_training.kernels.triton_fp8_blockwise_"
    return None if path is None else ao(prefix + path)


def make(name: str, transposes: bool, maker: str, size: int, device: str) -> peers.Work:
    columns = 2 ** (size.bit_length() // 2)
    x = peers.values(size, 256, torch.bfloat16, device).view(-1, columns)
    if maker == "lowprec":
        return partial(import_module("lowprec_torch").quantize, x, name, transposes)
    if device == "cuda" and (kernel := triton_kernel(name, transposes)):
        return partial(kernel, x)
    quantize = theirs(name)

    def run(x: Tensor) -> object:
        return quantize(x.t().contiguous() if transposes else x)

    return partial(torch.compile(run, dynamic=False) if device == "cuda" else run, x)


def report(size: int, device: str, rounds: int) -> list[str]:
    """On a GPU torchao runs its Triton kernels, or is compiled. On a CPU it is eager."""
    formats = import_module("lowprec_torch").FORMATS
    cases = [(name, transposes) for name in formats for transposes in (False, True)]
    results = Measurements()
    for _ in range(rounds):
        for case in cases:
            if device == "cuda":
                torch.compiler.reset()  # One function is compiled for too many cases otherwise.
            for maker in ["lowprec"] + ["torchao"] * (case[0] != "nvfp4_16x16"):
                results.run_peer(f"{maker} {case}", partial(make, *case, maker), size, device, 2)
    rows = [
        [
            f"`{case[0]}`" + ", transposed" * case[1],
            results.time(ours := f"lowprec {case}"),
            results.time(peer := f"torchao {case}"),
            f"{results.speed(ours, peer):.1f}x" if results.times.get(peer) else "",
        ]
        for case in cases
    ]
    header = [f"2^{size.bit_length() - 1} bf16 elements to", "lowprec, ns", "torchao, ns", "Speed"]
    return table(header, rows) + results.failure_lines()
