"""From a captured skeleton to the paths of its limbs' joints: upright, evenly timed, no T-pose."""

from dataclasses import dataclass

import numpy as np
import scipy  # which loads `interpolate` only once it is used
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError
from magail.envs.body.roles import ROLES, SIDES, recognise, require_all

from ..formats.mapping import JointMapping
from ..motion.skeleton import Motion
from .guesses import AXES, first_real_frame, up_axis
from .paths import Paths, bones_in, leftwards, leg_length, length

RATE = 60.0  # frames a second. Every clip is retargeted at about this rate, whatever its own.
SMOOTHING = 0.015  # seconds: takes out marker noise, and keeps a punch
OVERSAMPLING = 4  # smoothing is done on a grid so many times as fine, so that no rate aliases
LEAST_YAW = 0.35  # radians in a cycle: less is a flaw in its seam


@dataclass(frozen=True)
class Landmarks:
    """A motion that is ready to be retargeted: with z up, in the file's units."""

    paths: Paths
    skeleton: np.ndarray  # [frames, joints, 3], all of the source, for drawing it
    fps: float
    clip_frames: slice  # those that are the clip: a loop has a cycle more on either side
    cycle_yaw: float  # radians about z, in one cycle of a loop
    notes: tuple[str, ...]


def landmarks_of(motion: Motion, mapping: JointMapping) -> Landmarks:
    """Find a motion's limbs and its up axis, drop an opening T-pose, and resample it."""
    roles = roles_of(motion, mapping)
    notes: list[str] = []
    up = mapping.up or motion.up
    if not up:
        up, notes = up_axis(_paths(motion.positions, roles), motion.positions, motion.name)
    to_z_up = Rotation.align_vectors([0, 0, 1], AXES[up])[0]
    positions = motion.positions @ to_z_up.as_matrix().T

    first = 0
    if not motion.loop and "left_wrist" in roles:
        first = first_real_frame(_paths(positions, roles), motion.times)
    if first:
        notes.append(f"dropped {first} opening frames, which hold or leave a T-pose.")
    positions = positions[first:]
    times = motion.times[first:] - motion.times[first]

    steps = max(round(times[-1] * RATE), 1)
    fps = steps / float(times[-1])
    if motion.loop:
        cycle_yaw = yaw_of_cycle(leftwards(_paths(positions, roles)))
        positions, times = three_cycles(positions, times, cycle_yaw)
        positions = _resample(positions, times, 3 * steps)
        clip_frames = slice(steps, 2 * steps + 1)
    else:
        cycle_yaw = 0.0
        positions = _resample(positions, times, steps)
        clip_frames = slice(0, steps + 1)
    return Landmarks(_paths(positions, roles), positions, fps, clip_frames, cycle_yaw, tuple(notes))


def _paths(positions: np.ndarray, roles: dict[str, int]) -> Paths:
    return {role: positions[:, joint] for role, joint in roles.items()}


def yaw_of_cycle(left: np.ndarray) -> float:
    """The radians by which a cycle rotates a body about z, given a vector [frames, 3] across it."""
    first, last = left[[0, -1], :2] @ (1, 1j)
    angle = float(np.angle(last * first.conjugate()))
    return angle if abs(angle) > LEAST_YAW else 0.0


def three_cycles(
    positions: np.ndarray, times: np.ndarray, cycle_yaw: float
) -> tuple[np.ndarray, np.ndarray]:
    """Close a cycle's seam and repeat it, so that the middle one has a past and a future."""
    rotation = Rotation.from_euler("z", cycle_yaw).as_matrix().T
    travel = (positions[-1] - positions[0] @ rotation).mean(axis=0) * (1, 1, 0)
    gap = positions[0] @ rotation + travel - positions[-1]
    first = positions + gap * (times / times[-1])[:, None, None]
    second = first[1:] @ rotation + travel
    third = second @ rotation + travel
    all_times = [times, times[1:] + times[-1], times[1:] + 2 * times[-1]]
    return np.concatenate([first, second, third]), np.concatenate(all_times)


def roles_of(motion: Motion, mapping: JointMapping) -> dict[str, int]:
    """The index of the joint that has each role."""
    # One mapping may serve a folder of several skeletons, so it applies where any name is known.
    given = mapping.joints if set(mapping.joints.values()) & set(motion.joints) else {}
    roles = recognise(motion.joints, motion.parents, given, motion.name)
    for side in SIDES:
        for end, above in (("toe", "ankle"), ("wrist", "elbow")):  # an end site may stand for these
            parent = roles.get(f"{side}_{above}")
            if parent is not None and parent in motion.parents:
                roles.setdefault(f"{side}_{end}", motion.parents.index(parent))
    if not set(motion.joints) <= set(ROLES):  # those of another body, which may lack arms
        names = [name for name in motion.joints if not name.endswith(" tip")]
        require_all(roles, names, motion.name)
    paths = _paths(motion.positions, roles)
    for start, end in [*bones_in(paths), ("left_shoulder", "right_shoulder")]:
        if not length(paths, start, end) > 1e-3 * leg_length(paths):
            raise InputError(
                f"{motion.name} has its {start} and {end} in one place "
                f"({motion.joints[roles[start]]} and "
                f"{motion.joints[roles[end]]}). Name the right joints in a --mapping file."
            )
    return roles


def _resample(positions: np.ndarray, times: np.ndarray, steps: int) -> np.ndarray:
    """`positions` [frames, joints, 3], smoothed, at `steps` + 1 even times over the same span."""
    fps = steps / float(times[-1])
    grid = np.linspace(0, times[-1], OVERSAMPLING * steps + 1)
    sigma = SMOOTHING * fps * OVERSAMPLING
    margin = int(4 * sigma) + 1
    joints = []
    for path in positions.swapaxes(0, 1):
        dense = scipy.interpolate.CubicSpline(times, path)(grid)
        # Odd reflection keeps the position and the velocity at both ends.
        padded = np.pad(dense, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
        joints.append(gaussian_filter1d(padded, sigma, axis=0)[margin:-margin:OVERSAMPLING])
    return np.stack(joints, axis=1)
