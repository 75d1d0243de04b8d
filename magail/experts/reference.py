"""From clips to the reference that a body tracks."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch

from magail.base import limits, memory
from magail.base.spans import renamed
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.names import listed
from magail.buffers.motion.skeleton import Motion
from magail.config.run import RunConfig
from magail.envs.features.reference import Reference
from magail.envs.source import EnvSource

LOOP_SECONDS = 10.0  # for which a loop is repeated
# Bytes for each frame of a reference, as measured on the G1 and the Go2: for each joint and link,
# and for each sphere of the body's surface while the longest clip is prepared.
PART_BYTES = 400
SPHERE_BYTES = 60


def check_room(
    clips: Sequence[Motion | Clip], env: EnvSource, run: RunConfig, other_bytes: float = 0.0
) -> None:
    """Refuse clips whose reference is past the limit or the memory, before any is fitted.

    Args:
        clips: As they were read.
        other_bytes: What the rest of the run takes.
    """
    if env.rig is None or not clips:
        return
    lengths = [
        _frame_count(clip.duration / run.playback_speed, clip.loop, env.spec.dt) for clip in clips
    ]
    frames = sum(lengths)
    if run.mirror:
        frames *= 2
    longest_first = sorted(clips, key=lambda clip: -clip.duration)
    what = f"The reference of {listed([Path(clip.name).name for clip in longest_first])}"
    remedy = "Give fewer or shorter clips."
    limits.check(what, frames, limits.FRAMES, "frames", remedy)
    parts = env.rig.model.njnt + len(env.rig.bodies)
    spheres = len(env.rig.surface()[0])
    size = frames * parts * PART_BYTES + max(lengths) * spheres * SPHERE_BYTES
    if size > other_bytes:
        memory.require(size + other_bytes, f"{what}, with {frames:,} frames,", remedy)
    else:
        remedy = "Lower --num-envs, or give fewer or shorter clips."
        memory.require(
            size + other_bytes, f"This run, with a reference of {frames:,} frames,", remedy
        )


def reference_of(library: MotionLibrary) -> Reference:
    """Each clip, and each mirror image, at the control rate."""
    names: list[str] = []
    poses = []
    velocities = []
    for index, (duration, loop) in enumerate(zip(library.durations, library.loops, strict=True)):
        count = _frame_count(float(duration), bool(loop), library.dt)
        qpos, qvel = library.at(torch.tensor(index), torch.arange(count).double() * library.dt)
        poses.append(qpos)
        velocities.append(qvel)
        name = _clip_name(library, index)
        if name in names:
            name = f"{index}-{name}"
        names.append(name)
    lengths = tuple(map(len, poses))
    limits.check("The reference", sum(lengths), limits.FRAMES, "frames", "Give fewer clips.")

    weights = tuple(map(float, library.weights))
    if torch.allclose(library.weights, library.durations / library.durations.sum()):
        # A loop counts as long as it is played, or a short one would hardly be trained.
        weights = tuple(map(float, lengths))
    all_qpos = torch.cat(poses).float()
    all_qvel = torch.cat(velocities).float()
    return Reference(tuple(names), lengths, weights, all_qpos, all_qvel)


def _frame_count(seconds: float, loop: bool, dt: float) -> int:
    """The frames, `dt` seconds apart, that a clip has in a reference."""
    if loop:
        seconds = max(seconds, LOOP_SECONDS)
    return math.floor(seconds / dt + 1e-6) + 1


def _clip_name(library: MotionLibrary, index: int) -> str:
    """A library has its clips first, and then any mirror images of them."""
    path = Path(library.clips[index % len(library.clips)].name)
    if index < len(library.clips):
        return path.name
    return renamed(path.name, "-mirrored")
