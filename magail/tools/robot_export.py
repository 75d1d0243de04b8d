"""A robot's policy as its controller expects it: the BeyondMimic and mjlab convention."""

from collections.abc import Iterable, Iterator
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor, nn

from magail.algo.networks.actor import Actor
from magail.envs.body.driven import DECIMALS
from magail.envs.body.robot import Robot
from magail.envs.features.reference import Reference, TrackingInputs
from magail.envs.source import EnvSource
from magail.envs.tasks.robot import JoystickTask
from magail.policy import Policy

TABLES = ("joint_pos", "joint_vel", "body_pos_w", "body_quat_w", "body_lin_vel_w", "body_ang_vel_w")


class TrackingGraph(nn.Module):
    """Gives the action, with the reference's own share in it, and that frame of the reference."""

    INPUTS, OUTPUTS = ("obs", "time_step"), ("actions", *TABLES)

    def __init__(self, actor: Actor, robot: Robot, reference: Reference) -> None:
        super().__init__()
        self.actor, self.inputs = actor, TrackingInputs(robot, reference)
        self.last_frame = len(reference.qpos) - 1
        for name, table in zip(TABLES, reference_tables(robot, reference), strict=True):
            self.register_buffer(f"all_{name}", torch.tensor(table, dtype=torch.float32))

    def example(self) -> tuple[Tensor, ...]:
        return torch.ones(1, sum(self.inputs.sizes)), torch.zeros(1, 1)

    def forward(self, obs: Tensor, time_step: Tensor) -> tuple[Tensor, ...]:
        frame = time_step[:, 0].clamp(0, self.last_frame).long()
        seen, prior = self.inputs(obs, frame)
        actions = prior + self.inputs.weights[frame] * self.actor(seen)
        return actions, *(getattr(self, f"all_{name}")[frame] for name in TABLES)


class JoystickGraph(nn.Module):
    INPUTS, OUTPUTS = ("obs",), ("actions",)

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor

    def example(self) -> tuple[Tensor, ...]:
        return (torch.ones(1, self.actor.spec.sensor_dim),)

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(obs)


def reference_tables(robot: Robot, reference: Reference) -> list[np.ndarray]:
    """`TABLES`. The links' values are of their frames' origins, in the world's axes."""
    model, data, frames = robot.model, mujoco.MjData(robot.model), []
    for qpos, qvel in zip(reference.qpos.numpy(), reference.qvel.numpy(), strict=True):
        data.qpos[:], data.qvel[:] = qpos, qvel
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        places, (spin, of_centre) = data.xpos[robot.links], np.hsplit(data.cvel[robot.links], 2)
        velocity = of_centre + np.cross(spin, places - data.subtree_com[robot.rig.root])
        joints = qpos[robot.angles], qvel[robot.speeds]
        frames.append((*joints, places, data.xquat[robot.links], velocity, spin))
    return [np.stack(table) for table in zip(*frames, strict=True)]


def robot_metadata(source: EnvSource, run_name: str) -> dict[str, str]:
    robot, tracks = source.robot, source.reference is not None
    assert robot is not None

    def numbers(values: Iterable[float]) -> str:
        return ",".join(f"{value:.{DECIMALS}f}" for value in values)

    links = [robot.model.body(link).name for link in robot.links]
    return {
        "run_path": run_name,
        "joint_names": ",".join(robot.joint_names),
        "joint_stiffness": numbers(robot.stiffness),
        "joint_damping": numbers(robot.damping),
        "default_joint_pos": numbers(robot.default),
        "command_names": "motion" if tracks else "twist",
        "observation_names": ",".join((TrackingInputs if tracks else JoystickTask).TERMS),
        "action_scale": numbers(robot.scale),
        "anchor_body_name": links[0],
        "body_names": ",".join(links),
    }


def controller_steps(source: EnvSource, policy: Policy) -> Iterator[tuple[dict[str, Any], Any]]:
    """What a controller would pass at each step of an episode, and the action that it must get."""
    with source.plain() as env:
        obs, task, over = env.reset(seed=0)[0], env.get_wrapper_attr("task"), False
        while not over:
            inputs = {"obs": obs[None, -source.spec.sensor_dim :]}
            if source.reference:
                inputs = {"obs": task.controller_obs().numpy()}
                inputs["time_step"] = task.frame[None].float().numpy()
            obs, _, *ends, _ = env.step(policy(obs))
            over = any(ends)
            yield inputs, task.last[0].numpy()
