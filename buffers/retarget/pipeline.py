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
from magail.envs.body.kinematics import limited_joints
from magail.envs.body.mjcf import load_mjcf
from magail.envs.body.rig import Rig
from magail.envs.body.roles import PARENTS

from ..formats.mapping import JointMapping
from ..formats.pickles import Npz
from ..motion.clip import Clip, read_saved_clip
from ..motion.jumps import without_jumps
from ..motion.ordering import in_body_order
from ..motion.robot import RobotClip, lift, lowest_points
from ..motion.skeleton import Motion
from .landmarks import landmarks_of
from .paths import body_paths, stacked
from .targets import targets_for
from .verify import verify

REVISION = 4  # of the method: raise it with any change to its results, to retire cached clips


@dataclass(frozen=True)
class Retargeted:
    """A body's clip, with what is needed to judge it against its source."""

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
    skeleton = mapping.skeleton
    if isinstance(found, Motion) or skeleton is None or skeleton.suffix.lower() != ".xml":
        return found
    source_rig = Rig(load_mjcf(skeleton), str(skeleton), mapping.joints)
    if found.qpos.shape[1] == rig.model.nq != source_rig.model.nq:
        return found
    roles = tuple(source_rig.landmarks)
    clip = on_body(found, source_rig)
    return Motion(
        name=clip.name,
        format=clip.format,
        joints=roles,
        parents=tuple(_parent_of(role, roles) for role in roles),
        positions=stacked(body_paths(source_rig, clip.qpos)),
        times=np.arange(clip.frames) / clip.fps,
        up="z",
        loop=clip.loop,
    )


def _parent_of(role: str, roles: tuple[str, ...]) -> int:
    """The index of the role that is next towards the trunk, or -1."""
    side, joint = role.split("_")
    if joint not in PARENTS:
        return -1
    return roles.index(f"{side}_{PARENTS[joint]}")


def retarget(motion: Motion, rig: Rig, mapping: JointMapping) -> Retargeted:
    """Put a captured motion onto a body. The clip starts above the origin."""
    from . import ik  # mink takes a while to import

    source = landmarks_of(motion, mapping)
    frames = source.clip_frames
    targets = targets_for(rig, source.paths, source.fps)
    qpos = ik.solve(rig, targets, frames.stop, source.fps)[frames]
    if motion.loop:
        ik.close_loop(rig.model, qpos, source.cycle_yaw)
    _, columns, low, high = limited_joints(rig.model)
    qpos[:, columns] = qpos[:, columns].clip(low, high)
    qpos[:, 2] += lift(-lowest_points(qpos, rig), motion.loop)

    points = [rig.landmarks[role] for role in targets.paths]
    reached = rig.pose(torch.from_numpy(qpos)).locate(points).numpy()
    error = float(np.linalg.norm(reached - stacked(targets.paths)[frames], axis=-1).mean())
    start = np.append(qpos[0, :2], 0)
    qpos[:, :3] -= start
    clip = Clip(motion.name, qpos, None, source.fps, motion.loop, motion.format, error).fitted(rig)

    def as_in_clip(positions: np.ndarray) -> np.ndarray:
        return (positions[frames] - (0, 0, targets.floor)) * targets.scale - start

    source_paths = {role: as_in_clip(path) for role, path in source.paths.items()}
    differences, notes = verify(source_paths, clip, rig)
    clip = dataclasses.replace(clip, notes=(*source.notes, *rig.notes, *notes))
    return Retargeted(clip, as_in_clip(source.skeleton), differences)


def cache_folder() -> Path:
    """Where results are kept between runs: MAGAIL_CACHE, or else the user's cache folder."""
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
