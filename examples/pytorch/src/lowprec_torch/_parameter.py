"""How one parameter is held: its recipe, its state's arrays, and its place in a sharded whole."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup
from torch.distributed.tensor import DTensor, Replicate, Shard

from . import _native

State = dict[str, Any]
Slot = tuple[Tensor, Tensor | None, list[Tensor], int, int]

# The names of each recipe's arrays, in lowprec's order. One-moment optimizers have the first few.
_BLOCKS = ("first", "first_scales", "second_root", "second_root_scales")
_ARRAYS = {
    "master": ("master", "first", "second"),
    "split32": ("remainder", "first", "second"),
    "collage_plus": ("tail", "first", "second", "second_tail"),
    "collage_light": ("tail", "first", "second"),
    "plain": ("first", "second"),
    "stochastic": ("first", "second"),
    "split24_fp8": ("remainder", *_BLOCKS),
    "split24_packed": ("remainder", "moments"),
    "stochastic_fp8": _BLOCKS,
    "stochastic_packed": ("moments",),
    "stochastic_fp4": _BLOCKS,
}
RECIPES = tuple(_ARRAYS)
_BLOCK = 32
_WITHOUT_BLOCKS = {
    "split24_fp8": "collage_plus",
    "stochastic_fp8": "stochastic",
    "stochastic_fp4": "stochastic",
}
KERNELS = _native.kernels()


def local(tensor: Tensor) -> Tensor:
    """This rank's part of a tensor."""
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def _is_dense(tensor: Tensor) -> bool:
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.is_contiguous() or tensor.permute(order).is_contiguous()


def _sharding(parameter: Tensor) -> tuple[int, ProcessGroup | None]:
    """The global index of this rank's first element, and the ranks that hold the others."""
    if not isinstance(parameter, DTensor):
        return 0, None
    split = [at for at, how in enumerate(parameter.placements) if how != Replicate()]
    if not split:
        return 0, None
    how = parameter.placements[split[0]]
    if len(split) > 1 or type(how) is not Shard or how.dim != 0:
        raise ValueError(
            f"only Shard(0) on one mesh dimension is supported: {parameter.placements}"
        )
    if not local(parameter).is_contiguous():
        raise ValueError("a sharded parameter must be contiguous")
    mesh = parameter.device_mesh
    rows = math.ceil(parameter.shape[0] / mesh.size(split[0]))
    first_row = rows * mesh.get_local_rank(split[0])
    return first_row * math.prod(parameter.shape[1:]), mesh.get_group(split[0])


def _recipe_for(parameter: Tensor, recipe: str) -> str:
    if recipe not in RECIPES:
        raise ValueError(f"unknown recipe {recipe!r}; choose from {', '.join(RECIPES)}")
    if parameter.dtype == torch.float32:
        return "stochastic_packed" if recipe.endswith("_packed") else "plain"
    # Any mesh cuts between rows, so rows of whole blocks make the mesh irrelevant.
    suits_blocks = parameter.is_contiguous() and math.prod(parameter.shape[1:]) % _BLOCK == 0
    return recipe if suits_blocks else _WITHOUT_BLOCKS.get(recipe, recipe)


@dataclass
class Held:
    """A parameter that has been found fit to step."""

    parameter: Tensor
    id: int
    recipe: str
    kernels: _native.Kernels
    offset: int
    shard_group: ProcessGroup | None
    arrays: dict[str, tuple[torch.dtype, int]]  # Each one's type, and its elements to an item.

    @classmethod
    def describe(cls, parameter: Tensor, position: int, optimizer: str, recipe: str) -> "Held":
        """Raises ValueError, with the cause, for what lowprec cannot step."""
        device, dtype = parameter.device.type, str(parameter.dtype).removeprefix("torch.")
        if parameter.layout != torch.strided:
            raise ValueError("sparse parameters are not supported")
        if device not in KERNELS:
            raise ValueError(f"this build of lowprec_torch has no kernels for device {device!r}")
        actual = _recipe_for(parameter, recipe)
        kernels = KERNELS[device].get((optimizer, actual, dtype))
        if kernels is None:
            raise ValueError(f"recipe {recipe!r} does not take parameters of dtype {dtype}")
        if not _is_dense(local(parameter)):
            raise ValueError("a parameter must be dense in memory; this one is a strided view")
        arrays = {
            name if optimizer == "adamw" or name != "moments" else "first": (
                getattr(torch, item),
                per_item,
            )
            for name, (item, per_item) in zip(_ARRAYS[actual], kernels.layout, strict=False)
        }
        return cls(parameter, position, actual, kernels, *_sharding(parameter), arrays)

    def zeros(self, dtype: torch.dtype, per_item: int = 1) -> Tensor:
        """An array laid out and sharded as the parameter is."""
        whole, part = self.parameter, local(self.parameter)
        if per_item == 1:
            return torch.zeros_like(whole, dtype=dtype)
        columns = math.prod(whole.shape[1:]) // per_item
        array = torch.zeros(len(part), columns, dtype=dtype, device=part.device)
        if not isinstance(whole, DTensor):
            return array
        shape = torch.Size((len(whole), columns))
        return DTensor.from_local(
            array, whole.device_mesh, whole.placements, shape=shape, stride=(columns, 1)
        )

    def new_state(self) -> State:
        """Zero bytes are zero moments in every recipe; the weights need resynchronising."""
        return {name: self.zeros(*shape) for name, shape in self.arrays.items()}

    def check_state(self, state: State) -> None:
        """Refuses arrays that were made for another recipe, type, device or memory format."""
        part = local(self.parameter)
        changed = f"parameter {self.id} has changed its"
        if set(state) != {"step", *self.arrays}:
            raise ValueError(f"{changed} recipe or dtype")
        for name, (dtype, per_item) in self.arrays.items():
            array = local(state[name])
            if (array.dtype, array.device, array.numel() * per_item) != (
                dtype,
                part.device,
                part.numel(),
            ):
                raise ValueError(f"{changed} recipe, dtype, device or size")
            if not (_same_layout(array, part) if per_item == 1 else array.is_contiguous()):
                raise ValueError(f"{changed} shape or memory format")

    def gradient(self) -> Tensor:
        """This rank's gradient, in the parameter's memory format."""
        whole, gradient = self.parameter, self.parameter.grad
        assert gradient is not None
        if gradient.layout != torch.strided:
            raise ValueError("sparse gradients are not supported")
        if gradient.dtype != whole.dtype:
            raise ValueError(f"a {whole.dtype} parameter has a gradient of dtype {gradient.dtype}")
        if getattr(gradient, "placements", None) != getattr(whole, "placements", None):
            raise ValueError("a gradient's placements differ from its parameter's")
        part, gradient = local(whole), local(gradient)
        return gradient if _same_layout(gradient, part) else torch.empty_like(part).copy_(gradient)

    def slot(self, state: State | None, gradient: Tensor | None = None) -> Slot:
        arrays = [local(state[name]) for name in self.arrays] if state else []
        return local(self.parameter), gradient, arrays, self.id, self.offset


def _same_layout(a: Tensor, b: Tensor) -> bool:
    strides = zip(a.shape, a.stride(), b.stride(), strict=False)
    return a.shape == b.shape and (a.numel() == 0 or all(n == 1 or x == y for n, x, y in strides))
