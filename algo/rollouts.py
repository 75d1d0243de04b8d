"""What the methods share that learn by acting in an env: rollouts, their stage and their pay."""

import abc
import dataclasses
import math
from collections.abc import Callable

import torch
from torch import Tensor

from magail.base.errors import TrainingError
from magail.buffers.rollout import RolloutBuffer
from magail.buffers.transitions import Expert, Transitions
from magail.envs.protocol import BatchedEnv, EnvSpec, Invertible, Stage

from . import distributed, schedules
from .collector import Collector
from .config import PPOConfig
from .curriculum import per_decision, scheduled_stage
from .learner import Learner, Losses, Metrics, Stateful
from .pretrain.cloner import Cloner, warm_up_together
from .pretrain.cloning import CloningLoss, examples_from_simulator, pretrain

CLONING_SHARE = 0.25  # the cloning examples in a step of the actor, for each of its samples


class RolloutLearner(Learner):
    """A method that collects a rollout into `buffer`, and then learns from it in `update`.

    Attributes:
        reward_model: Pays steps in place of the env, if it is set.
        cloning: The examples that the actor clones, while they still count.
        cloner: Makes those anew for each update, in an env that cannot tell the expert's actions.
    """

    uses_env = True
    uses_task_reward = True

    def __init__(
        self, spec: EnvSpec, config: PPOConfig | None = None, device: torch.device | str = "cpu"
    ) -> None:
        super().__init__(spec, config, device)
        self.buffer = RolloutBuffer(self.config.rollout_steps)
        self.collector: Collector | None = None
        self.reward_model: Callable[[Transitions], Tensor] | None = None
        self.cloning = CloningLoss()
        self.cloner: Cloner | None = None

    def attach(self, env: BatchedEnv, starts: Expert | None = None) -> None:
        """Train in `env`. Episodes that start from an expert state take it from `starts`."""
        self.collector = self.make_collector(env, starts)
        needs_cloner = self.clones and self.spec.acts_on_state and not isinstance(env, Invertible)
        if needs_cloner and starts is not None:
            self.cloner = Cloner(self, starts, self.buffer)

    def make_collector(self, env: BatchedEnv, starts: Expert | None) -> Collector:
        """What steps the env."""
        return Collector(env, self.actor, self.config, self.generator, starts)

    def iterate(self) -> Metrics:
        return self.collect() | self.update()

    @abc.abstractmethod
    def update(self) -> Metrics:
        """Learn from the rollout in `buffer`."""

    # Rollouts

    def collect(self) -> Metrics:
        """Fill `buffer` with one rollout, and return the statistics of the episodes that ended."""
        if self.collector is None:
            raise RuntimeError("There is no env to collect from: call attach(env) first.")
        if self.clones and not self.steps:
            self._pretrain(self.collector)
        self.set_stage(self.stage(self.steps))
        metrics = self.collector.collect(self.actor, self.buffer)
        self.finish_rollout()
        return metrics | self.renew_examples()

    def finish_rollout(self) -> None:
        """Take in the rollout that has just filled `buffer`."""
        self._count_rollout()

    def _count_rollout(self) -> None:
        self.steps += self.buffer.valid.numel() * self.action_repeat * distributed.world_size()

    # The curriculum

    def stage(self, steps: int) -> Stage:
        """The stage of the rollout that begins after that many env steps."""
        return scheduled_stage(steps, self.config, self.may_repeat_actions)

    def set_stage(self, stage: Stage) -> None:
        """Collect the next rollouts in this stage."""
        assert self.collector is not None
        self.collector.set_stage(stage)
        self.buffer.length = self.decision_config.rollout_steps

    @property
    def may_repeat_actions(self) -> bool:
        """Whether the method can learn from actions that last several env steps."""
        return "hold_actions" in self.options

    @property
    def current_stage(self) -> Stage:
        return self.collector.stage if self.collector else Stage()

    @property
    def decision_config(self) -> PPOConfig:
        """`config`, with its discount and its counts converted from env steps to decisions."""
        return per_decision(self.config, self.action_repeat)

    # Rewards

    def rewards(self) -> tuple[Tensor, Metrics]:
        """The rewards [T, N, K] that the rollout is learned from, and what to log of them."""
        return self.task_rewards().view(*self.buffer.valid.shape, 1), {}

    @torch.no_grad()
    def task_rewards(self) -> Tensor:
        """The rollout's task rewards, flat [T x N]."""
        if self.reward_model is not None:
            return self.reward_model(self.buffer.transitions())
        rewards = self.buffer.task_reward.sum(dim=-1).flatten()
        finite = rewards.isfinite()
        if self.uses_task_reward and not finite.all():
            raise TrainingError(
                f"Training stopped: the env {self.spec.id} paid a reward of "
                f"{float(rewards[~finite][0])}. Mend its reward, which must be finite."
            )
        return rewards

    def with_penalties(self, rewards: Tensor) -> Tensor:
        """`rewards` [T, N, K] less the env's penalties and the stage's cost of terminating."""
        buffer = self.buffer
        fall_penalty = self.current_stage.fall_penalty
        if buffer.penalty.any():
            rewards = rewards - buffer.penalty[..., None]
        if fall_penalty:
            rewards = rewards - fall_penalty * buffer.terminated[..., None]
        return rewards

    def reward_metrics(self, rewards: Tensor, weights: Tensor | None = None) -> Metrics:
        """The mean of `rewards` [T, N, K], and how much more terminating pays than going on."""
        buffer = self.buffer
        if weights is not None:
            rewards = rewards * weights
        total = rewards.sum(dim=-1)
        metrics = {"Reward/rewards": float(total[buffer.valid].mean())}
        going_on = total[buffer.valid & ~buffer.terminated]
        if buffer.terminated.any() and len(going_on):
            value = going_on.mean() / (1 - self.decision_config.gamma)
            metrics["Check/ending_gain"] = float(total[buffer.terminated].mean() - value)
        return metrics

    # Behaviour cloning

    @property
    def clones(self) -> bool:
        """Whether `--rehearse` is on, in a method that reads it."""
        return self.config.rehearse > 0 and "rehearse" in self.options

    def _pretrain(self, collector: Collector) -> None:
        def explore() -> None:
            collector.collect(self.actor, self.buffer)
            self._count_rollout()

        if self.cloner is not None:
            self.set_stage(self.stage(0))
            warm_up_together([self.cloner], explore)
        elif collector.starts is not None and isinstance(collector.env, Invertible):
            repeat = self.stage(0).action_repeat
            self.clone(examples_from_simulator(self, collector.env, collector.starts, repeat))
            collector.restart()

    def clone(self, examples: CloningLoss) -> None:
        """Pretrain a blank actor on the examples, and keep them for as long as cloning counts."""
        if self.actor.is_blank:
            pretrain(self, examples)
        if self.config.rehearse_coef:
            self.cloning = examples

    def renew_examples(self) -> Metrics:
        """After a rollout: let the cloner learn from it, and take new examples for the update."""
        cloner = self.cloner
        counts = schedules.cloning_weight(self.steps, self.config) > 0
        if cloner is None or not (counts and cloner.labeller.is_ready):
            return {}
        metrics = cloner.learn()
        count = math.ceil(CLONING_SHARE * self.buffer.valid.numel() * self.config.epoch_ppo)
        self.cloning = dataclasses.replace(cloner.examples(count), used=self.cloning.used)
        return metrics

    def cloning_loss(self, samples: int) -> Losses:
        """The weighted cloning term of an actor's step on that many samples, if there is one."""
        weight = schedules.cloning_weight(self.steps, self.config)
        if not (weight and len(self.cloning)):
            self.cloning = CloningLoss()  # so that checkpoints no longer hold the examples
            return {}
        rows = self.cloning.next_rows(math.ceil(CLONING_SHARE * samples))
        return {"cloning": weight * self.cloning(self.actor, rows)}

    def resume_state(self) -> dict[str, Stateful]:
        state: dict[str, Stateful] = {}
        if self.collector is not None:
            state["collector"] = self.collector
        if self.config.rehearse_coef:
            state["rehearsal"] = self.cloning
            if self.cloner is not None:
                state["rehearsal labeller"] = self.cloner.labeller
        return state
