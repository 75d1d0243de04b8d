"""What a table's headings say: each column's name, unit and role, and their order."""

import re
import unicodedata
from collections.abc import Sequence

from magail.base import units

from ..demos.roles import ROLES, VECTORS

# These five match a key without its underscores.
TIME = re.compile(r"t|times?|timestamps?|seconds|simtime|datetime|date")
FRAME = re.compile(r"frames?(id|no|nr|num|number|index|idx)?|(time)?step")
INDEX = re.compile(r"|index|id|pkid|row|rowid|idx|unnamed\d*")
AGENT = re.compile(r"agent(id|name|index|idx)?")
SCENE = re.compile(r"(scene|scenario)(id|name|index|idx|no|nr)?")
HEADINGS = {
    **ROLES,
    **dict.fromkeys(("ep", "trajectory", "traj", "episode_index"), "episode"),
    **dict.fromkeys(("act", "a"), "action"),
}
NUMBERED = re.compile(r"(\D*)(\d{1,6})(?:\D{1,2}(\d{1,6}))?[\])]?")  # obs_2, obs[1][2]
BRACKETED_UNIT = re.compile(r"(.*)[(\[](?![\d, ]*[)\]])([^()\[\]]*)[)\]]")  # not obs[1] or s(2)
TRAILING_UNIT = re.compile(r"(.+?)(?: ?/ ?| in |, ?|[_ ]|(?<=[a-z])(?=[A-Z]))([^_/ ]+(?:/\w+)?)")
# As a name's last word, these are rarely units: x_min, left_foot, flow_in.
OTHER_MEANINGS = {"min", "h", "hr", "in", "foot", "feet", "turn", "turns", "rev", "second", "n"}


def split_unit(heading: str) -> tuple[str, str]:
    """The name and the unit of `x (ft)`, `x [cm]`, `x/m` or `time_ms`. The unit may be empty."""
    heading = unicodedata.normalize("NFKC", heading).strip()
    bracketed = BRACKETED_UNIT.fullmatch(heading)
    if bracketed:
        return bracketed[1].strip(" _"), bracketed[2].strip().removeprefix("in ")
    trailing = TRAILING_UNIT.fullmatch(heading[:200])
    if trailing is None:
        return heading, ""
    name, unit = trailing.groups()
    if unit.lower() == "feet" and name.lower() in ("x", "y", "z"):
        return name, unit
    if unit.lower() in OTHER_MEANINGS and heading != f"{name}/{unit}":
        return heading, ""
    if unit.lower() in units.PIXELS or (unit[0].isalpha() and units.size_of(unit)):
        return name, unit
    return heading, ""


def key_of(name: str) -> str:
    """A name in lower case with underscores: `root_pos_x` of `Root Pos X` or `rootPosX`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


def role_of(heading: str) -> str:
    """A column's role in demonstrations. Any name that has no other meaning is of the state."""
    name = split_unit(heading)[0]
    key = key_of(name)
    word = key.replace("_", "")
    patterns = {"time": TIME, "frame": FRAME, "index": INDEX, "agent": AGENT, "scene": SCENE}
    for role, pattern in patterns.items():
        if pattern.fullmatch(word):
            return role
    stem = key.rstrip("0123456789_")
    if stem in HEADINGS and key != "a":
        return HEADINGS[stem]
    # As in action_thigh or next_obs.x, but not a_x, which is an acceleration.
    prefix = re.match(r"(next_[a-z]+|[a-z]{3,})_", key)
    if prefix and HEADINGS.get(prefix[1]) in VECTORS:
        return HEADINGS[prefix[1]]
    return "state"


def is_familiar(heading: str) -> bool:
    """Whether a cell is a name that tables often have, which tells a header from a title."""
    if not key_of(heading):
        return False
    return role_of(heading) != "state" or key_of(split_unit(heading)[0]) in ("x", "y", "z")


def numbered_order(names: Sequence[str]) -> list[int]:
    """The order in which obs_0, obs_1, obs_10, obs_2 go by their numbers, however they were sorted.

    Where there are several stems, each goes so within the places that it has.
    """
    numbers: dict[int, tuple[int, int]] = {}
    stems: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        match = NUMBERED.fullmatch(name)
        if match:
            numbers[place] = (int(match[2]), int(match[3] or 0))
            stems.setdefault(match[1].lower(), []).append(place)
    moved: dict[int, int] = {}
    for places in stems.values():
        moved.update(zip(places, sorted(places, key=numbers.__getitem__), strict=True))
    return [moved.get(place, place) for place in range(len(names))]
