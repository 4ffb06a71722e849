"""Measures lowprec's recipes beside their peers on real models: the loss after fine-tuning and
after training from scratch, and the time and peak memory of whole steps. Stop it at any time; the
same command goes on with the runs that had not finished."""

import argparse
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from jobs import Job, Plan, Study, jobs_of
from planning import FOR_COSTS, STUDIES, make_plan, workers
from report import write_report

LARGEST_TEXT = 1 << 28
# Otherwise glibc gives each large array back as it is freed, and page faults take half the time.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def run_job(job: Job, folder: Path) -> bool:
    threads = {"OMP_NUM_THREADS": "1"} if job.study.tokens else {}
    script = Path(__file__).with_name("trial.py")
    command = [
        sys.executable,
        str(script),
        str(folder),
        job.study.name,
        job.contender,
        str(job.seed),
    ]
    return subprocess.run(command, env={**os.environ, **KEEP_MEMORY, **threads}).returncode == 0


def run_study(study: Study, device: str, folder: Path) -> list[Job]:
    """Returns the jobs that failed. Costs are measured one at a time, on all cores."""
    jobs, failed = jobs_of(study), []
    left = [job for job in jobs if job.result(folder) is None]
    pool = ThreadPoolExecutor(workers(device) if study.tokens else 1)
    try:
        running = {pool.submit(run_job, job, folder): job for job in left}
        for count, done in enumerate(as_completed(running), len(jobs) - len(left) + 1):
            job, outcome = running[done], "done" if done.result() else "FAILED"
            print(f"[{count} of {len(jobs)}] {job}: {outcome}", file=sys.stderr)
            failed += [] if done.result() else [job]
    finally:
        pool.shutdown(cancel_futures=True)
    return failed


def plan_for(request: dict[str, Any], path: Path, folder: Path) -> Plan:
    with path.open("rb") as file:
        text = file.read(LARGEST_TEXT + 1)
    if len(text) > LARGEST_TEXT:
        raise ValueError(f"'{path}' is longer than {LARGEST_TEXT >> 20} MiB")
    request = {**request, "text": hashlib.sha256(text).hexdigest()}
    if not (folder / "plan.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.glob("*.json")):
            raise ValueError(f"'{folder}' has results but no plan; choose another --out")
        return make_plan(request, text, folder)
    plan = Plan.read(folder)
    if changed := [key for key, value in request.items() if plan.request.get(key) != value]:
        raise ValueError(f"'{folder}' has a run with other {changed[0]}; choose another --out")
    return plan


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/quality/run", description=__doc__)
    add = parser.add_argument
    add("text", type=Path, help="any text of a megabyte or more")
    add("--out", type=Path, default=Path("build/quality"), help="for the results and the plots")
    add("--minutes", type=float, default=30, help="about how long to train from scratch, in all")
    add("--seeds", type=int, default=3, help="of the runs from scratch")
    add("--finetune-steps", type=int, default=100)
    add("--model", help="a GPT-2 to fine-tune: its name on the Hugging Face hub, or its folder")
    add("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    add("--contenders", nargs="+", choices=FOR_COSTS, default=FOR_COSTS)
    request = vars(parser.parse_args())
    path, folder = request.pop("text"), request.pop("out")
    if not (0 < request["minutes"] < 1e6 and min(request["seeds"], request["finetune_steps"]) > 0):
        parser.error("--minutes, --seeds and --finetune-steps must be positive")
    try:
        plan = plan_for(request, path, folder)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    failed = []
    try:
        for study in plan.studies:
            failed += run_study(study, plan.device, folder)
            write_report(plan, folder)
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
    print(write_report(plan, folder), f"The plots are in {folder}.", sep="\n")
    if failed:
        sys.exit(
            "These failed, and the same command tries them again: " + "; ".join(map(str, failed))
        )


if __name__ == "__main__":
    main()
