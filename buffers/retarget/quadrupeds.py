"""Between bodies with four legs. Legs are matched by where they are, and never by their order."""

import dataclasses
import functools

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError
from magail.envs.body.anatomy import LEG_NAMES
from magail.envs.body.kinematics import Point
from magail.envs.body.rig import Rig

from ..motion.clip import Clip
from ..motion.skeleton import Motion
from .landmarks import three_cycles, yaw_of_cycle
from .robots import UNEVEN_FLOOR, frames_of

LEGS = 4
PARTS = ("hip", "knee", "foot")
# The joints of a quadruped's `Motion`. Its hips are fixed in the trunk, and its feet are the tips.
JOINTS = tuple(f"{leg} {part}" for leg in LEG_NAMES[LEGS] for part in PARTS)
PARENTS = tuple(index - 1 if index % len(PARTS) else -1 for index in range(len(JOINTS)))
FLOOR_QUANTILE = 0.1  # of a foot's heights, which is taken for the floor's
STANCE_SHARE = 0.25  # of a foot's frames: the lowest, in which it is taken to stand

# Unitree's Go2, in metres. Nearly all public clips of quadrupeds are for it or for its like.
HIP = (0.1934, 0.0465)
HIP_WIDTH = 0.0955
BONE = 0.213
FOOT = 0.022
USUAL_ORDERS = (("FL", "FR", "RL", "RR"), ("FR", "FL", "RR", "RL"))


@dataclasses.dataclass(frozen=True)
class Paths:
    """Points [frames, legs, 3] of each of `PARTS`."""

    hips: np.ndarray
    knees: np.ndarray
    feet: np.ndarray

    @property
    def trunk(self) -> np.ndarray:
        """Its rotation [frames, 3, 3]."""
        front_left, front_right, hind_left, hind_right = self.hips.swapaxes(0, 1)
        forward = front_left + front_right - hind_left - hind_right
        return frames_of(forward, front_left - front_right + hind_left - hind_right)

    @property
    def leg_length(self) -> float:
        """Thigh plus shin."""
        bones = np.stack([self.knees - self.hips, self.feet - self.knees])
        return float(np.median(np.linalg.norm(bones, axis=-1).sum(axis=0)))

    def stacked(self) -> np.ndarray:
        """[frames, JOINTS, 3]."""
        return np.stack([self.hips, self.knees, self.feet], axis=2).reshape(len(self.hips), -1, 3)


def is_quadruped(rig: Rig) -> bool:
    """Whether it stands on four legs."""
    return rig.anatomy is not None and len(rig.anatomy.legs) == LEGS


def landmarks(rig: Rig) -> list[Point]:
    """Those of `JOINTS`. A hip is the point of the trunk at which its leg's plane begins."""
    assert rig.anatomy is not None
    rest = rig.pose(torch.tensor(rig.rest))
    points = []
    for leg in rig.anatomy.legs:
        hip, knee = rest.locate([leg.top, leg.middle]).numpy()
        hip[1] = knee[1]
        trunk = int(rig.model.body_parentid[leg.links[0]])
        points += [rest.point(trunk, hip), leg.middle, leg.end]
    return points


def paths_of(rig: Rig, qpos: np.ndarray) -> Paths:
    """Of a body's `landmarks`, for `qpos` [frames, nq]."""
    return _split(rig.pose(torch.from_numpy(qpos)).locate(landmarks(rig)).numpy())


def _split(positions: np.ndarray) -> Paths:
    return Paths(*np.moveaxis(positions.reshape(len(positions), LEGS, len(PARTS), 3), 2, 0))


def motion_of(clip: Clip, rig: Rig) -> Motion:
    """A quadruped's own clip, as the paths of its `JOINTS`."""
    positions = paths_of(rig, clip.qpos).stacked()
    times = np.arange(clip.frames) / clip.fps
    return Motion(clip.name, clip.format, JOINTS, PARENTS, positions, times, "z", clip.loop)


def scaled_source(motion: Motion, rig: Rig) -> Paths:
    """The motion at the length of the body's legs, with its feet on the body's floor."""
    if not is_quadruped(rig):
        raise InputError(
            f"{motion.name} is the motion of four legs, and {rig.name} does not stand on four. "
            "Give it a clip of a body with as many legs as it has."
        )
    rest = paths_of(rig, rig.rest[None])
    positions = motion.positions * rest.leg_length / _split(motion.positions).leg_length
    if motion.loop:
        cycle_yaw = yaw_of_cycle(_split(positions).trunk[..., 1])
        positions = three_cycles(positions, motion.times, cycle_yaw)[0][: motion.frames]
    foot_height = rest.feet[..., 2].min() - float(rig.lowest(torch.tensor(rig.rest)))
    floors = np.quantile(_split(positions).feet[..., 2], FLOOR_QUANTILE, axis=0)
    positions[..., 2] += foot_height - floors.min()
    # A clip's front feet often stand a little higher than its hind ones, or the reverse.
    hovering = floors - floors.min()
    source = _split(positions)
    source.feet[..., 2] -= np.where(hovering < UNEVEN_FLOOR * rest.leg_length, hovering, 0)
    return source


def targets_for(source: Paths, rig: Rig) -> Paths:
    """The body's own trunk in the source's pose, and each foot moved along with its hip."""
    rest = paths_of(rig, rig.rest[None])
    corners = (rest.hips[0] - rest.hips[0].mean(axis=0)) @ rest.trunk[0]
    centre = source.hips.mean(axis=1, keepdims=True)
    trunk = source.trunk
    own_corners = np.median((source.hips - centre) @ trunk, axis=0)
    heading = Rotation.from_euler("z", np.arctan2(trunk[:, 1, :1], trunk[:, 0, :1])).as_matrix()
    shifts = (corners - own_corners) * (1, 1, 0) @ heading.swapaxes(1, 2)
    hips = centre + corners @ trunk.swapaxes(1, 2)
    return Paths(hips, source.knees + shifts, source.feet + shifts)


def slipping(clip: Clip, rig: Rig) -> float:
    """How fast the feet move while they stand, against the clip's pace. For its own body, little.

    Rising and sinking count most, as many clips slide along the floor on any body.
    """
    feet = paths_of(rig, clip.qpos).feet
    velocity = np.gradient(feet, axis=0) * clip.fps
    standing = feet[..., 2] <= np.quantile(feet[..., 2], STANCE_SHARE, axis=0)
    *along, vertical = np.median(np.abs(velocity[standing]), axis=0)
    pace = np.linalg.norm(np.diff(clip.qpos[:, :2], axis=0), axis=1).mean() * clip.fps
    return float((2 * vertical + np.hypot(*along) / 2) / (pace + 0.5))


@functools.cache
def usual_dog(order: tuple[str, ...]) -> Rig:
    """A skeleton with Unitree's joints and the Go2's proportions, and its legs in that `order`."""
    spec = mujoco.MjSpec()
    trunk = spec.worldbody.add_body(pos=(0, 0, 2 * BONE + FOOT))
    trunk.add_freejoint()
    trunk.add_geom(size=(4 * FOOT, 0, 0))
    for leg in order:
        ahead = 1 if leg[0] == "F" else -1
        left = 1 if leg[1] == "L" else -1
        places = [(ahead * HIP[0], left * HIP[1], 0), (0, left * HIP_WIDTH, 0), (0, 0, -BONE)]
        link = trunk
        for part, place, axis in zip(("hip", "thigh", "calf"), places, (0, 1, 1), strict=True):
            link = link.add_body(name=f"{leg}_{part}", pos=place)
            link.add_joint(name=f"{leg}_{part}_joint", axis=np.eye(3)[axis])
            link.add_geom(size=(FOOT, 0, 0), pos=(0, 0, -BONE if part == "calf" else 0))
    return Rig(spec.compile(), "a Unitree Go2")
