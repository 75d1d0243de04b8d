"""Playing a policy in the plain Gymnasium env, as every evaluation and recording does."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from magail.algo.threads import torch_threads
from magail.base.errors import in_env
from magail.buffers.demos.arrays import from_episodes
from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.transitions import Expert
from magail.envs.gym.spaces import env_action, flatten
from magail.envs.protocol import EnvSpec
from magail.envs.source import Env, EnvSource
from magail.policy import Policy

UNLIMITED_HORIZON = 10_000  # steps after which an env without a time limit is cut
TOGETHER = 32  # episodes played at once


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass
class Episode:
    obs: list[np.ndarray]  # flat, one more than the actions
    actions: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    infos: dict[str, list[float]] = field(default_factory=dict)
    poses: list[np.ndarray] = field(default_factory=list)  # qpos after each step, if it has a rig
    terminated: bool = False
    over: bool = False

    @property
    def qpos(self) -> torch.Tensor:
        return torch.from_numpy(np.stack(self.poses))

    def advance(self, env: Env, spec: EnvSpec, action: np.ndarray) -> None:
        with in_env(spec.id):
            obs, reward, terminated, truncated, info = env.step(env_action(spec, action))
        self.obs.append(flatten(spec.obs_parts, obs))
        self.actions.append(action)
        self.rewards.append(float(np.asarray(reward).item()))
        for key in info.keys() & ("x_velocity", "speed", "goal_reward"):
            self.infos.setdefault(key, []).append(float(info[key]))
        self.terminated = bool(terminated)
        self.over = self.terminated or bool(truncated)
        self.over |= len(self.actions) >= (spec.horizon or UNLIMITED_HORIZON)


def play(
    source: EnvSource,
    policy: Policy,
    seeds: Sequence[int],
    threads: int = 0,
    starts: Expert | None = None,
) -> list[Episode]:
    """One episode for each seed. The result does not depend on `threads`.

    A character begins in a state from `starts`, if given.
    """
    # MuJoCo lets other threads run while it steps. Nothing is known of other envs' thread safety.
    workers = (threads or usable_cores()) if source.body else 1
    episodes = []
    with ThreadPoolExecutor(workers) as pool, torch_threads(1), torch.no_grad():
        for first in range(0, len(seeds), TOGETHER):
            act, some = Policy(policy.actor).act, seeds[first : first + TOGETHER]
            episodes += _play_together(source, act, some, starts, pool, workers)
    return episodes


def begin(source: EnvSource, env: Env, seed: int, starts: Expert | None) -> Any:
    """Reset a plain env, and return its observation."""
    if starts is None or source.character is None:
        with in_env(source.name):
            return env.reset(seed=seed)[0]
    state = starts.sample_states(1, torch.Generator().manual_seed(seed))[0]
    return env.reset(seed=seed, options={"state": state.numpy()})[0]


def _play_together(
    source: EnvSource,
    act: Callable[[np.ndarray], np.ndarray],
    seeds: Sequence[int],
    starts: Expert | None,
    pool: ThreadPoolExecutor,
    workers: int,
) -> list[Episode]:
    spec = source.spec
    with contextlib.ExitStack() as stack:
        envs = [stack.enter_context(source.plain()) for _ in seeds]
        firsts = [begin(source, env, seed, starts) for env, seed in zip(envs, seeds, strict=True)]
        episodes = [Episode([flatten(spec.obs_parts, obs)]) for obs in firsts]

        def advance(indices: list[int], actions: np.ndarray) -> None:
            for index in indices:
                episodes[index].advance(envs[index], spec, actions[index])
                if source.rig:
                    episodes[index].poses.append(envs[index].get_wrapper_attr("data").qpos.copy())

        while alive := [index for index, episode in enumerate(episodes) if not episode.over]:
            actions = act(np.stack([episode.obs[-1] for episode in episodes]))
            shares = [alive[worker::workers] for worker in range(min(workers, len(alive)))]
            others = [pool.submit(advance, share, actions) for share in shares[1:]]
            advance(shares[0], actions)
            for other in others:
                other.result()
    return episodes


def as_demonstrations(
    episodes: list[Episode], spec: EnvSpec, width: int | None, rewards: bool = True
) -> Demonstrations:
    """The episodes, with their observations cut to the first `width` columns."""

    def arrays(episode: Episode) -> dict[str, Any]:
        last = np.arange(len(episode.actions)) == len(episode.actions) - 1
        return {
            "obs": np.stack(episode.obs)[:, :width],
            "action": np.stack(episode.actions) + spec.action_start,
            "reward": episode.rewards if rewards else None,
            "terminated": last & episode.terminated,
            "truncated": last,
        }

    return from_episodes([arrays(episode) for episode in episodes], "the recording")
