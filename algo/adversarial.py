"""What every method with a discriminator shares: its options, its optimiser and its schedule."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, cast

import torch
from torch import Tensor, nn

from magail.base.errors import InputError
from magail.buffers.replay import ReplayBuffer
from magail.buffers.transitions import Expert, Transitions
from magail.envs.features.heading import remove_heading
from magail.envs.protocol import BatchedEnv, EnvSpec

from . import schedules
from .config import DISC_OPTIONS, DiscConfig
from .discriminator import Scorer
from .learner import OPTIMIZERS, Inputs, Losses, Metrics, Part, StateDict, mean_metrics
from .ppo import PPO
from .rollouts import RolloutLearner

# The options that decide the shape of a network, an optimiser or a buffer.
FIXED_OPTIONS = {
    "absorbing",
    "absorbing_hidden",
    "critic_heads",
    "disc_gru",
    "disc_hidden",
    "disc_optimizer",
    "disc_speed_gain",
    "objective",
    "replay_size",
    "state_only_reward",
}


class Adversarial(RolloutLearner):
    """A method whose reward a discriminator learns.

    Each field of `disc_config` is an attribute too, which may be set.

    Attributes:
        buffer_exp: The expert's data.
        disc: Scores raw rows, the expert's high.
    """

    buffer_exp: Any
    disc_config: DiscConfig
    disc: Any
    # Whether the discriminator may train while the actor does. It is not inherited, as a
    # subclass's features or loss may read the actor.
    disc_ignores_actor: ClassVar[bool] = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.disc_ignores_actor = vars(cls).get("disc_ignores_actor", False)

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
        """Make a network `self.disc`, with an optimiser."""
        config = self.disc_config
        self.disc = disc.to(self.device)
        optimizer = OPTIMIZERS.get(config.disc_optimizer, OPTIMIZERS[self.config.optimizer])
        self.optim_d = optimizer(disc.parameters(), config.lr_disc, config.disc_max_grad_norm)

    @property
    def replay_capacity(self) -> int:
        """The policy's recent steps that are kept: `replay_size`, and at least a rollout."""
        rollout = self.config.num_envs * self.config.rollout_steps
        return max(self.disc_config.replay_size, rollout)

    def make_replay(self, width: int) -> ReplayBuffer:
        """Room for the policy's recent rows, of `width` columns."""
        return ReplayBuffer(self.replay_capacity, width, self.device)

    def state_features(self, state: Tensor) -> Tensor:
        """What the discriminator sees of one state. A steered body must be free to face any way."""
        if not self.spec.turns:
            return state
        return remove_heading(state, self.spec.position_dim)[0]

    def configure(self, **changes: Any) -> None:
        """Change discriminator options from the next step on."""
        fixed = sorted(FIXED_OPTIONS & changes.keys())
        if fixed:
            raise AttributeError(f"{fixed[0]} cannot be changed. Pass it to the constructor.")
        self.disc_config = dataclasses.replace(self.disc_config, **changes)
        self.optim_d.lr = self.disc_config.lr_disc
        self.optim_d.max_norm = self.disc_config.disc_max_grad_norm
        for module in self.disc.modules():
            if isinstance(module, Scorer):
                module.config = self.disc_config

    def attach(self, env: BatchedEnv, starts: Expert | None = None) -> None:
        super().attach(env, self.buffer_exp if starts is None else starts)

    def finish_rollout(self) -> None:
        super().finish_rollout()
        self.observe_rollout()

    @abc.abstractmethod
    def observe_rollout(self) -> None:
        """Keep what the discriminator needs of the rollout in `buffer`."""

    @property
    @abc.abstractmethod
    def has_policy_samples(self) -> bool:
        """Whether `sample_rows` has anything of the policy's to draw from."""

    @abc.abstractmethod
    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        """Raw rows of the policy and of the expert: of the given steps, or else `count` drawn."""

    @abc.abstractmethod
    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Losses]:
        """The loss on raw rows [B, features], which `self.disc(rows)` scores, and what to log."""

    @abc.abstractmethod
    def update_policy(self) -> Metrics:
        """The part of `update` that leaves the discriminator alone."""

    def train_disc(self) -> Metrics:
        """`epoch_disc` steps, each on `batch_size` rows of the policy and of the expert."""
        size = self.disc_config.batch_size
        policy, expert = self.sample_rows(self.disc_config.epoch_disc * size)
        batches = zip(policy.split(size), expert.split(size), strict=True)
        return mean_metrics([self.update_disc(*batch) for batch in batches])

    def update_disc(self, pairs: Tensor, pairs_exp: Tensor) -> Losses:
        """One step on raw rows of the policy and of the expert. Returns what to log."""
        loss, metrics = self.disc_loss(pairs, pairs_exp)
        self.optim_d.descend(loss)
        if "Acc/acc_pi" not in metrics:  # a subclass's loss need not report the accuracies
            with torch.no_grad():
                metrics = metrics | self.score_metrics(self.disc(pairs), self.disc(pairs_exp))
        metrics = metrics | {"Loss/disc": loss}
        return {key: torch.as_tensor(value).detach() for key, value in metrics.items()}

    @property
    def penalty_weight(self) -> float:
        """`disc_grad_penalty`, as its schedule now has it."""
        return schedules.gradient_penalty_weight(self.steps, self.disc_config)

    def score_metrics(self, scores_pi: Tensor, scores_exp: Tensor) -> Losses:
        """The shares of the policy's rows and of the expert's that are told right."""
        self.histograms = {"Logits/policy": scores_pi, "Logits/expert": scores_exp}
        return {
            "Acc/acc_pi": (scores_pi < 0).float().mean(),
            "Acc/acc_exp": (scores_exp > 0).float().mean(),
        }

    def parts(self) -> dict[str, Part]:
        return super().parts() | {"disc": self.disc, "optim_d": self.optim_d}

    def state_dict(self) -> StateDict:
        saved = super().state_dict()
        saved["config"] |= vars(self.disc_config)
        return saved


def _disc_option(name: str) -> property:
    def read(self: Adversarial) -> Any:
        return getattr(self.disc_config, name)

    def write(self: Adversarial, value: Any) -> None:
        self.configure(**{name: value})

    return property(read, write)


for _name in DISC_OPTIONS:
    setattr(Adversarial, _name, _disc_option(_name))


class AdversarialPPO(Adversarial, PPO):
    """Trains the discriminator and then PPO, or with `overlap_disc` both at once."""

    _disc_is_due = False

    def update(self) -> Metrics:
        if self.disc_config.overlap_disc:
            self._disc_is_due = True
            return self.update_policy()
        return self.train_disc() | self.update_policy()

    def update_policy(self) -> Metrics:
        return PPO.update(self)

    def train_networks(
        self, train_actor: Callable[[], Metrics], train_critic: Callable[[], Metrics]
    ) -> Metrics:
        if not self._disc_is_due:
            return super().train_networks(train_actor, train_critic)
        self._disc_is_due = False
        if self.disc_ignores_actor:
            return super().train_networks(train_actor, lambda: train_critic() | self.train_disc())
        return super().train_networks(train_actor, train_critic) | self.train_disc()
