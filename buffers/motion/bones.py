"""A skeleton as animators' files hold it: a tree of bones that are all unrotated at rest."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

POSITION_CHANNELS = ("xposition", "yposition", "zposition")
ROTATION_CHANNELS = ("zrotation", "xrotation", "yrotation")


@dataclass(frozen=True)
class Bone:
    """One joint and its motion, in its parent's frame and its file's units."""

    name: str
    parent: int  # -1 for the root; a parent comes before its children
    offset: np.ndarray  # [3], its position at rest
    positions: np.ndarray | None = None  # [frames, 3], unless it stays at `offset`
    rotations: Rotation | None = None  # [frames], unless it never rotates
    channels: tuple[str, ...] = ROTATION_CHANNELS  # as a BVH lists them, in lower case
    is_end_site: bool = False  # whether it only marks where its parent ends
    zeroed: tuple[str, ...] = ()  # position channels that its file leaves at 0 to mean `offset`

    def during(self, frames: slice) -> "Bone":
        """The same bone with only those frames."""
        positions = None if self.positions is None else self.positions[frames]
        rotations = None if self.rotations is None else self.rotations[frames]
        return dataclasses.replace(self, positions=positions, rotations=rotations)


def end_site(bones: Sequence[Bone], parent: int, offset: np.ndarray) -> Bone:
    """The mark at the far end of one of the `bones`."""
    return Bone(f"{bones[parent].name} tip", parent, offset, channels=(), is_end_site=True)


def bones_of(
    names: Sequence[str],
    parents: Sequence[int],
    offsets: Sequence[np.ndarray],
    rotations: Sequence[Rotation | None],
) -> tuple[Bone, ...]:
    """The bones of a format without channels, from the arguments of `world_positions`."""
    bones = []
    for name, parent, offset, rotation in zip(names, parents, offsets, rotations, strict=True):
        if parent < 0 or (offset.ndim > 1 and np.ptp(offset, axis=0).any()):
            rest = np.zeros(3) if parent < 0 else offset[0]
            channels = (*POSITION_CHANNELS, *ROTATION_CHANNELS)
            bones.append(Bone(name, parent, rest, offset, rotation, channels))
        else:
            bones.append(Bone(name, parent, np.atleast_2d(offset)[0].copy(), None, rotation))
    return tuple(bones)
