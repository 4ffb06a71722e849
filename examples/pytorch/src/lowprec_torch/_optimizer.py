"""What all the optimizers share: torch.optim's protocol around lowprec's fused step."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, Literal, overload

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.distributed import ProcessGroup
from torch.optim.optimizer import ParamsT

from . import _checkpoint, _native, _options, _statistics
from ._backward import SCALER_REFUSAL, StepInBackward, check_not_hooked
from ._compiled import Operands
from ._parameter import Group, Held, Listed, State, any_kernels, our_keys, positions
from ._plan import Batch, Plan
from ._sharding import Origin, local, origins_in
from ._summary import ParameterSummary, Summary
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
    offload = False
    _origins: dict[Tensor, Origin] | None = None
    _recipe_was_chosen = False
    _has_met_scaler = False
    _in_backward: StepInBackward | None = None

    def __init__(
        self,
        params: ParamsT,
        hyperparameters: Group,
        recipe: str | None = None,
        seed: int = 0,
        max_grad_norm: float | None = None,
        process_group: Ranks = None,
        model: torch.nn.Module | None = None,
        offload: bool = False,
        **switches: Any,
    ) -> None:
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(f"max_grad_norm must be positive: {max_grad_norm}")
        if not isinstance(process_group, ProcessGroup) and process_group not in (None, "local"):
            raise ValueError("process_group must be a group that this rank is in, or 'local'")
        self.max_grad_norm = None if max_grad_norm is None else float(max_grad_norm)
        self.process_group = process_group
        self.offload = bool(offload)
        self._origins = None if model is None else origins_in(model)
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

    def _metrics_for(self, batch: Batch) -> Tensor | None:
        """Where the batch's step adds its measures, if anywhere."""
        return None

    def _forget(self) -> None:
        self._reports = [torch.zeros(2, dtype=torch.float64)]
        self._known: dict[int, Held] = {}
        if "_advice" not in vars(self):
            self._advice = Advice()
            self._operands = Operands(self)

    def _follow_groups(self) -> None:
        self._operands.follow_groups()
        if self._in_backward:
            self._in_backward.follow_groups()

    def __getstate__(self) -> dict[str, Any]:
        ours = {name: getattr(self, name) for name in ("max_grad_norm", "offload", "_origins")}
        # A group of ranks cannot be copied. Without one, a copy that needs it warns.
        ours["process_group"] = "local" if self.process_group == "local" else None
        return super().__getstate__() | ours

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget()
        self._follow_groups()

    @property
    @_disable_dynamo  # A trace would read the step before its own.
    def step_skipped(self) -> Tensor:
        """Whether the last step was skipped for an overflow, or for a rate on the device that was
        negative or not finite. It stays on the device."""
        device = self._reports[0].device
        return torch.stack([report[0].to(device) for report in self._reports]).any()

    @property
    @_disable_dynamo
    def grad_norm(self) -> Tensor | None:
        """The last step's gradient norm, unscaled and before clipping, if max_grad_norm is set."""
        return None if self.max_grad_norm is None else self._reports[0][1]

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._values(param_group)
            check_not_hooked(param_group["params"])
            param_group["seed"] = _options.seed_of(param_group)
            for parameter in param_group["params"]:
                if parameter.requires_grad and not parameter.is_meta:
                    self._held(param_group, parameter, 0)
            if self._in_backward:
                self._in_backward.follow_groups()
        except Exception:
            self.param_groups.pop()
            raise
        self._operands.add(param_group)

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
            any_kernels(algorithm, group["recipe"]).check(values[algorithm])
        return values

    def _held(self, group: Group, parameter: Tensor, position: int) -> Held:
        algorithm = self._algorithm_of(group, parameter)
        origin = Origin(position) if self._origins is None else self._origins.get(parameter)
        if origin is None:
            raise ValueError("the optimizer has a parameter that is not in its `model`")
        return Held.describe(parameter, position, origin, algorithm, group["recipe"], self.offload)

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

    def summary(self) -> Summary:
        """What each parameter that is trained really gets, and the bytes."""
        names = {
            p: name
            for group in self.param_groups
            for p, name in zip(group["params"], group.get("param_names", ()), strict=False)
        }
        trained = self._describe(lambda p: p.requires_grad or self._has_state(p)).items()
        return Summary([ParameterSummary.of(names.get(p, str(h.id)), h) for p, (_, h) in trained])

    def step_in_backward(self) -> StepInBackward:
        """From now on, backward steps each parameter as its gradient arrives, and frees the
        gradient. The result's remove() ends that."""
        if not self._in_backward:
            hook = StepInBackward(self)
            trained = self._describe(lambda p: p.requires_grad).values()
            self._advice.check_noise([(_options.seed_of(group), held) for group, held in trained])
            hook.follow_groups()
            self._in_backward = hook
        return self._in_backward

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            if torch.compiler.is_dynamo_compiling() and not self._in_backward:
                self._operands.trace()
            else:
                self._step_all()
        return loss

    # A scheduler would wrap step() only to set _opt_called, in code that no trace may enter.
    step._wrapped_by_lr_sched = True  # type: ignore[attr-defined]

    @_disable_dynamo
    def _step_all(self) -> None:
        if self._in_backward:
            self._in_backward.before_step()
        self._operands.follow_groups()
        everyone = positions(self.param_groups).values()
        if len(self._known) > len(everyone):
            self._known.clear()
        if not (self._known or self._in_backward):
            check_not_hooked(parameter for _, _, parameter in everyone)
        self._step((listed, listed[2].grad) for listed in everyone)
        if self._in_backward:
            for _, _, parameter in everyone:
                parameter.grad = None

    def _step(self, gradients: Iterable[tuple[Listed, Tensor | None]]) -> None:
        self._opt_called = True
        try:
            self._has_met_scaler |= hasattr(self, "found_inf")
            if self._in_backward and self._has_met_scaler:
                raise ValueError(SCALER_REFUSAL)
            self._check_ready()
            self._run(Plan(self._algorithm_of, self._held, gradients, self.state, self._known))
        except Exception:
            # GradScaler would leave these, and multiply the next scale into the old one.
            for name in ("grad_scale", "found_inf"):
                vars(self).pop(name, None)
            raise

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
            return plan.batches[0].first.parameter.device
        group = self.process_group
        if isinstance(group, ProcessGroup) and torch.distributed.get_backend(group) == "nccl":
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("cpu")

    def _run(self, plan: Plan) -> None:
        groups = [b.group for b in plan.batches] if self._in_backward else self.param_groups
        values = {id(group): self._values(group) for group in groups}
        if not self._in_backward:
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
                self._metrics_for(batch),
                self._between_passes(batch.group),
            )
            for batch in plan.batches
        ]

        for _, held, state in plan.fresh:
            self.state[held.parameter].update(state)
            self._known[id(held.parameter)] = held
        if reports or not self._in_backward:
            self._reports = [*reports.values()] or [torch.zeros(2, dtype=torch.float64)]
        for call in calls:
            call()

    def state_dict(self) -> State:
        """As torch.optim's: its tensors are the optimizer's own, so a load in place works."""
        for parameter, state in self.state.items():
            if isinstance(parameter, Tensor):
                _checkpoint.make_gatherable(parameter, state, self._keys)
        return super().state_dict()

    def _prepare_load(self, saved: State) -> tuple[State, Callable[[], None]]:
        """Checks everything. Returns what torch.optim may load, and what then loads the rest."""
        _checkpoint.check_groups(self.param_groups, saved, self._algorithm)
        pairs = dict(_checkpoint.paired(self.param_groups, saved))
        for group in saved["param_groups"]:
            self._values(group)
        groups = [
            theirs | {"params": ours["params"]}
            for ours, theirs in zip(self.param_groups, saved["param_groups"], strict=True)
        ]
        checked: list[tuple[Held, State, State]] = []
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

        def commit() -> None:
            # One parameter at a time, so that its old arrays are freed before the next are made.
            checked.reverse()
            while checked:
                held, theirs, live = checked.pop()
                self.state[held.parameter].update(_checkpoint.restored(held, theirs, live))

        return saved | {"state": {k: s for k, s in states.items() if k not in keys or s}}, commit

    @torch.no_grad()
    def load_state_dict(self, state_dict: State) -> None:
        """Loads this optimizer's state, with every array in its own type, or that of its namesake
        in torch.optim. If anything is refused, the optimizer stays as it was."""
        commits = []

        def check_state(_: object, saved: State) -> State:
            for_torch, commit = self._prepare_load(saved)
            commits.append(commit)
            return for_torch

        # As the innermost hooks, so that the user's own see the whole state before and after.
        with (
            self.register_load_state_dict_pre_hook(check_state),
            self.register_load_state_dict_post_hook(lambda _: commits.pop()(), True),
        ):
            super().load_state_dict(state_dict)
