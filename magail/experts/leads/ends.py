"""Joining a lead-in and a lead-out to a clip."""

import mujoco
import numpy as np
import torch

from magail.envs.body.robot import Robot
from magail.envs.features.dynamics import GRAVITY, foot_heights
from magail.envs.features.layout import QVEL_LINEAR
from magail.envs.features.tracking_inputs import LOOK_AHEAD
from magail.envs.tasks.robot import FALLEN_HEIGHT, FALLEN_TILT_COSINE
from magail.experts.leads.poses import LeadIn, root_turn

# Longer than the actor looks ahead, so that the first frame tells it of nothing but standing.
STANDING_SECONDS = max(LOOK_AHEAD) + 0.1
HIGHEST_LEAP = 0.3  # of the root's height, under the lowest point
# A robot ends a lively clip with other momentum than the reference. Steps let it get rid of that.
SETTLING_STEPS = 4
LIVELY_SPEED = 0.25  # m/s of the root, for a robot of a person's size
LIVELY_SECONDS = 1.0  # before the clip's end, in which that speed counts


def can_lead_into(robot: Robot, qpos: np.ndarray) -> bool:
    """Whether steps can reach that pose: it is upright, and neither on the floor nor in a leap."""
    height = robot.stance[2]
    is_upright = root_turn(robot.stance, qpos).as_matrix()[2, 2] > FALLEN_TILT_COSINE
    is_leaping = robot.rig.lowest(torch.from_numpy(qpos)) > HIGHEST_LEAP * height
    return bool(is_upright and qpos[2] > FALLEN_HEIGHT * height and not is_leaping)


def quietest_frame(robot: Robot, qpos: np.ndarray, qvel: np.ndarray) -> int:
    """The frame at which a loop is best entered and left: slow, upright, and with its feet low."""
    model = robot.model
    data = mujoco.MjData(model)
    weight = GRAVITY * model.body_subtreemass[robot.rig.root]
    costs = []  # in metres
    for pose, velocity in zip(qpos, qvel, strict=True):
        data.qpos[:] = pose
        data.qvel[:] = velocity
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_energyVel(model, data)
        costs.append(data.energy[1] / weight + abs(pose[2] - robot.stance[2]))
    lifts = foot_heights(robot, qpos).clip(min=0)
    return int(np.argmin(costs + lifts.mean(axis=1)))


def with_standing_ends(
    robot: Robot, qpos: np.ndarray, qvel: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """A clip at the control rate, begun and ended at rest in the robot's default pose.

    The clip's own frames stay as they are. An end that `can_lead_into` refuses gets nothing.
    Returns `qpos`, `qvel`, and how many frames the lead-in has.
    """
    lead_in = LeadIn(robot)
    before, velocities_before = _from_standing(lead_in, qpos[0], qvel[0])
    spare_steps = SETTLING_STEPS if _ends_lively(robot, qvel) else 0
    # A lead-out is a lead-in to the opposite velocity, played backwards.
    after, velocities_after = _from_standing(lead_in, qpos[-1], -qvel[-1], spare_steps)
    return (
        np.concatenate([before, qpos, after[::-1]]),
        np.concatenate([velocities_before, qvel, -velocities_after[::-1]]),
        len(before),
    )


def _ends_lively(robot: Robot, qvel: np.ndarray) -> bool:
    last = qvel[-round(LIVELY_SECONDS / robot.dt) :, QVEL_LINEAR]
    return bool(np.linalg.norm(last, axis=1).max() > LIVELY_SPEED * robot.size)


def _from_standing(
    lead_in: LeadIn, qpos: np.ndarray, qvel: np.ndarray, spare_steps: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """`qpos` and `qvel` of the frames before that state."""
    robot = lead_in.robot
    if not can_lead_into(robot, qpos):
        return np.empty((0, len(qpos))), np.empty((0, len(qvel)))
    moving = lead_in(qpos, qvel, spare_steps)
    standing = np.tile(moving[0], (round(STANDING_SECONDS / robot.dt), 1))
    poses = np.vstack([standing, moving, qpos])
    velocities = np.zeros((len(poses) - 1, len(qvel)))
    for frame in range(len(standing), len(velocities)):
        mujoco.mj_differentiatePos(
            robot.model, velocities[frame], 2 * robot.dt, poses[frame - 1], poses[frame + 1]
        )
    return poses[:-1], velocities
