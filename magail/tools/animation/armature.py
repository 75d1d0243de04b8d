"""Motion as animators' formats hold it: a tree of bones that are all unrotated at rest."""

import re
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from magail.envs.body.rig import Rig

# From MuJoCo's axes to those of BVH and glTF: x to the left, y up and z forwards.
Y_UP = np.eye(3)[[1, 2, 0]]


@dataclass(frozen=True)
class Bone:
    """One link of a body, and its motion."""

    name: str
    parent: int  # -1 for the root
    link: int  # MuJoCo's body
    axes: np.ndarray  # [3, 3], from the link's frame to the bone's
    offset: np.ndarray  # [3], its position at rest, in its parent's frame
    positions: np.ndarray  # [frames, 3], in its parent's frame
    rotations: Rotation  # [frames], likewise

    @property
    def slides(self) -> bool:
        """A link's origin moves within its parent unless its joints rotate about that."""
        return self.parent < 0 or bool(np.abs(self.positions - self.offset).max() > 1e-5)


@dataclass(frozen=True)
class Armature:
    """A body's bones, in depth-first order."""

    rig: Rig
    bones: list[Bone]
    fps: float

    def children(self, parent: int) -> list[int]:
        """The indices of the bones that hang directly from one."""
        return [index for index, bone in enumerate(self.bones) if bone.parent == parent]


def armature_of(rig: Rig, qpos: np.ndarray, fps: float) -> Armature:
    """A bone for each link, in metres, that moves as in `qpos` [frames, nq].

    The body's default pose is the one of rest.
    """
    pose = rig.pose(torch.from_numpy(np.vstack([rig.upright, qpos])))  # the rest is frame 0
    world_positions = [position.numpy() @ Y_UP.T for position in pose.position]
    axes = [Y_UP @ frames[0].numpy() for frames in pose.rotation]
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
        rotations = into_parent * world_rotations[link]
        if link == rig.root:
            parent = -1
            offset = np.zeros(3)
        else:
            parent = rig.bodies.index(parent_link)
            offset = positions[0]
        bones.append(Bone(name, parent, link, axes[link], offset, positions[1:], rotations[1:]))
    return Armature(rig, bones, fps)
