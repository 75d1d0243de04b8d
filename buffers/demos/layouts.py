"""Recordings that are not one array a role with a row a step: episode axes, and lists of steps."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from magail.base.errors import InputError

from .arrays import ROLES, by_role, check_count, from_arrays, from_episodes, shape_of
from .demonstrations import TWO_ALIKE, Demonstrations
from .episodes import (
    Arrays,
    episodes_by_agent,
    lengths_in,
    split_by_lengths,
    with_usual_names,
    without_padding,
)

USUAL = "Write each as (state, action, reward, next state, done)."
PAIR = ("states", "actions", "rewards")
USUAL_ORDER = ("action", "reward")  # of what a step holds beside its states and its flags


def from_named(
    arrays: Arrays, name: str, format: str, obs_shape: tuple[int, ...] = ()
) -> Demonstrations:
    """Arrays by step, or by episode and then by step. `obs_shape` is the env's, if known."""
    by_agent = episodes_by_agent(arrays, name)
    if by_agent is not None:
        tracks = [track for episode in by_agent for track in episode.values()]
        return from_episodes(tracks, name, format).mended("read each agent's steps as episodes.")
    columns = {role: arrays[key] for role, key in by_role(arrays, name).items()}
    shapes = {role: shape_of(value) for role, value in columns.items()}
    lengths = lengths_in(arrays, name)
    if not _has_episode_axis(shapes, columns.get("state"), obs_shape):
        episodes = None
        if lengths and len(lengths) > 1 and "state" in columns:
            episodes = split_by_lengths(with_usual_names(arrays, name), lengths)
        if episodes is None or {"start", "episode", "timeout"} & columns.keys():
            return from_arrays(arrays, name, format)
        return from_episodes(episodes, name, format)
    check_count(columns["state"], name)
    first, second = shapes["state"][:2]
    by_time = _is_time_major(columns["state"])
    if lengths is not None and first != second:
        by_time = len(lengths) == second and getattr(columns["state"], "ndim", 0) > 2
    demos = from_episodes(along_episodes(arrays, name, by_time), name, format)
    if by_time:
        demos = demos.mended("read its arrays as [steps, envs, values].")
    if lengths is not None and len(demos.lengths) < len(lengths):
        demos = demos.mended("passed over the episodes whose lengths leave no step.")
    return demos


def along_episodes(arrays: Arrays, name: str, by_time: bool = False) -> list[Arrays]:
    """The episodes of arrays whose first axis counts them, or `by_time` whose second does."""
    columns = with_usual_names(arrays, name)
    columns = {key: value for key, value in columns.items() if len(shape_of(value)) > 1}
    if by_time:
        columns = {key: np.asarray(value).swapaxes(0, 1) for key, value in columns.items()}
    if len({len(value) for value in columns.values()}) > 1:
        sizes = ", ".join(f"{key} has {len(value)}" for key, value in columns.items())
        raise InputError(f"{name} has arrays of unequal length: {sizes} episodes. Record it again.")
    indices = range(len(columns["state"]))
    episodes: list[Arrays] = [{key: v[index] for key, v in columns.items()} for index in indices]
    lengths = lengths_in(arrays, name)
    if lengths is None:
        return episodes
    return without_padding(episodes, lengths, name)


def _has_episode_axis(
    shapes: Mapping[str, tuple[int, ...]], state: Any, obs_shape: tuple[int, ...]
) -> bool:
    shape = shapes.get("state", ())
    if len(shape) < 3 or shape[1] == 1:  # that is a vector env of one
        return False
    if getattr(state, "ndim", 1) == 1 and len({shape_of(episode) for episode in state}) > 1:
        return True
    if len(shape) > 3 or (len(obs_shape) > 1 and shape[1:] == obs_shape):
        return len(shape) > 3
    others = [other for role, other in shapes.items() if role not in ("state", "next_state")]
    return all(len(other) > 1 and other[1] in (shape[1], shape[1] - 1) for other in others if other)


def _is_time_major(state: Any) -> bool:
    """As a vector env gives it: the first axis is the longer, and states change less along it."""
    if getattr(state, "ndim", 0) != 3 or len(state) <= state.shape[1]:
        return False
    some = np.asarray(state[:1000], float)
    along, across = (np.median(np.abs(np.diff(some, axis=axis))) for axis in (0, 1))
    return bool(along < across / 2)


def from_list(
    items: Sequence[Any], name: str, format: str, obs_shape: tuple[int, ...] = ()
) -> Demonstrations:
    """States, steps or episodes, one after another, or a pair of all states and all actions.

    An episode may be a list of steps, or such a pair.
    """
    check_count(items, name)
    if _is_pair(items, obs_shape):
        if shape_of(items[0])[1:] != shape_of(items[1])[1:]:
            demos = from_named(dict(zip(PAIR, items, strict=False)), name, format, obs_shape)
            return demos.mended(f"read it as ({', '.join(PAIR[: len(items)])}).")
        if isinstance(items, tuple):
            return from_episodes(items, name, TWO_ALIKE)
    if len(items) and all(_is_pair(item, obs_shape) for item in items):
        pairs = [dict(zip(PAIR, item, strict=False)) for item in items]
        note = f"read each episode as ({', '.join(pairs[0])})."
        return from_episodes(pairs, name, format).mended(note)
    if len(items) and _is_step(items):
        return _from_steps(items, name, format)
    if len(items) and not isinstance(items[0], Mapping) and len(shape_of(items)) < 3:
        return from_arrays({"state": items}, name, format)
    listed = [isinstance(one, list | tuple) and len(one) > 0 and _is_step(one) for one in items]
    episodes = [
        _columns_of(one, name)[0] if steps else one
        for one, steps in zip(items, listed, strict=True)
    ]
    stated = [lengths_in(one, name) if isinstance(one, Mapping) else None for one in episodes]
    lengths = [own[0] for own in stated if own is not None and len(own) == 1]
    if lengths and len(lengths) == len(episodes):
        episodes = without_padding([with_usual_names(e, name) for e in episodes], lengths, name)
    demos = from_episodes(episodes, name, "episode pickle" if format == "pickle" else format)
    return demos.mended(_columns_of(items[0], name)[1]) if listed[0] else demos


def _is_pair(parts: Any, obs_shape: tuple[int, ...]) -> bool:
    """Whether it could be the states of many steps, their actions, and perhaps their rewards."""
    if not isinstance(parts, list | tuple) or len(parts) not in (2, 3):
        return False
    states, *others = map(shape_of, parts)
    if len(states) < 2 or states[0] < 2 or states == obs_shape or not all(others):
        return False
    if isinstance(parts[0], list | tuple) and _is_step(parts[0]):
        return False
    if len(others) == 2 and len(others[1]) >= len(states):
        return False
    return all(shape[0] in (states[0], states[0] - 1) for shape in others)


def _is_step(items: Sequence[Any]) -> bool:
    first = items[0]
    if isinstance(first, Mapping):
        shapes = {role: shape_of(first[key]) for role, key in by_role(first, "").items()}
        if shapes.get("reward") == () and "state" in shapes:
            return True
        if len(state := shapes.get("state", ())) != 1:
            return False
        # An episode of single numbers has as many of everything else.
        return any(shape[:1] not in (state, (state[0] - 1,)) for shape in shapes.values())
    if not isinstance(first, list | tuple | np.ndarray) or not 2 <= len(first) <= 7:
        return False
    return len({shape_of(part) for part in first}) > 1


def _from_steps(steps: Sequence[Any], name: str, format: str) -> Demonstrations:
    columns, note = _columns_of(steps, name)
    return dataclasses.replace(from_arrays(columns, name, format), format="list of steps").mended(
        note
    )


def _columns_of(steps: Sequence[Any], name: str) -> tuple[dict[str, list[Any]], str]:
    """The steps' values by role, and a note on how they were told apart."""
    first = steps[0]
    if any(type(step) is not type(first) or len(step) != len(first) for step in steps):
        raise InputError(f"{name} is a list of steps that differ in their parts. Record all alike.")
    if isinstance(first, Mapping):
        return {
            key: [step.get(key) for step in steps] for key in first
        }, "read it as a list of steps."
    parts = [[step[index] for step in steps] for index in range(len(first))]
    named = [ROLES.get(field.lower()) for field in getattr(first, "_fields", ())]
    roles = named if "state" in named else _roles(parts, name)
    columns = {role: part for role, part in zip(roles, parts, strict=True) if role}
    return columns, f"read each step as ({', '.join(role or 'unused' for role in roles)})."


def _roles(parts: list[list[Any]], name: str) -> list[str | None]:
    """The state comes first. The next state is known by following it, and a flag by its values."""

    def follows(part: list[Any]) -> bool:
        pairs = zip(part[:100], parts[0][1:], strict=False)
        return 2 * sum(np.array_equal(*pair) for pair in pairs) >= min(len(part) - 1, 100)

    alike = [i for i, part in enumerate(parts) if i and shape_of(part[0]) == shape_of(parts[0][0])]
    following = next(
        (i for i in alike if follows(parts[i])), max((i for i in alike if i > 1), default=0)
    )
    roles: list[str | None] = ["state"]
    values, flags = list(USUAL_ORDER), ["done", "timeout"]
    for index, part in enumerate(parts[1:], 1):
        is_flag = not values or isinstance(part[0], bool | np.bool_)
        if index == following:
            roles.append("next_state")
        elif part[0] is None or (isinstance(part[0], Mapping) and index > 1):
            roles.append(None)
        elif left := flags if is_flag else values:
            roles.append(left.pop(0))
        else:
            raise InputError(
                f"{name} is a list of steps whose part {index} has no known meaning. {USUAL}"
            )
    for role, part in zip(roles, parts, strict=True):
        if role in ("done", "timeout") and not all(np.size(x) == 1 and x in (0, 1) for x in part):
            raise InputError(f"{name} is a list of steps whose {role} is not 0 or 1. {USUAL}")
    return roles
