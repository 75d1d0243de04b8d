"""Playing and scoring a robot or a tracking character: on exact physics, many episodes at once."""

import contextlib
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from magail.algo.networks.actor import Actor
from magail.algo.threads import torch_threads
from magail.envs.body.driven import DrivenBody
from magail.envs.body.kinematics import rotation
from magail.envs.body.robot import Robot
from magail.envs.body.servos import Character
from magail.envs.features.heading import turn_vector, yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT
from magail.envs.features.links import LinkGroup
from magail.envs.features.reference import Reference, link_places
from magail.envs.protocol import Stage
from magail.envs.source import EnvSource
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.robot import JoystickTask, RobotTask
from magail.envs.tasks.tracking import TrackingTask
from magail.evaluation.motion_metrics import CYCLE_EPISODES, SPEED_SECONDS, cycle_time, travel_speed

TOGETHER = 256  # episodes played at once
SETTLING_SECONDS = 1.0  # after a new command, in which its error does not count
SLOWEST_COMMAND = 0.01  # m/s: what errors are measured against where only standing is commanded
TRIAL_PUSH, TRIAL_DELAY = 0.5, 0.01  # m/s and seconds, at most


@dataclass(frozen=True)
class Played:
    """One episode. Its rows are the steps, and `qpos` begins with the pose before the first."""

    qpos: Tensor
    reward: Tensor
    torque: Tensor  # each servo's, as the step begins, before its limit cuts it
    joint_speed: Tensor  # as the step begins
    target: Tensor
    command: Tensor  # [steps, 3], of a joystick
    failed: bool
    clip: int


@torch.no_grad()
def play_body(
    source: EnvSource, actor: Actor, episodes: int, seed: int, threads: int, disturbed: bool = False
) -> list[Played]:
    """Episode i tracks clip i, and so on in turn. `disturbed` adds pushes, noise and delay."""
    count = min(episodes, TOGETHER)
    options: Any = {"seed": seed, "threads": threads, "device": actor.linear.weight.device}
    task = cast(RobotTask, source.batched(count, physics="exact", **options))
    if disturbed:
        task.randomise(Randomisation(sensor_noise=1, action_delay=TRIAL_DELAY), seed)
        task.set_stage(Stage(push_speed=TRIAL_PUSH))
    played: list[Played] = []
    with contextlib.closing(task), torch_threads(1):
        while len(played) < episodes:
            played += _play_together(task, actor, torch.arange(count) + len(played))
    return played[:episodes]


def _play_together(task: RobotTask, actor: Actor, numbers: Tensor) -> list[Played]:
    clips, physics, body = torch.zeros_like(numbers), task.physics, task.body
    if isinstance(task, TrackingTask):
        task.play_from_first_frames(clips := numbers % len(task.reference.names))
    alive, failed = torch.ones_like(clips).bool(), torch.zeros_like(clips).bool()
    obs, lengths = task.reset(alive)[0], torch.zeros_like(clips)
    poses, rows = [physics.qpos.clone()], []
    kp, kd = map(physics.qpos.new_tensor, (body.stiffness, body.damping))
    while alive.any():
        angles = physics.qpos[:, body.angles]
        speeds = physics.qvel[:, body.speeds]
        command = task.goal.command.clone() if isinstance(task, JoystickTask) else angles[:, :0]
        step = task.step(actor(obs))
        ended = (step.terminated | step.diverged).cpu()
        rows.append(
            (
                step.reward[:, 0].cpu(),
                kp * (task.last_ctrl - angles) - kd * speeds,
                speeds,
                task.last_ctrl,
                command,
            )
        )
        poses.append(physics.qpos.clone())
        lengths, failed = lengths + alive, failed | (alive & ended)
        alive, obs = alive & ~ended & ~step.truncated.cpu(), step.next_obs
        if (over := ~alive & ended).any():  # a robot on the floor has many contacts, and is slow
            obs = task.reset(over)[0]
    qpos, columns = torch.stack(poses, 1), [torch.stack(one, 1) for one in zip(*rows, strict=True)]
    played = []
    for index, steps in enumerate(lengths.tolist()):
        reward, torque, speed, target, command = (column[index, :steps] for column in columns)
        episode = Played(
            qpos=qpos[index, : steps + 1],
            reward=reward,
            torque=torque,
            joint_speed=speed,
            target=target,
            command=command,
            failed=bool(failed[index]),
            clip=int(clips[index]),
        )
        played.append(episode)
    return played


def body_summary(source: EnvSource, played: list[Played]) -> dict[str, Any]:
    """docs/robots.md defines these."""
    body = source.own_body
    assert body is not None
    returns, falls = [float(one.reward.sum()) for one in played], [one.failed for one in played]
    result: dict[str, Any] = {"episodes": len(played), "return_mean": float(np.mean(returns))}
    result["return_std"] = float(np.std(returns))
    result["length_mean"] = float(np.mean([len(one.reward) for one in played]))
    result |= {"success_rate": 1 - float(np.mean(falls)), "fall_rate": float(np.mean(falls))}
    result["speed_mean"] = travel_speed([one.qpos for one in played], body.dt)
    if source.reference:
        result |= _tracking(body, source.reference, played)
    else:
        result |= _joystick(body, played, source.spec.horizon)
    result |= _torques(body, torch.cat([one.torque for one in played]))
    speeds = torch.cat([one.joint_speed for one in played]).abs()
    result["peak_speed"] = _peak(body, speeds)
    if isinstance(body, Robot) and np.isfinite(body.speed).any():
        result["peak_speed_share"] = _peak(body, speeds / torch.from_numpy(body.speed))
    changes = torch.cat([one.target.diff(dim=0) for one in played])
    return result | {"action_rate": float(changes.abs().mean()) / body.dt}


def _torques(body: DrivenBody, asked: Tensor) -> dict[str, Any]:
    """How the torques that the servos `asked` for [steps, joints] compare with their limits."""
    least, greatest = torch.from_numpy(body.torque_range).T
    limits = torch.where(asked < 0, -least, greatest)
    # A motor that works only one way has no limit the other way to take a share of.
    limits = torch.where(limits > 0, limits, torch.from_numpy(body.torque))
    saturated = (asked <= least) | (asked >= greatest)
    return {
        "peak_torque": _peak(body, asked.abs() / limits),
        "torque_saturated": float(saturated.double().mean()),
    }


def _peak(body: DrivenBody, values: Tensor) -> dict[str, float]:
    """The largest of `values` [steps, joints], under its joint's name."""
    peaks = values.nan_to_num().amax(dim=0)
    return {body.joint_names[int(peaks.argmax())]: float(peaks.max())}


def link_errors(body: DrivenBody, qpos: Tensor, wanted: Tensor) -> Tensor:
    """Each frame's mean distance of the links about the root, with the headings laid together."""
    own, its = (link_places(body, poses) for poses in (qpos, wanted))
    between = rotation(qpos[:, QPOS_QUAT]) @ rotation(wanted[:, QPOS_QUAT]).mT
    turned = turn_vector(its - its[:, :1], torch.atan2(between[:, 1, :1], between[:, 0, :1]))
    gaps = (turned - (own - own[:, :1])).norm(dim=2)
    # Robot trainers count the root's own gap of 0, and a character's pose error does not.
    return gaps[:, isinstance(body, Character) :].mean(dim=1)


def _tracking(body: DrivenBody, reference: Reference, played: list[Played]) -> dict[str, Any]:
    wanted = [reference.qpos[reference.rows(one.clip)][: len(one.qpos)].double() for one in played]
    pairs = list(zip(played, wanted, strict=True))
    every = link_errors(body, torch.cat([one.qpos for one in played]), torch.cat(wanted))
    errors = every.split([len(poses) for poses in wanted])
    drifts = [(one.qpos[-1, QPOS_FLOOR] - its[-1, QPOS_FLOOR]).norm() for one, its in pairs]
    result: dict[str, Any] = {
        "clip_speed": travel_speed(wanted, body.dt),
        "link_error": float(every.nanmean()),
    }
    standing = torch.from_numpy(body.stance).expand(len(reference.qpos), -1)
    result["link_error_standing"] = float(
        link_errors(body, standing, reference.qpos.double()).mean()
    )
    for key, paths in (("cycle_time", [one.qpos for one in played]), ("clip_cycle_time", wanted)):
        result[key] = cycle_time(paths[:CYCLE_EPISODES], LinkGroup(body.rig), body.dt)
    result["drift"] = float(torch.stack(drifts).mean())
    if len(reference.names) > 1:
        own = {
            name: [i for i, one in enumerate(played) if one.clip == clip]
            for clip, name in enumerate(reference.names)
        }
        own = {name: indices for name, indices in own.items() if indices}
        result["success_by_clip"] = {
            k: 1 - float(np.mean([played[i].failed for i in v])) for k, v in own.items()
        }
        result["link_error_by_clip"] = {
            k: float(torch.cat([errors[i] for i in v]).nanmean()) for k, v in own.items()
        }
    return result


def _joystick(body: DrivenBody, played: list[Played], horizon: int) -> dict[str, float]:
    """How well the commands were followed, in episodes that could last `horizon` steps."""
    steady = [_steady_velocities(one, body.dt) for one in played]
    velocities = torch.cat([velocity for velocity, _ in steady])
    commands = torch.cat([command for _, command in steady])
    errors = velocities - commands
    time_upright = np.mean([len(one.reward) / horizon if one.failed else 1 for one in played])
    return {
        "command_score": _share_followed(errors, commands) * float(time_upright),
        "speed_error": float(errors[:, :2].norm(dim=1).mean()),
        "turn_error": float(errors[:, 2].abs().mean()),
        "goal_reward": float(torch.cat([one.reward for one in played]).mean()),
    }


def _share_followed(errors: Tensor, commands: Tensor) -> float:
    """1 for no error, and 0 for that of standing still or more. 1 rad/s counts as 1 m/s."""
    if not len(errors):
        return 0.0
    standing_error = commands.norm(dim=1).mean().clamp(min=SLOWEST_COMMAND)
    share = 1 - errors.norm(dim=1).mean() / standing_error
    return float(share.nan_to_num().clamp(min=0))


def _steady_velocities(episode: Played, dt: float) -> tuple[Tensor, Tensor]:
    """The forward, sideways and turning speeds [windows, 3], and those that were commanded.

    A window lasts `SPEED_SECONDS`, and its command has held since `SETTLING_SECONDS` before it.
    """
    window = round(SPEED_SECONDS / dt)
    settling = round(SETTLING_SECONDS / dt)
    if len(episode.reward) < settling + window:
        return torch.zeros(0, 3), torch.zeros(0, 3)
    heading = yaw(episode.qpos[:, QPOS_QUAT])
    turns = (heading.diff() + torch.pi) % (2 * torch.pi) - torch.pi
    moves = turn_vector(episode.qpos[:, QPOS_FLOOR].diff(dim=0), -heading[:-1] - turns / 2)
    steps = torch.cat([moves, turns[:, None]], dim=1)
    velocities = steps.unfold(0, window, 1).mean(dim=2) / dt
    commands = episode.command.unfold(0, settling + window, 1)
    steady = (commands == commands[..., :1]).flatten(1).all(dim=1)
    return velocities[settling:][steady], commands[steady, :, 0]
