"""Proximal policy optimisation: the one update that every adversarial method shares."""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any, cast

import torch
from torch import Tensor

from magail.base.errors import InputError, TrainingError
from magail.buffers.rollout import RolloutBuffer
from magail.buffers.transitions import Expert, Transitions
from magail.envs.protocol import BatchedEnv, EnvSpec, Hardening

from . import distributed
from .collector import Collector
from .config import PPO_OPTIONS, DiscConfig, PPOConfig
from .learner import Learner, Metrics, mean_metrics
from .networks.critic import Critic
from .networks.distributions import Gaussian
from .normalizer import moments
from .threads import WorkerPair, wide_vectors
from .warm_start import Rehearsal, WarmStartEnv, rehearse

MIN_LR = 1e-6
REHEARSAL_HALVINGS = 4  # after which the rehearsed actions count for too little to keep


def estimate_advantages(
    rewards: Tensor,  # [T, N, K], as are the values
    values: Tensor,
    next_values: Tensor,
    buffer: RolloutBuffer,
    gamma: float,
    gae_lambda: float,
    excused: Tensor | None = None,
) -> Tensor:
    """GAE. A time limit bootstraps and a fall does not; both cut the trace.

    The `excused` steps [T, N] went by luck. They get no advantage, and pass on only later steps'.
    """
    if excused is not None:
        expected = values - gamma * next_values * ~buffer.terminated[..., None]
        rewards = torch.where(excused[..., None], expected, rewards)
    errors = rewards + gamma * next_values * ~buffer.terminated[..., None] - values
    advantages = torch.where(buffer.valid[..., None], errors, 0.0)
    carry = gamma * gae_lambda * ~(buffer.terminated | buffer.truncated)[..., None]
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += carry[step] * advantages[step + 1]
    return advantages if excused is None else advantages * ~excused[..., None]


def standardised(advantages: Tensor) -> Tensor:
    mean, var, _ = moments(advantages)
    return (advantages - mean) / (var.sqrt() + 1e-8)


def _train(step: Callable[..., Any], batches: list[Tensor], *fields: Tensor) -> Metrics:
    return mean_metrics([step(*(f.index_select(0, batch) for f in fields)) for batch in batches])


class PPO(Learner):
    """Learns from the env's reward, or from `reward_model` in its place.

    `heads` is the number of rewards that have a value function and an advantage of their own.
    """

    preset_sections = "ppo"
    options = PPO_OPTIONS
    uses_env = uses_task_reward = True

    def __init__(
        self,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
        heads: int = 1,
    ) -> None:
        super().__init__(spec, config, device)
        with self.seeded():
            self.critic = self.make_critic(heads).to(self.device)
        self.optim_critic = self.make_optimizer(self.critic.parameters(), self.config.lr_critic)
        self.buffer = RolloutBuffer(self.config.rollout_steps)
        self.collector: Collector | None = None
        self.workers = WorkerPair()
        self.reward_model: Callable[[Transitions], Tensor] | None = None
        self.rehearsal = Rehearsal()

    def make_critic(self, heads: int) -> Critic:
        spec, trunk = self.spec, self.actor.new_trunk(self.spec.privileged_dim)
        privileged = range(spec.state_dim, spec.state_dim + spec.privileged_dim)
        return Critic(self.actor.inputs, self.config.hidden, heads, trunk, privileged)

    @classmethod
    def check(cls, spec: EnvSpec, disc: DiscConfig, given: Mapping[str, Any]) -> None:
        if given.get("task_weight") == 0:
            raise InputError("--algo ppo learns from the task alone, so --task-weight cannot be 0.")

    def attach(self, env: BatchedEnv, starts: Expert | None = None) -> None:
        """Train in `env`. Episodes that start from an expert state take it from `starts`."""
        self.collector = Collector(
            env, self.config, self.generator, starts, self.actor.stack_frames
        )

    @property
    def hold(self) -> int:
        """The env steps that each action of the latest rollout lasted.

        Early in training, a policy that decides less often explores farther and learns sooner.
        The options all go by env steps, and are converted where they are used.
        """
        return self.collector.hold if self.collector else 1

    @property
    def gamma(self) -> float:
        return self.config.gamma**self.hold

    def set_hold(self, steps: int) -> None:
        assert self.collector is not None
        self.collector.set_hold(steps)

    def can_hold(self) -> bool:
        return "hold_actions" in self.options

    def collect(self) -> Metrics:
        """Fill `buffer` with one rollout."""
        if self.collector is None:
            raise RuntimeError("There is no env to collect from: call attach(env) first.")
        config, env, expert = self.config, self.collector.env, self.collector.expert
        holding = self.can_hold() and self.steps < config.hold_until
        hold, due = config.hold_actions if holding else 1, config.rehearse and not self.steps
        if due and expert is not None and hasattr(env, "actions_between"):
            examples = rehearse(self, cast(WarmStartEnv, env), expert, config.rehearse, hold)
            self.rehearsal = examples if config.rehearse_coef else self.rehearsal
            self.collector.restart()
        if hold != self.hold:
            self.set_hold(hold)
        if isinstance(env, Hardening):
            env.disturb(config.push_speed, config.start_noise)
            if 0 < config.refine_from <= self.steps:
                env.refine_physics()
        self.buffer.length = -(-config.rollout_steps // hold)
        metrics = self.collector.collect(self.actor, self.buffer)
        self.steps += self.buffer.valid.numel() * hold * distributed.world_size()
        return metrics

    def iterate(self) -> Metrics:
        return self.collect() | self.update()

    def update(self) -> Metrics:
        rewards, metrics = self.rewards()
        if self.buffer.penalty.any():
            rewards = rewards - self.buffer.penalty[..., None]
        if self.config.fall_penalty and self.hold == 1:
            rewards = rewards - self.config.fall_penalty * self.buffer.terminated[..., None]
        weights, buffer = self.advantage_weights(), self.buffer
        total = (rewards if weights is None else rewards * weights).sum(dim=-1)
        metrics["Reward/rewards"] = float(total[buffer.valid].mean())
        going_on = total[buffer.valid & ~buffer.terminated]
        if buffer.terminated.any() and len(going_on):
            worth = going_on.mean() / (1 - self.gamma)
            metrics["Check/ending_gain"] = float(total[buffer.terminated].mean() - worth)
        with wide_vectors() if self.spec.difference_dim else contextlib.nullcontext():
            metrics |= self.update_ppo(rewards)
        self.buffer.clear()
        return metrics

    @torch.no_grad()
    def task_rewards(self) -> Tensor:
        """The rollout's task rewards, flat [T x N]."""
        if self.reward_model is not None:
            return self.reward_model(self.buffer.transitions())
        rewards = self.buffer.task_reward.sum(dim=-1).flatten()
        if self.uses_task_reward and not (finite := rewards.isfinite()).all():
            raise TrainingError(
                f"Training stopped: the env {self.spec.id} paid a reward of "
                f"{float(rewards[~finite][0])}. Mend its reward, which must be finite."
            )
        return rewards

    def rewards(self) -> tuple[Tensor, Metrics]:
        """The rewards [T, N, 1] that the rollout is learned from."""
        return self.task_rewards().view(*self.buffer.valid.shape, 1), {}

    def advantage_weights(self) -> Tensor | None:
        """What each head's standardised advantage counts for [T, N, K]. None is 1."""
        return None

    def update_ppo(self, rewards: Tensor) -> Metrics:
        """Learn from the buffer and its `rewards` [T, N, K], with a critic head for each of K."""
        config, buffer, actor = self.config, self.buffer, self.actor
        valid = buffer.valid.flatten().nonzero()[:, 0]

        def rows(field: Tensor) -> Tensor:
            return field.flatten(0, 1).index_select(0, valid)

        with torch.no_grad():
            # 1. Advantages and value targets, from the critic as it was during the rollout.
            inputs = actor.network_input(buffer.obs)
            of_values = self.critic.network_input(inputs, buffer.obs)
            values, next_values = self._values(of_values)
            decays = self.gamma, config.gae_lambda**self.hold
            advantages = estimate_advantages(rewards, values, next_values, buffer, *decays)
            targets = self.critic.rescale(rows(advantages + values))
            if config.excuse_pushes:  # the critic still learns what they cost
                advantages = estimate_advantages(
                    rewards, values, next_values, buffer, *decays, buffer.pushed
                )
            inputs, of_values = rows(inputs), rows(of_values)
            advantages = standardised(rows(advantages))
            if (weights := self.advantage_weights()) is not None:
                advantages *= rows(weights)
            samples, old = rows(buffer.sample), rows(buffer.distribution)
            legal = rows(buffer.legal)
            old_log_prob = actor.distribution.log_prob(old, samples)

        # 2. Epochs of minibatches: the clipped surrogate, and beside it the value loss.
        batches = self._minibatches(len(valid))
        of_actor, of_critic = self.workers.both(
            lambda: _train(
                self._step_actor, batches, inputs, legal, samples, old_log_prob, advantages
            ),
            lambda: (
                _train(self._step_critic, batches, of_values, targets)
                | self.overlapped_training(True)
            ),
        )
        metrics = of_actor | of_critic | self.overlapped_training(False)

        # 3. How far the policy moved sets the next learning rate.
        some = batches[-len(batches) // config.epoch_ppo]
        metrics |= self._policy_metrics(old[some], inputs[some], legal[some])
        self._adapt_lr(metrics["Policy/kl"])
        self._cap_std()
        # Only now, so that the update saw the observations as the rollout did.
        actor.update_normalizer(seen := rows(buffer.obs))
        self.critic.update_normalizer(seen)
        self.finish_update()
        return metrics

    def overlapped_training(self, busy: bool) -> Metrics:
        """More work for the critic's thread: called while the actor is `busy`, and again after."""
        return {}

    def _minibatches(self, rows: int) -> list[Tensor]:
        # Their number does not go by the valid rows, which differ between ranks.
        count = min(max(round(self.buffer.valid.numel() / self.config.minibatch_size), 1), rows)
        epochs = range(self.config.epoch_ppo)
        orders = [torch.randperm(rows, generator=self.generator).to(self.device) for _ in epochs]
        return [batch for order in orders for batch in order.tensor_split(count)]

    @torch.no_grad()
    def _policy_metrics(self, old: Tensor, inputs: Tensor, legal: Tensor) -> Metrics:
        distribution = self.actor.distribution
        kl = float(moments(distribution.kl(old, self.actor.params(inputs, legal)))[0])
        metrics = {"Policy/kl": kl, "Policy/lr": self.optim_actor.lr}
        metrics["Policy/entropy"] = float(distribution.entropy(old))
        if not self.spec.discrete:
            metrics["Policy/std"] = float(old[0, self.spec.action_dim :].exp().mean())
        return metrics

    def _values(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The values [T, N, K] before and after each step."""
        buffer, values = self.buffer, self.critic(inputs)
        next_values = values.roll(-1, dims=0)
        last = buffer.terminated | buffer.truncated
        last[-1] = True
        after = buffer.next_obs[last]
        inputs = self.critic.network_input(self.actor.network_input(after), after)
        next_values[last] = self.critic(inputs)
        return values, next_values

    def _step_actor(
        self,
        inputs: Tensor,
        legal: Tensor,
        samples: Tensor,
        old_log_prob: Tensor,
        advantages: Tensor,
    ) -> dict[str, Tensor]:
        config, distribution = self.config, self.actor.distribution
        params = self.actor.params(inputs, legal)
        ratio = (distribution.log_prob(params, samples) - old_log_prob).exp()[:, None]
        clipped = ratio.clamp(1 - config.clip_eps, 1 + config.clip_eps)
        surrogate = -torch.minimum(ratio * advantages, clipped * advantages).sum(dim=1).mean()
        loss = surrogate + config.bounds_coef * distribution.out_of_bounds(params)
        if config.effort_coef and not self.spec.discrete:
            loss = loss + config.effort_coef * distribution.mode(params).square().sum(dim=1).mean()
        if config.entropy_coef:
            loss = loss - config.entropy_coef * distribution.entropy(params)
        if weight := self._rehearsal_weight():
            rows = self.rehearsal.next_rows(-(-len(inputs) // 4))
            loss = loss + weight * self.rehearsal.loss(self.actor, rows)
        self.optim_actor.descend(loss)
        return {"Loss/actor": loss.detach()}

    def _rehearsal_weight(self) -> float:
        halvings = self.steps / self.config.rehearse_half_life
        if halvings > REHEARSAL_HALVINGS:
            self.rehearsal = Rehearsal()
        return self.config.rehearse_coef * 0.5**halvings if len(self.rehearsal.seen) else 0.0

    def _step_critic(self, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        loss = torch.nn.functional.mse_loss(self.critic.normalized(inputs), targets)
        self.optim_critic.descend(loss)
        return {"Loss/critic": loss.detach()}

    def _adapt_lr(self, kl: float) -> None:
        config = self.config
        if not config.kl_target:
            return
        factor = min(max((self.hold * config.kl_target / max(kl, 1e-12)) ** 0.5, 0.5), 1.5)
        highest = max(config.lr_actor_max, config.lr_actor)
        self.optim_actor.lr = min(max(self.optim_actor.lr * factor, MIN_LR), highest)

    @torch.no_grad()
    def _cap_std(self) -> None:
        """A noisy policy must stay cautious, and PPO alone sheds its noise only slowly."""
        config = self.config
        if config.std_half_life and isinstance(self.actor.distribution, Gaussian):
            # By steps taken, not by the share of `--steps`, which a resumed run may raise.
            halvings = min(self.steps / config.std_half_life, 2)
            floor = math.log(config.std_floor) if config.std_floor else -math.inf
            cap = max(config.log_std - halvings * math.log(2), floor)
            self.actor.distribution.log_std.clamp_(max=cap)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"critic": self.critic, "optim_critic": self.optim_critic}

    def progress(self) -> dict[str, Any]:
        rehearsal = {"rehearsal": self.rehearsal} if self.config.rehearse_coef else {}
        return {"collector": self.collector} | rehearsal
