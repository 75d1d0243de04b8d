"""A robot's clip as its file has it, and the limits that it must keep before it is used."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from magail.base.errors import InputError
from magail.envs.body.kinematics import limited_joints
from magail.envs.body.rig import Rig
from magail.envs.body.robot import Robot

from .clip import Clip

CHUNK = 4096  # frames whose surface is held at once
OFF_THE_FLOOR = 0.02  # metres, from which a whole clip is moved onto the floor
UNDER_THE_FLOOR = 0.03  # metres, from which single frames are lifted
FAR_UNDER = 0.3  # of the root's height: a clip that is deeper under the floor is refused
# Radians past a joint's range that are cut off. Published clips have half a radian at an ankle.
UNNOTICED = 0.01  # up to this, a clip is left as it is
PAST_LIMIT = 0.8  # in any frame
MEAN_PAST_LIMIT = 0.4  # as the mean of all
SPEED_MARGIN = 1.2  # of a speed limit


@dataclass(frozen=True)
class Links:
    """The poses of a robot's links in the world, in the file's order."""

    positions: np.ndarray  # [frames, links, 3]
    rotations: np.ndarray  # [frames, links, 4], wxyz
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """What a file says about its own columns."""

    joint_names: tuple[str, ...] = ()
    links: Links | None = None
    legs: np.ndarray | None = None  # [4, 2]: where each leg is, ahead and to the left
    root_is_a_link: bool = False  # the root's pose is that of the first of `links`, until named
    quaternion_is_named: bool = False  # so the order of its parts is beyond doubt
    is_qpos: bool = False  # without names, the joints are in MuJoCo's order
    rotation_vectors: bool = False  # three hinges in one link are stored as one such vector
    # Why a joint column has no values, by its index. That matters only if the robot has the joint.
    unreadable: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RobotClip(Clip):
    """`qpos` is the root's position, its quaternion as wxyz, and then the file's joint columns."""

    layout: Layout = Layout()


def lift(depth: np.ndarray, loop: bool) -> np.ndarray:
    """A smooth rise of the root that is nowhere less than its `depth` [frames] under the floor."""
    mode = "wrap" if loop else "nearest"
    widened = maximum_filter1d(depth.clip(min=0), 7, mode=mode)
    rise = gaussian_filter1d(widened, 1.5, mode=mode, radius=3)
    if loop:
        rise[[0, -1]] = rise[[0, -1]].max()
    return rise


def lowest_points(qpos: np.ndarray, rig: Rig) -> np.ndarray:
    """The height [frames] of the body's lowest point, in little memory however long the clip is."""
    return torch.cat([rig.lowest(part) for part in torch.from_numpy(qpos).split(CHUNK)]).numpy()


def in_root_frame(clip: Clip, rig: Rig) -> Clip:
    """A fitted clip for a body whose root's frame was moved from where its file has it.

    A clip places the file's frame. If that was raised, it may also place the new one, and its
    height tells which.
    """
    frame = rig.root_frame
    if frame is None:
        return clip
    qpos = frame.convert(clip.qpos)
    if not frame.position.any():
        return dataclasses.replace(clip, qpos=qpos, qvel=None).fitted(rig)
    as_converted, as_given = (abs(np.median(lowest_points(one, rig))) for one in (qpos, clip.qpos))
    if as_given <= as_converted:
        return clip
    note = "took its root to be the frame on the floor, and raised it."
    return clip.noted(note, qpos=qpos, qvel=None).fitted(rig)


def in_file_frame(clip: Clip, rig: Rig) -> Clip:
    """The reverse of `in_root_frame`: a clip that plays on the body's own file."""
    if rig.root_frame is None:
        return clip
    qpos = rig.root_frame.inverse().convert(clip.qpos)
    return dataclasses.replace(clip, qpos=qpos, qvel=None).fitted(rig)


def within_limits(clip: Clip, robot: Robot) -> Clip:
    """A fitted clip that the robot can do: on the floor, within its joints' ranges and speeds."""
    cut = _within_ranges(clip, robot)
    # Another's motion may well be too fast, which `check_robot` notes. The robot's own is misread.
    if not clip.error:
        _check_speeds(clip, robot)
    result = _on_the_floor(cut, robot)
    if np.array_equal(result.qpos, clip.qpos):
        return result
    return dataclasses.replace(result, qvel=None).fitted(robot.rig)


def _within_ranges(clip: Clip, robot: Robot) -> Clip:
    joints, columns, low, high = limited_joints(robot.model)
    qpos = clip.qpos.copy()
    qpos[:, columns] = qpos[:, columns].clip(low, high)
    angles = clip.qpos[:, columns]
    past = np.abs(angles - qpos[:, columns])
    if past.max(initial=0) <= UNNOTICED:
        return clip
    frame, index = np.unravel_index(past.argmax(), past.shape)
    worst = (
        f"{robot.model.joint(joints[index]).name} is at {angles[frame, index]:.2f} rad in "
        f"frame {frame}, outside its range of {low[index]:.2f} to {high[index]:.2f}"
    )
    if past.max() > PAST_LIMIT or past.mean(axis=0).max() > MEAN_PAST_LIMIT:
        raise InputError(
            f"{clip.name} does not fit {robot.name}: {worst}. Angles must be radians, in the "
            "robot's order of joints. Retarget the clip for this robot, or widen that range."
        )
    return clip.noted(f"cut angles to the joints' ranges. At the worst, {worst}.", qpos=qpos)


def _check_speeds(clip: Clip, robot: Robot) -> None:
    speeds = np.abs(np.asarray(clip.qvel)[:, robot.speeds])
    if (speeds > SPEED_MARGIN * robot.speed).any():
        frame, index = np.unravel_index((speeds / robot.speed).argmax(), speeds.shape)
        fitting = np.floor(100 * robot.speed[index] / speeds[frame, index]) / 100
        raise InputError(
            f"{clip.name} is too fast for {robot.name}: {robot.joint_names[index]} turns at "
            f"{speeds[frame, index]:.0f} rad/s in frame {frame}, and its limit is "
            f"{robot.speed[index]:.0f}. Check --clip-fps, play it at {fitting:.2g} times this "
            "speed with --playback-speed, or raise `speed` in a body config."
        )


def _on_the_floor(clip: Clip, robot: Robot) -> Clip:
    """Move the whole clip onto the floor, and then lift the frames that are still under it."""
    qpos = clip.qpos.copy()
    lowest = lowest_points(qpos, robot.rig)
    # In a run or a jump the feet are mostly in the air, so the floor is where they are lowest.
    low_end, median = np.quantile(lowest, [0.1, 0.5])
    offset = max(low_end, 0) + min(median, 0)
    if abs(offset) > OFF_THE_FLOOR:
        side = "above" if offset > 0 else "under"
        root_height = robot.stance[2]
        if offset < -FAR_UNDER * root_height or offset > root_height:
            raise InputError(
                f"{clip.name} puts {robot.name} {abs(offset):.2f} m {side} the floor. Positions "
                "must be metres, with z up and the floor at 0, and the clip must be for this robot."
            )
        qpos[:, 2] -= offset
        lowest -= offset
        clip = clip.noted(f"moved it onto the floor, which it was {abs(offset):.3f} m {side}.")
    if lowest.min() < -UNDER_THE_FLOOR:
        qpos[:, 2] += lift(-lowest - OFF_THE_FLOOR / 2, clip.loop)
        depth = f"{-lowest.min():.3f} m in frame {lowest.argmin()}"
        clip = clip.noted(f"lifted it where it is under the floor, at most by {depth}.")
    return dataclasses.replace(clip, qpos=qpos)
