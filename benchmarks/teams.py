"""Trains teams in two particle envs and crowds on recorded tracks, and prints a row for each run.

Runs are kept under --out. `speed` needs a quiet machine.
"""

import argparse
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

import magail
from magail.envs.teams.crowd import Crowd
from magail.envs.teams.scene import Scene
from magail.envs.teams.source import TeamSource

from .common import data_folder, hardware, print_table

SPREAD = {"env": "mpe2.simple_spread_v4:parallel_env", "env_kwargs": {"continuous_actions": True}}
LISTENER = {"env": "mpe2.simple_speaker_listener_v4:parallel_env"}
TAG = {"env": "mpe2.simple_tag_v4:parallel_env", "env_kwargs": {"continuous_actions": True}}
PURE = {"task_weight": 0, "expert_actions": "ignore"}
CASES: dict[str, dict[str, Any]] = {
    "spread/gail": SPREAD | {"algo": "gail"},
    "spread/magail": SPREAD | PURE,
    "spread/central": SPREAD | PURE | {"central_disc": True, "central_critic": True},
    "spread/bc": SPREAD | {"algo": "bc"},
    "listener/gail": LISTENER | {"algo": "gail"},
    "listener/bc": LISTENER | {"algo": "bc"},
    "tag/magail": TAG | PURE,
    "tag/dac": TAG | PURE | {"algo": "dac", "steps": "200k"},
    "crowd/magail": {"env": "Crowd"},
    "crowd/bc": {"env": "Crowd", "algo": "bc"},
}
EPISODES = {"spread": 200, "listener": 200, "tag": 1000}  # a chase's return varies most
TRAINED_ON = "crowds_zara01.txt"
PLAYED_ON = ("crowds_zara02.txt", "students003.txt")
SHOWN = (
    "return_mean",
    "expert_return",
    "score",
    "close_rate",
    "arrival_rate",
    "displacement_error",
)


def spread_expert(obs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The best assignment of landmarks, then PD."""
    rows = np.stack(list(obs.values()))
    offsets = rows[:, 4:10].reshape(3, 3, 2)
    agents, landmarks = linear_sum_assignment(np.linalg.norm(offsets, axis=2))
    x, y = (4 * offsets[agents, landmarks] - 1.4 * rows[:, :2]).clip(-1, 1).T
    return dict(zip(obs, np.stack([0 * x, -x, x, -y, y], axis=1).clip(0), strict=True))


def listener_expert(obs: dict[str, np.ndarray]) -> dict[str, int]:
    """The speaker names the goal, and the listener goes to the landmark that it hears."""
    velocity, landmarks, heard = np.split(obs["listener_0"], [2, 8])
    ahead = landmarks.reshape(3, 2)[heard.argmax()] - 0.4 * velocity
    axis = np.abs(ahead).argmax()
    move = 1 + 2 * axis + (ahead[axis] > 0) if heard.any() and abs(ahead[axis]) > 0.1 else 0
    return {"speaker_0": int(obs["speaker_0"].argmax()), "listener_0": int(move)}


def rows_of(case: str, seed: int, args: argparse.Namespace) -> list[list[object]]:
    kind = case.split("/")[0]
    options = CASES[case] | ({"steps": args.steps} if args.steps else {})
    where = {key: options[key] for key in ("env", "env_kwargs") if key in options}
    if kind == "crowd":
        expert = data_folder() / "crowds" / TRAINED_ON
        scenes = PLAYED_ON
    elif kind == "tag":
        expert = data_folder() / "demos/suite/tag.pkl"
    elif not (expert := args.out / f"{kind}.pkl").exists():
        policy = spread_expert if kind == "spread" else listener_expert
        magail.collect(policy, episodes=200, seed=1000, **where).save(expert)
    folder = args.out / f"{case}-{seed}"
    rows = []
    run = magail.train(expert=expert, seed=seed, out=folder, resume=True, threads=1, **options)
    for scene in scenes if kind == "crowd" else [""]:
        given = {"expert": expert.with_name(scene)} if scene else {"episodes": EPISODES[kind]}
        own = magail.evaluate(run.model, **where, **given)
        scores = ", ".join(f"{key} {own[key]:.4f}" for key in SHOWN if key in own)
        if kind == "tag":
            scores += f", predators {own['score_by_team']['adversary']:.4f}"
        rows.append([case, seed, f"{own['steps']:,} of {run.steps:,}", scene, scores])
    return rows


def adapter_share() -> float:
    """What batching adds to simple_spread's own steps and resets."""
    source = TeamSource(SPREAD["env"], SPREAD["env_kwargs"])
    batch = source.batch(32, 0, 0, torch.device("cpu"))
    started = time.perf_counter()
    before = batch.seconds_simulating
    for actions in torch.rand(200, 96, 5):
        batch.step([actions]), batch.observe(0)
    return (time.perf_counter() - started) / (batch.seconds_simulating - before) - 1


def crowd_cost(people: int, steps: int = 30) -> tuple[float, float]:
    """Milliseconds and peak MB of a step, with that many at once, on 4 square metres each."""
    random = np.random.default_rng(0)
    times = np.arange(2 * steps + 2)
    starts = 2 * people**0.5 * (random.random(people) + 1j * random.random(people))
    places = starts[:, None] + 0.1 * np.exp(2j * np.pi * random.random((people, 1))) * times
    ids = tuple(map(str, range(people)))
    entries = np.zeros(people, int)
    scene = Scene("random", ids, entries, entries + len(times), places.ravel())
    crowd = Crowd(scene, people, copies=1)
    still = [torch.zeros(people, 2)]
    seconds = []
    for _ in range(steps):
        started = time.perf_counter()
        crowd.step(still)
        seconds.append(time.perf_counter() - started)
    tracemalloc.start()
    crowd.step(still)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * float(np.median(seconds)), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="Beginnings of names, such as crowd, or speed.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", help="By default the preset's.")
    parser.add_argument("--out", type=Path, default=Path("runs/teams"))
    args = parser.parse_args()
    print(hardware())
    if "speed" in args.cases:
        print(f"Batching adds {adapter_share():.1%} to simple_spread's own time.")
        costs = [[n, *(f"{x:.2f}" for x in crowd_cost(n))] for n in (50, 500, 5000, 50_000)]
        print_table(["People at once", "ms a step", "MB"], costs)
    cases = [case for case in CASES if case.startswith(tuple(args.cases))]
    if rows := [row for case in cases for seed in args.seeds for row in rows_of(case, seed, args)]:
        print_table(["Case", "Seed", "Selected at", "Scene", "eval"], rows)


if __name__ == "__main__":
    main()
