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
from magail.envs.body.roles import LIMBS, SIDES

from ..motion.clip import Clip
from .paths import Paths, across, direction, leg_length, rate, trunk
from .targets import SLIDING_HEIGHT

SUSTAINED_SECONDS = 0.25  # a difference counts by its mean over this long
RESTING_HEIGHT, RESTING_SPEED = 0.14, 0.45  # in leg lengths: a joint is on the floor below these


@dataclass(frozen=True)
class Bound:
    """Beyond `noted` at any time there is a note. Beyond `refused` on average it is no copy."""

    says: str
    noted: float
    refused: float = np.inf


BOUNDS = {
    "trunk_degrees": Bound("its trunk leans {:.0f} degrees from the source's", 20, 30),
    "facing_degrees": Bound("it faces {:.0f} degrees away from the source", 25, 40),
    "limb_degrees": Bound("an arm or a leg points {:.0f} degrees away from the source's", 45, 55),
    "foot_degrees": Bound("a foot points {:.0f} degrees away from the source's", 50, 70),
    "contact_m": Bound("a hand or a foot that rests on the floor is {:.2f} m above it", 0.08),
    "joint_speed": Bound("a joint turns {:.0f} rad/s faster than the source explains", 15),
}


def _degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos((first * second).sum(axis=1).clip(-1, 1)))


def differences(source: Paths, clip: Clip, rig: Rig) -> dict[str, np.ndarray]:
    """Each of `BOUNDS` [frames]. `source` is at the body's scale and times, with its floor at 0."""
    qpos, leg = torch.from_numpy(clip.qpos), leg_length(source)
    places = rig.pose(qpos).locate(list(rig.landmarks.values())).numpy()
    result = dict(zip(rig.landmarks, places.swapaxes(0, 1), strict=True))
    heights, links = rig.heights(qpos)

    def apart(start: str, end: str) -> np.ndarray:
        return _degrees(direction(source, start, end), direction(result, start, end))

    def lifted(role: str) -> np.ndarray:
        path, own = source[role], np.isin(links, rig.below(rig.landmarks[role].body))
        resting = (path[:, 2] < RESTING_HEIGHT * leg) & (rate(path, clip.fps) < RESTING_SPEED * leg)
        resting |= role.endswith("wrist") & (path[:, 2] < SLIDING_HEIGHT * leg)
        return resting * (heights.numpy()[:, own].min(axis=1) if own.any() else 0)

    limbs = [[f"{side}_{joint}" for joint in limb] for side in SIDES for limb in LIMBS]
    feet = [
        (f"{s}_ankle", f"{s}_toe") for s in SIDES if f"{s}_toe" in source.keys() & result.keys()
    ]
    bones = [direction(source, *limb[i : i + 2]) for limb in limbs for i in (0, 1)]
    fastest = np.max([rate(bone, clip.fps) for bone in (*bones, across(source))], axis=0)
    speeds = np.abs(np.asarray(clip.qvel)[:, 6:]).max(axis=1, initial=0)
    return {
        "trunk_degrees": _degrees(trunk(source), trunk(result)),
        "facing_degrees": _degrees(across(source), across(result)),
        "limb_degrees": np.max([apart(limb[0], limb[2]) for limb in limbs], axis=0),
        "foot_degrees": np.max([0 * speeds, *(apart(*foot) for foot in feet)], axis=0),
        "contact_m": np.max([lifted(limb[2]) for limb in limbs], axis=0),
        "joint_speed": (speeds - 3 * maximum_filter1d(fastest, 9)).clip(min=0),
    }


def verify(source: Paths, clip: Clip, rig: Rig) -> tuple[dict[str, float], list[str]]:
    """The greatest of each difference, and notes on the large ones. A gross one is refused."""
    worst, notes = {}, []
    for key, values in differences(source, clip, rig).items():
        bound, frames = BOUNDS[key], 1 if key == "joint_speed" else SUSTAINED_SECONDS * clip.fps
        if values.mean() > bound.refused:
            raise InputError(
                f"{clip.name} cannot be put on {rig.name}: on average, "
                f"{bound.says.format(values.mean())}. Check the body's joint ranges, and the "
                "`joints` and `links` of a --mapping file."
            )
        sustained = uniform_filter1d(values, max(round(frames), 1))
        worst[key] = float(sustained.max())
        if worst[key] > bound.noted:
            when = f"at {sustained.argmax() / clip.fps:.2f} s on {rig.name}"
            notes.append(f"{when}, {bound.says.format(worst[key])}.")
    return worst, notes
