"""Playing a policy in the plain Gymnasium env, as every evaluation and recording does."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from magail.algo.threads import torch_threads
from magail.base.cores import usable_cores
from magail.base.errors import in_env
from magail.buffers.demos.arrays import from_episodes
from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.transitions import Expert
from magail.envs.gym.masks import legal_actions, stack_masks
from magail.envs.gym.spaces import action_row, env_action, flatten, success_of
from magail.envs.protocol import EnvSpec
from magail.envs.source import Env, EnvSource
from magail.evaluation.foreign import ForeignPolicy
from magail.policy import Policy

UNLIMITED_HORIZON = 10_000  # steps after which an env without a time limit is cut
TOGETHER = 32  # episodes played at once


@dataclass
class Episode:
    obs: list[np.ndarray]  # flat, one more than the actions
    actions: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    infos: dict[str, list[float]] = field(default_factory=dict)
    poses: list[np.ndarray] = field(default_factory=list)  # qpos after each step, if it has a rig
    terminated: bool = False
    arrived: bool = False  # whether that was at a goal, in an env that does not report success
    over: bool = False
    latest: Any = None  # the last observation, as the env gave it
    legal: np.ndarray | None = None  # the action mask that came with it

    @property
    def succeeded(self) -> bool:
        return any(self.infos.get("success", ()))

    @property
    def fell(self) -> bool:
        return self.terminated and not (self.succeeded or self.arrived)

    @property
    def qpos(self) -> torch.Tensor:
        return torch.from_numpy(np.stack(self.poses))

    def advance(self, env: Env, spec: EnvSpec, action: np.ndarray) -> None:
        with in_env(spec.id):
            obs, reward, terminated, truncated, info = env.step(env_action(spec, action))
        self.latest = obs
        self.legal = legal_actions(spec, obs, info)
        self.obs.append(flatten(spec.obs_parts, obs))
        self.actions.append(action.copy())  # a policy may write its next one into the same array
        self.rewards.append(float(np.asarray(reward).item()))
        for key in info.keys() & ("x_velocity", "speed", "goal_reward"):
            self.infos.setdefault(key, []).append(float(info[key]))
        if (success := success_of(info)) is not None:
            self.infos.setdefault("success", []).append(success)
        self.terminated = bool(terminated)
        self.over = self.terminated or bool(truncated)
        self.over |= len(self.actions) >= (spec.horizon or UNLIMITED_HORIZON)


Act = Callable[[list[Episode]], np.ndarray]  # gives each episode's next action


def play(
    source: EnvSource,
    policy: Policy | ForeignPolicy,
    seeds: Sequence[int],
    threads: int = 0,
    starts: Expert | None = None,
    wrap: Callable[[Env], Env] = lambda env: env,
) -> list[Episode]:
    """One episode for each seed, in the env as `wrap` changes it. `threads` changes no result.

    A character begins in a state from `starts`, if given.
    """
    # MuJoCo lets other threads run while it steps. Nothing is known of other envs' thread safety.
    workers = (threads or usable_cores()) if source.body else 1
    together = TOGETHER if isinstance(policy, Policy) else 1
    episodes = []
    with ThreadPoolExecutor(workers) as pool, torch_threads(1), torch.no_grad():
        for first in range(0, len(seeds), together):
            some = seeds[first : first + together]
            with contextlib.ExitStack() as stack:
                envs = [stack.enter_context(wrap(source.plain())) for _ in some]
                firsts = [begin(source, *pair, starts) for pair in zip(envs, some, strict=True)]
                act = _acting(policy, source.spec, some[0])
                episodes += _play_together(source, act, envs, firsts, pool, workers)
    return episodes


def _acting(policy: Policy | ForeignPolicy, spec: EnvSpec, seed: int) -> Act:
    """The policy, at the start of an episode."""
    if isinstance(policy, Policy):
        fresh = Policy(policy.actor, policy.deterministic, seed)

        def act(episodes: list[Episode]) -> np.ndarray:
            rows = np.stack([episode.obs[-1] for episode in episodes])
            return fresh.act(rows, legal=stack_masks(spec, [one.legal for one in episodes]))

        return act
    policy.reset()
    return lambda episodes: action_row(spec, policy(episodes[0].latest))[None]


def begin(source: EnvSource, env: Env, seed: int, starts: Expert | None) -> tuple[Any, Any]:
    """Reset a plain env, and return its observation and its info."""
    if starts is None or source.character is None:
        with in_env(source.name):
            return env.reset(seed=seed)
    state = starts.sample_states(1, torch.Generator().manual_seed(seed))[0]
    return env.reset(seed=seed, options={"state": state.numpy()})


def _play_together(
    source: EnvSource,
    act: Act,
    envs: list[Env],
    firsts: list[Any],
    pool: ThreadPoolExecutor,
    workers: int,
) -> list[Episode]:
    spec = source.spec
    episodes = [
        Episode([flatten(spec.obs_parts, obs)], latest=obs, legal=legal_actions(spec, obs, info))
        for obs, info in firsts
    ]

    def advance(indices: list[int], actions: np.ndarray) -> None:
        for index in indices:
            episodes[index].advance(envs[index], spec, actions[index])
            if source.rig:
                episodes[index].poses.append(envs[index].get_wrapper_attr("data").qpos.copy())

    while alive := [index for index, episode in enumerate(episodes) if not episode.over]:
        actions = act(episodes)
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
            "action": np.stack(episode.actions) + np.array(spec.first_choices, np.float32),
            "reward": episode.rewards if rewards else None,
            "terminated": last & episode.terminated,
            "truncated": last,
        }

    return from_episodes([arrays(episode) for episode in episodes], "the recording")
