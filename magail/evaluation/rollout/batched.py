"""The batched driver: a policy in many simulations at once, for less than as many plain envs cost.

It records no observations or actions. Each trajectory is a view of tensors that all of them share.
A robot or a tracking character has poses and these signals, each as a step begins:

    torque       [T, joints]  what each servo is asked for, before its limit cuts it
    joint_speed  [T, joints]
    target       [T, joints]  the servos' targets
    command      [T, 3]       a joystick's forward, sideways and turning speeds
"""

import contextlib
import dataclasses
from collections import defaultdict
from typing import cast

import torch
from torch import Tensor

from magail.algo.networks.actor import Actor
from magail.algo.threads import torch_threads
from magail.envs.protocol import BatchedEnv, Stage, Step
from magail.envs.source import EnvSource
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.robot import JoystickTask, RobotTask
from magail.envs.tasks.tracking import TrackingTask
from magail.evaluation.trajectory import Trajectory

TOGETHER = 256  # episodes of a body that are played at once
STRESS_PUSH = 0.5  # m/s, at most
STRESS_DELAY = 0.01  # seconds, at most


class _Round:
    """One episode in each simulation of an env."""

    def __init__(self, env: BatchedEnv) -> None:
        self.env = env

    def reset(self) -> Tensor:
        return self.env.reset(torch.ones(self.env.num_envs, dtype=torch.bool))[0]

    def step(self, action: Tensor) -> Step:
        return self.env.step(action)

    def next_obs(self, step: Step, failed: Tensor) -> Tensor:
        return step.next_obs

    @torch.no_grad()
    def play(self, actor: Actor) -> list[Trajectory]:
        running = torch.ones(self.env.num_envs, dtype=torch.bool)
        terminated = torch.zeros_like(running)
        lengths = torch.zeros_like(running, dtype=torch.long)
        rewards = []
        seen = actor.stack_frames(self.reset())
        while running.any():
            step = self.step(actor(seen))
            rewards.append(torch.where(step.diverged, 0.0, step.reward.sum(dim=1)).cpu())
            failed = (step.terminated | step.diverged).cpu()
            lengths += running
            terminated |= running & failed
            running &= ~(failed | step.truncated.cpu())
            seen = actor.stack_frames(self.next_obs(step, failed), seen)
        rows = zip(torch.stack(rewards, dim=1), lengths.tolist(), terminated.tolist(), strict=True)
        return [Trajectory(rewards=own[:steps], terminated=ended) for own, steps, ended in rows]


class _BodyRound(_Round):
    """It also records poses and servos. Episode number i tracks clip i, and so on in turn."""

    def __init__(self, task: RobotTask, numbers: Tensor) -> None:
        super().__init__(task)
        self.task = task
        self.stiffness = task.physics.qpos.new_tensor(task.body.stiffness)
        self.damping = task.physics.qpos.new_tensor(task.body.damping)
        self.poses: list[Tensor] = []
        self.signals: dict[str, list[Tensor]] = defaultdict(list)
        self.clips = torch.zeros_like(numbers)
        if isinstance(task, TrackingTask):
            self.clips = numbers % len(task.reference.names)
            task.play_from_first_frames(self.clips)

    def reset(self) -> Tensor:
        obs = super().reset()
        self.poses.append(self.task.physics.qpos.clone())
        return obs

    def step(self, action: Tensor) -> Step:
        task = self.task
        angles = task.physics.qpos[:, task.body.angles]
        speeds = task.physics.qvel[:, task.body.speeds]
        if isinstance(task, JoystickTask):
            self.signals["command"].append(task.goal.command.clone())
        step = task.step(action)
        torques = self.stiffness * (task.last_ctrl - angles) - self.damping * speeds
        self.signals["torque"].append(torques)
        self.signals["joint_speed"].append(speeds)
        self.signals["target"].append(task.last_ctrl)
        self.poses.append(task.physics.qpos.clone())
        return step

    def next_obs(self, step: Step, failed: Tensor) -> Tensor:
        if failed.any():  # a body on the floor has many contacts, and is slow to simulate
            return self.task.reset(failed)[0]
        return step.next_obs

    def play(self, actor: Actor) -> list[Trajectory]:
        played = super().play(actor)
        qpos = torch.stack(self.poses, dim=1)
        signals = {name: torch.stack(rows, dim=1) for name, rows in self.signals.items()}
        return [
            dataclasses.replace(
                trajectory,
                qpos=qpos[index, : trajectory.steps + 1],
                signals={name: rows[index, : trajectory.steps] for name, rows in signals.items()},
                clip=int(self.clips[index]),
            )
            for index, trajectory in enumerate(played)
        ]


def play_batched(env: BatchedEnv, actor: Actor) -> list[Trajectory]:
    """Play one episode in each simulation of an env with a time limit, and close that env."""
    with contextlib.closing(env), torch_threads(1):
        return _Round(env).play(actor)


def play_body(
    source: EnvSource, actor: Actor, episodes: int, seed: int, threads: int, stressed: bool = False
) -> list[Trajectory]:
    """Play a robot or a tracking character on exact physics.

    Args:
        stressed: Whether to add pushes, sensor noise and a delay.
    """
    count = min(episodes, TOGETHER)
    env = source.batched(count, physics="exact", seed=seed, threads=threads, device=actor.device)
    task = cast(RobotTask, env)
    if stressed:
        task.randomise(Randomisation(sensor_noise=1, action_delay=STRESS_DELAY), seed)
        task.set_stage(Stage(push_speed=STRESS_PUSH * task.body.push_scale))
    trajectories = []
    with contextlib.closing(task), torch_threads(1):
        for first in range(0, episodes, count):
            trajectories += _BodyRound(task, first + torch.arange(count)).play(actor)
    return trajectories[:episodes]
