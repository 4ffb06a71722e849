"""How one parameter is held: its recipe, its state's arrays, and its place in a sharded whole."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup
from torch.distributed.tensor import DTensor, Replicate, Shard

from . import _native

State = dict[str, Any]
Group = dict[str, Any]
Slot = tuple[Tensor, list[Tensor], int, int]

KERNELS = _native.kernels()
RECIPES = tuple(_native.RECIPES)
_BLOCK = 32
_WITHOUT_BLOCKS = {
    "split24_fp8": "collage_plus",
    "stochastic_fp8": "stochastic",
    "stochastic_fp4": "stochastic",
}


@cache
def our_keys(algorithm: str) -> frozenset[str]:
    """The keys of a parameter's state that are lowprec's under some recipe, for this optimizer or
    for AdamW. Any other is left alone."""
    kinds = (kind for key, kind in KERNELS["cpu"].items() if key[0] in (algorithm, "adamw"))
    return frozenset(["step", *(name for kind in kinds for name, _, _ in kind.layout)])


def positions(groups: list[Group]) -> dict[int, tuple[int, Group, Tensor]]:
    """Each parameter once, by its id(). Its position chooses its noise, on every rank alike."""
    everyone = ((group, p) for group in groups for p in group["params"])
    return {id(p): (position, group, p) for position, (group, p) in enumerate(everyone)}


def local(tensor: Tensor) -> Tensor:
    """This rank's part of a tensor, out of the wrapper that torchao puts round a float8 weight."""
    if isinstance(tensor, DTensor):
        return local(tensor._local_tensor)
    if type(tensor).__name__ == "WeightWithDynamicFloat8CastTensor":
        return local(vars(tensor)["_tensor"])
    return tensor


def _has_memory(tensor: Tensor) -> bool:
    """Whether its elements lie at its address. They do not for a wrapper, or once it is freed."""
    if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python) or tensor.is_neg():
        return False
    end = (tensor.storage_offset() + tensor.numel()) * tensor.element_size()
    return tensor.numel() == 0 or tensor.untyped_storage().nbytes() >= end


def step_count(value: Any, parameter: Tensor) -> Tensor:
    """`value` itself, if it is an int64 scalar on the parameter's device."""
    count = torch.as_tensor(value)
    if count.numel() != 1 or (count.is_cpu and not (0 <= count < 2**62 and count % 1 == 0)):
        raise ValueError(f"a step count must be a whole number that is not negative: {value}")
    return count.to(parameter.device, torch.int64)


def _is_dense(tensor: Tensor) -> bool:
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor.is_contiguous() or tensor.permute(order).is_contiguous()


def sharding(parameter: Tensor) -> tuple[int, ProcessGroup | None]:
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


def check_recipe(recipe: str) -> None:
    if recipe not in RECIPES:
        raise ValueError(f"unknown recipe {recipe!r}; choose from {', '.join(RECIPES)}")


def recipe_for(parameter: Tensor, recipe: str) -> str:
    check_recipe(recipe)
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
    algorithm: str
    asked: str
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
        actual = recipe_for(parameter, recipe)
        kernels = KERNELS[device].get((optimizer, actual, dtype))
        if kernels is None:
            raise ValueError(f"recipe {recipe!r} does not take parameters of dtype {dtype}")
        if not _is_dense(local(parameter)):
            raise ValueError("a parameter must be dense in memory; this one is a strided view")
        arrays = {name: (getattr(torch, item), per_item) for name, item, per_item in kernels.layout}
        place = sharding(parameter)
        return cls(parameter, position, optimizer, recipe, actual, kernels, *place, arrays)

    @cached_property
    def member(self) -> _native.Member:
        return _native.Member(list(self.arrays), self.id, self.offset)

    @cached_property
    def kind(self) -> tuple[object, ...]:
        """Equal for parameters that one launch can step, and whose norm is summed alike."""
        mesh = id(getattr(self.parameter, "device_mesh", None))
        return id(self.kernels), self.parameter.get_device(), id(self.shard_group), mesh

    @cached_property
    def _placements(self) -> object:
        return getattr(self.parameter, "placements", None)

    def is_placed_as(self, gradient: Tensor) -> bool:
        return getattr(gradient, "placements", None) == self._placements

    def check_memory(self) -> None:
        if not _has_memory(local(self.parameter)):
            raise ValueError(
                f"parameter {self.id} has no memory of its own to step: it is a tensor subclass, "
                "or its storage was freed"
            )

    def shape_of(self, per_item: int) -> torch.Size:
        """That of a whole array, with `per_item` elements to an item."""
        shape = self.parameter.shape
        return shape if per_item == 1 else torch.Size((shape[0], math.prod(shape[1:]) // per_item))

    def zeros(self, dtype: torch.dtype, per_item: int = 1) -> Tensor:
        """An array laid out and sharded as the parameter is."""
        whole, part, shape = self.parameter, local(self.parameter), self.shape_of(per_item)
        if per_item == 1:
            array, stride = torch.zeros_like(part, dtype=dtype), whole.stride()
        else:
            array, stride = part.new_zeros(len(part), shape[1], dtype=dtype), (shape[1], 1)
        if not isinstance(whole, DTensor):
            return array
        return DTensor.from_local(
            array, whole.device_mesh, whole.placements, shape=shape, stride=stride
        )

    def new_state(self) -> State:
        """Zero bytes are zero moments in every recipe; the weights need resynchronising."""
        return {name: self.zeros(*shape) for name, shape in self.arrays.items()}

    def takes_dtype(self, name: str, dtype: torch.dtype) -> bool:
        """A checkpoint has int32 for a sharded int16 array, which no collective could gather."""
        ours = self.arrays[name][0]
        return dtype == ours or (ours, dtype) == (torch.int16, torch.int32)

    def has_state(self, state: State) -> bool:
        """Refuses arrays that were made for another recipe, type, device or memory format."""
        part = local(self.parameter)
        changed = f"parameter {self.id} has changed its"
        ours = state.keys() & our_keys(self.algorithm)
        if not ours - {"step"} and "exp_avg" in state:
            raise ValueError(f"parameter {self.id} has torch's state; use import_adamw_state")
        if not ours:
            return False
        if ours != {"step", *self.arrays}:
            raise ValueError(f"{changed} recipe or dtype, or a part of its state is gone")
        for name, (_, per_item) in self.arrays.items():
            array = local(state[name])
            size = array.numel() * per_item
            if not self.takes_dtype(name, array.dtype) or (array.device, size) != (
                part.device,
                part.numel(),
            ):
                raise ValueError(f"{changed} recipe, dtype, device or size")
            if not (_same_layout(array, part) if per_item == 1 else array.is_contiguous()):
                raise ValueError(f"{changed} shape or memory format")
            if not _has_memory(array):
                raise ValueError(f"{name!r} of parameter {self.id} has no memory of its own")
        return True

    def working_arrays(self, state: State) -> State:
        """The arrays of a state that has been checked, in the types that the kernels take."""
        return {name: state[name].to(dtype) for name, (dtype, _) in self.arrays.items()}

    def gradient(self) -> Tensor:
        """This rank's gradient, as a plain tensor in the parameter's memory format."""
        whole, gradient = self.parameter, self.parameter.grad
        assert gradient is not None
        self.check_memory()
        if gradient.layout != torch.strided:
            raise ValueError("sparse gradients are not supported")
        if gradient.dtype != whole.dtype:
            raise ValueError(f"a {whole.dtype} parameter has a gradient of dtype {gradient.dtype}")
        if getattr(gradient, "placements", None) != getattr(whole, "placements", None):
            raise ValueError("a gradient's placements differ from its parameter's")
        part, gradient = local(whole), local(gradient)
        if (gradient.shape, gradient.device) != (part.shape, part.device):
            raise ValueError(f"the gradient of parameter {self.id} has another shape or device")
        if gradient.stride() == part.stride() and _has_memory(gradient):
            return gradient
        if (
            type(gradient) is Tensor
            and gradient.numel()
            and not gradient.untyped_storage().nbytes()
        ):
            raise ValueError(f"the gradient of parameter {self.id} has been freed")
        return torch.empty_strided(
            part.shape, part.stride(), dtype=part.dtype, device=part.device
        ).copy_(gradient)

    def slot(self, state: State) -> Slot:
        arrays = [local(state[name]) for name in self.arrays]
        return local(self.parameter), arrays, self.id, self.offset


def _same_layout(a: Tensor, b: Tensor) -> bool:
    strides = zip(a.shape, a.stride(), b.stride(), strict=False)
    return a.shape == b.shape and (a.numel() == 0 or all(n == 1 or x == y for n, x, y in strides))
