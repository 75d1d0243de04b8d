"""The GAIL of `imitation` 1.0.1, as a baseline. It runs in a virtual environment of its own:

    python -m venv peer && peer/bin/pip install imitation==1.0.1 mujoco==3.1.6 'numpy<2' imageio

`benchmarks.speed` and `benchmarks.peer` call it. It prints one JSON object.
"""

import argparse
import json
import tempfile
import time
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


class Leading(gymnasium.ObservationWrapper):
    """Only the first `width` observations."""

    def __init__(self, env: gymnasium.Env, width: int) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (width,), np.float64)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[: self.observation_space.shape[0]]


def build(name: str, arrays: Any, seed: int, folder: str) -> GAIL:
    count, width = arrays["state"].shape
    envs = DummyVecEnv([lambda: Leading(gymnasium.make(name), width)] * 32)
    use_actions = "action" in arrays
    actions = arrays["action"] if use_actions else np.zeros((count, *envs.action_space.shape), "f")
    demos = Transitions(
        arrays["state"],
        actions,
        np.array([{}] * count),
        arrays["next_state"],
        np.zeros(count, bool),
    )
    policy = {
        "net_arch": [256, 128],
        "activation_fn": torch.nn.SiLU,
        "log_std_init": -0.7,
        "features_extractor_class": NormalizeFeaturesExtractor,
    }
    ppo = PPO(
        "MlpPolicy", envs, n_steps=256, batch_size=1024, n_epochs=4, policy_kwargs=policy, seed=seed
    )
    reward = BasicRewardNet(
        envs.observation_space,
        envs.action_space,
        use_action=use_actions,
        use_next_state=not use_actions,
        hid_sizes=(256, 128),
        normalize_input_layer=RunningNorm,
    )
    return GAIL(
        demonstrations=demos,
        demo_batch_size=512,
        n_disc_updates_per_round=8,
        venv=envs,
        gen_algo=ppo,
        reward_net=reward,
        allow_variable_horizon=True,
        log_dir=folder,
        custom_logger=logger.configure(folder, ["csv"]),
    )


def returns(trainer: GAIL, name: str, episodes: int) -> list[float]:
    env = Leading(gymnasium.make(name), trainer.venv.observation_space.shape[0])
    found = []
    for seed in range(episodes):
        obs = env.reset(seed=seed)[0]
        total = 0.0
        over = False
        while not over:
            obs, reward, *ends, _ = env.step(trainer.gen_algo.predict(obs, deterministic=True)[0])
            total = total + float(reward)
            over = any(ends)
        found.append(total)
    return found


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("env")
    parser.add_argument("arrays", help="An .npz of state, next_state and, for (s, a), action.")
    for name in ("--seconds", "--threads", "--episodes", "--seed"):
        parser.add_argument(name, type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        trainer = build(args.env, np.load(args.arrays), args.seed, folder)
        steps = 0
        started = time.perf_counter()
        while (seconds := time.perf_counter() - started) < args.seconds:
            trainer.train(trainer.gen_train_timesteps)
            steps += trainer.gen_train_timesteps
        print(
            json.dumps(
                {
                    "steps": steps,
                    "seconds": seconds,
                    "returns": returns(trainer, args.env, args.episodes),
                }
            )
        )


if __name__ == "__main__":
    main()
