"""Which of a robot clip's columns is which of the body's `qpos`.

Names go before position. Where a file has none, a wrong order of the joints or of a quaternion
would train in silence, so each usual order is tried on the body.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError
from magail.envs.body.kinematics import limited_joints
from magail.envs.body.rig import Rig

from . import joints as joint_values
from .clip import Clip
from .names import listed, matches
from .robot import Layout, Links, RobotClip
from .skeleton import check_finite, unit_quaternions

JUDGED_FRAMES = 200
SAME_PLACE = 0.02  # metres between a file's links and those that its angles give
IMPLAUSIBLE = 0.08  # the `_implausibility` from which other orders are considered
CLEARLY_BETTER = 0.5  # of the usual order's score, which another must reach to replace it
ISAACS_ORDER = "read its joints in Isaac's order, breadth first."
OTHER_QUATERNION = (
    "read its quaternions in the other order, as xyzw against wxyz makes sense that way."
)


@dataclass(frozen=True)
class Reading:
    """One way to take a clip's columns for those of `qpos`."""

    columns: np.ndarray
    notes: tuple[str, ...]


def in_body_order(clip: RobotClip, rig: Rig) -> Clip:
    """The clip in the body's `qpos`: by the file's names, or else as makes physical sense."""
    layout = clip.layout
    plain = Clip(**{key: value for key, value in vars(clip).items() if key != "layout"})
    named = None
    if layout.joint_names:
        named = joint_values.named_columns(plain, layout.joint_names, rig)
    if named is not None:
        plain = _with_columns(plain, named, layout.unreadable)
    elif layout.unreadable:
        raise InputError(next(iter(layout.unreadable.values())))
    by_name = named is not None and named.by_name
    if layout.is_qpos and not by_name and plain.qpos.shape[1] != rig.model.nq:
        return plain  # `fitted` says whose it is not
    plain = joint_values.with_followers(plain, rig)
    labels = ["the root"] * 7 + joint_values.column_names(rig.model)
    check_finite(clip.name, plain.qpos, labels)
    if layout.rotation_vectors:
        plain = joint_values.with_hinge_angles(plain, rig)
    if layout.root_is_a_link and layout.links is not None:
        plain = _with_named_root(plain, layout.links, rig)
    readings = _readings(layout, by_name or layout.is_qpos, rig)
    best = _best_reading(plain, layout.links, readings, rig)
    qpos = plain.qpos[:, best.columns]
    return dataclasses.replace(plain, qpos=qpos, notes=(*plain.notes, *best.notes))


def _with_columns(clip: Clip, named: joint_values.Named, unreadable: Mapping[int, str]) -> Clip:
    for column in named.columns:
        if column in unreadable:
            raise InputError(unreadable[column])
    columns = np.array(named.columns, int)
    qpos = np.hstack([clip.qpos[:, :7], clip.qpos[:, 7 + columns]])
    qvel = clip.qvel
    if qvel is not None and qvel.shape[1] == clip.qpos.shape[1] - 1:
        qvel = np.hstack([qvel[:, :6], qvel[:, 6 + columns]])
    elif named.columns != list(range(clip.qpos.shape[1] - 7)):
        qvel = None  # a ball joint has fewer velocities than positions, so derive them anew
    clip = dataclasses.replace(clip, qpos=qpos, qvel=qvel)
    if named.unused:
        return clip.noted(f"left out {listed(named.unused)}, as the robot has no such joints.")
    return clip


def _with_named_root(clip: Clip, links: Links, rig: Rig) -> Clip:
    """The root's pose from the link of its name, or else from the named link that is nearest."""
    own_names = [rig.model.body(body).name for body in rig.bodies]
    found = matches(links.names, own_names, clip.name)
    if not found:
        return clip  # the first link stands for the root, and the others' positions check that
    body = rig.bodies[min(found)]
    column = found[min(found)]
    qpos = clip.qpos.copy()
    qpos[:, :3] = links.positions[:, column]
    qpos[:, 3:7] = links.rotations[:, column]
    if body != rig.root:
        at_origin = qpos.copy()
        at_origin[:, :7] = (0, 0, 0, 1, 0, 0, 0)
        pose = rig.pose(torch.from_numpy(at_origin))
        quats = unit_quaternions(clip.name, qpos[:, 3:7], links.names[column])
        in_world = Rotation.from_quat(quats, scalar_first=True)
        root = in_world * Rotation.from_matrix(pose.rotation[body].numpy()).inv()
        qpos[:, :3] -= root.apply(pose.position[body].numpy())
        qpos[:, 3:7] = root.as_quat(scalar_first=True)
    return dataclasses.replace(clip, qpos=qpos)


def _best_reading(clip: Clip, links: Links | None, readings: list[Reading], rig: Rig) -> Reading:
    """The first, unless another fits the file's links, or physics, clearly better."""
    if len(readings) == 1 and links is None:
        return readings[0]
    some = np.arange(0, clip.frames - 1, max(clip.frames // JUDGED_FRAMES, 1))

    def badness(reading: Reading) -> float:
        qpos = clip.qpos[some][:, reading.columns]
        if links is None:
            after = clip.qpos[some + 1][:, reading.columns]
            return _implausibility(qpos, after, clip.fps, rig)
        pose = rig.pose(torch.from_numpy(qpos))
        own = torch.stack([pose.position[body] for body in rig.bodies], dim=1)
        gaps = torch.cdist(torch.from_numpy(links.positions[some]), own)
        return float(torch.minimum(gaps.amin(dim=1).mean(), gaps.amin(dim=2).mean()))

    scores = [badness(reading) for reading in readings]
    best = int(np.argmin(scores))
    good_enough = IMPLAUSIBLE if links is None else SAME_PLACE / 10
    if scores[0] < good_enough or scores[best] > CLEARLY_BETTER * scores[0]:
        best = 0
    if links is not None and scores[best] > SAME_PLACE:
        raise InputError(
            f"{clip.name} is for another robot: on {rig.name}, its joint angles put the links "
            f"{scores[best]:.2f} m from where the file has them. Pass its own robot as --body."
        )
    return readings[best]


def _readings(layout: Layout, joints_are_known: bool, rig: Rig) -> list[Reading]:
    """Each order that the file leaves open, the usual one first."""
    orders = [Reading(np.arange(rig.model.nq - 7), ())]
    if not joints_are_known:
        orders = _joint_orders(layout.legs, rig)
    quaternions = [Reading(np.array([3, 4, 5, 6]), ())]
    if not layout.quaternion_is_named:
        quaternions.append(Reading(np.array([4, 5, 6, 3]), (OTHER_QUATERNION,)))
        quaternions.append(Reading(np.array([6, 3, 4, 5]), (OTHER_QUATERNION,)))
    return [
        Reading(np.r_[0:3, quaternion.columns, 7 + order.columns], order.notes + quaternion.notes)
        for order in orders
        for quaternion in quaternions
    ]


def _joint_orders(legs: np.ndarray | None, rig: Rig) -> list[Reading]:
    model = rig.model
    same = Reading(np.arange(model.nq - 7), ())
    by_legs = _leg_order(legs, rig)
    if by_legs is not None:
        if (by_legs == same.columns).all():
            return [same]
        return [Reading(by_legs, ("put its legs in the robot's order.",))]
    if model.njnt != model.nq - 6:
        return [same]
    depth = np.zeros(model.nbody)
    for body in range(1, model.nbody):
        depth[body] = depth[model.body_parentid[body]] + (model.body_jntnum[body] > 0)
    breadth_first = np.argsort(depth[model.jnt_bodyid[1:]], kind="stable")
    return [same, Reading(np.argsort(breadth_first), (ISAACS_ORDER,))]


def _leg_order(legs: np.ndarray | None, rig: Rig) -> np.ndarray | None:
    """For a robot of four legs with three joints each: the file's joint for each of its own."""
    model = rig.model
    if legs is None or model.njnt != 13:
        return None
    rest = rig.pose(torch.tensor(model.qpos0)).position
    hips = np.stack([(rest[body] - rest[rig.root])[:2] for body in model.jnt_bodyid[1::3]])
    alike = (np.sign(hips)[:, None] == np.sign(legs)).all(axis=2)
    if not (alike.sum(axis=0) == 1).all():
        return None
    return (3 * alike.argmax(axis=1)[:, None] + np.arange(3)).ravel()


def _implausibility(qpos: np.ndarray, after: np.ndarray, fps: float, rig: Rig) -> float:
    """Radians past the limits and metres off the floor, and a little for sliding and for leaning.

    `after` are the frames that follow those of `qpos`.
    """
    _, columns, low, high = limited_joints(rig.model)
    angles = qpos[:, columns]
    past = np.abs(angles - angles.clip(low, high)).sum(axis=1).mean()
    pose = rig.pose(torch.from_numpy(np.stack([qpos, after])))
    points, radii = rig.surface()
    now, later = pose.locate(points)
    heights, lowest = (now[..., 2] - radii).min(dim=1)
    sliding = (later - now)[torch.arange(len(now)), lowest, :2].norm(dim=1).median() * fps
    leaning = 1 - pose.rotation[rig.root][..., 2, 2].mean()
    return float(past + heights.abs().median() + 0.1 * (sliding + leaning))
