"""From a captured skeleton to the paths of its limbs' joints: upright, evenly timed, no T-pose."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError
from magail.envs.body.roles import LIMBS, SIDES, recognise, require_all

from ..formats.mapping import JointMapping
from ..motion.skeleton import Motion
from .guesses import first_real_frame, up_axis
from .paths import Paths, leg_length, length

RATE = 60.0  # frames a second. Every clip is retargeted at about this rate, whatever its own.
SMOOTHING = 0.015  # seconds: takes out marker noise, and keeps a punch
LEAST_TURN = 0.35  # radians


@dataclass(frozen=True)
class Landmarks:
    """With z up, in the file's units."""

    paths: Paths
    skeleton: np.ndarray  # [frames, joints, 3], all of the source, for drawing it
    fps: float
    own: slice  # the frames that are the clip: a loop has a cycle more on either side
    turn: float  # radians, in one cycle of a loop
    notes: tuple[str, ...]


def landmarks_of(motion: Motion, mapping: JointMapping) -> Landmarks:
    roles = _roles(motion, mapping)

    def paths(positions: np.ndarray) -> Paths:
        return {role: positions[:, index] for role, index in roles.items()}

    up, notes = mapping.up or motion.up, list[str]()
    if not up:
        up, notes = up_axis(paths(motion.positions), motion.positions, motion.name)
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if up[0] == "-" else 1)
    positions = motion.positions @ Rotation.align_vectors([0, 0, 1], axis)[0].as_matrix().T
    first = 0 if motion.loop else first_real_frame(paths(positions), motion.times)
    if first:
        notes.append(f"dropped {first} opening frames, which hold or leave a T-pose.")
    positions, times = positions[first:], motion.times[first:] - motion.times[first]
    steps, turn = max(round(times[-1] * RATE), 1), 0.0
    fps, own = steps / float(times[-1]), slice(0, steps + 1)
    if motion.loop:
        turn = _turn(paths(positions))
        positions, times = _three_cycles(positions, times, turn)
        steps, own = 3 * steps, slice(steps, 2 * steps + 1)
    positions = _resample(positions, times, steps)
    return Landmarks(paths(positions), positions, fps, own, turn, tuple(notes))


def _turn(paths: Paths) -> float:
    """By how much a cycle turns the body. A little is a flaw in the seam, and counts as none."""
    across = sum(paths[f"left_{joint}"] - paths[f"right_{joint}"] for joint in ("hip", "shoulder"))
    first, last = np.asarray(across)[[0, -1], :2] @ (1, 1j)
    turn = float(np.angle(last * first.conjugate()))
    return turn if abs(turn) > LEAST_TURN else 0.0


def _three_cycles(
    positions: np.ndarray, times: np.ndarray, turn: float
) -> tuple[np.ndarray, np.ndarray]:
    """Close a cycle's seam and repeat it, so that the middle one has a past and a future."""
    matrix = Rotation.from_euler("z", turn).as_matrix().T
    travel = (positions[-1] - positions[0] @ matrix).mean(axis=0) * (1, 1, 0)
    gap = positions[0] @ matrix + travel - positions[-1]
    cycles = [positions + gap * (times / times[-1])[:, None, None]]
    for _ in range(2):
        cycles.append(cycles[-1][-len(times) + 1 :] @ matrix + travel)
    later = [times[1:] + cycle * times[-1] for cycle in (1, 2)]
    return np.concatenate(cycles), np.concatenate([times, *later])


def _roles(motion: Motion, mapping: JointMapping) -> dict[str, int]:
    # One mapping may serve a folder of several skeletons, so it applies where any name is known.
    given = mapping.joints if set(mapping.joints.values()) & set(motion.joints) else {}
    roles = recognise(motion.joints, motion.parents, given, motion.name)
    for side in SIDES:
        for end, above in (("toe", "ankle"), ("wrist", "elbow")):  # an end site may stand for these
            if roles.get(f"{side}_{above}", -2) in motion.parents:
                roles.setdefault(f"{side}_{end}", motion.parents.index(roles[f"{side}_{above}"]))
    names = [name for name in motion.joints if not name.endswith(" tip")]
    require_all(roles, names, motion.name, "joints")
    paths = {role: motion.positions[:, index] for role, index in roles.items()}
    bones = [(f"{s}_{a}", f"{s}_{b}") for s in SIDES for limb in LIMBS for a, b in pairwise(limb)]
    for start, end in [*bones, ("left_shoulder", "right_shoulder")]:
        if not length(paths, start, end) > 1e-3 * leg_length(paths):
            raise InputError(
                f"{motion.name} has its {start} and {end} in one place "
                f"({motion.joints[roles[start]]} and "
                f"{motion.joints[roles[end]]}). Name the right joints in a --mapping file."
            )
    return roles


def _resample(positions: np.ndarray, times: np.ndarray, steps: int) -> np.ndarray:
    """Evenly spaced frames that span the same time."""
    fps, fine = steps / float(times[-1]), 4  # smoothed on a finer grid, so that no rate aliases
    grid = np.linspace(0, times[-1], fine * steps + 1)
    margin = int(4 * SMOOTHING * fps * fine) + 1
    joints = []
    for path in positions.swapaxes(0, 1):
        # Odd reflection keeps the position and the velocity at both ends.
        margins = ((margin, margin), (0, 0))
        dense = np.pad(CubicSpline(times, path)(grid), margins, "reflect", reflect_type="odd")
        joints.append(gaussian_filter1d(dense, SMOOTHING * fps * fine, axis=0)[margin:-margin:fine])
    return np.stack(joints, axis=1)
