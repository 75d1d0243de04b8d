"""Plays a steered character at steady speeds, and prints how it walks or runs at each."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch

from magail.envs.features.links import LinkGroup
from magail.evaluation.metrics.motion import cycle_time, foot_sliding, travel_speed
from magail.policy import Model

from .common import print_table

SPEEDS = (0.0, 0.5, 1.2, 2.0, 3.0)
SKIPPED_SECONDS = 2.0  # of each episode, in which it gathers speed from standing
HEADER = ["Commanded, m/s", "Falls", "Speed", "Cycle, s", "Foot sliding, m/s"]


def gait_at(model: Model, speed: float, episodes: int) -> list[object]:
    source = model.source()
    paths = []
    falls = 0
    rig = source.rig
    dt = source.spec.dt
    with source.plain() as env:
        body: Any = env.unwrapped
        for seed in range(episodes):
            env.reset(seed=seed)
            model.policy.reset()
            obs = body.set_speed(speed)
            poses = []
            fell = False
            over = False
            while not (fell or over):
                obs, _, fell, over, _ = env.step(model.policy(obs))
                poses.append(body.data.qpos.copy())
            falls += fell
            paths += [] if fell else [torch.tensor(np.stack(poses))[round(SKIPPED_SECONDS / dt) :]]
    if not paths:
        return [speed, f"{falls} of {episodes}", "", "", ""]
    measured = travel_speed(paths, dt), cycle_time(paths, LinkGroup(rig), dt)
    measured += (foot_sliding(paths, rig, dt),)
    return [speed, f"{falls} of {episodes}", *(f"{value:.3f}" for value in measured)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="Of CharacterHeading.")
    parser.add_argument("--speeds", nargs="+", type=float, default=SPEEDS)
    parser.add_argument("--episodes", type=int, default=20)
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = Model(args.model)
    print_table(HEADER, (gait_at(model, speed, args.episodes) for speed in args.speeds))


if __name__ == "__main__":
    main()
