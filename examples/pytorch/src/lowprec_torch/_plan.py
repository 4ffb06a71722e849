"""What a step will do, worked out and checked before anything is written."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from . import _native
from ._parameter import Group, Held, State, positions, step_count


@dataclass
class Batch:
    """Parameters that one launch can step: a group's, that are held alike."""

    group: Group
    first: Held
    native: _native.Batch

    @property
    def device(self) -> torch.device:
        return self.first.parameter.device


class Plan:
    """The batches of one step. `known` carries checked parameters from each plan to the next."""

    def __init__(
        self,
        algorithm_of: Callable[[Group, Tensor], str],
        groups: list[Group],
        state: Mapping[Any, State],
        known: dict[int, Held],
    ) -> None:
        self._algorithm_of, self._state = algorithm_of, state
        self._batches: dict[object, Batch] = {}
        self.fresh: list[tuple[Group, Held, State]] = []  #: Newly checked, with their state to be.
        everyone = positions(groups)
        if len(known) > len(everyone):
            known.clear()
        for key, (position, group, parameter) in everyone.items():
            gradient = parameter.grad
            if gradient is None:
                continue
            held, its_state = known.get(key), state.get(parameter)
            if not (
                held
                and its_state
                and held.id == position
                and held.asked == group["recipe"]
                and held.algorithm == algorithm_of(group, parameter)
                and held.is_placed_as(gradient)
                and (
                    self._add(group, held, gradient, its_state)
                    or self._add(group, held, held.gradient(), its_state)
                )
            ):
                self._check_and_add(group, parameter, position)
        self.batches = [batch for batch in self._batches.values() if batch.native]
        _native.check_overlaps([batch.native for batch in self.batches])

    def _add(self, group: Group, held: Held, gradient: Tensor, state: State) -> bool:
        key = (id(group), held.kind)
        batch = self._batches.get(key)
        if not batch:
            batch = self._batches[key] = Batch(group, held, _native.Batch(held.kernels))
        return batch.native.add(held.member, held.parameter, gradient, state)

    @cached_property
    def _users_of_counts(self) -> Counter[int]:
        states = (state for state in self._state.values() if isinstance(state, dict))
        return Counter(id(state.get("step")) for state in states)

    def _check_and_add(self, group: Group, parameter: Tensor, position: int) -> None:
        algorithm = self._algorithm_of(group, parameter)
        held = Held.describe(parameter, position, algorithm, group["recipe"])
        gradient, had = held.gradient(), self._state.get(parameter) or {}
        if held.has_state(had):
            count = step_count(had["step"], parameter)  # Wrappers move it, and users set it.
            shared = self._users_of_counts[id(had["step"])] > 1
            state = had | held.working_arrays(had) | {"step": count.clone() if shared else count}
        elif parameter.is_cuda and torch.cuda.is_current_stream_capturing():
            raise ValueError(
                "take a step before capturing a graph, or each replay would reset state"
            )
        else:
            state = had | {"step": step_count(0, parameter)} | held.new_state()
        if not self._add(group, held, gradient, state):
            raise ValueError(f"the state of parameter {position} is not in plain tensors")
        self.fresh.append((group, held, state))
