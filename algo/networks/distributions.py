"""Action distributions. Their parameters travel as one tensor, so a rollout can store them."""

import math

import torch
from torch import Tensor, nn

from magail.envs.protocol import EnvSpec

# The logit of a choice that cannot be made. An infinite one would make a NaN of the entropy.
NEVER = -1e9
HUBER_WIDTH = 0.1  # the error, of an action scaled to [-1, 1], beyond which a robust loss is linear


def _without_illegal(logits: Tensor, legal: Tensor | None) -> Tensor:
    return logits if legal is None else torch.where(legal, logits, NEVER)


class Gaussian(nn.Module):
    """Diagonal, over actions scaled to [-1, 1]. Parameters: means, then log standard deviations."""

    low: Tensor
    high: Tensor
    centre: Tensor
    reach: Tensor
    middle: Tensor
    span: Tensor
    bounded: Tensor

    def __init__(self, spec: EnvSpec, log_std: float) -> None:
        super().__init__()
        self.size = spec.action_dim
        self.log_std = nn.Parameter(torch.full((self.size,), log_std))
        low = torch.tensor(spec.action_low)
        high = torch.tensor(spec.action_high)
        bounded = (high - low < 1e30) & (high > low)
        self.register_buffer("low", low, persistent=False)
        self.register_buffer("high", high, persistent=False)
        self.register_buffer("bounded", bounded, persistent=False)
        centre = torch.where(bounded, (high + low) / 2, 0)
        reach = torch.where(bounded, (high - low) / 2, 1)
        # The bounds in the policy's units, with slack to hold a limit through the noise.
        middle = torch.zeros_like(low)
        half = torch.full_like(low, 1.1)
        scale = spec.action_scale
        if scale:
            middle = centre / scale
            half = reach / scale
            centre = torch.zeros_like(low)
            reach = torch.full_like(low, scale)
        scales = {"centre": centre, "reach": reach, "middle": middle, "span": half}
        for name, value in scales.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, output: Tensor, legal: Tensor | None = None) -> Tensor:
        return torch.cat([output, self.log_std.expand_as(output)], dim=-1)

    def noise(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        """The randomness of that many samples, so that a whole rollout's can be drawn at once."""
        return torch.randn((*shape, self.size), generator=generator)

    def perturb(self, params: Tensor, noise: Tensor) -> Tensor:
        """The sample [..., size] that this `noise` gives."""
        mean, log_std = params.chunk(2, dim=-1)
        return mean.addcmul(log_std.exp(), noise)

    def sample(self, params: Tensor, generator: torch.Generator) -> Tensor:
        return self.perturb(params, self.noise(params.shape[:-1], generator).to(params.device))

    def mode(self, params: Tensor) -> Tensor:
        """The likeliest sample."""
        return params[..., : self.size]

    def log_prob(self, params: Tensor, sample: Tensor) -> Tensor:
        mean, log_std = params.chunk(2, dim=-1)
        z = (sample - mean) * (-log_std).exp()
        return -(0.5 * z.square() + log_std).sum(-1) - self.size * math.log(math.tau) / 2

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        mean0, log0 = old.chunk(2, dim=-1)
        mean1, log1 = new.chunk(2, dim=-1)
        spread = ((2 * log0).exp() + (mean0 - mean1).square()) * (-2 * log1).exp()
        return (log1 - log0 + 0.5 * spread - 0.5).sum(-1)

    def entropy(self, params: Tensor) -> Tensor:
        return self.log_std.sum() + self.size * (1 + math.log(math.tau)) / 2

    @torch.no_grad()
    def cap_noise(self, log_std: float) -> None:
        """Lower each log standard deviation to that, if it is higher."""
        self.log_std.clamp_(max=log_std)

    @torch.no_grad()
    def set_noise(self, log_std: float) -> None:
        """Give every column that log standard deviation."""
        self.log_std.fill_(log_std)

    def expected_features(self, params: Tensor) -> Tensor:
        """The mean of a sample's `features` [..., size]."""
        return self.mode(params)

    def regression_loss(self, params: Tensor, features: Tensor, robust: bool = False) -> Tensor:
        """How far it is from actions with those `features`. A `robust` loss forgives outliers."""
        if robust:
            return nn.functional.smooth_l1_loss(self.mode(params), features, beta=HUBER_WIDTH)
        return nn.functional.mse_loss(self.mode(params), features)

    def out_of_bounds(self, params: Tensor) -> Tensor:
        """The mean squared distance by which the means lie beyond the action bounds."""
        beyond = ((self.mode(params) - self.middle).abs() - self.span).relu()
        return (beyond * self.bounded).square().sum(-1).mean()

    def to_env(self, sample: Tensor) -> Tensor:
        """A sample as the action that is executed, in the env's units and within its bounds."""
        return torch.clamp(self.centre + self.reach * sample, self.low, self.high)

    def from_env(self, action: Tensor) -> Tensor:
        """An action in the policy's units."""
        return (action - self.centre) / self.reach

    def features(self, action: Tensor) -> Tensor:
        """An executed action as a network's input [..., size]."""
        return self.from_env(action)

    def from_features(self, features: Tensor) -> Tensor:
        """The sample that has these `features`."""
        return features


class Categorical(nn.Module):
    """Parameters: the log probabilities. An action is one column holding its index."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.size = spec.action_count

    def forward(self, output: Tensor, legal: Tensor | None = None) -> Tensor:
        return _without_illegal(output, legal).log_softmax(dim=-1)

    def noise(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return -torch.empty((*shape, self.size)).exponential_(generator=generator).log()

    def perturb(self, params: Tensor, noise: Tensor) -> Tensor:
        return self.mode(params + noise)

    def sample(self, params: Tensor, generator: torch.Generator) -> Tensor:
        return self.perturb(params, self.noise(params.shape[:-1], generator).to(params.device))

    def mode(self, params: Tensor) -> Tensor:
        return params.argmax(dim=-1, keepdim=True).float()

    def log_prob(self, params: Tensor, sample: Tensor) -> Tensor:
        return params.gather(-1, sample.long())[..., 0]

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        return (old.exp() * (old - new)).sum(-1)

    def entropy(self, params: Tensor) -> Tensor:
        return -(params.exp() * params).sum(-1).mean()

    def cap_noise(self, log_std: float) -> None:
        """Its noise is in its probabilities, so there is nothing to cap."""

    def set_noise(self, log_std: float) -> None:
        """Nor is there anything to set."""

    def by_choice(self, params: Tensor) -> Tensor:
        """The log probabilities [..., size], in the order of `features`."""
        return params

    def expected_features(self, params: Tensor) -> Tensor:
        return self.by_choice(params).exp()

    def regression_loss(self, params: Tensor, features: Tensor, robust: bool = False) -> Tensor:
        """The cross-entropy from one-hot `features`, or from probabilities."""
        return -(features * self.by_choice(params)).sum(dim=-1).mean()

    def out_of_bounds(self, params: Tensor) -> Tensor:
        return params.new_zeros(())

    def to_env(self, sample: Tensor) -> Tensor:
        return sample

    def from_env(self, action: Tensor) -> Tensor:
        return action

    def features(self, action: Tensor) -> Tensor:
        return nn.functional.one_hot(action[..., 0].long(), self.size).float()

    def from_features(self, features: Tensor) -> Tensor:
        return self.mode(features)


class MultiCategorical(Categorical):
    """Independent choices, with a column of the action for each.

    Parameters: the log probabilities of each in turn, padded to the same number.
    """

    places: Tensor  # [columns, most choices], in a network's output with one more entry
    real: Tensor  # [size], among those places

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(spec)
        counts = torch.tensor(spec.choices)
        self.size = sum(spec.choices)
        self.shape = (len(counts), max(spec.choices))
        real = torch.arange(self.shape[1]) < counts[:, None]
        places = torch.full(self.shape, self.size).masked_scatter(real, torch.arange(self.size))
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("real", real.flatten().nonzero()[:, 0], persistent=False)

    def _padded(self, values: Tensor) -> Tensor:
        return nn.functional.pad(values, (0, 1), value=NEVER)[..., self.places]

    def forward(self, output: Tensor, legal: Tensor | None = None) -> Tensor:
        return self._padded(_without_illegal(output, legal)).log_softmax(dim=-1).flatten(-2)

    def noise(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return -torch.empty((*shape, self.places.numel())).exponential_(generator=generator).log()

    def mode(self, params: Tensor) -> Tensor:
        return params.unflatten(-1, self.shape).argmax(dim=-1).float()

    def log_prob(self, params: Tensor, sample: Tensor) -> Tensor:
        return params.unflatten(-1, self.shape).gather(-1, sample.long()[..., None]).sum((-2, -1))

    def by_choice(self, params: Tensor) -> Tensor:
        return params[..., self.real]

    def features(self, action: Tensor) -> Tensor:
        one_hot = nn.functional.one_hot(action.long(), self.shape[1])
        return one_hot.flatten(-2)[..., self.real].float()

    def from_features(self, features: Tensor) -> Tensor:
        return self._padded(features).argmax(dim=-1).float()


def distribution_for(spec: EnvSpec, log_std: float = 0.0) -> Gaussian | Categorical:
    """The distribution over an env's actions, with that first log standard deviation."""
    if spec.action_counts:
        return MultiCategorical(spec)
    return Categorical(spec) if spec.discrete else Gaussian(spec, log_std)
