"""Telling whose steps are which in a recording of several agents, for a PettingZoo env."""

import dataclasses
from collections.abc import Mapping, Sequence

from magail.base import storage
from magail.base.spans import refuse_span
from magail.buffers.demos.demonstrations import Demonstrations, Track
from magail.buffers.demos.episodes import episodes_by_agent
from magail.buffers.demos.layouts import along_episodes
from magail.buffers.demos.roles import with_usual_names
from magail.buffers.demos.values import Arrays, Raw, check_count, shape_of
from magail.buffers.formats import agents, steps
from magail.buffers.formats.demos import from_object, is_table, load_container, read_demonstrations
from magail.buffers.formats.detect import Source, path_of
from magail.buffers.formats.table import read_table
from magail.envs.teams.source import TeamSource


def tracks_in(
    source: Source, name: str, env: TeamSource, legacy: bool = False
) -> tuple[list[Track], list[str]]:
    """Each agent's steps in each episode of a path or of data in memory, and notes.

    `legacy` is as in `JointMapping`.
    """
    path = path_of(source)
    if path is None:
        return _tracks_of(source, name, "arrays", env)
    refuse_span(source, "a recording of several agents. Leave the span out")
    if path.is_dir():
        return [Track(0, "", read_demonstrations(path))], []
    container = load_container(path)
    if container is not None:
        return _tracks_of(container.content, name, container.format, env)
    if not is_table(path):
        return [Track(0, "", read_demonstrations(path))], []
    table = read_table(path)
    if legacy or not steps.has_agents(table):
        return [Track(0, "", steps.demonstrations(table, legacy))], []
    tracks, notes = steps.agent_tracks(table)
    return _with_env_names(tracks, env), notes


def _tracks_of(
    content: Raw, name: str, format: str, env: TeamSource
) -> tuple[list[Track], list[str]]:
    """The same, from the contents of a container or from data in memory."""
    if isinstance(content, Demonstrations):
        return [Track(0, "", content)], []
    if len(getattr(content, "shape", ())) > 2:
        content = {"obs": content}
    episodes = agents.episodes_in(content, name)
    parts = [part for team in env.roster for part in team.spec.obs_parts]
    entries = [part.key[0] for part in parts if part.key]
    if len(episodes) and agents.names_agents(episodes[0], entries):
        return agents.read_tracks(episodes, name, entries)
    notes = []
    by_agent = None
    if isinstance(content, Mapping):
        by_agent = episodes_by_agent(content, name)
    if by_agent is None and all(len(part.shape) < 2 for part in parts):
        by_agent = _along_agent_axis(episodes, name, env)
        if by_agent:
            notes.append(f"{name}: took its agents to be {', '.join(list(by_agent[0])[:12])}.")
    if by_agent:
        tracks, more = agents.read_tracks(by_agent, name, entries)
        return _with_env_names(tracks, env), notes + more
    if len(episodes) > 1 and all(isinstance(one, dict) for one in episodes):
        tracks = [
            Track(index, "", from_object(episode, f"{name}, track {index}", format))
            for index, episode in enumerate(episodes)
        ]
        return tracks, []
    return [Track(0, "", from_object(content, name, format))], []


def _along_agent_axis(
    episodes: Sequence[Raw], name: str, env: TeamSource
) -> list[dict[str, Arrays]] | None:
    """Episodes by agent, if an axis of their arrays counts the env's agents."""
    if not len(episodes) or not isinstance(episodes[0], Mapping):
        return None
    states = with_usual_names(episodes[0], name).get("state")
    shape = shape_of(states)
    if len(shape) < 3:
        return None
    check_count(states, name)
    if len(shape) == 4 and len(episodes) == 1:
        with storage.reading(name, "arrays by episode and agent"):
            episodes = along_episodes(episodes[0], name)
    listed = _listed_agents(env)
    if not len(episodes) or not agents.has_agent_axis(episodes[0], len(listed)):
        return None
    return [
        agents.along_agents(episode, listed, f"{name}, episode {index}")
        for index, episode in enumerate(episodes)
    ]


def _listed_agents(env: TeamSource) -> list[str]:
    with env.opened() as parallel:
        return [str(agent) for agent in getattr(parallel, "possible_agents", None) or ()]


def _with_env_names(tracks: list[Track], env: TeamSource) -> list[Track]:
    """Agents that are numbered from 0 or 1, or spelled in another case, get the env's names."""
    listed = _listed_agents(env)
    found = {track.agent for track in tracks}
    if found <= set(listed):
        return tracks
    names = {agent.casefold(): agent for agent in listed}
    for first in (0, 1):
        numbered = {str(number): agent for number, agent in enumerate(listed, first)}
        if found == numbered.keys():
            names = numbered
    return [
        dataclasses.replace(track, agent=names.get(track.agent.casefold(), track.agent))
        for track in tracks
    ]
