"""The time to a score, of our GAIL and of `imitation`'s, from the same file and on one core.

The clocks start after the imports, and stand still while this benchmark scores a policy.
`imitation` gets ten times our time at most. On Humanoid, both learn from states alone.
"""

import argparse
import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import magail
from magail.buffers import fit
from magail.envs import EnvSource

from .common import RUNNER_RETURN, data_folder, hardware, print_table, runner

GOAL = 0.95
FIRST_EPISODES = 4  # a policy that reaches the goal in these plays all
EPISODES = 20
SCORE_EVERY = 50_000  # steps
PATIENCE = 10  # times our time
ENVS = ("Hopper", "HalfCheetah", "Humanoid")


@dataclass(frozen=True)
class Case:
    env: str
    file: Path
    algo: str
    expert_return: float

    @property
    def random_return(self) -> float:
        return EnvSource(self.env).body.random_return

    def score(self, earned: float) -> float:
        return (earned - self.random_return) / (self.expert_return - self.random_return)


@dataclass(frozen=True)
class Race:
    """A run until it reached the goal or its end."""

    seconds: float
    steps: int
    score: float  # the best
    physics_seconds: float = 0.0

    def cells(self) -> list[str]:
        reached = f"{self.seconds:.0f} s" if self.score >= GOAL else f"Not in {self.seconds:.0f} s"
        return [
            reached,
            f"{self.score:.2f}",
            f"{self.steps:,}",
            f"{self.steps / self.seconds:,.0f}",
        ]


def case_of(env: str) -> Case:
    if env == "Humanoid":
        return Case(env, runner(), "magail", RUNNER_RETURN)
    file = data_folder() / f"demos/berkeley/expert_data_{env}-v4.pkl"
    return Case(env, file, "gail", magail.read_demonstrations(file).return_mean)


def score_of(model: Path, case: Case) -> float:
    for episodes in (FIRST_EPISODES, EPISODES):
        score = case.score(magail.evaluate(model, episodes=episodes, threads=1)["return_mean"])
        if score < GOAL:
            break
    return score


def ours(case: Case, seed: int, out: Path) -> Race:
    races = []
    scored = set()
    started = time.perf_counter()

    def score_new_models(row: dict[str, float]) -> bool:
        nonlocal started
        for model in set(out.glob("model-*.pth")) - scored:
            paused = time.perf_counter()
            score = max([score_of(model, case), *(race.score for race in races)])
            steps = int(row["steps"])
            races.append(Race(paused - started, steps, score, row["Time/physics_seconds"]))
            scored.add(model)
            started += time.perf_counter() - paused
        return not races or races[-1].score < GOAL

    options = {"task_weight": 0, "keep_every": SCORE_EVERY, "threads": 1, "quiet": True}
    magail.train(
        case.env, case.file, case.algo, seed=seed, out=out, callback=score_new_models, **options
    )
    return races[-1]


def theirs(case: Case, seed: int, python: str, seconds: float, folder: Path) -> Race:
    """In the v4 env, as their Gymnasium has no v5."""
    use_actions = case.algo == "gail"
    demos = magail.read_demonstrations(case.file)
    demos = fit(demos, EnvSource(case.env).spec, use_actions=use_actions)
    keys = ["state", "next_state", "action"] if use_actions else ["state", "next_state"]
    np.savez(folder / "demos.npz", **{key: getattr(demos, key).numpy() for key in keys})
    flags = {
        "seconds": seconds,
        "seed": seed,
        "goal": case.random_return + GOAL * (case.expert_return - case.random_return),
        "score-every": SCORE_EVERY,
        "first-episodes": FIRST_EPISODES,
        "episodes": EPISODES,
    }
    script = Path(__file__).with_name("imitation_gail.py")
    command = [python, script, case.env, folder / "demos.npz"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    result = json.loads(printed.splitlines()[-1])
    return Race(result["seconds"], result["steps"], case.score(result["return"]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("python", help="The Python that has imitation: see imitation_gail.py.")
    parser.add_argument("--envs", nargs="+", choices=ENVS, default=ENVS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rows = []
    for case in map(case_of, args.envs):
        with tempfile.TemporaryDirectory() as folder:
            own = ours(case, args.seed, Path(folder) / "run")
            peer = theirs(case, args.seed, args.python, PATIENCE * own.seconds, Path(folder))
        rows.append([case.env, "magail", *own.cells(), f"{own.steps / own.physics_seconds:,.0f}"])
        rows.append([case.env, "imitation", *peer.cells(), ""])
    print(hardware())
    header = [
        "Env",
        "Library",
        f"Time to {GOAL}",
        "Best score",
        "Steps",
        "Steps/s",
        "Physics alone",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
