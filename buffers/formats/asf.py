"""Acclaim's ASF files, which hold the skeleton that an AMC file moves."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from magail.base import limits
from magail.base.errors import InputError
from magail.base.text import read_text

from ..motion.skeleton import MAX_DEPTH, check_size, numbers

BONE_NAME = re.compile(r"^[ \t]*name[ \t]+([^\s#]+)", re.IGNORECASE | re.MULTILINE)


@dataclass
class Bone:
    """One bone, in the file's units."""

    name: str = "root"  # in lower case
    spelling: str = "root"  # of that name in the file
    direction: np.ndarray = field(default_factory=lambda: np.zeros(3))  # in the rest pose
    length: float = 0.0
    # The Euler angles about x, y and z of the frame that the bone rotates in, and their order.
    axis: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    order: str = "xyz"
    dof: list[str] = field(default_factory=list)  # its channels, such as rx or tz


@dataclass(frozen=True)
class Skeleton:
    """What an ASF file says."""

    bones: list[Bone]  # parents come before their children
    parents: tuple[int, ...]  # of each bone, and -1 for the root
    in_degrees: bool


def find_skeleton(amc: Path) -> Path:
    """The ASF beside an AMC: the one with its name, with its subject's number, or the only one."""
    beside = sorted(
        path
        for path in amc.parent.iterdir()
        if path.suffix.lower() == ".asf" and not path.name.startswith(".")
    )
    subject = amc.stem.split("_")[0]
    for stem in (amc.stem, subject):
        for path in beside:
            if path.stem.lower() == stem.lower():
                return path
    if len(beside) != 1:
        raise InputError(
            f"{amc} needs its .asf skeleton, and {len(beside) or 'none'} lie beside it. Put it "
            f"there as {amc.stem}.asf, or give it as `skeleton` in a --mapping file."
        )
    return beside[0]


def words_by_line(text: str) -> list[tuple[int, list[str]]]:
    """The number and the lower-case words of each line that has some outside a comment."""
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        words = line.split("#")[0].lower().split()
        if words:
            lines.append((number, words))
    return lines


def read_asf(path: Path) -> Skeleton:
    """The skeleton in an ASF file."""
    name = str(path)
    root = Bone()
    bones = [root]
    children: dict[str, list[str]] = {}
    section = ""
    in_degrees = True
    hierarchy_ended = False
    text = read_text(path, limits.MOTION_BYTES)
    for number, (keyword, *words) in words_by_line(text):
        where = f"{name}, line {number}"
        if keyword.startswith(":"):
            section = keyword
        elif section == ":units" and keyword == "angle":
            in_degrees = not "".join(words).startswith("rad")
        elif section == ":hierarchy":
            children.setdefault(keyword, []).extend(words)
            hierarchy_ended = keyword == "end"
        elif section == ":root":
            _set_field(root, keyword, words, where)
        elif section == ":bonedata" and keyword == "begin":
            bones.append(Bone(name=""))
            check_size(name, 0, len(bones))
        elif section == ":bonedata":
            _set_field(bones[-1], keyword, words, where)
    if not hierarchy_ended or not root.dof:
        raise InputError(
            f"{name} is cut short or not an ASF skeleton: it lacks a whole :root or :hierarchy."
        )
    spellings = {word.lower(): word for word in BONE_NAME.findall(text)}
    for bone in bones:
        bone.spelling = spellings.get(bone.name, bone.name)
    return _from_the_root_down(bones, children, in_degrees, name)


def _from_the_root_down(
    bones: list[Bone], children: dict[str, list[str]], in_degrees: bool, name: str
) -> Skeleton:
    unplaced = {bone.name: bone for bone in bones[1:]}
    ordered = [bones[0]]
    parents = [-1]
    depths = [1]
    for index, bone in enumerate(ordered):  # grows as it goes
        for child in children.get(bone.name, []):
            if child not in unplaced:
                raise InputError(
                    f"{name} is damaged: its hierarchy names {child} twice, or without defining it."
                )
            ordered.append(unplaced.pop(child))
            parents.append(index)
            depths.append(depths[index] + 1)
    if max(depths) > MAX_DEPTH:
        raise InputError(f"{name} nests its bones past the limit of {MAX_DEPTH} deep.")
    return Skeleton(ordered, tuple(parents), in_degrees)


def _set_field(bone: Bone, keyword: str, words: list[str], where: str) -> None:
    """Apply one line of the root's or a bone's section."""

    def read(count: int) -> list[float]:
        if len(words) >= count:
            values = numbers(words[:count], where)
            if np.isfinite(values).all():
                return values
        raise InputError(f"{where}: {keyword} needs {count} finite numbers. Mend that line.")

    if keyword == "name":
        bone.name = " ".join(words)
    elif keyword == "direction":
        bone.direction = np.array(read(3))
    elif keyword == "length":
        (bone.length,) = read(1)
    elif keyword == "orientation" or (keyword == "axis" and len(words) > 1):
        bone.axis = read(3)
    elif keyword in ("dof", "order"):
        if not all(re.fullmatch("[rt][xyz]|l", word) for word in words):
            raise InputError(f"{where}: {keyword} must list channels such as rx or tz.")
        bone.dof = words
    if keyword == "axis" and words and tuple(words[-1]) in itertools.permutations("xyz"):
        bone.order = words[-1]
