"""Motion as animators' formats hold it: a tree of bones that are all unturned at rest."""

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
    name: str
    parent: int  # -1 for the root
    link: int  # MuJoCo's body
    axes: np.ndarray  # [3, 3], from the link's frame to the bone's
    rest: np.ndarray  # [3], its place in its parent's frame
    places: np.ndarray  # [frames, 3], likewise
    turns: Rotation  # [frames], likewise

    @property
    def slides(self) -> bool:
        """A link's origin moves within its parent unless its joints turn about that."""
        return self.parent < 0 or bool(np.abs(self.places - self.rest).max() > 1e-5)


@dataclass(frozen=True)
class Armature:
    rig: Rig
    bones: list[Bone]  # depth first
    fps: float


def armature_of(rig: Rig, qpos: np.ndarray, fps: float) -> Armature:
    """A bone for each link, in metres. The body's default pose is the one of rest."""
    pose = rig.pose(torch.from_numpy(np.vstack([rig.upright, qpos])))
    places = [place.numpy() @ Y_UP.T for place in pose.position]
    axes = [Y_UP @ frames[0].numpy() for frames in pose.rotation]
    turns = [
        Rotation.from_matrix(Y_UP @ frames.numpy() @ rest.T)
        for frames, rest in zip(pose.rotation, axes, strict=True)
    ]
    bones: list[Bone] = []
    for link in rig.bodies:
        above = int(rig.model.body_parentid[link])
        into = turns[above].inv()
        local, turn = into.apply(places[link] - places[above]), into * turns[link]
        name = re.sub(r"[\s{}]+", "_", rig.model.body(link).name) or "link"
        if any(name == bone.name for bone in bones):
            name += f"_{link}"
        parent = rig.bodies.index(above) if link != rig.root else -1
        rest = local[0] * (parent >= 0)
        bones.append(Bone(name, parent, link, axes[link], rest, local[1:], turn[1:]))
    return Armature(rig, bones, fps)
