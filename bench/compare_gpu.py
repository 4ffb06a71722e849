"""The measuring parts of bench/run --gpu: compare_gpu.py PART [PROGRAM].

The parts `kernels` and `sweep` take a program, and `steps` and `quantizers` none.
Each prints Markdown as it goes.
"""

import os
import sys
from statistics import median

import host_time
import peers
import quantizers
import torch
from measurements import Measurements, exit_if_work_failed, table

COPY = "copy/fp32/runtime"
SIZE = 2 ** int(os.environ.get("LOWPREC_BENCH_LOG_SIZE", 28))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDS, LEAST_SECONDS = (3, 0.03) if DEVICE == "cuda" else (1, 0.0005)


def show(lines: list[str]) -> None:
    print("\n".join(lines), flush=True)


def kernels(program: str) -> None:
    def bandwidth(name: str) -> float:
        return results.bytes_moved[name] / median(results.times[name])

    for work in ("adamw", "norm|cast|quantize", "matrix|quantizing", "list", "stream"):
        results = Measurements()
        for _ in range(ROUNDS):
            results.run_program(program, f"^(copy|{work})/", LEAST_SECONDS)
        rows = [
            [
                name,
                results.time(name),
                f"{bandwidth(name):.0f}",
                f"{bandwidth(name) / bandwidth(COPY):.0%}",
            ]
            for name in results.times
        ]
        show(table(["Work", "ns an element", "GB/s", "Of a copy"], rows))


def sweep(program: str) -> None:
    major, minor = torch.cuda.get_device_capability() if DEVICE == "cuda" else (9, 0)
    show(["The fastest shapes, as rows for `launch/gpu/tuning.hpp`:", ""])
    for kind in ("step", "lean_step", "block_step", "long_step", "convert", "quantize", "reduce"):
        results = Measurements()
        for _ in range(ROUNDS):
            results.run_program(program, f"^{kind}/", LEAST_SECONDS)
        best, *others = sorted(results.times, key=lambda name: median(results.times[name]))
        shape = ", ".join(best.split("/")[1:])
        rivals = ", ".join(f"{name} {results.time(name)}" for name in others[:3])
        row = f"{{{100 * major + 10 * minor}, pass_kind::{kind}, {{{shape}}}}},"
        show([f"    {row}  // {results.time(best)} ns an element; then {rivals}"])


def steps() -> None:
    """Whole steps from Python, on GPT-2's tensors, with the gradients clipped."""
    sizes = peers.gpt2_sizes() if DEVICE == "cuda" else [SIZE] * 3
    results = Measurements()
    show(table(["Round", "Step", "ns an element"], []))
    for number in range(1, ROUNDS + 1):
        for name, make in peers.clipped_steps(sizes).items():
            results.run_peer(name, make, sum(sizes), DEVICE, 2)
            if name not in results.failures:
                show([f"| {number} | {name} | {results.times[name][-1]:.3g} |"])
    rows = [
        [name, results.time(name), f"{results.speed(name, peers.FUSED):.2f}x"]
        for name in results.times
    ]
    show(table(["Step", "ns an element", "Against fused fp32"], rows) + results.failure_lines())
    show(host_time.report(DEVICE))


def main(part: str, *arguments: str) -> None:
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "No GPU: these times mean nothing"
    show([f"{card}; PyTorch {torch.__version__}.", ""])
    if part == "steps":
        steps()
    elif part == "quantizers":
        show(quantizers.report(max(SIZE // 4, 2**14), DEVICE, 1))
    else:
        {"kernels": kernels, "sweep": sweep}[part](*arguments)
    exit_if_work_failed()


if __name__ == "__main__":
    main(*sys.argv[1:])
