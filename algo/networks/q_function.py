"""The action-value function of an off-policy method."""

import itertools

import torch
from torch import Tensor, nn

from ..normalizer import moments

SIZE_DECAY = 0.9998  # of the greatest size of the action gradient, in each step of the actor
ROW_NORM_POWER = 0.7  # each sample's action gradient is divided by this power of its norm


class QFunction(nn.Module):
    """Q(s, a), from the actor's normalised inputs and an action's features.

    For discrete actions the network gives a value to each choice, and the features pick among them.
    Layer normalisation keeps it from overrating actions that were never tried, so that one such
    function is enough.
    """

    gradient_size: Tensor

    def __init__(
        self, inputs: int, action_size: int, hidden: tuple[int, ...], discrete: bool
    ) -> None:
        super().__init__()
        self.discrete = discrete
        widths = (inputs, *hidden) if discrete else (inputs + action_size, *hidden)
        self.trunk = nn.Sequential()
        for before, after in itertools.pairwise(widths):
            self.trunk.extend(
                nn.Sequential(nn.Linear(before, after), nn.LayerNorm(after), nn.SiLU())
            )
        self.linear = nn.Linear(widths[-1], action_size if discrete else 1)
        self.register_buffer("gradient_size", torch.zeros(()))

    def forward(self, inputs: Tensor, action: Tensor) -> Tensor:
        """The values [B] of inputs [B, inputs] and action features [B, action_size]."""
        if self.discrete:
            return (self.linear(self.trunk(inputs)) * action).sum(dim=-1)
        return self.linear(self.trunk(torch.cat([inputs, action], dim=-1)))[..., 0]

    def scaled_action_gradient(self, inputs: Tensor, action: Tensor) -> Tensor:
        """dQ/da [B, action_size], which for discrete actions is each choice's advantage.

        It is divided by its greatest recent size, so that it weighs alike in every env. Its own
        size would not do: once the policy is like the expert, what is left of it is noise.
        """
        action = action.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(self(inputs, action).sum(), action)
        if self.discrete:
            gradient = gradient - gradient.mean(dim=-1, keepdim=True)
        mean_square, _, _ = moments(gradient.square().flatten())
        self.gradient_size.copy_(mean_square.sqrt().maximum(SIZE_DECAY * self.gradient_size))
        if not self.discrete:
            gradient = _partly_normalized(gradient)
        return gradient / (self.gradient_size + 1e-8)


def _partly_normalized(gradient: Tensor) -> Tensor:
    """Rows of more equal size, and the same size in all. States with little at stake learn too."""
    sizes = gradient.norm(dim=1, keepdim=True)
    scaled = gradient / (sizes + 1e-3 * sizes.mean() + 1e-12) ** ROW_NORM_POWER
    return scaled * gradient.norm() / (scaled.norm() + 1e-12)
