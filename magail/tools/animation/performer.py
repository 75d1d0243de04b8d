"""A body's motion in the terms in which a skeleton can take it over."""

import math

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from magail.buffers.motion.clip import without_sign_flips
from magail.envs.body.kinematics import quat_columns
from magail.envs.body.rig import Rig
from magail.envs.body.roles import SIDES

from .limbs import Limb, hinge_axis, leg_length, trunk_axes
from .posture import common_ancestor, heading, neck_of


class Performer:
    """A body with two legs in the frames `qpos` [frames, nq], in metres with z up.

    Attributes:
        paths: Of its limbs' joints, and `rest` the same in its default pose.
        ankle_height: When it stands on the floor.
    """

    def __init__(self, rig: Rig, qpos: np.ndarray) -> None:
        points = rig.landmarks
        self._links = {role: point.body for role, point in points.items()}
        poses = torch.from_numpy(np.vstack([rig.rest, qpos]))  # the rest is frame 0
        pose = rig.pose(poses)
        located = pose.locate(list(points.values())).numpy().swapaxes(0, 1)
        self._all_paths = dict(zip(points, located, strict=True))
        self.rest = {role: path[:1] for role, path in self._all_paths.items()}
        self.paths = {role: path[1:] for role, path in self._all_paths.items()}
        self.leg = leg_length(self.rest)
        self.ankle_height = float(self.rest["left_ankle"][0, 2] - rig.lowest(poses[0]))

        self._rotations = [Rotation.from_matrix(matrices.numpy()) for matrices in pose.rotation]
        self._parents = [-1, *rig.model.body_parentid[1:].tolist()]
        centres = zip(pose.position, self._rotations, rig.model.body_ipos, strict=True)
        self._heights = [float(at[0, 2]) + turn[0].apply(own)[2] for at, turn, own in centres]

    def has(self, limb: Limb) -> bool:
        """Whether the body has that limb's three joints."""
        return {limb.top, limb.middle, limb.end} <= self._links.keys()

    def _since_rest(self, link: int) -> Rotation:
        rotations = self._rotations[link]
        return rotations[1:] * rotations[0].inv()

    def _joining(self, joint: str) -> int:
        return common_ancestor(self._parents, *(self._links[f"{side}_{joint}"] for side in SIDES))

    def trunk(self, joint: str) -> Rotation:
        """The axes [frames] of the link that joins the hips or shoulders: x ahead and z up."""
        return self._since_rest(self._joining(joint)) * trunk_axes(self.rest, joint)[0]

    def head(self) -> Rotation:
        """The head's rotation [frames] beyond the chest's, about the world's axes."""
        chest = self._joining("shoulder")
        neck = neck_of(self._parents, chest, self._links.values(), self._heights)
        return self._since_rest([chest, *neck][-1]) * self._since_rest(chest).inv()

    def hand(self, arm: Limb) -> Rotation:
        """The hand's rotation [frames] beyond the forearm's, about the world's axes."""
        hand = self._links[arm.end]
        while self._parents.count(hand) == 1:  # a robot's wrist has a link for each axis
            hand = self._parents.index(hand)
        return self._since_rest(hand) * self._since_rest(self._links[arm.middle]).inv()

    def foot(self, side: str) -> Rotation:
        """The axes [frames] of a foot: x ahead, and z up while it lies flat."""
        if f"{side}_toe" not in self._links:
            forward = trunk_axes(self.rest, "hip").apply([1, 0, 0])
            return self._since_rest(self._links[f"{side}_ankle"]) * heading(forward)[0]
        forward = self.rest[f"{side}_toe"] - self.rest[f"{side}_ankle"]
        return self._since_rest(self._links[f"{side}_toe"]) * heading(forward)[0]

    def hinge(self, limb: Limb) -> np.ndarray:
        """The axis [frames, 3] about which a knee or an elbow bends, in the world."""
        upper = self._rotations[self._parents[self._links[limb.middle]]]
        return upper[1:].apply(hinge_axis(self._all_paths, limb, upper, standing=np.array([0])))


def resampled(rig: Rig, qpos: np.ndarray, fps: float, new_fps: float) -> np.ndarray:
    """The frames `qpos` [frames, nq] at another rate, from the same first one."""
    if len(qpos) < 2:
        return qpos
    qpos = qpos.astype(float)
    quats = [slice(start, start + 4) for start in quat_columns(rig.model)]
    for columns in quats:
        qpos[:, columns] = without_sign_flips(qpos[:, columns])
    times = np.arange(len(qpos)) / fps
    frames = math.floor(times[-1] * new_fps + 1e-3) + 1
    qpos = CubicSpline(times, qpos)(np.arange(frames) / new_fps)
    for columns in quats:
        qpos[:, columns] /= np.linalg.norm(qpos[:, columns], axis=1, keepdims=True)
    return qpos
