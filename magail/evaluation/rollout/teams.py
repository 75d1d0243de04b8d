"""The driver of several agents: in a PettingZoo `ParallelEnv`, or in a crowd's whole scene.

An agent has the signal `success`, if the env reports that. A person of a crowd has `position`:
where each step led, as x + iy in metres.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from magail.algo.threads import torch_threads
from magail.base.errors import InputError, in_env
from magail.envs import interactions
from magail.envs.gym.masks import MASK
from magail.envs.gym.spaces import action_row, env_action, flatten, success_of
from magail.envs.protocol import EnvSpec
from magail.envs.teams.crowd import Crowd
from magail.envs.teams.parallel import living, observation_of
from magail.envs.teams.source import CrowdSource, TeamSource, random_actions
from magail.evaluation.foreign import ForeignPolicy
from magail.evaluation.trajectory import UNLIMITED_HORIZON, Episode, Recorder, Trajectory
from magail.policy import TeamPolicy

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

ByAgent = Mapping[Hashable, object]


class LiveTeamEpisode:
    """An episode under way in a `ParallelEnv`, which building it resets.

    Args:
        policy: Without one, the agents act at random.
    """

    def __init__(
        self,
        source: TeamSource,
        env: "ParallelEnv",
        policy: TeamPolicy | ForeignPolicy | None,
        seed: int,
    ) -> None:
        self.source = source
        self.env = env
        self.policy = policy
        self.seed = seed
        self.steps = 0
        self._recorders: dict[str, Recorder] = {}  # of everyone so far, by a name of their own
        self._present: dict[Hashable, Recorder] = {}
        if policy is not None:
            policy.reset()
        with in_env(source.name):
            self.observations, self.infos = env.reset(seed=seed)
        self.agents = list(env.agents)

    def states(self) -> Iterator[None]:
        """Play it to its end, and pause at each state for someone to look."""
        yield
        while self.agents and self.steps < UNLIMITED_HORIZON:
            self._step()
            yield

    def play(self) -> Episode:
        """Play it to its end, and return each agent's trajectory."""
        for _ in self.states():
            pass
        return {name: recorder.trajectory() for name, recorder in self._recorders.items()}

    def _step(self) -> None:
        seen = {
            one: observation_of(one, self.observations, self.source.name) for one in self.agents
        }
        for agent, obs in seen.items():
            if agent not in self._present:
                self._admit(agent, obs)
        specs = {agent: self.source.roster[self._present[agent].team].spec for agent in seen}
        rows = self._act(seen, specs)
        actions = {agent: env_action(specs[agent], row) for agent, row in rows.items()}
        with in_env(self.source.name):
            result = interactions.step_once(self.env.step, actions)
            self.observations, rewards, terminated, truncated, self.infos = result
        self.steps += 1

        for agent, row in rows.items():
            obs = flatten(specs[agent].obs_parts, self.observations.get(agent, seen[agent]))
            success = success_of(self.infos.get(agent) or {})
            signals = {} if success is None else {"success": success}
            ended = bool(terminated.get(agent))
            self._present[agent].add(row, obs, rewards.get(agent, 0.0), ended, signals)
        self.agents = living(self.env, terminated, truncated)
        for agent in rows.keys() - set(self.agents):
            del self._present[agent]

    def _admit(self, agent: Hashable, obs: object) -> None:
        team = self.source.team_of(self.env, agent)
        recorder = Recorder(flatten(self.source.roster[team].spec.obs_parts, obs), team)
        name = str(agent)
        if name in self._recorders:  # it has left and come back
            name = f"{agent} from step {self.steps}"
        self._recorders[name] = recorder
        self._present[agent] = recorder

    def _act(self, seen: ByAgent, specs: Mapping[Hashable, EnvSpec]) -> dict[Hashable, np.ndarray]:
        if self.policy is None:
            seed = None if self.steps else self.seed
            actions = random_actions(self.env, specs, self.observations, self.infos, seed)
        elif isinstance(self.policy, TeamPolicy):
            masks = {agent: (self.infos.get(agent) or {}).get(MASK) for agent in seen}
            actions = self.policy(seen, action_mask=masks)
        else:
            actions = self.policy(seen)
        if not isinstance(actions, Mapping) or any(agent not in actions for agent in seen):
            raise InputError("A team's policy must answer with a dict of each agent's action.")
        return {agent: action_row(specs[agent], actions[agent]) for agent in seen}


def play_teams(
    source: TeamSource, policy: TeamPolicy | ForeignPolicy | None, seeds: Sequence[int]
) -> list[Episode]:
    """Play one episode for each seed. Without a `policy`, the agents act at random."""
    with source.opened() as env, torch_threads(1), torch.no_grad():
        return [LiveTeamEpisode(source, env, policy, seed).play() for seed in seeds]


def play_scene(source: CrowdSource, policy: TeamPolicy | ForeignPolicy) -> Episode:
    """Play a crowd's whole scene, with all of its people in one batch.

    Returns:
        The trajectories of the people who were controlled, under their names in the scene.
    """
    scene = source.required_scene()
    crowd = Crowd(scene, scene.most_at_once, source.replay, copies=1)
    # These are filled in the scene's own order of rows, where each person's are consecutive.
    count = len(scene.positions)
    obs = np.zeros((count, source.spec.state_dim), np.float32)
    actions = np.zeros((count, source.spec.action_dim), np.float32)
    rewards = np.zeros(count, np.float32)
    positions = np.zeros(count, complex)
    with torch_threads(1), torch.no_grad():
        for _ in range(scene.steps - 1):
            slots = np.flatnonzero(crowd.row >= 0)
            rows = crowd.row[slots]
            obs[rows] = crowd.observe()[0].numpy()[slots]
            if len(rows):
                people = [scene.people[person] for person in scene.person[rows]]
                actions[rows] = _crowd_actions(policy, people, obs[rows])
            step = crowd.step([torch.from_numpy(actions[crowd.row])])[0]  # idle slots ignore theirs
            obs[rows + 1] = step.next_obs.numpy()[slots]
            rewards[rows] = step.reward.numpy()[slots, 0]
            _, positions[rows] = crowd.moved

    controlled = set(crowd.controlled())
    episode = {}
    for name, first, length in zip(scene.people, scene.firsts, scene.lengths, strict=True):
        if name in controlled:
            steps = slice(first, first + length - 1)
            episode[name] = Trajectory(
                rewards=torch.from_numpy(rewards[steps]),
                terminated=True,
                arrived=True,
                obs=torch.from_numpy(obs[first : first + length]),
                actions=torch.from_numpy(actions[steps]),
                signals={"position": torch.from_numpy(positions[steps])},
            )
    return episode


def _crowd_actions(
    policy: TeamPolicy | ForeignPolicy, people: list[str], obs: np.ndarray
) -> np.ndarray:
    if isinstance(policy, TeamPolicy):
        return policy.members[0].act(obs)
    agents = [f"person_{name}" for name in people]
    answer = policy(dict(zip(agents, obs, strict=True)))
    return np.array([answer[agent] for agent in agents])
