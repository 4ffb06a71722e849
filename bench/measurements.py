"""Times from the benchmark programs and from the peers, in nanoseconds an element."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from statistics import median

import peers
import torch

_all_failures: list[str] = []


class Measurements:
    """One time for each name in each round."""

    def __init__(self) -> None:
        self.times: dict[str, list[float]] = defaultdict(list)
        self.bytes_moved: dict[str, float] = {}
        self.failures: dict[str, str] = {}

    def run_program(self, program: str, pattern: str, least_seconds: float) -> None:
        options = [f"--benchmark_filter={pattern}", f"--benchmark_min_time={least_seconds}"]
        output = subprocess.check_output([program, "--benchmark_format=json", *options])
        for row in json.loads(output)["benchmarks"]:
            name = row["name"].rsplit("/", 1)[0]
            self.times[name].append(row["real_time"] / row["elements"])
            self.bytes_moved[name] = row.get("bytes_per_element", 0)

    def run_peer(
        self,
        name: str,
        make: Callable[[int, str], peers.Work],
        size: int,
        device: str,
        threads: int,
    ) -> None:
        if name in self.failures:
            return
        torch.set_num_threads(threads)
        try:
            self.times[name].append(peers.seconds(make(size, device), device) / size * 1e9)
        except Exception as error:  # A peer may be missing, or fail in any way of its own.
            self.failures[name] = f"{type(error).__name__}: {str(error).splitlines()[:1]}"
            print(f"{name} would not run: {self.failures[name]}", file=sys.stderr)
            _all_failures.append(name)

    def time(self, name: str) -> str:
        """The median, with half the range of the rounds as a share of it."""
        if not (times := self.times.get(name)):
            return "not run"
        return f"{median(times):.3g} ±{(max(times) - min(times)) / 2 / median(times):.0%}"

    def speed(self, name: str, against: str) -> float:
        """How many times as fast `name` is, by medians; NaN if either is missing."""
        if not (self.times.get(name) and self.times.get(against)):
            return float("nan")
        return median(self.times[against]) / median(self.times[name])

    def failure_lines(self) -> list[str]:
        return ["", *(f"- Would not run: {name} ({why})" for name, why in self.failures.items())]


def exit_if_work_failed() -> None:
    """Call it last, so that one failure costs no other figure. Outside CI a peer may fail."""
    fatal = [name for name in _all_failures if name.startswith("lowprec") or os.environ.get("CI")]
    if fatal:
        sys.exit(f"these would not run: {'; '.join(fatal)}")


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    return ["", *("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])]
