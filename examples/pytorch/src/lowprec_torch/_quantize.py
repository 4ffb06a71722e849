"""Matrices in the formats that fp8 and fp4 products read."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from . import _native

_FP8 = torch.float8_e4m3fn
# The earliest releases of PyTorch that the package takes lack these two, and get their bytes.
_FP4 = getattr(torch, "float4_e2m1fn_x2", torch.uint8)
_E8M0 = getattr(torch, "float8_e8m0fnu", torch.uint8)
# Of the elements, and of the scales.
_DTYPES = {
    "mxfp8": (_FP8, _E8M0),
    "mxfp4": (_FP4, _E8M0),
    "nvfp4": (_FP4, _FP8),
    "nvfp4_16x16": (_FP4, _FP8),
    "fp8_rowwise": (_FP8, torch.float32),
    "fp8_1x128": (_FP8, torch.float32),
    "fp8_128x128": (_FP8, torch.float32),
}
FORMATS = tuple(_DTYPES)
_KERNELS = _native.matrix_kernels()


class Noise(NamedTuple):
    """Asks for stochastic rounding. Give each rounding of a run its own step or stream."""

    seed: int
    step: int = 0
    stream: int = 0


@dataclass(frozen=True, eq=False)
class Quantized:
    """A matrix whose blocks run along its rows. A scaled product takes `elements` and `scales` as
    they are for its first operand, and `as_second_operand()` for its second."""

    format: str
    shape: tuple[int, int]  # Without the padding that `elements` has.
    elements: Tensor
    scales: Tensor
    tensor_scale: Tensor | None  # NVFP4's, by which every value is multiplied too.
    hadamard: int | None
    plain_scales: bool
    row_multiple: int

    def as_second_operand(self) -> tuple[Tensor, Tensor]:
        """Views of the elements and scales with which a product multiplies by the transpose."""
        turns = self.format in ("fp8_rowwise", "fp8_128x128")
        return self.elements.t(), self.scales.t() if turns else self.scales

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The values, without padding, and with any Hadamard transform undone."""
        values = torch.empty(self.shape, dtype=torch.float32, device=self.elements.device)
        _kernels(values, self.format).dequantize(self._bound(keeps_tensor_scale=True), values)
        return values.to(dtype)

    def _bound(self, keeps_tensor_scale: bool) -> _native.Matrix:
        by_blocks = self.format == "fp8_1x128" and not self.plain_scales
        arrays = [self.elements, self.scales.t() if by_blocks else self.scales]
        devices = {array.device for array in (*arrays, self.tensor_scale) if array is not None}
        if len(devices) > 1 or not all(array.is_contiguous() for array in arrays):
            raise ValueError("elements and scales must keep their strides, and share one device")
        matrix = _native.Matrix(*self.shape, self.plain_scales, self.row_multiple, self.hadamard)
        matrix.give_arrays(self.elements, self.scales, self.tensor_scale, keeps_tensor_scale)
        return matrix


@dataclass
class _Options:
    format: str
    four_or_six: bool
    tensor_scale: Tensor | None
    plain_scales: bool
    row_multiple: int


def _kernels(x: Tensor, name: str) -> _native.MatrixKernels:
    if x.device.type not in _KERNELS:
        raise ValueError(f"this build quantises on {' and '.join(_KERNELS)}, not on {x.device}")
    return _KERNELS[x.device.type][name]


def _check_whole(name: str, value: object, bits: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**bits:
        raise ValueError(f"{name} must be a whole number from 0 to 2**{bits} - 1, not {value!r}")


def _check(x: Tensor, options: _Options) -> None:
    if options.format not in FORMATS:
        raise ValueError(f"unknown format {options.format!r}; choose from {', '.join(FORMATS)}")
    if not isinstance(x, Tensor) or hasattr(x, "__tensor_flatten__") or x.layout != torch.strided:
        raise TypeError("x must be an ordinary dense tensor; for a DTensor, give its to_local()")
    if x.dtype not in (torch.bfloat16, torch.float16, torch.float32):
        raise TypeError(f"x must be bfloat16, float16 or float32, not {x.dtype}")
    if x.dim() != 2:
        raise ValueError(f"x must have 2 dimensions, not {x.dim()}; write x.flatten(0, -2)")
    _check_whole("row_multiple", options.row_multiple, 8)
    scale = options.tensor_scale
    if (options.four_or_six or scale is not None) and "nvfp4" not in options.format:
        raise ValueError(f"four_or_six and tensor_scale are for NVFP4, not for {options.format}")
    if scale is not None and not (
        isinstance(scale, Tensor)
        and (scale.dtype, scale.numel(), scale.device) == (torch.float32, 1, x.device)
    ):
        raise ValueError("tensor_scale must be a tensor of one float32 on the device of x")


def _allocate(x: Tensor, shape: tuple[int, int], signs: int | None, options: _Options) -> Quantized:
    if signs is not None:
        _check_whole("hadamard", signs, 16)
    name, plain = options.format, options.plain_scales
    described = _native.Matrix(*shape, plain, options.row_multiple, signs)
    rows, columns, blocks, count = _kernels(x, name).sizes(described)
    element, scale = _DTYPES[name]
    elements = x.new_empty((rows, columns // (2 if element == _FP4 else 1)), dtype=torch.uint8)
    scales = x.new_empty(count, dtype=scale)
    if name == "fp8_1x128" and not plain:
        scales = scales.view(blocks, rows).t()
    elif plain or scale == torch.float32:
        scales = scales.view(-(-rows // 128) if name == "fp8_128x128" else rows, blocks)
    outer = None
    if options.tensor_scale is not None:
        outer = options.tensor_scale.detach().reshape(()).clone()
    elif "nvfp4" in name:
        outer = x.new_empty((), dtype=torch.float32)
    return Quantized(
        name, shape, elements.view(element), scales, outer, signs, plain, options.row_multiple
    )


def _quantize(
    x: Tensor, sides: dict[bool, int | None], noise: Noise | None, options: _Options
) -> list[Quantized]:
    """`sides` has the Hadamard signs of each result, by whether that is transposed."""
    _check(x, options)
    x = x.detach().resolve_neg()
    x = x.float() if x.dtype == torch.float16 else x
    rows, columns = x.shape
    results = {
        turned: _allocate(x, (columns, rows) if turned else (rows, columns), signs, options)
        for turned, signs in sides.items()
    }
    bound = {turned: q._bound(options.tensor_scale is not None) for turned, q in results.items()}
    if noise is not None:
        if not isinstance(noise, Noise):
            raise TypeError("noise must be a lowprec_torch.Noise")
        for name, value, bits in zip(Noise._fields, noise, (64, 32, 31), strict=True):
            _check_whole(f"the noise's {name}", value, bits)
        for turned, matrix in bound.items():
            matrix.give_noise(noise.seed, noise.step, noise.stream + turned * 2**31)

    flips = not x.is_contiguous() and x.stride(0) == 1  # A transposed view is read where it lies.
    x = x.t() if flips else x
    x = x if x.stride(1) == 1 and x.stride(0) >= x.size(1) else x.contiguous()
    kernels = _kernels(x, options.format + ", four or six" * bool(options.four_or_six))
    kernels.quantize(x, bound.get(flips), bound.get(not flips), noise is not None)
    return list(results.values())


def quantize(
    x: Tensor,
    format: str,
    transpose: bool = False,
    *,
    noise: Noise | None = None,
    hadamard: int | None = None,
    four_or_six: bool = False,
    tensor_scale: Tensor | None = None,
    plain_scales: bool = False,
    row_multiple: int = 1,
) -> Quantized:
    """Quantises the matrix `x`, or with `transpose` the matrix `x.T`, to one of FORMATS.

    `hadamard` has the 16 signs of a transform of each row, as bits. `four_or_six` lets each NVFP4
    block take its largest value to 4. `tensor_scale` replaces the one that NVFP4 would fit.
    `plain_scales` puts the scales row after row, which no product reads. Rows of zeros pad the
    result to a multiple of `row_multiple`; a product's second operand needs 16.
    """
    options = _Options(format, four_or_six, tensor_scale, bool(plain_scales), row_multiple)
    return _quantize(x, {bool(transpose): hadamard}, noise, options)[0]


def quantize_both(
    x: Tensor,
    format: str,
    *,
    noise: Noise | None = None,
    hadamard: int | None = None,
    transposed_hadamard: int | None = None,
    four_or_six: bool = False,
    tensor_scale: Tensor | None = None,
    plain_scales: bool = False,
    row_multiple: int = 1,
) -> tuple[Quantized, Quantized]:
    """What quantize() gives without `transpose` and with it, from the same reads of `x`."""
    options = _Options(format, four_or_six, tensor_scale, bool(plain_scales), row_multiple)
    first, second = _quantize(x, {False: hadamard, True: transposed_hadamard}, noise, options)
    return first, second
