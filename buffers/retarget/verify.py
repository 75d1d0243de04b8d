"""The last step: is the result still the motion that was captured?

The distance from the targets cannot tell, as a wrong guess makes wrong targets. So this measures
the body against the source itself.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from magail.base.errors import InputError
from magail.envs.body.rig import Rig
from magail.envs.body.roles import SIDES

from ..motion.clip import Clip
from ..motion.skeleton import unit
from . import quadrupeds
from .paths import (
    Paths,
    across,
    bones_in,
    direction,
    fixed_direction,
    knee_axis,
    leg_length,
    leg_normal,
    limbs_in,
    middle,
    plumb_paths,
    rate,
    trunk,
)
from .targets import SLIDING_HEIGHT

SUSTAINED_SECONDS = 0.25  # a difference counts by its mean over this long
WALKING_FOLD = 20.0  # degrees between the trunk and the thighs, within which a pelvis stays upright
CLEAR_BEND = 0.5  # the sine of a knee's angle, from which it shows where it points
RESTING_HEIGHT = 0.14  # leg lengths: a joint rests on the floor while it is lower than this,
RESTING_SPEED = 0.45  # and slower than so many a second


@dataclass(frozen=True)
class Bound:
    """Beyond `noted` at any time there is a note. Beyond `refused` on average it is no copy."""

    says: str  # a message, with a place for the value
    noted: float
    refused: float = np.inf
    seconds: float = SUSTAINED_SECONDS  # with 0, a single frame counts


BOUNDS = {
    "trunk_degrees": Bound("its trunk leans {:.0f} degrees from the source's", 20, 30),
    "facing_degrees": Bound("it faces {:.0f} degrees away from the source", 25, 40),
    "limb_degrees": Bound("an arm or a leg points {:.0f} degrees away from the source's", 45, 55),
    "foot_degrees": Bound("a foot points {:.0f} degrees away from the source's", 50, 70),
    "pelvis_degrees": Bound("its pelvis tilts {:.0f} degrees from the source's trunk", 20, 30),
    "twist_degrees": Bound("a leg is twisted {:.0f} degrees from the source's", 45, 55),
    "crossing": Bound(
        "its legs cross by {:.0%} of their length more than the source's", 0.08, 0.12
    ),
    "contact_m": Bound("a hand or a foot that rests on the floor is {:.2f} m above it", 0.08),
    "joint_speed": Bound(
        "a joint turns {:.0f} rad/s faster than the source explains", 15, seconds=0
    ),
}


def _degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos((first * second).sum(axis=-1).clip(-1, 1)))


def differences(source: Paths, clip: Clip, rig: Rig) -> dict[str, np.ndarray]:
    """Each of `BOUNDS` [frames]. `source` is at the body's scale and times, with its floor at 0."""
    leg = leg_length(source)
    result = plumb_paths(rig, clip.qpos)
    limbs = limbs_in(source, result)
    heights, links = rig.heights(torch.from_numpy(clip.qpos))

    def angle_off(start: str, end: str) -> np.ndarray:
        return _degrees(direction(source, start, end), direction(result, start, end))

    def height_while_resting(role: str) -> np.ndarray:
        spheres = np.isin(links, rig.below(rig.landmarks[role].body))
        if not spheres.any():
            return np.zeros(clip.frames)
        path = source[role]
        resting = (path[:, 2] < RESTING_HEIGHT * leg) & (rate(path, clip.fps) < RESTING_SPEED * leg)
        if role.endswith("wrist"):
            resting |= path[:, 2] < SLIDING_HEIGHT * leg
        return resting * heights.numpy()[:, spheres].min(axis=1)

    foot_angles = [np.zeros(clip.frames)]
    for side in SIDES:
        if f"{side}_toe" in source and f"{side}_toe" in result:
            foot_angles.append(angle_off(f"{side}_ankle", f"{side}_toe"))
    bones = [*(direction(source, *bone) for bone in bones_in(source)), across(source)]
    return {
        "trunk_degrees": _degrees(trunk(source), trunk(result)),
        "facing_degrees": _degrees(across(source), across(result)),
        "limb_degrees": np.max([angle_off(top, end) for top, _, end in limbs], axis=0),
        "foot_degrees": np.max(foot_angles, axis=0),
        "pelvis_degrees": _pelvis_tilt(source, clip, rig),
        "twist_degrees": np.max([_twist(source, clip, rig, side) for side in SIDES], axis=0),
        "crossing": _crossing(source, result) / leg,
        "contact_m": np.max([height_while_resting(end) for _, _, end in limbs], axis=0),
        "joint_speed": _unexplained_speed(bones, clip),
    }


def quadruped_differences(source: quadrupeds.Paths, clip: Clip, rig: Rig) -> dict[str, np.ndarray]:
    """Those of `differences` that four legs have."""
    result = quadrupeds.paths_of(rig, clip.qpos)

    def gaps(paths: quadrupeds.Paths) -> np.ndarray:
        sideways = (paths.feet @ paths.trunk)[..., 1]
        return sideways[:, ::2] - sideways[:, 1::2]

    legs = _degrees(unit(source.feet - source.hips), unit(result.feet - result.hips))
    crossing = np.minimum(gaps(source), 0) - gaps(result)
    bones = unit(np.hstack([source.knees - source.hips, source.feet - source.knees]))
    return {
        "trunk_degrees": _degrees(source.trunk[..., 2], result.trunk[..., 2]),
        "facing_degrees": _degrees(source.trunk[..., 0], result.trunk[..., 0]),
        "limb_degrees": legs.max(axis=1),
        "crossing": crossing.max(axis=1).clip(min=0) / source.leg_length,
        "contact_m": (result.feet - source.feet)[..., 2].max(axis=1).clip(min=0),
        "joint_speed": _unexplained_speed(list(bones.swapaxes(0, 1)), clip),
    }


def _unexplained_speed(bones: list[np.ndarray], clip: Clip) -> np.ndarray:
    """Of the fastest joint, given the directions [frames, 3] of the source's bones."""
    fastest_bone = np.max([rate(bone, clip.fps) for bone in bones], axis=0)
    fastest_joint = np.abs(np.asarray(clip.qvel)[:, 6:]).max(axis=1, initial=0)
    return (fastest_joint - 3 * maximum_filter1d(fastest_bone, 9)).clip(min=0)


def _pelvis_tilt(source: Paths, clip: Clip, rig: Rig) -> np.ndarray:
    """Degrees from the source's trunk. Where that folds over its thighs, so may the pelvis."""
    pelvis = rig.anatomy.pelvis if rig.anatomy else rig.root
    tilt = _degrees(trunk(source), fixed_direction(rig, clip.qpos, pelvis, 2))
    folding = _degrees(trunk(source), unit(middle(source, "hip") - middle(source, "knee")))
    return (tilt - (folding - WALKING_FOLD).clip(min=0)).clip(min=0)


def _twist(source: Paths, clip: Clip, rig: Rig, side: str) -> np.ndarray:
    """Degrees about a leg, between the source's knee's axis and the body's."""
    leg = direction(source, f"{side}_hip", f"{side}_ankle")
    own = fixed_direction(rig, clip.qpos, rig.landmarks[f"{side}_knee"].body, 1)
    twist = _degrees(unit(np.cross(leg, knee_axis(source, side))), unit(np.cross(leg, own)))
    # A straight leg does not show how it is turned. Its foot does, and has a bound of its own.
    return twist * (np.linalg.norm(leg_normal(source, side), axis=1) / CLEAR_BEND).clip(max=1)


def _crossing(source: Paths, result: Paths) -> np.ndarray:
    """The metres by which a left ankle or knee is further to the right of its twin."""
    left = across(source)
    crossings = [np.zeros(len(left))]
    for joint in ("knee", "ankle"):
        wanted, own = (
            ((paths[f"left_{joint}"] - paths[f"right_{joint}"]) * left).sum(axis=1)
            for paths in (source, result)
        )
        crossings.append(np.minimum(wanted, 0) - own)
    return np.max(crossings, axis=0)


def verify(
    measured: dict[str, np.ndarray], clip: Clip, rig: Rig
) -> tuple[dict[str, float], list[str]]:
    """The greatest of each difference, and notes on the large ones. A gross one is refused."""
    worst = {}
    notes = []
    for key, values in measured.items():
        bound = BOUNDS[key]
        if values.mean() > bound.refused:
            raise InputError(
                f"{clip.name} cannot be put on {rig.name}: on average, "
                f"{bound.says.format(values.mean())}. Check the body's joint ranges, and the "
                "`joints` and `links` of a --mapping file."
            )
        sustained = uniform_filter1d(values, max(round(bound.seconds * clip.fps), 1))
        worst[key] = float(sustained.max())
        if worst[key] > bound.noted:
            when = f"at {sustained.argmax() / clip.fps:.2f} s on {rig.name}"
            notes.append(f"{when}, {bound.says.format(worst[key])}.")
    return worst, notes
