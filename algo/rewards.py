"""A learned reward: the expert's data, its features and a discriminator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from magail.buffers.replay import ReplayBuffer
from magail.buffers.rollout import RolloutBuffer


@dataclass
class RewardTerm:
    """Rewards single steps. Its discriminator scores raw rows, and brings the objective."""

    name: str
    draw_expert: Callable[[int], Any]  # that many steps of the expert's data
    features: Callable[..., Tensor]  # one function for the expert's steps and the policy's
    disc: Any
    replay: ReplayBuffer  # the policy's recent rows
    generator: torch.Generator

    def observe(self, buffer: RolloutBuffer) -> None:
        """Take in a rollout."""
        batch = buffer.transitions()
        buffer.rows = self.features(batch)
        self.replay.add(self.with_endings(buffer.rows[buffer.valid.flatten()], batch.ended))

    def with_endings(self, rows: Tensor, ended: Tensor) -> Tensor:
        """`rows`, and then one step in the absorbing state for each episode that terminated."""
        if not self.disc.config.absorbing:
            return rows
        absorbed = rows.new_zeros(int(ended.sum()), rows.shape[1])
        absorbed[:, -1] = 1.0
        return torch.cat([rows, absorbed])

    def sample_expert(self, count: int) -> Tensor:
        batch = self.draw_expert(count)
        rows = self.with_endings(self.features(batch), batch.ended)
        if len(rows) > count:
            rows = rows[torch.randperm(len(rows), generator=self.generator)[:count]]
        return rows

    def score(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The scores of the two, and the gradient penalty."""
        if self.disc.config.disc_grad_penalty:
            return self.disc(policy), *self.disc.score_with_penalty(expert)
        return self.disc(policy), self.disc(expert), expert.new_zeros(())

    def loss(self, policy: Tensor, expert: Tensor, penalty_weight: float) -> tuple[Tensor, ...]:
        """The discriminator's loss, and after it what `score` gave."""
        disc, config = self.disc, self.disc.config
        scores_pi, scores_exp, penalty = self.score(policy, expert)
        loss = (
            config.disc_coef * disc.objective.loss(scores_pi, scores_exp)
            + penalty_weight * penalty
            + config.disc_logit_reg * disc.get_disc_logit_weights().square().sum()
            + config.disc_weight_decay * torch.cat(disc.get_disc_weights()).square().sum()
            + config.disc_score_reg * (scores_pi.square().mean() + scores_exp.square().mean())
        )
        return loss, scores_pi.detach(), scores_exp.detach(), penalty
