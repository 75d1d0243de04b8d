"""MAGAIL: GAIL (Ho and Ermon, 2016) on state pairs, so that the expert's actions are not needed.

One update trains the discriminator D for `epoch_disc` steps, merges its reward with the env's, and
hands the result to `update_ppo`. D gives a logit, which is high for the expert. The other
adversarial methods are small changes to what is here.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from magail.buffers.transitions import Expert, Spaceable, Transitions
from magail.envs.protocol import EnvSpec, Stage

from . import objectives
from .adversarial import Adversarial, AdversarialPPO
from .config import DISC_OPTIONS, ICCGAN_OPTIONS, PPO_OPTIONS, DiscConfig, PPOConfig
from .discriminator import Discriminator, Scorer
from .learner import Losses, Metrics, Stateful
from .normalizer import Normalizer, moments
from .objectives import Objective

# The discriminator's loss


def cross_entropy(scores_pi: Tensor, scores_exp: Tensor) -> Tensor:
    """The binary cross-entropy of the logits, with the policy labelled 0 and the expert 1."""
    return 0.5 * (softplus(scores_pi).mean() + softplus(-scores_exp).mean())


def gradient_penalty(disc: Discriminator, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The scores of raw rows, and the mean of |dD/dx|^2 at their normalised values x."""
    normalized = disc.normalize(rows).detach().requires_grad_()
    scores = disc.score(normalized)
    (gradient,) = torch.autograd.grad(scores.sum(), normalized, create_graph=True)
    return scores, gradient.square().sum(dim=-1).mean()


def discriminator_loss(
    disc: Scorer, scores_pi: Tensor, scores_exp: Tensor, weighted_penalty: Tensor
) -> Tensor:
    """The classification loss, the gradient penalty, and the three regularisers."""
    config = disc.config
    classification = disc.objective.loss(scores_pi, scores_exp)
    logit_regulariser = disc.get_disc_logit_weights().square().sum()
    weight_decay = torch.cat(disc.get_disc_weights()).square().sum()
    score_regulariser = scores_pi.square().mean() + scores_exp.square().mean()
    return (
        config.disc_coef * classification
        + weighted_penalty
        + config.disc_logit_reg * logit_regulariser
        + config.disc_weight_decay * weight_decay
        + config.disc_score_reg * score_regulariser
    )


# The reward


def imitation_reward(scores: Tensor) -> Tensor:
    """-log(max(1 - sigmoid(D), 1e-4)), without the rounding."""
    return softplus(scores).clamp(max=-math.log(1e-4))


OBJECTIVES = {
    "logistic": Objective(cross_entropy, imitation_reward),
    "logit": Objective(cross_entropy, objectives.logit_reward, signed=True),
    "fairl": Objective(cross_entropy, objectives.forward_kl_reward, signed=True),
    "least-squares": Objective(objectives.least_squares_loss, objectives.least_squares_reward),
    "hinge": Objective(objectives.hinge_loss, objectives.hinge_reward, signed=True),
}


class GAILDiscrim(Discriminator):
    """A discriminator that pays a reward, and merges it with the env's.

    Args:
        inputs: The columns of a row.
        objective: The name of its loss and reward, unless the config names one.
    """

    power: Tensor  # [2], the running mean squares of the task reward and the imitation reward
    BALANCE_DECAY = 0.9  # of those, an update

    def __init__(
        self, inputs: int, config: DiscConfig | None = None, objective: str = "logistic"
    ) -> None:
        super().__init__(inputs, config or DiscConfig())
        self.objective = OBJECTIVES.get(self.config.objective, OBJECTIVES[objective])
        self.register_buffer("power", torch.zeros(2))

    @torch.no_grad()
    def calculate_reward(
        self,
        rows: Tensor,
        task_rewards: Tensor,
        *,
        bonus: Tensor | float = 0.0,
        rebalance: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The merged rewards, the task rewards and the imitation rewards, each [B].

        Args:
            rows: [B, inputs], raw.
            task_rewards: [B], as the env paid them.
            bonus: Joins the imitation reward.
            rebalance: Whether these steps count towards the scale of the two rewards.
        """
        config = self.config
        rewards_i = self.objective.reward(self(rows))
        rewards_t = task_rewards.reshape(rewards_i.shape)
        if not config.task_weight:  # not a product with 0, which a NaN would get through
            rewards_t = torch.zeros_like(rewards_i)
        elif config.balance_rewards:
            rewards_t = self._balanced(rewards_t, rewards_i, rebalance)
        rewards_i = rewards_i + bonus
        return self.merge(rewards_t, rewards_i), rewards_t, rewards_i

    def merge(self, rewards_t: Tensor | float, rewards_i: Tensor) -> Tensor:
        """The weighted sum of task rewards, which are already balanced, and imitation rewards."""
        return self.config.task_weight * rewards_t + self.config.imitation_weight * rewards_i

    def _balanced(self, rewards_t: Tensor, rewards_i: Tensor, rebalance: bool) -> Tensor:
        """The task rewards at the imitation rewards' size, so that neither swamps the other."""
        if rebalance:
            power, _, _ = moments(torch.stack([rewards_t, rewards_i], dim=-1).square())
            self.power.lerp_(power, 1 - self.BALANCE_DECAY)
        task_power, imitation_power = self.power
        ratio = torch.where(task_power > 0, imitation_power / task_power, 1)
        return rewards_t * ratio.sqrt()

    @torch.no_grad()
    def ending_rewards(self, rows: Tensor, terminated: Tensor, gamma: float) -> Tensor:
        """What each of those steps earns by terminating [B]: its absorbing state's pay for ever.

        So a crash is worth little, and an ending like the expert's as much as going on like it.
        """
        earned = rows.new_zeros(len(rows))
        if self.absorbing is not None:
            scores = self.absorbing_score(self.normalize(rows[terminated])[:, :-1])
            earned[terminated] = self.objective.reward(scores) * gamma / (1 - gamma)
        return earned


def reward_parts(rewards_t: Tensor, rewards_i: Tensor) -> Metrics:
    """What is logged of the two rewards [B]."""
    return {
        "Reward/rewards_t": float(rewards_t.mean()),
        "Reward/rewards_i": float(rewards_i.mean()),
        "Reward/rewards_i_std": float(rewards_i.std(correction=0)),
    }


# The method


class StepImitation(Adversarial):
    """What MAGAIL and DAC share: a discriminator of single steps, and what it sees of them."""

    expert_kind = "steps"
    disc: GAILDiscrim

    def make_disc(self, width: int) -> GAILDiscrim:
        """The discriminator, for rows of `width` features."""
        return GAILDiscrim(width, self.disc_config)

    def features(self, batch: Transitions) -> Tensor:
        """What the discriminator sees of steps, the expert's and the policy's alike: (s, s')."""
        state = self.state_features(batch.state)
        next_state = self.state_features(batch.next_state)
        return torch.cat([state, next_state], dim=-1)

    def rows(self, batch: Transitions) -> Tensor:
        """`features`, with a last column that marks the absorbing state if that is on."""
        return self.disc.unmarked(self.features(batch.to(self.device)))

    def _rows_with_endings(self, batch: Transitions) -> Tensor:
        return self.disc.with_endings(self.rows(batch), batch.ended.to(self.device))

    def _some_of(self, rows: Tensor, count: int) -> Tensor:
        """`count` of the rows, drawn at random if there are more."""
        if len(rows) <= count:
            return rows
        return rows[torch.randperm(len(rows), generator=self.generator)[:count]]


class MAGAIL(StepImitation, AdversarialPPO):
    """Adversarial imitation from states alone: the discriminator sees a state and the next one.

    Many simulated agents share one policy and one discriminator.

    Args:
        buffer_exp: The expert's data.
        spec: The env's sizes and units.
        options: Any other fields of `DiscConfig`.
    """

    preset_sections = "magail magail-alone"
    options = PPO_OPTIONS | DISC_OPTIONS - {"state_only_reward", *ICCGAN_OPTIONS}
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
        example = buffer_exp.sample(1, torch.Generator()).to(self.device)
        width = self.features(example).shape[1]
        with self.seeded():
            self.adopt(self.make_disc(width))
        if self.disc_config.disc_speed_gain != 1 and "disc_speed_gain" in self.options:
            self.disc.gain = self._speed_gain(example)
        self.replay = self.make_replay(self.rows(example).shape[1])

    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Losses]:
        """The discriminator's loss on raw rows [B, features] of each side, and what to log."""
        scores_pi = self.disc(policy)
        if self.disc_config.disc_grad_penalty:
            scores_exp, penalty = gradient_penalty(self.disc, expert)
        else:
            scores_exp = self.disc(expert)
            penalty = expert.new_zeros(())
        loss = discriminator_loss(self.disc, scores_pi, scores_exp, self.penalty_weight * penalty)
        metrics = self.score_metrics(scores_pi.detach(), scores_exp.detach())
        return loss, metrics | {"Loss/grad_penalty": penalty}

    def update_disc(self, pairs: Tensor, pairs_exp: Tensor) -> Losses:
        """One step of the discriminator, on raw rows of the policy and of the expert."""
        self.disc.update_normalizer(torch.cat([pairs, pairs_exp]))
        return super().update_disc(pairs, pairs_exp)

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        """The merged rewards [T, N, 1] that `update_ppo` learns from, and what to log."""
        buffer = self.buffer
        terminated = buffer.terminated.flatten()
        bonus = self.disc.ending_rewards(buffer.rows, terminated, self.decision_config.gamma)
        rewards, rewards_t, rewards_i = self.disc.calculate_reward(
            buffer.rows, self.task_rewards(), bonus=bonus, rebalance=True
        )
        valid = buffer.valid.flatten()
        metrics = reward_parts(rewards_t[valid], rewards_i[valid])
        if self.disc_config.absorbing:
            metrics["Reward/rewards_i_std"] = float((rewards_i - bonus)[valid].std(correction=0))
            if terminated.any():
                metrics["Reward/ending"] = float(bonus[terminated].mean())
        return rewards.view(*buffer.valid.shape, 1), metrics

    # The rows that the discriminator learns from

    @property
    def normalizer(self) -> Normalizer:
        """The running statistics of the discriminator's input."""
        return self.disc.normalizer

    def observe_rollout(self) -> None:
        batch = self.buffer.transitions()
        self.buffer.rows = self.rows(batch)
        valid = self.buffer.valid.flatten()
        self.replay.add(self.disc.with_endings(self.buffer.rows[valid], batch.ended[valid]))

    def sample_policy(self, count: int) -> Tensor:
        """That many raw rows of the policy's recent steps."""
        return self.replay.sample(count, self.generator)

    def sample_expert(self, count: int) -> Tensor:
        """That many raw rows of the expert's steps."""
        rows = self._rows_with_endings(self.buffer_exp.sample(count, self.generator))
        return self._some_of(rows, count)

    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        rows_pi = self.sample_policy(count) if policy is None else self._rows_with_endings(policy)
        rows_exp = self.sample_expert(count) if expert is None else self._rows_with_endings(expert)
        return rows_pi, rows_exp

    def _speed_gain(self, example: Transitions) -> Tensor:
        """`disc_speed_gain` for the features that change with the root's first velocity, else 1.

        The gradient penalty lets each column count for little, so a copy may stay a little slow.
        """
        more = torch.arange(self.spec.state_dim, device=self.device) == self.spec.position_dim
        faster = Transitions(example.state + more, example.next_state + more, example.action)
        changes = (self.features(faster) != self.features(example))[0].float()
        return 1 + (self.disc_config.disc_speed_gain - 1) * changes

    @property
    def has_policy_samples(self) -> bool:
        return len(self.replay) > 0

    def resume_state(self) -> dict[str, Stateful]:
        return super().resume_state() | {"replay": self.replay}

    # Under action repeat, the expert's pairs must be as far apart as the policy's

    @property
    def buffer_exp(self) -> Any:
        """The expert's data, with its pairs as far apart as the policy's now are."""
        if self.action_repeat not in self._spaced_experts:
            spaced = self._spaced_experts[1].spaced(self.action_repeat)
            self._spaced_experts[self.action_repeat] = spaced
        return self._spaced_experts[self.action_repeat]

    @buffer_exp.setter
    def buffer_exp(self, expert: Any) -> None:
        self._spaced_experts = {1: expert}

    @property
    def may_repeat_actions(self) -> bool:
        return super().may_repeat_actions and isinstance(self._spaced_experts[1], Spaceable)

    def set_stage(self, stage: Stage) -> None:
        if stage.action_repeat != self.action_repeat:
            self.replay.clear()
        super().set_stage(stage)
