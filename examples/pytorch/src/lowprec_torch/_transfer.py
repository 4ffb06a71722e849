"""Any optimizer's weights and state as plain fp32, and back."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

import torch
from torch import Tensor

from . import _checkpoint, _options
from ._optimizer import FusedOptimizer
from ._parameter import Group, Held, State, local, step_count

# A group's keys that say how the state is held, or how torch computes, and not what is computed.
_OUR_KEYS = ("recipe", "seed", "algorithm", "state_version")
_THEIR_KEYS = ("params", "foreach", "fused", "capturable", "differentiable")


class PortableOptimizer(FusedOptimizer):
    """`renamed` arguments give an entry of the state another key than its own name."""

    def _as_fp32(self, held: Held) -> dict[str, Tensor]:
        """The weights, and each entry of the state."""
        state = self.state[held.parameter]
        held.check_memory()
        held.has_state(state)
        # On a copy: the model's weights may be about to be loaded, and reading must lose nothing.
        state = {name: array.clone() for name, array in held.working_arrays(state).items()}
        held.kernels.resynchronize(held.slot(state))
        arrays = {name: held.zeros(torch.float32) for name in ("weights", *held.kernels.entries)}
        held.kernels.transfer(held.slot(state), [*map(local, arrays.values())], None)
        return arrays

    @torch.no_grad()
    def fp32_weights(self) -> list[Tensor]:
        """Every parameter, in order, with all the precision that its recipe holds."""
        self._check_ready()
        stepped = self._describe(self._has_state)
        return [
            self._as_fp32(stepped[p][1])["weights"]
            if p in stepped
            else p.to(torch.float32, copy=True)
            for group in self.param_groups
            for p in group["params"]
        ]

    @torch.no_grad()
    def export_state(self) -> State:
        """A state dict that no recipe shapes: each parameter's "step", its fp32 "weights", and each
        entry of its state in fp32, by name."""
        exported = self._exported({})
        for group in exported["param_groups"]:
            group["algorithm"] = self._algorithm
        return exported

    @torch.no_grad()
    def import_state(self, saved: State) -> None:
        """Takes on what export_state() gave under any recipe, and sets the parameters from its
        weights. If anything is refused, nothing changes."""
        for group in saved["param_groups"]:
            if group.get("algorithm") != self._algorithm or "recipe" in group:
                raise ValueError(f"this is not what export_state() gives for {self._algorithm}")
        if any("weights" not in state for _, state in _checkpoint.paired(self.param_groups, saved)):
            raise ValueError("a parameter's exported state has no weights")
        self._import(saved, None, {}, self._algorithm)

    def _exported(self, renamed: Mapping[str, str | None]) -> State:
        """An array that is renamed to None is left out."""
        self._check_ready()
        groups = [
            {key: value for key, value in group.items() if key not in _OUR_KEYS}
            for group in self.state_dict()["param_groups"]
        ]
        state = {}
        for p, (_, held) in self._describe(self._has_state).items():
            count = torch.as_tensor(self.state[p]["step"]).to("cpu", copy=True)
            state[held.id] = _checkpoint.others_only(self.state[p], self._keys) | {"step": count}
            for name, array in self._as_fp32(held).items():
                if key := renamed.get(name, name):
                    state[held.id][key] = array
        return {"state": state, "param_groups": groups}

    def _merged_groups(self, saved: State) -> list[Group]:
        return [
            group | {k: deepcopy(v) for k, v in theirs.items() if k not in _THEIR_KEYS + _OUR_KEYS}
            for group, theirs in zip(self.param_groups, saved["param_groups"], strict=False)
        ]

    def _import(
        self, saved: State, weights: Sequence[Tensor] | None, renamed: Mapping[str, str], whose: str
    ) -> None:
        self._check_ready()
        pairs = dict(_checkpoint.paired(self.param_groups, saved))
        groups = self._merged_groups(saved)
        for group in groups:
            self._values(group)
        everyone = [p for group in groups for p in group["params"]]
        if weights is not None and [w.shape for w in weights] != [p.shape for p in everyone]:
            raise ValueError("weights must have one tensor for each parameter, of its shape")
        trained = self._describe(
            lambda p: p in pairs or (weights is not None and p.requires_grad), groups
        )
        theirs = {}
        for p, (_, held) in trained.items():
            keys = {renamed.get(name, name): kind for name, kind in held.kernels.entries.items()}
            if p in pairs and not {"step", *keys} <= set(pairs[p]):
                raise ValueError(f"this is not the state of {whose}")
            given = {} if weights is None else {"weights": weights[held.id]}
            state = {"weights": p} | pairs.get(p, {}) | given
            _check_import(held, state, {"weights": ""} | keys)
            theirs[p] = state.get("step", 0), [state.get(key) for key in ("weights", *keys)]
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
                self.state[p] = _checkpoint.others_only(self.state[p], self._keys)
            if p in trained:
                group, held = trained[p]
                self.state[p].update(_imported(held, *theirs[p], _options.seed_of(group)))


def _check_import(held: Held, theirs: State, kinds: dict[str, str]) -> None:
    held.check_memory()
    step_count(torch.as_tensor(theirs.get("step", 0)).cpu(), held.parameter)
    for key in kinds.keys() & theirs.keys():
        _checkpoint.check_array(theirs[key], held.parameter.shape, key, held.parameter, held.id)
        if kinds[key] == "square" and (local(theirs[key]) < 0).any():
            raise ValueError(f"{key!r} of parameter {held.id} has a negative value")


def _imported(held: Held, steps: object, values: list[Tensor | None], seed: int) -> State:
    """Sets the parameter from the first of the values, and returns its state."""
    p = held.parameter
    arrays = [local(held.zeros(torch.float32)) for _ in values]
    for array, value in zip(arrays, values, strict=True):
        if value is not None:
            array.copy_(local(value))
    state = {"step": step_count(steps, p).clone()} | held.new_state()
    held.kernels.transfer(held.slot(state), arrays, seed)
    torch.autograd.graph.increment_version([p, local(p)])
    return state
