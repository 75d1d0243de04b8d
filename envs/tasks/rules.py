"""The rules of Gymnasium's v5 locomotion envs, as a table that one batched task reads."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor


@dataclass(frozen=True)
class LocomotionRules:
    """One env's constants, under Gymnasium's names where it has them."""

    floor_axes: int  # the leading `qpos` columns, which the observation leaves out
    healthy: Callable[[Tensor, Tensor], Tensor]  # from `qpos` and `qvel` to booleans [N]
    healthy_reward: float
    ctrl_cost: float
    reset_noise: float  # on each column of `qpos` and `qvel`
    fast_substeps: int  # Euler steps to a control step under `--physics fast`
    random_return: float  # what random actions earn in the plain env
    known_widths: tuple[int, ...] = ()  # of its observations, in any version
    forward_weight: float = 1.0
    tracked: Literal["root", "torso", "mass"] = "root"  # the point whose speed is paid
    normal_velocity_noise: bool = False
    steered: bool = False  # whether it is paid for following a direction instead
    velocity_clip: float = float("inf")  # in the observation
    repeat_timestep: float = 0.0  # seconds: a coarser Euler step, which does while actions repeat
    refined_timestep: float = 0.0  # at which the env's own integrator is still close to exact


def _within(value: Tensor, low: float, high: float) -> Tensor:
    return (value > low) & (value < high)


def _hopper_healthy(qpos: Tensor, qvel: Tensor) -> Tensor:
    bounded = torch.cat([qpos[:, 2:], qvel], dim=1).abs().amax(dim=1) < 100
    return bounded & (qpos[:, 1] > 0.7) & _within(qpos[:, 2], -0.2, 0.2)


BODIES = {
    "Humanoid-v5": LocomotionRules(
        floor_axes=2,
        healthy=lambda qpos, _: _within(qpos[:, 2], 1.0, 2.0),
        healthy_reward=5.0,
        ctrl_cost=0.1,
        reset_noise=0.01,
        fast_substeps=3,
        random_return=106.0,
        known_widths=(45, 47, 348, 350, 376),
        forward_weight=1.25,
        tracked="mass",
        repeat_timestep=0.0075,
        refined_timestep=0.0075,
    ),
    "Hopper-v5": LocomotionRules(
        floor_axes=1,
        healthy=_hopper_healthy,
        healthy_reward=1.0,
        ctrl_cost=1e-3,
        reset_noise=5e-3,
        fast_substeps=4,
        random_return=17.0,
        velocity_clip=10.0,
        refined_timestep=0.008,
    ),
    "Walker2d-v5": LocomotionRules(
        floor_axes=1,
        healthy=lambda qpos, _: _within(qpos[:, 1], 0.8, 2.0) & _within(qpos[:, 2], -1.0, 1.0),
        healthy_reward=1.0,
        ctrl_cost=1e-3,
        reset_noise=5e-3,
        fast_substeps=4,
        random_return=2.0,
        velocity_clip=10.0,
        refined_timestep=0.008,
    ),
    "HalfCheetah-v5": LocomotionRules(
        floor_axes=1,
        healthy=lambda qpos, _: torch.ones_like(qpos[:, 0], dtype=torch.bool),
        healthy_reward=0.0,
        ctrl_cost=0.1,
        reset_noise=0.1,
        fast_substeps=5,
        random_return=-240.0,
        normal_velocity_noise=True,
    ),
    "Ant-v5": LocomotionRules(
        floor_axes=2,
        healthy=lambda qpos, _: (qpos[:, 2] >= 0.2) & (qpos[:, 2] <= 1.0),
        healthy_reward=1.0,
        ctrl_cost=0.5,
        reset_noise=0.1,
        fast_substeps=5,
        random_return=-50.0,
        known_widths=(27, 105, 111),
        tracked="torso",
        refined_timestep=0.05 / 3,
        normal_velocity_noise=True,
    ),
}
BODIES["HumanoidDirection-v0"] = dataclasses.replace(
    BODIES["Humanoid-v5"], tracked="root", steered=True, random_return=1.1
)
