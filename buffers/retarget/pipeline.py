"""Putting a captured motion onto a body."""

import contextlib
import dataclasses
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import torch

from magail.base.errors import InputError
from magail.envs.body.mjcf import load_mjcf
from magail.envs.body.rig import Rig

from ..formats.mapping import JointMapping
from ..formats.pickles import Npz
from ..motion.clip import Clip, read_saved_clip
from ..motion.jumps import without_jumps
from ..motion.robot import RobotClip, in_body_order, lift, lowest_points
from ..motion.skeleton import Motion
from .landmarks import landmarks_of
from .targets import targets_for
from .verify import verify

REVISION = 4  # of the method: raise it with any change to its results, to retire cached clips


@dataclass(frozen=True)
class Retargeted:
    clip: Clip
    source: np.ndarray  # [frames, joints, 3]: the captured skeleton at the clip's scale and times
    differences: dict[str, float] = dataclasses.field(default_factory=dict)  # from the source


def on_body(clip: Clip, rig: Rig) -> Clip:
    """A clip in the body's own coordinates, checked. Its notes are those of this step alone."""
    clip = dataclasses.replace(clip, notes=())
    if isinstance(clip, RobotClip):
        clip = in_body_order(clip, rig)
    fitted = clip.fitted(rig)
    repaired = without_jumps(fitted, rig)
    if repaired is fitted or clip.qvel is not None:
        return repaired
    return dataclasses.replace(repaired, qvel=None).fitted(rig)


def as_source(found: Motion | Clip, rig: Rig, mapping: JointMapping) -> Motion | Clip:
    """A state clip for the body that the mapping names becomes motion of that body's landmarks."""
    if (
        isinstance(found, Motion)
        or mapping.skeleton is None
        or mapping.skeleton.suffix.lower() != ".xml"
    ):
        return found
    own = Rig(load_mjcf(mapping.skeleton), str(mapping.skeleton), mapping.joints)
    if found.qpos.shape[1] == rig.model.nq != own.model.nq:
        return found
    roles = list(own.landmarks)
    places = own.pose(torch.from_numpy((found := on_body(found, own)).qpos)).locate(
        list(own.landmarks.values())
    )
    above = {"knee": "hip", "ankle": "knee", "toe": "ankle", "elbow": "shoulder", "wrist": "elbow"}
    uppers = [f"{side}_{above.get(joint)}" for side, joint in (role.split("_") for role in roles)]
    parents = tuple(roles.index(upper) if upper in roles else -1 for upper in uppers)
    times = np.arange(found.frames) / found.fps
    skeleton = tuple(roles), parents
    return Motion(found.name, found.format, *skeleton, places.numpy(), times, "z", found.loop)


def retarget(motion: Motion, rig: Rig, mapping: JointMapping) -> Retargeted:
    from . import ik  # mink takes a while to import

    source = landmarks_of(motion, mapping)
    targets = targets_for(rig, source.paths, source.fps)
    qpos = ik.solve(rig, targets, source.own.stop, source.fps)[source.own]
    if motion.loop:
        ik.close_loop(rig.model, qpos, source.turn)
    columns, limits = ik.limited(rig.model)
    qpos[:, columns] = qpos[:, columns].clip(*limits)
    qpos[:, 2] += lift(-lowest_points(qpos, rig), motion.loop)

    points = [rig.landmarks[role] for role in targets.paths]
    reached = rig.pose(torch.from_numpy(qpos)).locate(points)
    wanted = np.stack(list(targets.paths.values()), axis=1)[source.own]
    error = float(np.linalg.norm(reached.numpy() - wanted, axis=-1).mean())
    start = np.append(qpos[0, :2], 0)
    qpos[:, :3] -= start
    clip = Clip(
        motion.name, qpos, None, source.fps, motion.loop, motion.format, error, source.notes
    )

    def scaled(places: np.ndarray) -> np.ndarray:
        return (places[source.own] - (0, 0, targets.floor)) * targets.scale - start

    clip = clip.fitted(rig)
    differences, notes = verify(
        {role: scaled(path) for role, path in source.paths.items()}, clip, rig
    )
    clip = dataclasses.replace(clip, notes=(*clip.notes, *rig.notes, *notes))
    return Retargeted(clip, scaled(source.skeleton), differences)


def cache_folder() -> Path:
    return Path(os.environ.get("MAGAIL_CACHE") or platformdirs.user_cache_path("magail"))


def clip_for(found: Motion | Clip, rig: Rig, mapping: JointMapping) -> Clip:
    """The body's clip of whatever a motion file held. Retargeting is cached by content."""
    motion = as_source(found, rig, mapping)
    if isinstance(motion, Clip):
        return on_body(motion, rig)
    settings = (REVISION, rig.fingerprint, motion.joints, motion.loop, motion.up)
    described = repr((*settings, mapping.joints, mapping.up)).encode()
    key = hashlib.sha256(described + motion.positions.tobytes() + motion.times.tobytes())
    path = cache_folder() / "clips" / f"{key.hexdigest()[:32]}.npz"
    try:
        clip = dataclasses.replace(read_saved_clip(Npz(path), motion.name), format=motion.format)
    except (InputError, KeyError):  # not cached yet, or damaged
        clip = retarget(motion, rig, mapping).clip
        with contextlib.suppress(OSError):  # without a cache the next run is only slower
            clip.save(path)
    return clip
