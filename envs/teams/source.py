"""From `--env` to a source of envs with several agents, where that is what it names."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch

from magail.base.errors import InputError, in_env, require
from magail.base.text import keyed

from .. import interactions
from ..gym.masks import legal_actions, random_action
from ..gym.spaces import spec_of
from ..protocol import EnvSpec, TeamBatch
from ..source import CROWD, EnvLike, EnvSource, SeveralAgents, env_name
from .crowd import SPEC, Crowd
from .parallel import Agent, ByAgent, ParallelBatch, living
from .roster import Roster, Team, form_teams
from .scene import Scene, in_sequence

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

# Random play finds out who appears, and the time limit.
TRIED_EPISODES = 3
TRIED_STEPS = 1000
ROOM = 3  # times the most agents that were seen at once, for an env that lists none


class Survey(NamedTuple):
    """What random play shows of an env."""

    specs: dict[str, EnvSpec]  # by agent
    most_unlisted: int  # the most agents at once, or 0 if the env lists its agents


def source_of(env: EnvLike, kwargs: dict[str, Any] | None = None) -> EnvSource:
    """The kind of source that fits `env`: a crowd, a PettingZoo env, or one with one agent."""
    if env_name(env) == CROWD:
        return CrowdSource(kwargs)
    source = EnvSource(env, kwargs)
    try:
        if source.has_factory:
            _ = source.spec
    except SeveralAgents:
        return TeamSource(env, kwargs)
    return source


class TeamSource(EnvSource):
    """A PettingZoo env. Its `spec` is that of its first team's agents."""

    is_mujoco = False
    notes: tuple[str, ...] = ()

    def __init__(self, env: EnvLike, kwargs: dict[str, Any] | None = None) -> None:
        super().__init__(env, kwargs)
        self._teams: dict[Agent, int] = {}

    @property
    def preset_name(self) -> str:
        """All such envs share one preset."""
        return "PettingZoo"

    @property
    def spec(self) -> EnvSpec:
        """That of an agent of the first team."""
        return self.roster[0].spec

    @functools.cached_property
    def roster(self) -> Roster:
        """The teams. Unless they are given, there is one for each kind of agent."""
        return form_teams(self._survey.specs, {}, share=True)

    def narrowed(self, width: int) -> Self:
        """Itself, as an agent's whole observation is its state."""
        return self

    def with_roster(self, roster: Sequence[Team]) -> Self:
        """A copy with those teams."""
        source = copy.copy(self)
        source.roster = Roster(roster)
        source._teams = {}
        return source

    def arranged(self, named: Mapping[str, object], share: bool, central_critic: bool) -> Self:
        """A copy with the teams that `form_teams` gives.

        With `central_critic`, each agent's privileged columns are the states of all agents.
        """
        teams = form_teams(self._survey.specs, named, share)
        joint_width = 0
        if central_critic:
            joint_width = sum(len(team.agents) * team.spec.state_dim for team in teams)
        roster = []
        for team in teams:
            spec = dataclasses.replace(team.spec, privileged_dim=joint_width)
            roster.append(dataclasses.replace(team, spec=spec))
        return self.with_roster(roster)

    def played_by(self, roster: Roster) -> Self:
        """A copy with a trained policy's teams, which must have a place for every agent."""
        for agent, spec in self._survey.specs.items():
            roster.index_of(agent, spec)
        return self.with_roster(roster)

    def of_team(self, index: int) -> Self:
        """A copy that has only that team."""
        return self.with_roster(self.roster[index : index + 1])

    def parallel(self, **more: Any) -> ParallelEnv:
        """The `ParallelEnv`, with `more` keywords."""
        env = self.made(**more)
        pettingzoo = require("pettingzoo", "teams", self.name)
        if not isinstance(env, pettingzoo.AECEnv):
            return env
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            raise InputError(
                f"{self.name} is an AEC env whose agents take turns, so it cannot be made "
                "parallel. Pass a ParallelEnv. If it changes only after all have acted, set its "
                'metadata["is_parallelizable"].'
            )
        self.notes = (f"{self.name} is an AEC env, which was made parallel.",)
        return pettingzoo.utils.conversions.aec_to_parallel(env)

    @contextlib.contextmanager
    def opened(self, **more: object) -> Iterator[ParallelEnv]:
        """`parallel`, for a `with` block that closes it."""
        with contextlib.closing(self.parallel(**more)) as env:
            yield env

    def _spec_of(self, env: ParallelEnv, agent: Agent) -> EnvSpec:
        where = f"{agent} of {self.name}"
        spec = spec_of(where, env.observation_space(agent), env.action_space(agent))
        return dataclasses.replace(spec, id=self.name)

    def team_of(self, env: ParallelEnv, agent: Agent) -> int:
        """The index in `roster` of an agent's team."""
        if agent not in self._teams:
            self._teams[agent] = self.roster.index_of(str(agent), self._spec_of(env, agent))
        return self._teams[agent]

    @functools.cached_property
    def _survey(self) -> Survey:
        horizon = 0
        most = 0
        with self.opened() as env:
            listed = list(getattr(env, "possible_agents", None) or ())
            specs = {str(agent): self._spec_of(env, agent) for agent in listed}
            for seed in range(1 if listed else TRIED_EPISODES):
                with in_env(self.name):
                    counts, timed_out = self._try_episode(env, seed, specs)
                most = max([most, *counts])
                if timed_out:
                    horizon = max(horizon, len(counts))
        if not specs:
            raise InputError(f"{self.name} has no agents.")
        specs = {agent: dataclasses.replace(spec, horizon=horizon) for agent, spec in specs.items()}
        return Survey(specs, 0 if listed else most)

    def _try_episode(
        self, env: ParallelEnv, seed: int, specs: dict[str, EnvSpec]
    ) -> tuple[list[int], bool]:
        """Play at random, and add those who appear to `specs`.

        Returns:
            The number of agents that acted in each step, and whether a time limit ended it.
        """
        observations, infos = env.reset(seed=seed)
        agents = list(env.agents)
        truncated: ByAgent = {}
        counts: list[int] = []
        while agents and len(counts) < TRIED_STEPS:
            for agent in agents:
                if str(agent) not in specs:
                    specs[str(agent)] = self._spec_of(env, agent)
            acting = {agent: specs[str(agent)] for agent in agents}
            action_seed = None if counts else seed
            actions = random_actions(env, acting, observations, infos, action_seed)
            observations, _, terminated, truncated, infos = interactions.step_once(
                env.step, actions
            )
            counts.append(len(agents))
            agents = living(env, terminated, truncated)
        return counts, any(truncated.values()) and not agents

    def slots(self, max_agents: int = 0) -> list[int]:
        """The rows that each team needs in one env. `max_agents` bounds them, unless it is 0."""
        most = self._survey.most_unlisted
        if most:
            return [max_agents or ROOM * most + 1] * len(self.roster)
        return [min(len(team.agents), max_agents or len(team.agents)) for team in self.roster]

    def has_joint_state(self, max_agents: int = 0) -> bool:
        """Whether every agent has a row of its own, so that their states can be joined."""
        sizes = [len(team.agents) for team in self.roster]
        return not self._survey.most_unlisted and self.slots(max_agents) == sizes

    def batch(self, count: int, max_agents: int, seed: int, device: torch.device) -> TeamBatch:
        """`count` copies of the env, to train in."""
        envs = [self.parallel() for _ in range(count)]
        return ParallelBatch(envs, self.roster, self.slots(max_agents), self.team_of, seed, device)

    def stored(self) -> dict[str, Any]:
        """What a model keeps of it."""
        return {"roster": self.roster.to_list()}


def random_actions(
    env: ParallelEnv,
    specs: Mapping[Any, EnvSpec],
    observations: ByAgent,
    infos: ByAgent,
    seed: int | None = None,
) -> dict[Agent, Any]:
    """An allowed action for each agent in `specs`. With a `seed`, their spaces are seeded first."""
    if seed is not None:
        for index, agent in enumerate(specs):
            env.action_space(agent).seed(1000 * seed + index)
    actions = {}
    for agent, spec in specs.items():
        legal = legal_actions(spec, observations.get(agent), infos.get(agent))
        actions[agent] = random_action(env.action_space(agent), spec, legal)
    return actions


class CrowdSource(TeamSource):
    """The env Crowd. Its scenes come from the expert's tracks, or from a model."""

    can_be_filmed = True

    def __init__(self, kwargs: dict[str, Any] | None = None) -> None:
        super().__init__(CROWD, keyed(kwargs or {}, ("replay", "scale"), "--env-kwargs"))
        self.roster = Roster([Team("people", (), ("*",), SPEC)])
        self.scene: Scene | None = None
        self.scale = self.kwargs.get("scale", 1.0)
        if not (isinstance(self.scale, int | float) and 0 < self.scale < 1e6):
            raise InputError(f"scale is the metres in a unit of the tracks, not {self.scale!r}.")
        replay = self.kwargs.get("replay", 0.0)
        if isinstance(replay, list | tuple):
            replay = [str(name).removeprefix("person_") for name in replay]
        elif not (isinstance(replay, int | float) and 0 <= replay < 1):
            raise InputError(f"replay is a share below 1, or a list of ids, not {replay!r}.")
        self.replay = replay

    @property
    def preset_name(self) -> str:
        """A crowd has a preset of its own."""
        return CROWD

    @property
    def resumes_exactly(self) -> bool:
        """True, as a checkpoint holds where everyone is."""
        return True

    def with_scenes(self, scenes: Sequence[Scene]) -> Self:
        """A copy that plays those scenes, one after another."""
        scene = in_sequence(scenes)
        source = copy.copy(self)
        source.scene = scene
        if isinstance(self.replay, list):
            missing = sorted(set(self.replay) - set(scene.people))
            if missing:
                raise InputError(
                    f"replay names {missing[0]}, who is not in {scene.name}. Its people are "
                    f"{', '.join(scene.people[:5])} and so on."
                )
        if not Crowd(scene, 1, self.replay, copies=1).controlled():
            raise InputError(f"Everyone in {scene.name} would replay. Leave some to be controlled.")
        return source

    def arranged(self, named: Mapping[str, object], share: bool, central_critic: bool) -> Self:
        """Itself, as a crowd is one team."""
        if named or not share:
            raise InputError("All of a Crowd share one policy. Leave out the options for teams.")
        return self

    def played_by(self, roster: Roster) -> Self:
        """Itself, if a trained policy's teams have a place for a person."""
        roster.index_of("person", SPEC)
        return self

    def has_joint_state(self, max_agents: int = 0) -> bool:
        """False, as people come and go."""
        return False

    def parallel(self, **more: object) -> ParallelEnv:
        """The scene as a `ParallelEnv`."""
        require("pettingzoo", "teams", "Crowd as a ParallelEnv")
        from .crowd_env import CrowdEnv

        return CrowdEnv(self.required_scene(), self.replay)

    def required_scene(self) -> Scene:
        """`scene`, which must have been given by now."""
        if self.scene is None:
            raise InputError("A Crowd is made of recorded tracks. Pass them as --expert.")
        return self.scene

    def batch(self, count: int, max_agents: int, seed: int, device: torch.device) -> TeamBatch:
        """Enough copies of the scene for `count` people to act at once."""
        return Crowd(self.required_scene(), count, self.replay, seed, device=device)

    def stored(self) -> dict[str, Any]:
        """What a model keeps of it, with the scene."""
        return super().stored() | {"scene": self.required_scene().to_dict()}
