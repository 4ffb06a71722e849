"""How a step reaches the device: in few calls, without waiting, and from a graph."""

import pytest
import torch
from lowprec_torch import AdamW, _plan
from test_optimizer import assert_same, everything, parameters, set_gradients

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_gradients_that_come_and_go_take_one_call(monkeypatch):
    experts = parameters(shapes=[(2, 32)] * 300)
    optimizer = AdamW(experts)
    batches, make = [], _plan.Batch
    monkeypatch.setattr(_plan, "Batch", lambda *fields: batches.append(fields) or make(*fields))
    draws = torch.rand(40, 300, generator=torch.Generator().manual_seed(0))
    chosen = draws < torch.linspace(0, 1, 300)
    for step, is_chosen in enumerate(chosen):
        for expert, has_gradient in zip(experts, is_chosen, strict=True):
            expert.grad = torch.ones_like(expert) if has_gradient else None
        optimizer.step()
        assert len(batches) == step + 1
    assert [int(optimizer.state[p].get("step", 0)) for p in experts] == chosen.sum(0).tolist()


@needs_gpu
def test_a_step_never_waits_for_the_device():
    params = parameters(device="cuda")
    optimizer = AdamW(params, max_grad_norm=1)
    set_gradients(params, 0)
    optimizer.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert int(optimizer.state[params[0]]["step"]) == 2


@needs_gpu
def test_a_captured_step_replays_as_plain_steps_do():
    def started():
        params = parameters(device="cuda")
        rate = torch.tensor(0.01, device="cuda")
        optimizer = AdamW(params, lr=rate, recipe="stochastic_packed", max_grad_norm=1)
        set_gradients(params, 0)
        optimizer.step()
        return optimizer

    plain, replayed, graph = started(), started(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed.step()
    for rate in (0.02, 0.005):
        for optimizer, step in ((plain, plain.step), (replayed, graph.replay)):
            optimizer.param_groups[0]["lr"].fill_(rate)
            step()
    assert_same(everything(replayed), everything(plain))
