"""From the orientation that a controller measures at its anchor link, to that of the root."""

import numpy as np
import torch
from torch import Tensor, nn

from magail.envs.body.kinematics import SLIDE, rotation
from magail.envs.body.robot import Robot
from magail.envs.features.chain import cross


class RootOrientation(nn.Module):
    """The joints between the root and the anchor are measured, so either tells the other.

    A policy therefore learns from the root alone, and can be exported for any anchor.
    """

    rests: Tensor  # [hinges, 3, 3]: the fixed rotation before each hinge on the way to the anchor
    last_rest: Tensor  # [3, 3], and after the last
    axes: Tensor  # [hinges, 3, 3]: each one's axis, as the matrix of the cross product
    to_angles: Tensor  # [joints, hinges]: a hinge is a driven joint, or follows one
    offsets: Tensor  # [hinges]

    def __init__(self, robot: Robot, anchor: int) -> None:
        super().__init__()
        model = robot.model
        hinges = []
        rests = []
        rest = np.eye(3)
        for link in _path(robot, anchor):
            rest = rest @ rotation(torch.from_numpy(model.body_quat[link])).numpy()
            for joint in np.flatnonzero((model.jnt_bodyid == link) & (model.jnt_type > SLIDE)):
                hinges.append(joint)
                rests.append(rest)
                rest = np.eye(3)
        to_angles = robot.transmission[model.jnt_dofadr[hinges]].T
        standing = (robot.stance - model.qpos0)[model.jnt_qposadr[hinges]]
        tables = {
            "rests": np.reshape(rests, (-1, 3, 3)),
            "last_rest": rest,
            "axes": np.cross(np.eye(3), model.jnt_axis[hinges, None]),
            "to_angles": to_angles,
            "offsets": standing - robot.stance[robot.angles] @ to_angles,
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table).float())

    def forward(self, orientation: Tensor, own_angles: Tensor, wanted_angles: Tensor) -> Tensor:
        """`motion_anchor_ori_b` [1, 6] as it would be with the root as the anchor.

        Args:
            orientation: [1, 6], as it is with this anchor.
            own_angles: [1, joints], of the robot, and `wanted_angles` of the reference.
        """
        x_axis = orientation[:, 0::2]
        y_axis = orientation[:, 1::2]
        between = torch.stack([x_axis, y_axis, cross(x_axis, y_axis)], dim=2)
        own = self._anchor_in_root(own_angles)
        wanted = self._anchor_in_root(wanted_angles)
        return (own @ between @ wanted.mT)[:, :, :2].flatten(1)

    def _anchor_in_root(self, joint_angles: Tensor) -> Tensor:
        """[3, 3], by Rodrigues' formula for each hinge."""
        angles = (joint_angles @ self.to_angles)[0] + self.offsets
        turn = self.last_rest
        for hinge in reversed(range(len(self.axes))):
            swept = self.axes[hinge] @ turn
            angle = angles[hinge]
            turn = turn + angle.sin() * swept + (1 - angle.cos()) * (self.axes[hinge] @ swept)
            turn = self.rests[hinge] @ turn
        return turn


def _path(robot: Robot, link: int) -> list[int]:
    """The links from below the root down to that one."""
    if link == robot.rig.root:
        return []
    return [*_path(robot, int(robot.model.body_parentid[link])), link]
