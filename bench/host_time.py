"""The host's time for a step of many small tensors, beside PyTorch's fused AdamW."""

import time
from importlib import import_module
from statistics import median

import torch
from measurements import table
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Shard

COUNT, ROUNDS = 1000, 21


def parameters(device: str, mesh: DeviceMesh | None) -> list[Tensor]:
    def small() -> Tensor:
        local = torch.randn(64, device=device).bfloat16()
        return local if mesh is None else DTensor.from_local(local, mesh, [Shard(0)])

    made = [small().requires_grad_() for _ in range(COUNT)]
    for parameter in made:
        parameter.grad = small()
    return made


def milliseconds(device: str, mesh: DeviceMesh | None) -> list[float]:
    """For lowprec, then PyTorch. Neither waits for the device while it is timed."""
    optimizers = [
        import_module("lowprec_torch").AdamW(parameters(device, mesh)),
        torch.optim.AdamW(parameters(device, mesh), fused=True),
    ]
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for optimizer, its_times in zip(optimizers, times, strict=True):
            start = time.perf_counter()
            optimizer.step()
            its_times.append(1000 * (time.perf_counter() - start))
            if device == "cuda":
                torch.cuda.synchronize()
    return [median(its_times) for its_times in times]


def report(device: str) -> list[str]:
    store = torch.distributed.HashStore()  # type: ignore[attr-defined]
    backend = "nccl" if device == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    rows = [
        [name, *(f"{taken:.1f} ms" for taken in milliseconds(device, mesh))]
        for name, mesh in [("Plain", None), ("DTensor", init_device_mesh(device, (1,)))]
    ]
    torch.distributed.destroy_process_group()
    return table([f"{COUNT:,} tensors of 64 elements", "lowprec", "PyTorch, fused"], rows)
