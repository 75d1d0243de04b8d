"""What every method with discriminators shares: their options, their loss and their schedule."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from magail.base.errors import InputError
from magail.buffers.transitions import Expert, Transitions
from magail.envs.protocol import BatchedEnv, EnvSpec

from .config import DISC_OPTIONS, DiscConfig
from .learner import OPTIMIZERS, Inputs, Metrics, mean_metrics
from .objectives import accuracies
from .ppo import PPO
from .rewards import RewardTerm

# The options that decide the shape of a network, an optimiser or a buffer.
FIXED = {"absorbing", "critic_heads", "disc_gru", "disc_hidden", "replay_size", "state_only_reward"}
FIXED |= {"disc_optimizer", "objective", "disc_speed_gain"}


class Adversarial(PPO):
    """PPO on `reward_terms`. Each field of `disc_config` is an attribute too, which may be set."""

    buffer_exp: Any
    disc_config: DiscConfig
    disc: Any  # scores raw rows, the expert high
    reward_terms: list[RewardTerm]
    # Whether the discriminator may train while the actor does. It is not inherited, as a
    # subclass's features or loss may read the actor.
    disc_ignores_actor = False
    _disc_due = False

    @classmethod
    def build(cls, inputs: Inputs, **more: Any) -> Self:
        options = vars(inputs.disc_config) | more
        return cast(Any, cls)(inputs.expert, inputs.spec, inputs.config, inputs.device, **options)

    @classmethod
    def check(cls, spec: EnvSpec, disc: DiscConfig, given: Mapping[str, Any]) -> None:
        if not (disc.task_weight or disc.imitation_weight):
            raise InputError("--task-weight and --imitation-weight are both 0. Raise one of them.")

    @property
    def uses_task_reward(self) -> bool:  # type: ignore[override]
        return bool(self.disc_config.task_weight)

    def adopt(self, disc: nn.Module) -> None:
        """Make it `self.disc`, with an optimiser."""
        config, self.disc = self.disc_config, disc.to(self.device)
        kind = OPTIMIZERS.get(config.disc_optimizer, OPTIMIZERS[self.config.optimizer])
        self.optim_d = kind(disc.parameters(), config.lr_disc, config.disc_max_grad_norm)

    def configure(self, **changes: Any) -> None:
        """Change discriminator options from the next step on."""
        if fixed := sorted(FIXED & changes.keys()):
            raise AttributeError(f"{fixed[0]} cannot be changed. Pass it to the constructor.")
        self.disc_config = config = dataclasses.replace(self.disc_config, **changes)
        self.optim_d.lr, self.optim_d.max_norm = config.lr_disc, config.disc_max_grad_norm
        for term in self.reward_terms:
            term.disc.config = config

    def attach(self, env: BatchedEnv, starts: Expert | None = None) -> None:
        super().attach(env, self.buffer_exp if starts is None else starts)

    def set_hold(self, steps: int) -> None:
        super().set_hold(steps)
        for term in self.reward_terms:
            term.replay.added = 0  # its pairs are another time apart than those to come

    def collect(self) -> Metrics:
        metrics = super().collect()
        for term in self.reward_terms:
            term.observe(self.buffer)
        return metrics

    def update(self) -> Metrics:
        if not self.disc_config.overlap_disc:
            return self.train_disc() | self.update_policy()
        self._disc_due = True
        return self.update_policy()

    def update_policy(self) -> Metrics:
        """The part of `update` that is PPO's."""
        return super().update()

    def overlapped_training(self, busy: bool) -> Metrics:
        if not self._disc_due or (busy and not vars(type(self)).get("disc_ignores_actor")):
            return {}
        self._disc_due = False
        return self.train_disc()

    @abc.abstractmethod
    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        """Raw rows of the policy and of the expert: of the given steps, or else `count` drawn."""

    def train_disc(self) -> Metrics:
        """`epoch_disc` steps, each on `batch_size` rows of the policy and of the expert."""
        size = self.disc_config.batch_size
        policy, expert = self.sample_rows(self.disc_config.epoch_disc * size)
        batches = zip(policy.split(size), expert.split(size), strict=True)
        return mean_metrics([self.update_disc(*batch) for batch in batches])

    def update_disc(self, pairs: Tensor, pairs_exp: Tensor) -> dict[str, Tensor]:
        """One step on raw rows of the policy and of the expert."""
        loss, metrics = self.disc_loss(pairs, pairs_exp)
        self.optim_d.descend(loss)
        if "Acc/acc_pi" not in metrics:  # a subclass's loss need not report these
            with torch.no_grad():
                metrics = metrics | self.score_metrics(self.disc(pairs), self.disc(pairs_exp))
        return {k: torch.as_tensor(v).detach() for k, v in (metrics | {"Loss/disc": loss}).items()}

    def by_term(self, rows: Tensor) -> list[Tensor]:
        """Each reward term's columns."""
        return [rows]

    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on raw rows [B, features], which `self.disc(rows)` scores, and what to log."""
        each = zip(self.reward_terms, self.by_term(policy), self.by_term(expert), strict=True)
        results = [term.loss(ours, theirs, self.penalty_weight) for term, ours, theirs in each]
        losses, scores_pi, scores_exp, penalties = zip(*results, strict=True)
        metrics = self.score_metrics(torch.cat(scores_pi, dim=-1), torch.cat(scores_exp, dim=-1))
        metrics["Loss/grad_penalty"] = torch.stack(penalties).sum()
        return torch.stack(losses).sum(), metrics

    @property
    def penalty_weight(self) -> float:
        """`disc_grad_penalty` as it stands.

        A smooth discriminator guides a policy that is far off, but is too blunt to tell a careful
        copy from the expert. So the penalty can shrink as training goes on.
        """
        config, half_life = self.disc_config, self.disc_config.disc_penalty_half_life
        shrunk = config.disc_grad_penalty * 0.5 ** (self.steps / half_life if half_life else 0)
        return max(shrunk, min(config.disc_penalty_min, config.disc_grad_penalty))

    def score_metrics(self, scores_pi: Tensor, scores_exp: Tensor) -> dict[str, Tensor]:
        self.histograms = {"Logits/policy": scores_pi, "Logits/expert": scores_exp}
        return accuracies(scores_pi, scores_exp)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"disc": self.disc, "optim_d": self.optim_d}

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        return saved | {"config": saved["config"] | vars(self.disc_config)}


def _option(name: str) -> property:
    return property(
        lambda self: getattr(self.disc_config, name), lambda self, to: self.configure(**{name: to})
    )


for _name in DISC_OPTIONS:
    setattr(Adversarial, _name, _option(_name))
