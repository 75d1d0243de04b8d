"""Copies of a PettingZoo `ParallelEnv` as a batch with a row for each agent."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError, in_env

from .. import interactions
from ..gym.batch import TRAINING_SEEDS
from ..gym.masks import legal_actions, stack_masks
from ..gym.spaces import env_action, flatten, success_of
from ..protocol import EnvSpec, Step
from .roster import Roster

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

Agent = Hashable  # an env's own name for one
ByAgent = Mapping[Any, Any]  # observations, infos or flags, in the env's own types


def living(env: ParallelEnv, terminated: ByAgent, truncated: ByAgent) -> list[Agent]:
    """The agents that act next."""
    return [agent for agent in env.agents if not (terminated.get(agent) or truncated.get(agent))]


def observation_of(agent: Agent, observations: ByAgent, name: str) -> Any:
    """What the env `name` gave an agent that must have an observation."""
    if agent not in observations:
        raise InputError(f"{name} lists {agent} among its agents, but gave it no observation.")
    return observations[agent]


class Seat(NamedTuple):
    """Where an agent is in the batch."""

    team: int
    row: int


class Outcome(NamedTuple):
    """What became of a row in one step. The defaults are for a row in which nobody acted."""

    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    acted: bool = False
    success: bool | None = None  # None where the env does not say


@dataclass
class Episode:
    """The agents of one env, and what it last gave them."""

    seats: dict[Agent, Seat] = field(default_factory=dict)
    observations: ByAgent = field(default_factory=dict)
    infos: ByAgent = field(default_factory=dict)


class ParallelBatch:
    """A `TeamBatch` of PettingZoo envs. An agent keeps its row from arriving to leaving.

    One that its team lists has the same row in every episode, if the team has room for all. An env
    is reset when its last agent has left. A resumed run starts fresh episodes.

    Args:
        slots: The rows that each team has for one env.
        team_of: Gives the index in `roster` of an env's agent.
    """

    def __init__(
        self,
        envs: Sequence[ParallelEnv],
        roster: Roster,
        slots: Sequence[int],
        team_of: Callable[[ParallelEnv, Agent], int],
        seed: int,
        device: torch.device,
    ) -> None:
        self.envs = envs
        self.roster = roster
        self.slots = slots
        self.team_of = team_of
        self.specs = [team.spec for team in roster]
        self.name = roster[0].spec.id
        self.device = device
        self.steps = 0
        self.seconds_simulating = 0.0
        self._own_slots: dict[tuple[int, str], int] = {}  # by team and agent
        for index, team in enumerate(roster):
            if len(team.agents) == slots[index]:
                for slot, agent in enumerate(team.agents):
                    self._own_slots[index, agent] = slot
        self._is_one_array = [_is_one_array(spec) for spec in self.specs]
        self._restart(seed)

    def _blank_states(self) -> list[np.ndarray]:
        """Zeros [rows, state] for each team."""
        return [
            np.zeros((len(self.envs) * slots, spec.state_dim), np.float32)
            for slots, spec in zip(self.slots, self.specs, strict=True)
        ]

    def _restart(self, seed: int) -> None:
        self._seeds = np.random.default_rng(seed)
        self._episodes = [Episode() for _ in self.envs]
        self._states = self._blank_states()
        for index in range(len(self.envs)):
            self._reset(index, int(self._seeds.integers(*TRAINING_SEEDS)))

    def _reset(self, index: int, seed: int | None = None) -> None:
        env = self.envs[index]
        episode = self._episodes[index]
        started = time.perf_counter()
        with in_env(self.name):
            episode.observations, episode.infos = env.reset(seed=seed)
        self.seconds_simulating += time.perf_counter() - started
        if not env.agents:
            raise InputError(f"{self.name} has no agents after a reset, so no episode can begin.")
        self._seat(index, env.agents)

    def _seat(self, index: int, agents: Sequence[Agent]) -> None:
        """Give a row to each of an env's agents that has none."""
        episode = self._episodes[index]
        newcomers = [agent for agent in agents if agent not in episode.seats]
        if not newcomers:
            return
        taken = set(episode.seats.values())
        free: dict[int, Iterator[Seat]] = {}
        for agent in newcomers:
            team = self.team_of(self.envs[index], agent)
            count = self.slots[team]
            first = index * count
            seat: Seat | None
            if (team, str(agent)) in self._own_slots:
                seat = Seat(team, first + self._own_slots[team, str(agent)])
            else:
                if team not in free:
                    seats = (Seat(team, row) for row in range(first, first + count))
                    free[team] = iter([one for one in seats if one not in taken])
                seat = next(free[team], None)
            if seat is None or seat in taken:
                raise InputError(
                    f"{self.name} has more than {count} agents of the team "
                    f"{self.roster[team].name} at once, with {agent}. Raise --max-agents."
                )
            episode.seats[agent] = seat
            self._write(self._states, seat, observation_of(agent, episode.observations, self.name))

    def _write(self, states: list[np.ndarray], seat: Seat, obs: object) -> None:
        team, row = seat
        is_flat = isinstance(obs, np.ndarray) and obs.shape == states[team].shape[1:]
        if is_flat and self._is_one_array[team]:
            states[team][row] = obs
        else:
            states[team][row] = flatten(self.specs[team].obs_parts, obs)

    def joint_state(self, states: Sequence[np.ndarray] | None = None) -> Tensor:
        """[envs, all agents' columns], with zeros for an agent that is not there."""
        parts = [one.reshape(len(self.envs), -1) for one in states or self._states]
        return torch.from_numpy(np.concatenate(parts, axis=1)).to(self.device)

    def _obs_and_state(self, states: list[np.ndarray], team: int) -> tuple[Tensor, Tensor]:
        state = torch.tensor(states[team], device=self.device)
        if not self.specs[team].privileged_dim:
            return state, state
        joint = self.joint_state(states).repeat_interleave(self.slots[team], dim=0)
        return torch.cat([state, joint], dim=1), state

    def observe(self, team: int) -> tuple[Tensor, Tensor]:
        """A team's observations [rows, state + privileged] and states [rows, state]."""
        return self._obs_and_state(self._states, team)

    def legal_actions(self, team: int) -> Tensor | None:
        """The choices [rows, choices] that a team is allowed, or None if the env has no masks."""
        spec = self.specs[team]
        if not spec.discrete:
            return None
        masks: list[np.ndarray | None] = [None] * len(self._states[team])
        for episode in self._episodes:
            for agent, seat in episode.seats.items():
                if seat.team == team:
                    obs = episode.observations[agent]
                    masks[seat.row] = legal_actions(spec, obs, episode.infos.get(agent))
        legal = stack_masks(spec, masks)
        if legal is None:
            return None
        return torch.from_numpy(legal).to(self.device)

    def step(self, actions: Sequence[Tensor]) -> list[Step]:
        """Step every env with each team's actions [rows, action], and give each team's result."""
        env_actions = [
            env_action(spec, rows.cpu().numpy())
            for spec, rows in zip(self.specs, actions, strict=True)
        ]
        next_states = self._blank_states()
        outcomes = [[Outcome()] * len(rows) for rows in next_states]
        acting_next = [
            self._step_env(index, env_actions, next_states, outcomes)
            for index in range(len(self.envs))
        ]

        self._states = self._blank_states()
        for team, rows in enumerate(outcomes):
            staying = [row.acted and not (row.terminated or row.truncated) for row in rows]
            self._states[team][staying] = next_states[team][staying]
        for index, agents in enumerate(acting_next):
            if agents:
                self._seat(index, agents)
            else:
                self._reset(index)
        self.steps += len(self.envs)
        return [self._as_step(next_states, team, rows) for team, rows in enumerate(outcomes)]

    def _step_env(
        self,
        index: int,
        actions: list[np.ndarray],
        next_states: list[np.ndarray],
        outcomes: list[list[Outcome]],
    ) -> list[Agent]:
        """Fill in one env's rows of `next_states` and `outcomes`. Returns who acts next."""
        env = self.envs[index]
        episode = self._episodes[index]
        given = {agent: actions[team][row] for agent, (team, row) in episode.seats.items()}
        started = time.perf_counter()
        with in_env(self.name):
            result = interactions.step_once(env.step, given)
            observations, rewards, terminated, truncated, infos = result
        self.seconds_simulating += time.perf_counter() - started
        episode.observations = observations
        episode.infos = infos

        agents = living(env, terminated, truncated)
        staying = set(agents)
        for agent in given:
            seat = episode.seats[agent]
            if agent not in staying:
                del episode.seats[agent]
                if agent not in observations:
                    continue  # its last step is lost
            self._write(next_states, seat, observation_of(agent, observations, self.name))
            ended = bool(terminated.get(agent))
            cut_short = not ended and agent not in staying
            reward = np.asarray(rewards.get(agent, 0.0)).item()
            info = infos.get(agent)
            success = success_of(info) if info else None
            outcomes[seat.team][seat.row] = Outcome(reward, ended, cut_short, True, success)
        return agents

    def _as_step(self, next_states: list[np.ndarray], team: int, outcomes: list[Outcome]) -> Step:
        # One table makes one copy to the device. A success of None becomes NaN in it.
        table = torch.from_numpy(np.array(outcomes, np.float32)).to(self.device)
        terminated, truncated, acted, success = (table[:, 1:] > 0).T
        tells_success = not table[:, -1].isnan().all()
        obs, state = self._obs_and_state(next_states, team)
        return Step(
            next_obs=obs,
            next_state=state,
            reward=table[:, :1],
            terminated=terminated,
            truncated=truncated,
            diverged=~obs.isfinite().all(dim=1) & acted,
            success=success if tells_success else None,
            idle=~acted,
        )

    def state_dict(self) -> dict[str, int]:
        seed = int(np.random.default_rng(self._seeds.spawn(1)[0]).integers(2**62))
        return {"seed": seed, "steps": self.steps}

    def load_state_dict(self, saved: dict[str, int]) -> bool:
        """Returns False, as the episodes begin afresh."""
        self.steps = saved["steps"]
        self._restart(saved["seed"])
        return False

    def close(self) -> None:
        """Release the envs."""
        for env in self.envs:
            env.close()


def _is_one_array(spec: EnvSpec) -> bool:
    return len(spec.obs_parts) == 1 and not spec.obs_parts[0].key
