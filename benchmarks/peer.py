"""Our GAIL beside `imitation`'s, on the same Hopper file for the same wall time."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import magail
from magail.buffers import fit
from magail.envs import EnvSource

from .common import data_folder, hardware, print_table


def run_imitation(
    python: str, env: str, file: Path, use_actions: bool, **flags: int
) -> dict[str, Any]:
    """Train `imitation`'s GAIL on the v4 env, as its Gymnasium has no v5."""
    demos = fit(magail.read_demonstrations(file), EnvSource(env).spec, use_actions=use_actions)
    with tempfile.TemporaryDirectory() as folder:
        keys = ("state", "next_state", "action")[: 2 + use_actions]
        np.savez(f"{folder}/demos.npz", **{key: getattr(demos, key).numpy() for key in keys})
        script = Path(__file__).with_name("imitation_gail.py")
        command = [
            python,
            script,
            f"{env}-v4",
            f"{folder}/demos.npz",
            *(f"--{k}={v}" for k, v in flags.items()),
        ]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="The Python that has imitation: see imitation_gail.py.")
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    file = data_folder() / "demos/berkeley/expert_data_Hopper-v4.pkl"
    theirs = run_imitation(
        args.python, "Hopper", file, True, seconds=args.seconds, threads=args.threads, episodes=20
    )
    with tempfile.TemporaryDirectory() as out:
        run = magail.train(
            "Hopper",
            file,
            "gail",
            minutes=args.seconds / 60,
            threads=args.threads,
            select="last",
            out=out,
            quiet=True,
        )
        ours = magail.evaluate(run.model, threads=args.threads)
    floor = EnvSource("Hopper").body.random_return
    results = {
        "magail": (run.metrics["seconds"], run.steps, ours["return_mean"]),
        "imitation": (theirs["seconds"], theirs["steps"], fmean(theirs["returns"])),
    }
    print(hardware())
    print_table(
        ["GAIL", "Seconds", "Steps", "Return", "Score"],
        [
            [
                name,
                f"{seconds:.0f}",
                f"{steps:,}",
                f"{mean:,.0f}",
                f"{(mean - floor) / (ours['expert_return'] - floor):.2f}",
            ]
            for name, (seconds, steps, mean) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
