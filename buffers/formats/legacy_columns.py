"""The roles of a table's columns for a model whose data is `legacy`: see `JointMapping`.

Such a run took fewer headings for clocks and ids, and all other columns for the state. These rules
must not change, or it would resume on other numbers.
"""

import re

from ..demos.roles import ROLES, VECTORS

COUNTERS = {
    *("t", "time", "step", "timestep", "time_step", "frame", "timestamp", "date", "datetime"),
    *("index", "idx", "id", "pk_id", "row", "row_id", ""),
}
HEADINGS = {
    **ROLES,
    **dict.fromkeys(("ep", "trajectory", "traj"), "episode"),
    **dict.fromkeys(("act", "a"), "action"),
}


def legacy_role_of(heading: str) -> str:
    """As `role_of`. Every clock is an "index", which tells only where an episode begins."""
    bare = re.sub(r"\(.*\)|\[.*\]", "", heading).strip().lower()
    name = re.sub(r"[\s-]+", "_", bare)
    stem = name.rstrip("0123456789").rstrip("_.")
    is_entry = bool(name and re.search(r"\[\d+\]", heading))  # as t[0]
    if stem == "unnamed:" or (name in COUNTERS and not is_entry):
        return "index"
    if stem in HEADINGS and heading.strip().lower() != "a":
        return HEADINGS[stem]
    prefix = re.match(r"(next_[a-z]+|[a-z]{3,})[_./:]", name)
    if prefix and HEADINGS.get(prefix[1]) in VECTORS:
        return HEADINGS[prefix[1]]
    return "state"
