"""Our rules about a table's columns: what each one is, and in which order the state's go."""

import re
from collections.abc import Sequence

from ..demos.arrays import ROLES, VECTORS

COUNTERS = {"t", "time", "step", "timestep", "time_step", "frame", "index", "unnamed:", ""}
COUNTERS |= {"timestamp", "date", "datetime", "id", "pk_id", "row", "row_id", "idx"}
HEADINGS = ROLES | {"ep": "episode", "trajectory": "episode", "traj": "episode"}
HEADINGS |= {"act": "action", "a": "action"}
NUMBERED = re.compile(
    r"(\D*)(\d{1,6})(?:\D{1,2}(\d{1,6}))?([\])]?(?:\s*[(\[].*)?)"
)  # obs_2, obs[1][2] (m)


def role_of(heading: str) -> str:
    """Any name that has no other meaning is part of the state."""
    name = re.sub(r"[\s-]+", "_", re.sub(r"\(.*\)|\[.*\]", "", heading).strip().lower())
    stem = name.rstrip("0123456789").rstrip("_.")
    if stem == "unnamed:" or (name in COUNTERS and not (name and re.search(r"\[\d+\]", heading))):
        return "counter"
    if stem in HEADINGS:
        return "state" if heading.strip().lower() == "a" else HEADINGS[stem]
    # As in action_thigh or next_obs.x, but not a_x, which is an acceleration.
    prefix = re.match(r"(next_[a-z]+|[a-z]{3,})[_./:]", name)
    role = HEADINGS.get(prefix[1], "state") if prefix else "state"
    return role if role in VECTORS else "state"


def in_numbered_order(columns: Sequence[int], header: Sequence[str]) -> list[int]:
    """Columns such as obs_0, obs_1, obs_10, obs_2 go by their numbers, however they were sorted.

    Where there are several stems, each goes so within the places that it has.
    """
    matches = {column: NUMBERED.fullmatch(header[column]) for column in columns if header}
    stems: dict[str, list[int]] = {}
    for column, match in matches.items():
        stems.setdefault(match[1].lower() if match else f"#{column}", []).append(column)

    def numbers(column: int) -> list[int]:
        return [int(digits or 0) for digits in m.group(2, 3)] if (m := matches[column]) else []

    moved: dict[int, int] = {}
    for places in stems.values():
        moved |= dict(zip(places, sorted(places, key=numbers), strict=True))
    return [moved.get(column, column) for column in columns]
