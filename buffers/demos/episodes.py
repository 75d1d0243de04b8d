"""What arrays say of their own episodes: the `lengths` of each, and the `agent` of each row."""

from collections.abc import Mapping

import numpy as np

from magail.base.errors import InputError

from .roles import spelled_plainly, with_usual_names
from .values import Arrays, Raw, check_count, shape_of

LENGTH_KEYS = {
    "lengths",
    "length",
    "lens",
    "episode_lengths",
    "episode_lens",
    "ep_lengths",
    "ep_lens",
    "traj_lengths",
    "traj_lens",
    "trajectory_lengths",
    "seq_lens",
}
AGENT_KEYS = {"agent", "agents", "agent_id", "agent_ids"}


def _first_of(arrays: Arrays, keys: set[str]) -> Raw:
    """The first value under one of those keys, or None."""
    return next((arrays[key] for key in arrays if spelled_plainly(key) in keys), None)


def lengths_in(arrays: Arrays, name: str) -> list[int] | None:
    """The episodes' lengths, if the arrays state whole numbers under such a name."""
    value = _first_of(arrays, LENGTH_KEYS)
    if value is None:
        return None
    check_count(value, f"{name}: lengths")
    try:
        lengths = np.asarray(value, float).ravel()
    except (TypeError, ValueError, OverflowError):
        return None
    if not (np.isfinite(lengths) & (lengths >= 0) & (lengths == lengths.round())).all():
        return None
    return [int(length) for length in lengths]


def _rows(value: Raw) -> int:
    if isinstance(value, Mapping):
        return _rows(next(iter(value.values()), ()))
    shape = shape_of(value)
    if not shape:
        return 0
    return shape[0]


def _cut(value: Raw, rows: slice | np.ndarray) -> Raw:
    """Some rows of an array or a list, or of each entry of Dict observations."""
    if isinstance(value, Mapping):
        return {key: _cut(entry, rows) for key, entry in value.items()}
    if isinstance(value, list | tuple) and not isinstance(rows, slice):
        return [value[row] for row in rows]
    if not shape_of(value):
        return value
    return value[rows]


def without_padding(episodes: list[Arrays], lengths: list[int], name: str) -> list[Arrays]:
    """Each episode, under the usual names, cut to its length. Those without a step are left out.

    Where the states have a row more than the rest, a length counts steps, unless one is too large
    for that.
    """
    if len(lengths) != len(episodes):
        raise InputError(
            f"{name} has {len(episodes)} episodes, but {len(lengths)} lengths. Record it again."
        )
    rows = [_rows(episode.get("state")) for episode in episodes]
    spare = [count - length for count, length in zip(rows, lengths, strict=True)]
    if min(spare) < 0:
        index = spare.index(min(spare))
        raise InputError(
            f"{name} gives episode {index} the length {lengths[index]}, but it has only "
            f"{rows[index]} rows. Mend its lengths."
        )
    if len(set(rows)) > 1 and set(spare) == {1}:  # not padded: each has its last state
        return episodes
    kept: list[Arrays] = []
    for episode, count, length in zip(episodes, rows, lengths, strict=True):
        has_last_state = count - 1 in map(_rows, episode.values())
        states = length + int(has_last_state and min(spare) > 0)
        if states > 1 or (states and "next_state" in episode):
            padding = count - states
            cut = {
                key: _cut(value, slice(_rows(value) - padding)) for key, value in episode.items()
            }
            kept.append(cut)
    return kept


def split_by_lengths(arrays: Arrays, lengths: list[int]) -> list[Arrays] | None:
    """The episodes of arrays that hold them end to end, or None if the lengths are not of these."""
    episodes: list[dict[str, Raw]] = [{} for _ in lengths]
    for key, value in arrays.items():
        extra, rest = divmod(_rows(value) - sum(lengths), len(lengths))
        if rest or abs(extra) > 1 or min(lengths) + extra < 1:
            return None
        bounds = np.cumsum([0, *(length + extra for length in lengths)])
        for index, episode in enumerate(episodes):
            episode[key] = _cut(value, slice(bounds[index], bounds[index + 1]))
    return list(episodes)


def episodes_by_agent(arrays: Arrays, name: str) -> list[dict[str, Arrays]] | None:
    """Arrays with a row for each agent and step, as episodes by agent. None if they name none."""
    agents = _first_of(arrays, AGENT_KEYS)
    if agents is None:
        return None
    columns = with_usual_names(arrays, name)
    count = _rows(columns.get("state"))
    if len(shape_of(columns.get("state"))) > 2 or shape_of(agents) not in ((count,), (count, 1)):
        return None
    if any(_rows(value) != count for value in columns.values()):
        return None
    episodes = columns.pop("episode", [0] * count)
    rows: dict[str, dict[str, list[int]]] = {}
    for row, (episode, agent) in enumerate(zip(episodes, agents, strict=True)):
        by_agent = rows.setdefault(_label(episode), {})
        by_agent.setdefault(_label(agent), []).append(row)
    return [
        {agent: _cut(columns, np.array(own)) for agent, own in by_agent.items()}
        for by_agent in rows.values()
    ]


def _label(value: Raw) -> str:
    """A name or a number as text, so that 1, 1.0 and b"1" are one agent."""
    value = np.ravel(np.asarray(value, object))[0]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).removesuffix(".0")
