"""MAGAIL: GAIL on state pairs. The other adversarial methods are small changes to this class."""

from typing import Any

import torch
from torch import Tensor

from magail.buffers.replay import ReplayBuffer
from magail.buffers.transitions import Expert, Transitions
from magail.envs.features.heading import remove_heading
from magail.envs.protocol import BatchedEnv, EnvSpec

from .config import DiscConfig, PPOConfig
from .discriminator import GAILDiscrim
from .learner import Metrics, mean_metrics
from .normalizer import Normalizer
from .objectives import accuracies
from .optimizer import Optimizer
from .ppo import PPO


class MAGAIL(PPO):
    """Many simulated agents share one policy and one discriminator, which sees no actions.

    The keywords are the fields of `DiscConfig`. To change the loss, override `disc_loss`.
    """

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
        self.buffer_exp, self._disc_due = buffer_exp, False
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
            self.disc = self.make_disc(width).to(self.device)
        self.optim_d = Optimizer(
            self.disc.parameters(), self.disc_config.lr_disc, self.disc_config.disc_max_grad_norm
        )
        rollout = self.config.num_envs * self.config.rollout_steps
        capacity = max(self.disc_config.replay_size, rollout)
        self.replay = ReplayBuffer(capacity, width + self.disc_config.absorbing, self.device)

    def __getattr__(self, name: str) -> Any:
        """The discriminator's options read as attributes: `self.disc_coef`."""
        if name in DiscConfig.__dataclass_fields__:
            return getattr(self.disc_config, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def normalizer(self) -> Normalizer:
        return self.disc.normalizer

    def attach(self, env: BatchedEnv, starts: Expert | None = None) -> None:
        super().attach(env, self.buffer_exp if starts is None else starts)

    def make_disc(self, width: int) -> GAILDiscrim:
        return GAILDiscrim(width, self.disc_config)

    def features(self, batch: Transitions) -> Tensor:
        """What the discriminator sees of a step. Called for expert and policy alike."""
        return torch.cat([self.seen(batch.state), self.seen(batch.next_state)], dim=-1)

    def seen(self, state: Tensor) -> Tensor:
        """What it sees of one state. A steered body must be free to face any way."""
        return remove_heading(state, self.spec.position_dim)[0] if self.spec.turns else state

    def rows(self, batch: Transitions) -> Tensor:
        """`features`, with a last column that marks the absorbing state if that is on."""
        features = self.features(batch.to(self.device))
        return torch.nn.functional.pad(features, (0, 1)) if self.disc_config.absorbing else features

    def training_rows(self, batch: Transitions) -> Tensor:
        """`rows`, and then one step in the absorbing state for each episode that terminated."""
        return self._with_endings(self.rows(batch), batch.ended)

    def _with_endings(self, rows: Tensor, ended: Tensor) -> Tensor:
        if not self.disc_config.absorbing:
            return rows
        absorbed = rows.new_zeros(int(ended.sum()), rows.shape[1])
        absorbed[:, -1] = 1.0
        return torch.cat([rows, absorbed])

    def collect(self) -> Metrics:
        metrics = super().collect()
        batch, valid = self.buffer.transitions(), self.buffer.valid.flatten()
        self.buffer.rows = self.rows(batch)
        self.replay.add(self._with_endings(self.buffer.rows[valid], batch.ended))
        return metrics

    def sample_policy(self, count: int) -> Tensor:
        return self.replay.sample(count, self.generator)

    def sample_expert(self, count: int) -> Tensor:
        rows = self.training_rows(self.buffer_exp.sample(count, self.generator))
        if len(rows) > count:
            rows = rows[torch.randperm(len(rows), generator=self.generator)[:count]]
        return rows

    def update(self) -> Metrics:
        if not self.disc_config.overlap_disc:
            return self.train_disc() | super().update()
        self._disc_due = True
        return super().update()

    def beside_actor(self, busy: bool) -> Metrics:
        # AIRL's rows need the actor, and so may a user's subclass.
        may_read_actor = self.needs_actions or not type(self).__module__.startswith("magail.")
        if not self._disc_due or (busy and may_read_actor):
            return {}
        self._disc_due = False
        return self.train_disc()

    def train_disc(self) -> Metrics:
        """`epoch_disc` steps, on the replay buffer and the expert."""
        size = self.disc_config.batch_size
        count = self.disc_config.epoch_disc * size
        policy, expert = self.sample_policy(count), self.sample_expert(count)
        batches = zip(policy.split(size), expert.split(size), strict=True)
        return mean_metrics([self.update_disc(*batch) for batch in batches])

    def update_disc(self, pairs: Tensor, pairs_exp: Tensor) -> dict[str, Tensor]:
        """One step on raw rows of the policy and of the expert."""
        self.disc.update_normalizer(torch.cat([pairs, pairs_exp]))
        loss, metrics = self.disc_loss(pairs, pairs_exp)
        self.optim_d.descend(loss)
        if "Acc/acc_pi" not in metrics:  # a subclass's loss need not report these
            with torch.no_grad():
                metrics = metrics | self.score_metrics(self.disc(pairs), self.disc(pairs_exp))
        return {k: torch.as_tensor(v).detach() for k, v in (metrics | {"Loss/disc": loss}).items()}

    @property
    def penalty_weight(self) -> float:
        """`disc_grad_penalty` as it stands.

        A smooth discriminator guides a policy that is far off, but is too blunt to tell a careful
        copy from the expert. So the penalty can shrink as training goes on.
        """
        config = self.disc_config
        halvings = (
            self.steps / config.disc_penalty_half_life if config.disc_penalty_half_life else 0
        )
        least = min(config.disc_penalty_min, config.disc_grad_penalty)
        return max(config.disc_grad_penalty * 0.5**halvings, least)

    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on raw rows [B, features], which `self.disc(rows)` scores, and what to log."""
        config = self.disc_config
        scores_pi = self.disc(policy)
        if config.disc_grad_penalty:
            scores_exp, penalty = self.disc.score_with_penalty(expert)
        else:
            scores_exp, penalty = self.disc(expert), expert.new_zeros(())
        loss = (
            config.disc_coef * self.disc.objective.loss(scores_pi, scores_exp)
            + self.penalty_weight * penalty
            + config.disc_logit_reg * self.disc.get_disc_logit_weights().square().sum()
            + config.disc_weight_decay * torch.cat(self.disc.get_disc_weights()).square().sum()
            + config.disc_score_reg * (scores_pi.square().mean() + scores_exp.square().mean())
        )
        metrics = self.score_metrics(scores_pi.detach(), scores_exp.detach())
        return loss, metrics | {"Loss/grad_penalty": penalty}

    def score_metrics(self, scores_pi: Tensor, scores_exp: Tensor) -> dict[str, Tensor]:
        self.histograms = {"Logits/policy": scores_pi, "Logits/expert": scores_exp}
        return accuracies(scores_pi, scores_exp)

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        batch, valid = self.buffer.transitions(), self.buffer.valid
        ending = self.disc.ending_reward(self.config.gamma)
        metrics = {"Reward/ending": float(ending)} if self.disc_config.absorbing else {}
        rewards, rewards_t, rewards_i = self.disc.calculate_reward(
            self.buffer.rows, self.task_rewards(), bonus=batch.ended * ending, rebalance=True
        )
        metrics["Reward/rewards_t"] = float(rewards_t[valid.flatten()].mean())
        metrics["Reward/rewards_i"] = float(rewards_i[valid.flatten()].mean())
        metrics["Reward/rewards_i_std"] = float(
            (rewards_i - batch.ended * ending)[valid.flatten()].std(correction=0)
        )
        return rewards.view(*valid.shape, 1), metrics

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"disc": self.disc, "optim_d": self.optim_d}

    def progress(self) -> dict[str, Any]:
        return super().progress() | {"replay": self.replay}

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        return saved | {"config": saved["config"] | vars(self.disc_config)}
