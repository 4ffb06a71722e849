"""AdamW, its measures, and its way to and from torch.optim.AdamW."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from . import _native
from ._optimizer import Ranks
from ._parameter import State
from ._transfer import PortableOptimizer

_TORCH_NAMES = {"first": "exp_avg", "second": "exp_avg_sq"}


class Descent(NamedTuple):
    """What became of a step's intended change, on this rank."""

    ideal: float  #: Its norm.
    quality: float  #: Effective descent quality, of the whole stored weights.
    visible_quality: float  #: The same, of the weights that the model reads.
    lost_share: float  #: Of the updates, those that changed nothing.


class AdamW(PortableOptimizer):
    """torch.optim.AdamW for 16-bit parameters, held by one of lowprec's recipes.

    `recipe`, which is "collage_plus" if none is given, and `seed` may differ by group. The seed
    chooses the noise of stochastic rounding, and must be the same on every rank. `max_grad_norm`
    clips all gradients together, after unscaling, and skips a step whose gradients are not finite.
    If other ranks hold other parameters, as under ZeroRedundancyOptimizer, `process_group` is their
    group. `switches` are torch.optim's.
    """

    _algorithm = "adamw"
    _metrics: dict[torch.device, Tensor] | None = None

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        recipe: str | None = None,
        seed: int = 0,
        max_grad_norm: float | None = None,
        process_group: Ranks = None,
        **switches: Any,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        switches["amsgrad"] = amsgrad
        super().__init__(params, options, recipe, seed, max_grad_norm, process_group, **switches)

    def _metrics_for(self, device: torch.device) -> Tensor | None:
        if self._metrics is None:
            return None
        zeros = torch.zeros(_native.METRICS_WORDS, dtype=torch.int64, device=device)
        return self._metrics.setdefault(device, zeros)

    def measured_step(self) -> Descent:
        """Takes a step, with the same result, and measures it. It waits for the device."""
        self._metrics = {}
        try:
            self.step()
            return Descent(*_native.read_descent(list(self._metrics.values())))
        finally:
            self._metrics = None

    @torch.no_grad()
    def export_adamw_state(self) -> State:
        """A state dict that torch.optim.AdamW loads, with fp32 moments."""
        exported = self._exported({"weights": None, **_TORCH_NAMES})
        for state in exported["state"].values():
            state["step"] = state["step"].float()
        return exported

    @torch.no_grad()
    def import_adamw_state(self, saved: State, weights: Sequence[Tensor] | None = None) -> None:
        """Takes on the moments, step counts and hyperparameters of a torch.optim.AdamW state dict.

        `weights`, one for each parameter in order, replace the parameters, keeping as much of their
        precision as the recipes hold. If anything is refused, nothing changes.
        """
        for group in self._merged_groups(saved):
            if group["weight_decay"] != 0 and not group.get("decoupled_weight_decay", True):
                raise ValueError("this is the state of Adam, whose weight_decay is not decoupled")
        self._import(saved, weights, _TORCH_NAMES, "torch.optim.AdamW")
