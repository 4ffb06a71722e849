"""Collage at 8 bits, on a CPU: AdamW on weights that exist only as an fp8 head and an fp8 tail."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import cpp_extension


@cache
def native() -> Any:
    here = Path(__file__).resolve().parent
    headers = [str(here.parents[1] / "include"), str(here.parent)]
    source = str(here / "collage_fp8.cpp")
    return cpp_extension.load("lowprec_collage_fp8", [source], ["-O2"], extra_include_paths=headers)


class CollageFp8(torch.optim.Optimizer):
    """It takes the weights out of their bf16 parameters, which stay only to receive gradients. The
    model must get each weight from read()."""

    def __init__(self, params: Iterable[Tensor], seed: int, **options: Any) -> None:
        super().__init__(params, options)
        self.held = {}
        for position, p in enumerate(p for group in self.param_groups for p in group["params"]):
            self.held[p] = native().Held(p.detach().float().numpy(), position, seed)
            p.data = p.new_zeros(()).expand(p.shape)

    def read(self, parameter: Tensor) -> Tensor:
        """A CPU has no fp8 product, so this widens the head for one in fp32."""
        return torch.from_numpy(self.held[parameter].head()).view(parameter.shape) + parameter

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        for group in self.param_groups:
            options = (group["lr"], *group["betas"], group["eps"], group["weight_decay"])
            for p in filter(lambda p: p.grad is not None, group["params"]):
                self.held[p].step(p.grad.view(torch.int16).numpy(), *options)
        return loss
