"""What a body's model tells about a motion: the torques that it takes, and how it is balanced."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import mujoco
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from magail.base.progress import with_progress

from ..body.driven import DrivenBody
from .layout import QPOS_QUAT, QVEL_ANGULAR

GRAVITY = 9.81
SMOOTHING_SECONDS = 0.04
SOLE = 0.015  # metres above a link's lowest point, within which it touches the floor
LOADED_SOLE = 0.03  # and shares its load. That is more, as a clip's feet are seldom quite flat.
# A link bears less as it passes this height and speed. Clips hover and slide by about as much.
BEARING_HEIGHT = 0.04  # metres
BEARING_SPEED = 0.7  # m/s
LEAST_BEARING = 0.03
FORCE_COST = 0.001  # of a contact force, against a force on the root that nothing explains
FRICTION = 0.7
CONE = np.array([[FRICTION, 0, 1], [-FRICTION, 0, 1], [0, FRICTION, 1], [0, -FRICTION, 1]]) / 2
ROUNDS = 8  # of leaving out the edges of those cones that would pull
LEVER = 0.3  # the metres that a radian counts for, in moving a foot
REACH_DAMPING = 0.003  # of that move, near a straight knee
COM_HEIGHT = 0.85  # of a standing body, as a share of its root's
ANKLED_LEG = 5  # joints, with which a leg can keep its foot level


@dataclass(frozen=True)
class Dynamics:
    """What following a clip takes, frame by frame."""

    torque: np.ndarray  # [frames, joints]
    lift: np.ndarray  # [frames, joints]: the angles that keep a moving foot clear of the floor
    bearing: np.ndarray  # [frames, feet], from 0 in the air to 1 on the floor
    supports: np.ndarray  # [frames, joints]: whether it bears the body at any time in the clip
    # [frames, 3 x (1 + feet), 3 + joints]: how the centre of mass moves about the support and about
    # each foot, in the root's axes, as the root and the joints turn.
    com_jacobian: np.ndarray
    # [frames, joints, 9]: the change of the servos' targets that shifts the centre of pressure,
    # that shifts the feet in the air, and that keeps those in place as the root turns. Each is for
    # a vector in the root's axes.
    feedback: np.ndarray

    @classmethod
    def joined(cls, clips: Sequence[Self]) -> Self:
        """Of those clips, one after another."""
        tables = {}
        for name in vars(clips[0]):
            tables[name] = np.concatenate([vars(clip)[name] for clip in clips])
        return cls(**tables)


@dataclass(frozen=True)
class Contacts:
    """The `links` that near the floor in a clip, and the spheres of `Rig.surface`."""

    links: list[int]
    positions: np.ndarray  # [frames, links, 3], where each would touch
    bearing: np.ndarray  # [frames, links]
    heights: np.ndarray  # likewise
    speeds: np.ndarray
    owners: np.ndarray  # each sphere's link
    points: np.ndarray  # [frames, spheres, 3], their lowest
    loads: np.ndarray  # [frames, spheres]: their shares of `bearing`


class Frame(NamedTuple):
    """One row of each of those tables of `Dynamics`, before it is smoothed."""

    torque: np.ndarray
    lift: np.ndarray
    com_jacobian: np.ndarray
    feedback: np.ndarray


def dynamics_of(body: DrivenBody, qpos: Tensor, qvel: Tensor) -> Dynamics:
    """Of one clip: `qpos` [frames, nq] and `qvel` [frames, nv], a control step apart.

    The links that rest on the floor share its weight and its acceleration.
    """
    data = mujoco.MjData(body.model)
    contacts = _contacts(body, qpos)
    acceleration = _smoothed(np.gradient(qvel.numpy(), body.dt, axis=0), body.dt)
    solver = _FrameSolver(body, contacts)
    frames = []
    for index in with_progress(range(len(qpos)), "preparing the reference", "frames"):
        data.qpos[:] = qpos[index]
        data.qvel[:] = qvel[index]
        data.qacc[:] = acceleration[index]
        frames.append(solver.solve(data, index))

    torque = _smoothed(np.stack([frame.torque for frame in frames]), body.dt)
    lift = _smoothed(np.stack([frame.lift for frame in frames]), body.dt)
    lift += (body.dt / 2 + body.damping / body.stiffness) * np.gradient(lift, body.dt, axis=0)
    return Dynamics(
        torque=torque.clip(*body.torque_range.T),
        lift=lift,
        bearing=contacts.bearing[:, solver.feet],
        supports=np.tile(_supporting_joints(body, contacts), (len(qpos), 1)),
        com_jacobian=np.stack([frame.com_jacobian for frame in frames]),
        feedback=_smoothed(np.stack([frame.feedback for frame in frames]), body.dt),
    )


class NeededTorques:
    """What a clip, as in `dynamics_of`, asks of the joints in every `stride`th frame."""

    def __init__(self, body: DrivenBody, qpos: Tensor, qvel: Tensor, stride: int = 1) -> None:
        self._transmission = body.transmission
        data = mujoco.MjData(body.model)
        solver = _FrameSolver(body, _contacts(body, qpos))
        acceleration = _smoothed(np.gradient(qvel.numpy(), body.dt, axis=0), body.dt)
        self._frames = []
        for index in range(0, len(qpos), stride):
            data.qpos[:] = qpos[index]
            data.qvel[:] = 0
            data.qacc[:] = 0
            weight = _needed_forces(data)
            data.qvel[:] = qvel[index]
            data.qacc[:] = acceleration[index]
            friction = body.model.dof_damping * data.qvel
            inertia = _needed_forces(data) - weight - friction
            forces = np.stack([weight, friction, inertia])
            self._frames.append((solver.cone_edges(data, index), forces))

    def at(self, speed: float) -> np.ndarray:
        """[frames, joints], beyond any limit, if it is played `speed` times as fast."""
        powers = speed ** np.arange(3)
        torques = [_left_by_pushing(edges, powers @ forces) for edges, forces in self._frames]
        return np.stack(torques) @ self._transmission


class _FrameSolver:
    """Inverse dynamics with contacts, for the frames of one clip."""

    def __init__(self, body: DrivenBody, contacts: Contacts) -> None:
        model = body.model
        self.body = body
        self.contacts = contacts
        self.feet = [contacts.links.index(foot) for foot in body.feet]
        self.rises = _rises(contacts, self.feet, body)
        # `qvel` as the root turns about each axis, and each driven joint with its followers.
        self.to_qvel = np.hstack([np.eye(model.nv)[:, QVEL_ANGULAR], body.transmission])
        # Newtons for each metre by which the centre of mass is off its support.
        self.tipping = model.body_subtreemass[body.rig.root] / falling_seconds(body) ** 2

    def solve(self, data: mujoco.MjData, index: int) -> Frame:
        """Of the frame `index`, whose `qpos`, `qvel` and `qacc` are in `data`."""
        body = self.body
        contacts = self.contacts
        bearing = contacts.bearing[index]
        needed = _needed_forces(data)
        edges = self.cone_edges(data, index)
        torque = _left_by_pushing(edges, needed) @ body.transmission

        at_centre = np.empty((3, body.model.nv))
        mujoco.mj_jacSubtreeCom(body.model, data, at_centre, body.rig.root)
        at_links = _jacobians(data, contacts.positions[index], contacts.links)
        root_rotation = data.xmat[body.rig.root].reshape(3, 3)
        about_links = root_rotation.T @ ((at_centre - at_links) @ self.to_qvel)
        about_support = np.tensordot(bearing, about_links, 1) / (bearing.sum() + LEAST_BEARING)
        com_jacobian = np.concatenate([about_support, *about_links[self.feet]], dtype=np.float32)

        braking = -self.tipping * at_centre[:2].T @ root_rotation[:2]
        pressing = body.transmission.T @ (braking - edges.T @ _forces(edges, edges, braking))
        swings = np.stack([_swing(body, data, contacts.links[i], at_links[i]) for i in self.feet])
        swinging = ((1 - bearing[self.feet, None, None]) * swings[..., :-1]).sum(axis=0)
        feedback = np.hstack([pressing / body.stiffness[:, None], swinging]).astype(np.float32)
        grounded = np.float32(min(bearing.sum(), 1))
        return Frame(torque, self.rises[index] @ swings[..., -1], com_jacobian, grounded * feedback)

    def cone_edges(self, data: mujoco.MjData, index: int) -> np.ndarray:
        """[forces, nv]: the edges of each loaded point's friction cone, scaled by its load."""
        contacts = self.contacts
        loaded = np.flatnonzero(contacts.loads[index] > FORCE_COST / 10)
        at_points = _jacobians(data, contacts.points[index, loaded], contacts.owners[loaded])
        edges = CONE @ at_points * np.sqrt(contacts.loads[index, loaded, None, None])
        return edges.reshape(-1, data.model.nv)


def _needed_forces(data: mujoco.MjData) -> np.ndarray:
    """The generalised forces [nv] that give `data.qacc`. It also derives the kinematics."""
    model = data.model
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_comVel(model, data)
    needed = np.empty(model.nv)
    mujoco.mj_rne(model, data, 1, needed)
    needed += model.dof_armature * data.qacc + model.dof_damping * data.qvel
    return needed


def _supporting_joints(body: DrivenBody, contacts: Contacts) -> list[bool]:
    """Whether each joint is above a foot, or above another link that bears at some time."""
    bearing_links = {*body.feet, *np.compress(contacts.bearing.max(axis=0) > 0.5, contacts.links)}
    limbs = map(body.rig.below, body.model.jnt_bodyid[body.joints])
    return [not bearing_links.isdisjoint(limb) for limb in limbs]


@torch.enable_grad()
def standing_torques(body: DrivenBody, qpos: Tensor) -> Tensor:
    """[N, joints] that hold up a robot's weight on its lowest points, in poses without a clip."""
    qpos = qpos.detach().requires_grad_()
    heights, _ = body.rig.heights(qpos)
    weight = GRAVITY * body.model.body_subtreemass[body.rig.root]
    above = (heights - heights.amin(dim=1, keepdim=True)).detach()
    loads = weight * (-above.square() / LOADED_SOLE**2).softmax(dim=1)
    (gradient,) = torch.autograd.grad((loads * heights).sum(), qpos)
    # Past its root, a robot has one position for each velocity.
    on_joints = gradient[:, QPOS_QUAT.stop :]
    return -on_joints @ torch.from_numpy(body.transmission[QVEL_ANGULAR.stop :])


def falling_seconds(body: DrivenBody) -> float:
    """The time constant of the standing body, as an inverted pendulum."""
    return float(np.sqrt(COM_HEIGHT * body.stance[2] / GRAVITY))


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
        pushing = forces > 0
        if not pushing.any():
            break
        forces = _forces(edges, edges[pushing], needed)
    return needed - forces.clip(min=0) @ edges


def _swing(body: DrivenBody, data: mujoco.MjData, foot: int, at_sole: np.ndarray) -> np.ndarray:
    """[joints, 7]: one foot's last two parts of `Dynamics.feedback`, and what raises it.

    A foot with an ankle stays level. Without one, only the point of the Jacobian `at_sole` counts.
    """
    moving, turning = np.empty((2, 3, body.model.nv))
    mujoco.mj_jacBody(body.model, data, moving, turning, foot)
    lever = LEVER
    if turning[:, body.speeds].any(axis=0).sum() < ANKLED_LEG:
        moving = at_sole
        lever = 0.0
    jacobian = np.vstack([moving, lever * turning]) @ body.transmission
    inverse = jacobian.T @ np.linalg.inv(jacobian @ jacobian.T + REACH_DAMPING * np.eye(6))
    root_rotation = data.xmat[body.rig.root].reshape(3, 3)
    carried = np.vstack(
        [moving[:, QVEL_ANGULAR], lever * turning[:, QVEL_ANGULAR]]
    )  # as the root turns
    return np.hstack([inverse[:, :2] @ root_rotation[:2], -inverse @ carried, inverse[:, 2:3]])


def _rises(contacts: Contacts, feet: list[int], body: DrivenBody) -> np.ndarray:
    """[frames, feet]: what a foot that moves lacks of its clearance above the links that bear."""
    clearance = body.clearance * body.stance[2]
    others = contacts.bearing[:, None] * (1 - np.eye(len(contacts.links))[feet])
    borne = others.sum(axis=2)
    floor = (others * contacts.heights[:, None]).sum(axis=2) / (borne + LEAST_BEARING)
    moving = 1 - np.exp(-((contacts.speeds[:, feet] / BEARING_SPEED / body.size) ** 2))
    lacking = (clearance + floor - contacts.heights[:, feet]).clip(0, 2 * clearance)
    return lacking * moving * (2 * borne).clip(max=1)


def _contacts(body: DrivenBody, qpos: Tensor) -> Contacts:
    heights, owners = body.rig.heights(qpos)
    links = sorted({*body.feet, *owners[heights.amin(dim=0) < 2 * BEARING_HEIGHT].tolist()})
    centres = body.rig.pose(qpos).locate(body.rig.surface()[0])
    velocities = torch.gradient(centres, spacing=body.dt, dim=0)[0]
    of_links = []
    loads = torch.zeros_like(heights)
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
        doubts = [doubt / body.size for doubt in doubts]
        bearing = (-torch.stack(doubts).square().sum(dim=0)).exp()
        of_links.append(((shares * centres[:, own]).sum(dim=1), bearing, lowest, speed))
        loads[:, own] = (-above / LOADED_SOLE**2).softmax(dim=1) * bearing[:, None]
    points = torch.cat([centres[..., :2], heights[..., None]], dim=2).numpy()
    positions, bearings, lows, speeds = (
        torch.stack(column, dim=1).numpy() for column in zip(*of_links, strict=True)
    )
    return Contacts(links, positions, bearings, lows, speeds, owners, points, loads.numpy())
