"""Trains a small transformer under every recipe and beside its peers, and draws the results."""

import argparse
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, stdev

from lowprec_torch import RECIPES
from matplotlib.figure import Figure
from scaled_linear import PRODUCTS
from torch import Tensor
from transformer import BF16, FP16, MUON, PEERS, Outcome, Run, read_words, train

BETAS = (0.95, 0.999)
# It has 40 million parameters, for memory and time.
LARGE = Run("", BETAS[-1], seed=1, steps=4, width=1024, layers=3)
Results = dict[tuple[str, float], list[Outcome]]


def train_all(runs: list[Run], words: Tensor, workers: int) -> Iterator[Outcome]:
    # Forked from a process that has run no model, so that peak memory is each run's own.
    with ProcessPoolExecutor(workers, get_context("fork")) as pool:
        for run, job in [(run, pool.submit(train, run, words)) for run in runs]:
            try:
                yield job.result()
            except Exception as error:  # A peer may be missing, or fail in any way of its own.
                if run.name not in PEERS:
                    raise
                print(f"{run.name} would not run: {error!r}", file=sys.stderr)


def loss(outcomes: list[Outcome]) -> float:
    return mean(outcome.validation_loss for outcome in outcomes)


def draw_curves(results: Results, path: Path) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    for column, beta2 in enumerate(BETAS):
        for name in RECIPES:
            curves = [outcome.curve for outcome in results[name, beta2]]
            steps = [point[0] for point in curves[0]]
            for row in range(2):
                means = [mean(p[row + 1] for p in points) for points in zip(*curves, strict=True)]
                grid[row][column].plot(steps, means, label=name, linewidth=1)
        grid[0][column].set_title(f"beta2 = {beta2}")
        grid[1][column].set_xlabel("step")
    grid[0][0].set_ylabel("training loss")
    grid[1][0].set_ylabel("descent quality / ideal")
    grid[0][1].legend(ncols=2, fontsize="small")
    figure.savefig(path, dpi=90)


def draw_histogram(counts: list[int], path: Path) -> None:
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    shares = [100 * count / sum(counts) for count in counts]
    for shift, label in [(0, "unscaled"), (16, "times 2^16")]:
        lost = sum(shares[: 35 - shift])
        edges = range(shift - 60, shift - 59 + len(shares))
        axes.stairs(shares, edges, fill=True, alpha=0.6, label=f"{label}: {lost:.1f}% become zero")
    axes.axvline(-25, color="black", linewidth=1, label="fp16's underflow")
    axes.set(
        xlabel="log2 of an activation's gradient", ylabel="% of those not zero", xlim=(-45, 16)
    )
    axes.legend(fontsize="small")
    figure.savefig(path, dpi=90)


def draw_memory(results: Results, path: Path) -> None:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, beta2), outcomes in results.items():
        if beta2 == BETAS[-1] and name != FP16:
            point, peer = (outcomes[0].bytes_per_parameter, loss(outcomes)), name in PEERS
            axes.scatter(*point, color="C7" if peer else "C0", marker="x" if peer else "o")
            shift, side = ((-4, 4), "right") if peer else ((2, 6), "left")
            style = {"ha": side, "rotation": 0 if peer else 50, "fontsize": "small"}
            axes.annotate(name, point, shift, textcoords="offset points", **style)  # type: ignore[arg-type]
    axes.set(
        xlabel="bytes a parameter, with the gradient", ylabel="validation loss", xlim=(4, 17.5)
    )
    axes.set_title("A 2-layer transformer under each recipe (dots) and peer (crosses)")
    axes.margins(y=0.12)
    figure.savefig(path, dpi=100)


def print_table(results: Results, large: dict[str, Outcome]) -> None:
    print("| Optimizer | Bytes | Loss, beta2 0.95 | Loss, beta2 0.999 | Peak MiB | ms a step |")
    print("|---|---|---|---|---|---|")
    for name, big in large.items():
        cells = [name, f"{big.bytes_per_parameter:.2f}"]
        for beta2 in BETAS:
            losses = [outcome.validation_loss for outcome in results[name, beta2]]
            cells.append(f"{mean(losses):.4f}" + (f" ±{stdev(losses):.3f}" if losses[1:] else ""))
        print("|", " | ".join([*cells, f"{big.peak_mib:.0f}", f"{big.step_ms:.0f}"]), "|")


def compare(groups: dict[str, list[Run]], words: Tensor) -> None:
    """Prints each group's mean loss, and its worst seed beside the first group's."""
    print(f"| Run | Bytes | Loss | Worst seed, over `{next(iter(groups))}` |\n|---|---|---|---|")
    firsts: list[Outcome] = []
    for name, runs in groups.items():
        outcomes = list(train_all(runs, words, os.cpu_count() or 1))
        firsts = firsts or outcomes
        pairs = zip(outcomes, firsts, strict=True)
        worst = max(ours.validation_loss / first.validation_loss - 1 for ours, first in pairs)
        size = outcomes[0].bytes_per_parameter
        print(f"| `{name}` | {size:.2f} | {loss(outcomes):.4f} | {worst:+.2%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="any text of a megabyte or so")
    parser.add_argument("--figures", type=Path, default=Path("build/figures"))
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seeds", type=int, default=3)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--muon", action="store_true", help="compares recipes under Muon instead")
    instead.add_argument("--products", action="store_true", help="compares fp8 and fp4 products")
    arguments = parser.parse_args()
    if arguments.steps < 50 or arguments.seeds < 1:
        parser.error("it needs at least 50 steps and one seed")
    try:
        words = read_words(arguments.text)
        arguments.figures.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    names, seeds = [*RECIPES, FP16, *PEERS], range(1, arguments.seeds + 1)

    def seeded(name: str, products: str | None = None) -> list[Run]:
        return [Run(name, BETAS[-1], seed, arguments.steps, products=products) for seed in seeds]

    if arguments.muon:
        recipes = ("master", "split24_fp8", "stochastic_fp8")
        return compare({recipe: seeded(MUON + recipe) for recipe in recipes}, words)
    if arguments.products:
        return compare({name: seeded("master", name) for name in (BF16, *PRODUCTS)}, words)
    runs = [
        Run(n, beta2, seed, arguments.steps) for n in names for beta2 in BETAS for seed in seeds
    ]
    results: Results = {}
    for outcome in train_all(runs, words, os.cpu_count() or 1):
        print(outcome.run, f"{outcome.validation_loss:.4f}", file=sys.stderr)
        results.setdefault((outcome.run.name, outcome.run.beta2), []).append(outcome)
    draw_curves(results, arguments.figures / "descent.png")
    draw_histogram(results[FP16, BETAS[-1]][0].exponents, arguments.figures / "gradients.png")
    draw_memory(results, arguments.figures / "memory.png")
    # Compiling torchao's step would count towards its peak memory, so here it runs uncompiled.
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    large = {
        name: outcome
        for name in names
        if (name, BETAS[-1]) in results
        for outcome in train_all([replace(LARGE, name=name)], words, 1)
    }
    print_table(results, large)


if __name__ == "__main__":
    main()
