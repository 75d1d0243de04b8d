"""One rollout of T steps in N envs."""

import torch
from torch import Tensor

from .transitions import Transitions


class RolloutBuffer:
    """Named fields, each [T, N, ...], filled a step at a time. T is its `length`."""

    obs: Tensor  # as `Actor.stack_frames` gives it
    next_obs: Tensor  # before any reset
    state: Tensor
    next_state: Tensor
    legal: Tensor  # [T, N, choices], the discrete actions that the env allowed
    sample: Tensor  # as the policy drew it: unclipped, in its own scale
    action: Tensor  # as executed, in the env's units
    distribution: Tensor  # the parameters that `sample` was drawn with
    task_reward: Tensor  # [T, N, task terms]
    penalty: Tensor  # the env's, on jerky actions and joints at their limits
    pushed: Tensor  # whether a random push disturbed the step
    terminated: Tensor
    truncated: Tensor
    age: Tensor  # the steps that its episode had taken before
    goal: Tensor  # [T, N, goal], as the env gave it
    valid: Tensor  # false where the simulation diverged: nothing is learned from such a step
    rows: Tensor  # [T x N, features], what a discriminator sees of each step

    def __init__(self, length: int) -> None:
        self.length = length
        self.filled = 0
        self.penalty = torch.zeros(())

    def add(self, **fields: Tensor) -> None:
        """Store one step of each field, [N, ...]. The first step of a rollout allocates them."""
        for name, value in fields.items():
            if self.filled == 0:
                setattr(self, name, value.new_empty(self.length, *value.shape))
            getattr(self, name)[self.filled] = value
        self.filled += 1

    def clear(self) -> None:
        """Begin a new rollout."""
        self.filled = 0

    def transitions(self) -> Transitions:
        """All T x N steps in one flat batch, the invalid ones included."""
        return Transitions(
            state=self.state.flatten(0, 1),
            next_state=self.next_state.flatten(0, 1),
            action=self.action.flatten(0, 1),
            terminated=self.terminated.flatten(0, 1),
        )
