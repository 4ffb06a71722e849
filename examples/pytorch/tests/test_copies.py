"""Parameters that are stepped in a copy: those whose state is on the host, and views with gaps."""

import copy

import pytest
import torch
from lowprec_torch import RECIPES, SGD, AdamW, Muon, ScheduleFreeAdamW
from test_optimizer import DEVICES, assert_same, everything, parameters, train


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("kind", [AdamW, Muon, ScheduleFreeAdamW])
def test_state_on_the_host_changes_no_bit(kind, recipe, device):
    runs = []
    for offload in (False, True):
        options = {"lr": 0.01, "recipe": recipe, "max_grad_norm": 5, "offload": offload}
        optimizer = kind(parameters(device=device), **options)
        params = train(optimizer, range(2))
        params[0].detach()[1] = 1
        train(optimizer, [2])
        optimizer.import_state(optimizer.export_state())
        optimizer = copy.deepcopy(optimizer)
        train(optimizer, [3])
        places = {a.device.type for state in optimizer.state.values() for a in state.values()}
        assert places == {"cpu" if offload else device}
        runs.append([everything(optimizer), optimizer.fp32_weights(), optimizer.grad_norm])
    assert_same(*runs)


@pytest.mark.parametrize("device", DEVICES)
def test_a_checkpoint_moves_to_and_from_the_host(device):
    unbroken = moved = AdamW(parameters(device=device), recipe="split24_packed")
    train(unbroken, [0])
    for step, offload in [(1, True), (2, False)]:
        params, saved = copy.deepcopy([moved.param_groups[0]["params"], moved.state_dict()])
        moved = AdamW(params, recipe="split24_packed", offload=offload)
        moved.load_state_dict(saved)
        for optimizer in (moved, unbroken):
            train(optimizer, [step])
    assert_same(everything(moved), everything(unbroken))


@pytest.mark.parametrize("recipe", ["master", "collage_plus", "split24_packed"])
def test_views_with_gaps_step_as_dense_tensors_do(recipe):
    (whole,) = parameters(shapes=[(6, 5, 3)])
    views = [whole.detach()[..., at].requires_grad_() for at in range(2)]
    rest, runs = whole[..., 2].detach().clone(), []
    for params in ([view.detach().clone().requires_grad_() for view in views], views):
        optimizer = AdamW(params, lr=0.1, recipe=recipe)
        train(optimizer, range(2))
        exported = optimizer.export_state()
        train(optimizer, [2])
        optimizer.import_state(exported)
        train(optimizer, [3])
        runs.append(everything(optimizer))
    assert_same(*runs)
    assert_same(whole[..., 2], rest)


@pytest.mark.parametrize(
    "views",
    [lambda t: [t[:, :2], t[:, 1:]], lambda t: [t[0], t[:, 0]], lambda t: [t[0].expand(2, 3)]],
)
def test_views_that_share_an_element_are_refused(views):
    whole = torch.zeros(3, 3)
    with pytest.raises(ValueError, match="shares memory"):
        train(SGD([view.requires_grad_() for view in views(whole)]), [0])
    assert not whole.any()
