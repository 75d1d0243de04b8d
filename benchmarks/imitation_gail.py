"""The GAIL of `imitation` 1.0.1, as a baseline. It runs in a virtual environment of its own:

    python -m venv peer && peer/bin/pip install imitation==1.0.1 mujoco==3.1.6 'numpy<2' imageio

`benchmarks.peer` calls it. It prints one JSON object. The settings are those that `imitation` ships
as tuned for the env. It has none for Humanoid, which gets larger networks and batches.
"""

import argparse
import json
import math
import pydoc
import tempfile
import time
from importlib.resources import files
from typing import Any

import gymnasium
import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

ENVS = 8  # as in its scripts
TUNED = {"Hopper": "hopper", "HalfCheetah": "half_cheetah"}  # as its files name them
UNTUNED = {
    "algorithm_kwargs": {"demo_batch_size": 512, "n_disc_updates_per_round": 8},
    "reward": {"net_kwargs": {"hid_sizes": (256, 128), "normalize_input_layer": RunningNorm}},
    "rl": {"batch_size": 8192, "rl_kwargs": {"batch_size": 1024, "n_epochs": 4}},
    "policy": {
        "policy_cls": "MlpPolicy",
        "policy_kwargs": {
            "net_arch": [256, 128],
            "activation_fn": torch.nn.SiLU,
            "log_std_init": -0.7,
            "features_extractor_class": NormalizeFeaturesExtractor,
        },
    },
}


class Leading(gymnasium.ObservationWrapper):
    """Only the first `width` observations."""

    def __init__(self, env: gymnasium.Env, width: int) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (width,), np.float64)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[: self.observation_space.shape[0]]


def settings_for(env: str) -> dict[str, Any]:
    if env not in TUNED:
        return UNTUNED

    def with_classes(entry: dict[str, Any]) -> object:
        return pydoc.locate(entry["py/type"]) if "py/type" in entry else entry

    name = f"scripts/config/tuned_hps/gail_seals_{TUNED[env]}_best_hp_eval.json"
    return json.loads(files("imitation").joinpath(name).read_text(), object_hook=with_classes)


def demonstrations(arrays: Any, action_width: int, least_rows: int) -> Transitions:
    """It refuses fewer rows than a batch has, so they are repeated as needed."""
    count = len(arrays["state"])
    actions = arrays["action"] if "action" in arrays else np.zeros((count, action_width), "f")
    rows = np.arange(count * math.ceil(least_rows / count)) % count
    return Transitions(
        obs=arrays["state"][rows],
        acts=actions[rows],
        infos=np.array([{}] * len(rows)),
        next_obs=arrays["next_state"][rows],
        dones=np.zeros(len(rows), bool),
    )


def build(env: str, arrays: Any, seed: int, folder: str) -> GAIL:
    settings = settings_for(env)
    width = arrays["state"].shape[1]
    envs = DummyVecEnv([lambda: Leading(gymnasium.make(f"{env}-v4"), width)] * ENVS)
    ppo = PPO(
        settings["policy"]["policy_cls"],
        envs,
        n_steps=settings["rl"]["batch_size"] // ENVS,
        policy_kwargs=settings["policy"]["policy_kwargs"],
        seed=seed,
        **settings["rl"]["rl_kwargs"],
    )
    reward = BasicRewardNet(
        envs.observation_space,
        envs.action_space,
        use_action="action" in arrays,
        use_next_state="action" not in arrays,
        **settings["reward"]["net_kwargs"],
    )
    options = settings["algorithm_kwargs"]
    return GAIL(
        demonstrations=demonstrations(arrays, *envs.action_space.shape, options["demo_batch_size"]),
        venv=envs,
        gen_algo=ppo,
        reward_net=reward,
        allow_variable_horizon=True,
        log_dir=folder,
        custom_logger=logger.configure(folder, ["csv"]),
        **options,
    )


def mean_return(trainer: GAIL, name: str, episodes: int) -> float:
    env = Leading(gymnasium.make(f"{name}-v4"), trainer.venv.observation_space.shape[0])
    total = 0.0
    for seed in range(episodes):
        obs = env.reset(seed=seed)[0]
        over = False
        while not over:
            obs, reward, *ends, _ = env.step(trainer.gen_algo.predict(obs, deterministic=True)[0])
            total += float(reward)
            over = any(ends)
    return total / episodes


def race(trainer: GAIL, args: argparse.Namespace) -> dict[str, float]:
    """Train until the goal is reached or the time is up. The return is the best that was seen."""
    best = -math.inf
    seconds = 0.0
    steps = 0
    while seconds < args.seconds and best < args.goal:
        started = time.perf_counter()
        trainer.train(trainer.gen_train_timesteps)
        seconds += time.perf_counter() - started
        steps += trainer.gen_train_timesteps
        if steps % args.score_every < trainer.gen_train_timesteps or seconds >= args.seconds:
            earned = mean_return(trainer, args.env, args.first_episodes)
            if earned >= args.goal:
                earned = mean_return(trainer, args.env, args.episodes)
            best = max(best, earned)
    return {"seconds": seconds, "steps": steps, "return": best}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("env")
    parser.add_argument("arrays", help="An .npz of state, next_state and, for (s, a), action.")
    for name in ("--seconds", "--goal"):
        parser.add_argument(name, type=float, required=True)
    for name in ("--seed", "--score-every", "--first-episodes", "--episodes"):
        parser.add_argument(name, type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        trainer = build(args.env, np.load(args.arrays), args.seed, folder)
        print(json.dumps(race(trainer, args)))


if __name__ == "__main__":
    main()
