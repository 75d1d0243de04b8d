"""A reference as controllers read it: BeyondMimic's six arrays, with a row for each frame."""

from collections import Counter

import mujoco
import numpy as np
import torch
from torch import Tensor

from magail.envs.body.robot import Robot
from magail.envs.features.reference import Reference

TABLES = ("joint_pos", "joint_vel", "body_pos_w", "body_quat_w", "body_lin_vel_w", "body_ang_vel_w")
REPEAT_MARK = 1e-6  # rad/s, added to a speed for each earlier frame that has the same command


def command_table(robot: Robot, reference: Reference) -> Tensor:
    """Each frame's `joint_pos` and `joint_vel` [frames, 2 x joints], with no two rows alike.

    In a stand or a loop, a command would not tell its frame, though the action depends on what
    comes next. So a repeated one is marked, by far less than any sensor could measure.
    """
    columns = [reference.qpos[:, robot.angles], reference.qvel[:, robot.speeds]]
    commands = torch.cat(columns, dim=1).float().numpy() + 0.0  # which makes -0.0 the same as 0.0
    repeats: Counter[bytes] = Counter()
    for command in commands:
        unmarked = command.tobytes()
        speeds = command[len(robot.joints) :]
        speeds[np.abs(speeds).argmin()] += REPEAT_MARK * repeats[unmarked]
        repeats[unmarked] += 1
    return torch.from_numpy(commands)


def link_tables(robot: Robot, reference: Reference, links: list[int]) -> list[Tensor]:
    """The last four `TABLES` [frames, links, 3 or 4]: of the links' origins, in world axes."""
    model = robot.model
    data = mujoco.MjData(model)
    frames = []
    for qpos, qvel in zip(reference.qpos.numpy(), reference.qvel.numpy(), strict=True):
        data.qpos[:] = qpos
        data.qvel[:] = qvel
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        positions = data.xpos[links]
        angular, at_centre = np.hsplit(data.cvel[links], 2)
        linear = at_centre + np.cross(angular, positions - data.subtree_com[robot.rig.root])
        frames.append((positions, data.xquat[links], linear, angular))
    return [torch.from_numpy(np.stack(table)).float() for table in zip(*frames, strict=True)]
