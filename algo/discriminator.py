"""The discriminator, and the reward that it pays."""

from typing import Self

import torch
from torch import Tensor, nn

from .config import DiscConfig
from .networks.trunks import Trunk, output_width
from .normalizer import Normalizer, moments
from .objectives import OBJECTIVES, Logistic, Objective


class Scorer(nn.Module):
    """What the penalties on weights need of a discriminator."""

    linear: nn.Linear  # the output layer

    def get_disc_logit_weights(self) -> Tensor:
        return self.linear.weight.flatten()

    def get_disc_weights(self) -> list[Tensor]:
        return [layer.weight.flatten() for layer in self.modules() if isinstance(layer, nn.Linear)]


class GAILDiscrim(Scorer):
    """Scores raw rows. It normalises them itself, so training and reward cannot disagree.

    A row has `inputs` columns, and with `config.absorbing` one more, which marks that state.
    `objective` turns scores into a loss and a reward; by default it is GAIL's, and one that the
    config names comes first.
    """

    power: Tensor
    gain: Tensor | None  # of each normalised column
    BALANCE_DECAY = 0.9  # of the two rewards' mean squares, an update
    # The absorbing state is a single point, so its score is a single number. It must move about
    # as fast as a whole network's output does, and stay finite when only one side ever ends.
    ABSORBING_GAIN, ABSORBING_LIMIT = 5.0, 6.0

    def __init__(
        self, inputs: int, config: DiscConfig | None = None, objective: Objective | None = None
    ) -> None:
        super().__init__()
        self.config, self.inputs = config or DiscConfig(), inputs
        self.objective = OBJECTIVES.get(self.config.objective) or objective or Logistic()
        self.normalizer = Normalizer(inputs)
        self.use_trunk(Trunk(inputs, self.config.disc_hidden, nn.ReLU))
        self.absorbing = nn.Parameter(torch.zeros(())) if self.config.absorbing else None
        self.register_buffer("power", torch.zeros(2))
        self.register_buffer("gain", None, persistent=False)

    def use_trunk(self, trunk: nn.Module) -> Self:
        """Take these hidden layers, for `inputs` normalised columns, and a new output layer."""
        self.trunk, self.linear = trunk, nn.Linear(output_width(trunk, self.inputs), 1)
        return self

    def update_normalizer(self, rows: Tensor) -> None:
        """Let the normaliser see raw rows."""
        if self.absorbing is not None:
            rows = rows[rows[:, -1] == 0]
        if self.config.use_gail_norm:
            self.normalizer.update(rows[:, : len(self.normalizer.mean)])

    def normalize(self, rows: Tensor) -> Tensor:
        """Normalise the leading columns that the normaliser covers."""
        if not self.config.use_gail_norm:
            return rows
        size = len(self.normalizer.mean)
        normalized = self.normalizer.normalize_torch(rows[..., :size])
        normalized = normalized if self.gain is None else self.gain * normalized
        rest = rows[..., size:]
        return torch.cat([normalized, rest], dim=-1) if rest.shape[-1] else normalized

    def network(self, normalized: Tensor) -> Tensor:
        return self.linear(self.trunk(normalized))[..., 0]

    def absorbing_score(self) -> Tensor:
        assert self.absorbing is not None
        return self.ABSORBING_LIMIT * (self.ABSORBING_GAIN * self.absorbing).tanh()

    def ending_reward(self, gamma: float) -> Tensor:
        """What terminating is worth: the absorbing state's reward, discounted over all time."""
        if self.absorbing is None:
            return self.power.new_zeros(())
        return self.objective.reward(self.absorbing_score()) * gamma / (1 - gamma)

    def score(self, normalized: Tensor) -> Tensor:
        if self.absorbing is None:
            return self.network(normalized)
        absorbed = normalized[..., -1] > 0
        return torch.where(absorbed, self.absorbing_score(), self.network(normalized[..., :-1]))

    def forward(self, rows: Tensor) -> Tensor:
        return self.score(self.normalize(rows))

    def score_with_penalty(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and their mean squared gradient with respect to the normalised input."""
        normalized = self.normalize(rows).detach().requires_grad_()
        scores = self.score(normalized)
        (gradient,) = torch.autograd.grad(scores.sum(), normalized, create_graph=True)
        return scores, gradient.square().sum(dim=-1).mean()

    @torch.no_grad()
    def calculate_reward(
        self,
        rows: Tensor,  # [B, inputs], raw
        task_rewards: Tensor,  # [B]
        *,
        bonus: Tensor | float = 0.0,
        rebalance: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return `rewards = task_weight * rewards_t + imitation_weight * rewards_i`, and the two.

        `bonus` joins the imitation reward. With `balance_rewards`, `rewards_t` is scaled to the
        root mean square of `rewards_i`, as followed over the calls with `rebalance`.
        """
        config = self.config
        rewards_i = self.objective.reward(self(rows))
        rewards_t = task_rewards.reshape(rewards_i.shape)
        if not config.task_weight:  # not a product with 0, which a NaN would get through
            rewards_t = torch.zeros_like(rewards_i)
        elif config.balance_rewards:
            if rebalance:
                power = moments(torch.stack([rewards_t, rewards_i], dim=-1).square())[0]
                self.power.lerp_(power, 1 - self.BALANCE_DECAY)
            ratio = torch.where(self.power[0] > 0, self.power[1] / self.power[0], 1)
            rewards_t = rewards_t * ratio.sqrt()
        rewards_i = rewards_i + bonus
        rewards = config.task_weight * rewards_t + config.imitation_weight * rewards_i
        return rewards, rewards_t, rewards_i
