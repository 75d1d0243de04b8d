"""A gait at other speeds than were captured.

A discriminator that knows a gait at one speed pays nothing at any other, and a policy that is told
to go slower or faster then finds a gait of its own.
"""

import dataclasses

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from magail.envs.body.kinematics import SLIDE, limited_joints
from magail.envs.body.rig import Rig
from magail.envs.body.robot import Robot
from magail.envs.features.dynamics import foot_heights, with_feet_at
from magail.envs.features.heading import turn_vector, yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_HEIGHT, QPOS_QUAT, QVEL_FLOOR

from .clip import Clip
from .library import MotionLibrary

SHARES = (0.75, 0.5, 0.25)  # of a robot's stride
LIFT_POWER = 0.5  # a shorter step is lower only by this power of its share, or the foot would drag
MOVING = 0.5  # m/s: a slower clip has no stride to change
FACTORS = (0.35, 0.6, 0.8, 1.25, 1.55)  # of a person's speed
STRIDE_POWER = 0.7  # people change their stride by this power of their speed, and their rhythm less
SPEED_BIN = 0.25  # m/s
SPEED_SECONDS = 0.15  # over which a speed is smoothed
LEAST_STEPS = 4  # control steps that a faster copy must outlast
ROUNDS = 5  # of fitting the weights. With many more, a few copies would get them all


def _scaled(qpos: np.ndarray, rig: Rig, share: float, neutral: np.ndarray) -> np.ndarray:
    """With that share of the travel, and of each joint's way from the `neutral` qpos."""
    model = rig.model
    qpos = qpos.copy()
    qpos[:, QPOS_FLOOR] *= share
    angles = model.jnt_qposadr[model.jnt_type >= SLIDE]
    qpos[:, angles] = (neutral + share * (qpos - neutral))[:, angles]
    _, columns, low, high = limited_joints(model)
    qpos[:, columns] = qpos[:, columns].clip(low, high)
    return qpos


def _with_stride(clip: Clip, rig: Rig, share: float) -> Clip:
    """The same rhythm and posture, with that share of the stride."""
    qpos = _scaled(clip.qpos, rig, share, clip.qpos.mean(axis=0))
    before, after = (rig.lowest(torch.from_numpy(one)).numpy() for one in (clip.qpos, qpos))
    qpos[:, QPOS_HEIGHT] += (min(share, 1) * before - after)[:, None]
    return dataclasses.replace(clip, qpos=qpos, qvel=None).fitted(rig)


def _towards_standing(clip: Clip, robot: Robot, share: float) -> Clip:
    """The same rhythm, with that share of the stride and of the way from the robot's default pose.

    A gait's own posture is often too tall and narrow to stand in.
    """
    stance = robot.stance
    qpos = _scaled(clip.qpos, robot.rig, share, stance)
    qpos[:, QPOS_HEIGHT] = (stance + share * (qpos - stance))[:, QPOS_HEIGHT]
    qpos[:, QPOS_QUAT] = _less_tilted(qpos[:, QPOS_QUAT], share, stance[QPOS_QUAT])
    lifts = foot_heights(robot, clip.qpos).clip(min=0)
    qpos = with_feet_at(robot, qpos, share**LIFT_POWER * lifts)
    return dataclasses.replace(clip, qpos=qpos, qvel=None).fitted(robot.rig)


def _less_tilted(quats: np.ndarray, share: float, upright: np.ndarray) -> np.ndarray:
    """Quaternions [frames, 4] with their headings, and that share of their tilt from `upright`."""
    headings = yaw(torch.from_numpy(quats)).numpy()
    turns = Rotation.from_rotvec(headings[:, None] * [0, 0, 1])
    level = turns * Rotation.from_quat(upright, scalar_first=True)
    tilts = level.inv() * Rotation.from_quat(quats, scalar_first=True)
    return (level * tilts**share).as_quat(scalar_first=True)


def _mean_speed(clip: Clip) -> float:
    return float(np.linalg.norm(np.asarray(clip.qvel)[:, QVEL_FLOOR], axis=1).mean())


def with_shorter_strides(
    library: MotionLibrary, robot: Robot, mirror: bool
) -> tuple[MotionLibrary, list[str]]:
    """With slower copies of the slowest gait, and a note on that."""
    clips = library.clips
    weights = library.weights[: len(clips)].tolist()
    speeds = map(_mean_speed, clips)
    moving = [(speed, i) for i, speed in enumerate(speeds) if speed > MOVING and weights[i]]
    if not moving:
        return library, []
    speed, index = min(moving)
    copies = [_towards_standing(clips[index], robot, share) for share in SHARES]
    weights += [weights[index]] * len(SHARES)
    note = f"{clips[index].name}: added copies with shorter strides, for under {speed:.2f} m/s."
    return MotionLibrary([*clips, *copies], library.rig, library.dt, weights, mirror), [note]


def at_speeds(
    library: MotionLibrary, speeds: tuple[float, float], mirror: bool
) -> tuple[MotionLibrary, list[str]]:
    """With slower and faster copies of the clips, and a note on that.

    All are weighted to go forwards evenly at the speeds between the two of `speeds`, in m/s.
    """
    clips = []
    weights = []
    for clip, weight in zip(library.clips, library.weights.tolist(), strict=False):
        copies = _at_other_speeds(clip, library.rig, library.dt)
        clips += [clip, *copies]
        weights += [weight] + [weight / 2] * len(copies)
    low = speeds[0] - SPEED_BIN / 2
    high = speeds[1] + SPEED_BIN / 2
    edges = np.linspace(low, high, round((high - low) / SPEED_BIN) + 1)
    shares = np.stack([np.histogram(_forward_speeds(c), edges)[0] / c.frames for c in clips])
    fitted = np.array(weights)
    if not (fitted @ shares).any():
        return library, [f"no clip goes forwards at anything near {speeds[0]:g} m/s or more."]
    for _ in range(ROUNDS):  # Richardson and Lucy's iteration, towards a flat histogram
        fitted *= shares @ (1 / (fitted @ shares).clip(min=1e-12))
    note = (
        "added slower and faster copies of the clips, and weighted all to go forwards evenly at "
        f"{speeds[0]:g} to {speeds[1]:g} m/s. --no-vary-speed takes them as they are."
    )
    kept = np.flatnonzero(fitted)
    varied = [clips[index] for index in kept]
    return MotionLibrary(varied, library.rig, library.dt, fitted[kept].tolist(), mirror), [note]


def _at_other_speeds(clip: Clip, rig: Rig, dt: float) -> list[Clip]:
    """Copies of a moving clip at `FACTORS` times its speed, by their stride and their rhythm."""
    if _mean_speed(clip) <= MOVING:
        return []
    copies = []
    for factor in FACTORS:
        copy = _with_stride(clip, rig, factor**STRIDE_POWER)
        copy = copy.played_at(factor ** (1 - STRIDE_POWER))
        if copy.loop or copy.duration > LEAST_STEPS * dt:
            copies.append(copy)
    return copies


def _forward_speeds(clip: Clip) -> np.ndarray:
    heading = yaw(torch.from_numpy(clip.qpos[:, QPOS_QUAT]))
    ahead = turn_vector(torch.from_numpy(np.asarray(clip.qvel)[:, QVEL_FLOOR]), -heading)[:, 0]
    return gaussian_filter1d(ahead.numpy(), SPEED_SECONDS * clip.fps, mode="nearest")
