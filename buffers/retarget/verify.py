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
from .paths import BONES, LIMB_ROLES, Paths, across, body_paths, direction, leg_length, rate, trunk
from .targets import SLIDING_HEIGHT

SUSTAINED_SECONDS = 0.25  # a difference counts by its mean over this long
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
    "contact_m": Bound("a hand or a foot that rests on the floor is {:.2f} m above it", 0.08),
    "joint_speed": Bound(
        "a joint turns {:.0f} rad/s faster than the source explains", 15, seconds=0
    ),
}


def _degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos((first * second).sum(axis=1).clip(-1, 1)))


def differences(source: Paths, clip: Clip, rig: Rig) -> dict[str, np.ndarray]:
    """Each of `BOUNDS` [frames]. `source` is at the body's scale and times, with its floor at 0."""
    leg = leg_length(source)
    result = body_paths(rig, clip.qpos)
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
    bones = [*(direction(source, *bone) for bone in BONES), across(source)]
    fastest_bone = np.max([rate(bone, clip.fps) for bone in bones], axis=0)
    fastest_joint = np.abs(np.asarray(clip.qvel)[:, 6:]).max(axis=1, initial=0)
    return {
        "trunk_degrees": _degrees(trunk(source), trunk(result)),
        "facing_degrees": _degrees(across(source), across(result)),
        "limb_degrees": np.max([angle_off(top, end) for top, _, end in LIMB_ROLES], axis=0),
        "foot_degrees": np.max(foot_angles, axis=0),
        "contact_m": np.max([height_while_resting(end) for _, _, end in LIMB_ROLES], axis=0),
        "joint_speed": (fastest_joint - 3 * maximum_filter1d(fastest_bone, 9)).clip(min=0),
    }


def verify(source: Paths, clip: Clip, rig: Rig) -> tuple[dict[str, float], list[str]]:
    """The greatest of each difference, and notes on the large ones. A gross one is refused."""
    worst = {}
    notes = []
    for key, values in differences(source, clip, rig).items():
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
