"""Which columns of flat demonstrations are which entry of an env's Dict observations."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from magail.base.errors import InputError, in_env
from magail.envs.gym.spaces import flatten
from magail.envs.protocol import ObsPart
from magail.envs.source import EnvSource

from ..demos.demonstrations import Demonstrations
from .columns import key_of

RESETS = 32  # that show where an episode may begin
MARGIN = 0.25  # of a column's range over those, by which a first state may lie outside it
MOST_MISFITS = 0.1  # the share of columns that may lie farther out


def in_env_order(demos: Demonstrations, env: EnvSource) -> Demonstrations:
    """Flat states with their entries in the order of the env's space.

    Gymnasium flattens in the order of the space, which it sorts. Others, such as dm_control, go by
    the order of the env's own dicts. Where the two differ, a table's headings decide, or else the
    order in which the episodes' first states are like the env's. If neither tells, the data is
    refused.
    """
    parts = env.spec.obs_parts
    is_ours = demos.format.startswith("magail")
    if len(parts) < 2 or demos.layout or is_ours or demos.width != env.spec.state_dim:
        return demos
    named = _columns_by_heading(demos, parts)
    if named is not None:
        return _reordered(demos, named, "matched its columns to the env's entries by their names.")
    with env.plain() as plain, in_env(env.name):
        first = plain.reset(seed=0)[0]
        keys = list(_keys(first))
        positions = {key: position for position, key in enumerate(keys)}
        own = sorted(parts, key=lambda part: positions.get(part.key, 0))
        if tuple(own) == parts:
            return demos
        starts = np.stack([flatten(parts, plain.reset(seed=seed)[0]) for seed in range(RESETS)])
    columns = _columns_if_ordered(own, parts)
    firsts = demos.state[demos.time == 0].numpy()
    as_space = _misfits(firsts, starts)
    as_own = _misfits(firsts[:, columns], starts)
    better, worse = sorted((as_space, as_own))
    if better <= MOST_MISFITS * demos.width and worse >= 2 * better + 0.5:
        if as_space < as_own:
            return demos
        note = (
            f"read its columns as {_listed(own)}, as only so do its episodes begin like the env's."
        )
        return _reordered(demos, columns, note)
    raise InputError(
        f"{demos.name} has flat states, which may hold the entries of {env.name} as "
        f"{_listed(list(parts))} or as {_listed(own)}, and its first states do not tell which. "
        "Save the states as a dict with those keys, or name a table's columns after them."
    )


def _width(part: ObsPart) -> int:
    return part.classes or math.prod(part.shape)


def _listed(parts: list[ObsPart]) -> str:
    return f"({', '.join('/'.join(part.key) for part in parts)})"


def _keys(observation: object, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if not isinstance(observation, Mapping):
        yield above
        return
    for key, value in observation.items():
        yield from _keys(value, (*above, key))


def _columns_if_ordered(order: list[ObsPart], parts: tuple[ObsPart, ...]) -> list[int]:
    """For each of the env's columns, its place in a state whose entries have that `order`."""
    places = {}
    start = 0
    for part in order:
        places[part] = range(start, start + _width(part))
        start += _width(part)
    return [column for part in parts for column in places[part]]


def _columns_by_heading(demos: Demonstrations, parts: tuple[ObsPart, ...]) -> list[int] | None:
    """The same, where headings such as `height` and `obs.velocity_3` name every entry."""
    keys = [key_of(heading.name) for heading in demos.headings.get("state", ())]
    columns = []
    for part in parts:
        entry = re.escape(key_of("_".join(part.key)))
        pattern = re.compile(rf"((obs|observations?|states?)_)?{entry}(_?\d+|_[wxyz])*")
        own = [column for column, key in enumerate(keys) if pattern.fullmatch(key)]
        if len(own) != _width(part):
            return None
        columns += own
    if len(set(columns)) != len(keys):
        return None
    return columns


def _misfits(firsts: np.ndarray, starts: np.ndarray) -> float:
    """The mean number of a first state's columns that lie where the env's never begin."""
    low = starts.min(axis=0)
    high = starts.max(axis=0)
    margin = MARGIN * (high - low) + 1e-3 * (1 + np.abs(high))
    return float(((firsts < low - margin) | (firsts > high + margin)).sum(axis=1).mean())


def _reordered(demos: Demonstrations, columns: list[int], note: str) -> Demonstrations:
    if columns == sorted(columns):
        return demos
    index = torch.tensor(columns)
    headings = {role: tuple(own[i] for i in columns) for role, own in demos.headings.items()}
    demos = dataclasses.replace(demos, headings=headings)
    return demos.noted(note, state=demos.state[:, index], next_state=demos.next_state[:, index])
