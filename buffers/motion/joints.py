"""From a clip's joint columns to a value for each of a body's joints."""

import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError
from magail.envs.body.couplings import couplings_of, follow, joint_name
from magail.envs.body.rig import Rig

from . import names
from .clip import HINGE, Clip

CONTINUITY = 0.5  # the weight of a change since the last frame, against an angle past its range


@dataclass(frozen=True)
class Named:
    """Where a body's joints are among a clip's joint columns."""

    columns: list[int]  # in the body's order. Followers may be left out.
    unused: list[str]  # the clip's names that the body lacks
    by_name: bool = True  # else the names only count the columns


def _widths(model: mujoco.MjModel) -> list[int]:
    """Of each joint in `qpos`."""
    return np.diff(model.jnt_qposadr, append=model.nq).tolist()


def column_names(model: mujoco.MjModel) -> list[str]:
    """The joint of each column of `qpos` after the root's."""
    joints = np.repeat(np.arange(model.njnt), _widths(model))[7:]
    return [joint_name(model, joint) for joint in joints]


def named_columns(clip: Clip, given: Sequence[str], rig: Rig) -> Named | None:
    """Find the body's joints by the clip's `given` names. None if those say nothing."""
    model = rig.model
    count = clip.qpos.shape[1] - 7
    own = [model.joint(joint).name for joint in range(model.njnt)]
    if not any(own[1:]):
        return None
    places = {index + 1: place for index, place in names.matches(given, own[1:], clip.name).items()}
    if not places:
        order = names.numbered_order(given)
        if order is not None and len(given) == count:
            unused = [name for place, name in enumerate(given) if place not in order]
            return Named(order, unused, by_name=False)
    own_widths = _widths(model)
    widths = [1] * len(given)
    for joint, place in places.items():
        widths[place] = own_widths[joint]
    # A list of all of MuJoCo's joints opens with the free one, and one of qpos with its 7 columns.
    first = sum(widths) - count
    if first not in (0, 1, 7) or min(places.values(), default=first) < first:
        raise InputError(
            f"{clip.name} names {len(given)} joints, but has {count} joint values a frame. Export "
            "it again with a name for each."
        )
    unused = [given[place] for place in range(first, len(given)) if place not in places.values()]
    needed = list(range(1, model.njnt))
    if any(joint not in places for joint in needed):
        needed = [joint for joint in needed if joint not in rig.followers]
    missing = [joint_name(model, joint) for joint in needed if joint not in places]
    if missing:
        raise names.mismatch(clip.name, rig.name, missing, unused)
    starts = np.cumsum([0, *widths]) - first
    spans = (range(starts[places[joint]], starts[places[joint] + 1]) for joint in needed)
    return Named([column for span in spans for column in span], unused)


def with_followers(clip: Clip, rig: Rig) -> Clip:
    """A clip with all of the body's joints, from one that has all, or all that follow no other."""
    model = rig.model
    if clip.qpos.shape[1] == model.nq:
        return clip
    if clip.qpos.shape[1] != model.nq - len(rig.followers):
        raise InputError(
            f"{clip.name} is for another robot: this {clip.format} clip has "
            f"{clip.qpos.shape[1] - 7} joint angles a frame, but {rig.name} has {model.nq - 7}. "
            "Pass its own robot as --body, or name that one's file as `skeleton` in a --mapping "
            "file to retarget it."
        )
    qpos = np.tile(model.qpos0, (clip.frames, 1))
    qpos[:, np.delete(np.arange(model.nq), model.jnt_qposadr[rig.followers])] = clip.qpos
    return dataclasses.replace(clip, qpos=_followed(qpos, rig), qvel=None)


def _followed(qpos: np.ndarray, rig: Rig) -> np.ndarray:
    leaders = set(range(rig.model.njnt)) - set(rig.followers)
    return follow(rig.model, couplings_of(rig.model, leaders, rig.name), qpos)


def coupled(clip: Clip, rig: Rig) -> Clip:
    """A fitted clip in which each joint that follows another is where that one puts it."""
    qpos = _followed(clip.qpos, rig)
    if np.allclose(qpos, clip.qpos, atol=1e-3):
        return clip
    note = "set the joints that follow others from those."
    return clip.noted(note, qpos=qpos, qvel=None).fitted(rig)


def with_hinge_angles(clip: Clip, rig: Rig) -> Clip:
    """From a rotation vector for each link with three hinges, to the angles of those hinges."""
    model = rig.model
    qpos = clip.qpos.copy()
    for body in rig.bodies:
        joints = model.body_jntadr[body] + np.arange(model.body_jntnum[body])
        if len(joints) != 3 or (model.jnt_type[joints] != HINGE).any():
            continue
        columns = model.jnt_qposadr[joints]
        axes = model.jnt_axis[joints]
        if not np.allclose(axes @ axes.T, np.eye(3), atol=1e-7):
            raise InputError(
                f"{clip.name} has one rotation for the link {model.body(body).name}, whose three "
                f"hinges in {rig.name} are not at right angles. Pass its own robot as --body."
            )
        rotation = Rotation.from_rotvec(qpos[:, columns])
        ranges = np.where(
            model.jnt_limited[joints, None], model.jnt_range[joints], (-np.inf, np.inf)
        )
        rest = model.qpos0[columns]
        qpos[:, columns] = rest + _hinge_angles(rotation, axes, ranges - rest[:, None])
    return dataclasses.replace(clip, qpos=qpos)


def _hinge_angles(rotation: Rotation, axes: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """[frames, 3] about perpendicular `axes` [3, 3], one after another.

    Two sets of angles give each rotation. The one is taken that best keeps to the `ranges` [3, 2]
    and to the frame before.
    """
    with warnings.catch_warnings(action="ignore"):  # of gimbal lock, where any solution will do
        one = rotation.as_davenport(axes, "intrinsic")
    other = one * (1, -1, 1) + np.pi
    low, high = ranges.T
    angles = np.empty_like(one)
    before = np.zeros(3)
    for frame, solutions in enumerate(np.stack([one, other], axis=1)):
        near = before + (solutions - before + np.pi) % (2 * np.pi) - np.pi
        past_range = np.abs(near - near.clip(low, high)).sum(axis=1)
        change = np.abs(near - before).sum(axis=1)
        before = near[np.argmin(past_range + CONTINUITY * change)]
        angles[frame] = before
    return angles
