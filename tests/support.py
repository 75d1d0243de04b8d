"""Small envs, data and settings that several test files share."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

import magail

ROOT = Path(__file__).resolve().parent.parent
TINY = {
    "num_envs": 4,
    "rollout_steps": 16,
    "hidden": 16,
    "disc_hidden": 16,
    "epoch_disc": 2,
    "batch_size": 32,
    "epoch_ppo": 2,
    "eval_episodes": 1,
    "confirm_episodes": 0,
    "threads": 1,
    "rehearse": 0,
}
TINY_FLAGS = [word for key, value in TINY.items() for word in (f"--{key}", str(value))]


def start(*words, **options):
    """`python WORDS` in a process that can import magail and these helpers."""
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    env = options.pop("env", os.environ) | {"PYTHONPATH": paths}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, *map(str, words)], env=env, text=True, **pipes | options
    )


def finish(process):
    out, err = process.communicate(timeout=400)
    assert process.returncode == 0, err
    return out


def log_of(folder):
    with open(Path(folder, "progress.csv"), newline="") as file:
        return list(csv.DictReader(file))


def same_weights(first, second, parts=("actor", "policy", "critic", "disc"), tolerance=0.0):
    one, other = (torch.load(path, weights_only=True) for path in (first, second))
    pairs = [(one[part][key], other[part][key]) for part in parts for key in one[part]]
    return all(torch.allclose(a, b, tolerance, tolerance) for a, b in pairs)


def record(env, act, episodes, seed=0):
    """Episodes from plain Gymnasium, as dicts of arrays with one row a step."""
    found = []
    for index in range(episodes):
        obs, rows, over = env.reset(seed=seed + index)[0], [], False
        while not over:
            action = act(obs)
            after, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, reward, after, terminated, truncated))
            obs, over = after, terminated or truncated
        keys = ("obs", "action", "reward", "next_obs", "terminated", "truncated")
        found.append(dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True)))
    return found


def random_episodes(name, episodes=3):
    env = gymnasium.make(name)
    env.action_space.seed(0)
    return record(env, lambda _: env.action_space.sample(), episodes)


class Slider(gymnasium.Env):
    """A point on a line, pushed by the action. It is paid `pay` times its nearness to 1."""

    def __init__(self, pay=1.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = spaces.Box(-2, 2, (1,), np.float32)
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 0), 0
        return np.float32([self.x]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.x, self.t = self.x + 0.1 * float(action[0]), self.t + 1
        return np.float32([self.x]), self.pay * -abs(self.x - 1), False, self.t >= 30, {}


def slider_expert(episodes=10):
    return record(Slider(), lambda obs: np.clip(4 * (1 - obs), -2, 2), episodes)


def slider_return(policy):
    return np.mean([one["reward"].sum() for one in record(Slider(), policy, 10, seed=500)])


class HingeMAGAIL(magail.MAGAIL):
    def disc_loss(self, policy, expert):
        loss = (1 + self.disc(policy)).relu().mean() + (1 - self.disc(expert)).relu().mean()
        return loss, {"Loss/hinge": loss}
