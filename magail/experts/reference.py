"""From clips to the reference that a body tracks."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch

from magail.base import limits, memory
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
        clips: as they were read.
        other_bytes: what the rest of the run takes.
    """
    if env.rig is None or not clips:
        return
    seconds = [max(clip.duration / run.playback_speed, LOOP_SECONDS * clip.loop) for clip in clips]
    lengths = [math.floor(duration / env.spec.dt + 1e-6) + 1 for duration in seconds]
    frames = sum(lengths) * (2 if run.mirror else 1)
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
    frames = []
    for index, (duration, loop) in enumerate(zip(library.durations, library.loops, strict=True)):
        seconds = max(float(duration), LOOP_SECONDS * bool(loop))
        times = torch.arange(math.floor(seconds / library.dt + 1e-6) + 1).double() * library.dt
        frames.append(library.at(torch.tensor(index), times))
        path = Path(library.clips[index % len(library.clips)].name)
        name = f"{path.stem}{'-mirrored' * (index >= len(library.clips))}{path.suffix}"
        names.append(f"{index}-{name}" if name in names else name)
    qpos, qvel = (torch.cat(parts).float() for parts in zip(*frames, strict=True))
    limits.check("The reference", len(qpos), limits.FRAMES, "frames", "Give fewer clips.")
    lengths = tuple(len(poses) for poses, _ in frames)
    # A loop counts as long as it is played, or a short one would hardly be trained.
    by_length = torch.allclose(library.weights, library.durations / library.durations.sum())
    weights = tuple(map(float, lengths if by_length else library.weights))
    return Reference(tuple(names), lengths, weights, qpos, qvel)
