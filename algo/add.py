"""ADD: the adversarial differential discriminator (Zhang et al. 2025)."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from magail.base.errors import InputError
from magail.buffers.replay import ReplayBuffer
from magail.buffers.rollout import RolloutBuffer
from magail.buffers.transitions import Transitions
from magail.envs.protocol import EnvSpec

from .adversarial import Adversarial
from .config import DISC_OPTIONS, ICCGAN_OPTIONS, DiscConfig, PPOConfig
from .discriminator import GAILDiscrim
from .learner import Metrics
from .rewards import RewardTerm
from .track import TRACKING_OPTIONS

LEAST_SCALE = 1e-4


class DifferenceDiscrim(GAILDiscrim):
    """Divides each column by its mean size, and does not centre it: zero must stay zero."""

    def update_normalizer(self, rows: Tensor) -> None:
        self.normalizer.update(rows.abs())

    def normalize(self, rows: Tensor) -> Tensor:
        scale = torch.where(self.normalizer.count > 0, self.normalizer.mean, 1.0)
        return rows / scale.clamp(min=LEAST_SCALE).to(rows)


class DifferenceTerm(RewardTerm):
    """A row is the reference less the robot, and the expert's only row is zero."""

    def observe(self, buffer: RolloutBuffer) -> None:
        buffer.rows = self.features(buffer.next_obs.flatten(0, 1))
        self.replay.add(valid := buffer.rows[buffer.valid.flatten()])
        self.disc.update_normalizer(valid)

    def score(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores_pi, at_policy = self.disc.score_with_penalty(policy)
        scores_exp, at_zero = self.disc.score_with_penalty(expert[:1])
        return scores_pi, scores_exp, (at_policy + at_zero) / 2


class ADD(Adversarial):
    """Tracks the env's reference with a learned reward, so that no error needs a weight.

    `buffer_exp` is only kept: the env holds the reference. The keywords are those of `DiscConfig`.
    """

    preset_sections = "track add"
    unread = frozenset({"absorbing", "state_only_reward", "use_gail_norm", *ICCGAN_OPTIONS})
    unread |= {"disc_speed_gain"}
    options = TRACKING_OPTIONS | DISC_OPTIONS - unread
    expert_kind = "reference"
    disc_ignores_actor = True

    def __init__(
        self,
        buffer_exp: Any,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
        **options: Any,
    ) -> None:
        super().__init__(spec, config, device)
        self.buffer_exp = buffer_exp
        self.disc_config = dataclasses.replace(DiscConfig(**options), absorbing=False)
        with self.seeded():
            self.adopt(DifferenceDiscrim(spec.difference_dim, self.disc_config))
        rollout = self.config.num_envs * self.config.rollout_steps
        capacity = max(self.disc_config.replay_size, rollout)
        self.replay = ReplayBuffer(capacity, spec.difference_dim, self.device)
        parts = (self.zeros, self.differences, self.disc, self.replay, self.generator)
        self.reward_terms = [DifferenceTerm("imitation", *parts)]

    def differences(self, obs: Tensor) -> Tensor:
        return obs[:, self.spec.state_dim :][:, : self.spec.difference_dim]

    def zeros(self, count: int) -> Tensor:
        return torch.zeros(count, self.spec.difference_dim, device=self.device)

    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        if policy is not None or expert is not None:
            raise InputError("ADD compares steps with their own reference, so it takes no samples.")
        return self.replay.sample(count, self.generator), self.zeros(count)

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        valid = self.buffer.valid
        rewards, _, rewards_i = self.disc.calculate_reward(
            self.buffer.rows, self.task_rewards(), rebalance=True
        )
        own = rewards_i[valid.flatten()]
        metrics = {"Reward/rewards_i": float(own.mean()), "Reward/rewards_i_std": float(own.std())}
        return rewards.view(*valid.shape, 1), metrics

    def progress(self) -> dict[str, Any]:
        return super().progress() | {"replay": self.replay}
