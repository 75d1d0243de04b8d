"""Matching the names that a clip gives its joints and links to those of a body."""

import re
from collections.abc import Sequence

from magail.base.errors import InputError, suggest

# Words that say what kind of thing is named, and not which one.
PART_WORDS = {"joint", "joints", "jnt", "j", "dof", "link", "body", "motor"}
VALUE_WORDS = {"pos", "position", "positions", "angle", "angles", "q", "qpos", "theta", "rad"}
FILLER = PART_WORDS | VALUE_WORDS
SIDES = {"l": "left", "r": "right"}
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
NUMBERED = re.compile(r"(\D*)(\d{1,6})\W*")
LISTED = 6  # names in a message


def spelling(name: str) -> str:
    """What two spellings of one name share: `robot/L_Knee.pos` and `left_knee_joint` are alike."""
    parts = [WORD.findall(part) for part in re.split(r"[/:]", name)]
    words = [[word.lower() for word in part if word.lower() not in FILLER] for part in parts]
    last: list[str] = next((part for part in reversed(words) if part), [])
    return re.sub(r"joint$", "", "".join(SIDES.get(word, word) for word in last))


def matches(given: Sequence[str], own: Sequence[str], clip: str) -> dict[int, int]:
    """For each of the body's `own` names that the clip has, its index among the `given` ones.

    A name that is written alike goes before one that is only spelled alike.
    """
    found: dict[int, int] = {}
    for form in (str.strip, str.casefold, spelling):
        own_forms = [form(name) for name in own]
        given_forms = [form(name) for name in given]
        for index, wanted in enumerate(own_forms):
            if index in found or not wanted or own_forms.count(wanted) > 1:
                continue
            places = [place for place, one in enumerate(given_forms) if one == wanted]
            places = [place for place in places if place not in found.values()]
            if len(places) > 1:
                names = listed([given[place] for place in places])
                raise InputError(f"{clip} names {own[index]} more than once: {names}. Keep one.")
            if places:
                found[index] = places[0]
    return found


def numbered_order(given: Sequence[str]) -> list[int] | None:
    """The order of names that only count, such as `joint_0` or `q[11]`. None for any others.

    Of several series, such as `q0` and `dq0`, it is the one of positions.
    """
    series: dict[str, dict[int, int]] = {}
    for place, name in enumerate(given):
        match = NUMBERED.fullmatch(name)
        if match:
            series.setdefault(spelling(match[1]), {})[place] = int(match[2])
    whole = [numbers for numbers in series.values() if len(numbers) == len(given)]
    chosen = whole[0] if whole else series.get("")
    return sorted(chosen, key=chosen.__getitem__) if chosen else None


def listed(names: Sequence[str]) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(name[:60] for name in names[:LISTED]) + more


def mismatch(clip: str, body: str, missing: Sequence[str], unknown: Sequence[str]) -> InputError:
    """The refusal of a clip that lacks the body's `missing` joints, and names `unknown` ones."""
    message = f"{clip} names its joints, but not these of {body}: {listed(missing)}."
    if unknown:
        message += f" It has {listed(unknown)}, which {body} lacks.{suggest(unknown[0], missing)}"
    return InputError(
        f"{message} Rename or add them, or name the clip's own robot as `skeleton` in a --mapping "
        "file to retarget it. Without any names, the joints are taken in the robot's order."
    )
