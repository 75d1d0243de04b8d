"""The stages of a run: action repeat at first, and then exact physics and pushes.

A policy that decides less often explores farther, and learns to stay up sooner and more cheaply.
Once it acts at every step, it learns to recover.
"""

import dataclasses
import math
from collections.abc import Callable

import torch
from torch import Tensor

from magail.buffers.rollout import RolloutBuffer
from magail.envs.protocol import Stage

from .config import PPOConfig


def scheduled_stage(steps: int, config: PPOConfig, may_repeat: bool = True) -> Stage:
    """The stage that the options ask for after that many env steps."""
    refined = 0 < config.refine_from <= steps
    if may_repeat and config.hold_actions > 1 and steps < config.hold_until:
        return Stage(action_repeat=config.hold_actions, refined_physics=refined)
    return Stage(
        refined_physics=refined,
        push_speed=config.push_speed,
        start_noise=config.start_noise,
        fall_penalty=config.fall_penalty,
    )


def per_decision(config: PPOConfig, action_repeat: int) -> PPOConfig:
    """The options, which all go by env steps, for decisions that last `action_repeat` of them."""
    if action_repeat == 1:
        return config
    return dataclasses.replace(
        config,
        rollout_steps=math.ceil(config.rollout_steps / action_repeat),
        gamma=config.gamma**action_repeat,
        gae_lambda=config.gae_lambda**action_repeat,
        kl_target=action_repeat * config.kl_target,
    )


def without_pushed_steps(
    estimate_advantages: Callable[[Tensor], Tensor],
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    buffer: RolloutBuffer,
    gamma: float,
) -> Tensor:
    """Advantages [T, N, K] that do not hold what a random push cost against the actions.

    A pushed step is taken to have gone as the critic expected. It gets no advantage, and passes on
    only those of later steps.
    """
    pushed = buffer.pushed[..., None]
    expected = values - gamma * next_values * ~buffer.terminated[..., None]
    return estimate_advantages(torch.where(pushed, expected, rewards)) * ~pushed
