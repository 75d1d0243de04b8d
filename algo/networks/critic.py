"""The value function."""

from typing import Self

import torch
from torch import Tensor, nn

from ..normalizer import Normalizer, moments
from .mirrored import EvenAndOdd
from .trunks import Trunk, output_width


class Critic(nn.Module):
    """A value for each reward head, learned in normalised units (PopArt).

    It sees the actor's inputs, and the observation's `privileged` columns, which it normalises.
    Where left and right are alike, `sides` takes those apart first.
    """

    mean: Tensor
    square: Tensor
    weight: Tensor
    DECAY = 0.95  # of the return statistics, an update

    def __init__(
        self,
        inputs: int,
        hidden: tuple[int, ...],
        heads: int = 1,
        trunk: nn.Module | None = None,
        privileged: range = range(0),
        sides: EvenAndOdd | None = None,
    ) -> None:
        super().__init__()
        self.inputs = inputs + len(privileged)
        self.heads = heads
        self.use_trunk(Trunk(self.inputs, hidden, nn.SiLU) if trunk is None else trunk)
        self.columns = slice(privileged.start, privileged.stop)
        self.sides = sides or nn.Identity()
        odd = sides.sizes[1] if sides else 0
        self.normalizer = Normalizer(len(privileged), odd=odd) if privileged else None
        self.register_buffer("mean", torch.zeros(heads, dtype=torch.float64))
        self.register_buffer("square", torch.ones(heads, dtype=torch.float64))
        self.register_buffer("weight", torch.zeros((), dtype=torch.float64))

    def use_trunk(self, trunk: nn.Module) -> Self:
        """Take these hidden layers, for `inputs` normalised columns, and a new output layer."""
        self.trunk = trunk
        self.linear = nn.Linear(output_width(trunk, self.inputs), self.heads)
        return self

    @property
    def std(self) -> Tensor:
        return (self.square - self.mean.square()).clamp(min=1e-8).sqrt()

    def network_input(self, of_actor: Tensor, obs: Tensor) -> Tensor:
        if self.normalizer is None:
            return of_actor
        own = self.normalizer.normalize_torch(self.sides(obs[..., self.columns]))
        return torch.cat([of_actor, own], dim=-1)

    def update_normalizer(self, obs: Tensor) -> None:
        if self.normalizer is not None:
            self.normalizer.update(self.sides(obs[:, self.columns]))

    def normalized(self, encoded: Tensor) -> Tensor:
        return self.linear(self.trunk(encoded))

    def forward(self, encoded: Tensor) -> Tensor:
        return self.normalized(encoded) * self.std.float() + self.mean.float()

    @torch.no_grad()
    def rescale(self, returns: Tensor) -> Tensor:
        """Follow the scale of `returns` [B, heads], keeping every value; return them normalised."""
        first = self.weight == 0
        old_mean = self.mean.clone()
        old_std = self.std
        mean, var, _ = moments(returns.double())
        self.weight.lerp_(torch.ones_like(self.weight), 1 - self.DECAY)
        share = (1 - self.DECAY) / self.weight
        self.mean.lerp_(mean, share)
        self.square.lerp_(var + mean.square(), share)
        if not first:  # an untrained critic has no values worth keeping
            self.linear.weight *= (old_std / self.std).float()[:, None]
            self.linear.bias.copy_((self.linear.bias * old_std + old_mean - self.mean) / self.std)
        return ((returns - self.mean) / self.std).float()
