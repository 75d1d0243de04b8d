"""Acclaim's pair of files: an ASF skeleton, and AMC frames."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import read_text

from ..motion import skeleton as source
from ..motion.skeleton import Motion, check_finite, check_size, frame_rate, numbers, world_positions
from .mapping import JointMapping
from .rates import Clock, given_clock

CMU_FPS = 120.0  # of most of its subjects. Some have 60, and no file says which.
# The SHA-256 of the AMC files that `magail data` fetches, which CMU lists at that rate.
FETCHED_FROM_CMU = {
    "1503c481f4726e640c77888f0c841dd3be0694684bcd32296cf53685c6fc1492",
    "b370aae1972be9bf73d49a6c94ca74dda01a5cb5ab2f4cce7f61d4d08ca9a611",
}


@dataclass
class Bone:
    name: str = "root"
    direction: np.ndarray = field(default_factory=lambda: np.zeros(3))
    length: float = 0.0
    axis: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])
    order: str = "xyz"  # of the angles in `axis`
    dof: list[str] = field(default_factory=list)


def find_skeleton(amc: Path) -> Path:
    """The ASF beside an AMC: the one with its name, with its subject's number, or the only one."""
    beside = sorted(
        path
        for path in amc.parent.iterdir()
        if path.suffix.lower() == ".asf" and path.name[0] != "."
    )
    for stem in (amc.stem, amc.stem.split("_")[0]):
        if named := [path for path in beside if path.stem.lower() == stem.lower()]:
            return named[0]
    if len(beside) != 1:
        raise InputError(
            f"{amc} needs its .asf skeleton, and {len(beside) or 'none'} lie beside it. Put it "
            f"there as {amc.stem}.asf, or give it as `skeleton` in a --mapping file."
        )
    return beside[0]


def _clock(text: str, path: Path, mapping: JointMapping) -> Clock:
    """The user's rate replaces an AMC's own, if it has one."""
    if mapping.fps:
        return Clock(mapping.fps)
    stated = re.search(r"(?im)^[ \t]*:samples-per-second\b[ \t]*(\S*)", text)
    if stated:
        return Clock(frame_rate(stated[1].replace(",", "."), str(path), "a :SAMPLES-PER-SECOND"))
    if storage.sha256(path) in FETCHED_FROM_CMU:
        return Clock(CMU_FPS)
    return given_clock(str(path), mapping, legacy_fps=CMU_FPS)


def read_amc(text: str, path: Path, mapping: JointMapping) -> Motion:
    """The motion in an AMC file's `text`, on the mapping's skeleton or the one beside it."""
    name = str(path)
    skeleton = mapping.skeleton or find_skeleton(path)
    bones, parents, degrees = _read_asf(read_text(skeleton, source.MAX_BYTES), str(skeleton))
    if unit := re.search(r"^[ \t]*:(degrees|radians)", text[:4096], re.IGNORECASE | re.MULTILINE):
        moves_in_degrees = unit[1].lower() == "degrees"
    else:
        moves_in_degrees = degrees
    channels = _read_frames(text, name, {bone.name: bone for bone in bones})
    frames = len(channels["root"])
    # A joint lies at the start of its bone, so its offset is its parent's bone.
    offsets, turns = [], []
    for bone, parent in zip(bones, parents, strict=True):
        above = bones[max(parent, 0)]
        offset = np.tile(above.direction * above.length, (frames, 1))
        turn = Rotation.identity(frames)
        for dof, column in zip(bone.dof, channels[bone.name].T, strict=True):
            if dof[0] == "t":
                offset[:, "xyz".index(dof[1])] += column
            elif dof[0] == "r":
                axis = np.eye(3)["xyz".index(dof[1])]
                turn = Rotation.from_rotvec(np.outer(column, axis), degrees=moves_in_degrees) * turn
        angles = [bone.axis["xyz".index(letter)] for letter in bone.order]
        basis = Rotation.from_euler(bone.order, angles, degrees=degrees)
        offsets.append(offset)
        turns.append(basis * turn * basis.inv())
    positions = world_positions(parents, offsets, turns, frames)
    joints = tuple(bone.name for bone in bones)
    clock = _clock(text, path, mapping)
    times = clock.times(frames)
    notes = clock.notes_on(name)
    return Motion(name, "ASF/AMC", joints, tuple(parents), positions, times, notes=notes)


def _lines(text: str) -> list[tuple[int, list[str]]]:
    split = enumerate((line.split("#")[0].lower().split() for line in text.split("\n")), 1)
    return [(number, words) for number, words in split if words]


def _read_asf(text: str, name: str) -> tuple[list[Bone], list[int], bool]:
    """The bones with parents before children, each one's parent, and whether angles are degrees."""
    bones, children = [Bone()], dict[str, list[str]]()
    section, degrees, closed = "", True, False
    for number, (keyword, *words) in _lines(text):
        if keyword.startswith(":"):
            section = keyword
        elif section == ":units" and keyword == "angle":
            degrees = not "".join(words).startswith("rad")
        elif section == ":hierarchy":
            children.setdefault(keyword, []).extend(words)
            closed = keyword == "end"
        elif section == ":bonedata" and keyword == "begin":
            bones.append(Bone(name=""))
            check_size(name, 0, len(bones))
        elif section in (":root", ":bonedata"):
            _set(bones[0 if section == ":root" else -1], keyword, words, f"{name}, line {number}")
    if not closed or not bones[0].dof:
        raise InputError(
            f"{name} is cut short or not an ASF skeleton: it lacks a whole :root or :hierarchy."
        )
    unplaced = {bone.name: bone for bone in bones[1:]}
    ordered, parents, depths = [bones[0]], [-1], [1]
    for index, bone in enumerate(ordered):  # grows as it goes
        for child in children.get(bone.name, []):
            if child not in unplaced:
                raise InputError(
                    f"{name} is damaged: its hierarchy names {child} twice, or without defining it."
                )
            ordered.append(unplaced.pop(child))
            parents.append(index)
            depths.append(depths[index] + 1)
    if max(depths) > source.MAX_DEPTH:
        raise InputError(f"{name} nests its bones past the limit of {source.MAX_DEPTH} deep.")
    return ordered, parents, degrees


def _set(bone: Bone, keyword: str, words: list[str], where: str) -> None:
    def read(count: int) -> list[float]:
        if len(words) < count or not np.isfinite(values := numbers(words[:count], where)).all():
            raise InputError(f"{where}: {keyword} needs {count} finite numbers. Mend that line.")
        return values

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


def _read_frames(text: str, name: str, bones: dict[str, Bone]) -> dict[str, np.ndarray]:
    """Each bone's channels, [frames, its dof]."""
    frames: list[dict[str, list[float]]] = []
    for number, (keyword, *words) in _lines(text):
        if keyword.isdecimal() and not words:
            frames.append({})
        elif frames and keyword in bones and len(words) == len(bones[keyword].dof):
            if keyword in frames[-1]:
                raise InputError(f"{name}, line {number}: {keyword} is given twice in one frame.")
            frames[-1][keyword] = numbers(words, f"{name}, line {number}")
        elif frames:
            fault = f"has {len(words)} values" if keyword in bones else "is not in its skeleton"
            raise InputError(
                f"{name} is cut short, damaged or for another skeleton: {keyword[:40]} on line "
                f"{number} {fault}."
            )
    check_size(name, len(frames), len(bones))
    moving = {"root"}.union(*frames)
    for index, frame in enumerate(frames or [{}]):
        if missing := moving - frame.keys():
            raise InputError(
                f"{name} is cut short or damaged: frame {index} lacks "
                f"{', '.join(sorted(missing)[:5])}. Copy it again."
            )
    still = {key: [0.0] * len(bone.dof) for key, bone in bones.items()}
    channels = {key: np.array([frame.get(key, still[key]) for frame in frames]) for key in bones}
    labels = [key for key, bone in bones.items() for _ in bone.dof]
    check_finite(name, np.concatenate(list(channels.values()), axis=1), labels)
    return channels
