"""Posing a tree of joints in many frames at once, in a world with z up."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from magail.buffers.motion.skeleton import unit

UP = np.array([0.0, 0.0, 1.0])


class Posture:
    """A skeleton's poses, which its methods change in place.

    Attributes:
        rotations: Each joint's [frames], against its parent.
        positions: Each joint's [frames, 3], in its parent's frame.
        axes: The rotation from the axes that the root is given in to the world's.
    """

    def __init__(
        self,
        parents: Sequence[int],
        rotations: list[Rotation],
        positions: list[np.ndarray],
        axes: Rotation,
    ) -> None:
        self.parents = parents
        self.rotations = rotations
        self.positions = positions
        self.axes = axes

    def _in_world(self, joint: int) -> tuple[Rotation, np.ndarray]:
        if joint < 0:
            return self.axes, np.zeros(3)
        rotation, position = self._in_world(self.parents[joint])
        return rotation * self.rotations[joint], position + rotation.apply(self.positions[joint])

    def rotation(self, joint: int) -> Rotation:
        """A joint's rotation [frames] in the world."""
        return self._in_world(joint)[0]

    def position(self, joint: int) -> np.ndarray:
        """A joint's position [frames, 3] in the world."""
        return self._in_world(joint)[1]

    def set_rotation(self, joint: int, rotation: Rotation) -> None:
        """Give a joint that rotation in the world. All that hangs from it goes along."""
        self.rotations[joint] = self.rotation(self.parents[joint]).inv() * rotation

    def rotate(self, joint: int, rotation: Rotation) -> None:
        """Rotate a joint further, about the world's axes."""
        self.set_rotation(joint, rotation * self.rotation(joint))

    def move(self, joint: int, shift: np.ndarray) -> None:
        """Move a joint by `shift` [frames, 3], along the world's axes."""
        into_parent = self.rotation(self.parents[joint]).inv()
        self.positions[joint] = self.positions[joint] + into_parent.apply(shift)

    def bend(self, shares: dict[int, float], rotation: Rotation) -> None:
        """Rotate each joint of a chain by its share of a `rotation` [frames] in the world."""
        before = {joint: self.rotation(joint) for joint in sorted(shares)}
        for joint, own in before.items():
            part = Rotation.from_rotvec(shares[joint] * rotation.as_rotvec())
            self.set_rotation(joint, part * own)

    def repeated(self, frames: int) -> "Posture":
        """A new posture that holds the first frame for so many."""
        first = np.zeros(frames, int)
        rotations = [rotations[first] for rotations in self.rotations]
        positions = [positions[first] for positions in self.positions]
        return Posture(self.parents, rotations, positions, self.axes)


def lineage(parents: Sequence[int], joint: int) -> list[int]:
    """A joint and its ancestors, up to the root."""
    found = [joint]
    while parents[found[-1]] >= 0:
        found.append(parents[found[-1]])
    return found


def common_ancestor(parents: Sequence[int], first: int, second: int) -> int:
    """The lowest joint in the lineage of both."""
    return max(set(lineage(parents, first)) & set(lineage(parents, second)))


def neck_of(
    parents: Sequence[int], chest: int, limbs: Iterable[int], heights: Sequence[float]
) -> list[int]:
    """The joints from the chest up to the head, or none if there is no head.

    They lead to the highest joint that is part of no limb, and end where eyes or a jaw branch off.

    Args:
        limbs: A joint of each limb.
        heights: Each joint's, while the figure stands.
    """
    taken = {joint for limb in limbs for joint in lineage(parents, limb)}
    neck: list[int] = []
    highest = heights[chest]
    for joint, height in enumerate(heights):
        line = lineage(parents, joint)
        if height > highest and chest in line:
            chain = line[: line.index(chest)][::-1]
            if taken.isdisjoint(chain):
                neck = chain
                highest = height
    forks = [index for index, joint in enumerate(neck) if list(parents).count(joint) > 1]
    return neck[: min(forks, default=len(neck)) + 1]


def axes_along(first: np.ndarray, second: np.ndarray) -> Rotation:
    """Rotations that take x to `first` [frames, 3], and y as near to `second` as they can."""
    x = unit(first)
    # The tiny addition settles the case of two parallel vectors.
    z = unit(np.cross(x, unit(second) + np.array([1e-7, 2e-7, 3e-7])))
    return Rotation.from_matrix(np.stack([x, np.cross(z, x), z], axis=-1))


def swing(start: np.ndarray, end: np.ndarray) -> Rotation:
    """The least rotations that take the directions `start` [frames, 3] to `end`."""
    axis = np.cross(start, end)
    angle = np.arctan2(np.linalg.norm(axis, axis=-1), (start * end).sum(axis=-1))
    return Rotation.from_rotvec(unit(axis) * angle[:, None])


def heading(forward: np.ndarray) -> Rotation:
    """The rotations about z that take x to where `forward` [frames, 3] points along the floor."""
    return Rotation.from_rotvec(np.outer(np.arctan2(forward[:, 1], forward[:, 0]), UP))
