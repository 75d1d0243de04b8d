"""From clips to the reference that a body tracks."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from magail.base import limits, memory
from magail.base.progress import with_progress
from magail.base.spans import renamed
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.names import listed
from magail.buffers.motion.skeleton import Motion
from magail.config.run import RunConfig
from magail.envs.body.robot import Robot
from magail.envs.features.reference import Reference
from magail.envs.source import EnvSource
from magail.experts.leads import quietest_frame, with_standing_ends

LOOP_SECONDS = 10.0  # for which a loop is repeated
# Bytes for each frame of a reference, as measured on the G1 with a margin: for each joint and link,
# and for each sphere of the body's surface while the longest clip is prepared.
PART_BYTES = 200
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
        _frame_count(_played_seconds(clip.duration / run.playback_speed, clip.loop), env.spec.dt)
        for clip in clips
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


def reference_of(library: MotionLibrary, standing: Robot | None = None) -> Reference:
    """Each clip, and each mirror image, at the control rate.

    Args:
        standing: The robot, if each clip is to begin and end in its default pose.
    """
    names: list[str] = []
    poses = []
    velocities = []
    lead_ins = []
    for index in with_progress(range(len(library.durations)), "making the reference", "clips"):
        if standing:
            qpos, qvel, lead_in = _from_standing(library, index, standing)
            lead_ins.append(lead_in)
        else:
            seconds = _played_seconds(float(library.durations[index]), bool(library.loops[index]))
            qpos, qvel = _span(library, index, 0.0, seconds)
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
    return Reference(
        tuple(names),
        lengths,
        weights,
        all_qpos,
        all_qvel,
        standing_ends=standing is not None,
        lead_ins=tuple(lead_ins),
    )


def missing_leads(reference: Reference) -> list[str]:
    """A note on each end of a clip that was to stand, and could not be made to."""
    if not reference.standing_ends:
        return []
    notes = []
    for clip, name in enumerate(reference.names):
        first, last = reference.waits[reference.rows(clip)][[0, -1]]
        for stands, verb, lead in ((first, "begins", "lead-in"), (last, "ends", "lead-out")):
            if not stands:
                notes.append(
                    f"{name} {verb} on the floor, tilted or in a leap, so it gets no {lead}, and a "
                    "controller cannot wait there. Trim it to where the robot is on its feet."
                )
    return notes


def _span(
    library: MotionLibrary, index: int, start: float, seconds: float
) -> tuple[Tensor, Tensor]:
    """A clip's `qpos` and `qvel` at each control step of those seconds."""
    steps = torch.arange(_frame_count(seconds, library.dt)).double()
    return library.at(torch.tensor(index), start + steps * library.dt)


def _from_standing(library: MotionLibrary, index: int, robot: Robot) -> tuple[Tensor, Tensor, int]:
    """As `with_standing_ends`. A loop is played for whole cycles, from its quietest frame."""
    duration = float(library.durations[index])
    qpos, qvel = _span(library, index, 0.0, duration)
    if library.loops[index]:
        start = quietest_frame(robot, qpos.numpy(), qvel.numpy()) * library.dt
        cycles = max(round(LOOP_SECONDS / duration), 1)
        qpos, qvel = _span(library, index, start, cycles * duration)
    poses, velocities, lead_in = with_standing_ends(robot, qpos.numpy(), qvel.numpy())
    return torch.from_numpy(poses), torch.from_numpy(velocities), lead_in


def _played_seconds(duration: float, loop: bool) -> float:
    """Of a clip in a reference, without any leads."""
    return max(duration, LOOP_SECONDS) if loop else duration


def _frame_count(seconds: float, dt: float) -> int:
    """The frames, `dt` seconds apart, that lie in so many seconds."""
    return math.floor(seconds / dt + 1e-6) + 1


def _clip_name(library: MotionLibrary, index: int) -> str:
    """A library has its clips first, and then any mirror images of them."""
    path = Path(library.clips[index % len(library.clips)].name)
    if index < len(library.clips):
        return path.name
    return renamed(path.name, "-mirrored")
