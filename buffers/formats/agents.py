"""Recordings of several agents, as people keep them, and as `collect` writes them."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from magail.base import storage
from magail.base.errors import InputError

from ..demos.arrays import ROLES, SHORT_NAMES, by_role, check_count, from_arrays, shape_of
from ..demos.demonstrations import Track
from ..demos.episodes import with_usual_names


@dataclass(frozen=True)
class TeamDemonstrations:
    episodes: list[dict[str, dict[str, np.ndarray]]]  # by agent: obs, acts, rews and how it ended
    env_id: str = ""

    @property
    def return_mean(self) -> float:
        """Of an agent."""
        return fmean(own["rews"].sum() for episode in self.episodes for own in episode.values())

    def save(self, path: Path | str) -> None:
        """As a pickle if the name ends in .pkl, and else with `torch.save`."""
        path, content = Path(path), {"episodes": self.episodes, "env_id": self.env_id}
        if path.suffix.lower() == ".pkl":
            stamped = storage.stamp(storage.TEAM_DEMONSTRATIONS) | content
            return storage.write_atomically(path, pickle.dumps(stamped))
        content["episodes"] = [
            {agent: {k: torch.tensor(v) for k, v in own.items()} for agent, own in episode.items()}
            for episode in self.episodes
        ]
        storage.save(path, storage.TEAM_DEMONSTRATIONS, content)


def episodes_in(content: Any, name: str) -> Sequence[Any]:
    """What a file holds, as a list. One episode may stand alone."""
    if isinstance(content, TeamDemonstrations):
        return content.episodes
    if isinstance(content, Mapping) and str(content.get("format")) == storage.TEAM_DEMONSTRATIONS:
        storage.check_version(name, storage.TEAM_DEMONSTRATIONS, content.get("version"))
        content = content.get("episodes")
    if isinstance(content, np.ndarray) and content.dtype.hasobject and content.ndim == 1:
        content = list(content)
    return content if isinstance(content, list | tuple) else [content]


def _is_role(key: Any) -> bool:
    return str(key).strip().lower() in ROLES | SHORT_NAMES


def names_agents(episode: Any, entries: Sequence[str] = ()) -> bool:
    """Whether it is by agent. `entries` are the keys of the env's Dict observations, if any."""
    if not (isinstance(episode, Mapping) and len(episode)):
        return False
    if not any(map(_is_role, episode)):
        return True
    obs = episode.get(by_role(episode, "").get("state", ""))
    first = obs[0] if isinstance(obs, list | tuple) and len(obs) else obs
    return isinstance(first, Mapping) and not set(map(str, first)) & set(entries)


def has_agent_axis(episode: Any, count: int) -> bool:
    """Whether its observations are [agents, steps, values] or [steps, agents, values]."""
    if not isinstance(episode, Mapping):
        return False
    shape = shape_of(with_usual_names(episode, "").get("state"))
    return len(shape) == 3 and count in shape[:2]


def along_agents(episode: Mapping[str, Any], agents: Sequence[str], where: str) -> dict[str, Any]:
    """An episode by agent, from one that `has_agent_axis` in the order of `agents`.

    Lists by agent, as in Song et al.'s code, may differ in width. A reward or a flag that lacks the
    axis is every agent's.
    """
    if not has_agent_axis(episode, len(agents)):
        raise InputError(f"{where} does not hold {len(agents)} agents, as episode 0 does.")
    columns = with_usual_names(episode, where)
    axes = [0, 1]
    for key in columns.keys() & {"state", "action"}:
        axes = [axis for axis in axes if shape_of(columns[key])[axis:][:1] == (len(agents),)]
    if len(axes) != 1:
        raise InputError(
            f"{where} has observations of the shape {shape_of(columns['state'])}, and it is not "
            f"clear which axis of its arrays counts the {len(agents)} agents. Save each episode as "
            "a dict by agent."
        )
    by_agent: dict[str, Any] = {agent: {} for agent in agents}
    for key, value in columns.items():
        check_count(value, where)
        shape = shape_of(value)
        for index, agent in enumerate(agents):
            if len(shape) < 2 or shape[axes[0]] != len(agents):
                by_agent[agent][key] = value
            elif axes == [0]:
                by_agent[agent][key] = value[index]
            elif isinstance(value, list | tuple) or value.ndim == 1:
                with storage.reading(where, "steps by agent"):
                    by_agent[agent][key] = [step[index] for step in value]
            else:
                by_agent[agent][key] = value[:, index]
    return by_agent


def read_tracks(
    episodes: Sequence[Any], name: str, entries: Sequence[str] = ()
) -> tuple[list[Track], list[str]]:
    """Each agent's steps in episodes by agent, and notes."""
    check_count(episodes, name)
    tracks, short = [], 0
    for index, episode in enumerate(episodes):
        if not names_agents(episode, entries):
            raise InputError(f"{name}, episode {index}, is not a dict by agent, as episode 0 is.")
        for agent, arrays in _by_agent(episode, f"{name}, episode {index}"):
            where = f"{name}, episode {index}, agent {agent}"
            roles = by_role(arrays, where)
            steps = shape_of(arrays[roles["state"]])[:1] if "state" in roles else ()
            if steps in ((0,), (1,)) and "next_state" not in roles:
                short += 1
            else:
                tracks.append(Track(index, agent, from_arrays(arrays, where, "episodes by agent")))
    if not tracks:
        raise InputError(
            f"{name} holds no pair of successive observations. Record longer episodes."
        )
    if short:
        return tracks, [f"{name}: passed over {short} agents that were there for one step."]
    return tracks, []


def _by_agent(episode: Mapping[Any, Any], where: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """From `{agent: {obs: ...}}`, `{obs: {agent: ...}}` or `{obs: [{agent: ...}, ...]}`."""
    if not any(map(_is_role, episode)):
        for agent, own in episode.items():
            yield str(agent), own if isinstance(own, Mapping) else {"obs": own}
        return
    columns = {key: _of_each(episode[key]) for key in by_role(episode, where).values()}
    obs = by_role(episode, where)["state"]
    for agent in columns[obs]:
        arrays = {key: each[agent] for key, each in columns.items() if agent in each}
        # A step's dicts also hold a newcomer's reward and flags, from before it has acted.
        acted = len(arrays[obs]) - 1
        late = isinstance(episode[obs], list | tuple) and agent not in episode[obs][0]
        for key in (
            key for key in arrays if ROLES.get(key.lower()) in ("reward", "done", "timeout")
        ):
            arrays[key] = arrays[key][1:] if late and len(arrays[key]) > acted else arrays[key]
        yield str(agent), arrays


def _of_each(column: Any) -> Mapping[Any, Any]:
    if isinstance(column, Mapping):
        return column
    found: dict[Any, list[Any]] = {}
    for step in column if isinstance(column, list | tuple) else ():
        for agent, value in step.items() if isinstance(step, Mapping) else ():
            found.setdefault(agent, []).append(value)
    return found
