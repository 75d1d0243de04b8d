"""Losses and rewards from discriminator scores. The expert is always high."""

import math
from typing import Protocol

from torch import Tensor
from torch.nn.functional import softplus


class Objective(Protocol):
    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor: ...

    def reward(self, scores: Tensor) -> Tensor: ...


class Logistic:
    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor:
        return 0.5 * (softplus(policy_scores).mean() + softplus(-expert_scores).mean())

    def reward(self, scores: Tensor) -> Tensor:
        """-log(max(1 - sigmoid(score), 1e-4)), without the rounding."""
        return softplus(scores).clamp(max=-math.log(1e-4))
