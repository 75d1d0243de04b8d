"""ADD: the adversarial differential discriminator (Zhang et al., 2025)."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from magail.base.errors import InputError
from magail.buffers.transitions import Transitions
from magail.envs.protocol import EnvSpec

from .adversarial import AdversarialPPO
from .config import ABSORBING_OPTIONS, DISC_OPTIONS, ICCGAN_OPTIONS, DiscConfig, PPOConfig
from .learner import Losses, Metrics, Stateful
from .magail import GAILDiscrim, discriminator_loss, gradient_penalty, reward_parts
from .threads import wide_vectors
from .track import TRACKING_OPTIONS

MIN_SCALE = 1e-4
UNUSED_OPTIONS = {*ABSORBING_OPTIONS, "state_only_reward", "use_gail_norm", "disc_speed_gain"}


class DifferenceDiscrim(GAILDiscrim):
    """Divides each column by its mean size, and does not centre it: zero must stay zero."""

    def update_normalizer(self, rows: Tensor) -> None:
        self.normalizer.update(rows.abs())

    def normalize(self, rows: Tensor) -> Tensor:
        scale = torch.where(self.normalizer.count > 0, self.normalizer.mean, 1.0)
        return rows / scale.clamp(min=MIN_SCALE).to(rows)


class ADD(AdversarialPPO):
    """Tracks the env's reference with a learned reward, so that no error needs a weight.

    A row is the reference less the robot, and the expert's only row is zero.

    Args:
        buffer_exp: Is only kept: the env holds the reference.
        options: The fields of `DiscConfig`.
    """

    preset_sections = "track add"
    options = TRACKING_OPTIONS | DISC_OPTIONS - {*UNUSED_OPTIONS, *ICCGAN_OPTIONS}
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
        self.replay = self.make_replay(spec.difference_dim)

    def observe_rollout(self) -> None:
        self.buffer.rows = self.buffer.next_obs.flatten(0, 1)[:, self.spec.groups.difference]
        valid_rows = self.buffer.rows[self.buffer.valid.flatten()]
        self.replay.add(valid_rows)
        self.disc.update_normalizer(valid_rows)

    @property
    def has_policy_samples(self) -> bool:
        return len(self.replay) > 0

    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        if policy is not None or expert is not None:
            raise InputError("ADD compares steps with their own reference, so it takes no samples.")
        differences = self.replay.sample(count, self.generator)
        return differences, torch.zeros_like(differences)

    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Losses]:
        """MAGAIL's loss, with the gradient penalty at the policy's rows too."""
        scores_pi, penalty_pi = gradient_penalty(self.disc, policy)
        scores_exp, penalty_exp = gradient_penalty(self.disc, expert[:1])
        penalty = (penalty_pi + penalty_exp) / 2
        loss = discriminator_loss(self.disc, scores_pi, scores_exp, self.penalty_weight * penalty)
        metrics = self.score_metrics(scores_pi.detach(), scores_exp.detach())
        return loss, metrics | {"Loss/grad_penalty": penalty}

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        valid = self.buffer.valid
        rewards, rewards_t, rewards_i = self.disc.calculate_reward(
            self.buffer.rows, self.task_rewards(), rebalance=True
        )
        metrics = reward_parts(rewards_t[valid.flatten()], rewards_i[valid.flatten()])
        return rewards.view(*valid.shape, 1), metrics

    def update_ppo(self, rewards: Tensor) -> Metrics:
        with wide_vectors():
            return super().update_ppo(rewards)

    def resume_state(self) -> dict[str, Stateful]:
        return super().resume_state() | {"replay": self.replay}
