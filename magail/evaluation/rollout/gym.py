"""The Gymnasium driver: a policy in the plain env, as a user would run it.

Its signals are `success` and the entries of `INFO_SIGNALS`, where the env's info has them.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from magail.algo.threads import torch_threads
from magail.base.errors import in_env
from magail.buffers.transitions import Expert
from magail.envs.gym.masks import MASK, legal_actions, random_action, stack_masks
from magail.envs.gym.spaces import action_row, env_action, flatten, success_of
from magail.envs.protocol import EnvSpec
from magail.envs.source import Env, EnvSource
from magail.evaluation.foreign import ForeignPolicy
from magail.evaluation.trajectory import UNLIMITED_HORIZON, Recorder, Trajectory
from magail.policy import Policy

TOGETHER = 32  # episodes played at once
INFO_SIGNALS = ("x_velocity", "speed", "goal_reward")

Wrap = Callable[[Env], Env]


def unchanged(env: Env) -> Env:
    """The `Wrap` that adds nothing."""
    return env


class LiveEpisode:
    """An episode under way in a plain env, which building it resets.

    Args:
        starts: Where a character's first state is drawn from.

    Attributes:
        obs: As the env last gave it, as are `info`, `reward` and `terminated`.
        over: Whether the env has ended the episode.
    """

    def __init__(self, env: Env, spec: EnvSpec, seed: int, starts: Expert | None = None) -> None:
        self.env = env
        self.spec = spec
        self.reward: object = 0.0
        self.terminated = False
        self.over = False
        if starts is None:
            with in_env(spec.id):
                self.obs, self.info = env.reset(seed=seed)
        else:
            state = starts.sample_states(1, torch.Generator().manual_seed(seed))[0]
            self.obs, self.info = env.reset(seed=seed, options={"state": state.numpy()})

    @property
    def flat_obs(self) -> np.ndarray:
        """The latest observation as one row."""
        return flatten(self.spec.obs_parts, self.obs)

    @property
    def legal(self) -> np.ndarray | None:
        """The discrete actions [choices] that the env allows next, if it says."""
        return legal_actions(self.spec, self.obs, self.info)

    def step(self, action: object) -> None:
        """Apply an action, which is given as the env takes it."""
        with in_env(self.spec.id):
            self.obs, self.reward, terminated, truncated, self.info = self.env.step(action)
        self.terminated = bool(terminated)
        self.over = self.terminated or bool(truncated)

    def states(self, policy: Policy) -> Iterator[None]:
        """Let `policy` play it to its end, and pause at each state for someone to look."""
        policy.reset()
        yield
        while not self.over:
            self.step(policy(self.obs, action_mask=self.info.get(MASK)))
            yield


class _RecordedEpisode(LiveEpisode):
    """It is also cut at the horizon, so that its record stays bounded."""

    def __init__(self, env: Env, source: EnvSource, seed: int, starts: Expert | None) -> None:
        super().__init__(env, source.spec, seed, starts)
        self.recorder = Recorder(self.flat_obs)
        self.has_poses = source.rig is not None
        if self.has_poses:
            self.recorder.start_pose = env.get_wrapper_attr("data").qpos.copy()

    def advance(self, action: np.ndarray) -> None:
        self.step(env_action(self.spec, action))
        signals = {name: float(self.info[name]) for name in INFO_SIGNALS if name in self.info}
        success = success_of(self.info)
        if success is not None:
            signals["success"] = success
        self.recorder.add(action, self.flat_obs, self.reward, self.terminated, signals)
        if self.has_poses:
            self.recorder.poses.append(self.env.get_wrapper_attr("data").qpos.copy())
        if len(self.recorder.rewards) >= (self.spec.horizon or UNLIMITED_HORIZON):
            self.over = True


Act = Callable[[list[_RecordedEpisode]], np.ndarray]  # gives each episode's next action row


def play(
    source: EnvSource,
    policy: Policy | ForeignPolicy,
    seeds: Sequence[int],
    threads: int = 1,
    starts: Expert | None = None,
    wrap: Wrap = unchanged,
) -> list[Trajectory]:
    """Play one episode for each seed.

    Args:
        threads: How many envs may step at the same time. It changes no result.
        starts: As for `LiveEpisode`.
        wrap: Changes each env before it is played.
    """
    together = TOGETHER if isinstance(policy, Policy) else 1
    trajectories = []
    with torch_threads(1), torch.no_grad():
        for first in range(0, len(seeds), together):
            batch = seeds[first : first + together]
            with contextlib.ExitStack() as stack:
                episodes = []
                for seed in batch:
                    env = stack.enter_context(wrap(source.plain()))
                    episodes.append(_RecordedEpisode(env, source, seed, starts))
                act = _acting(policy, source.spec, batch[0])
                trajectories += _play_together(episodes, act, threads)
    return trajectories


def play_at_random(source: EnvSource, episodes: int) -> Iterator[Trajectory]:
    """Episodes of uniformly drawn legal actions, which are the same at every call."""
    spec = source.spec
    with source.plain() as env:

        def act(live: list[_RecordedEpisode]) -> np.ndarray:
            return action_row(spec, random_action(env.action_space, spec, live[0].legal))[None]

        env.action_space.seed(0)
        for seed in range(episodes):
            yield from _play_together([_RecordedEpisode(env, source, seed, None)], act, 1)


def _acting(policy: Policy | ForeignPolicy, spec: EnvSpec, seed: int) -> Act:
    """The policy, at the start of an episode."""
    if isinstance(policy, ForeignPolicy):
        policy.reset()
        return lambda episodes: action_row(spec, policy(episodes[0].obs))[None]
    fresh = policy.fresh(policy.deterministic, seed)

    def act(episodes: list[_RecordedEpisode]) -> np.ndarray:
        rows = np.stack([episode.recorder.obs[-1] for episode in episodes])
        legal = stack_masks(spec, [episode.legal for episode in episodes])
        return fresh.act(rows, legal=legal)

    return act


def _play_together(episodes: list[_RecordedEpisode], act: Act, threads: int) -> list[Trajectory]:
    def advance(indices: list[int], actions: np.ndarray) -> None:
        for index in indices:
            episodes[index].advance(actions[index])

    running = list(range(len(episodes)))
    with ThreadPoolExecutor(threads) as pool:
        while running:
            actions = act(episodes)
            shares = [running[thread::threads] for thread in range(min(threads, len(running)))]
            others = [pool.submit(advance, share, actions) for share in shares[1:]]
            advance(shares[0], actions)
            for other in others:
                other.result()
            running = [index for index in running if not episodes[index].over]
    return [episode.recorder.trajectory() for episode in episodes]
