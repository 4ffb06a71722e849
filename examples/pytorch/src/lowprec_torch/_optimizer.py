"""What all the optimizers share: torch.optim's protocol around lowprec's fused step."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, overload

import torch
from torch import Tensor
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from . import _checkpoint, _native, _options, _statistics
from ._parameter import KERNELS, Group, Held, State, local, our_keys, positions
from ._plan import Plan
from ._warnings import Advice

Ranks = ProcessGroup | Literal["local"] | None
#: Takes a parameter and this rank's part of its direction, and changes that in place.
Between = Callable[[Tensor, Tensor], None] | None


def _scalar(value: Any, device: torch.device, dtype: torch.dtype) -> Tensor | None:
    if not isinstance(value, Tensor):
        return None
    if value.numel() != 1:
        raise ValueError("grad_scale and found_inf must each be one number")
    return local(value).to(device, dtype)


class FusedOptimizer(torch.optim.Optimizer):
    _algorithm: ClassVar[str]
    _other_algorithms: ClassVar[tuple[str, ...]] = ()  # Those that _algorithm_of() may choose too.
    # Asks GradScaler to set grad_scale and found_inf, and to leave the gradients as they are.
    _step_supports_amp_scaling = True
    process_group: Ranks = None
    _recipe_was_chosen = False

    def __init__(
        self,
        params: ParamsT,
        hyperparameters: Group,
        recipe: str | None = None,
        seed: int = 0,
        max_grad_norm: float | None = None,
        process_group: Ranks = None,
        **switches: Any,
    ) -> None:
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(f"max_grad_norm must be positive: {max_grad_norm}")
        if not isinstance(process_group, ProcessGroup) and process_group not in (None, "local"):
            raise ValueError("process_group must be a group that this rank is in, or 'local'")
        self.max_grad_norm = None if max_grad_norm is None else float(max_grad_norm)
        self.process_group = process_group
        self._recipe_was_chosen = recipe is not None
        self._forget()
        ours = {
            "recipe": _options.DEFAULT_RECIPE if recipe is None else recipe,
            "seed": _options.seed_of({"seed": seed}),
            "algorithm": self._algorithm,
            "state_version": _native.STATE_VERSION,
        }
        super().__init__(params, hyperparameters | ours | _options.from_switches(switches))
        self._advice.check_groups(self.param_groups, self.max_grad_norm)
        self._advise_on_recipes()

    @property
    def _keys(self) -> frozenset[str]:
        return our_keys(self._algorithm)

    def _algorithm_of(self, group: Group, parameter: Tensor) -> str:
        return self._algorithm

    def _hyperparameters(self, group: Group, algorithm: str) -> Group:
        """All but the rate, by lowprec's names for them."""
        return _options.by_name(group, algorithm)

    def _between_passes(self, group: Group) -> Between:
        """For an algorithm that takes two passes."""
        return None

    def _check_ready(self) -> None:
        """Refuses a step or an export while the parameters are not the weights being trained."""

    def _metrics_for(self, device: torch.device) -> Tensor | None:
        """Where a step on this device adds its measures, if anywhere."""
        return None

    def _forget(self) -> None:
        self._reports = [torch.zeros(2, dtype=torch.float64)]
        self._known: dict[int, Held] = {}
        if "_advice" not in vars(self):
            self._advice = Advice()

    def __getstate__(self) -> dict[str, Any]:
        # A group of ranks cannot be copied. Without one, a copy that needs it warns.
        ranks = {"process_group": "local"} if self.process_group == "local" else {}
        return super().__getstate__() | {"max_grad_norm": self.max_grad_norm} | ranks

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget()

    @property
    def step_skipped(self) -> Tensor:
        """Whether the last step was skipped for an overflow, or for a rate on the device that was
        negative or not finite. It stays on the device."""
        device = self._reports[0].device
        return torch.stack([report[0].to(device) for report in self._reports]).any()

    @property
    def grad_norm(self) -> Tensor | None:
        """The last step's gradient norm, unscaled and before clipping, if max_grad_norm is set."""
        return None if self.max_grad_norm is None else self._reports[0][1]

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._values(param_group)
            param_group["seed"] = _options.seed_of(param_group)
            for parameter in param_group["params"]:
                if parameter.requires_grad and not parameter.is_meta:
                    self._held(param_group, parameter, 0)
        except Exception:
            self.param_groups.pop()
            raise

    def _advise_on_recipes(self) -> None:
        chosen = any(group["recipe"] != _options.DEFAULT_RECIPE for group in self.param_groups)
        if chosen or self._recipe_was_chosen:
            self._advice.check_recipes(self.param_groups)

    def _values(self, group: Group) -> dict[str, dict[str, float]]:
        """A group's hyperparameters for each algorithm. Refuses a wrong group."""
        _options.check(group)
        values = {}
        for algorithm in (self._algorithm, *self._other_algorithms):
            given = self._hyperparameters(group, algorithm).items()
            values[algorithm] = {name: _options.without_rounding(value) for name, value in given}
            values[algorithm]["lr"] = _options.host_rate(group)
            KERNELS["cpu"][algorithm, "plain", "float32"].check(values[algorithm])
        return values

    def _held(self, group: Group, parameter: Tensor, position: int) -> Held:
        algorithm = self._algorithm_of(group, parameter)
        return Held.describe(parameter, position, algorithm, group["recipe"])

    def _describe(
        self, wanted: Callable[[Tensor], bool], groups: list[Group] | None = None
    ) -> dict[Tensor, tuple[Group, Held]]:
        return {
            p: (group, self._held(group, p, position))
            for position, group, p in positions(groups or self.param_groups).values()
            if wanted(p)
        }

    def _has_state(self, parameter: Tensor) -> bool:
        return bool(self._keys.intersection(self.state.get(parameter) or ()))

    def resynchronize(self) -> None:
        """Has the next step take the weights as they then are. Only `.data` writes need this."""
        self._known.clear()

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        try:
            with torch.no_grad():
                self._step()
        except Exception:
            # GradScaler would leave these, and multiply the next scale into the old one.
            for name in ("grad_scale", "found_inf"):
                vars(self).pop(name, None)
            raise
        return loss

    def _advise(self, plan: Plan) -> None:
        """Before anything is written, since a warning may have been made an error."""
        self._advice.check_groups(self.param_groups, self.max_grad_norm)
        if plan.fresh:
            self._advise_on_recipes()
            if self.max_grad_norm is not None and self.process_group is None:
                self._advice.check_norm(held for _, held, _ in plan.fresh)
        self._advice.check_noise([(_options.seed_of(group), held) for group, held, _ in plan.fresh])

    def _measure(self, plan: Plan, device: torch.device) -> Tensor:
        group = self.process_group if isinstance(self.process_group, ProcessGroup) else None
        found_inf = _scalar(getattr(self, "found_inf", None), device, torch.float32)
        if self.max_grad_norm is None and (group is None or found_inf is None):
            return _statistics.no_statistics(device)
        batches = [] if self.max_grad_norm is None else plan.batches
        return _statistics.measure(batches, device, group, found_inf)

    def _main_device(self, plan: Plan) -> torch.device:
        """A rank with no gradients still takes part in its group's sums."""
        if plan.batches:
            return plan.batches[0].device
        group = self.process_group
        if isinstance(group, ProcessGroup) and torch.distributed.get_backend(group) == "nccl":
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("cpu")

    def _step(self) -> None:
        self._check_ready()
        values = {id(group): self._values(group) for group in self.param_groups}
        plan = Plan(self._algorithm_of, self.param_groups, self.state, self._known)
        self._advise(plan)
        statistics = self._measure(plan, self._main_device(plan))
        reports = {
            b.device: torch.zeros(2, dtype=torch.float64, device=b.device) for b in plan.batches
        }
        calls = [
            partial(
                batch.native.step,
                values[id(batch.group)][batch.first.algorithm],
                _options.seed_of(batch.group),
                bool(batch.group.get("maximize")),
                _scalar(_options.device_rate(batch.group), batch.device, torch.float64),
                _options.rate_slack(batch.group),
                _scalar(getattr(self, "grad_scale", None), batch.device, torch.float32),
                _scalar(getattr(self, "found_inf", None), batch.device, torch.float32),
                statistics.to(batch.device),
                self.max_grad_norm or 0.0,
                reports[batch.device],
                self._metrics_for(batch.device),
                self._between_passes(batch.group),
            )
            for batch in plan.batches
        ]

        for _, held, state in plan.fresh:
            self.state[held.parameter].update(state)
            self._known[id(held.parameter)] = held
        self._reports = [*reports.values()] or [torch.zeros(2, dtype=torch.float64)]
        for call in calls:
            call()

    def state_dict(self) -> State:
        """As torch.optim's: its tensors are the optimizer's own, so a load in place works."""
        for parameter, state in self.state.items():
            if isinstance(parameter, Tensor):
                _checkpoint.make_gatherable(state, self._keys)
        return super().state_dict()

    @torch.no_grad()
    def load_state_dict(self, state_dict: State) -> None:
        """Loads every array with its own type, or refuses and leaves the optimizer as it was."""
        checked: list[tuple[Held, State, State]] = []

        def check_state(_: object, saved: State) -> State:
            _checkpoint.check_groups(self.param_groups, saved, self._algorithm)
            pairs = dict(_checkpoint.paired(self.param_groups, saved))
            for group in saved["param_groups"]:
                self._values(group)
            groups = [
                theirs | {"params": ours["params"]}
                for ours, theirs in zip(self.param_groups, saved["param_groups"], strict=True)
            ]
            for p, (_, held) in self._describe(
                lambda p: bool(self._keys & pairs.get(p, {}).keys()), groups
            ).items():
                _checkpoint.check_state(held, pairs[p])
                checked.append((held, pairs[p], self.state.get(p) or {}))
            keys = {key for group in saved["param_groups"] for key in group["params"]}
            states = {
                k: _checkpoint.others_only(s or {}, self._keys) if k in keys else s
                for k, s in saved["state"].items()
            }
            return saved | {"state": {k: s for k, s in states.items() if k not in keys or s}}

        def take_state(_: object) -> None:
            # One parameter at a time, so that its old arrays are freed before the next are made.
            checked.reverse()
            while checked:
                held, saved, live = checked.pop()
                self.state[held.parameter].update(_checkpoint.restored(held, saved, live))

        # As the innermost hooks, so that the user's own see the whole state before and after.
        with (
            self.register_load_state_dict_pre_hook(check_state),
            self.register_load_state_dict_post_hook(take_state, True),
        ):
            super().load_state_dict(state_dict)
