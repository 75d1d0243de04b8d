"""Wall time on Humanoid, against an earlier checkout. Needs a quiet machine.

score: from the command's start to the first policy that scores 0.95 on the runner's states.
default: the README's command from start to finish, with its return and peak memory.

A run keeps a model every 125k steps. It is paused while each is scored here, over 20 episodes of
Humanoid-v5, so that neither checkout's own evaluation decides.
"""

import argparse
import itertools
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import magail

from .common import RUNNER_RETURN, hardware, print_table, runner

HERE = Path(__file__).resolve().parent.parent
GOAL = 0.95
EPISODES = 20
TOGETHER = 4
BEST_EPISODE = 1.04  # no episode scores more, so a policy can be out before all 20 are played


def start(checkout: Path, out: Path, *flags: object) -> subprocess.Popen[bytes]:
    words = [sys.executable, "train.py", "--env", "Humanoid", "--quiet", "--out", out, *flags]
    return subprocess.Popen(
        list(map(str, words)), cwd=checkout, env=os.environ | {"PYTHONPATH": ""}
    )


def reaches_goal(model: Path) -> bool:
    total = 0.0
    for played in range(TOGETHER, EPISODES + 1, TOGETHER):
        options = {"episodes": TOGETHER, "seed": played - TOGETHER, "expert_return": RUNNER_RETURN}
        total += TOGETHER * magail.evaluate(model, **options)["score"]
        if total + (EPISODES - played) * BEST_EPISODE < GOAL * EPISODES:
            return False
    return True


def first_to_score(checkout: Path, out: Path, seed: int) -> tuple[float, int]:
    """The seconds and the steps. The run is left where `--resume` can finish it."""
    flags = ("--expert", runner(), "--task-weight", 0, "--seed", seed, "--keep-every", "125k")
    process = start(checkout, out, *flags)
    started = time.monotonic()
    scored = set()
    try:
        while (new := set(out.glob("model-*.pth")) - scored) or process.poll() is None:
            for model in sorted(new, key=os.path.getmtime):
                process.send_signal(signal.SIGSTOP)
                paused = time.monotonic()
                if reaches_goal(model):
                    return paused - started, int(model.stem.split("-")[1])
                scored.add(model)
                started += time.monotonic() - paused
                process.send_signal(signal.SIGCONT)
            time.sleep(0.2)
        return math.inf, 0
    finally:
        process.terminate()
        process.send_signal(signal.SIGCONT)
        process.wait()


def time_to_score(checkouts: dict[str, Path], out: Path, seeds: Sequence[int]) -> list[list[str]]:
    found: dict[str, list[tuple[float, int]]] = {name: [] for name in checkouts}
    for seed, name in itertools.product(seeds, checkouts):  # by turns, as a machine's speed drifts
        found[name].append(first_to_score(checkouts[name], out / f"{name}-{seed}", seed))
        print(f"{name}, seed {seed}: {found[name][-1]}", file=sys.stderr)
    medians = [median(seconds for seconds, _ in runs) for runs in found.values()]
    rows = []
    for (name, runs), own in zip(found.items(), medians, strict=True):
        each = [
            f"{seconds:.0f} s at {steps / 1e6:.2f}M" if steps else "never"
            for seconds, steps in runs
        ]
        rows.append([f"Time to {GOAL}, {name}", ", ".join(each), f"{own / medians[-1]:.2f}"])
    return rows


def default_command(checkouts: dict[str, Path], out: Path) -> list[list[str]]:
    rows = []
    times = []
    for name, checkout in checkouts.items():
        started = time.monotonic()
        folder = out / f"{name}-default"
        process = start(checkout, folder, "--expert", "buffers/expert.pth")
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"The run in {folder} failed.")
        times.append(time.monotonic() - started)
        earned = magail.evaluate(folder)["return_mean"]
        peak = usage.ru_maxrss * 1024 / 1e6
        measured = f"{times[-1]:.0f} s, return {earned:,.0f}, {peak:.0f} MB at the peak"
        rows.append([f"The default command, {name}", measured])
    return [[*row, f"{own / times[-1]:.2f}"] for row, own in zip(rows, times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=["score", "default"], default="score")
    parser.add_argument("--baseline", type=Path, help="A checkout of the commit to compare with.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="A new folder in which to keep the runs.")
    args = parser.parse_args()
    checkouts = {"now": HERE} | ({"baseline": args.baseline} if args.baseline else {})
    with tempfile.TemporaryDirectory() as scratch:
        out = (args.out or Path(scratch)).resolve()
        if args.part == "score":
            rows = time_to_score(checkouts, out, args.seeds)
        else:
            rows = default_command(checkouts, out)
    print(hardware())
    print_table(["What", "Measured", "Ratio"], rows)


if __name__ == "__main__":
    main()
