"""How well a robot or a tracking character is controlled, from the batched driver's trajectories.

docs/robots.md defines the figures.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from magail.envs.body.driven import DrivenBody
from magail.envs.body.kinematics import rotation
from magail.envs.features.heading import turn_vector, yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT
from magail.envs.features.links import LinkGroup
from magail.envs.features.reference import Reference, link_positions
from magail.evaluation.metrics.motion import (
    CYCLE_EPISODES,
    SPEED_SECONDS,
    cycle_time,
    is_steady,
    travel_speed,
)
from magail.evaluation.metrics.returns import Scores
from magail.evaluation.rollout.failures import Failure
from magail.evaluation.trajectory import Trajectory

SETTLING_SECONDS = 1.0  # after a new command, in which its error does not count
SLOWEST_COMMAND = 0.01  # m/s: what errors are measured against where only standing is commanded


def survival_summary(trajectories: Sequence[Trajectory], dt: float) -> Scores:
    """Returns, lengths, falls and speed. An episode succeeds unless it terminates."""
    returns = [float(one.rewards.sum()) for one in trajectories]
    fall_rate = _fall_rate(trajectories)
    return {
        "episodes": len(trajectories),
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "length_mean": float(np.mean([one.steps for one in trajectories])),
        "success_rate": 1 - fall_rate,
        "fall_rate": fall_rate,
        "speed_mean": travel_speed([one.qpos for one in trajectories], dt),
    }


def _fall_rate(trajectories: Sequence[Trajectory]) -> float:
    return float(np.mean([one.fell for one in trajectories]))


# Servos


def servo_summary(
    trajectories: Sequence[Trajectory], body: DrivenBody, speed_limits: np.ndarray | None = None
) -> Scores:
    """How the servos' torques and speeds compare with their limits, and how fast targets change.

    Args:
        speed_limits: [joints] in rad/s, infinite where a joint has none.
    """
    torques = torch.cat([one.signals["torque"] for one in trajectories])
    speeds = torch.cat([one.signals["joint_speed"] for one in trajectories]).abs()
    changes = torch.cat([one.signals["target"].diff(dim=0) for one in trajectories])
    least, greatest = torch.from_numpy(body.torque_range).T
    limits = torch.where(torques < 0, -least, greatest)
    # A motor that works only one way has no limit the other way to take a share of.
    limits = torch.where(limits > 0, limits, torch.from_numpy(body.torque))
    saturated = (torques <= least) | (torques >= greatest)
    scores: Scores = {
        "peak_torque": _peak(body, torques.abs() / limits),
        "torque_saturated": float(saturated.double().mean()),
        "peak_speed": _peak(body, speeds),
    }
    if speed_limits is not None and np.isfinite(speed_limits).any():
        scores["peak_speed_share"] = _peak(body, speeds / torch.from_numpy(speed_limits))
    scores["action_rate"] = float(changes.abs().mean()) / body.dt
    return scores


def _peak(body: DrivenBody, values: Tensor) -> dict[str, float]:
    """The largest of `values` [steps, joints], under its joint's name."""
    peaks = values.nan_to_num().amax(dim=0)
    return {body.joint_names[int(peaks.argmax())]: float(peaks.max())}


# Tracking a clip


def link_errors(body: DrivenBody, qpos: Tensor, wanted: Tensor, count_root: bool) -> Tensor:
    """Each frame's mean distance in metres of the links about the root, with headings aligned.

    Args:
        qpos: [frames, nq], as is `wanted`.
        count_root: Whether the root's own distance of 0 is part of the mean.
    """
    ours = link_positions(body, qpos)
    theirs = link_positions(body, wanted)
    between = rotation(qpos[:, QPOS_QUAT]) @ rotation(wanted[:, QPOS_QUAT]).mT
    heading = torch.atan2(between[:, 1, :1], between[:, 0, :1])
    aligned = turn_vector(theirs - theirs[:, :1], heading)
    distances = (aligned - (ours - ours[:, :1])).norm(dim=2)
    if not count_root:
        distances = distances[:, 1:]
    return distances.mean(dim=1)


def tracking_summary(
    trajectories: Sequence[Trajectory], body: DrivenBody, reference: Reference, count_root: bool
) -> Scores:
    """How closely the clips were followed. `count_root` is as for `link_errors`."""
    # The time for which a last frame is held would flatter the errors, and lower the speed.
    paths = [one.qpos[: reference.lengths[one.clip]] for one in trajectories]
    wanted = [
        reference.qpos[reference.rows(one.clip)][: len(one.qpos)].double() for one in trajectories
    ]
    errors = link_errors(body, torch.cat(paths), torch.cat(wanted), count_root)
    standing = torch.from_numpy(body.stance).expand(len(reference.qpos), -1)
    standing_errors = link_errors(body, standing, reference.qpos.double(), count_root)
    drifts = [
        (ours[-1, QPOS_FLOOR] - theirs[-1, QPOS_FLOOR]).norm()
        for ours, theirs in zip(paths, wanted, strict=True)
    ]
    links = LinkGroup(body.rig)
    scores: Scores = {
        "speed_mean": travel_speed(paths, body.dt),
        "clip_speed": travel_speed(wanted, body.dt),
        "link_error": float(errors.nanmean()),
        "link_error_standing": float(standing_errors.mean()),
        "cycle_time": cycle_time(paths[:CYCLE_EPISODES], links, body.dt),
        "clip_cycle_time": cycle_time(wanted[:CYCLE_EPISODES], links, body.dt),
        "drift": float(torch.stack(drifts).mean()),
    }
    if len(reference.names) > 1:
        by_episode = errors.split([len(path) for path in paths])
        scores |= _by_clip(trajectories, by_episode, reference.names)
    return scores


def failure_summary(
    failures: Sequence[Failure], reference: Reference, episodes: int, dt: float
) -> Scores:
    """The share of those `episodes` with a fall, and how many fail in each second of each clip."""
    counted = set()
    for failure in failures:
        clip = int(reference.clips[failure.row])
        second = math.floor(reference.frame_in_clip(failure.row) * dt)
        cause = "fall" if failure.fell else "skipped move"
        counted.add((failure.episode, clip, second, cause))
    counts = Counter((clip, second, cause) for _, clip, second, cause in counted)
    rows = [
        {"clip": reference.names[clip], "second": second, "cause": cause, "episodes": count}
        for (clip, second, cause), count in sorted(counts.items())
    ]
    clips = torch.arange(episodes) % len(reference.names)
    minutes = float(reference.played_steps(dt)[clips].sum()) * dt / 60
    return {
        "fall_rate": len({failure.episode for failure in failures if failure.fell}) / episodes,
        "failures_a_minute": len(counted) / minutes,
        "failures": rows,
    }


def _by_clip(
    trajectories: Sequence[Trajectory], errors: Sequence[Tensor], names: Sequence[str]
) -> Scores:
    success = {}
    link_error = {}
    for clip, name in enumerate(names):
        indices = [index for index, one in enumerate(trajectories) if one.clip == clip]
        if indices:
            success[name] = 1 - _fall_rate([trajectories[index] for index in indices])
            link_error[name] = float(torch.cat([errors[index] for index in indices]).nanmean())
    return {"success_by_clip": success, "link_error_by_clip": link_error}


# Following a joystick


def joystick_summary(trajectories: Sequence[Trajectory], dt: float, horizon: int) -> Scores:
    """How well the commands were followed, in episodes that could last `horizon` steps."""
    steady = [_steady_velocities(one, dt) for one in trajectories]
    velocities = torch.cat([velocity for velocity, _ in steady])
    commands = torch.cat([command for _, command in steady])
    errors = velocities - commands
    time_upright = np.mean([one.steps / horizon if one.fell else 1 for one in trajectories])
    return {
        "command_score": _share_followed(errors, commands) * float(time_upright),
        "speed_error": float(errors[:, :2].norm(dim=1).mean()),
        "turn_error": float(errors[:, 2].abs().mean()),
        "goal_reward": float(torch.cat([one.rewards for one in trajectories]).mean()),
    }


def _share_followed(errors: Tensor, commands: Tensor) -> float:
    """1 for no error, and 0 for that of standing still or more. 1 rad/s counts as 1 m/s."""
    if not len(errors):
        return 0.0
    standing_error = commands.norm(dim=1).mean().clamp(min=SLOWEST_COMMAND)
    share = 1 - errors.norm(dim=1).mean() / standing_error
    return float(share.nan_to_num().clamp(min=0))


def _steady_velocities(trajectory: Trajectory, dt: float) -> tuple[Tensor, Tensor]:
    """The forward, sideways and turning speeds [windows, 3], and those that were commanded.

    A window lasts `SPEED_SECONDS`, and its command has held since `SETTLING_SECONDS` before it.
    """
    window = round(SPEED_SECONDS / dt)
    settling = round(SETTLING_SECONDS / dt)
    if trajectory.steps < settling + window:
        return torch.zeros(0, 3), torch.zeros(0, 3)
    heading = yaw(trajectory.qpos[:, QPOS_QUAT])
    turns = (heading.diff() + torch.pi) % (2 * torch.pi) - torch.pi
    moves = turn_vector(trajectory.qpos[:, QPOS_FLOOR].diff(dim=0), -heading[:-1] - turns / 2)
    steps = torch.cat([moves, turns[:, None]], dim=1)
    velocities = steps.unfold(0, window, 1).mean(dim=2) / dt
    commands = trajectory.signals["command"].unfold(0, settling + window, 1)
    steady = is_steady(commands)
    return velocities[settling:][steady], commands[steady, :, 0]
