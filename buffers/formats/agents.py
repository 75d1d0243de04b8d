"""Recordings of several agents, as people keep them, and as `collect` writes them."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from magail.base import storage
from magail.base.errors import InputError

from ..demos.arrays import from_arrays
from ..demos.demonstrations import Track
from ..demos.roles import ROLES, by_role, has_role, with_usual_names
from ..demos.values import Arrays, Raw, check_count, shape_of


@dataclass(frozen=True)
class TeamDemonstrations:
    """The episodes of several agents, as `collect` records them."""

    episodes: list[dict[str, dict[str, np.ndarray]]]  # by agent: obs, acts, rews and how it ended
    env_id: str = ""

    @property
    def return_mean(self) -> float:
        """The mean return of one agent in one episode."""
        return fmean(own["rews"].sum() for episode in self.episodes for own in episode.values())

    def save(self, path: Path | str) -> None:
        """As a pickle if the name ends in .pkl, and else with `torch.save`."""
        path = Path(path)
        content = {"episodes": self.episodes, "env_id": self.env_id}
        if path.suffix.lower() == ".pkl":
            stamped = storage.stamp(storage.TEAM_DEMONSTRATIONS) | content
            storage.write_atomically(path, pickle.dumps(stamped))
            return
        episodes = [
            {agent: _as_tensors(arrays) for agent, arrays in episode.items()}
            for episode in self.episodes
        ]
        storage.save(path, storage.TEAM_DEMONSTRATIONS, content | {"episodes": episodes})


def _as_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {key: torch.tensor(array) for key, array in arrays.items()}


def episodes_in(content: Raw, name: str) -> Sequence[Raw]:
    """What a file holds, as a list. One episode may stand alone."""
    if isinstance(content, TeamDemonstrations):
        return content.episodes
    if isinstance(content, Mapping) and str(content.get("format")) == storage.TEAM_DEMONSTRATIONS:
        storage.check_version(name, storage.TEAM_DEMONSTRATIONS, content.get("version"))
        content = content.get("episodes")
    if isinstance(content, np.ndarray) and content.dtype.hasobject and content.ndim == 1:
        content = list(content)
    if isinstance(content, list | tuple):
        return content
    return [content]


def names_agents(episode: Raw, entries: Sequence[str] = ()) -> bool:
    """Whether an episode is a dict by agent, or has observations that are.

    Args:
        entries: The keys of the env's Dict observations, which name no agents.
    """
    if not (isinstance(episode, Mapping) and len(episode)):
        return False
    if not any(map(has_role, episode)):
        return True
    obs = episode.get(by_role(episode, "").get("state", ""))
    if isinstance(obs, list | tuple) and len(obs):
        obs = obs[0]
    return isinstance(obs, Mapping) and set(entries).isdisjoint(map(str, obs))


def has_agent_axis(episode: Raw, count: int) -> bool:
    """Whether its observations are [agents, steps, values] or [steps, agents, values]."""
    if not isinstance(episode, Mapping):
        return False
    shape = shape_of(with_usual_names(episode, "").get("state"))
    return len(shape) == 3 and count in shape[:2]


def along_agents(episode: Arrays, agents: Sequence[str], where: str) -> dict[str, Raw]:
    """An episode by agent, from one that `has_agent_axis` in the order of `agents`.

    Lists by agent, as in Song et al.'s code, may differ in width. A reward or a flag that lacks the
    axis is every agent's.
    """
    if not has_agent_axis(episode, len(agents)):
        raise InputError(f"{where} does not hold {len(agents)} agents, as episode 0 does.")
    columns = with_usual_names(episode, where)
    axis = _agent_axis(columns, len(agents), where)
    by_agent: dict[str, Raw] = {agent: {} for agent in agents}
    for key, value in columns.items():
        check_count(value, where)
        shape = shape_of(value)
        is_shared = len(shape) < 2 or shape[axis] != len(agents)
        for index, agent in enumerate(agents):
            if is_shared:
                by_agent[agent][key] = value
            elif axis == 0:
                by_agent[agent][key] = value[index]
            elif isinstance(value, list | tuple) or value.ndim == 1:
                with storage.reading(where, "steps by agent"):
                    by_agent[agent][key] = [step[index] for step in value]
            else:
                by_agent[agent][key] = value[:, index]
    return by_agent


def _agent_axis(columns: Arrays, count: int, where: str) -> int:
    """Which of the first two axes is as long as there are agents, in states and in actions."""
    shapes = [shape_of(columns[key]) for key in ("state", "action") if key in columns]
    axes = []
    for axis in (0, 1):
        if all(len(shape) > axis and shape[axis] == count for shape in shapes):
            axes.append(axis)
    if len(axes) != 1:
        raise InputError(
            f"{where} has observations of the shape {shape_of(columns['state'])}, and it is not "
            f"clear which axis of its arrays counts the {count} agents. Save each episode as "
            "a dict by agent."
        )
    return axes[0]


def read_tracks(
    episodes: Sequence[Raw], name: str, entries: Sequence[str] = ()
) -> tuple[list[Track], list[str]]:
    """Each agent's steps in episodes by agent, and notes. `entries` are as for `names_agents`."""
    check_count(episodes, name)
    tracks = []
    too_short = 0
    for index, episode in enumerate(episodes):
        if not names_agents(episode, entries):
            raise InputError(f"{name}, episode {index}, is not a dict by agent, as episode 0 is.")
        for agent, arrays in _by_agent(episode, f"{name}, episode {index}"):
            where = f"{name}, episode {index}, agent {agent}"
            if _is_too_short(arrays, where):
                too_short += 1
            else:
                tracks.append(Track(index, agent, from_arrays(arrays, where, "episodes by agent")))
    if not tracks:
        raise InputError(
            f"{name} holds no pair of successive observations. Record longer episodes."
        )
    if too_short:
        return tracks, [f"{name}: passed over {too_short} agents that were there for one step."]
    return tracks, []


def _is_too_short(arrays: Arrays, where: str) -> bool:
    """Whether an agent has observations, but too few for a pair."""
    keys = by_role(arrays, where)
    if "state" not in keys or "next_state" in keys:
        return False
    return shape_of(arrays[keys["state"]])[:1] in ((0,), (1,))


def _by_agent(episode: Arrays, where: str) -> Iterator[tuple[str, Arrays]]:
    """From `{agent: {obs: ...}}`, `{obs: {agent: ...}}` or `{obs: [{agent: ...}, ...]}`."""
    if not any(map(has_role, episode)):
        for agent, own in episode.items():
            if not isinstance(own, Mapping):
                own = {"obs": own}
            yield str(agent), own
        return
    keys = by_role(episode, where)
    columns = {key: _column_by_agent(episode[key]) for key in keys.values()}
    obs_key = keys["state"]
    all_obs = episode[obs_key]
    for agent in columns[obs_key]:
        arrays = {key: column[agent] for key, column in columns.items() if agent in column}
        steps = len(arrays[obs_key]) - 1
        is_newcomer = isinstance(all_obs, list | tuple) and agent not in all_obs[0]
        for key, values in arrays.items():
            # A step's dicts also hold a newcomer's reward and flags, from before it has acted.
            is_outcome = ROLES.get(key.lower()) in ("reward", "done", "timeout")
            if is_newcomer and is_outcome and len(values) > steps:
                arrays[key] = values[1:]
        yield str(agent), arrays


def _column_by_agent(column: Raw) -> Arrays:
    """Each agent's values, from a dict by agent or from a list of such a dict for each step."""
    if isinstance(column, Mapping):
        return column
    if not isinstance(column, list | tuple):
        return {}
    by_agent: dict[str, list[Raw]] = {}
    for step in column:
        if isinstance(step, Mapping):
            for agent, value in step.items():
                by_agent.setdefault(agent, []).append(value)
    return by_agent
