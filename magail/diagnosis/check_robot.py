"""Before a robot trains: can it stand, and has it the torque and the speed for its clips?"""

import math
from collections.abc import Iterator

import mujoco
import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.names import listed
from magail.envs.body.couplings import JOINT_EQUALITY, joint_name
from magail.envs.body.robot import Robot
from magail.envs.features.dynamics import NeededTorques

JUDGED_FRAMES = 3000
PIECE_FRAMES = 1000  # that are prepared at once
# A joint lacks torque if it needs more than its limit in over this share of a clip. Single frames
# say little, as the estimate comes from differentiating the clip twice.
LACKING_SHARE = 0.05
PLAYBACK_SPEEDS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)  # that are tried, as shares of the present
BESIDE_FEET = 0.05  # of a leg's length, by which the centre of mass may be outside the feet
BETTER_POSE = "Give it a keyframe named stand, or a `pose` in a body config, in which it can."


def check_stands(robot: Robot) -> None:
    """Refuse a robot that cannot stand, unless a model has trained on it already."""
    if robot.file.by_structure:
        _check_driven(robot)
        _check_balanced(robot)
        _check_strong(robot)


def demands(
    robot: Robot, library: MotionLibrary, playback_speed: float = 1.0, frames: int = JUDGED_FRAMES
) -> list[str]:
    """A note for each clip that needs more torque or speed than a joint has.

    Args:
        playback_speed: At which the clips are played already.
        frames: The most that are judged, of all clips together.
    """
    stride = math.ceil(sum(clip.duration for clip in library.clips) / robot.dt / frames)
    notes = [_demands(robot, library, i, stride, playback_speed) for i in range(len(library.clips))]
    return [note for note in notes if note]


def _link(robot: Robot, link: int) -> str:
    return robot.model.body(link).name or str(link)


def _check_driven(robot: Robot) -> None:
    """A hip or a knee that nothing holds gives way. An ankle or a toe may be passive."""
    model = robot.model
    if (model.eq_active0 & (model.eq_type != JOINT_EQUALITY)).any() or model.ntendon:
        return  # a linkage may drive it
    held = {*robot.joints.tolist(), *robot.rig.followers, *np.flatnonzero(model.jnt_stiffness)}
    for leg in robot.anatomy.legs:
        for joint in leg.joints:
            if joint not in held and (leg.ankle is None or joint < leg.ankle):
                link = _link(robot, model.jnt_bodyid[joint])
                raise InputError(
                    f"{robot.name} cannot stand: nothing drives the joint "
                    f"{joint_name(model, joint)} of its link {link}, which bears its weight. "
                    "Give it a <motor> or a <position>, or remove it."
                )


def _check_balanced(robot: Robot) -> None:
    """Of a robot with soles, or with more than two feet. One on two points must keep stepping."""
    legs = robot.anatomy.legs
    for leg in legs:
        if set(robot.feet).isdisjoint(robot.rig.below(leg.links[0])):
            raise InputError(
                f"{robot.name} cannot stand: in its standing pose it rests on "
                f"{listed([_link(robot, foot) for foot in robot.feet])}, and its foot "
                f"{_link(robot, leg.links[-1])} is off the floor. {BETTER_POSE}"
            )
    if len(legs) <= 2 and any(leg.ankle is None for leg in legs):
        return
    data = mujoco.MjData(robot.model)
    data.qpos[:] = robot.stance
    mujoco.mj_kinematics(robot.model, data)
    mujoco.mj_comPos(robot.model, data)
    points, _ = robot.rig.surface(robot.feet)
    feet = robot.rig.pose(torch.from_numpy(robot.stance)).locate(points).numpy()[:, :2]
    centre = data.subtree_com[robot.rig.root, :2]
    outside = float(np.linalg.norm(centre - centre.clip(feet.min(axis=0), feet.max(axis=0))))
    if outside > BESIDE_FEET * robot.anatomy.leg_length:
        raise InputError(
            f"{robot.name} cannot stand: in its standing pose its centre of mass is {outside:.2f} "
            f"m outside its feet, {listed([_link(robot, foot) for foot in robot.feet])}. Check the "
            f"links' masses. {BETTER_POSE}"
        )


def _check_strong(robot: Robot) -> None:
    qpos = torch.from_numpy(robot.stance).expand(2, -1)
    torque = NeededTorques(robot, qpos, qpos.new_zeros(2, robot.model.nv)).at(0)[0]
    in_legs = np.isin(robot.joints, [joint for leg in robot.anatomy.legs for joint in leg.joints])
    shares = _shares(robot, torque) * in_legs
    index = shares.argmax()
    if shares[index] > 1:
        link = _link(robot, robot.model.jnt_bodyid[robot.joints[index]])
        raise InputError(
            f"{robot.name} cannot stand: the joint {robot.joint_names[index]} of its link {link} "
            f"needs {abs(torque[index]):.3g} N m to hold its standing pose, and has "
            f"{abs(torque[index]) / shares[index]:.3g}. Raise its limit in the file or as `torque` "
            "in a body config, check the links' masses, or give it a straighter `pose`."
        )


def _shares(robot: Robot, torque: np.ndarray) -> np.ndarray:
    """[..., joints]: of each joint's limit in that direction."""
    least, greatest = robot.torque_range.T
    return np.abs(torque) / np.where(torque > 0, greatest, -least).clip(min=1e-9)


def _pieces(library: MotionLibrary, index: int) -> Iterator[tuple[Tensor, Tensor]]:
    """A clip's `qpos` and `qvel` at the control rate."""
    frames = max(math.floor(float(library.durations[index]) / library.dt) + 1, 2)
    times = torch.arange(frames).double() * library.dt
    for piece in times.tensor_split(math.ceil(frames / PIECE_FRAMES)):
        qpos, qvel = library.at(torch.tensor(index), piece)
        yield qpos.double(), qvel.double()


def _demands(
    robot: Robot, library: MotionLibrary, index: int, stride: int, playback_speed: float
) -> str:
    """A note on the joints that lack torque or speed for one clip, or nothing."""
    clip = library.clips[index]
    pieces = [NeededTorques(robot, *piece, stride) for piece in _pieces(library, index)]

    def torque_shares(speed: float) -> np.ndarray:
        torques = [piece.at(speed) for piece in pieces]
        return np.quantile(_shares(robot, np.concatenate(torques)), 1 - LACKING_SHARE, axis=0)

    def lacking(shares: np.ndarray, what: str) -> list[str]:
        worst_first = [joint for joint in np.argsort(-shares) if shares[joint] > 1]
        joints = [f"{robot.joint_names[joint]} ({shares[joint]:.0%})" for joint in worst_first]
        return [f"more {what} than the limit of {listed(joints)}"] if joints else []

    of_torque = torque_shares(1)
    of_speed = np.abs(np.asarray(clip.qvel)[:, robot.speeds]).max(axis=0) / robot.speed
    faults = [*lacking(of_torque, "torque"), *lacking(of_speed, "speed")]
    if not faults:
        return ""
    found = f"{clip.name}: on {robot.name} it needs {', and '.join(faults)}."
    slow_enough = [speed for speed in PLAYBACK_SPEEDS if speed * of_speed.max() <= 1]
    slowest = torque_shares(PLAYBACK_SPEEDS[-1])
    if slow_enough and slowest.max() <= 1:
        speed = next(speed for speed in slow_enough if torque_shares(speed).max() <= 1)
        return f"{found} It would fit at --playback-speed {speed * playback_speed:.2g}."
    if slowest.max() <= 1:
        return (
            f"{found} It would fit only at --playback-speed {playback_speed / of_speed.max():.2g}."
        )
    too_weak = listed([robot.joint_names[joint] for joint in np.flatnonzero(slowest > 1)])
    remedy = f"{found} No playback speed fits {too_weak}, so the policy must depart from the clip."
    if slow_enough and of_speed.max() > 1:
        remedy += (
            f" Its speeds would fit at --playback-speed {slow_enough[0] * playback_speed:.2g}."
        )
    return remedy
