"""One setting in envs that have no preset, from states alone and without the env's reward.

Runs are kept under --out and resumed. Each prints a row: the score of the model that it selected,
and with --checkpoints that of each model that it could have selected.
"""

import argparse
import dataclasses
import time
from pathlib import Path

import gymnasium

import magail
from magail.buffers import Demonstrations
from magail.config.run import RunConfig
from magail.envs import EnvSource
from magail.experts.load import load_expert

from .common import data_folder, hardware

CHECKPOINTS = 5  # evaluations in a run, as the default run has one every 20k steps of 100k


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

    def states(self) -> Demonstrations:
        """The demonstrations without their actions."""
        source = EnvSource(self.env, self.env_kwargs)
        data = load_expert([data_folder() / "demos" / self.file], source, RunConfig()).data
        return dataclasses.replace(data, action=None)

    def score(self, model: Path) -> float:
        """Over 20 episodes that neither training nor selection has seen."""
        scores = magail.evaluate(model, env=self.env, threads=1)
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


def run_case(name: str, seed: int, arguments: argparse.Namespace) -> str:
    """Train one seed, and return its row."""
    case = CASES[name]
    started = time.process_time()
    run = magail.train(
        case.env,
        case.states(),
        arguments.algo,
        env_kwargs=case.env_kwargs,
        task_weight=0,
        steps=case.steps,
        seed=seed,
        threads=1,
        keep_every=case.steps // CHECKPOINTS if arguments.checkpoints else 0,
        out=arguments.out / arguments.algo / name / str(seed),
        resume=True,
        quiet=True,
    )
    seconds = time.process_time() - started
    kept = sorted(run.folder.glob("model-*.pth"), key=lambda path: int(path.stem.split("-")[1]))
    curve = ", ".join(f"{case.score(model):.2f}" for model in kept)
    return f"| {name} | {seed} | {seconds:.0f} s | {case.score(run.model):.3f} | {curve} |"


def main() -> None:
    """Print a row for each case and seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--algo", default="dac")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--checkpoints", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/any-env"))
    arguments = parser.parse_args()
    print(hardware())
    print("| Case | Seed | Processor time | Score | Checkpoints |\n|---|---|---|---|---|")
    for name in arguments.cases:
        for seed in arguments.seeds:
            print(run_case(name, seed, arguments), flush=True)


if __name__ == "__main__":
    main()
