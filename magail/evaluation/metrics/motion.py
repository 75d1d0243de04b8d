"""How a body moves: pose error and pace against clips, foot sliding and jerk.

A path is the `qpos` [steps, nq] of one trajectory or clip, at `dt` seconds a step.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.envs.body.rig import Rig
from magail.envs.features.layout import QPOS_FLOOR
from magail.envs.features.links import LinkGroup
from magail.evaluation.metrics.returns import Scores

WINDOW_SECONDS = 2.0  # of a path, that are compared with the clips at a time
COMPARE_RATE = 30.0  # poses a second, about, that are compared
MOST_TICKS = 4  # that a warp advances for one pose: 1 is half speed, and 4 is double
SPEED_SECONDS = 0.5  # over which a speed is measured, so that a gait's sway does not count
SETTLING_SECONDS = 1.5  # that a character has to turn and gather speed after a new command
LONGEST_CYCLE = 4.0  # seconds
CYCLE_SECONDS = 10.0  # of a path, that are searched for a cycle
CYCLE_EPISODES = 5
# Of the greatest distance at shorter lags: nearer than this, a pose has come round.
REPEATED = 2 / 3
STILL = 0.005  # metres of mean distance, under which a body has no cycle
TOUCHING = 0.005  # metres above the floor


def _as_parts(motion: MotionLibrary | Composition) -> Composition:
    composition = Composition.of(motion)
    assert composition is not None
    return composition


# Pose error


def pose_errors(paths: Sequence[Tensor], motion: MotionLibrary | Composition) -> dict[str, float]:
    """`pose_error` by body group. Parts that take turns on the same links count as one group."""
    by_links = defaultdict(list)
    for part in _as_parts(motion).parts:
        by_links[tuple(part.group.links), part.group.parent].append(part)
    errors = {}
    for parts in by_links.values():
        name = "+".join(part.name for part in parts)
        clips = [clip for part in parts for clip in part.library.clips]
        library = MotionLibrary(clips, motion.rig, motion.dt)
        errors[name] = pose_error(paths, library, parts[0].group)
    return errors


def pose_error(
    paths: Sequence[Tensor], library: MotionLibrary, group: LinkGroup | None = None
) -> float:
    """The mean distance in metres of a group's links from the clips'. By default all links count.

    Each window is warped in time, at between half and double speed, onto the stretch of any clip
    that suits it best. Mirror images do not count as clips.
    """
    group = group or LinkGroup(library.rig)
    stride = max(round(1 / COMPARE_RATE / library.dt), 1)
    tick = stride * library.dt / 2
    reference, barrier, longest = _clips_by_tick(library, group, tick)
    size = min(round(WINDOW_SECONDS / (2 * tick)), longest)
    total = 0.0
    frames = 0
    for qpos in paths:
        positions = group.positions(qpos[::stride])
        for start in range(0, max(len(positions) - size, 0) + 1, size):
            window = positions[start : start + size].transpose(0, 1)
            distances = sum(map(torch.cdist, window, reference)) / len(window)
            total += _best_warp(distances + barrier)
            frames += window.shape[1]
    return total / frames


def _clips_by_tick(
    library: MotionLibrary, group: LinkGroup, tick: float
) -> tuple[Tensor, Tensor, int]:
    """All clips in a row, with a gap after each that keeps a window from running into the next.

    Returns:
        The links' positions [links, ticks, 3], a cost [ticks] that is infinite in the gaps, and
        the ticks of the longest clip.
    """
    stretches = []
    gaps = []
    longest = 0
    for index, clip in enumerate(library.clips):
        seconds = clip.duration
        if clip.loop:
            seconds += 2 * WINDOW_SECONDS
        times = torch.arange(int(seconds / tick + 1e-9) + 1).double() * tick
        qpos, _ = library.at(torch.tensor(index), torch.cat([times, times.new_zeros(MOST_TICKS)]))
        stretches.append(group.positions(qpos))
        gaps.append(torch.arange(len(qpos)) >= len(times))
        longest = max(longest, len(times))
    positions = torch.cat(stretches).transpose(0, 1).contiguous()
    return positions, torch.where(torch.cat(gaps), torch.inf, 0.0), longest


def _best_warp(costs: Tensor) -> float:
    """The least sum of `costs` [window, ticks], advancing 1 to `MOST_TICKS` ticks a row."""
    best = costs[0]
    for row in costs[1:]:
        padded = torch.nn.functional.pad(best, (MOST_TICKS, 0), value=torch.inf)[:-1]
        best = row + padded.unfold(0, MOST_TICKS, 1).amin(dim=1)
    return float(best.min())


# Speed and pace


def travel_speed(paths: Sequence[Tensor], dt: float) -> float:
    """The root's mean speed along the floor, in m/s."""
    speeds = []
    for qpos in paths:
        if len(qpos) > 1:
            window = min(round(SPEED_SECONDS / dt), len(qpos) - 1)
            speeds.append(_displacements(qpos, window).norm(dim=1) / (window * dt))
    if not speeds:
        return 0.0
    return float(torch.cat(speeds).mean())


def _displacements(qpos: Tensor, window: int) -> Tensor:
    return qpos[window:, QPOS_FLOOR] - qpos[:-window, QPOS_FLOOR]


def is_steady(commands: Tensor) -> Tensor:
    """Which spans of commands [spans, values, steps] hold one command throughout."""
    return (commands == commands[..., :1]).flatten(1).all(dim=1)


def speed_error(paths: Sequence[Tensor], commands: Sequence[Tensor], dt: float) -> float:
    """The mean distance in m/s of the root's velocity from each step's commanded one [steps, 2].

    It is NaN if no command was held long enough to settle.
    """
    window = round(SPEED_SECONDS / dt)
    settling = round(SETTLING_SECONDS / dt)
    errors = [torch.zeros(0)]
    for qpos, command in zip(paths, commands, strict=True):
        if len(qpos) > settling + window:
            velocity = _displacements(qpos, window) / (window * dt)
            spans = command.unfold(0, settling + window + 1, 1)
            errors.append((velocity[settling:] - spans[..., 0]).norm(dim=1)[is_steady(spans)])
    return float(torch.cat(errors).mean())


def cycle_time(paths: Sequence[Tensor], group: LinkGroup, dt: float) -> float:
    """The median, over the paths that repeat, of the seconds after which they first do; or NaN."""
    steps = round(CYCLE_SECONDS / dt)
    cycles = [_cycle(group.positions(qpos[:steps].double()), dt) for qpos in paths]
    return float(torch.tensor(cycles).nanmedian())


def _cycle(positions: Tensor, dt: float) -> float:
    """The first deep minimum of the distance between poses a lag apart."""
    lags = range(1, min(round(LONGEST_CYCLE / dt), len(positions) * 3 // 4) + 1)
    gaps = [float((positions[lag:] - positions[:-lag]).norm(dim=-1).mean()) for lag in lags]
    for index in range(1, len(gaps) - 1):
        before, least, after = gaps[index - 1 : index + 2]
        peak = max(gaps[:index])
        if before > least <= after and least < REPEATED * peak and peak > STILL:
            between_steps = (before - after) / (2 * (max(before, after) - least))
            return dt * (index + 1 + between_steps)
    return math.nan


def pace(paths: Sequence[Tensor], motion: MotionLibrary | Composition) -> Scores:
    """What a pose error, being warped in time, leaves out. Clips count by their length."""
    composition = _as_parts(motion)
    dt = motion.dt
    legs = [path for part in composition.bases for path in part.library.paths(CYCLE_SECONDS)]
    ours = {}
    theirs = {}
    for part in composition.parts:
        ours[part.name] = cycle_time(paths[:CYCLE_EPISODES], part.group, dt)
        theirs[part.name] = cycle_time(part.library.paths(CYCLE_SECONDS), part.group, dt)
    return {
        "travel_speed": travel_speed(paths, dt),
        "clip_speed": travel_speed(legs, dt),
        "cycle_time": ours,
        "clip_cycle_time": theirs,
    }


# Artefacts


def foot_sliding(paths: Sequence[Tensor], rig: Rig, dt: float) -> float:
    """Mean speed in m/s, along the floor, of the points that touch it. Rolling is not sliding."""
    points, radii = rig.surface()
    speeds = []
    for qpos in paths:
        pose = rig.pose(qpos)
        centres = pose.locate(points)
        rotations = torch.stack([pose.rotation[point.body] for point in points], dim=1)
        touching = centres[..., 2] - radii < TOUCHING
        down = torch.zeros_like(centres[1:])
        down[..., 2] = -radii
        rolled = (rotations[1:] @ rotations[:-1].mT @ down[..., None])[..., 0]
        moves = centres[1:] - centres[:-1] + rolled
        speeds.append(moves[..., :2].norm(dim=-1)[touching[1:] & touching[:-1]] / dt)
    return float(torch.cat(speeds).mean().nan_to_num())


def jerk(paths: Sequence[Tensor], rig: Rig, dt: float) -> float:
    """Mean size in m/s^3 of the third derivative of the links' positions, but for the root's."""
    differences = []
    for qpos in paths:
        pose = rig.pose(qpos)
        links = [pose.position[body] for body in rig.bodies if body != rig.root]
        differences.append(torch.stack(links, dim=1).diff(n=3, dim=0))
    return float(torch.cat(differences).norm(dim=-1).mean().nan_to_num()) / dt**3
