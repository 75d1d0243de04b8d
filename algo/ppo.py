"""Proximal policy optimisation: the one update that every adversarial method shares."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from magail.buffers.rollout import RolloutBuffer
from magail.buffers.transitions import Expert, Transitions
from magail.envs.protocol import BatchedEnv, EnvSpec

from . import distributed
from .collector import Collector
from .config import PPOConfig
from .learner import Learner, Metrics, mean_metrics
from .networks.critic import Critic
from .networks.distributions import Gaussian
from .normalizer import moments
from .optimizer import Optimizer
from .threads import WorkerPair
from .warm_start import WarmStartEnv, rehearse

MIN_LR = 1e-6


def estimate_advantages(
    rewards: Tensor,  # [T, N, K], as are the values
    values: Tensor,
    next_values: Tensor,
    buffer: RolloutBuffer,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """GAE. A time limit bootstraps and a fall does not; both cut the trace."""
    errors = rewards + gamma * next_values * ~buffer.terminated[..., None] - values
    advantages = torch.where(buffer.valid[..., None], errors, 0.0)
    carry = gamma * gae_lambda * ~(buffer.terminated | buffer.truncated)[..., None]
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += carry[step] * advantages[step + 1]
    return advantages


class PPO(Learner):
    """Learns from the env's reward, or from `reward_model` in its place."""

    def __init__(
        self,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
        heads: int = 1,
    ) -> None:
        super().__init__(spec, config, device)
        with self.seeded():
            trunk = self.actor.new_trunk()
            self.critic = Critic(self.actor.inputs, self.config.hidden, heads, trunk).to(
                self.device
            )
        self.optim_critic = Optimizer(
            self.critic.parameters(), self.config.lr_critic, self.config.max_grad_norm
        )
        self.buffer = RolloutBuffer(self.config.rollout_steps)
        self.collector: Collector | None = None
        self.workers = WorkerPair()
        self.reward_model: Callable[[Transitions], Tensor] | None = None

    def attach(self, env: BatchedEnv, starts: Expert | None = None) -> None:
        """Train in `env`. Episodes that start from an expert state take it from `starts`."""
        self.collector = Collector(
            env, self.config, self.generator, starts, self.actor.stack_frames
        )

    def collect(self) -> Metrics:
        """Fill `buffer` with one rollout."""
        if self.collector is None:
            raise RuntimeError("There is no env to collect from: call attach(env) first.")
        env, expert = self.collector.env, self.collector.expert
        if (
            not self.steps
            and self.config.rehearse
            and expert is not None
            and isinstance(env, WarmStartEnv)
        ):
            rehearse(self, env, expert, self.config.rehearse)
            self.collector.restart()
        metrics = self.collector.collect(self.actor, self.buffer)
        self.steps += self.buffer.valid.numel() * distributed.world_size()
        return metrics

    def iterate(self) -> Metrics:
        return self.collect() | self.update()

    def update(self) -> Metrics:
        rewards, metrics = self.rewards()
        weights, buffer = self.advantage_weights(), self.buffer
        total = (rewards if weights is None else rewards * weights).sum(dim=-1)
        metrics["Reward/rewards"] = float(total[buffer.valid].mean())
        going_on = total[buffer.valid & ~buffer.terminated]
        if buffer.terminated.any() and len(going_on):
            worth = going_on.mean() / (1 - self.config.gamma)
            metrics["Check/ending_gain"] = float(total[buffer.terminated].mean() - worth)
        metrics |= self.update_ppo(rewards)
        self.buffer.clear()
        return metrics

    @torch.no_grad()
    def task_rewards(self) -> Tensor:
        """The rollout's task rewards, flat [T x N]."""
        if self.reward_model is not None:
            return self.reward_model(self.buffer.transitions())
        return self.buffer.task_reward.sum(dim=-1).flatten()

    def rewards(self) -> tuple[Tensor, Metrics]:
        """The rewards [T, N, 1] that the rollout is learned from."""
        return self.task_rewards().view(*self.buffer.valid.shape, 1), {}

    def advantage_weights(self) -> Tensor | None:
        """What each head's standardised advantage counts for [T, N, K]. None is 1."""
        return None

    def update_ppo(self, rewards: Tensor) -> Metrics:
        """Learn from the buffer and its `rewards` [T, N, K], with a critic head for each of K."""
        config, buffer = self.config, self.buffer
        rows = buffer.valid.flatten().nonzero()[:, 0]

        def learnable(field: Tensor) -> Tensor:
            return field.flatten(0, 1).index_select(0, rows)

        with torch.no_grad():
            inputs = self.actor.network_input(buffer.obs)
            values, next_values = self._values(inputs)
            advantages = estimate_advantages(
                rewards, values, next_values, buffer, config.gamma, config.gae_lambda
            )
            targets = self.critic.rescale(learnable(advantages + values))
            inputs, advantages = learnable(inputs), learnable(advantages)
            mean, var, _ = moments(advantages)
            advantages = (advantages - mean) / (var.sqrt() + 1e-8)
            if (weights := self.advantage_weights()) is not None:
                advantages *= learnable(weights)
            samples, old = learnable(buffer.sample), learnable(buffer.distribution)
            old_log_prob = self.actor.distribution.log_prob(old, samples)

        # Not from the valid rows, whose number differs between ranks.
        count = min(max(round(buffer.valid.numel() / config.minibatch_size), 1), len(rows))
        orders = [
            torch.randperm(len(rows), generator=self.generator) for _ in range(config.epoch_ppo)
        ]
        batches = [batch for order in orders for batch in order.to(self.device).tensor_split(count)]

        def train(step: Callable[..., dict[str, Tensor]], *fields: Tensor) -> Metrics:
            return mean_metrics(
                [step(*(f.index_select(0, batch) for f in fields)) for batch in batches]
            )

        of_actor, of_critic = self.workers.both(
            lambda: train(self._step_actor, inputs, samples, old_log_prob, advantages),
            lambda: train(self._step_critic, inputs, targets) | self.beside_actor(busy=True),
        )
        of_critic |= self.beside_actor(busy=False)

        with torch.no_grad():
            some = batches[-count]
            kls = self.actor.distribution.kl(old[some], self.actor.params(inputs[some]))
            kl = float(moments(kls)[0])
            metrics = of_actor | of_critic | {"Policy/kl": kl, "Policy/lr": self.optim_actor.lr}
            metrics["Policy/entropy"] = float(self.actor.distribution.entropy(old))
            if not self.spec.discrete:
                metrics["Policy/std"] = float(old[0, self.spec.action_dim :].exp().mean())
        self._adapt_lr(kl)
        self._cap_std()
        # Only now, so that the update saw the observations as the rollout did.
        self.actor.update_normalizer(learnable(buffer.obs))
        self.finish_update()
        return metrics

    def beside_actor(self, busy: bool) -> Metrics:
        """More work: called in the critic's lane while the actor is `busy`, and again after."""
        return {}

    def _values(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The values [T, N, K] before and after each step."""
        buffer, values = self.buffer, self.critic(inputs)
        next_values = values.roll(-1, dims=0)
        last = buffer.terminated | buffer.truncated
        last[-1] = True
        next_values[last] = self.critic(self.actor.network_input(buffer.next_obs[last]))
        return values, next_values

    def _step_actor(
        self, inputs: Tensor, samples: Tensor, old_log_prob: Tensor, advantages: Tensor
    ) -> dict[str, Tensor]:
        config, distribution = self.config, self.actor.distribution
        params = self.actor.params(inputs)
        ratio = (distribution.log_prob(params, samples) - old_log_prob).exp()[:, None]
        clipped = ratio.clamp(1 - config.clip_eps, 1 + config.clip_eps)
        surrogate = -torch.minimum(ratio * advantages, clipped * advantages).sum(dim=1).mean()
        loss = surrogate + config.bounds_coef * distribution.out_of_bounds(params)
        if config.effort_coef and not self.spec.discrete:
            loss = loss + config.effort_coef * distribution.mode(params).square().sum(dim=1).mean()
        if config.entropy_coef:
            loss = loss - config.entropy_coef * distribution.entropy(params)
        self.optim_actor.descend(loss)
        return {"Loss/actor": loss.detach()}

    def _step_critic(self, inputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        loss = torch.nn.functional.mse_loss(self.critic.normalized(inputs), targets)
        self.optim_critic.descend(loss)
        return {"Loss/critic": loss.detach()}

    def _adapt_lr(self, kl: float) -> None:
        config = self.config
        if not config.kl_target:
            return
        factor = min(max((config.kl_target / max(kl, 1e-12)) ** 0.5, 0.5), 1.5)
        highest = max(config.lr_actor_max, config.lr_actor)
        self.optim_actor.lr = min(max(self.optim_actor.lr * factor, MIN_LR), highest)

    @torch.no_grad()
    def _cap_std(self) -> None:
        """A noisy policy must stay cautious, and PPO alone sheds its noise only slowly."""
        config = self.config
        if config.std_half_life and isinstance(self.actor.distribution, Gaussian):
            # By steps taken, not by the share of `--steps`, which a resumed run may raise.
            halvings = min(self.steps / config.std_half_life, 2)
            self.actor.distribution.log_std.clamp_(max=config.log_std - halvings * math.log(2))

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"critic": self.critic, "optim_critic": self.optim_critic}

    def progress(self) -> dict[str, Any]:
        return {"collector": self.collector}
