"""Putting a captured motion onto a body."""

import contextlib
import dataclasses
import hashlib
import os
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import torch

from magail.base.errors import InputError
from magail.envs.body.kinematics import limited_joints
from magail.envs.body.rig import Rig

from ..formats.mapping import JointMapping
from ..formats.pickles import Npz
from ..motion.clip import Clip, read_saved_clip
from ..motion.robot import lift, lowest_points
from ..motion.skeleton import Motion
from . import quadrupeds
from .landmarks import landmarks_of, yaw_of_cycle
from .paths import stacked
from .sources import as_source
from .targets import targets_for
from .verify import differences, quadruped_differences, verify

REVISION = 6  # of the method: raise it with any change to its results, to retire cached clips
ADDS_TO_CACHE = ContextVar("adds_to_cache", default=True)


@dataclass(frozen=True)
class Retargeted:
    """A body's clip, with what is needed to judge it against its source."""

    clip: Clip
    source: np.ndarray  # [frames, joints, 3]: the captured skeleton at the clip's scale and times
    differences: dict[str, float] = dataclasses.field(default_factory=dict)  # from the source


def retarget(motion: Motion, rig: Rig, mapping: JointMapping) -> Retargeted:
    """Put a motion onto a body with as many legs. The clip starts above the origin."""
    if motion.joints == quadrupeds.JOINTS:
        return _onto_quadruped(motion, rig)
    return _onto_biped(motion, rig, mapping)


def _onto_biped(motion: Motion, rig: Rig, mapping: JointMapping) -> Retargeted:
    from . import ik  # mink takes a while to import

    source = landmarks_of(motion, mapping)
    frames = source.clip_frames
    targets = targets_for(rig, source.paths, source.fps)
    qpos = ik.solve(rig, targets, frames.stop, source.fps)[frames]
    if motion.loop:
        ik.close_loop(rig.model, qpos, source.cycle_yaw)
    _within_ranges_and_above_floor(qpos, rig, motion.loop)

    points = [rig.landmarks[role] for role in targets.paths]
    reached = rig.pose(torch.from_numpy(qpos)).locate(points).numpy()
    error = float(np.linalg.norm(reached - stacked(targets.paths)[frames], axis=-1).mean())
    start = np.append(qpos[0, :2], 0)
    qpos[:, :3] -= start
    clip = Clip(motion.name, qpos, None, source.fps, motion.loop, motion.format, error).fitted(rig)

    def as_in_clip(positions: np.ndarray) -> np.ndarray:
        return (positions[frames] - (0, 0, targets.floor)) * targets.scale - start

    source_paths = {role: as_in_clip(path) for role, path in source.paths.items()}
    worst, notes = verify(differences(source_paths, clip, rig), clip, rig)
    clip = dataclasses.replace(clip, notes=(*source.notes, *rig.notes, *notes))
    return Retargeted(clip, as_in_clip(source.skeleton), worst)


def _onto_quadruped(motion: Motion, rig: Rig) -> Retargeted:
    from . import ik

    source = quadrupeds.scaled_source(motion, rig)
    targets = quadrupeds.targets_for(source, rig)
    qpos = ik.solve_quadruped(rig, targets)
    if motion.loop:
        ik.close_loop(rig.model, qpos, yaw_of_cycle(source.trunk[..., 1]))
    _within_ranges_and_above_floor(qpos, rig, motion.loop)

    result = quadrupeds.paths_of(rig, qpos)
    gaps = [result.hips - targets.hips, result.feet - targets.feet]
    error = float(np.linalg.norm(gaps, axis=-1).mean())
    start = np.append(qpos[0, :2], 0)
    qpos[:, :3] -= start
    clip = Clip(motion.name, qpos, None, motion.fps, motion.loop, motion.format, error).fitted(rig)
    worst, notes = verify(quadruped_differences(source, clip, rig), clip, rig)
    clip = dataclasses.replace(clip, notes=(*rig.notes, *notes))
    return Retargeted(clip, source.stacked() - start, worst)


def _within_ranges_and_above_floor(qpos: np.ndarray, rig: Rig, loop: bool) -> None:
    """Changes `qpos` [frames, nq] in place."""
    _, columns, low, high = limited_joints(rig.model)
    qpos[:, columns] = qpos[:, columns].clip(low, high)
    qpos[:, 2] += lift(-lowest_points(qpos, rig), loop)


def cache_folder() -> Path:
    """Where results are kept between runs: MAGAIL_CACHE, or else the user's cache folder."""
    return Path(os.environ.get("MAGAIL_CACHE") or platformdirs.user_cache_path("magail"))


def clip_for(found: Motion | Clip, rig: Rig, mapping: JointMapping) -> Clip:
    """The body's clip of whatever a motion file held. Retargeting is cached by content."""
    motion = as_source(found, rig, mapping)
    if isinstance(motion, Clip):
        return motion
    settings = (REVISION, rig.fingerprint, motion.joints, motion.loop, motion.up)
    described = repr((*settings, mapping.joints, mapping.up)).encode()
    key = hashlib.sha256(described + motion.positions.tobytes() + motion.times.tobytes())
    path = cache_folder() / "clips" / f"{key.hexdigest()[:32]}.npz"
    try:
        clip = dataclasses.replace(read_saved_clip(Npz(path), motion.name), format=motion.format)
    except (InputError, KeyError):  # not cached yet, or damaged
        clip = retarget(motion, rig, mapping).clip
        if ADDS_TO_CACHE.get():
            with contextlib.suppress(OSError):  # without a cache the next run is only slower
                clip.save(path)
    if motion is found:
        return clip
    return dataclasses.replace(clip, notes=(*motion.notes, *clip.notes))
