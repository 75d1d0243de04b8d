"""From clips and recorded episodes to the motion library of an env's body."""

import dataclasses
from collections.abc import Sequence

from magail.buffers import Demonstrations
from magail.buffers.formats.detect import Entry
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.motion.clip import Clip, clips_of
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.robot import within_limits
from magail.buffers.motion.skeleton import Motion
from magail.buffers.retarget.pipeline import clip_for
from magail.config.run import RunConfig
from magail.envs.body.rig import Rig
from magail.envs.source import EnvSource

Part = Demonstrations | Clip  # some of the expert's data, fitted to the env


def rig_with(env: EnvSource, mapping: JointMapping) -> Rig | None:
    """The env's body, if it has one, with the roles that the mapping names."""
    if env.rig is None or not mapping.links:
        return env.rig
    return env.rig.with_links(mapping.links)


def clip_on(
    found: Motion | Clip, env: EnvSource, rig: Rig, run: RunConfig, mapping: JointMapping
) -> Clip:
    """A clip that the env's body can do. Its notes are those of the fitting alone."""
    clip = clip_for(found, rig, mapping)
    if env.own_body is not None:
        qpos, changes = env.own_body.own_poses(clip.qpos)
        if changes:
            notes = (*clip.notes, *changes)
            clip = dataclasses.replace(clip, qpos=qpos, qvel=None, notes=notes).fitted(rig)
    if env.robot is None:
        return clip
    # The robot's limits hold at the speed at which the clip will be played.
    speed = _playback_speed(clip, run)
    return within_limits(clip.played_at(speed), env.robot).played_at(1 / speed)


def clips_in_part(part: Part, rig: Rig, dt: float) -> list[Clip]:
    """A clip as it is, or recorded episodes, with steps of `dt` seconds, as clips of the body."""
    if isinstance(part, Clip):
        return [part]
    return [clip.fitted(rig) for clip in clips_of(part, rig, dt)]


def library_of(
    parts: Sequence[tuple[Entry, Part]], rig: Rig, dt: float, run: RunConfig
) -> MotionLibrary:
    """All parts at their playback speed. A recording's episodes share its weight by length."""
    clips = []
    weights = []
    for entry, part in parts:
        own_clips = clips_in_part(part, rig, dt)
        total_duration = sum(clip.duration for clip in own_clips)
        speed = _playback_speed(own_clips[0], run)
        for clip in own_clips:
            weight = entry.weight
            if weight:
                weight = weight * clip.duration / total_duration
            clips.append(clip.played_at(speed))
            weights.append(weight)
    return MotionLibrary(clips, rig, dt, weights, run.mirror)


def _playback_speed(clip: Clip, run: RunConfig) -> float:
    """Only retargeting leaves an error. What a simulator recorded is right at its own speed."""
    if clip.error:
        return run.playback_speed * run.capture_speed
    return run.playback_speed
