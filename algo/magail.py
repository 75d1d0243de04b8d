"""MAGAIL: GAIL on state pairs. The other adversarial methods are small changes to this class."""

from typing import Any

import torch
from torch import Tensor

from magail.buffers.replay import ReplayBuffer
from magail.buffers.transitions import Expert, Transitions
from magail.envs.features.heading import remove_heading
from magail.envs.protocol import EnvSpec

from .adversarial import Adversarial
from .config import DISC_OPTIONS, ICCGAN_OPTIONS, PPO_OPTIONS, DiscConfig, PPOConfig
from .discriminator import GAILDiscrim
from .learner import Metrics
from .normalizer import Normalizer
from .rewards import RewardTerm


class MAGAIL(Adversarial):
    """Many simulated agents share one policy and one discriminator, which sees no actions.

    `buffer_exp` is the expert's data, and the keywords are the fields of `DiscConfig`. To change
    the loss, override `disc_loss`.
    """

    preset_sections = "magail magail-alone"
    options = PPO_OPTIONS | DISC_OPTIONS - {"state_only_reward", *ICCGAN_OPTIONS}
    expert_kind = "steps"
    disc_ignores_actor = True

    def __init__(
        self,
        buffer_exp: Expert,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
        *,
        disc_coef: float = DiscConfig.disc_coef,
        disc_grad_penalty: float = DiscConfig.disc_grad_penalty,
        disc_logit_reg: float = DiscConfig.disc_logit_reg,
        disc_weight_decay: float = DiscConfig.disc_weight_decay,
        lr_disc: float = DiscConfig.lr_disc,
        epoch_disc: int = DiscConfig.epoch_disc,
        batch_size: int = DiscConfig.batch_size,
        use_gail_norm: bool = DiscConfig.use_gail_norm,
        **options: Any,
    ) -> None:
        super().__init__(spec, config, device)
        self.buffer_exp = buffer_exp
        self.disc_config = DiscConfig(
            disc_coef=disc_coef,
            disc_grad_penalty=disc_grad_penalty,
            disc_logit_reg=disc_logit_reg,
            disc_weight_decay=disc_weight_decay,
            lr_disc=lr_disc,
            epoch_disc=epoch_disc,
            batch_size=batch_size,
            use_gail_norm=use_gail_norm,
            **options,
        )
        width = self.features(buffer_exp.sample(1, torch.Generator()).to(self.device)).shape[1]
        with self.seeded():
            self.adopt(self.make_disc(width))
        if self.disc_config.disc_speed_gain != 1 and "disc_speed_gain" in self.options:
            self.disc.gain = 1 + (self.disc_config.disc_speed_gain - 1) * self._speed_columns()
        rollout = self.config.num_envs * self.config.rollout_steps
        capacity = max(self.disc_config.replay_size, rollout)
        self.replay = ReplayBuffer(capacity, width + self.disc_config.absorbing, self.device)
        parts = (self.draw_expert, self.rows, self.disc, self.replay, self.generator)
        self.reward_terms = [RewardTerm("imitation", *parts)]

    def _speed_columns(self) -> Tensor:
        """Which features change with the root's first velocity.

        The gradient penalty lets each column count for little, so a copy may stay a little slow.
        """
        usual = self.buffer_exp.sample(1, torch.Generator()).to(self.device)
        more = torch.arange(self.spec.state_dim, device=self.device) == self.spec.position_dim
        faster = Transitions(usual.state + more, usual.next_state + more, usual.action)
        return (self.features(faster) != self.features(usual))[0].float()

    @property
    def buffer_exp(self) -> Any:
        """The expert's data, with its pairs as far apart as the policy's now are."""
        if self.hold not in self._experts:
            self._experts[self.hold] = self._experts[1].spaced(self.hold)
        return self._experts[self.hold]

    @buffer_exp.setter
    def buffer_exp(self, expert: Any) -> None:
        self._experts = {1: expert}  # by the env steps between a pair's states

    def can_hold(self) -> bool:
        return super().can_hold() and hasattr(self._experts[1], "spaced")

    @property
    def normalizer(self) -> Normalizer:
        return self.disc.normalizer

    def make_disc(self, width: int) -> GAILDiscrim:
        return GAILDiscrim(width, self.disc_config)

    def features(self, batch: Transitions) -> Tensor:
        """What the discriminator sees of a step. Called for expert and policy alike."""
        return torch.cat([*map(self.state_features, (batch.state, batch.next_state))], dim=-1)

    def state_features(self, state: Tensor) -> Tensor:
        """What it sees of one state. A steered body must be free to face any way."""
        return remove_heading(state, self.spec.position_dim)[0] if self.spec.turns else state

    def rows(self, batch: Transitions) -> Tensor:
        """`features`, with a last column that marks the absorbing state if that is on."""
        features = self.features(batch.to(self.device))
        return torch.nn.functional.pad(features, (0, 1)) if self.disc_config.absorbing else features

    def training_rows(self, batch: Transitions) -> Tensor:
        """`rows`, and then one step in the absorbing state for each episode that terminated."""
        return self.reward_terms[0].with_endings(self.rows(batch), batch.ended)

    def draw_expert(self, count: int) -> Transitions:
        return self.buffer_exp.sample(count, self.generator)

    def sample_policy(self, count: int) -> Tensor:
        return self.replay.sample(count, self.generator)

    def sample_expert(self, count: int) -> Tensor:
        return self.reward_terms[0].sample_expert(count)

    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        ours = self.sample_policy(count) if policy is None else self.training_rows(policy)
        return ours, self.sample_expert(count) if expert is None else self.training_rows(expert)

    def update_disc(self, pairs: Tensor, pairs_exp: Tensor) -> dict[str, Tensor]:
        self.disc.update_normalizer(torch.cat([pairs, pairs_exp]))
        return super().update_disc(pairs, pairs_exp)

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        batch, valid = self.buffer.transitions(), self.buffer.valid
        ending = self.disc.ending_reward(self.gamma)
        metrics = {"Reward/ending": float(ending)} if self.disc_config.absorbing else {}
        rewards, rewards_t, rewards_i = self.disc.calculate_reward(
            self.buffer.rows, self.task_rewards(), bonus=batch.ended * ending, rebalance=True
        )
        metrics["Reward/rewards_t"] = float(rewards_t[valid.flatten()].mean())
        metrics["Reward/rewards_i"] = float(rewards_i[valid.flatten()].mean())
        of_steps = (rewards_i - batch.ended * ending)[valid.flatten()]
        metrics["Reward/rewards_i_std"] = float(of_steps.std(correction=0))
        return rewards.view(*valid.shape, 1), metrics

    def progress(self) -> dict[str, Any]:
        return super().progress() | {"replay": self.replay}
