"""Runs bench_gpu and the peers in turn, and prints Markdown: compare_gpu.py PROGRAM."""

import os
import sys
from statistics import median

import peers
import torch
from measurements import Measurements, table

COPY = "copy/fp32/runtime"


def main(program: str) -> None:
    size = 2 ** int(os.environ.get("LOWPREC_BENCH_LOG_SIZE", 28))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    steps = peers.STEPS | peers.GPU_STEPS
    results = Measurements()
    for _ in range(3):
        results.run_program(program, ".", 0.05 if device == "cuda" else 0.0005)
        for name, make in steps.items():
            results.run_peer(name, make, size, device, 2)

    def bandwidth(name: str) -> float:
        return results.bytes_moved[name] / median(results.times[name])

    rows = [
        [
            name,
            results.time(name),
            f"{bandwidth(name):.0f}",
            f"{bandwidth(name) / bandwidth(COPY):.0%}",
        ]
        + [f"{results.speed(name, peers.FUSED):.2f}x" if name.startswith("adamw") else ""]
        for name in results.bytes_moved
    ]
    card = torch.cuda.get_device_name() if device == "cuda" else "No GPU: these times mean nothing"
    lines = [f"{card}; {size} elements; PyTorch {torch.__version__}."]
    lines += table(["Work", "ns an element", "GB/s", "Of a copy", "Against fused fp32"], rows)
    lines += table(["Peer", "ns an element"], [[name, results.time(name)] for name in steps])
    print("\n".join(lines + results.failure_lines()))


if __name__ == "__main__":
    main(*sys.argv[1:])
