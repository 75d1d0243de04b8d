"""What an off-policy critic learns from: steps, each with the rewards that followed it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from magail.buffers.transitions import Transitions

from .learner import Learner


@dataclass(frozen=True)
class CriticBatch:
    """B steps of the policy's or of the expert's."""

    inputs: Tensor  # [B, inputs], normalised
    legal: Tensor  # [B, choices]
    action: Tensor  # [B, action features]
    returns: Tensor  # [B], the discounted sum of a few rewards
    discounts: Tensor  # [B], of the value after those; 0 past a termination
    next_inputs: Tensor  # [B, inputs]
    next_legal: Tensor  # [B, choices]
    noise: Tensor  # [B, action features], standard normal

    @classmethod
    def of_chains(
        cls, learner: Learner, steps: Transitions, counts: Tensor, rewards: Tensor, action: Tensor
    ) -> "CriticBatch":
        """From B chains of n successive steps, in which every action is legal.

        Args:
            steps: [n x B], as are their `rewards`. A chain that ends early repeats its last step.
            counts: [n, B], false for those repeats.
            action: The features [B, size] of each chain's first action.
        """
        length, count = counts.shape
        gamma = learner.config.gamma
        first = steps[:count]
        last = steps[(length - 1) * count :]
        powers = gamma ** torch.arange(length, device=learner.device)
        legal = counts.new_ones(count, sum(learner.spec.choices))
        return cls(
            inputs=learner.actor.network_input(first.state),
            legal=legal,
            action=action,
            returns=(powers[:, None] * counts * rewards.view_as(counts)).sum(dim=0),
            discounts=gamma ** counts.sum(dim=0) * ~last.ended,
            next_inputs=learner.actor.network_input(last.next_state),
            next_legal=legal,
            noise=torch.randn(action.shape, generator=learner.generator).to(learner.device),
        )

    def __getitem__(self, rows: slice) -> "CriticBatch":
        return CriticBatch(*(field[rows] for field in vars(self).values()))

    def joined(self, other: "CriticBatch", parts: int) -> list["CriticBatch"]:
        """That many minibatches, each with an equal share of these rows and then of the other's."""
        fields = []
        for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            halves = [one.unflatten(0, (parts, len(one) // parts)) for one in (ours, theirs)]
            fields.append(torch.cat(halves, dim=1))
        return [CriticBatch(*minibatch) for minibatch in zip(*fields, strict=True)]
