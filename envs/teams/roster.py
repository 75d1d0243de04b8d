"""Which agents share a policy."""

import dataclasses
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from magail.base.errors import InputError, suggest

from ..protocol import EnvSpec


def stem(agent: str) -> str:
    """`red_3` is a `red`."""
    return re.sub(r"[\W_]*\d+$", "", agent)


def alike(one: EnvSpec, other: EnvSpec) -> bool:
    """Whether two agents have the same observations and actions, so that one policy fits both."""
    return _spaces(one) == _spaces(other)


def _spaces(spec: EnvSpec) -> Hashable:
    actions = spec.action_low, spec.action_high, spec.action_shape, spec.choices, spec.first_choices
    return spec.obs_parts, *actions


@dataclass(frozen=True)
class Team:
    """Agents that share a policy."""

    name: str
    agents: tuple[str, ...]  # those known when it was formed
    patterns: tuple[str, ...]  # of the names of others that belong to it
    spec: EnvSpec  # of one agent


class Roster(tuple[Team, ...]):
    """An env's teams, in the order of their policies."""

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
        """As a model stores it."""
        return [dataclasses.asdict(team) for team in self]

    @classmethod
    def from_list(cls, stored: Sequence[Mapping[str, Any]]) -> "Roster":
        """The inverse of `to_list`."""
        return cls(Team(**{**team, "spec": EnvSpec.from_dict(team["spec"])}) for team in stored)


def form_teams(specs: Mapping[str, EnvSpec], named: Mapping[str, object], share: bool) -> Roster:
    """The teams that the user names, and then teams for all other agents.

    Args:
        specs: By agent.
        named: By a team's name, a pattern for its agents' names or a list of patterns.
        share: Whether the other agents form one team for each kind, or else one each.
    """
    teams = []
    unassigned = dict(specs)
    for name, given in named.items():
        patterns = _patterns(given, specs)
        agents = [agent for agent in specs if any(_matches(agent, one) for one in patterns)]
        if not agents:
            raise InputError(f"--teams: {name} is empty. List its agents.")
        for agent in agents:
            if unassigned.pop(agent, None) is None:
                raise InputError(f"--teams: {agent} is in two teams. Leave it in one.")
            if not alike(specs[agent], specs[agents[0]]):
                raise InputError(
                    f"--teams: {agent} and {agents[0]} differ in their observations or actions, "
                    f"so they cannot share the policy of {name}."
                )
        teams.append(Team(name, tuple(agents), patterns, specs[agents[0]]))

    kinds: dict[Hashable, list[str]] = {}
    for agent, spec in unassigned.items():
        kind = _spaces(spec) if share else agent
        kinds.setdefault(kind, []).append(agent)
    groups = list(kinds.values())
    for agents, name in zip(groups, _team_names(groups, list(named)), strict=True):
        teams.append(Team(name, tuple(agents), (), specs[agents[0]]))
    return Roster(teams)


def _matches(agent: str, pattern: str) -> bool:
    return agent == pattern or fnmatchcase(agent, pattern)


def _patterns(given: object, specs: Mapping[str, EnvSpec]) -> tuple[str, ...]:
    """One team's patterns, each of which must match an agent."""
    listed = given if isinstance(given, list | tuple) else [given]
    patterns = tuple(map(str, listed))
    for pattern in patterns:
        if not any(_matches(agent, pattern) for agent in specs):
            raise InputError(
                f"--teams: {pattern} names no agent.{suggest(pattern, specs)} The env has "
                f"{', '.join(list(specs)[:12])}."
            )
    return patterns


def _team_names(groups: list[list[str]], taken: list[str]) -> list[str]:
    """Each group's common stem, or its first agent's name where the stem does not tell it apart."""
    stems = [_common_stem(agents) for agents in groups]
    is_only_team = len(groups) + len(taken) == 1
    names = []
    for agents, name in zip(groups, stems, strict=True):
        if not name or stems.count(name) > 1 or name in taken:
            name = "agents" if is_only_team else agents[0]
        if name in taken:
            name += "_"
        names.append(name)
    return names


def _common_stem(agents: list[str]) -> str:
    stems = {stem(agent) for agent in agents}
    if len(stems) > 1:
        return ""
    return stems.pop()
