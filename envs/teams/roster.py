"""Which agents share a policy."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from magail.base.errors import InputError, suggest

from ..protocol import EnvSpec


def stem(agent: str) -> str:
    """`red_3` is a `red`."""
    return re.sub(r"[\W_]*\d+$", "", agent)


def alike(one: EnvSpec, other: EnvSpec) -> bool:
    return _spaces(one) == _spaces(other)


def _spaces(spec: EnvSpec) -> tuple[Any, ...]:
    actions = spec.action_low, spec.action_high, spec.action_shape, spec.choices, spec.first_choices
    return spec.obs_parts, *actions


@dataclass(frozen=True)
class Team:
    name: str
    agents: tuple[str, ...]  # those known when it was formed
    patterns: tuple[str, ...]  # of the names of others that belong to it
    spec: EnvSpec  # of one agent


class Roster(tuple[Team, ...]):
    def named_by(self, agent: str) -> list[int]:
        """The teams that list an agent, or else have a pattern for it, or else agents like it."""
        tests = (
            lambda team: agent in team.agents,
            lambda team: any(fnmatchcase(agent, pattern) for pattern in team.patterns),
            lambda team: stem(agent) in map(stem, team.agents),
        )
        for test in tests:
            teams = [index for index, team in enumerate(self) if test(team)]
            if teams:
                return teams
        return []

    def candidates(self, agent: str) -> list[int]:
        """The teams that an agent's name points to. A name that says nothing points to all."""
        return self.named_by(agent) or list(range(len(self)))

    def index_of(self, agent: str, spec: EnvSpec) -> int:
        """The team of an agent with these spaces."""
        fitting = [index for index in self.candidates(agent) if alike(self[index].spec, spec)]
        if len(fitting) == 1:
            return fitting[0]
        names = ", ".join(team.name for team in self)
        if fitting:
            raise InputError(
                f"The agent {agent} of {spec.id} could be in several of the teams {names}. Say "
                """which with --teams, as in '{"red": ["red_*"]}'."""
            )
        raise InputError(
            f"The agent {agent} of {spec.id} has other observations or actions than the policy "
            f"for {names}. Use the env and the --env-kwargs that it was trained with."
        )

    def to_list(self) -> list[dict[str, Any]]:
        return [dataclasses.asdict(team) for team in self]

    @classmethod
    def from_list(cls, stored: Sequence[Mapping[str, Any]]) -> "Roster":
        return cls(Team(**{**team, "spec": EnvSpec.from_dict(team["spec"])}) for team in stored)


def form_teams(specs: Mapping[str, EnvSpec], named: Mapping[str, Any], share: bool) -> Roster:
    """The `named` teams, then one for each kind of the other agents, or for each of them."""
    teams, left = [], dict(specs)
    for name, given in named.items():
        patterns = tuple(map(str, given if isinstance(given, list | tuple) else [given]))
        for pattern in patterns:
            if not any(agent == pattern or fnmatchcase(agent, pattern) for agent in specs):
                raise InputError(
                    f"--teams: {pattern} names no agent.{suggest(pattern, specs)} The env has "
                    f"{', '.join(list(specs)[:12])}."
                )
        agents = [a for a in specs if any(a == p or fnmatchcase(a, p) for p in patterns)]
        if not agents:
            raise InputError(f"--teams: {name} is empty. List its agents.")
        for agent in agents:
            if left.pop(agent, None) is None:
                raise InputError(f"--teams: {agent} is in two teams. Leave it in one.")
            if not alike(specs[agent], specs[agents[0]]):
                raise InputError(
                    f"--teams: {agent} and {agents[0]} differ in their observations or actions, "
                    f"so they cannot share the policy of {name}."
                )
        teams.append(Team(name, tuple(agents), patterns, specs[agents[0]]))
    kinds: dict[Any, list[str]] = {}
    for agent, spec in left.items():
        kinds.setdefault(_spaces(spec) if share else agent, []).append(agent)
    stems = [stem(same[0]) * (len(set(map(stem, same))) == 1) for same in kinds.values()]
    for agents, name in zip(kinds.values(), stems, strict=True):
        if not name or stems.count(name) > 1 or name in named:
            name = agents[0] if len(kinds) + len(named) > 1 else "agents"
        teams.append(Team(name + "_" * (name in named), tuple(agents), (), specs[agents[0]]))
    return Roster(teams)
