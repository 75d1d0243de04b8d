"""The record of a played episode, from which every metric and recording is computed.

Shapes are written with T steps.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from magail.buffers.demos.arrays import from_episodes
from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.formats.agents import TeamDemonstrations
from magail.buffers.transitions import Transitions
from magail.envs.gym.spaces import env_action
from magail.envs.protocol import EnvSpec
from magail.envs.teams.roster import Roster

UNLIMITED_HORIZON = 10_000  # steps after which an episode without a time limit is cut


def _not_recorded() -> Tensor:
    return torch.empty(0)


@dataclass(frozen=True, kw_only=True)
class Trajectory:
    """One agent's episode. What its driver does not record is an empty tensor.

    Attributes:
        rewards: [T].
        terminated: Whether the env ended the episode, and not a time limit.
        arrived: Whether that was at a goal, in an env that does not report success.
        obs: [T + 1, obs], flat.
        actions: [T, action], in the env's units. A discrete one counts from 0.
        qpos: [poses, nq], of a body with a free root, after each step. The batched driver also
            records the pose before the first.
        start_qpos: [nq], that pose from the Gymnasium driver.
        signals: What else was measured, by name, with a row for each step that had it. Each
            driver lists its own.
        team: The agent's index in the roster.
        clip: The index of the clip that was tracked.
    """

    rewards: Tensor
    terminated: bool
    arrived: bool = False
    obs: Tensor = field(default_factory=_not_recorded)
    actions: Tensor = field(default_factory=_not_recorded)
    qpos: Tensor = field(default_factory=_not_recorded)
    start_qpos: Tensor = field(default_factory=_not_recorded)
    signals: Mapping[str, Tensor] = field(default_factory=dict)
    team: int = 0
    clip: int = 0

    @property
    def steps(self) -> int:
        """T."""
        return len(self.rewards)

    @property
    def total_reward(self) -> float:
        """The undiscounted return."""
        return float(sum(self.rewards.tolist()))

    @property
    def succeeded(self) -> bool:
        """Whether the env reported success at any step."""
        return "success" in self.signals and bool(self.signals["success"].any())

    @property
    def fell(self) -> bool:
        """Whether it terminated without reaching a goal."""
        return self.terminated and not (self.succeeded or self.arrived)


Episode = dict[str, Trajectory]  # of every agent that took part, by its name


class Recorder:
    """Builds a `Trajectory` one step at a time, from the first flat observation on."""

    def __init__(self, obs: np.ndarray, team: int = 0) -> None:
        self.team = team
        self.obs = [obs]
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []
        self.poses: list[np.ndarray] = []
        self.start_pose = np.empty(0)
        self.signals: dict[str, list[float]] = defaultdict(list)
        self.terminated = False

    def add(
        self,
        action: np.ndarray,
        next_obs: np.ndarray,
        reward: object,
        terminated: bool,
        signals: Mapping[str, float],
    ) -> None:
        """Record a step. `reward` is a number, or an array of one."""
        self.actions.append(action.copy())  # a policy may write its next one into the same array
        self.obs.append(next_obs)
        self.rewards.append(float(np.asarray(reward).item()))
        self.terminated = terminated
        for name, value in signals.items():
            self.signals[name].append(value)

    def trajectory(self) -> Trajectory:
        """The steps so far."""
        return Trajectory(
            rewards=_numbers(self.rewards),
            terminated=self.terminated,
            obs=_stacked(self.obs),
            actions=_stacked(self.actions),
            qpos=_stacked(self.poses),
            start_qpos=torch.from_numpy(self.start_pose),
            signals={name: _numbers(values) for name, values in self.signals.items()},
            team=self.team,
        )


def _numbers(values: list[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def _stacked(rows: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.array(rows))


def of_all_agents(episodes: Sequence[Episode]) -> list[Trajectory]:
    """Every agent's trajectory, one episode after another."""
    return [trajectory for episode in episodes for trajectory in episode.values()]


def team_transitions(episodes: Sequence[Episode], team: int) -> Transitions | None:
    """One team's states and next states, unless none of its agents appeared."""
    observations = [one.obs for one in of_all_agents(episodes) if one.team == team]
    if not observations:
        return None
    states = torch.cat([obs[:-1] for obs in observations])
    next_states = torch.cat([obs[1:] for obs in observations])
    return Transitions(states, next_states)


def as_demonstrations(
    trajectories: Sequence[Trajectory], spec: EnvSpec, width: int | None, rewards: bool = True
) -> Demonstrations:
    """The trajectories as an expert's data.

    Args:
        width: How many of the observations' leading columns are kept. None keeps all.
        rewards: Whether those are kept.
    """
    first_choices = np.array(spec.first_choices, np.float32)
    episodes = []
    for trajectory in trajectories:
        last = _last_step(trajectory)
        arrays = {
            "obs": trajectory.obs[:, :width].numpy(),
            "action": trajectory.actions.numpy() + first_choices,
            "reward": trajectory.rewards.numpy() if rewards else None,
            "terminated": last & trajectory.terminated,
            "truncated": last,
        }
        episodes.append(arrays)
    return from_episodes(episodes, "the recording")


def as_team_demonstrations(
    episodes: Sequence[Episode], roster: Roster, env_id: str
) -> TeamDemonstrations:
    """The episodes of several agents as an expert's data."""

    def arrays(trajectory: Trajectory) -> dict[str, np.ndarray]:
        last = _last_step(trajectory)
        return {
            "obs": trajectory.obs.numpy(),
            "acts": env_action(roster[trajectory.team].spec, trajectory.actions.numpy()),
            "rews": trajectory.rewards.numpy(),
            "terminated": last & trajectory.terminated,
            "truncated": last & (not trajectory.terminated),
        }

    by_agent = [{agent: arrays(own) for agent, own in episode.items()} for episode in episodes]
    return TeamDemonstrations(by_agent, env_id)


def _last_step(trajectory: Trajectory) -> np.ndarray:
    return np.asarray(np.arange(trajectory.steps) == trajectory.steps - 1)
