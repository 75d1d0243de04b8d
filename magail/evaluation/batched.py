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
from magail.envs.body.servos import Character
from magail.envs.features.heading import turn_vector, yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT
from magail.envs.features.links import LinkGroup
from magail.envs.features.reference import Reference, link_places
from magail.envs.source import EnvSource
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.robot import JoystickTask, RobotTask
from magail.envs.tasks.tracking import TrackingTask
from magail.evaluation.motion_metrics import CYCLE_EPISODES, SPEED_SECONDS, cycle_time, travel_speed

TOGETHER = 256  # episodes played at once
SETTLING_SECONDS = 1.0  # after a new command, in which its error does not count
TRIAL_PUSH, TRIAL_DELAY = 0.5, 0.01  # m/s and seconds, at most


@dataclass(frozen=True)
class Played:
    """One episode. Its rows are the steps, and `qpos` begins with the pose before the first."""

    qpos: Tensor
    reward: Tensor
    torque: Tensor  # each servo's, as the step begins, before its limit cuts it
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
        task.disturb(TRIAL_PUSH, 0)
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
        angles, speeds = physics.qpos[:, body.angles], physics.qvel[:, body.speeds]
        command = task.goal.command.clone() if isinstance(task, JoystickTask) else angles[:, :0]
        step = task.step(actor(obs))
        ended = (step.terminated | step.diverged).cpu()
        rows.append(
            (
                step.reward[:, 0].cpu(),
                kp * (task.last_ctrl - angles) - kd * speeds,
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
        reward, torque, target, command = (column[index, :steps] for column in columns)
        ending = bool(failed[index]), int(clips[index])
        played.append(Played(qpos[index, : steps + 1], reward, torque, target, command, *ending))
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
    result |= (
        _tracking(body, source.reference, played) if source.reference else _joystick(body, played)
    )
    asked = torch.cat([one.torque for one in played]).abs() / torch.from_numpy(body.torque)
    peak = asked.nan_to_num().amax(dim=0)
    result["peak_torque"] = {body.joint_names[int(peak.argmax())]: float(peak.max())}
    result["torque_saturated"] = float((asked >= 1).double().mean())
    changes = torch.cat([one.target.diff(dim=0) for one in played])
    return result | {"action_rate": float(changes.abs().mean()) / body.dt}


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


def _joystick(body: DrivenBody, played: list[Played]) -> dict[str, Any]:
    window, settling = (round(s / body.dt) for s in (SPEED_SECONDS, SETTLING_SECONDS))
    errors = [torch.zeros(0, 3)]
    for one in (one for one in played if len(one.reward) >= settling + window):
        heading = yaw(one.qpos[:, QPOS_QUAT])
        turning = (heading.diff() + torch.pi) % (2 * torch.pi) - torch.pi
        moves = turn_vector(one.qpos[:, QPOS_FLOOR].diff(dim=0), -heading[:-1] - turning / 2)
        speeds = (
            torch.cat([moves, turning[:, None]], dim=1).unfold(0, window, 1).mean(dim=2) / body.dt
        )
        commands = one.command.unfold(0, settling + window, 1)
        steady = (commands == commands[..., :1]).flatten(1).all(dim=1)
        errors.append((speeds[settling:] - commands[..., 0])[steady])
    every = torch.cat(errors)
    linear, turning = every[:, :2].norm(dim=1).mean(), every[:, 2].abs().mean()
    reward = torch.cat([one.reward for one in played]).mean()
    return {
        "speed_error": float(linear),
        "turn_error": float(turning),
        "goal_reward": float(reward),
    }
