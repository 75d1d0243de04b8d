"""Telling the joints of a captured human skeleton from their names."""

import itertools
import re
from collections.abc import Mapping, Sequence

from magail.base.errors import InputError, suggest

SIDES = ("left", "right")
# The names of each joint, the surest first. A link or bone goes by the joint that it starts at.
# "shoulder" is the clavicle wherever there is also an "arm", and "foot" the toe beside an "ankle".
STEMS = {
    "knee": ("knee", "shin", "calf", "lowerleg", "lowleg", "tibia", "shank", "leg"),
    "hip": ("upleg", "upperleg", "thigh", "femur", "hip", "leg"),
    "ankle": ("ankle", "foot", "talus"),
    "toe": ("toebase", "toe", "toes", "ball", "forefoot", "foot"),
    "elbow": ("elbow", "forearm", "lowerarm", "lowarm", "radius", "ulna"),
    "shoulder": ("upperarm", "uparm", "arm", "shldr", "humerus", "shoulder"),
    "wrist": ("wrist", "hand", "palm"),
}
ABOVE = {"hip": "knee", "shoulder": "elbow"}  # each must be an ancestor of the other
BELOW = {"ankle": "knee", "toe": "ankle", "wrist": "elbow"}  # each must be a descendant
PARENTS = {"knee": "hip", "elbow": "shoulder", **BELOW}
LEG = ("hip", "knee", "ankle")
ARM = ("shoulder", "elbow", "wrist")
LIMBS = (LEG, ARM)
REQUIRED = tuple(f"{side}_{joint}" for side in SIDES for limb in LIMBS for joint in limb)
ROLES = (*REQUIRED, "left_toe", "right_toe")
FILLER = {"link", "joint", "jnt", "bone", "body", "bend", "pitch", "roll", "yaw", "x", "y", "z"}


def _spellings(name: str) -> set[str]:
    """The name in plain letters, and again without each prefix such as `mixamorig:` or `Bip01`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rsplit(":", 1)[-1])
    words = [word.lower() for word in words if word.lower() not in FILLER]
    return {"".join(words[start:]) for start in range(len(words))}


def _ancestors(parents: Sequence[int], index: int) -> list[int]:
    found = []
    while parents[index] >= 0:
        index = parents[index]
        found.append(index)
    return found


def given_roles(names: Sequence[str], given: Mapping[str, str], where: str) -> dict[str, int]:
    """The index in `names` of the name that the user gave for each role."""
    for role, name in given.items():
        if name not in names:
            raise InputError(
                f"The mapping gives {name} for {role}, but {where} has no such joint."
                f"{suggest(name, names)}"
            )
    return {role: names.index(name) for role, name in given.items()}


def recognise(
    names: Sequence[str],
    parents: Sequence[int],
    given: Mapping[str, str],
    where: str,
    preferred: int = 0,
) -> dict[str, int]:
    """The index in `names` of each role that has a match.

    Args:
        parents: The index of each name's parent, or -1.
        given: Names by role, which settle those roles.
        where: The skeleton's name, for messages.
        preferred: Any match among so many first names goes before the surest among the others.
    """
    found = given_roles(names, given, where)
    spellings = [_spellings(name) for name in names]

    def fits(index: int, side: str, joint: str) -> bool:
        """Whether it lies in the tree as it should, against the roles that are found so far."""
        lower = found.get(f"{side}_{ABOVE.get(joint)}")
        if lower is not None:
            return index in _ancestors(parents, lower)
        upper = found.get(f"{side}_{BELOW.get(joint)}")
        if upper is not None:
            return upper in _ancestors(parents, index)
        return index not in found.values()

    for side, (joint, stems) in itertools.product(SIDES, STEMS.items()):
        for pool, stem in itertools.product((spellings[:preferred], spellings), stems):
            wanted = {side + stem, side[0] + stem, stem + side, stem + side[0]}
            named = [i for i, spelled in enumerate(pool) if spelled & wanted]
            matches = [index for index in named if fits(index, side, joint)]
            if matches:
                found.setdefault(f"{side}_{joint}", matches[0])
                break
    return found


def require_all(found: Mapping[str, object], names: Sequence[str], where: str) -> None:
    """Refuse a skeleton that lacks a role."""
    missing = [role for role in REQUIRED if role not in found]
    if missing:
        listed = ", ".join(name for name in dict.fromkeys(names[:80]) if name)
        raise InputError(
            f"{where} has an unknown skeleton: no match was found for {', '.join(missing)}. Its "
            f"joints are {listed}. Name them under `joints` in a --mapping file, as in "
            f"`joints: {{{missing[0]}: NAME}}`."
        )
