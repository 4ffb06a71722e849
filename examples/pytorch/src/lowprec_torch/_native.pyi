from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torch import Tensor

_Slot: TypeAlias = tuple[Tensor, list[Tensor], int, int]

STATE_VERSION: int
STATISTICS_WORDS: int
METRICS_WORDS: int
RECIPES: list[str]

class Kernels:
    @property
    def layout(self) -> list[tuple[str, str, int]]: ...
    @property
    def entries(self) -> dict[str, str]: ...
    @property
    def hyperparameters(self) -> list[str]: ...
    @property
    def is_stochastic(self) -> bool: ...
    def check(self, hyperparameters: dict[str, float], /) -> None: ...
    def resynchronize(self, slot: _Slot, /) -> None: ...
    def transfer(self, slot: _Slot, arrays: list[Tensor], import_seed: int | None, /) -> None: ...

class Member:
    def __init__(self, names: Sequence[str], id: int, offset: int, /) -> None: ...

class Batch:
    def __init__(self, kernels: Kernels, /) -> None: ...
    def __len__(self) -> int: ...
    def add(
        self, member: Member, parameter: Tensor, gradient: Tensor, state: dict[str, Any], /
    ) -> bool: ...
    def measure(self, statistics: Tensor, /) -> None: ...
    def step(
        self,
        hyperparameters: dict[str, float],
        seed: int,
        maximize: bool,
        rate: Tensor | None,
        rate_slack: float,
        scale: Tensor | None,
        found_inf: Tensor | None,
        statistics: Tensor,
        max_norm: float,
        report: Tensor,
        metrics: Tensor | None,
        between: Callable[[Tensor, Tensor], None] | None,
        /,
    ) -> None: ...

def check_overlaps(batches: Sequence[Batch], /) -> None: ...
def kernels() -> dict[str, dict[tuple[str, str, str], Kernels]]: ...
def read_descent(parts: Sequence[Tensor], /) -> tuple[float, float, float, float]: ...
