"""What a body's model tells about a motion: the torques that it takes, and how it is balanced."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from magail.base.progress import with_progress

from ..body.couplings import follow
from ..body.driven import DrivenBody
from ..body.kinematics import limited_joints
from .jacobians import Frames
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
REACH_ROUNDS = 4  # of Newton's method, that put a foot at a height
COM_HEIGHT = 0.85  # of a standing body, as a share of its root's
ANKLED_LEG = 5  # joints, with which a leg can keep its foot level
TOGETHER = 128  # frames that are solved at once: more would not fit in the processor's cache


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
    def joined(cls, clips: Iterable[Self], frames: int) -> Self:
        """Of those clips, one after another. None is kept, as they would double the memory."""
        tables: dict[str, np.ndarray] = {}
        first = 0
        for clip in clips:
            for name, rows in vars(clip).items():
                if name not in tables:
                    tables[name] = np.empty((frames, *rows.shape[1:]), rows.dtype)
                tables[name][first : first + len(rows)] = rows
            first += len(clip.torque)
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


class Rows(NamedTuple):
    """Some rows of those tables of `Dynamics`, before they are smoothed."""

    torque: np.ndarray
    lift: np.ndarray
    com_jacobian: np.ndarray
    feedback: np.ndarray


def dynamics_of(body: DrivenBody, qpos: Tensor, qvel: Tensor) -> Dynamics:
    """Of one clip: `qpos` [frames, nq] and `qvel` [frames, nv], a control step apart.

    The links that rest on the floor share its weight and its acceleration.
    """
    contacts = _contacts(body, qpos)
    solver = _Solver(body, contacts, qpos.numpy(), qvel.numpy())
    batches = with_progress(_batches(len(qpos)), "preparing the reference", "batches")
    tables = zip(*map(solver.solve, batches), strict=True)
    raw = Rows(*map(np.concatenate, tables))

    lift = _smoothed(raw.lift, body.dt)
    lift += (body.dt / 2 + body.damping / body.stiffness) * np.gradient(lift, body.dt, axis=0)
    return Dynamics(
        torque=_smoothed(raw.torque, body.dt).clip(*body.torque_range.T),
        lift=lift,
        bearing=contacts.bearing[:, solver.feet],
        supports=np.tile(_supporting_joints(body, contacts), (len(qpos), 1)),
        com_jacobian=raw.com_jacobian,
        feedback=_smoothed(raw.feedback, body.dt),
    )


class NeededTorques:
    """What a clip, as in `dynamics_of`, asks of the joints in every `stride`th frame."""

    def __init__(self, body: DrivenBody, qpos: Tensor, qvel: Tensor, stride: int = 1) -> None:
        self._transmission = body.transmission
        solver = _Solver(body, _contacts(body, qpos), qpos.numpy(), qvel.numpy())
        self._batches = []
        for rows in _batches(len(qpos), stride):
            frames = solver.frames(rows)
            at_rest = np.zeros_like(frames.needed)
            weight = Frames(body, solver.qpos[rows], at_rest, at_rest).needed
            friction = body.model.dof_damping * solver.qvel[rows]
            inertia = frames.needed - weight - friction
            forces = np.stack([weight, friction, inertia], axis=2)
            self._batches.append((solver.cone_edges(frames, rows), forces))

    def at(self, speed: float) -> np.ndarray:
        """[frames, joints], beyond any limit, if it is played `speed` times as fast."""
        powers = speed ** np.arange(3)
        torques = [_left_by_pushing(edges, forces @ powers) for edges, forces in self._batches]
        return np.concatenate(torques) @ self._transmission


def _batches(frames: int, stride: int = 1) -> list[slice]:
    span = TOGETHER * stride
    return [slice(first, first + span, stride) for first in range(0, frames, span)]


class _Solver:
    """Inverse dynamics with contacts, for the frames of one clip."""

    def __init__(
        self, body: DrivenBody, contacts: Contacts, qpos: np.ndarray, qvel: np.ndarray
    ) -> None:
        model = body.model
        self.body = body
        self.contacts = contacts
        self.qpos = qpos
        self.qvel = qvel
        self.qacc = _smoothed(np.gradient(qvel, body.dt, axis=0), body.dt)
        self.feet = [contacts.links.index(foot) for foot in body.feet]
        self.rises = _rises(contacts, self.feet, body)
        # `qvel` as the root turns about each axis, and each driven joint with its followers.
        self.to_qvel = np.hstack([np.eye(model.nv)[:, QVEL_ANGULAR], body.transmission])
        # Newtons for each metre by which the centre of mass is off its support.
        self.tipping = model.body_subtreemass[body.rig.root] / falling_seconds(body) ** 2

    def frames(self, rows: slice) -> Frames:
        return Frames(self.body, self.qpos[rows], self.qvel[rows], self.qacc[rows])

    def solve(self, rows: slice) -> Rows:
        body = self.body
        contacts = self.contacts
        bearing = contacts.bearing[rows]
        frames = self.frames(rows)
        edges = self.cone_edges(frames, rows)
        torque = _left_by_pushing(edges, frames.needed) @ body.transmission

        at_links = frames.along(np.eye(3), contacts.positions[rows], np.array(contacts.links))
        centre_about_links = (frames.at_centre[:, None] - at_links) @ self.to_qvel
        about_links = frames.root_rotation.mT[:, None] @ centre_about_links
        shares = bearing / (bearing.sum(axis=1, keepdims=True) + LEAST_BEARING)
        about_support = np.einsum("fl,flij->fij", shares, about_links)
        about_feet = [about_links[:, foot] for foot in self.feet]
        com_jacobian = np.concatenate([about_support, *about_feet], axis=1, dtype=np.float32)

        braking = -self.tipping * frames.at_centre[:, :2].mT @ frames.root_rotation[:, :2]
        on_root = edges[..., :6]
        pressing = body.transmission.T @ (braking - edges.mT @ _forces(on_root, on_root, braking))
        swings = [_swing(body, frames, contacts.links[i], at_links[:, i]) for i in self.feet]
        by_foot = np.stack(swings, axis=1)
        swinging = np.einsum("fl,flij->fij", 1 - bearing[:, self.feet], by_foot[..., :-1])
        lift = np.einsum("fl,fli->fi", self.rises[rows], by_foot[..., -1])

        feedback = np.concatenate([pressing / body.stiffness[:, None], swinging], axis=2)
        grounded = bearing.sum(axis=1).clip(max=1)[:, None, None]
        return Rows(torque, lift, com_jacobian, (grounded * feedback).astype(np.float32))

    def cone_edges(self, frames: Frames, rows: slice) -> np.ndarray:
        """[frames, forces, nv]: the edges of the loaded points' friction cones, scaled by load.

        A frame that has fewer such points than another is filled up with zeros.
        """
        contacts = self.contacts
        loads = contacts.loads[rows] * (contacts.loads[rows] > FORCE_COST / 10)
        most = np.count_nonzero(loads, axis=1).max()
        loaded = np.argsort(-loads, axis=1)[:, :most]
        points = np.take_along_axis(contacts.points[rows], loaded[..., None], axis=1)
        edges = frames.along(CONE, points, contacts.owners[loaded])
        edges *= np.sqrt(np.take_along_axis(loads, loaded, axis=1))[..., None, None]
        return edges.reshape(len(loads), most * len(CONE), self.body.model.nv)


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


def foot_heights(body: DrivenBody, qpos: np.ndarray) -> np.ndarray:
    """[frames, feet]: how far each foot's lowest point is above the floor, in metres."""
    heights, links = body.rig.heights(torch.from_numpy(qpos))
    return np.stack([heights[:, links == foot].amin(dim=1) for foot in body.feet], axis=1)


def with_feet_at(body: DrivenBody, qpos: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`qpos` [frames, nq] with the legs bent so that it has those `foot_heights`, if they can."""
    qpos = qpos.copy()
    at_rest = np.zeros((len(qpos), body.model.nv))
    _, limited, low, high = limited_joints(body.model)
    for _ in range(REACH_ROUNDS):
        contacts = _contacts(body, torch.from_numpy(qpos))
        frames = Frames(body, qpos, at_rest, at_rest)
        at_links = frames.along(np.eye(3), contacts.positions, np.array(contacts.links))
        for foot, wanted in zip(body.feet, heights.T, strict=True):
            index = contacts.links.index(foot)
            raising = _swing(body, frames, foot, at_links[:, index])[..., -1]
            qpos[:, body.angles] += (wanted - contacts.heights[:, index])[:, None] * raising
        qpos[:, limited] = qpos[:, limited].clip(low, high)
        qpos = follow(body.model, body.couplings, qpos)
    return qpos


def falling_seconds(body: DrivenBody) -> float:
    """The time constant of the standing body, as an inverted pendulum."""
    return float(np.sqrt(COM_HEIGHT * body.stance[2] / GRAVITY))


def _smoothed(values: np.ndarray, dt: float) -> np.ndarray:
    return gaussian_filter1d(values, SMOOTHING_SECONDS / dt, axis=0, mode="nearest")


def _forces(edges: np.ndarray, used: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """[frames, forces, cases], if the `used` edges are to give the root what is `needed`.

    Args:
        edges: [frames, forces, 6], their parts on the root.
        used: The same, with zeros for those that are left out.
        needed: [frames, nv, cases].
    """
    return edges @ np.linalg.solve(used.mT @ edges + FORCE_COST * np.eye(6), needed[:, :6])


def _left_by_pushing(edges: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """What remains of `needed` [frames, nv] for the joints, since a floor cannot pull."""
    on_root = np.ascontiguousarray(edges[..., :6])
    forces = np.ones((*edges.shape[:2], 1))
    for _ in range(ROUNDS):
        pushing = forces > 0
        solved = _forces(on_root, pushing * on_root, needed[..., None])
        forces = np.where(pushing.any(axis=1, keepdims=True), solved, forces)
    return needed - (forces.clip(min=0).mT @ edges)[:, 0]


def _swing(body: DrivenBody, frames: Frames, foot: int, at_sole: np.ndarray) -> np.ndarray:
    """[frames, joints, 7]: one foot's last two parts of `Dynamics.feedback`, and what raises it.

    A foot with an ankle stays level. Without one, only the point of the Jacobian `at_sole` counts.
    """
    turning = frames.turning(foot)
    if turning[0][:, body.speeds].any(axis=0).sum() < ANKLED_LEG:
        moving = at_sole
        lever = 0.0
    else:
        moving = frames.along(np.eye(3), frames.origins[:, [foot]], np.array([foot]))[:, 0]
        lever = LEVER
    of_qvel = np.concatenate([moving, lever * turning], axis=1)
    jacobian = of_qvel @ body.transmission
    inverse = jacobian.mT @ np.linalg.inv(jacobian @ jacobian.mT + REACH_DAMPING * np.eye(6))
    shifting = inverse[..., :2] @ frames.root_rotation[:, :2]
    steadying = -inverse @ of_qvel[..., QVEL_ANGULAR]  # as the root turns
    return np.concatenate([shifting, steadying, inverse[..., 2:3]], axis=2)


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
    spheres, radii = body.rig.surface()
    owners = np.array([sphere.body for sphere in spheres])
    centres = body.rig.pose(qpos).locate(spheres)
    heights = centres[..., 2] - radii
    links = sorted({*body.feet, *owners[heights.amin(dim=0) < 2 * BEARING_HEIGHT].tolist()})
    of_links = []
    loads = torch.zeros_like(heights)
    for link in links:
        own = torch.from_numpy(owners == link)
        lowest = heights[:, own].amin(dim=1)
        above = (heights[:, own] - lowest[:, None]).square()
        shares = (-above / SOLE**2).softmax(dim=1)[..., None]
        (velocities,) = torch.gradient(centres[:, own], spacing=body.dt, dim=0)
        speed = (shares * velocities).sum(dim=1).norm(dim=1)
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
