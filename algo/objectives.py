"""Losses and rewards from discriminator scores. The expert is always high."""

import math
from typing import Protocol

from torch import Tensor
from torch.nn.functional import softplus


class Objective(Protocol):
    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor: ...

    def reward(self, scores: Tensor) -> Tensor: ...


def accuracies(policy_scores: Tensor, expert_scores: Tensor) -> dict[str, Tensor]:
    on_policy, on_expert = (policy_scores < 0).float(), (expert_scores > 0).float()
    return {"Acc/acc_pi": on_policy.mean(), "Acc/acc_exp": on_expert.mean()}


class Logistic:
    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor:
        return 0.5 * (softplus(policy_scores).mean() + softplus(-expert_scores).mean())

    def reward(self, scores: Tensor) -> Tensor:
        """-log(max(1 - sigmoid(score), 1e-4)), without the rounding."""
        return softplus(scores).clamp(max=-math.log(1e-4))


class LeastSquares:
    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor:
        return 0.5 * ((expert_scores - 1).square().mean() + (policy_scores + 1).square().mean())

    def reward(self, scores: Tensor) -> Tensor:
        return (1 - 0.25 * (scores - 1).square()).clamp(0, 1)


class Hinge:
    """For an ensemble of scores [..., outputs]."""

    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor:
        return (1 - expert_scores).relu().mean() + (1 + policy_scores).relu().mean()

    def reward(self, scores: Tensor) -> Tensor:
        return scores.clamp(-1, 1).mean(dim=-1)
