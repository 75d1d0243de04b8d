"""From clips to the reference that a body tracks."""

import math
from pathlib import Path

import torch

from magail.base import limits
from magail.buffers.motion.library import MotionLibrary
from magail.envs.features.reference import Reference

LOOP_SECONDS = 10.0  # for which a loop is repeated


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
