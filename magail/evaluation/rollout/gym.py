"""The Gymnasium driver: a policy in the plain env, as a user would run it.

Its signals are `success` and the entries of `INFO_SIGNALS`, where the env's info has them.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from magail.algo.threads import torch_threads
from magail.base.errors import in_env
from magail.buffers.transitions import Expert
from magail.envs import interactions
from magail.envs.gym.masks import MASK, legal_actions, random_action, stack_masks
from magail.envs.gym.pool import EnvPool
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
            result = interactions.step_once(self.env.step, action)
            self.obs, self.reward, terminated, truncated, self.info = result
        self.terminated = bool(terminated)
        self.over = self.terminated or bool(truncated)

    def states(self, policy: Policy) -> Iterator[None]:
        """Let `policy` play it to its end, and pause at each state for someone to look."""
        policy.reset()
        yield
        while not self.over:
            self.step(policy(self.obs, action_mask=self.info.get(MASK)))
            yield


class _View(NamedTuple):
    """What is needed of an episode to choose its next action."""

    obs: np.ndarray  # flat
    legal: np.ndarray | None
    over: bool


class _RecordedEpisode(LiveEpisode):
    """It is also cut at the horizon, so that its record stays bounded.

    Its methods are jobs of an `EnvPool`, and run in whichever process has it.
    """

    def __init__(self, env: Env, source: EnvSource, seed: int, starts: Expert | None) -> None:
        super().__init__(env, source.spec, seed, starts)
        self.recorder = Recorder(self.flat_obs)
        self.has_poses = source.rig is not None
        if self.has_poses:
            self.recorder.start_pose = env.get_wrapper_attr("data").qpos.copy()

    def view(self) -> _View:
        return _View(self.recorder.obs[-1], self.legal, self.over)

    def record(self, _: None) -> Recorder:
        return self.recorder

    def advance(self, action: np.ndarray) -> _View:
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
        return self.view()


Act = Callable[[list[_View]], np.ndarray]  # gives each episode's next action row
Advance = Callable[[dict[int, np.ndarray]], dict[int, _View]]  # steps episodes, by their indices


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

    def begin(seed: int) -> _RecordedEpisode:
        return _RecordedEpisode(wrap(source.plain()), source, seed, starts)

    together = TOGETHER if isinstance(policy, Policy) else 1
    trajectories = []
    with torch_threads(1), torch.no_grad():
        for first in range(0, len(seeds), together):
            batch = seeds[first : first + together]
            trajectories += _play_together(source, policy, batch, begin, threads)
    return trajectories


def play_at_random(source: EnvSource, episodes: int) -> Iterator[Trajectory]:
    """Episodes of uniformly drawn legal actions, which are the same at every call."""
    spec = source.spec
    with source.plain() as env:
        env.action_space.seed(0)
        for seed in range(episodes):
            episode = _RecordedEpisode(env, source, seed, None)
            while not episode.over:
                action = random_action(env.action_space, spec, episode.legal)
                episode.advance(action_row(spec, action))
            yield episode.recorder.trajectory()


def _play_together(
    source: EnvSource,
    policy: Policy | ForeignPolicy,
    seeds: Sequence[int],
    begin: Callable[[int], _RecordedEpisode],
    threads: int,
) -> list[Trajectory]:
    pool = EnvPool(lambda index: begin(seeds[index]), len(seeds), source.sharing, threads)
    with contextlib.closing(pool), ThreadPoolExecutor(threads) as executor:
        # MuJoCo lets other threads run while it steps. Nothing is known of other envs' safety.
        advance: Advance = functools.partial(pool.step, _RecordedEpisode.advance)
        if source.body:
            advance = functools.partial(_advance_in_threads, pool.own, executor, threads)
        act = _acting(policy, pool.own[0], seeds[0])
        views = {index: episode.view() for index, episode in pool.own.items()}
        running = list(views)
        while running:
            actions = act(list(views.values()))
            views |= advance({index: actions[index] for index in running})
            running = [index for index in running if not views[index].over]
        records = pool.call(_RecordedEpisode.record, dict.fromkeys(views))
    return [record.trajectory() for record in records.values()]


def _acting(policy: Policy | ForeignPolicy, first: LiveEpisode, seed: int) -> Act:
    """The policy, at the start of an episode. A foreign one plays the `first` alone."""
    spec = first.spec
    if isinstance(policy, ForeignPolicy):
        policy.reset()
        return lambda _: action_row(spec, policy(first.obs))[None]
    fresh = policy.fresh(policy.deterministic, seed)

    def act(views: list[_View]) -> np.ndarray:
        rows = np.stack([view.obs for view in views])
        legal = stack_masks(spec, [view.legal for view in views])
        return fresh.act(rows, legal=legal)

    return act


def _advance_in_threads(
    episodes: dict[int, _RecordedEpisode],
    executor: ThreadPoolExecutor,
    threads: int,
    actions: dict[int, np.ndarray],
) -> dict[int, _View]:
    def advance(indices: list[int]) -> dict[int, _View]:
        return {index: episodes[index].advance(actions[index]) for index in indices}

    running = list(actions)
    own, *shares = [running[thread::threads] for thread in range(min(threads, len(running)))]
    others = [executor.submit(contextvars.copy_context().run, advance, one) for one in shares]
    views = advance(own)
    for other in others:
        views |= other.result()
    return views
