"""A linear layer whose three products take fp8 or fp4 operands."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from lowprec_torch import Noise, Quantized, quantize, quantize_both
from torch import Tensor


@dataclass(frozen=True)
class Products:
    inputs: str  # The format of the activations and of their gradients.
    weights: str
    stochastic_gradients: bool = False
    hadamard: int | None = None  # The signs for both operands of the weights' gradient.


PRODUCTS = {
    "mxfp8": Products("mxfp8", "mxfp8"),
    "mxfp4": Products("mxfp4", "mxfp4", True, 0x6B1D),
    "nvfp4": Products("nvfp4", "nvfp4_16x16", True, 0x6B1D),
    "fp8_rowwise": Products("fp8_rowwise", "fp8_rowwise"),
    "fp8_blockwise": Products("fp8_1x128", "fp8_128x128"),
}
# PyTorch's name for each format, and the first and last compute capability that has its product.
_SCALING = {
    "mxfp8": ("BlockWise1x32", (10, 0), (12, 9)),
    "mxfp4": ("BlockWise1x32", (10, 0), (10, 9)),
    "nvfp4": ("BlockWise1x16", (10, 0), (12, 9)),
    "nvfp4_16x16": ("BlockWise1x16", (10, 0), (12, 9)),
    "fp8_rowwise": ("RowWise", (8, 9), (12, 9)),
    "fp8_1x128": ("BlockWise1x128", (9, 0), (9, 0)),
    "fp8_128x128": ("BlockWise128x128", (9, 0), (9, 0)),
}


def scaled_product(a: Quantized, b: Quantized) -> Tensor:
    """`a @ b.T` in bfloat16, by PyTorch's scaled product."""

    def operand(q: Quantized, scales: Tensor) -> tuple[list[Tensor], list[Any], list[Any]]:
        kind = getattr(F.ScalingType, _SCALING[q.format][0])
        flat = F.SwizzleType.NO_SWIZZLE
        swizzle = flat if scales.dtype == torch.float32 else F.SwizzleType.SWIZZLE_32_4_4
        if q.tensor_scale is None:
            return [scales], [kind], [swizzle]
        return [scales, q.tensor_scale], [kind, F.ScalingType.TensorWise], [swizzle, flat]

    elements, scales = b.as_second_operand()
    left, right = operand(a, a.scales), operand(b, scales)
    padded = F.scaled_mm(
        a.elements, elements, left[0], left[1], right[0], right[1], left[2], right[2]
    )
    return padded[: a.shape[0], : b.shape[0]]


def product(a: Quantized, b: Quantized) -> Tensor:
    """`a @ b.T`: on the tensor cores if the GPU has that product, and otherwise in float32."""
    _, first, last = _SCALING[a.format]
    device = a.elements.device
    could_have_it = device.type == "cuda" and hasattr(F, "scaled_mm")
    if could_have_it and first <= torch.cuda.get_device_capability(device) <= last:
        return scaled_product(a, b)
    with torch.autocast(device.type, enabled=False):
        return a.dequantize() @ b.dequantize().T


class _ScaledProducts(torch.autograd.Function):
    """Each product sums over another dimension, so each matrix is quantised both ways. Only the
    quantised transposes are kept for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, how: Products, noise: Noise) -> Tensor:
        inputs, ctx.inputs = quantize_both(
            x, how.inputs, transposed_hadamard=how.hadamard, row_multiple=16
        )
        weights, ctx.weights = quantize_both(weight, how.weights, row_multiple=16)
        ctx.how, ctx.noise = how, noise if how.stochastic_gradients else None
        return product(inputs, weights).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        how = ctx.how
        by_token, by_output = quantize_both(
            gradients[0],
            how.inputs,
            noise=ctx.noise,
            transposed_hadamard=how.hadamard,
            row_multiple=16,
        )
        return product(by_token, ctx.weights), product(by_output, ctx.inputs), None, None


def scaled_linear(x: Tensor, weight: Tensor, products: str, noise: Noise) -> Tensor:
    """`F.linear(x, weight)`. `noise` must differ between layers, and between calls."""
    how, flat = PRODUCTS[products], x.reshape(-1, x.shape[-1])
    if torch.is_grad_enabled():
        y: Tensor = _ScaledProducts.apply(flat, weight, how, noise)
    else:
        inputs = quantize(flat, how.inputs, row_multiple=16)
        y = product(inputs, quantize(weight, how.weights, row_multiple=16)).to(x.dtype)
    return y.reshape(*x.shape[:-1], len(weight))


class ScaledLinear(torch.nn.Linear):
    """In place of `torch.nn.Linear`. Its noise follows `torch.manual_seed`."""

    def __init__(self, *arguments: Any, products: str = "mxfp8", **options: Any):
        if products not in PRODUCTS:
            raise ValueError(f"unknown products {products!r}; choose from {', '.join(PRODUCTS)}")
        super().__init__(*arguments, **options)
        self.products = products

    def forward(self, input: Tensor) -> Tensor:
        noise = Noise(int(torch.randint(2**62, (), device="cpu")))
        y = scaled_linear(input, self.weight, self.products, noise)
        return y if self.bias is None else y + self.bias
