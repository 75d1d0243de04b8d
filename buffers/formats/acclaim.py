"""Acclaim's AMC files, which hold the frames of an ASF skeleton."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base import storage
from magail.base.errors import InputError

from ..motion.bones import bones_of, end_site
from ..motion.skeleton import Motion, check_finite, check_size, frame_rate, numbers, world_positions
from .asf import Bone, find_skeleton, read_asf, words_by_line
from .mapping import JointMapping
from .rates import Clock, given_clock

ANGLE_UNIT = re.compile(r"^[ \t]*:(degrees|radians)", re.IGNORECASE | re.MULTILINE)
HEADER_CHARACTERS = 4096  # in which that is looked for
CMU_FPS = 120.0  # of most of its subjects. Some have 60, and no file says which.
# The SHA-256 of the AMC files that `magail data` fetches, which CMU lists at that rate.
FETCHED_FROM_CMU = {
    "1503c481f4726e640c77888f0c841dd3be0694684bcd32296cf53685c6fc1492",
    "b370aae1972be9bf73d49a6c94ca74dda01a5cb5ab2f4cce7f61d4d08ca9a611",
}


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
    skeleton = read_asf(mapping.skeleton or find_skeleton(path))
    bones = skeleton.bones
    moves_in_degrees = skeleton.in_degrees
    unit = ANGLE_UNIT.search(text[:HEADER_CHARACTERS])
    if unit:
        moves_in_degrees = unit[1].lower() == "degrees"
    channels = _read_frames(text, name, {bone.name: bone for bone in bones})
    frames = len(channels["root"])

    offsets = []
    rotations = []
    for bone, parent in zip(bones, skeleton.parents, strict=True):
        # A joint lies at the start of its bone, so its offset is its parent's bone.
        above = bones[max(parent, 0)]
        offset = np.tile(above.direction * above.length, (frames, 1))
        rotation = Rotation.identity(frames)
        for dof, column in zip(bone.dof, channels[bone.name].T, strict=True):
            if dof[0] == "t":
                offset[:, "xyz".index(dof[1])] += column
            elif dof[0] == "r":
                vectors = np.outer(column, np.eye(3)["xyz".index(dof[1])])
                rotation = Rotation.from_rotvec(vectors, degrees=moves_in_degrees) * rotation
        angles = [bone.axis["xyz".index(letter)] for letter in bone.order]
        basis = Rotation.from_euler(bone.order, angles, degrees=skeleton.in_degrees)
        offsets.append(offset)
        rotations.append(basis * rotation * basis.inv())

    positions = world_positions(skeleton.parents, offsets, rotations, frames)
    joints = tuple(bone.name for bone in bones)
    clock = _clock(text, path, mapping)
    times = clock.times(frames)
    notes = clock.notes_on(name)
    tree = bones_of([bone.spelling for bone in bones], skeleton.parents, offsets, rotations)
    for index, bone in enumerate(bones):
        if index not in skeleton.parents:
            tree += (end_site(tree, index, bone.direction * bone.length),)
    parents = skeleton.parents
    return Motion(name, "ASF/AMC", joints, parents, positions, times, notes=notes, bones=tree)


def _read_frames(text: str, name: str, bones: dict[str, Bone]) -> dict[str, np.ndarray]:
    """Each bone's channels, [frames, its dof]."""
    frames: list[dict[str, list[float]]] = []
    for number, (keyword, *words) in words_by_line(text):
        if keyword.isdecimal() and not words:
            frames.append({})
        elif frames and keyword in bones and len(words) == len(bones[keyword].dof):
            if keyword in frames[-1]:
                raise InputError(f"{name}, line {number}: {keyword} is given twice in one frame.")
            frames[-1][keyword] = numbers(words, f"{name}, line {number}")
        elif frames:
            fault = "is not in its skeleton"
            if keyword in bones:
                fault = f"has {len(words)} values"
            raise InputError(
                f"{name} is cut short, damaged or for another skeleton: {keyword[:40]} on line "
                f"{number} {fault}."
            )
    check_size(name, len(frames), len(bones))
    moving = {"root"}.union(*frames)
    for index, frame in enumerate(frames or [{}]):
        missing = moving - frame.keys()
        if missing:
            raise InputError(
                f"{name} is cut short or damaged: frame {index} lacks "
                f"{', '.join(sorted(missing)[:5])}. Copy it again."
            )
    still = {key: [0.0] * len(bone.dof) for key, bone in bones.items()}
    channels = {key: np.array([frame.get(key, still[key]) for frame in frames]) for key in bones}
    labels = [key for key, bone in bones.items() for _ in bone.dof]
    check_finite(name, np.concatenate(list(channels.values()), axis=1), labels)
    return channels
