"""A plain mesh for a skeleton that came without one: a double pyramid along each bone."""

from typing import NamedTuple

import numpy as np

from .armature import Armature
from .posture import axes_along

# A shape from 0 to 1 along x, and its faces, anticlockwise from outside.
CORNERS = np.array([(0, 0, 0), (1, 0, 0), (0.2, 1, 0), (0.2, 0, 1), (0.2, -1, 0), (0.2, 0, -1)])
AROUND = [(2, 3), (3, 4), (4, 5), (5, 2)]
FACES = np.array([face for one, next_ in AROUND for face in ((0, next_, one), (1, one, next_))])
WIDTH = 0.12  # of a bone's length


class Skin(NamedTuple):
    """Triangles in the rest pose, whose points each move with one bone."""

    points: np.ndarray  # [3 * triangles, 3]
    bones: np.ndarray  # [3 * triangles], indices


def rest_positions(armature: Armature) -> np.ndarray:
    """Each bone's position [bones, 3] in the rest pose."""
    positions = np.zeros((len(armature.bones) + 1, 3))  # the last row stands for the root's parent
    for index, bone in enumerate(armature.bones):
        positions[index] = positions[bone.parent] + bone.offset
    return positions[:-1]


def skin_of(armature: Armature, base: int) -> Skin:
    """A shape from each bone to each of its children, but none above the trunk's `base`."""
    rest = rest_positions(armature)
    points = []
    bones = []
    for bone in armature.bones[base + 1 :]:
        length = np.linalg.norm(bone.offset)
        if length and bone.parent >= base:
            corners = CORNERS * (1, WIDTH, WIDTH) * length
            placed = rest[bone.parent] + axes_along(bone.offset, np.ones(3)).apply(corners)
            points.append(placed[FACES.ravel()])
            bones += [bone.parent] * FACES.size
    return Skin(np.concatenate(points), np.array(bones))
