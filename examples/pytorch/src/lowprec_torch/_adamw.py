"""AdamW, its measures, and its way to and from torch.optim.AdamW."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from . import _checkpoint, _native, _options
from ._optimizer import FusedOptimizer, Ranks
from ._parameter import Group, Held, State, local, step_count

_MOMENTS = ("exp_avg", "exp_avg_sq")
# A group's keys that say how the state is held, or how torch computes, and not what is computed.
_OUR_KEYS = ("recipe", "seed", "algorithm", "state_version")
_THEIR_KEYS = ("params", "foreach", "fused", "capturable", "differentiable")


class Descent(NamedTuple):
    """What became of a step's intended change, on this rank."""

    ideal: float  #: Its norm.
    quality: float  #: Effective descent quality, of the whole stored weights.
    visible_quality: float  #: The same, of the weights that the model reads.
    lost_share: float  #: Of the updates, those that changed nothing.


class AdamW(FusedOptimizer):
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
        super().__init__(params, options, recipe, seed, max_grad_norm, process_group, switches)

    def _hyperparameters(self, group: Group) -> list[float]:
        beta1, beta2 = group["betas"]
        return [beta1, beta2, group["eps"], group["weight_decay"]]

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

    def _as_fp32(self, held: Held) -> list[Tensor]:
        """The weights and both moments."""
        state = self.state[held.parameter]
        held.check_memory()
        held.has_state(state)
        # On a copy: the model's weights may be about to be loaded, and reading must lose nothing.
        state = {name: array.clone() for name, array in held.working_arrays(state).items()}
        held.kernels.resynchronize(held.slot(state))
        arrays = [held.zeros(torch.float32) for _ in range(3)]
        weights, first, second = map(local, arrays)
        held.kernels.transfer(held.slot(state), weights, first, second, None)
        return arrays

    @torch.no_grad()
    def fp32_weights(self) -> list[Tensor]:
        """Every parameter, in order, with all the precision that its recipe holds."""
        stepped = self._describe(self._has_state)
        return [
            self._as_fp32(stepped[p][1])[0] if p in stepped else p.to(torch.float32, copy=True)
            for group in self.param_groups
            for p in group["params"]
        ]

    @torch.no_grad()
    def export_adamw_state(self) -> State:
        """A state dict that torch.optim.AdamW loads, with fp32 moments."""
        groups = [
            {key: value for key, value in group.items() if key not in _OUR_KEYS}
            for group in self.state_dict()["param_groups"]
        ]
        state = {
            held.id: _checkpoint.others_only(self.state[p])
            | {"step": torch.as_tensor(self.state[p]["step"]).to("cpu", torch.float32)}
            | dict(zip(_MOMENTS, self._as_fp32(held)[1:], strict=True))
            for p, (_, held) in self._describe(self._has_state).items()
        }
        return {"state": state, "param_groups": groups}

    @torch.no_grad()
    def import_adamw_state(self, saved: State, weights: Sequence[Tensor] | None = None) -> None:
        """Takes on the moments, step counts and hyperparameters of a torch.optim.AdamW state dict.

        `weights`, one for each parameter in order, replace the parameters, keeping as much of their
        precision as the recipes hold. If anything is refused, nothing changes.
        """
        pairs = dict(_checkpoint.paired(self.param_groups, saved))
        groups = [
            group | {k: deepcopy(v) for k, v in theirs.items() if k not in _THEIR_KEYS + _OUR_KEYS}
            for group, theirs in zip(self.param_groups, saved["param_groups"], strict=True)
        ]
        for group in groups:
            self._values(group)
            if group["weight_decay"] != 0 and not group.get("decoupled_weight_decay", True):
                raise ValueError("this is the state of Adam, whose weight_decay is not decoupled")
        if any(not {"step", *_MOMENTS} <= set(state) for state in pairs.values()):
            raise ValueError("this is not the state of torch.optim.AdamW")
        everyone = [p for group in groups for p in group["params"]]
        if weights is not None and [w.shape for w in weights] != [p.shape for p in everyone]:
            raise ValueError("weights must have one tensor for each parameter, of its shape")
        trained = self._describe(lambda p: p in pairs or (weights is not None and p.requires_grad))
        theirs = {
            p: pairs.get(p, {}) | {"weights": p if weights is None else weights[held.id]}
            for p, (_, held) in trained.items()
        }
        for p, (_, held) in trained.items():
            _check_import(held, theirs[p])
        for position, (p, exact) in enumerate(zip(everyone, weights or [], strict=False)):
            _checkpoint.check_array(exact, p.shape, "weights", p, position)

        for group, merged in zip(self.param_groups, groups, strict=True):
            group.update(merged)
        for p, exact in zip(everyone, weights or [], strict=False):
            if p not in trained:
                p.copy_(exact)
        self.resynchronize()
        # One parameter at a time, so that only one has its fp32 arrays, or two states, at once.
        for p in everyone:
            if self._has_state(p):
                self.state[p] = _checkpoint.others_only(self.state[p])
            if p in trained:
                group, held = trained[p]
                self.state[p].update(_imported(held, theirs[p], _options.seed_of(group)))


def _check_import(held: Held, theirs: State) -> None:
    held.check_memory()
    step_count(torch.as_tensor(theirs.get("step", 0)).cpu(), held.parameter)
    for name in theirs.keys() & _MOMENTS:
        _checkpoint.check_array(theirs[name], held.parameter.shape, name, held.parameter, held.id)
    if "exp_avg_sq" in theirs and (local(theirs["exp_avg_sq"]) < 0).any():
        raise ValueError(f"'exp_avg_sq' of parameter {held.id} has a negative value")


def _imported(held: Held, theirs: State, seed: int) -> State:
    """Sets the parameter, and returns its state."""
    p = held.parameter
    arrays = {name: local(held.zeros(torch.float32)) for name in ("weights", *_MOMENTS)}
    for name in arrays.keys() & theirs.keys():
        arrays[name].copy_(local(theirs[name]))
    state = {"step": step_count(theirs.get("step", 0), p).clone()} | held.new_state()
    exact, first, second = arrays.values()
    held.kernels.transfer(held.slot(state), exact, first, second, seed)
    torch.autograd.graph.increment_version([p, local(p)])
    return state
