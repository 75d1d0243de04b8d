"""A body's Jacobians and inverse dynamics in many frames at once.

MuJoCo is asked once for each frame. Asking it for each point too would take ten times as long.
"""

import mujoco
import numpy as np

from ..body.driven import DrivenBody


class Frames:
    """The body with `qpos` [frames, nq], and `qvel` and `qacc` [frames, nv].

    Attributes:
        needed: [frames, nv], the generalised forces that give those accelerations.
        at_centre: [frames, 3, nv], the Jacobian of the centre of mass.
        origins: [frames, links, 3], of all the model's links, in the world.
        root_rotation: [frames, 3, 3].
    """

    def __init__(
        self, body: DrivenBody, qpos: np.ndarray, qvel: np.ndarray, qacc: np.ndarray
    ) -> None:
        model = body.model
        root = body.rig.root
        count = len(qpos)
        self.needed = np.empty((count, model.nv))
        self.at_centre = np.empty((count, 3, model.nv))
        self.origins = np.empty((count, model.nbody, 3))
        self.root_rotation = np.empty((count, 3, 3))
        self._moves = _dofs_that_move_each_link(model)
        # Each degree of freedom's angular and linear velocity, at the centre of mass.
        self._axes = np.empty((count, model.nv, 6))
        self._centre = np.empty((count, 3))

        data = mujoco.MjData(model)
        for frame in range(count):
            data.qpos = qpos[frame]
            data.qvel = qvel[frame]
            data.qacc = qacc[frame]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_comVel(model, data)
            mujoco.mj_rne(model, data, 1, self.needed[frame])
            mujoco.mj_jacSubtreeCom(model, data, self.at_centre[frame], root)
            self.origins[frame] = data.xpos
            self.root_rotation[frame].flat = data.xmat[root]
            self._axes[frame] = data.cdof
            self._centre[frame] = data.subtree_com[model.body_rootid[root]]
        self.needed += model.dof_armature * qacc + model.dof_damping * qvel

    def along(self, directions: np.ndarray, points: np.ndarray, links: np.ndarray) -> np.ndarray:
        """[frames, points, directions, nv]: how fast points of those links move along each.

        Args:
            directions: [directions, 3], in the world. With its three axes, these are Jacobians.
            points: [frames, points, 3], in the world.
            links: [points] or [frames, points].
        """
        levers = (points - self._centre[:, None])[:, :, None]
        moments = np.cross(levers, directions)
        wrenches = np.concatenate([moments, np.broadcast_to(directions, moments.shape)], axis=3)
        frames, count = points.shape[:2]
        speeds = wrenches.reshape(frames, count * len(directions), 6) @ self._axes.mT
        speeds = speeds.reshape(frames, count, len(directions), self._moves.shape[1])
        speeds *= self._moves[links][..., None, :]
        return speeds

    def turning(self, link: int) -> np.ndarray:
        """[frames, 3, nv]: the Jacobian of that link's angular velocity."""
        return self._axes[..., :3].mT * self._moves[link]


def _dofs_that_move_each_link(model: mujoco.MjModel) -> np.ndarray:
    """Booleans [links, nv]."""
    moves = model.dof_bodyid == np.arange(model.nbody)[:, None]
    for link in range(1, model.nbody):  # a parent comes before its children
        moves[link] |= moves[model.body_parentid[link]]
    return moves
