"""How a body moves, measured: pose error and pace against clips, foot sliding and jerk."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.envs.body.rig import Rig
from magail.envs.features.layout import QPOS_FLOOR
from magail.envs.features.links import LinkGroup

WINDOW_SECONDS = 2.0
COMPARE_RATE = 30.0  # poses a second, about, that are compared
SPEED_SECONDS = 0.5  # over which a speed is measured, so that a gait's sway does not count
SETTLING_SECONDS = 1.5  # that a character has to turn and gather speed after a new command
LONGEST_CYCLE, CYCLE_SECONDS = 4.0, 10.0  # and for how long a motion is searched for one
CYCLE_EPISODES = 5
REPEATED = (
    2 / 3
)  # of the greatest distance at shorter lags: nearer than this, a pose has come round
STILL = 0.005  # metres of mean distance, under which a body has no cycle
TOUCHING = 0.005  # metres above the floor


def link_places(rig: Rig, qpos: Tensor) -> Tensor:
    """The links but the root [..., links, 3], relative to it and with its heading removed."""
    return LinkGroup(rig).places(qpos)


def _links(rig: Rig, qpos: Tensor) -> list[Tensor]:
    pose = rig.pose(qpos)
    return [pose.position[body] for body in rig.bodies if body != rig.root]


def pose_errors(
    episodes: Sequence[Tensor], motion: MotionLibrary | Composition
) -> dict[str, float]:
    """`pose_error` by body group. Parts that take turns on the same links count as one group."""
    errors, parts = {}, whole.parts if (whole := Composition.of(motion)) else []
    for part in parts:
        key = (part.group.links, part.group.parent)
        alike = [other for other in parts if (other.group.links, other.group.parent) == key]
        clips = [clip for other in alike for clip in other.library.clips]
        library = MotionLibrary(clips, motion.rig, motion.dt)
        if part is alike[0]:
            name = "+".join(other.name for other in alike)
            errors[name] = pose_error(episodes, library, part.group)
    return errors


def pose_error(
    episodes: Sequence[Tensor], library: MotionLibrary, group: LinkGroup | None = None
) -> float:
    """Mean distance in metres of the links from the clips', for episodes of `qpos` [steps, nq].

    Each 2 s window is warped in time, at between half and double speed, onto the stretch of any
    clip that suits it best. Mirror images do not count as clips.
    """
    group = group or LinkGroup(library.rig)
    stride = max(round(1 / COMPARE_RATE / library.dt), 1)
    tick = stride * library.dt / 2  # so that a step of 1 to 4 ticks is half to double speed
    size = round(WINDOW_SECONDS / (2 * tick))
    stretches, gaps = [], []
    for index, clip in enumerate(library.clips):
        seconds = clip.duration + 2 * WINDOW_SECONDS * clip.loop
        times = torch.arange(int(seconds / tick + 1e-9) + 1).double() * tick
        # Four more ticks, which nothing may match, keep a window from running into the next clip.
        qpos, _ = library.at(torch.tensor(index), torch.cat([times, times.new_zeros(4)]))
        stretches.append(group.places(qpos))
        gaps.append(torch.arange(len(qpos)) >= len(times))
    size = min(size, max(int((~gap).sum()) for gap in gaps))  # every clip may be shorter
    reference = torch.cat(stretches).transpose(0, 1).contiguous()
    barrier = torch.where(torch.cat(gaps), torch.inf, 0.0)
    total, frames = 0.0, 0
    for qpos in episodes:
        places = group.places(qpos[::stride])
        for start in range(0, max(len(places) - size, 0) + 1, size):
            window = places[start : start + size].transpose(0, 1)
            total += _best_warp(sum(map(torch.cdist, window, reference)) / len(window) + barrier)
            frames += window.shape[1]
    return total / frames


def _best_warp(costs: Tensor) -> float:
    """The least sum of `costs` [window, ticks] along a path that advances 1 to 4 ticks a row."""
    best = costs[0]
    for row in costs[1:]:
        padded = torch.nn.functional.pad(best, (4, 0), value=torch.inf)[:-1]
        best = row + padded.unfold(0, 4, 1).amin(dim=1)
    return float(best.min())


def travel_speed(paths: Sequence[Tensor], dt: float) -> float:
    """The root's mean speed along the floor, for `qpos` [steps, nq]."""

    def speeds(qpos: Tensor) -> Tensor:
        steps = min(round(SPEED_SECONDS / dt), len(qpos) - 1)
        return (qpos[steps:, QPOS_FLOOR] - qpos[:-steps, QPOS_FLOOR]).norm(dim=1) / (steps * dt)

    return float(
        torch.cat([speeds(qpos) for qpos in paths if len(qpos) > 1] or [torch.zeros(1)]).mean()
    )


def speed_error(paths: Sequence[Tensor], commands: Sequence[Tensor], dt: float) -> float:
    """The mean distance of the root's velocity from each step's commanded one [steps, 2]."""
    window, settling = (round(seconds / dt) for seconds in (SPEED_SECONDS, SETTLING_SECONDS))
    errors = [torch.zeros(0)]
    for qpos, command in zip(paths, commands, strict=True):
        if len(qpos) > settling + window:
            velocity = (qpos[window:, QPOS_FLOOR] - qpos[:-window, QPOS_FLOOR]) / (window * dt)
            spans = command.unfold(0, settling + window + 1, 1)
            steady = (spans == spans[..., :1]).flatten(1).all(dim=1)
            errors.append((velocity[settling:] - spans[..., 0]).norm(dim=1)[steady])
    return float(torch.cat(errors).mean())


def cycle_time(paths: Sequence[Tensor], group: LinkGroup, dt: float) -> float:
    """The median, over the paths that repeat, of the seconds after which they first do; or NaN."""
    cycles = [
        _cycle(group.places(qpos[: round(CYCLE_SECONDS / dt)].double()), dt) for qpos in paths
    ]
    return float(torch.tensor(cycles).nanmedian())


def _cycle(places: Tensor, dt: float) -> float:
    """The first deep minimum of the distance between poses a lag apart."""
    lags = range(1, min(round(LONGEST_CYCLE / dt), len(places) * 3 // 4) + 1)
    gaps = [float((places[lag:] - places[:-lag]).norm(dim=-1).mean()) for lag in lags]
    for index in range(1, len(gaps) - 1):
        before, least, after = gaps[index - 1 : index + 2]
        peak = max(gaps[:index])
        if before > least <= after and least < REPEATED * peak and peak > STILL:
            return dt * (index + 1 + (before - after) / (2 * (max(before, after) - least)))
    return math.nan


def pace(episodes: Sequence[Tensor], motion: MotionLibrary | Composition) -> dict[str, Any]:
    """What a pose error, being warped in time, leaves out. Clips count by their length."""
    whole, dt = Composition.of(motion), motion.dt
    assert whole is not None

    legs = [path for part in whole.bases for path in part.library.paths(CYCLE_SECONDS)]
    result: dict[str, Any] = {"travel_speed": travel_speed(episodes, dt)}
    result["clip_speed"] = travel_speed(legs, dt)
    for key, of in (
        ("cycle_time", lambda _: episodes[:CYCLE_EPISODES]),
        ("clip_cycle_time", lambda library: library.paths(CYCLE_SECONDS)),
    ):
        result[key] = {
            part.name: cycle_time(of(part.library), part.group, dt) for part in whole.parts
        }
    return result


def foot_sliding(episodes: Sequence[Tensor], rig: Rig, dt: float) -> float:
    """Mean speed in m/s, along the floor, of the points that touch it. Rolling is not sliding."""
    points, radii = rig.surface()
    bodies, speeds = [point.body for point in points], []
    for qpos in episodes:
        pose = rig.pose(qpos)
        centres = pose.locate(points)
        turns = torch.stack([pose.rotation[body] for body in bodies], dim=1)
        low = centres[..., 2] - radii < TOUCHING
        down = torch.zeros_like(centres[1:])
        down[..., 2] = -radii
        carried = (turns[1:] @ turns[:-1].mT @ down[..., None])[..., 0]
        moves = centres[1:] - centres[:-1] + carried
        speeds.append(moves[..., :2].norm(dim=-1)[low[1:] & low[:-1]] / dt)
    return float(torch.cat(speeds).mean().nan_to_num())


def jerk(episodes: Sequence[Tensor], rig: Rig, dt: float) -> float:
    """Mean size in m/s^3 of the third derivative of the links' positions."""
    thirds = [torch.stack(_links(rig, qpos), dim=1).diff(n=3, dim=0) for qpos in episodes]
    return float(torch.cat(thirds).norm(dim=-1).mean().nan_to_num()) / dt**3
