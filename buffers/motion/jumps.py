"""Steps between two frames that no body could take: they are repaired, dropped or refused."""

import dataclasses
import math
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.ndimage import median_filter

from magail.base.errors import InputError
from magail.envs.body.rig import Rig
from magail.envs.features.layout import QPOS_QUAT

from .clip import HINGE, Clip
from .joints import column_names


class Bound(NamedTuple):
    """A step is a jump if it passes both of these, and `JUMP_RATIO` times the steps around it."""

    speed: float  # m/s or rad/s
    size: float  # m or rad


JUMP_RATIO = 5.0
ROOT_MOVE = Bound(6.0, 0.1)
ROOT_ROTATION = Bound(15.0, 0.4)
JOINT_ROTATION = Bound(30.0, 1.0)
JOINT_FLIP = Bound(30.0, 0.5)  # less than `JOINT_ROTATION`, as repairing costs no frame
ROOT = slice(0, 7)  # of `qpos`
FEWEST_FRAMES = 5  # in which a jump can be told from the motion
REPAIRED_SPEED = 8.0  # rad/s, at which a flip is spread over the frames around it
FLIPS_A_SECOND = 3.0  # a clip with more is noise. Published dances have up to 1.
SPIKE_FRAMES = 2  # within which jumps are repaired together, as one may undo another
CARRIED_ALONG = 0.1  # rad by which a joint's step passes its usual one, if it is part of a flip


def without_jumps(clip: Clip, rig: Rig) -> Clip:
    """A fitted clip without jumps, and with a note on each kind of change.

    A stray first or last frame is dropped, a stray pose of the root is replaced, and a joint's flip
    is spread over the frames around it. A root that jumps and stays is refused.
    """
    if clip.frames < FEWEST_FRAMES:
        return clip
    repaired = _unwrapped(clip, rig.model)
    repaired = _without_stray_ends(repaired, rig.model)
    repaired = _without_root_spikes(repaired)
    repaired = _without_flips(repaired, rig.model)
    if repaired.notes == clip.notes:
        return clip
    return repaired.fitted(rig)


def _usual(sizes: np.ndarray) -> np.ndarray:
    """The median of the steps [steps, ...] around each."""
    return median_filter(sizes, (7, *[1] * (sizes.ndim - 1)), mode="mirror")


def _are_jumps(sizes: np.ndarray, bound: Bound, fps: float) -> np.ndarray:
    least = max(bound.speed / fps, bound.size)
    return sizes > np.maximum(JUMP_RATIO * _usual(sizes), least)


def _root_jumps(clip: Clip) -> dict[int, str]:
    """What happens at each, by the frame before it."""
    steps = np.diff(clip.qpos[:, ROOT], axis=0)
    moves = np.linalg.norm(steps[:, :3], axis=1)
    chords = np.linalg.norm(steps[:, QPOS_QUAT], axis=1)
    angles = 4 * np.arcsin((chords / 2).clip(max=1))
    found = {}
    for step in np.flatnonzero(_are_jumps(angles, ROOT_ROTATION, clip.fps)).tolist():
        found[step] = f"the root turns {angles[step]:.2f} rad"
    for step in np.flatnonzero(_are_jumps(moves, ROOT_MOVE, clip.fps)).tolist():
        found[step] = f"the root moves {moves[step]:.2f} m"
    return dict(sorted(found.items()))


def _joint_jumps(clip: Clip, model: mujoco.MjModel, bound: Bound) -> dict[int, str]:
    """What happens at each, by the frame before it."""
    sizes = np.abs(np.diff(clip.qpos[:, ROOT.stop :], axis=0))
    sizes = np.where(_are_jumps(sizes, bound, clip.fps), sizes, 0)
    names = column_names(model)
    found = {}
    for step in np.flatnonzero(sizes.any(axis=1)).tolist():
        found[step] = f"{names[sizes[step].argmax()]} turns {sizes[step].max():.2f} rad"
    return found


def _refusal(clip: Clip, step: int, what: str) -> InputError:
    return InputError(
        f"{clip.name} jumps from frame {step} to frame {step + 1} (counted from 0): {what}. Mend "
        "that frame, or split the clip there."
    )


def _unwrapped(clip: Clip, model: mujoco.MjModel) -> Clip:
    """A joint without limits may be stored between -pi and pi, however far it has turned."""
    columns = model.jnt_qposadr[(model.jnt_type == HINGE) & (model.jnt_limited == 0)]
    qpos = clip.qpos.copy()
    qpos[:, columns] = np.unwrap(qpos[:, columns], axis=0)
    if np.allclose(qpos, clip.qpos):
        return clip
    return clip.noted("carried angles on where they wrap around.", qpos=qpos, qvel=None)


def _without_stray_ends(clip: Clip, model: mujoco.MjModel) -> Clip:
    if clip.loop:
        return clip
    jumps = _joint_jumps(clip, model, JOINT_ROTATION) | _root_jumps(clip)
    last_step = clip.frames - 2
    kept = np.ones(clip.frames, bool)
    # With a jump beside it too, the stray frame is the one between the two.
    for step, neighbour, frame in ((0, 1, 0), (last_step, last_step - 1, last_step + 1)):
        if step in jumps and neighbour not in jumps:
            kept[frame] = False
            clip = clip.noted(f"dropped frame {frame}, at which {jumps[step]}.")
    qvel = None if clip.qvel is None else clip.qvel[kept]
    return dataclasses.replace(clip, qpos=clip.qpos[kept], qvel=qvel)


def _spans(steps: list[int]) -> list[tuple[int, int]]:
    """The frames before and after each run of jumps."""
    spans: list[tuple[int, int]] = []
    for step in steps:
        if spans and step < spans[-1][1] + SPIKE_FRAMES:
            spans[-1] = (spans[-1][0], step + 1)
        else:
            spans.append((step, step + 1))
    return spans


def _bridge(qpos: np.ndarray, first: int, last: int, columns: slice | np.ndarray) -> None:
    """Put those columns on the straight line between two frames."""
    line = np.linspace(qpos[first, columns], qpos[last, columns], last - first + 1)
    qpos[first : last + 1, columns] = line


def _without_root_spikes(clip: Clip) -> Clip:
    jumps = _root_jumps(clip)
    if not jumps:
        return clip
    qpos = clip.qpos.copy()
    spans = _spans(list(jumps))
    for first, last in spans:
        if last - first > SPIKE_FRAMES + 1:
            raise _refusal(clip, first, jumps[first])
        if qpos[first, QPOS_QUAT] @ qpos[last, QPOS_QUAT] < 0:
            qpos[last:, QPOS_QUAT] *= -1
        _bridge(qpos, first, last, ROOT)
    repaired = dataclasses.replace(clip, qpos=qpos, qvel=None)
    remaining = list(_root_jumps(repaired))
    if remaining:
        step = min(jumps, key=lambda jump: abs(jump - remaining[0]))
        raise _refusal(clip, step, jumps[step])
    step = spans[0][0]
    return repaired.noted(
        f"replaced the root's pose where it strays and comes back ({len(spans)} in all). The "
        f"first is in frame {step + 1}, where {jumps[step]}."
    )


def _without_flips(clip: Clip, model: mujoco.MjModel) -> Clip:
    """Inverse kinematics flips a limb to another solution, for a frame or for good."""
    flips = _joint_jumps(clip, model, JOINT_FLIP)
    if not flips:
        return clip
    spans = _spans(list(flips))
    step = spans[0][0]
    if len(flips) > FLIPS_A_SECOND * max(clip.duration, 1):
        raise InputError(
            f"{clip.name} jumps {len(flips)} times in {clip.duration:.1f} s, which is too often to "
            f"repair. First, from frame {step} to frame {step + 1}, {flips[step]}. Check that its "
            "angles are radians, and its frames in order."
        )
    sizes = np.abs(np.diff(clip.qpos, axis=0))
    excess = sizes - _usual(sizes)
    excess[:, ROOT] = 0
    qpos = clip.qpos.copy()
    for first, last in spans:
        columns = np.flatnonzero(excess[first:last].max(axis=0) > CARRIED_ALONG)
        change = np.abs(qpos[last, columns] - qpos[first, columns]).max(initial=0)
        steps_needed = change / REPAIRED_SPEED * clip.fps
        margin = max(math.ceil((steps_needed - (last - first)) / 2), 0)
        _bridge(qpos, max(first - margin, 0), min(last + margin, clip.frames - 1), columns)
    return clip.noted(
        f"repaired joints that flip between two frames ({len(spans)} in all), by blending the "
        f"frames around them. The first is after frame {step}, where {flips[step]}.",
        qpos=qpos,
        qvel=None,
    )
