"""DAC (Kostrikov et al., 2019): adversarial imitation that learns again and again from old steps.

The discriminator and its reward are MAGAIL's. The reward of a remembered step is computed when it
is drawn, and a deterministic actor climbs a critic of those rewards, as in TD3 (Fujimoto et al.,
2018). The actor also clones the expert. Where the data has no actions, an inverse dynamics model of
the agent's own steps supplies them.

Shapes are written with B samples of a minibatch.
"""

import copy
import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from magail.buffers.transitions import Expert, Transitions
from magail.envs.protocol import EnvSpec

from .adversarial import Adversarial
from .config import DISC_OPTIONS, ICCGAN_OPTIONS, OFF_POLICY_OPTIONS, DiscConfig, PPOConfig
from .learner import Losses, Metrics, Part, Stateful, mean_metrics
from .magail import GAILDiscrim, discriminator_loss, gradient_penalty, reward_parts
from .networks.q_function import QFunction
from .normalizer import Normalizer
from .pretrain.fit import LEARNING_RATE
from .pretrain.inverse_dynamics import InverseDynamics
from .step_memory import StepMemory

WARMUP_STEPS = 3000  # of nearly random actions, before the actor first learns
WARMUP_LOG_STD = -0.2
WARMUP_UPDATES = 300  # of the inverse model, and then of cloning alone
EXPERT_SHARE = 4  # expert states for each of those steps, in the input statistics

RETURN_STEPS = 3  # rewards that a critic's target adds up before it bootstraps
TARGET_RATE = 0.02  # at which the target critic follows the critic
TARGET_NOISE = 0.1  # on the action that is bootstrapped from, for actions scaled to [-1, 1]
ACTOR_DELAY = 2  # steps of the critic for each of the actor and of the inverse model
# The weights of the critic's normalised gradient, against cloning's weight of 1.
CONTINUOUS_VALUE_WEIGHT = 1.0
DISCRETE_VALUE_WEIGHT = 0.3
CLONING_INPUT_NOISE = 0.05  # in standard deviations
LABEL_SMOOTHING = 0.1  # the share of uniform choices in a cloned action, which keeps it exploring

DISC_WINDOW = 50_000  # the newest steps, which the discriminator takes to be the policy's
INVERSE_WINDOW = 5_000  # the newest steps, from which half of the inverse model's batch comes
ENDING_SHARE = 0.5  # of the discount's horizon: the steps that an ending counts for
OVERSAMPLING = 4  # expert steps that are drawn for each one that is used, to find its endings

SETTINGS: dict[str, Any] = {
    "steps": 500_000,
    "patience": 200_000,
    "num_envs": 16,
    "rollout_steps": 32,
    "episode_steps": 0,
    "hidden": (128, 128),
    "optimizer": "soap",
    "minibatch_size": 256,
    "gamma": 0.98,
    "log_std": -1.2,
    "lr_actor": 5e-4,
    "bounds_coef": 1.0,
    "max_grad_norm": 0.0,
    "policy_average": 0.9,
    "replay_size": 200_000,
    "disc_optimizer": "adam",
    "disc_hidden": (128, 64),
    "disc_coef": 2.0,
    "disc_grad_penalty": 0.3,
    "disc_logit_reg": 0.0,
    "disc_weight_decay": 0.0,
    "lr_disc": 1e-3,
    "epoch_disc": 16,
    "batch_size": 256,
    "eval_every": 20_000,
    "eval_episodes": 4,
    "confirm_episodes": 6,
}


@dataclass(frozen=True)
class CriticBatch:
    """Remembered steps, with the rewards that followed them."""

    inputs: Tensor  # [B, inputs], normalised
    legal: Tensor  # [B, choices]
    action: Tensor  # [B, action features]
    returns: Tensor  # [B], the discounted sum of up to `RETURN_STEPS` rewards
    discounts: Tensor  # [B], of the value after those; 0 past a termination
    next_inputs: Tensor  # [B, inputs]
    next_legal: Tensor  # [B, choices]
    noise: Tensor  # [B, action features], standard normal

    def split(self, size: int) -> list["CriticBatch"]:
        """Its minibatches."""
        parts = [field.split(size) for field in vars(self).values()]
        return [CriticBatch(*fields) for fields in zip(*parts, strict=True)]


class DAC(Adversarial):
    """Off-policy adversarial imitation, from states alone or with actions.

    Args:
        buffer_exp: The expert's data.
        spec: The env's sizes and units.
        options: The fields of `DiscConfig`.
    """

    preset_sections = "dac"
    defaults = SETTINGS
    options = frozenset(
        {"seed", "num_envs", "rollout_steps", "episode_steps", "expert_start_prob", "gamma"}
        | {"hidden", "log_std", "policy_average", "optimizer", "minibatch_size"}
        | {"lr_actor", "lr_critic", "bounds_coef", "max_grad_norm", "method_options"}
        | {"refine_from", "push_speed", "start_noise", "fall_penalty"}
        | DISC_OPTIONS - {"absorbing", "overlap_disc", "state_only_reward", "disc_speed_gain"}
        | OFF_POLICY_OPTIONS
    ) - set(ICCGAN_OPTIONS)
    expert_kind = "steps"
    takes_actions = True
    acts_on_expert_states = True
    disc_ignores_actor = True
    disc: GAILDiscrim

    def __init__(
        self,
        buffer_exp: Expert,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
        **options: Any,
    ) -> None:
        super().__init__(spec, config, device)
        self.buffer_exp = buffer_exp
        self.disc_config = dataclasses.replace(DiscConfig(**options), absorbing=False)
        example = buffer_exp.sample(1, torch.Generator()).to(self.device)
        self.infers_actions = example.action is None
        action_size = self.actor.distribution.size
        with self.seeded():
            self.critic = self.make_critic(1).to(self.device)
            self.inverse = InverseDynamics(spec.state_dim, action_size).to(self.device)
            self.adopt(self.make_disc(self.rows(example).shape[1]))
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.optim_critic = self.make_optimizer(self.critic.parameters(), self.config.lr_critic)
        self.optim_inverse = self.make_optimizer(self.inverse.parameters(), LEARNING_RATE)
        self.memory = StepMemory(self.replay_capacity, self.config.num_envs, self.device)
        self.actor.distribution.requires_grad_(False)
        self.actor.distribution.set_noise(WARMUP_LOG_STD)

    def make_critic(self, heads: int) -> QFunction:
        """The action-value function. It has one head."""
        action_size = self.actor.distribution.size
        return QFunction(self.actor.inputs, action_size, self.config.hidden, self.spec.discrete)

    def make_disc(self, width: int) -> GAILDiscrim:
        """The discriminator, for rows of `width` columns."""
        disc = GAILDiscrim(width, self.disc_config)
        disc.normalizer = Normalizer(width - 1)  # the mark of a termination stays 0 or 1
        return disc

    # The discriminator

    def features(self, batch: Transitions) -> Tensor:
        """What the discriminator sees of steps, the expert's and the policy's alike: (s, s')."""
        state = self.state_features(batch.state)
        next_state = self.state_features(batch.next_state)
        return torch.cat([state, next_state], dim=-1)

    def rows(self, batch: Transitions) -> Tensor:
        """`features`, and a last column that marks a termination.

        An ending is so judged by where it happens, and a landing is told from a crash.
        """
        batch = batch.to(self.device)
        return torch.cat([self.features(batch), batch.ended[:, None]], dim=-1)

    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Losses]:
        """MAGAIL's loss, with the gradient penalty between the policy's rows and the expert's."""
        scores = self.disc(torch.cat([policy, expert]))
        scores_pi, scores_exp = scores.split([len(policy), len(expert)])
        pairs = min(len(policy), len(expert))
        shares = torch.rand(pairs, 1, generator=self.generator).to(self.device)
        blends = policy[:pairs].lerp(expert[:pairs], shares)
        _, penalty = gradient_penalty(self.disc, blends)
        loss = discriminator_loss(self.disc, scores_pi, scores_exp, self.penalty_weight * penalty)
        metrics = self.score_metrics(scores_pi.detach(), scores_exp.detach())
        return loss, metrics | {"Loss/grad_penalty": penalty}

    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        if policy is None:
            recent = self.memory.recent(DISC_WINDOW)
            chosen = self._favouring_endings(self.memory["terminated"][recent], count)
            policy = self.memory.transitions(recent[chosen])
        if expert is None:
            drawn = self.buffer_exp.sample(OVERSAMPLING * count, self.generator)
            expert = drawn[self._favouring_endings(drawn.ended, count)]
        rows_pi = self.rows(policy)
        rows_exp = self.rows(expert)
        self.disc.update_normalizer(torch.cat([rows_pi, rows_exp]))
        return rows_pi, rows_exp

    def _favouring_endings(self, terminated: Tensor, count: int) -> Tensor:
        """That many indices. An ending is paid for many steps, and so is drawn as often."""
        weights = 1 + terminated.cpu() * ENDING_SHARE / (1 - self.config.gamma)
        return torch.multinomial(weights, count, replacement=True, generator=self.generator)

    # The reward

    @torch.no_grad()
    def remembered_rewards(self, rows: Tensor) -> tuple[Tensor, Metrics]:
        """What the discriminator now pays for those rows of the memory, and what to log."""
        steps = self.memory.transitions(rows)
        rewards, rewards_t, rewards_i = self.disc.calculate_reward(
            self.rows(steps), self.memory["task_reward"][rows], rebalance=True
        )
        # An ending is paid as if its step were repeated for ever. So a crash is worth little, and
        # an ending like the expert's as much as going on like the expert.
        repeats = steps.ended * self.config.gamma / (1 - self.config.gamma)
        rewards = rewards + self.disc_config.imitation_weight * rewards_i * repeats
        rewards = rewards - self.memory["penalty"][rows]
        metrics = reward_parts(rewards_t, rewards_i)
        metrics["Reward/rewards"] = float(rewards.mean())
        return rewards, metrics

    # The critic and the actor

    def critic_loss(self, batch: CriticBatch) -> Tensor:
        """The squared error from the n-step return and the target critic's value after it."""
        distribution = self.actor.distribution
        with torch.no_grad():
            next_action = distribution.mode(self.actor.params(batch.next_inputs, batch.next_legal))
            if not self.spec.discrete:
                next_action = next_action + TARGET_NOISE * batch.noise
            next_features = distribution.features(distribution.to_env(next_action))
            next_values = self.target_critic(batch.next_inputs, next_features)
            targets = batch.returns + batch.discounts * next_values
        return torch.nn.functional.mse_loss(self.critic(batch.inputs, batch.action), targets)

    def actor_losses(self, batch: CriticBatch, expert_inputs: Tensor, labels: Tensor) -> Losses:
        """The weighted terms of the actor's loss. Each is logged as `Loss/NAME`."""
        distribution = self.actor.distribution
        params = self.actor.params(batch.inputs, batch.legal)
        action = distribution.expected_features(params)
        executed = distribution.features(distribution.to_env(distribution.mode(params.detach())))
        gradient = self.critic.scaled_action_gradient(batch.inputs, executed)
        weight = DISCRETE_VALUE_WEIGHT if self.spec.discrete else CONTINUOUS_VALUE_WEIGHT
        beyond_bounds = distribution.out_of_bounds(params) / distribution.size
        return {
            "value": -weight * (action * gradient).mean(),
            "bounds": self.config.bounds_coef * beyond_bounds,
            "cloning": distribution.regression_loss(self.actor.params(expert_inputs), labels),
        }

    # One update

    def update(self) -> Metrics:
        """Take `replay_ratio` samples from the memory for each new step, and learn from them."""
        return self._update(with_disc=True)

    def update_policy(self) -> Metrics:
        return self._update(with_disc=False)

    def _update(self, with_disc: bool) -> Metrics:
        self.buffer.clear()
        if not self.is_warm and self.steps < WARMUP_STEPS:
            return self.train_disc() if with_disc else {}
        if not self.is_warm:
            self._warm_up()

        # Everything is drawn first, so that the two halves share nothing while they learn.
        size = self.config.minibatch_size
        count = math.ceil(self.config.replay_ratio * self.buffer.valid.numel() / size)
        actor_steps = math.ceil(count / ACTOR_DELAY)
        batch, metrics = self._draw_critic_batch(count * size)
        expert_inputs, labels = self._draw_examples(actor_steps * size)
        examples = list(zip(expert_inputs.split(size), labels.split(size), strict=True))

        def train_policy() -> Metrics:
            return self._train_critic_and_actor(batch.split(size), examples)

        def train_models() -> Metrics:
            return self._train_inverse(actor_steps) | (self.train_disc() if with_disc else {})

        if self.disc_ignores_actor:
            of_policy, of_models = self.workers.both(train_policy, train_models)
        else:
            of_policy = train_policy()
            of_models = train_models()
        self.finish_update()
        return metrics | of_policy | of_models

    def _train_critic_and_actor(
        self, batches: list[CriticBatch], examples: list[tuple[Tensor, Tensor]]
    ) -> Metrics:
        target_weights: list[Tensor] = list(self.target_critic.parameters())
        weights: list[Tensor] = list(self.critic.parameters())
        logs = []
        for index, batch in enumerate(batches):
            loss = self.critic_loss(batch)
            self.optim_critic.descend(loss)
            logs.append({"Loss/critic": loss.detach()})
            with torch.no_grad():
                torch._foreach_lerp_(target_weights, weights, TARGET_RATE)
            if index % ACTOR_DELAY == 0:
                losses = self.actor_losses(batch, *examples[index // ACTOR_DELAY])
                logs.append(self.descend_actor(losses))
        return mean_metrics(logs)

    @torch.no_grad()
    def _draw_critic_batch(self, count: int) -> tuple[CriticBatch, Metrics]:
        memory = self.memory
        chains = memory.chains(memory.sample(count, self.generator), RETURN_STEPS)
        first = chains.rows[0]
        last = chains.rows[-1]
        rewards, metrics = self.remembered_rewards(chains.rows.flatten())
        powers = self.config.gamma ** torch.arange(RETURN_STEPS, device=self.device)
        returns = (powers[:, None] * chains.counts * rewards.view_as(chains.rows)).sum(dim=0)
        discounts = self.config.gamma ** chains.counts.sum(dim=0) * ~memory["terminated"][last]
        action = self.actor.distribution.features(memory["action"][first])
        batch = CriticBatch(
            inputs=self.actor.network_input(memory["state"][first]),
            legal=memory["legal"][first],
            action=action,
            returns=returns,
            discounts=discounts,
            next_inputs=self.actor.network_input(memory["next_state"][last]),
            next_legal=chains.next_legal,
            noise=torch.randn(action.shape, generator=self.generator).to(self.device),
        )
        return batch, metrics

    # Cloning

    @torch.no_grad()
    def _draw_examples(self, count: int) -> tuple[Tensor, Tensor]:
        """The actor's inputs near that many of the expert's states, and its actions' features."""
        distribution = self.actor.distribution
        steps = self.buffer_exp.sample(count, self.generator).to(self.device)
        if steps.action is not None:
            labels = distribution.features(steps.action)
        elif self.spec.discrete:
            labels = distribution.expected_features(distribution(self.inverse.predict(steps)))
        else:
            labels = distribution.features(distribution.to_env(self.inverse.predict(steps)))
        if self.spec.discrete:
            uniform = distribution.expected_features(distribution(torch.zeros_like(labels)))
            labels = labels.lerp(uniform, LABEL_SMOOTHING)
        inputs = self.actor.network_input(steps.state)
        noise = torch.randn(inputs.shape, generator=self.generator).to(self.device)
        return inputs + CLONING_INPUT_NOISE * noise, labels

    def _train_inverse(self, count: int) -> Metrics:
        """That many steps of the inverse model, on old and on new steps of the agent's."""
        if not self.infers_actions:
            return {}
        distribution = self.actor.distribution
        half = math.ceil(self.config.minibatch_size / 2)
        old = self.memory.sample(count * half, self.generator).view(count, half)
        new = self.memory.sample(count * half, self.generator, INVERSE_WINDOW).view(count, half)
        logs = []
        for rows in torch.cat([old, new], dim=1):
            params = distribution(self.inverse.predict(self.memory.transitions(rows)))
            taken = distribution.features(self.memory["action"][rows])
            loss = distribution.regression_loss(params, taken, robust=True)
            self.optim_inverse.descend(loss)
            logs.append({"Loss/inverse": loss.detach()})
        return mean_metrics(logs)

    @property
    def is_warm(self) -> bool:
        """Whether the random steps are over, and the input statistics fixed."""
        return bool(self.inverse.normalizer.count)

    def _warm_up(self) -> None:
        """Fix the input statistics, and pretrain the inverse model and the actor."""
        own = self.memory.transitions(self.memory.recent(len(self.memory)))
        expert = self.buffer_exp.sample(EXPERT_SHARE * len(own), self.generator).to(self.device)
        starts_from_model = bool(self.actor.normalizer.count)
        for steps in (own, expert):
            self.inverse.normalizer.update(self.inverse.features(steps))
            if not starts_from_model:
                self.actor.update_normalizer(steps.state)
        self._train_inverse(WARMUP_UPDATES)
        if not starts_from_model:
            for _ in range(WARMUP_UPDATES):
                inputs, labels = self._draw_examples(self.config.minibatch_size)
                loss = self.actor.distribution.regression_loss(self.actor.params(inputs), labels)
                self.optim_actor.descend(loss)
        self.actor.distribution.set_noise(self.config.log_std)
        self.policy.load_state_dict(self.actor.state_dict())

    # The memory

    def observe_rollout(self) -> None:
        buffer = self.buffer
        task_reward = self.task_rewards().view_as(buffer.valid)
        penalty = -self.with_penalties(torch.zeros_like(task_reward)[..., None])[..., 0]
        self.memory.add(
            state=buffer.state,
            next_state=buffer.next_state,
            action=buffer.action,
            legal=buffer.legal,
            task_reward=task_reward,
            penalty=penalty,
            terminated=buffer.terminated,
            done=buffer.terminated | buffer.truncated,
            age=buffer.age,
            valid=buffer.valid,
        )

    @property
    def has_policy_samples(self) -> bool:
        return len(self.memory) > 0

    def parts(self) -> dict[str, Part]:
        return super().parts() | {
            "critic": self.critic,
            "target_critic": self.target_critic,
            "inverse": self.inverse,
            "optim_critic": self.optim_critic,
            "optim_inverse": self.optim_inverse,
        }

    def resume_state(self) -> dict[str, Stateful]:
        return super().resume_state() | {"replay": self.memory}
