"""What a body's model tells about a motion: the torques that it takes, and how it is balanced."""

from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..body.driven import DrivenBody

SMOOTHING_SECONDS = 0.04
SOLE = 0.015  # metres above a link's lowest point, within which its other points share its load
# A link bears less as it passes this height and speed. Clips hover and slide by about as much.
BEARING_HEIGHT, BEARING_SPEED = 0.04, 0.7
FORCE_COST = 0.03  # of a contact force, against a force on the root that nothing explains
MOMENT_ARM = 1.0  # metres: what makes a moment on the root comparable with a force


@dataclass(frozen=True)
class Dynamics:
    torque: np.ndarray  # [frames, joints]
    bearing: np.ndarray  # [frames, feet], from 0 in the air to 1 on the floor
    # [frames, 3 x (1 + feet), 3 + joints]: how the centre of mass moves about the support and about
    # each foot, in the root's axes, as the root and the joints turn.
    sway: np.ndarray


def dynamics_of(body: DrivenBody, qpos: Tensor, qvel: Tensor) -> Dynamics:
    """Of one clip. The links that rest on the floor share its weight and its acceleration."""
    model, data = body.model, mujoco.MjData(body.model)
    links, places, bearing = _contacts(body, qpos)
    acceleration = _smoothed(np.gradient(qvel.numpy(), body.dt, axis=0), body.dt)
    feet, turning = [links.index(foot) for foot in body.feet], [3, 4, 5, *body.speeds]
    needed, centre = np.empty(model.nv), np.empty((3, model.nv))
    at_links, units = np.empty((len(links), 3, model.nv)), np.repeat([1, 1 / MOMENT_ARM], 3)
    torques, sways = [], []
    for frame, weights in enumerate(bearing):
        data.qpos[:], data.qvel[:], data.qacc[:] = qpos[frame], qvel[frame], acceleration[frame]
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        mujoco.mj_rne(model, data, 1, needed)
        needed += model.dof_armature * data.qacc + model.dof_damping * data.qvel
        for jacobian, place, link in zip(at_links, places[frame], links, strict=True):
            mujoco.mj_jac(model, data, jacobian, None, place, link)
        pushes = (at_links * np.sqrt(weights)[:, None, None]).reshape(-1, model.nv)
        on_root = pushes[:, :6] * units
        shares = np.linalg.solve(on_root.T @ on_root + FORCE_COST * np.eye(6), needed[:6] * units)
        torques.append((needed - on_root @ shares @ pushes)[body.speeds])

        mujoco.mj_jacSubtreeCom(model, data, centre, body.rig.root)
        about = data.xmat[body.rig.root].reshape(3, 3).T @ (centre - at_links)[..., turning]
        support = np.tensordot(weights, about, 1) / (weights.sum() + FORCE_COST)
        sways.append(np.concatenate([support, *about[feet]], dtype=np.float32))
    torque = _smoothed(np.stack(torques), body.dt).clip(-body.torque, body.torque)
    return Dynamics(torque, bearing[:, feet], np.stack(sways))


def _smoothed(values: np.ndarray, dt: float) -> np.ndarray:
    return gaussian_filter1d(values, SMOOTHING_SECONDS / dt, axis=0, mode="nearest")


def _contacts(body: DrivenBody, qpos: Tensor) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The links that near the floor, where each would touch it, and how surely [frames, links]."""
    heights, owners = body.rig.heights(qpos)
    links = sorted({*body.feet, *owners[heights.amin(dim=0) < 2 * BEARING_HEIGHT].tolist()})
    pose, places, bearing = body.rig.pose(qpos), [], []
    for link in links:
        own, points = heights[:, owners == link], pose.locate(body.rig.surface([link])[0])
        shares = (-(own - own.amin(dim=1, keepdim=True)).square() / SOLE**2).softmax(dim=1)
        velocity = (shares[..., None] * torch.gradient(points, spacing=body.dt, dim=0)[0]).sum(1)
        away = (own.amin(dim=1).relu() / BEARING_HEIGHT) ** 2
        places.append((shares[..., None] * points).sum(dim=1))
        bearing.append((-away - velocity.square().sum(dim=1) / BEARING_SPEED**2).exp())
    return links, torch.stack(places, dim=1).numpy(), torch.stack(bearing, dim=1).numpy()
