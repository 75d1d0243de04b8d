"""How training scales, as ratios. Needs a quiet machine with two cores or more.

ranks: two ranks on a core each against one on one core, and the bytes that they exchange.
alike: the score of two ranks against that of one, for the same steps.
envs: time a step and memory, with ten times the envs.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import magail
from magail.training.logger import read_numbers

from .common import data_folder, hardware, print_table, runner

HERE = Path(__file__).resolve().parent.parent
HOPPER = "demos/berkeley/expert_data_Hopper-v4.pkl"
NO_EVALUATION = ("--eval-every", "1e9", "--eval-episodes", "1", "--confirm-episodes", "0")
NO_EVALUATION += ("--trial-episodes", "0", "--rehearse", "0")
Log = list[dict[str, float]]


def train(out: Path, *flags: object, ranks: int = 1) -> tuple[Log, float]:
    """The log of a run in a process of its own, and its peak memory in MB."""
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
    words = [sys.executable, *(launcher if ranks > 1 else ()), "train.py"]
    words += [] if "--expert" in flags else ["--expert", runner()]
    words += ["--task-weight", 0, "--quiet", "--out", out, *flags]
    log = out / "progress.csv"
    peak = out / "peak.txt"
    if not peak.exists():
        process = subprocess.Popen(
            list(map(str, words)), cwd=HERE, env=os.environ | {"PYTHONPATH": ""}
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise SystemExit(f"The run in {out} failed.")
        peak.write_text(str(usage.ru_maxrss * 1024 / 1e6))
    return read_numbers(log), float(peak.read_text())


def rate(log: Log) -> float:
    """Steps a second, without the first update and the closing evaluation."""
    return (log[-2]["steps"] - log[0]["steps"]) / (log[-2]["seconds"] - log[0]["seconds"])


def two_ranks(out: Path, steps: str) -> list[list[str]]:
    flags = ("--threads", 1, "--steps", steps, *NO_EVALUATION)
    logs = [
        train(out / f"ranks-{count}-{turn}", *flags, ranks=count)[0]
        for turn in range(3)
        for count in (1, 2)
    ]
    one, two = ([rate(log) for log in logs[first::2]] for first in (0, 1))
    pairs = ", ".join(f"{b:,.0f} / {a:,.0f}" for a, b in zip(one, two, strict=True))
    traffic = logs[1][1]
    return [
        ["Steps/s, two ranks against one", pairs, f"{median(two) / median(one):.2f}"],
        [
            "Reduced in an update",
            f"{traffic['Ranks/bytes']:,.0f} bytes in {traffic['Ranks/messages']:.0f} messages",
            "",
        ],
    ]


def score_by_ranks(out: Path, seeds: Sequence[int]) -> list[list[str]]:
    """MAGAIL's whole preset run on Hopper, which is short enough to repeat."""
    flags = ("--env", "Hopper", "--expert", data_folder().resolve() / HOPPER, "--threads", 1)
    scores: dict[int, list[float]] = {1: [], 2: []}
    for count, seed in itertools.product(scores, seeds):
        train(folder := out / f"hopper-{count}-{seed}", *flags, "--seed", seed, ranks=count)
        scores[count].append(magail.evaluate(folder / "model.pth")["score"])
    two, one = (", ".join(f"{score:.3f}" for score in scores[count]) for count in (2, 1))
    ratio = fmean(scores[2]) / fmean(scores[1])
    return [["Score on Hopper, two ranks against one", f"{two} and {one}", f"{ratio:.2f}"]]


def more_envs(out: Path) -> list[list[str]]:
    runs = {
        count: train(out / f"envs-{count}", "--num-envs", count, "--steps", steps, *NO_EVALUATION)
        for count, steps in ((8, 512), (256, 200_000), (2560, 245_760))
    }
    few, many = (1e6 / rate(runs[count][0]) for count in (256, 2560))
    least, small, large = (run[1] for run in runs.values())
    return [
        [
            "Microseconds a step, 2,560 envs against 256",
            f"{many:.0f} and {few:.0f}",
            f"{many / few:.2f}",
        ],
        [
            f"Peak MB, over the {least:.0f} of 8 envs",
            f"{large - least:.0f} and {small - least:.0f}",
            f"{(large - least) / max(small - least, 1):.1f}",
        ],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="ranks, alike or envs; by default all.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rank-steps", default="100k")
    parser.add_argument("--out", type=Path, help="Keep the runs here, and reuse the finished ones.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = (args.out or Path(scratch)).resolve()
        parts = {
            "ranks": lambda: two_ranks(out, args.rank_steps),
            "alike": lambda: score_by_ranks(out, args.seeds),
            "envs": lambda: more_envs(out),
        }
        if unknown := set(args.parts) - set(parts):
            parser.error(f"{', '.join(unknown)}: choose from {', '.join(parts)}")
        rows = [row for name in args.parts or parts for row in parts[name]()]
    print(hardware())
    print_table(["What", "Measured", "Ratio"], rows)


if __name__ == "__main__":
    main()
