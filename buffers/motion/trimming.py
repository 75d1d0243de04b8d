"""Keeping a span of a clip's seconds, as its file counts them."""

import dataclasses

import numpy as np
import torch

from magail.base.errors import InputError
from magail.base.spans import Span, with_span

from ..demos.demonstrations import Demonstrations
from .clip import Clip
from .robot import RobotClip
from .skeleton import Motion

ROUNDING = 0.1  # of a frame: 0.333 s means frame 10 at 30 frames a second


def trimmed_motion(motion: Motion, span: Span) -> Motion:
    """The frames within the span. Less than a whole cycle is no loop."""
    frames = _frames_in(span, motion.times, motion.name)
    times = motion.times[frames]
    return dataclasses.replace(
        motion,
        name=with_span(motion.name, span),
        positions=motion.positions[frames],
        times=times - times[0],
        loop=motion.loop and len(times) == motion.frames,
        bones=tuple(bone.during(frames) for bone in motion.bones),
    )


def trimmed_clip(clip: Clip, span: Span) -> Clip:
    """As `trimmed_motion`, for a clip in a body's own coordinates."""
    frames = _frames_in(span, np.arange(clip.frames) / clip.fps, clip.name)
    if isinstance(clip, RobotClip) and clip.layout.links is not None:
        whole = clip.layout.links
        links = dataclasses.replace(
            whole, positions=whole.positions[frames], rotations=whole.rotations[frames]
        )
        clip = dataclasses.replace(clip, layout=dataclasses.replace(clip.layout, links=links))
    qpos = clip.qpos[frames]
    return dataclasses.replace(
        clip,
        name=with_span(clip.name, span),
        qpos=qpos,
        qvel=None if clip.qvel is None else clip.qvel[frames],
        loop=clip.loop and len(qpos) == clip.frames,
    )


def trimmed_episodes(demos: Demonstrations, span: Span, dt: float) -> Demonstrations:
    """That span of each episode that reaches it, at `dt` seconds a step.

    The returns stay those of the whole episodes, as scores are set against them.
    """
    if not dt:
        raise InputError(
            f"{demos.name} does not say how long a step is, so it has no span of seconds. Pass "
            "an --env that does, or leave the span out."
        )
    states = _frames_in(span, np.arange(max(demos.lengths) + 1) * dt, demos.name)
    last = states.stop - 1
    kept = demos.with_rows((states.start <= demos.time) & (demos.time < last))
    if not len(kept):
        raise InputError(f"{demos.name} has no usable step in the span {span}. Widen it.")
    episodes, numbers = torch.unique(kept.episode, return_inverse=True)
    return dataclasses.replace(
        kept,
        name=with_span(demos.name, span),
        episode=numbers,
        time=kept.time - states.start,
        lengths=tuple(min(demos.lengths[episode], last) - states.start for episode in episodes),
        returns=tuple(demos.returns[episode] for episode in episodes if demos.returns),
    )


def _frames_in(span: Span, times: np.ndarray, name: str) -> slice:
    """Those of the `times` that lie in the span.

    It may end a frame late, since 60 frames at 30 a second are commonly called 2 s.
    """
    duration = float(times[-1])
    step = duration / (len(times) - 1)
    rounding = ROUNDING * step
    if span.start >= duration or duration + step + rounding < span.end < np.inf:
        raise InputError(
            f"{name} lasts {duration:.6g} s, so the span {span} does not lie within it. Give "
            "seconds from its first frame, and nothing after the - to keep all up to its last."
        )
    first, stop = np.searchsorted(times, [span.start - rounding, span.end + rounding]).tolist()
    if stop - first < 2:
        raise InputError(
            f"The span {span} holds fewer than 2 frames of {name}, which are {step:.3g} s apart. "
            "Widen it."
        )
    return slice(first, stop)
