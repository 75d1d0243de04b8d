"""Proximal policy optimisation (Schulman et al., 2017).

Shapes are written with T steps, N envs, K reward heads and B samples of a minibatch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from magail.base.errors import InputError
from magail.buffers.rollout import RolloutBuffer
from magail.envs.protocol import EnvSpec

from . import schedules
from .config import PPO_OPTIONS, DiscConfig, PPOConfig
from .curriculum import without_pushed_steps
from .learner import Losses, Metrics, Part, mean_metrics
from .networks.critic import Critic
from .networks.mirrored import EvenAndOdd, MirroredTrunk
from .normalizer import moments
from .rollouts import RolloutLearner


def estimate_advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    buffer: RolloutBuffer,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """Generalised advantage estimation (Schulman et al., 2016).

    Args:
        rewards: [T, N, K], as are the values before and after each step, and the result.
        buffer: Says where episodes ended. A time limit bootstraps from the next value and a
            termination does not. Both cut the trace.
    """
    bootstraps = ~buffer.terminated[..., None]
    errors = rewards + gamma * next_values * bootstraps - values
    advantages = torch.where(buffer.valid[..., None], errors, 0.0)

    continues = ~(buffer.terminated | buffer.truncated)[..., None]
    decay = gamma * gae_lambda * continues
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += decay[step] * advantages[step + 1]
    return advantages


def standardise(advantages: Tensor) -> Tensor:
    """Give each head's advantages [B, K] a mean of 0 and a standard deviation of 1."""
    mean, variance, _ = moments(advantages)
    return (advantages - mean) / (variance.sqrt() + 1e-8)


def clipped_surrogate(
    log_prob: Tensor, old_log_prob: Tensor, advantages: Tensor, clip_eps: float
) -> Tensor:
    """PPO's objective, negated to be a loss. It is clipped for each head, and then summed.

    Args:
        log_prob: [B], of the rollout's actions under the policy as it is now.
        old_log_prob: [B], under the policy that took them.
        advantages: [B, K].
    """
    ratio = (log_prob - old_log_prob).exp()[:, None]
    clipped = ratio.clamp(1 - clip_eps, 1 + clip_eps)
    return -torch.minimum(ratio * advantages, clipped * advantages).sum(dim=1).mean()


def value_loss(values: Tensor, returns: Tensor) -> Tensor:
    """The mean squared error of values [B, K], in the critic's normalised units."""
    return torch.nn.functional.mse_loss(values, returns)


@dataclass(frozen=True)
class ActorBatch:
    """What the actor learns from."""

    inputs: Tensor  # [B, inputs], normalised
    legal: Tensor  # [B, choices], the discrete actions that were allowed
    samples: Tensor  # [B, action], as they were drawn
    old_log_prob: Tensor  # [B]
    advantages: Tensor  # [B, K]

    def __getitem__(self, rows: Tensor) -> "ActorBatch":
        return ActorBatch(*(field.index_select(0, rows) for field in vars(self).values()))


class PPO(RolloutLearner):
    """Proximal policy optimisation, on what `rewards` returns: by default the env's rewards.

    Args:
        spec: The env's sizes and units.
        heads: The number of rewards that have a value function and an advantage of their own.
    """

    preset_sections = "ppo"
    options = PPO_OPTIONS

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
        self.optim_critic.decay = self.config.critic_weight_decay

    def make_critic(self, heads: int) -> Critic:
        """The value function, with an output for each of `heads` rewards."""
        columns = self.spec.groups.critic
        privileged = range(columns.start, columns.stop)
        sides = None
        if self.actor.sides:
            sides = EvenAndOdd(self.spec.privileged_mirror)
            blocks = [self.actor.sides, sides]
            trunk: nn.Module = MirroredTrunk(blocks, self.config.hidden, invariant=True)
        else:
            trunk = self.actor.new_trunk(len(privileged))
        return Critic(self.actor.inputs, self.config.hidden, heads, trunk, privileged, sides)

    @classmethod
    def check(cls, spec: EnvSpec, disc: DiscConfig, given: Mapping[str, Any]) -> None:
        if given.get("task_weight") == 0:
            raise InputError("--algo ppo learns from the task alone, so --task-weight cannot be 0.")

    def update(self) -> Metrics:
        """Learn from the rollout in `buffer`, and clear it."""
        rewards, metrics = self.rewards()
        rewards = self.with_penalties(rewards)
        metrics |= self.reward_metrics(rewards, self.advantage_weights())
        metrics |= self.update_ppo(rewards)
        self.buffer.clear()
        return metrics

    def advantage_weights(self) -> Tensor | None:
        """What each head's standardised advantage counts for [T, N, K]. None is 1."""
        return None

    def update_ppo(self, rewards: Tensor) -> Metrics:
        """Train actor and critic on the buffer's rollout and its `rewards` [T, N, K]."""
        config = self.decision_config
        buffer = self.buffer
        actor = self.actor
        valid = buffer.valid.flatten().nonzero()[:, 0]

        def rows(field: Tensor) -> Tensor:
            return field.flatten(0, 1).index_select(0, valid)

        # 1. Advantages and returns, from the critic as it was during the rollout.
        with torch.no_grad():
            actor_inputs = actor.network_input(buffer.obs)
            critic_inputs = self.critic.network_input(actor_inputs, buffer.obs)
            values, next_values = self._values(critic_inputs)

            def gae(rewards: Tensor) -> Tensor:
                return estimate_advantages(
                    rewards, values, next_values, buffer, config.gamma, config.gae_lambda
                )

            advantages = gae(rewards)
            returns = self.critic.rescale(rows(advantages + values))
            if config.excuse_pushes:
                advantages = without_pushed_steps(
                    gae, rewards, values, next_values, buffer, config.gamma
                )
            advantages = standardise(rows(advantages))
            weights = self.advantage_weights()
            if weights is not None:
                advantages *= rows(weights)

            old_params = rows(buffer.distribution)
            samples = rows(buffer.sample)
            old_log_prob = actor.distribution.log_prob(old_params, samples)
            batch = ActorBatch(
                rows(actor_inputs), rows(buffer.legal), samples, old_log_prob, advantages
            )
            critic_inputs = rows(critic_inputs)

        # 2. Epochs of minibatches: the clipped surrogate, and beside it the value loss.
        minibatches = self._minibatches(len(valid))
        metrics = self.train_networks(
            lambda: self._train_actor(batch, minibatches),
            lambda: self._train_critic(critic_inputs, returns, minibatches),
        )

        # 3. How far the policy has moved sets the next learning rate.
        some = minibatches[-len(minibatches) // config.epoch_ppo]
        metrics |= self._policy_metrics(batch[some], old_params[some])
        kl = metrics["Policy/kl"]
        self.optim_actor.lr = schedules.kl_adapted_rate(self.optim_actor.lr, kl, self.steps, config)
        actor.distribution.cap_noise(schedules.log_std_cap(self.steps, config))

        # 4. The input statistics change only now, so that the update's first ratio was 1.
        obs = rows(buffer.obs)
        actor.update_normalizer(obs)
        self.critic.update_normalizer(obs)
        self.finish_update()
        return metrics

    def actor_losses(self, batch: ActorBatch) -> Losses:
        """The weighted terms of the actor's loss. Each is logged as `Loss/NAME`."""
        config = self.config
        distribution = self.actor.distribution
        params = self.actor.params(batch.inputs, batch.legal)
        log_prob = distribution.log_prob(params, batch.samples)
        surrogate = clipped_surrogate(
            log_prob, batch.old_log_prob, batch.advantages, config.clip_eps
        )
        losses = {"surrogate": surrogate}
        losses["bounds"] = config.bounds_coef * distribution.out_of_bounds(params)
        if config.effort_coef and not self.spec.discrete:
            effort = distribution.mode(params).square().sum(dim=1).mean()
            losses["effort"] = config.effort_coef * effort
        if config.entropy_coef:
            losses["entropy"] = -config.entropy_coef * distribution.entropy(params)
        return losses | self.cloning_loss(len(batch.inputs))

    def train_networks(
        self, train_actor: Callable[[], Metrics], train_critic: Callable[[], Metrics]
    ) -> Metrics:
        """Run the two halves of an update, side by side where there are threads for it."""
        actor_metrics, critic_metrics = self.workers.both(train_actor, train_critic)
        return actor_metrics | critic_metrics

    def _train_actor(self, batch: ActorBatch, minibatches: list[Tensor]) -> Metrics:
        logs = []
        for rows in minibatches:
            losses = self.actor_losses(batch[rows])
            logs.append(self.descend_actor(losses))
        return mean_metrics(logs)

    def _train_critic(self, inputs: Tensor, returns: Tensor, minibatches: list[Tensor]) -> Metrics:
        logs = []
        for rows in minibatches:
            values = self.critic.normalized(inputs.index_select(0, rows))
            loss = value_loss(values, returns.index_select(0, rows))
            self.optim_critic.descend(loss)
            logs.append({"Loss/critic": loss.detach()})
        return mean_metrics(logs)

    def _values(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The values [T, N, K] before and after each step."""
        buffer = self.buffer
        values = self.critic(inputs)
        # The value after a step is the next step's, unless the episode or the rollout ends there.
        next_values = values.roll(-1, dims=0)
        last = buffer.terminated | buffer.truncated
        last[-1] = True
        last_obs = buffer.next_obs[last]
        last_inputs = self.critic.network_input(self.actor.network_input(last_obs), last_obs)
        next_values[last] = self.critic(last_inputs)
        return values, next_values

    def _minibatches(self, samples: int) -> list[Tensor]:
        """The rows of each minibatch of each epoch."""
        # Their number does not go by the valid samples, which differ between ranks.
        count = round(self.buffer.valid.numel() / self.config.minibatch_size)
        count = min(max(count, 1), samples)
        minibatches: list[Tensor] = []
        for _ in range(self.config.epoch_ppo):
            order = torch.randperm(samples, generator=self.generator).to(self.device)
            minibatches += order.tensor_split(count)
        return minibatches

    @torch.no_grad()
    def _policy_metrics(self, batch: ActorBatch, old_params: Tensor) -> Metrics:
        distribution = self.actor.distribution
        params = self.actor.params(batch.inputs, batch.legal)
        mean_kl, _, _ = moments(distribution.kl(old_params, params))
        metrics = {
            "Policy/kl": float(mean_kl),
            "Policy/lr": self.optim_actor.lr,
            "Policy/entropy": float(distribution.entropy(old_params)),
        }
        if not self.spec.discrete:
            log_std = old_params[0, self.spec.action_dim :]
            metrics["Policy/std"] = float(log_std.exp().mean())
        return metrics

    def parts(self) -> dict[str, Part]:
        return super().parts() | {"critic": self.critic, "optim_critic": self.optim_critic}
