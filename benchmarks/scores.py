"""Trains the runs behind the documented scores, and prints a table row for each.

Runs are kept under --out and resumed, so a suite can be split up, stopped and started again.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import magail
from magail.config.aids import AIDS

from .common import RUNNER_RETURN, data_folder, hardware, print_table

ABLATIONS: dict[str, dict[str, Any]] = {
    "all-aids": {},
    "no-cloning": AIDS["cloning"],
    "no-repeat": AIDS["action repeat"] | {"steps": "500k"},  # in about the same time
    "no-expert-starts": AIDS["expert starts"],
    "no-openings": {"opening_start_prob": 0},
    "no-soap": AIDS["SOAP"],
    "paper": {"preset": "paper", "steps": "200k"},  # which take about as long as the others' 800k
}


@dataclass(frozen=True)
class Case:
    options: dict[str, Any]  # of `magail.train`. A function in place of a value is called first.
    seeds: tuple[int, ...] = (0,)
    scoring: dict[str, Any] = field(default_factory=dict)  # of `magail.evaluate`


def own_demonstrations(
    folder: Path, episodes: int, threads: int, least: float | None = None, **options: Any
) -> Callable[[], Path]:
    """Recorded, once, from an expert that our PPO trains."""

    def make() -> Path:
        if not (file := folder / "demos.pth").exists():
            run = magail.train(algo="ppo", out=folder, resume=True, threads=threads, **options)
            magail.collect(run.model, episodes=episodes, seed=1000, min_return=least).save(file)
        return file

    return make


def slow_gait(out: Path, threads: int) -> Path:
    """Four episodes of the shipped expert after a tenth of its PPO training."""
    if (file := out / "slow-expert/demos.pth").exists():
        return file
    shared = {"env": "Humanoid", "bounds_coef": 1, "select": "last"}
    first = {
        "gamma": 0.98,
        "epoch_disc": 3,
        "std_half_life": 0,
        "policy_average": 0.9,
        "steps": "2M",
    }
    walker = magail.train(
        algo="amp", out=out / "walker", resume=True, threads=threads, **shared, **first
    )
    then = {"init": walker.model, "gamma": 0.97, "kl_target": 0.06, "steps": "500k"}
    return own_demonstrations(file.parent, 4, threads, 5500, **shared, **then)()


def humanoid_cases(out: Path, threads: int) -> Iterator[tuple[str, Case]]:
    pure = {"env": "Humanoid", "task_weight": 0}
    runner = pure | {"expert": lambda: data_folder() / "demos/humanoid_runner/states.pth"}
    scoring = {"expert_return": RUNNER_RETURN, "episodes": 100}
    yield "humanoid/runner", Case(runner, (0, 1, 2), scoring)
    yield (
        "humanoid/one-episode",
        Case(runner | {"expert_episodes": 1}, (0,), scoring),
    )
    yield (
        "humanoid/slow-gait",
        Case(pure | {"expert": lambda: slow_gait(out, threads), "steps": "2.5M"}),
    )
    yield "humanoid/no-pushes", Case(runner | AIDS["pushes"], (0, 1, 2), scoring)
    short = runner | {"steps": "800k"}  # the first stage
    for name, changes in ABLATIONS.items():
        yield f"ablation/{name}", Case(short | changes, scoring=scoring | {"episodes": 20})
    packaged = str(resources.files("magail.buffers") / "expert.pth")
    yield "humanoid/default", Case({"env": "Humanoid", "expert": packaged})


def gymnasium_cases(out: Path, threads: int) -> Iterator[tuple[str, Case]]:
    def shared(name: str) -> Callable[[], Path]:
        return lambda: data_folder() / "demos" / name

    ant = own_demonstrations(out / "ant-expert", 2, threads, 1000, env="Ant", steps="2M")
    yield "generic/Ant", Case({"env": "Ant", "expert": ant, "task_weight": 0})
    swing = own_demonstrations(
        out / "acrobot-expert", 20, threads, -150, env="Acrobot", steps="100k"
    )
    for name, absorbing in (("on", True), ("off", False)):
        options = {
            "env": "Acrobot",
            "algo": "gail",
            "expert": swing,
            "steps": "100k",
            "select": "last",
        }
        yield f"absorbing/{name}", Case(options | {"absorbing": absorbing})

    def reward() -> Path:
        expert = shared("berkeley/expert_data_HalfCheetah-v4.pkl")()
        folder = out / "airl"
        return magail.train(
            "HalfCheetah", expert, "airl", out=folder, resume=True, threads=threads
        ).model

    options = {"env": "HalfCheetah", "algo": "ppo", "reward": reward, "steps": "1M"}
    options |= {"entropy_coef": 0.01, "log_std": -0.5}
    yield "transfer/HalfCheetah", Case(options, scoring={"expert_return": 4034.8})


def motion_cases(out: Path, threads: int) -> Iterator[tuple[str, Case]]:
    def accad() -> Path:
        return data_folder() / "motion/accad"

    options = {"env": "HumanoidDirection", "algo": "amp", "expert": accad}
    yield "amp/accad", Case(options, (0, 1), {"expert": accad})
    plain = {"algo": "ppo", "expert_start_prob": 0.5, "mirror": True}  # AMP less its style reward
    plain |= {"capture_speed": 1.25, "gamma": 0.99, "std_half_life": "5M"}
    yield "amp/no-style", Case(options | plain, scoring={"expert": accad})


def character_cases(out: Path, threads: int) -> Iterator[tuple[str, Case]]:
    def motion(name: str = "") -> Callable[[], Path]:
        return lambda: data_folder() / "motion" / name

    def case(**options: Any) -> Case:
        return Case({"algo": "iccgan"} | options, scoring={"expert": options["expert"]})

    walk = {"env": "Character", "expert": motion("deepmimic/humanoid3d_walk.txt")}
    yield "character/walk", case(**walk)
    yield "character/amp", case(**walk, algo="amp")
    yield (
        "character/run",
        case(env="Character", expert=motion("deepmimic/humanoid3d_run.txt"), steps="2M"),
    )
    yield (
        "character/gru",
        case(**walk, observe="links", history=4, gru=64, hidden=128, steps="1.25M"),
    )
    yield "character/own-body", case(**walk, body=motion("mimickit/humanoid.xml"), steps="1.5M")
    flip, kick = (motion(f"deepmimic/humanoid3d_{name}.txt") for name in ("backflip", "spinkick"))
    tracked = {"env": "Character", "algo": "track"}
    yield "skills/backflip", Case(tracked | {"expert": flip, "steps": "2M"}, (0, 1))
    yield "skills/kick-track", Case(tracked | {"expert": kick, "steps": "1M"})
    yield "skills/kick-add", Case(tracked | {"expert": kick, "algo": "add", "steps": "1.5M"})
    yield "skills/kick-amp", case(env="Character", expert=kick, algo="amp", steps="2M")
    examples = Path(__file__).parent.parent / "docs/examples"
    yield "steered", case(config=examples / "steer.yaml", expert=motion("accad"), algo="amp")
    punch = {"config": examples / "punch_walk.yaml", "expert": motion("deepmimic")}
    yield "composite/punch", case(**punch)
    yield "composite/walk-run", case(**punch | {"config": examples / "walk_run.yaml"})
    wave = {"config": examples / "wave_target.yaml", "expert": motion()}
    yield "composite/wave", case(**wave, select="last")
    for name, heads in (("heads", True), ("summed", False)):
        yield f"composite/{name}", case(**wave, critic_heads=heads, steps="2M", select="last")


def settled(options: dict[str, Any]) -> dict[str, Any]:
    return {k: v() if callable(v) and not isinstance(v, type) else v for k, v in options.items()}


def measure(case: Case, seed: int, folder: Path, threads: int, last: bool) -> dict[str, Any]:
    """The scores of the selected model, and with `last` of the last checkpoint too."""
    if not (file := folder / "scores.json").exists():
        run = magail.train(
            seed=seed, out=folder, resume=True, threads=threads, **settled(case.options)
        )
        scoring = settled(case.scoring) | {"threads": threads}
        models = {"selected": run.model} | ({"last": folder / "last.pth"} if last else {})
        scores = {name: magail.evaluate(model, **scoring) for name, model in models.items()}
        file.write_text(json.dumps(scores | {"steps": run.steps}))
    return json.loads(file.read_text())


def describe(result: dict[str, Any]) -> str:
    layouts = {"score": "score {:.3f}", "speed_mean": "{:.2f} m/s", "fall_rate": "{:.0%} end early"}
    layouts |= {"goal_reward": "goal reward {:.2f}", "speed_error": "speed error {:.3f} m/s"}
    layouts |= {"success_rate": "{:.0%} succeed", "link_error": "link error {:.3f} m"}
    parts = [f"{result['steps'] / 1e6:.2f}M steps: return {result['return_mean']:,.0f}"]
    parts += [layout.format(result[key]) for key, layout in layouts.items() if key in result]
    parts += [f"{name} {error:.3f} m" for name, error in result.get("pose_error", {}).items()]
    cycles = result.get("cycle_time", {})  # of each part, or a tracked clip's one
    for name, seconds in (cycles if isinstance(cycles, dict) else {"its": cycles}).items():
        parts += [f"{name} cycle {seconds:.2f} s"] if seconds else []
    return ", ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help="Beginnings of names, such as amp or humanoid/runner."
    )
    parser.add_argument("--seeds", nargs="+", type=int, help="By default each case's own.")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--last", action="store_true", help="Also score each last checkpoint.")
    args = parser.parse_args()
    suites = (humanoid_cases, gymnasium_cases, motion_cases, character_cases)
    cases = {name: case for suite in suites for name, case in suite(args.out, args.threads)}
    if not (chosen := [name for name in cases if name.startswith(tuple(args.cases))]):
        raise SystemExit(f"Choose from: {', '.join(cases)}")
    rows = []
    for name in chosen:
        for seed in args.seeds or cases[name].seeds:
            folder = args.out / f"{name}-{seed}"
            result = measure(cases[name], seed, folder, args.threads, args.last)
            scores = [
                describe(result[key]) if key in result else "" for key in ("selected", "last")
            ]
            rows.append([name, seed, f"{result['steps'] / 1e6:.2f}M", *scores])
    print(hardware())
    print_table(["Case", "Seed", "Steps", "Selected model", "Last checkpoint"], rows)


if __name__ == "__main__":
    main()
