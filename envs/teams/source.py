"""From `--env` to a source of envs with several agents, where that is what it names."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import torch

from magail.base.errors import InputError, in_env, require
from magail.base.text import keyed

from ..gym.masks import legal_actions, random_action
from ..gym.spaces import spec_of
from ..protocol import EnvSpec, TeamBatch
from ..source import CROWD, EnvLike, EnvSource, SeveralAgents, env_name
from .crowd import SPEC, Crowd
from .parallel import ParallelBatch, living
from .roster import Roster, Team, form_teams
from .scene import Scene, in_sequence

TRIED_EPISODES, TRIED_STEPS = 3, 1000  # of random play, to find who appears and the time limit
ROOM = 3  # times the most agents that were seen at once, for an env that lists none


def source_of(env: EnvLike, kwargs: dict[str, Any] | None = None) -> EnvSource:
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
        self._teams: dict[Hashable, int] = {}

    @property
    def preset_name(self) -> str:
        return "PettingZoo"

    @property
    def spec(self) -> EnvSpec:
        return self.roster[0].spec

    @functools.cached_property
    def roster(self) -> Roster:
        return form_teams(self._survey[0], {}, share=True)

    def narrowed(self, width: int) -> Self:
        return self

    def with_roster(self, roster: Sequence[Team]) -> Self:
        source = copy.copy(self)
        source.roster, source._teams = Roster(roster), {}
        return source

    def arranged(self, named: Mapping[str, Any], share: bool, central_critic: bool) -> Self:
        """With the teams that the options of those names ask for."""
        teams = form_teams(self._survey[0], named, share)
        joint = sum(len(team.agents) * team.spec.state_dim for team in teams) * central_critic
        specs = (dataclasses.replace(team.spec, privileged_dim=joint) for team in teams)
        return self.with_roster(
            [dataclasses.replace(t, spec=s) for t, s in zip(teams, specs, strict=True)]
        )

    def played_by(self, roster: Roster) -> Self:
        """With a trained policy's teams, which must have a place for every agent."""
        for agent, spec in self._survey[0].items():
            roster.index_of(agent, spec)
        return self.with_roster(roster)

    def of_team(self, index: int) -> Self:
        return self.with_roster(self.roster[index : index + 1])

    def parallel(self, **more: Any) -> Any:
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
    def opened(self, **more: Any) -> Iterator[Any]:
        with contextlib.closing(self.parallel(**more)) as env:
            yield env

    def _spec_of(self, env: Any, agent: Hashable) -> EnvSpec:
        spaces = env.observation_space(agent), env.action_space(agent)
        return dataclasses.replace(spec_of(f"{agent} of {self.name}", *spaces), id=self.name)

    def team_of(self, env: Any, agent: Hashable) -> int:
        if agent not in self._teams:
            self._teams[agent] = self.roster.index_of(str(agent), self._spec_of(env, agent))
        return self._teams[agent]

    @functools.cached_property
    def _survey(self) -> tuple[dict[str, EnvSpec], int]:
        """Each agent's spec, and the most that were seen at once, or 0 if the env lists them."""
        with self.opened() as env:
            listed = list(getattr(env, "possible_agents", None) or ())
            specs = {str(agent): self._spec_of(env, agent) for agent in listed}
            most, limits = 0, []
            for seed in range(1 if listed else TRIED_EPISODES):
                with in_env(self.name):
                    observations, infos = env.reset(seed=seed)
                    agents, truncated, steps = list(env.agents), {}, 0
                    while agents and steps < TRIED_STEPS:
                        for agent in (one for one in agents if str(one) not in specs):
                            specs[str(agent)] = self._spec_of(env, agent)
                        own = {agent: specs[str(agent)] for agent in agents}
                        first_seed = None if steps else seed
                        actions = random_actions(env, own, observations, infos, first_seed)
                        observations, _, terminated, truncated, infos = env.step(actions)
                        most, steps = max(most, len(agents)), steps + 1
                        agents = living(env, terminated, truncated)
                limits.append(steps if any(truncated.values()) and not agents else 0)
        if not specs:
            raise InputError(f"{self.name} has no agents.")
        specs = {k: dataclasses.replace(spec, horizon=max(limits)) for k, spec in specs.items()}
        return specs, 0 if listed else most

    def slots(self, max_agents: int = 0) -> list[int]:
        """The rows that each team needs in one env."""
        if most := self._survey[1]:
            return [max_agents or ROOM * most + 1] * len(self.roster)
        return [min(len(team.agents), max_agents or len(team.agents)) for team in self.roster]

    def has_joint_state(self, max_agents: int = 0) -> bool:
        whole = [len(team.agents) for team in self.roster]
        return not self._survey[1] and self.slots(max_agents) == whole

    def batch(self, count: int, max_agents: int, seed: int, device: torch.device) -> TeamBatch:
        envs, slots = [self.parallel() for _ in range(count)], self.slots(max_agents)
        return ParallelBatch(envs, self.roster, slots, self.team_of, seed, device)

    def stored(self) -> dict[str, Any]:
        """What a model keeps of it."""
        return {"roster": self.roster.to_list()}


def random_actions(
    env: Any,
    specs: Mapping[Any, EnvSpec],
    observations: Mapping[Any, Any],
    infos: Mapping[Any, Any],
    seed: int | None = None,
) -> dict[Any, Any]:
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
    """Its scenes come from the expert's tracks, or from a model."""

    def __init__(self, kwargs: dict[str, Any] | None = None) -> None:
        super().__init__(CROWD, keyed(kwargs or {}, ("replay", "scale"), "--env-kwargs"))
        self.roster = Roster([Team("people", (), ("*",), SPEC)])
        self.scene: Scene | None = None
        replay, self.scale = self.kwargs.get("replay", 0.0), self.kwargs.get("scale", 1.0)
        if not (isinstance(self.scale, int | float) and 0 < self.scale < 1e6):
            raise InputError(f"scale is the metres in a unit of the tracks, not {self.scale!r}.")
        if isinstance(replay, list | tuple):
            replay = [str(name).removeprefix("person_") for name in replay]
        elif not (isinstance(replay, int | float) and 0 <= replay < 1):
            raise InputError(f"replay is a share below 1, or a list of ids, not {replay!r}.")
        self.replay = replay

    @property
    def preset_name(self) -> str:
        return CROWD

    @property
    def resumes_exactly(self) -> bool:
        return True

    def with_scenes(self, scenes: Sequence[Scene]) -> Self:
        source = copy.copy(self)
        source.scene = scene = in_sequence(scenes)
        named = self.replay if isinstance(self.replay, list) else []
        if missing := sorted(set(named) - set(scene.people)):
            raise InputError(
                f"replay names {missing[0]}, who is not in {scene.name}. Its people are "
                f"{', '.join(scene.people[:5])} and so on."
            )
        if not Crowd(scene, 1, self.replay, copies=1).controlled():
            raise InputError(f"Everyone in {scene.name} would replay. Leave some to be controlled.")
        return source

    def arranged(self, named: Mapping[str, Any], share: bool, central_critic: bool) -> Self:
        if named or not share:
            raise InputError("All of a Crowd share one policy. Leave out the options for teams.")
        return self

    def played_by(self, roster: Roster) -> Self:
        roster.index_of("person", SPEC)
        return self

    def has_joint_state(self, max_agents: int = 0) -> bool:
        return False

    def parallel(self, **more: Any) -> Any:
        require("pettingzoo", "teams", "Crowd as a ParallelEnv")
        from .crowd_env import CrowdEnv

        return CrowdEnv(self.the_scene(), self.replay)

    def the_scene(self) -> Scene:
        if self.scene is None:
            raise InputError("A Crowd is made of recorded tracks. Pass them as --expert.")
        return self.scene

    def batch(self, count: int, max_agents: int, seed: int, device: torch.device) -> TeamBatch:
        return Crowd(self.the_scene(), count, self.replay, seed, device=device)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"scene": self.the_scene().to_dict()}
