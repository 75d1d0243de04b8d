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


class LogitReward(Logistic):
    """AIRL's. The policy minimises the KL divergence from its own distribution to the expert's."""

    def reward(self, scores: Tensor) -> Tensor:
        return scores


class ForwardKL(Logistic):
    """FAIRL's (Ghasemipour et al. 2019): the divergence from the expert's to the policy's."""

    LIMIT = 5.0  # of the score, past which one step's reward would outweigh a whole rollout's

    def reward(self, scores: Tensor) -> Tensor:
        scores = scores.clamp(max=self.LIMIT)
        return -scores * scores.exp()


class LeastSquares:
    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor:
        return 0.5 * ((expert_scores - 1).square().mean() + (policy_scores + 1).square().mean())

    def reward(self, scores: Tensor) -> Tensor:
        return (1 - 0.25 * (scores - 1).square()).clamp(0, 1)


class Margin:
    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor:
        return (1 - expert_scores).relu().mean() + (1 + policy_scores).relu().mean()

    def reward(self, scores: Tensor) -> Tensor:
        return scores.clamp(-1, 1)


class Ensemble:
    """An objective for scores [..., outputs], which pays the mean of their rewards."""

    def __init__(self, each: Objective) -> None:
        self.each = each

    def loss(self, policy_scores: Tensor, expert_scores: Tensor) -> Tensor:
        return self.each.loss(policy_scores, expert_scores)

    def reward(self, scores: Tensor) -> Tensor:
        return self.each.reward(scores).mean(dim=-1)


class Hinge(Ensemble):
    """ICCGAN's."""

    def __init__(self) -> None:
        super().__init__(Margin())


OBJECTIVES: dict[str, Objective] = {
    "logistic": Logistic(),
    "logit": LogitReward(),
    "fairl": ForwardKL(),
    "least-squares": LeastSquares(),
    "hinge": Margin(),
}
SIGNED_OBJECTIVES = ("logit", "fairl", "hinge")  # whose reward can be negative
