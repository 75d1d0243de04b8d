"""What a body's model tells about a motion: the torques that it takes, and how it is balanced."""

from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from magail.base.progress import with_progress

from ..body.driven import DrivenBody
from .layout import QPOS_QUAT, QVEL_SPIN

GRAVITY = 9.81
SMOOTHING_SECONDS = 0.04
# Metres above a link's lowest point: where it touches the floor, and what can share its load.
# The second is more, as a clip's feet are seldom quite flat.
SOLE, LOADED_SOLE = 0.015, 0.03
# A link bears less as it passes this height and speed. Clips hover and slide by about as much.
BEARING_HEIGHT, BEARING_SPEED = 0.04, 0.7
LEAST_BEARING = 0.03
FORCE_COST = 0.001  # of a contact force, against a force on the root that nothing explains
FRICTION = 0.7
CONE = np.array([[FRICTION, 0, 1], [-FRICTION, 0, 1], [0, FRICTION, 1], [0, -FRICTION, 1]]) / 2
ROUNDS = 8  # of leaving out the edges of those cones that would pull
LEVER, REACH_DAMPING = 0.3, 0.003  # of moving a foot: metres for a radian, and near a straight knee
ANKLED_LEG = 5  # joints, with which a leg can keep its foot level


@dataclass(frozen=True)
class Dynamics:
    torque: np.ndarray  # [frames, joints]
    lift: np.ndarray  # [frames, joints]: the angles that keep a moving foot clear of the floor
    bearing: np.ndarray  # [frames, feet], from 0 in the air to 1 on the floor
    supports: np.ndarray  # [frames, joints]: whether it bears the body at any time in the clip
    # [frames, 3 x (1 + feet), 3 + joints]: how the centre of mass moves about the support and about
    # each foot, in the root's axes, as the root and the joints turn.
    sway: np.ndarray
    # [frames, joints, 9]: the change of the servos' targets that shifts the centre of pressure,
    # that shifts the feet in the air, and that keeps those in place as the root turns. Each is for
    # a vector in the root's axes.
    reflex: np.ndarray


@dataclass(frozen=True)
class Contacts:
    """The `links` that near the floor in a clip, and the spheres of `Rig.surface`."""

    links: list[int]
    places: np.ndarray  # [frames, links, 3], where each would touch
    bearing: np.ndarray  # [frames, links]
    heights: np.ndarray  # likewise
    speeds: np.ndarray
    owners: np.ndarray  # each sphere's link
    points: np.ndarray  # [frames, spheres, 3], their lowest
    loads: np.ndarray  # [frames, spheres]: their shares of `bearing`


def dynamics_of(body: DrivenBody, qpos: Tensor, qvel: Tensor) -> Dynamics:
    """Of one clip. The links that rest on the floor share its weight and its acceleration."""
    model, data, contacts = body.model, mujoco.MjData(body.model), _contacts(body, qpos)
    acceleration = _smoothed(np.gradient(qvel.numpy(), body.dt, axis=0), body.dt)
    feet = [contacts.links.index(foot) for foot in body.feet]
    # `qvel` for a turn of the root about each axis, and of each driven joint with its followers.
    turning = np.hstack([np.eye(model.nv)[:, QVEL_SPIN], body.transmission])
    needed, centre = np.empty(model.nv), np.empty((3, model.nv))
    tipping = model.body_subtreemass[body.rig.root] / falling_seconds(body) ** 2  # N a metre
    torques, sways, reflexes, lifts = [], [], [], []
    rises = _rises(contacts, feet, body.clearance * body.stance[2])
    for frame in with_progress(range(len(qpos)), "preparing the reference", "frames"):
        weights = contacts.bearing[frame]
        data.qpos[:], data.qvel[:], data.qacc[:] = qpos[frame], qvel[frame], acceleration[frame]
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        mujoco.mj_rne(model, data, 1, needed)
        needed += model.dof_armature * data.qacc + model.dof_damping * data.qvel
        near = np.flatnonzero(contacts.loads[frame] > FORCE_COST / 10)
        at_points = _jacobians(data, contacts.points[frame, near], contacts.owners[near])
        edges = CONE @ at_points * np.sqrt(contacts.loads[frame, near, None, None])
        edges = edges.reshape(-1, model.nv)
        torques.append(_left_by_pushing(edges, needed) @ body.transmission)

        mujoco.mj_jacSubtreeCom(model, data, centre, body.rig.root)
        turn = data.xmat[body.rig.root].reshape(3, 3)
        at_links = _jacobians(data, contacts.places[frame], contacts.links)
        about = turn.T @ ((centre - at_links) @ turning)
        support = np.tensordot(weights, about, 1) / (weights.sum() + LEAST_BEARING)
        sways.append(np.concatenate([support, *about[feet]], dtype=np.float32))

        braking = -tipping * centre[:2].T @ turn[:2]
        pressing = body.transmission.T @ (braking - edges.T @ _forces(edges, edges, braking))
        swings = np.stack([_swing(body, data, contacts.links[i], at_links[i]) for i in feet])
        lifts.append(rises[frame] @ swings[..., -1])
        swinging = ((1 - weights[feet, None, None]) * swings[..., :-1]).sum(axis=0)
        reflex = np.hstack([pressing / body.stiffness[:, None], swinging])
        reflexes.append(np.float32(min(weights.sum(), 1)) * reflex.astype(np.float32))
    torque = _smoothed(np.stack(torques), body.dt).clip(*body.torque_range.T)
    reflex = _smoothed(np.stack(reflexes), body.dt)
    lift = _smoothed(np.stack(lifts), body.dt)
    lift += (body.dt / 2 + body.damping / body.stiffness) * np.gradient(lift, body.dt, axis=0)
    borne = {*body.feet, *np.compress(contacts.bearing.max(axis=0) > 0.5, contacts.links)}
    limbs = map(body.rig.below, model.jnt_bodyid[body.joints])
    supports = np.tile([not borne.isdisjoint(limb) for limb in limbs], (len(qpos), 1))
    return Dynamics(torque, lift, contacts.bearing[:, feet], supports, np.stack(sways), reflex)


@torch.enable_grad()
def standing_torques(body: DrivenBody, qpos: Tensor) -> Tensor:
    """[N, joints] that hold up a robot's weight on its lowest points, in poses without a clip."""
    qpos = qpos.detach().requires_grad_()
    heights, weight = (
        body.rig.heights(qpos)[0],
        GRAVITY * body.model.body_subtreemass[body.rig.root],
    )
    above = (heights - heights.amin(dim=1, keepdim=True)).detach()
    loads = weight * (-above.square() / LOADED_SOLE**2).softmax(dim=1)
    (gradient,) = torch.autograd.grad((loads * heights).sum(), qpos)
    # Past its root, a robot has one position for each velocity.
    on_joints = gradient[:, QPOS_QUAT.stop :]
    return -on_joints @ torch.from_numpy(body.transmission[QVEL_SPIN.stop :])


def falling_seconds(body: DrivenBody) -> float:
    """The time constant of the standing body, as an inverted pendulum."""
    return float(np.sqrt(0.85 * body.stance[2] / GRAVITY))  # its centre of mass is below the root


def _smoothed(values: np.ndarray, dt: float) -> np.ndarray:
    return gaussian_filter1d(values, SMOOTHING_SECONDS / dt, axis=0, mode="nearest")


def _jacobians(
    data: mujoco.MjData, points: np.ndarray, links: np.ndarray | list[int]
) -> np.ndarray:
    jacobians = np.empty((len(points), 3, data.model.nv))
    for jacobian, point, link in zip(jacobians, points, links, strict=True):
        mujoco.mj_jac(data.model, data, jacobian, None, point, link)
    return jacobians


def _forces(edges: np.ndarray, used: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Along `edges` [forces, nv], if the `used` ones are to give the root what is `needed`."""
    on_root = used[:, :6]
    return edges[:, :6] @ np.linalg.solve(on_root.T @ on_root + FORCE_COST * np.eye(6), needed[:6])


def _left_by_pushing(edges: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """What remains of `needed` [nv] for the joints, since a floor cannot pull."""
    forces = np.ones(len(edges))
    for _ in range(ROUNDS):
        forces = _forces(edges, edges[forces > 0], needed) if (forces > 0).any() else forces
    return needed - forces.clip(min=0) @ edges


def _swing(body: DrivenBody, data: mujoco.MjData, foot: int, at_sole: np.ndarray) -> np.ndarray:
    """[joints, 7]: one foot's last two parts of `Dynamics.reflex`, and what raises it.

    A foot with an ankle stays level. Without one, only the point of the Jacobian `at_sole` counts.
    """
    moving, turning = np.empty((2, 3, body.model.nv))
    mujoco.mj_jacBody(body.model, data, moving, turning, foot)
    has_ankle = turning[:, body.speeds].any(axis=0).sum() >= ANKLED_LEG
    moving, lever = (moving, LEVER) if has_ankle else (at_sole, 0.0)
    jacobian = np.vstack([moving, lever * turning]) @ body.transmission
    inverse = jacobian.T @ np.linalg.inv(jacobian @ jacobian.T + REACH_DAMPING * np.eye(6))
    turn = data.xmat[body.rig.root].reshape(3, 3)
    carried = np.vstack([moving[:, 3:6], lever * turning[:, 3:6]])  # by the root, as that turns
    return np.hstack([inverse[:, :2] @ turn[:2], -inverse @ carried, inverse[:, 2:3]])


def _rises(contacts: Contacts, feet: list[int], clearance: float) -> np.ndarray:
    """[frames, feet]: what a foot that moves lacks of `clearance` above the links that bear."""
    others = contacts.bearing[:, None] * (1 - np.eye(len(contacts.links))[feet])
    borne = others.sum(axis=2)
    floor = (others * contacts.heights[:, None]).sum(axis=2) / (borne + LEAST_BEARING)
    moving = 1 - np.exp(-((contacts.speeds[:, feet] / BEARING_SPEED) ** 2))
    lacking = (clearance + floor - contacts.heights[:, feet]).clip(0, 2 * clearance)
    return lacking * moving * (2 * borne).clip(max=1)


def _contacts(body: DrivenBody, qpos: Tensor) -> Contacts:
    heights, owners = body.rig.heights(qpos)
    links = sorted({*body.feet, *owners[heights.amin(dim=0) < 2 * BEARING_HEIGHT].tolist()})
    centres = body.rig.pose(qpos).locate(body.rig.surface()[0])
    velocities = torch.gradient(centres, spacing=body.dt, dim=0)[0]
    of_links, loads = [], torch.zeros_like(heights)
    for link in links:
        own = torch.from_numpy(owners == link)
        lowest = heights[:, own].amin(dim=1)
        above = (heights[:, own] - lowest[:, None]).square()
        shares = (-above / SOLE**2).softmax(dim=1)[..., None]
        speed = (shares * velocities[:, own]).sum(dim=1).norm(dim=1)
        # A shin is near the floor too, but its foot is nearer.
        limb = torch.from_numpy(np.isin(owners, body.rig.below(link)))
        over_end = lowest - heights[:, limb].amin(dim=1)
        doubts = [lowest.relu() / BEARING_HEIGHT, speed / BEARING_SPEED, over_end / SOLE]
        bearing = (-torch.stack(doubts).square().sum(dim=0)).exp()
        of_links.append(((shares * centres[:, own]).sum(dim=1), bearing, lowest, speed))
        loads[:, own] = (-above / LOADED_SOLE**2).softmax(dim=1) * bearing[:, None]
    points = torch.cat([centres[..., :2], heights[..., None]], dim=2).numpy()
    places, bearings, lows, speeds = (
        torch.stack(column, dim=1).numpy() for column in zip(*of_links, strict=True)
    )
    return Contacts(links, places, bearings, lows, speeds, owners, points, loads.numpy())
