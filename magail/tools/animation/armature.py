"""Bones in motion, ready to be written, and those that a body's own links make."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from magail.buffers.motion.bones import POSITION_CHANNELS, ROTATION_CHANNELS, Bone, end_site
from magail.envs.body.rig import Rig

# From MuJoCo's axes to those of BVH and glTF: x to the left, y up and z forwards.
Y_UP = np.eye(3)[[1, 2, 0]]
SHORTEST_TIP = 0.03  # metres: a bone of no length cannot be seen or picked
SLIDING = 1e-5  # metres. A link's origin moves within its parent unless it rotates about that.


@dataclass(frozen=True)
class Armature:
    """A tree of bones, whose frames are evenly spaced."""

    bones: Sequence[Bone]
    frames: int
    fps: float

    def children(self, parent: int) -> list[int]:
        """The indices of the bones that hang directly from one."""
        return [index for index, bone in enumerate(self.bones) if bone.parent == parent]


def link_axes(rig: Rig) -> list[np.ndarray]:
    """By MuJoCo's body id, the rotation [3, 3] from a link's frame to its bone's."""
    rest = rig.pose(torch.from_numpy(rig.upright))
    return [Y_UP @ rotation.numpy() for rotation in rest.rotation]


def armature_of(rig: Rig, qpos: np.ndarray, fps: float) -> Armature:
    """A bone for each of `rig.bodies`, in metres, and then the end sites.

    The body's default pose is the one of rest, and `qpos` [frames, nq] moves it.
    """
    pose = rig.pose(torch.from_numpy(np.vstack([rig.upright, qpos])))  # the rest is frame 0
    world_positions = [position.numpy() @ Y_UP.T for position in pose.position]
    axes = link_axes(rig)
    world_rotations = [
        Rotation.from_matrix(Y_UP @ frames.numpy() @ rest.T)
        for frames, rest in zip(pose.rotation, axes, strict=True)
    ]
    bones: list[Bone] = []
    for link in rig.bodies:
        name = re.sub(r"[\s{}]+", "_", rig.model.body(link).name) or "link"
        if any(name == bone.name for bone in bones):
            name += f"_{link}"
        parent_link = int(rig.model.body_parentid[link])
        into_parent = world_rotations[parent_link].inv()
        positions = into_parent.apply(world_positions[link] - world_positions[parent_link])
        rotations = (into_parent * world_rotations[link])[1:]
        if link == rig.root:
            parent = -1
            offset = np.zeros(3)
        else:
            parent = rig.bodies.index(parent_link)
            offset = positions[0]
        if parent < 0 or np.abs(positions - offset).max() > SLIDING:
            channels = (*POSITION_CHANNELS, *ROTATION_CHANNELS)
            bones.append(Bone(name, parent, offset, positions[1:], rotations, channels))
        else:
            bones.append(Bone(name, parent, offset, None, rotations))
    for index, link in enumerate(rig.bodies):
        if link not in rig.model.body_parentid:
            centre_of_mass = axes[link] @ rig.model.body_ipos[link]
            bones.append(end_site(bones, index, _tip(bones[index], centre_of_mass)))
    return Armature(bones, len(qpos), fps)


def _tip(bone: Bone, centre_of_mass: np.ndarray) -> np.ndarray:
    """As far beyond the link's centre of mass as that is from its origin."""
    if 2 * np.linalg.norm(centre_of_mass) >= SHORTEST_TIP:
        return 2 * centre_of_mass
    onwards = bone.offset if bone.offset.any() else np.array([0.0, 1, 0])
    return SHORTEST_TIP * onwards / np.linalg.norm(onwards)
