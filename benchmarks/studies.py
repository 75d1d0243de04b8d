"""A sweep's time against the same runs one after another, and a report's against its runs.

It needs a quiet machine.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import torch

import magail

from .common import hardware, print_table

RUN = ["--env", "Hopper", "--algo", "ppo", "--steps", "50k", "--quiet"]
SEEDS = [str(seed) for seed in range(6)]


def seconds_of(*words: object) -> float:
    """How long `magail WORDS` takes, in a process of its own."""
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "magail", *map(str, words)], check=True, capture_output=True
    )
    return time.perf_counter() - started


def report_cost(run: Path, count: int) -> tuple[float, float]:
    """Seconds and peak MB for that many copies of a run, each under another seed."""
    folder = run.with_name(f"copies-{count}")
    for index in range(count):
        copy = Path(shutil.copytree(run, folder / str(index)))
        saved = torch.load(copy / "last.pth")
        saved["config"]["seed"] = index
        torch.save(saved, copy / "last.pth")
    tracemalloc.start()
    started = time.perf_counter()
    magail.report([folder], folder / "report.html", episodes=1, video=False)
    seconds = time.perf_counter() - started
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def main() -> None:
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        serial = sum(
            seconds_of("train", *RUN, "--seed", s, "--threads", 1, "--out", out / s) for s in SEEDS
        )
        swept = seconds_of("sweep", *RUN, "--seed", *SEEDS, "--out", out / "sweep")
        row = [len(SEEDS), f"{serial:.0f} s", f"{swept:.0f} s", f"{swept / serial:.2f}"]
        print_table(["Runs", "One after another", "Sweep, with its report", "Ratio"], [row])
        report_cost(out / "0", 1)  # which pays for the imports
        costs = {count: report_cost(out / "0", count) for count in (10, 100)}
        rows = [[count, *(f"{value:.1f}" for value in costs[count])] for count in (10, 100)]
        print_table(["Runs in a report", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
