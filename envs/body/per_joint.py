"""The keys of a body config that give each joint a value, by patterns of the joints' names."""

import contextlib
import fnmatch
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from magail.base.errors import InputError, suggest
from magail.base.text import as_typed

KEYS = ("stiffness", "damping", "torque", "armature", "speed", "pose")


def read_patterns(given: object, key: str, path: Path) -> dict[str, float]:
    """What the config at `path` has under `key`, in its order. A lone number is for every joint."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        return {"*": read_number(given, key, path)}
    return {as_typed(pattern): read_number(value, key, path) for pattern, value in given.items()}


def read_number(value: object, key: str, path: Path) -> float:
    """A finite number, which must be above 0 unless it is an angle of `pose`."""
    least = -math.inf if key == "pose" else 0
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            if least < float(value) < math.inf:
                return float(value)
    wanted = "a number" if least else "a number above 0"
    raise InputError(f"{path}: {key} must be {wanted}, but got {value!r}.")


def overridden(
    values: np.ndarray, joints: Sequence[str], patterns: Mapping[str, float], key: str, body: str
) -> np.ndarray:
    """`values` [joints], with those that the `patterns` under `key` set. A later pattern wins."""
    for pattern, value in patterns.items():
        # A name may itself have brackets, and then it stands for that joint alone.
        matches = [joint == pattern for joint in joints]
        if not any(matches):
            matches = [fnmatch.fnmatchcase(joint, pattern) for joint in joints]
        if not any(matches):
            raise InputError(
                f"{key} names {pattern}, but {body} has no such driven joint."
                f"{suggest(pattern, joints)}"
            )
        values = np.where(matches, value, values)
    return values
