"""Losses and rewards from a discriminator's scores, other than GAIL's. The expert scores high.

`magail.py` has GAIL's, and the table of all by name.
"""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

# The score past which one step's FAIRL reward would outweigh a whole rollout's.
FORWARD_KL_LIMIT = 5.0


class Objective(NamedTuple):
    """How a discriminator learns, and what it pays."""

    loss: Callable[[Tensor, Tensor], Tensor]  # of the policy's scores and the expert's
    reward: Callable[[Tensor], Tensor]  # of each score
    signed: bool = False  # whether the reward can be negative


def logit_reward(scores: Tensor) -> Tensor:
    """AIRL's. The policy minimises the KL divergence from its own distribution to the expert's."""
    return scores


def forward_kl_reward(scores: Tensor) -> Tensor:
    """FAIRL's (Ghasemipour et al., 2019): the divergence from the expert's to the policy's."""
    scores = scores.clamp(max=FORWARD_KL_LIMIT)
    return -scores * scores.exp()


def least_squares_loss(scores_pi: Tensor, scores_exp: Tensor) -> Tensor:
    """AMP's: the expert's scores should be 1, and the policy's -1."""
    return 0.5 * ((scores_exp - 1).square().mean() + (scores_pi + 1).square().mean())


def least_squares_reward(scores: Tensor) -> Tensor:
    """AMP's: 1 at the expert's score, and 0 at the policy's."""
    return (1 - 0.25 * (scores - 1).square()).clamp(0, 1)


def hinge_loss(scores_pi: Tensor, scores_exp: Tensor) -> Tensor:
    """ICCGAN's: the expert's scores should be 1 or more, and the policy's -1 or less."""
    return (1 - scores_exp).relu().mean() + (1 + scores_pi).relu().mean()


def hinge_reward(scores: Tensor) -> Tensor:
    """ICCGAN's: the score, within the margins."""
    return scores.clamp(-1, 1)
