"""Copies of a PettingZoo `ParallelEnv` as a batch with a row for each agent."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError, in_env

from ..gym.batch import TRAINING_SEEDS
from ..gym.masks import legal_actions, stack_masks
from ..gym.spaces import env_action, flatten, success_of
from ..protocol import Step
from .roster import Roster

Place = tuple[int, int]  # a team, and one of its rows


def living(env: Any, terminated: Mapping[Any, Any], truncated: Mapping[Any, Any]) -> list[Any]:
    """The agents that act next."""
    return [agent for agent in env.agents if not (terminated.get(agent) or truncated.get(agent))]


def observation_of(agent: Hashable, observations: Mapping[Any, Any], name: str) -> Any:
    if agent not in observations:
        raise InputError(f"{name} lists {agent} among its agents, but gave it no observation.")
    return observations[agent]


class ParallelBatch:
    """Each env has `slots` rows in each team. An agent keeps its row from arriving to leaving.

    One that its team lists has the same row in every episode, if the team has room for all. An env
    is reset when its last agent has left. A resumed run starts fresh episodes.
    """

    def __init__(
        self,
        envs: Sequence[Any],
        roster: Roster,
        slots: Sequence[int],
        team_of: Callable[[Any, Hashable], int],
        seed: int,
        device: torch.device,
    ) -> None:
        self.envs, self.roster, self.slots, self.team_of = envs, roster, slots, team_of
        self.specs, self.name = [team.spec for team in roster], roster[0].spec.id
        self.device, self.steps, self.seconds_simulating = device, 0, 0.0
        self._homes = [
            {agent: slot for slot, agent in enumerate(team.agents)} if len(team.agents) == n else {}
            for team, n in zip(roster, slots, strict=True)
        ]
        self._plain = [len(s.obs_parts) == 1 and not s.obs_parts[0].key for s in self.specs]
        self._obs = self._blank()
        self._restart(seed)

    def _blank(self) -> list[np.ndarray]:
        sizes = zip(self.slots, self.specs, strict=True)
        return [np.zeros((len(self.envs) * n, spec.state_dim), np.float32) for n, spec in sizes]

    def _restart(self, seed: int) -> None:
        self._seeds = np.random.default_rng(seed)
        self._places: list[dict[Hashable, Place]] = [{} for _ in self.envs]
        self._latest: list[tuple[Any, Any]] = [({}, {}) for _ in self.envs]  # observations, infos
        self._obs = self._blank()
        for index in range(len(self.envs)):
            self._reset(index, int(self._seeds.integers(*TRAINING_SEEDS)))

    def _reset(self, index: int, seed: int | None = None) -> None:
        started = time.perf_counter()
        with in_env(self.name):
            observations, infos = self.envs[index].reset(seed=seed)
        self._latest[index] = (observations, infos)
        self.seconds_simulating += time.perf_counter() - started
        if not self.envs[index].agents:
            raise InputError(f"{self.name} has no agents after a reset, so no episode can begin.")
        self._seat(index, self.envs[index].agents, observations)

    def _seat(self, index: int, agents: Sequence[Hashable], observations: Any) -> None:
        """Give a row to each of them that has none."""
        places = self._places[index]
        if not (newcomers := [agent for agent in agents if agent not in places]):
            return
        taken, free = set(places.values()), dict[int, Iterator[int]]()
        for agent in newcomers:
            team = self.team_of(self.envs[index], agent)
            first, count = index * self.slots[team], self.slots[team]
            if (home := self._homes[team].get(str(agent))) is not None:
                row: int | None = first + home
            else:
                if team not in free:
                    rows = range(first, first + count)
                    free[team] = iter([one for one in rows if (team, one) not in taken])
                row = next(free[team], None)
            if row is None or (team, row) in taken:
                raise InputError(
                    f"{self.name} has more than {count} agents of the team "
                    f"{self.roster[team].name} at once, with {agent}. Raise --max-agents."
                )
            places[agent] = team, row
            self._write(self._obs, team, row, observation_of(agent, observations, self.name))

    def _write(self, arrays: list[np.ndarray], team: int, row: int, obs: Any) -> None:
        plain = self._plain[team] and getattr(obs, "shape", None) == arrays[team].shape[1:]
        arrays[team][row] = obs if plain else flatten(self.specs[team].obs_parts, obs)

    def joint_state(self, arrays: Sequence[np.ndarray] | None = None) -> Tensor:
        """[envs, all agents' columns], with zeros for an agent that is not there."""
        parts = [one.reshape(len(self.envs), -1) for one in arrays or self._obs]
        return torch.from_numpy(np.concatenate(parts, axis=1)).to(self.device)

    def _tensors(self, arrays: list[np.ndarray], team: int) -> tuple[Tensor, Tensor]:
        state = torch.tensor(arrays[team], device=self.device)
        if not self.specs[team].privileged_dim:
            return state, state
        joint = self.joint_state(arrays).repeat_interleave(self.slots[team], dim=0)
        return torch.cat([state, joint], dim=1), state

    def observe(self, team: int) -> tuple[Tensor, Tensor]:
        return self._tensors(self._obs, team)

    def legal_actions(self, team: int) -> Tensor | None:
        spec = self.specs[team]
        if not spec.discrete:
            return None
        masks: list[np.ndarray | None] = [None] * len(self._obs[team])
        for places, (observations, infos) in zip(self._places, self._latest, strict=True):
            for agent, (its_team, row) in places.items():
                if its_team == team:
                    masks[row] = legal_actions(spec, observations[agent], infos.get(agent))
        legal = stack_masks(spec, masks)
        return None if legal is None else torch.from_numpy(legal).to(self.device)

    def step(self, actions: Sequence[Tensor]) -> list[Step]:
        chosen = [env_action(s, a.cpu().numpy()) for s, a in zip(self.specs, actions, strict=True)]
        after, self._obs = self._blank(), self._blank()
        # For each row: its reward, and whether it terminated, was truncated, acted and succeeded.
        outcomes = [[(0.0, False, False, False, None)] * len(one) for one in after]
        arrivals = [self._step_env(i, chosen, after, outcomes) for i in range(len(self.envs))]
        for team, rows in enumerate(outcomes):
            staying = [acted and not (ended or cut) for _, ended, cut, acted, _ in rows]
            self._obs[team][staying] = after[team][staying]
        for index, (agents, observations) in enumerate(arrivals):
            self._seat(index, agents, observations) if agents else self._reset(index)
        self.steps += len(self.envs)
        return [self._as_step(after, team, rows) for team, rows in enumerate(outcomes)]

    def _step_env(
        self, index: int, chosen: list[Any], after: list[np.ndarray], outcomes: list[list[Any]]
    ) -> tuple[list[Hashable], Any]:
        """Returns the agents that act next, and the observations."""
        env, places = self.envs[index], self._places[index]
        given = {agent: chosen[team][row] for agent, (team, row) in places.items()}
        started = time.perf_counter()
        with in_env(self.name):
            observations, rewards, terminated, truncated, infos = env.step(given)
        self._latest[index] = (observations, infos)
        self.seconds_simulating += time.perf_counter() - started
        staying = set(agents := living(env, terminated, truncated))
        for agent in given:
            team, row = places[agent] if agent in staying else places.pop(agent)
            if agent in staying or agent in observations:  # else its last step is lost
                self._write(after, team, row, observation_of(agent, observations, self.name))
                ended, info = bool(terminated.get(agent)), infos.get(agent)
                cut = not ended and agent not in staying
                paid = np.asarray(rewards.get(agent, 0.0)).item()
                outcomes[team][row] = paid, ended, cut, True, success_of(info) if info else None
        return agents, observations

    def _as_step(self, after: list[np.ndarray], team: int, rows: list[Any]) -> Step:
        table = torch.from_numpy(np.array(rows, np.float32)).to(self.device)  # None becomes NaN
        terminated, truncated, acted, success = (table[:, 1:] > 0).T
        obs, state = self._tensors(after, team)
        diverged, said = ~obs.isfinite().all(dim=1) & acted, not table[:, 4].isnan().all()
        ends = terminated, truncated, diverged
        return Step(obs, state, table[:, :1], *ends, None, success if said else None, ~acted)

    def state_dict(self) -> dict[str, Any]:
        seed = int(np.random.default_rng(self._seeds.spawn(1)[0]).integers(2**62))
        return {"seed": seed, "steps": self.steps}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        self.steps = saved["steps"]
        self._restart(saved["seed"])
        return False

    def close(self) -> None:
        for env in self.envs:
            env.close()
