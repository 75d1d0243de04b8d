"""Recordings that are a list of steps, each a dict or a tuple such as (state, action, reward)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from magail.base.errors import InputError

from .roles import ROLES, by_role
from .values import Raw, shape_of

ADVICE = "Write each as (state, action, reward, next state, done)."
VALUE_ORDER = ("action", "reward")  # in which a tuple holds these, beside its states and flags
FLAG_ORDER = ("done", "timeout")
MOST_PARTS = 7  # of a tuple that may be a step
COMPARED_STEPS = 100  # that show whether a part is the next state


class StepColumns(NamedTuple):
    """A list of steps, turned into a list for each of their parts."""

    arrays: dict[str, list[Raw]]
    note: str  # on how the parts were told apart


def is_step_list(items: Raw) -> bool:
    """Whether it is a list or a tuple whose first item is one step."""
    return isinstance(items, list | tuple) and len(items) > 0 and is_step(items[0])


def is_step(item: Raw) -> bool:
    """Whether an item of a list is one step, and neither a bare state nor a whole episode."""
    if isinstance(item, Mapping):
        return _is_named_step(item)
    if not isinstance(item, list | tuple | np.ndarray) or not 2 <= len(item) <= MOST_PARTS:
        return False
    return len({shape_of(part) for part in item}) > 1


def columns_of(steps: Sequence[Raw], name: str) -> StepColumns:
    """The values of the steps, under names that `from_arrays` knows."""
    first = steps[0]
    if any(type(step) is not type(first) or len(step) != len(first) for step in steps):
        raise InputError(f"{name} is a list of steps that differ in their parts. Record all alike.")
    if isinstance(first, Mapping):
        arrays = {key: [step.get(key) for step in steps] for key in first}
        return StepColumns(arrays, "read it as a list of steps.")
    parts = [[step[index] for step in steps] for index in range(len(first))]
    field_names = getattr(first, "_fields", ())  # of a named tuple
    roles = [ROLES.get(field.lower()) for field in field_names]
    if "state" not in roles:
        roles = _roles_by_content(parts, name)
    arrays = {role: part for role, part in zip(roles, parts, strict=True) if role}
    listed = ", ".join(role or "unused" for role in roles)
    return StepColumns(arrays, f"read each step as ({listed}).")


def _is_named_step(item: Mapping[str, Raw]) -> bool:
    shapes = {role: shape_of(item[key]) for role, key in by_role(item, "").items()}
    if "state" not in shapes:
        return False
    if shapes.get("reward") == ():
        return True
    if len(shapes["state"]) != 1:
        return False
    # An episode whose states are single numbers has as many of everything else, or one fewer.
    (count,) = shapes["state"]
    return any(shape[:1] not in ((count,), (count - 1,)) for shape in shapes.values())


def _roles_by_content(parts: list[list[Raw]], name: str) -> list[str | None]:
    """The role of each part of the steps, or None if it is unused. The state comes first."""
    next_state_index = _next_state_index(parts)
    values = list(VALUE_ORDER)
    flags = list(FLAG_ORDER)
    roles: list[str | None] = ["state"]
    for index, part in enumerate(parts[1:], 1):
        is_flag = not values or isinstance(part[0], bool | np.bool_)
        is_info = isinstance(part[0], Mapping) and index > 1
        if index == next_state_index:
            roles.append("next_state")
        elif part[0] is None or is_info:
            roles.append(None)
        elif not is_flag:
            roles.append(values.pop(0))
        elif flags:
            roles.append(flags.pop(0))
        else:
            raise InputError(
                f"{name} is a list of steps whose part {index} has no known meaning. {ADVICE}"
            )
    for role, part in zip(roles, parts, strict=True):
        if role in FLAG_ORDER and not all(np.size(flag) == 1 and flag in (0, 1) for flag in part):
            raise InputError(f"{name} is a list of steps whose {role} is not 0 or 1. {ADVICE}")
    return roles


def _next_state_index(parts: list[list[Raw]]) -> int | None:
    """The part that mostly equals the following step's state, or else the last of its shape."""
    states = parts[0]
    state_shape = shape_of(states[0])
    alike = [index for index in range(1, len(parts)) if shape_of(parts[index][0]) == state_shape]
    for index in alike:
        pairs = zip(parts[index][:COMPARED_STEPS], states[1:], strict=False)
        matches = sum(np.array_equal(*pair) for pair in pairs)
        if 2 * matches >= min(len(states) - 1, COMPARED_STEPS):
            return index
    return max((index for index in alike if index > 1), default=None)  # part 1 is the action
