"""One setting in envs that have no preset, from states alone and without the env's reward.

It is one sweep, whose runs are kept under --out and resumed. Each run gives a row: the score of the
model that it selected, and with --checkpoints those of five models that it could have selected.
"""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

import gymnasium

import magail
from magail.algo.learner import read_model

from .common import data_folder, hardware, print_table

CHECKPOINTS = 5


def plain(name: str) -> gymnasium.Env:
    """A stock env, which as a factory's has neither a preset nor batched physics."""
    return gymnasium.make(name)


@dataclasses.dataclass(frozen=True)
class Case:
    """An env, its demonstrations under MAGAIL_DATA/demos, and the returns that score 1 and 0."""

    env: str
    file: str
    steps: int
    expert_return: float
    random_return: float
    env_kwargs: dict[str, str] = dataclasses.field(default_factory=dict)

    def options(self) -> dict[str, Any]:
        """Its entry in the sweep's `cases`."""
        return {
            "env": self.env,
            "env_kwargs": self.env_kwargs,
            "expert": str(data_folder() / "demos" / self.file),
            "steps": self.steps,
            "keep_every": self.steps // CHECKPOINTS,
        }

    def score(self, scores: dict[str, Any]) -> float:
        """Of an evaluation, on episodes that neither training nor selection has seen."""
        earned = scores["return_mean"] - self.random_return
        return earned / (self.expert_return - self.random_return)


def _stock(name: str, steps: int, expert_return: float, random_return: float) -> Case:
    file = f"berkeley/expert_data_{name}-v4.pkl"
    env = "benchmarks.any_env:plain"
    return Case(env, file, steps, expert_return, random_return, {"name": f"{name}-v5"})


def _control_suite(name: str, expert_return: float) -> Case:
    file = f"suite/dmc_{name.replace('-', '_')}.pkl"
    return Case(f"shimmy:dm_control/{name}-v0", file, 500_000, expert_return, 0)


CASES = {
    "reacher": Case("Reacher-v5", "suite/reacher.pkl", 100_000, -3.37, -43.93),
    "swimmer": Case("Swimmer-v5", "suite/swimmer.pkl", 100_000, 269.7, -3.15),
    "lander": Case("LunarLanderContinuous-v3", "suite/lander.pkl", 100_000, 271.7, -244.8),
    "mountaincar": Case("MountainCar-v0", "suite/mountaincar.pkl", 100_000, -106.4, -200),
    "pendulum": Case("Pendulum-v1", "imitation/pendulum_final.npz", 100_000, -189.4, -1245.9),
    "cartpole": Case("CartPole-v1", "imitation/cartpole_final.npz", 100_000, 473.1, 22.9),
    "hopper": _stock("Hopper", 100_000, 3717.5, 17),
    "halfcheetah": _stock("HalfCheetah", 100_000, 4034.8, -240),
    "walker2d": _stock("Walker2d", 300_000, 5383.3, 2),
    "walker-walk": _control_suite("walker-walk", 993.3),
    "cheetah-run": _control_suite("cheetah-run", 878.4),
    "quadruped-walk": _control_suite("quadruped-walk", 992.5),
}


def row_of(folder: Path, checkpoints: bool) -> list[object]:
    """The table's row for a finished run."""
    last = read_model(folder / "last.pth")
    file = last["data"][0]["name"]
    name, case = next(one for one in CASES.items() if Path(one[1].file).name == file)
    score = case.score(json.loads((folder / "scores.json").read_text())["scores"])
    curve = []
    if checkpoints:
        for model in sorted(folder.glob("model-*.pth"), key=lambda path: int(path.stem[6:])):
            curve.append(case.score(magail.evaluate(model, env=case.env, threads=1)))
    return [
        name,
        last["config"]["seed"],
        f"{last['seconds']:.0f} s",
        f"{read_model(folder / 'model.pth')['steps']:,}",
        f"{score:.3f}",
        ", ".join(f"{one:.2f}" for one in curve),
    ]


def main() -> None:
    """Run the sweep, and print a row for each run under --out."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--algo", default="dac")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--checkpoints", action="store_true")
    parser.add_argument("--jobs", type=int, help="Runs at once. By default, one for each core.")
    parser.add_argument("--out", type=Path, default=Path("runs/any-env"))
    arguments = parser.parse_args()
    out = arguments.out / arguments.algo
    magail.sweep(
        out,
        cases=[CASES[name].options() for name in arguments.cases],
        algo=arguments.algo,
        seed=arguments.seeds,
        expert_actions="ignore",
        task_weight=0,
        threads=1,
        jobs=arguments.jobs,
    )
    print(hardware())
    runs = sorted(file.parent for file in out.glob("*/seed-*/scores.json"))
    header = ["Case", "Seed", "Time", "Selected at", "Score", "Checkpoints"]
    print_table(header, (row_of(folder, arguments.checkpoints) for folder in runs))


if __name__ == "__main__":
    main()
