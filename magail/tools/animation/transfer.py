"""Putting a body's motion onto a clip's skeleton: the reverse of retargeting.

The skeleton starts from its stance. Its trunk, head, feet and hands then turn as the body's do,
its legs and travel scale with the length of the legs, and its arms keep their directions.
"""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

from magail.buffers.motion.skeleton import unit
from magail.envs.body.rig import Rig
from magail.envs.body.roles import SIDES

from .armature import Armature
from .figure import Figure
from .limbs import ARMS, LEGS, Limb, Paths, between, bones_in, limb_length, trunk_axes, trunk_line
from .performer import Performer, resampled
from .posture import UP, Posture, axes_along, swing

FLOOR_QUANTILE = 0.15  # of a joint's heights in the clip, which is taken for that on the floor
TOE_QUANTILE = 0.02  # likewise, for the least that a toe may have
# In leg lengths.
JOINT_HEIGHT = 0.035  # of a joint that lies on the floor
HAND_HEIGHTS = (0.1, 0.3)  # below the first a hand is on the floor, and above the second it is free
# Radians. A body that starts this near to the clip's heading has kept it, but for how its hips sit.
SAME_HEADING = 0.2
STEEP = 0.3  # the cosine of the slope from which a foot may tip either way, and so is lifted less


def on_figure(figure: Figure, rig: Rig, qpos: np.ndarray, fps: float) -> Armature:
    """The frames `qpos` [frames, nq] on the figure's bones, at its rate.

    They start where its clip does, and face the same way.
    """
    qpos = resampled(rig, qpos, fps, figure.fps)
    posture = _Transfer(figure, Performer(rig, qpos), len(qpos)).posed()
    bones = []
    moved = zip(figure.bones, posture.positions, posture.rotations, strict=True)
    for bone, positions, rotations in moved:
        stays = np.allclose(positions, bone.offset, rtol=0, atol=1e-9 * figure.leg)
        bones.append(
            dataclasses.replace(bone, positions=None if stays else positions, rotations=rotations)
        )
    return Armature(bones, len(qpos), figure.fps)


class _Transfer:
    """Poses a figure over the body's own places on the floor, and at last moves it to its own."""

    def __init__(self, figure: Figure, body: Performer, frames: int) -> None:
        self.figure = figure
        self.body = body
        self.posture: Posture = figure.stance.repeated(frames)
        self.scale = figure.leg / body.leg
        self.floor = self._find_floor()

    def posed(self) -> Posture:
        self._pose_trunk()
        for side, leg in zip(SIDES, LEGS, strict=True):
            self._pose_leg(side, leg)
        for arm in filter(self.body.has, ARMS):
            self._pose_arm(arm)
        self._start_as_the_clip_does()
        return self.posture

    def _find_floor(self) -> float:
        """The height in the clip that stands for the body's floor."""
        paths = self.figure.paths
        ankles = [paths[leg.end][:, 2] for leg in LEGS]
        # In a push-up or a handstand, the ankles never come down.
        others = [path[:, 2] for role, path in paths.items() if not role.endswith(("ankle", "toe"))]
        by_ankles = np.quantile(np.min(ankles, axis=0), FLOOR_QUANTILE)
        by_others = np.quantile(np.min(others, axis=0), FLOOR_QUANTILE)
        return min(
            float(by_ankles) - self.scale * self.body.ankle_height,
            float(by_others) - JOINT_HEIGHT * self.figure.leg,
        )

    def _scaled(self, path: np.ndarray) -> np.ndarray:
        return self.scale * path + self.floor * UP

    def _position(self, role: str) -> np.ndarray:
        return self.posture.position(self.figure.roles[role])

    def _hips(self) -> np.ndarray:
        return (self._position("left_hip") + self._position("right_hip")) / 2

    def _pose_trunk(self) -> None:
        figure = self.figure
        body = self.body
        posture = self.posture
        posture.rotate(figure.base, body.trunk("hip"))
        chest = trunk_axes(figure.paths_in(posture), "shoulder")
        posture.bend(figure.spine(), body.trunk("shoulder") * chest.inv())
        posture.bend(figure.neck(), body.head())
        # The two spines bend in different places, which would leave the shoulders apart.
        lean = swing(trunk_line(figure.paths_in(posture)), trunk_line(body.paths))
        posture.rotate(figure.base, lean)
        posture.move(figure.carrier(), self._scaled(between(body.paths, "hip")) - self._hips())

    def _pose_leg(self, side: str, leg: Limb) -> None:
        figure = self.figure
        body = self.body
        scale = limb_length(figure.paths_in(figure.stance), leg) / limb_length(body.rest, leg)
        self._reach(leg, scale * (body.paths[leg.end] - body.paths[leg.top]))
        ankle = figure.roles[leg.end]
        self.posture.set_rotation(ankle, body.foot(side) * figure.flat_foot(side))
        toe = figure.roles.get(f"{side}_toe")
        if toe is not None:
            self._keep_off_floor(ankle, toe)
            if toe in figure.parents:
                self._keep_off_floor(toe, figure.parents.index(toe))

    def _keep_off_floor(self, joint: int, tip: int) -> None:
        """Tilt a foot or a toe up wherever its `tip` is lower than in the clip."""
        figure = self.figure
        in_clip = np.quantile(figure.clip.position(tip)[:, 2], TOE_QUANTILE)
        lowest = min(in_clip, self.floor + self.scale * self.body.ankle_height)
        start = self.posture.position(joint)
        bone = self.posture.position(tip) - start
        length = np.maximum(np.linalg.norm(bone, axis=1), 1e-12)
        slope = np.arcsin((bone[:, 2] / length).clip(-1, 1))
        least_slope = np.arcsin(((lowest - start[:, 2]) / length).clip(-1, 0))
        angle = (least_slope - slope).clip(min=0) * (np.cos(slope) / STEEP).clip(max=1)
        self.posture.rotate(joint, Rotation.from_rotvec(unit(np.cross(bone, UP)) * angle[:, None]))

    def _pose_arm(self, arm: Limb) -> None:
        body = self.body
        lengths = self._lengths(arm)
        directions = map(unit, bones_in(body.paths, arm))
        free = sum(length * along for length, along in zip(lengths, directions, strict=True))
        # Arms of another length would miss the floor that they rest on, or go through it.
        wrist = body.paths[arm.end]
        planted = self._scaled(wrist) - self._position(arm.top)
        share = np.interp(wrist[:, 2:] / body.leg, HAND_HEIGHTS, (1, 0))
        self._reach(arm, free + share * (planted - free))
        hand = self.figure.roles[arm.end]
        if not self.figure.bones[hand].is_end_site:
            self.posture.rotate(hand, body.hand(arm))

    def _lengths(self, limb: Limb) -> list[float]:
        bones = bones_in(self.figure.paths_in(self.figure.stance), limb)
        return [float(np.linalg.norm(bone)) for bone in bones]

    def _reach(self, limb: Limb, span: np.ndarray) -> None:
        """Bend a limb in the plane of the body's, so that it ends `span` [frames, 3] from its top.

        One that is too short points there.
        """
        upper, lower = self._lengths(limb)
        distance = np.linalg.norm(span, axis=1).clip(abs(upper - lower) + 1e-9, upper + lower)
        cosine = ((upper**2 + distance**2 - lower**2) / (2 * upper * distance)).clip(-1, 1)
        along, axis, inwards = (
            axes_along(span, self.body.hinge(limb)).as_matrix().transpose(2, 0, 1)
        )
        to_middle = upper * (cosine[:, None] * along + np.sqrt(1 - cosine**2)[:, None] * inwards)
        to_end = distance[:, None] * along - to_middle

        roles = self.figure.roles
        above, own_axis = self.figure.hinge(limb)
        bone = self._position(limb.middle) - self._position(limb.top)
        now = axes_along(bone, self.posture.rotation(above).apply(own_axis))
        self.posture.rotate(roles[limb.top], axes_along(to_middle, axis) * now.inv())
        now = axes_along(self._position(limb.end) - self._position(limb.middle), axis)
        self.posture.rotate(roles[limb.middle], axes_along(to_end, axis) * now.inv())

    def _start_as_the_clip_does(self) -> None:
        """Turn the motion about z, and move it along the floor."""
        figure = self.figure
        paths = figure.paths_in(self.posture)
        turn = _turn_between(paths, figure.paths)
        hips = between(paths, "hip")
        travel = turn.apply(hips - hips[0]) * (1, 1, 0)
        start = between(figure.paths, "hip")[0] * (1, 1, 0)
        self.posture.rotate(figure.base, turn)
        for joint in figure.followers():
            self.posture.move(joint, travel)
        self.posture.move(figure.carrier(), start + travel + hips * UP - self._hips())


def _turn_between(paths: Paths, wanted: Paths) -> Rotation:
    """The rotation about z after which the first frame of `paths` faces as that of `wanted`."""
    misfit = (trunk_axes(wanted, "hip")[0] * trunk_axes(paths, "hip")[0].inv()).as_matrix()
    angle = np.arctan2(misfit[1, 0] - misfit[0, 1], misfit[0, 0] + misfit[1, 1])
    if abs(angle) < SAME_HEADING:
        return Rotation.identity()
    return Rotation.from_rotvec(angle * UP)
