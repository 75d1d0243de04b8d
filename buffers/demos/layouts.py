"""Telling how a recording is laid out: by step, by episode and step, or as a list of either."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from magail.base.errors import InputError

from .arrays import from_arrays, from_episodes
from .demonstrations import TWO_ALIKE, Demonstrations
from .episodes import episodes_by_agent, lengths_in, split_by_lengths, without_padding
from .roles import BOUNDARIES, by_role, with_usual_names
from .step_lists import columns_of, is_step, is_step_list
from .values import Arrays, Raw, check_count, rank_of, shape_of

PAIR = ("states", "actions", "rewards")  # the parts of a pair, of which the last is optional


def from_named(
    arrays: Arrays, name: str, format: str, obs_shape: tuple[int, ...] = ()
) -> Demonstrations:
    """Read named arrays that are [steps, ...], [episodes, steps, ...] or [steps, envs, ...].

    Args:
        obs_shape: The env's, if it is known. It tells a matrix a step from an episode axis.
    """
    by_agent = episodes_by_agent(arrays, name)
    if by_agent is not None:
        tracks = [track for episode in by_agent for track in episode.values()]
        return from_episodes(tracks, name, format).noted("read each agent's steps as episodes.")
    columns = {role: arrays[key] for role, key in by_role(arrays, name).items()}
    lengths = lengths_in(arrays, name)
    if _has_episode_axis(columns, obs_shape):
        return _from_episode_axis(arrays, columns["state"], lengths, name, format)
    if lengths and len(lengths) > 1 and "state" in columns:
        episodes = split_by_lengths(with_usual_names(arrays, name), lengths)
        if episodes is not None and BOUNDARIES.isdisjoint(columns):
            return from_episodes(episodes, name, format)
    return from_arrays(arrays, name, format)


def along_episodes(arrays: Arrays, name: str, by_time: bool = False) -> list[Arrays]:
    """The episodes of arrays whose first axis counts them, or `by_time` whose second does."""
    columns = with_usual_names(arrays, name)
    columns = {key: value for key, value in columns.items() if len(shape_of(value)) > 1}
    if by_time:
        columns = {key: np.asarray(value).swapaxes(0, 1) for key, value in columns.items()}
    if len({len(value) for value in columns.values()}) > 1:
        sizes = ", ".join(f"{key} has {len(value)}" for key, value in columns.items())
        raise InputError(f"{name} has arrays of unequal length: {sizes} episodes. Record it again.")
    episodes: list[Arrays] = []
    for index in range(len(columns["state"])):
        episodes.append({key: value[index] for key, value in columns.items()})
    lengths = lengths_in(arrays, name)
    if lengths is None:
        return episodes
    return without_padding(episodes, lengths, name)


def from_list(
    items: Sequence[Raw], name: str, format: str, obs_shape: tuple[int, ...] = ()
) -> Demonstrations:
    """Read a list of states, of steps or of episodes, or a pair of all states and all actions.

    An episode may itself be a list of steps, or such a pair. `obs_shape` is as for `from_named`.
    """
    check_count(items, name)
    if not len(items):
        return from_episodes(items, name, format)
    if _is_pair(items, obs_shape):
        if shape_of(items[0])[1:] != shape_of(items[1])[1:]:
            arrays = _named_pair(items)
            demos = from_named(arrays, name, format, obs_shape)
            return demos.noted(f"read it as ({', '.join(arrays)}).")
        if isinstance(items, tuple):
            return from_episodes(items, name, TWO_ALIKE)
    if all(_is_pair(item, obs_shape) for item in items):
        pairs = [_named_pair(item) for item in items]
        demos = from_episodes(pairs, name, format)
        return demos.noted(f"read each episode as ({', '.join(pairs[0])}).")
    if is_step(items[0]):
        steps = columns_of(items, name)
        demos = from_arrays(steps.arrays, name, format)
        return dataclasses.replace(demos, format="list of steps").noted(steps.note)
    if not isinstance(items[0], Mapping) and len(shape_of(items)) < 3:
        return from_arrays({"state": items}, name, format)
    return _from_episode_list(items, name, format)


def _has_episode_axis(columns: Arrays, obs_shape: tuple[int, ...]) -> bool:
    """Whether arrays by role have an axis of episodes or envs beside that of steps."""
    state = columns.get("state")
    shape = shape_of(state)
    if len(shape) < 3 or shape[1] == 1:  # the second is a vector env of one
        return False
    if len(shape) > 3:
        return True
    is_list = rank_of(state) in (None, 1)
    if is_list and len({shape_of(episode) for episode in columns["state"]}) > 1:
        return True
    if len(obs_shape) > 1 and shape[1:] == obs_shape:
        return False
    steps = shape[1]
    others = [shape_of(columns[role]) for role in columns if role not in ("state", "next_state")]
    return all(len(other) > 1 and other[1] in (steps, steps - 1) for other in others if other)


def _from_episode_axis(
    arrays: Arrays, state: Raw, lengths: list[int] | None, name: str, format: str
) -> Demonstrations:
    check_count(state, name)
    first_axis, second_axis = shape_of(state)[:2]
    by_time = _is_time_major(state)
    if lengths is not None and first_axis != second_axis:
        by_time = len(lengths) == second_axis and (rank_of(state) or 0) > 2
    demos = from_episodes(along_episodes(arrays, name, by_time), name, format)
    if by_time:
        demos = demos.noted("read its arrays as [steps, envs, values].")
    if lengths is not None and len(demos.lengths) < len(lengths):
        demos = demos.noted("passed over the episodes whose lengths leave no step.")
    return demos


def _is_time_major(state: Raw) -> bool:
    """As a vector env gives it: the first axis is the longer, and states change less along it."""
    if rank_of(state) != 3 or len(state) <= state.shape[1]:
        return False
    sample = np.asarray(state[:1000], float)
    change_along_first = np.median(np.abs(np.diff(sample, axis=0)))
    change_along_second = np.median(np.abs(np.diff(sample, axis=1)))
    return bool(change_along_first < change_along_second / 2)


def _is_pair(parts: Raw, obs_shape: tuple[int, ...]) -> bool:
    """Whether it could be the states of many steps, their actions, and perhaps their rewards."""
    if not isinstance(parts, list | tuple) or len(parts) not in (2, 3):
        return False
    states, *others = map(shape_of, parts)
    if len(states) < 2 or states[0] < 2 or states == obs_shape or not all(others):
        return False
    if is_step_list(parts[0]):
        return False
    if len(others) == 2 and len(others[1]) >= len(states):  # rewards have fewer axes than states
        return False
    return all(shape[0] in (states[0], states[0] - 1) for shape in others)


def _named_pair(parts: Sequence[Raw]) -> dict[str, Raw]:
    return dict(zip(PAIR, parts, strict=False))


def _from_episode_list(items: Sequence[Raw], name: str, format: str) -> Demonstrations:
    episodes = list(items)
    note = ""
    for index, item in enumerate(items):
        if is_step_list(item):
            steps = columns_of(item, name)
            episodes[index] = steps.arrays
            if index == 0:
                note = steps.note
    lengths = _own_lengths(episodes, name)
    if len(lengths) == len(episodes):
        named: list[Arrays] = [with_usual_names(episode, name) for episode in episodes]
        episodes = without_padding(named, lengths, name)
    if format == "pickle":
        format = "episode pickle"
    demos = from_episodes(episodes, name, format)
    if note:
        return demos.noted(note)
    return demos


def _own_lengths(episodes: Sequence[Raw], name: str) -> list[int]:
    """The lengths of those episodes that state their own."""
    lengths = []
    for episode in episodes:
        if isinstance(episode, Mapping):
            stated = lengths_in(episode, name) or []
            if len(stated) == 1:
                lengths.append(stated[0])
    return lengths
