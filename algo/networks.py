"""The actor and the critic."""

import itertools

import torch
from torch import Tensor, nn

from magail.envs.heading import remove_heading, turn_vector
from magail.envs.protocol import EnvSpec

from .distributions import distribution_for
from .normalizer import Normalizer, moments


class Trunk(nn.Sequential):
    """Hidden layers."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], activation: type[nn.Module]) -> None:
        super().__init__()
        for before, after in itertools.pairwise((inputs, *hidden)):
            self.extend([nn.Linear(before, after), activation()])
        self.width = (inputs, *hidden)[-1]


class Actor(nn.Module):
    """The policy, with everything between the env's observation and the env's action."""

    def __init__(self, spec: EnvSpec, hidden: tuple[int, ...], log_std: float = 0.0) -> None:
        super().__init__()
        self.spec = spec
        self.inputs = spec.state_dim + spec.goal_dim
        self.normalizer = Normalizer(self.inputs)
        self.distribution = distribution_for(spec, log_std)
        self.trunk = Trunk(self.inputs, hidden, nn.SiLU)
        self.linear = nn.Linear(self.trunk.width, self.distribution.size)
        with torch.no_grad():
            self.linear.weight *= 0.01
            self.linear.bias.zero_()

    def view(self, obs: Tensor) -> Tensor:
        """The raw input, from the plain env's flat observation or the batched env's shorter one."""
        state = obs[..., : self.spec.state_dim]
        if not self.spec.goal_dim:
            return state
        # A steered body sees the world from its own heading, so one skill serves every direction.
        state, heading = remove_heading(state, self.spec.position_dim)
        return torch.cat([state, turn_vector(obs[..., -self.spec.goal_dim :], -heading)], dim=-1)

    def encode(self, obs: Tensor) -> Tensor:
        """The input of the actor's and the critic's layers."""
        return self.normalizer.normalize_torch(self.view(obs))

    def params(self, encoded: Tensor) -> Tensor:
        return self.distribution(self.linear(self.trunk(encoded)))

    def forward(self, obs: Tensor) -> Tensor:
        """The deterministic action, in the env's units."""
        return self.distribution.to_env(self.distribution.mode(self.params(self.encode(obs))))


class Critic(nn.Module):
    """A value for each reward head, learned in normalised units (PopArt)."""

    mean: Tensor
    square: Tensor
    weight: Tensor
    DECAY = 0.95  # of the return statistics, an update

    def __init__(self, inputs: int, hidden: tuple[int, ...], heads: int = 1) -> None:
        super().__init__()
        self.trunk = Trunk(inputs, hidden, nn.SiLU)
        self.linear = nn.Linear(self.trunk.width, heads)
        self.register_buffer("mean", torch.zeros(heads, dtype=torch.float64))
        self.register_buffer("square", torch.ones(heads, dtype=torch.float64))
        self.register_buffer("weight", torch.zeros((), dtype=torch.float64))

    @property
    def std(self) -> Tensor:
        return (self.square - self.mean.square()).clamp(min=1e-8).sqrt()

    def normalized(self, encoded: Tensor) -> Tensor:
        return self.linear(self.trunk(encoded))

    def forward(self, encoded: Tensor) -> Tensor:
        return self.normalized(encoded) * self.std.float() + self.mean.float()

    @torch.no_grad()
    def rescale(self, returns: Tensor) -> Tensor:
        """Follow the scale of `returns` [B, heads], keeping every value; return them normalised."""
        first = self.weight == 0
        old_mean, old_std = self.mean.clone(), self.std
        mean, var, _ = moments(returns.double())
        self.weight.lerp_(torch.ones_like(self.weight), 1 - self.DECAY)
        share = (1 - self.DECAY) / self.weight
        self.mean.lerp_(mean, share)
        self.square.lerp_(var + mean.square(), share)
        if not first:  # an untrained critic has no values worth keeping
            self.linear.weight *= (old_std / self.std).float()[:, None]
            self.linear.bias.copy_((self.linear.bias * old_std + old_mean - self.mean) / self.std)
        return ((returns - self.mean) / self.std).float()
