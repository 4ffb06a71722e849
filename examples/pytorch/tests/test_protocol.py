"""What PyTorch asks of its own optimizers. Its own take each check too, which checks the check."""

import copy
import io
import pickle

import lowprec_torch
import pytest
import torch
from test_optimizer import assert_near, assert_same, everything, parameters, set_gradients, train
from torch.optim import lr_scheduler
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

CASES = [
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.2, "maximize": True}),
    ("AdamW", {"lr": torch.tensor(0.02), "betas": (torch.tensor(0.5), torch.tensor(0.75))}),
    ("SGD", {}),
    ("SGD", {"lr": torch.tensor([0.02]), "momentum": 0.8, "dampening": 0.3}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.2, "maximize": True}),
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join([case[0], *case[1]]))
def case(request):
    return request.param


@pytest.fixture(params=[lowprec_torch, torch.optim], ids=["ours", "torch"])
def make(request, case):
    if request.param is torch.optim and torch.__version__ < "2.11":
        pytest.skip("this PyTorch's own optimizers do not take all of these options")
    return maker(request.param, case)


def maker(module, case):
    name, options = case

    def make(params, **more):
        return getattr(module, name)(params, **{"lr": 0.02} | copy.deepcopy(options) | more)

    return make


def floats():
    return parameters(torch.float32)


SCHEDULES = {
    "step": lambda o: lr_scheduler.StepLR(o, 2, 0.5),
    "exponential": lambda o: lr_scheduler.ExponentialLR(o, 0.9),
    "polynomial": lambda o: lr_scheduler.PolynomialLR(o, 6, 0.9),
    "chained": lambda o: lr_scheduler.ChainedScheduler(
        [lr_scheduler.ConstantLR(o, 0.4, 3), lr_scheduler.LinearLR(o, 0.4, 0.8, 4)]
    ),
    "plateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=1),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_it_follows_torch_under_a_schedule(case, schedule):
    if torch.__version__ < "2.11" and torch.as_tensor(case[1].get("lr", 0)).dim() == 1:
        pytest.skip("this PyTorch's schedulers take no rate that has a dimension")
    runs = []
    for module in (lowprec_torch, torch.optim):
        name, options = case
        if module is torch.optim:
            options = (
                options | {"lr": 0.02} | ({"betas": (0.5, 0.75)} if "betas" in options else {})
            )
        optimizer = maker(module, (name, options))(floats())
        scheduler = SCHEDULES[schedule](optimizer)
        for step in range(6):
            params = train(optimizer, [step])
            scheduler.step(*([1.0] if schedule == "plateau" else []))
        runs.append(params)
    assert_near(*runs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_it_goes_the_right_way(make, dtype, has_gaps):
    (whole,) = parameters(dtype, shapes=[(9, 4, 2)])
    untouched = whole[..., 1].detach().clone()
    weight = whole.detach()[..., 0]
    weight = (weight if has_gaps else weight.clone()).requires_grad_()
    optimizer = make([weight])

    def closure():
        optimizer.zero_grad()
        loss = weight.float().sum(1).square().sum()
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item() for _ in range(4)]
    assert (losses[-1] > losses[0]) == bool(optimizer.defaults.get("maximize"))
    assert losses[-1] != losses[0] and torch.equal(whole[..., 1], untouched)


def test_wrong_arguments_are_refused(make):
    (p, *_) = floats()
    wrong = [{"lr": -0.1}, {"lr": torch.ones(2)}, {"weight_decay": -1}]
    if "betas" in make([p]).defaults:
        wrong += [{"betas": (1.0, 0.5)}, {"betas": (0.5, -0.1)}, {"eps": -1.0}]
    else:
        wrong += [{"momentum": -0.5}, {"momentum": 0, "nesterov": True}]
    for options in wrong:
        with pytest.raises(ValueError):
            make([p], **options)
    with pytest.raises(TypeError, match="iterable"):
        make(p)
    for cause, params in {
        "more than one": [{"params": p}, {"params": p}],
        "empty": [],
        "non-leaf": [p * 2],
    }.items():
        with pytest.raises(ValueError, match=cause):
            make(params)
    with pytest.warns(UserWarning, match="duplicate"):
        make([p, p])


def test_groups_have_their_own_rate_and_decay(make):
    still, moved, decayed = (floats()[0] for _ in range(3))
    groups = [{"params": [still], "lr": 0}, {"params": [moved], "weight_decay": 0}]
    optimizer = make(groups)
    optimizer.add_param_group({"params": decayed, "weight_decay": 2})
    for step in range(3):
        for p in (still, moved, decayed):
            set_gradients([p], step)
        optimizer.step()
    assert torch.equal(still, floats()[0]) and not torch.equal(moved, still)
    assert decayed.norm() < moved.norm()


def test_no_gradient_or_a_zero_one_changes_nothing(make):
    params = floats()
    optimizer = make(params, weight_decay=0)
    assert optimizer.step() is None and not optimizer.state
    set_gradients(params, 0, scale=0)
    optimizer.step()
    assert_same(params, floats())


def test_gradients_are_never_written(make):
    params, same = train(make(floats()), range(2)), floats()
    set_gradients(same, 1)
    assert_same([p.grad for p in params], [p.grad for p in same])


def test_dtypes_mix_and_the_default_dtype_does_not_matter(make):
    def run(default):
        params = [parameters(dtype)[0] for dtype in (torch.float32, torch.bfloat16, torch.float16)]
        torch.set_default_dtype(default)
        try:
            optimizer = make(params)
            for p in params:
                p.grad = torch.ones_like(p)
            optimizer.step()
        finally:
            torch.set_default_dtype(torch.float32)
        return params

    assert_same(run(torch.float64), run(torch.float32))


def test_it_prints_copies_and_pickles(make):
    optimizer = make(floats())
    train(optimizer, [0])
    assert type(optimizer).__name__ in repr(optimizer) and "lr: " in repr(optimizer)
    copies = [copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))]
    wanted = train(optimizer, [1])
    for twin in copies:
        public = [{name for name in vars(one) if name[0] != "_"} for one in (optimizer, twin)]
        assert public[0] == public[1]
        assert_same(train(twin, [1]), wanted)


@pytest.mark.parametrize("change", ["none", "older", "plain count", "named", "unnamed"])
def test_a_saved_state_resumes_and_is_not_changed_by_loading(make, change):
    def given(params, is_named):
        return [(f"p{at}", p) for at, p in enumerate(params)] if is_named else params

    first = make(given(floats(), change == "unnamed"))
    file = io.BytesIO()
    torch.save([train(first, range(2)), first.state_dict()], file)
    params, saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    if change == "older":
        for key in ("maximize", "foreach", "fused", "differentiable", "capturable", "amsgrad"):
            if not saved["param_groups"][0].get(key):
                saved["param_groups"][0].pop(key, None)
    if change == "plain count":
        for state in saved["state"].values():
            state.update({"step": state["step"].item()} if "step" in state else {})
    groups = repr(saved["param_groups"])
    second = make(given(params, change == "named"), lr=5.0)
    second.load_state_dict(saved)
    assert repr(saved["param_groups"]) == groups
    assert ("param_names" in second.param_groups[0]) == change.endswith("named")
    assert_same(train(second, range(2, 4)), train(first, range(2, 4)))
    assert_same(everything(second), everything(first))


def test_state_dict_hooks_run_in_order_and_may_replace_it(make):
    optimizer, seen = make(floats()), []
    train(optimizer, [0])
    optimizer.register_state_dict_pre_hook(lambda o: o.state.update(mark=1))
    optimizer.register_state_dict_post_hook(
        lambda _, saved: saved | {"extra": saved["state"]["mark"]}
    )
    saved = optimizer.state_dict()
    assert saved["extra"] == 1

    def with_rate(rate):
        return lambda _, saved: saved | {"param_groups": [saved["param_groups"][0] | {"lr": rate}]}

    optimizer.register_load_state_dict_pre_hook(with_rate(0.5))
    optimizer.register_load_state_dict_pre_hook(with_rate(0.25), prepend=True)
    optimizer.register_load_state_dict_post_hook(lambda o: seen.append(len(o.state)))
    optimizer.load_state_dict(saved)
    assert (optimizer.param_groups[0]["lr"], seen) == (0.5, [len(saved["state"])])


def test_step_hooks_run_once_and_in_order(make):
    optimizer, seen = make(floats()), []
    with (
        register_optimizer_step_pre_hook(lambda *_: seen.append("all before")),
        register_optimizer_step_post_hook(lambda *_: seen.append("all after")),
        optimizer.register_step_pre_hook(lambda *_: seen.append("before")),
        optimizer.register_step_post_hook(lambda *_: seen.append("after")),
    ):
        train(optimizer, [0])
    train(optimizer, [1])
    assert seen == ["all before", "before", "after", "all after"]


def test_an_overflow_skips_the_step(make):
    optimizer = make(floats(), fused=True, lr=0.02)
    train(optimizer, [0])
    before = everything(optimizer)
    optimizer.grad_scale, optimizer.found_inf = torch.ones(()), torch.ones(())
    train(optimizer, [1])
    assert_same(everything(optimizer), before)
