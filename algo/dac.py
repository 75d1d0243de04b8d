"""DAC (Kostrikov et al., 2019): adversarial imitation that learns again and again from old steps.

The discriminator and its reward are MAGAIL's. The reward of a remembered step is computed when it
is drawn, and a deterministic actor climbs a critic of those rewards, as in TD3 (Fujimoto et al.,
2018). The actor also clones the expert. Where the data has no actions, an inverse dynamics model of
the agent's own steps supplies them. `exploration.py` has how it acts while it learns.

Shapes are written with B samples of a minibatch.
"""

import copy
import dataclasses
import math
from typing import Any

import torch
from torch import Tensor

from magail.buffers.transitions import Chained, Expert, Transitions
from magail.envs.protocol import BatchedEnv, EnvSpec

from . import distributed
from .collector import Collector
from .config import (
    DISC_OPTIONS,
    ICCGAN_OPTIONS,
    OFF_POLICY_OPTIONS,
    START_OPTIONS,
    DiscConfig,
    PPOConfig,
)
from .critic_batch import CriticBatch
from .exploration import ExpertRange, Explorer
from .learner import Losses, Metrics, Part, StateDict, Stateful, mean_metrics
from .magail import StepImitation, discriminator_loss, gradient_penalty, reward_parts
from .networks.q_function import QFunction
from .normalizer import moments
from .pretrain.inverse_dynamics import Labeller
from .step_memory import StepMemory
from .threads import wide_vectors

WARMUP_STEPS = 3000  # of nearly random actions, before the actor first learns
WARMUP_LOG_STD = -0.2
WARMUP_UPDATES = 300  # of cloning alone
EXPERT_SAMPLES = 4  # for each random step, in the input statistics
USUAL_HORIZON = 1000  # steps, over which first episodes are staggered if the env states no limit

RETURN_STEPS = 3  # rewards that a critic's target adds up before it bootstraps
EXPERT_SHARE = 0.25  # of the critic's samples. They show it the value of going on like the expert
TARGET_RATE = 0.02  # at which the target critic follows the critic
TARGET_NOISE = 0.1  # on the action that is bootstrapped from, for actions scaled to [-1, 1]
ACTOR_DELAY = 2  # steps of the critic for each of the actor and of the inverse model
# The weights of the critic's normalised gradient, against cloning's weight of 1.
CONTINUOUS_VALUE_WEIGHT = 1.0
DISCRETE_VALUE_WEIGHT = 0.3
CLONING_INPUT_NOISE = 0.05  # in standard deviations
LABEL_SMOOTHING = 0.1  # the share of uniform choices in a cloned action, which keeps it exploring
DISC_ACCURACY = 0.8  # on the policy's steps. Below it the gradient penalty shrinks, above it grows
PENALTY_FACTOR = 0.98  # by which it does so in an update
DISC_WINDOW = 50_000  # the newest steps, which the discriminator takes to be the policy's

UNUSED_OPTIONS = {
    "overlap_disc",
    "state_only_reward",
    "disc_speed_gain",
    "disc_penalty_half_life",
    *ICCGAN_OPTIONS,
}

SETTINGS: dict[str, Any] = {
    "steps": 500_000,
    "patience": 150_000,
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
    "disc_penalty_min": 0.05,
    "disc_logit_reg": 0.0,
    "disc_weight_decay": 0.0,
    "lr_disc": 1e-3,
    "epoch_disc": 12,
    "batch_size": 256,
    "eval_every": 20_000,
    "eval_episodes": 4,
    "confirm_episodes": 6,
}


class DAC(StepImitation):
    """Off-policy adversarial imitation, from states alone or with actions.

    Args:
        buffer_exp: The expert's data.
        spec: The env's sizes and units.
        options: The fields of `DiscConfig`.
    """

    preset_sections = "dac"
    defaults = SETTINGS
    options = (
        frozenset(
            {"seed", "num_envs", "rollout_steps", "episode_steps", *START_OPTIONS, "gamma"}
            | {"hidden", "log_std", "policy_average", "optimizer", "minibatch_size"}
            | {"lr_actor", "lr_critic", "bounds_coef", "max_grad_norm", "method_options"}
            | {"refine_from", "push_speed", "start_noise", "fall_penalty"}
            | DISC_OPTIONS
            | OFF_POLICY_OPTIONS
        )
        - UNUSED_OPTIONS
    )
    takes_actions = True
    own_aids = ("cloning", "expert steps in the critic", "wider exploration")
    acts_on_expert_states = True
    disc_ignores_actor = True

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
        self.disc_config = DiscConfig(**options)
        example = buffer_exp.sample(1, torch.Generator()).to(self.device)
        with self.seeded():
            self.critic = self.make_critic(1).to(self.device)
            self.adopt(self.make_disc(self.features(example).shape[1]))
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.optim_critic = self.make_optimizer(self.critic.parameters(), self.config.lr_critic)
        self.penalty_share = 1.0  # of `disc_grad_penalty`
        self.labeller = Labeller(self, infers=example.action is None)
        self.expert_range = ExpertRange(spec.state_dim).to(self.device)
        self.memory = StepMemory(self.replay_capacity, self.config.num_envs, self.device)
        self.actor.distribution.requires_grad_(False)
        self.actor.distribution.set_noise(WARMUP_LOG_STD)

    def make_critic(self, heads: int) -> QFunction:
        """The action-value function. It has one head."""
        action_size = self.actor.distribution.size
        return QFunction(self.actor.inputs, action_size, self.config.hidden, self.spec.discrete)

    def make_collector(self, env: BatchedEnv, starts: Expert | None) -> Collector:
        stagger = self.spec.horizon or USUAL_HORIZON
        explorer = Explorer(env, self.actor, self.config, self.generator, starts, stagger)
        explorer.expert_range = self.expert_range
        return explorer

    # The discriminator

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

    @property
    def penalty_weight(self) -> float:
        return self.penalty_share * self.disc_config.disc_grad_penalty

    def train_disc(self) -> Metrics:
        """Also adapt the gradient penalty, between `disc_penalty_min` and `disc_grad_penalty`.

        A smooth discriminator guides a policy that is far off, but cannot tell a careful copy from
        the expert.
        """
        metrics = super().train_disc()
        config = self.disc_config
        accuracy, _, _ = moments(torch.tensor([metrics["Acc/acc_pi"]], device=self.device))
        if accuracy > DISC_ACCURACY:
            self.penalty_share = min(self.penalty_share / PENALTY_FACTOR, 1.0)
        elif self.penalty_weight > config.disc_penalty_min:
            self.penalty_share *= PENALTY_FACTOR
        return metrics | {"Loss/grad_penalty_weight": self.penalty_weight}

    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        if policy is None:
            window = distributed.per_rank(DISC_WINDOW)
            policy = self.memory.transitions(self.memory.sample(count, self.generator, window))
        if expert is None:
            expert = self.buffer_exp.sample(count, self.generator)
        rows_pi = self._some_of(self._rows_with_endings(policy), len(policy))
        rows_exp = self._some_of(self._rows_with_endings(expert), len(expert))
        self.disc.update_normalizer(torch.cat([rows_pi, rows_exp]))
        return rows_pi, rows_exp

    # The reward

    @torch.no_grad()
    def rewards_of(self, steps: Transitions, task_rewards: Tensor) -> tuple[Tensor, Metrics]:
        """What the discriminator now pays for the policy's steps [B], and what to log."""
        gamma = self.config.gamma
        rows = self.rows(steps)
        bonus = self.disc.ending_rewards(rows, steps.ended, gamma)
        rewards, rewards_t, rewards_i = self.disc.calculate_reward(
            rows, task_rewards, bonus=bonus, rebalance=True
        )
        # An ending far away is charged for ever, or it would be a way out.
        charged_steps = 1 + steps.ended * gamma / (1 - gamma)
        straying = self.expert_range.penalty(steps.next_state)
        rewards = rewards - self.disc_config.imitation_weight * charged_steps * straying
        metrics = reward_parts(rewards_t, rewards_i - bonus)
        return rewards, metrics | {"Reward/straying": float(straying.mean())}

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
        with wide_vectors():
            return self._update(with_disc=True)

    def update_policy(self) -> Metrics:
        with wide_vectors():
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
        own, metrics = self._draw_own_batch(count * (size - self._expert_rows))
        expert = self._draw_expert_batch(count * self._expert_rows, metrics["Reward/rewards_t"])
        batches = own.joined(expert, count)
        cloned = math.ceil(size / ACTOR_DELAY)
        expert_inputs, labels = self._draw_examples(actor_steps * cloned)
        examples = list(zip(expert_inputs.split(cloned), labels.split(cloned), strict=True))

        def train_policy() -> Metrics:
            return self._train_critic_and_actor(batches, examples)

        def train_models() -> Metrics:
            return self.labeller.learn(actor_steps) | (self.train_disc() if with_disc else {})

        if self.disc_ignores_actor:
            of_policy, of_models = self.workers.both(train_policy, train_models)
        else:
            of_policy = train_policy()
            of_models = train_models()
        self.finish_update()
        return metrics | of_policy | of_models

    @property
    def _expert_rows(self) -> int:
        """The last rows of each of the critic's minibatches, which are the expert's steps."""
        return int(EXPERT_SHARE * self.config.minibatch_size)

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
                own_steps = batch[: self.config.minibatch_size - self._expert_rows]
                losses = self.actor_losses(own_steps, *examples[index // ACTOR_DELAY])
                logs.append(self.descend_actor(losses))
        return mean_metrics(logs)

    @torch.no_grad()
    def _draw_own_batch(self, count: int) -> tuple[CriticBatch, Metrics]:
        memory = self.memory
        chains = memory.chains(memory.sample(count, self.generator), RETURN_STEPS)
        rows = chains.rows.flatten()
        steps = memory.transitions(rows)
        rewards, metrics = self.rewards_of(steps, memory["task_reward"][rows])
        rewards = rewards - memory["penalty"][rows]
        metrics["Reward/rewards"] = float(rewards.mean())
        action = self.actor.distribution.features(steps[:count].known_action)
        batch = CriticBatch.of_chains(self, steps, chains.counts, rewards, action)
        legal = memory["legal"][chains.rows[0]]
        return dataclasses.replace(batch, legal=legal, next_legal=chains.next_legal), metrics

    @torch.no_grad()
    def _draw_expert_batch(self, count: int, task_reward: float) -> CriticBatch:
        """The env's reward for the expert's steps is unknown, and is taken to be `task_reward`."""
        if isinstance(self.buffer_exp, Chained):
            steps, counts = self.buffer_exp.sample_chains(count, RETURN_STEPS, self.generator)
        else:
            steps = self.buffer_exp.sample(count, self.generator)
            counts = torch.ones(1, count, dtype=torch.bool)
        steps = steps.to(self.device)
        rows = self.rows(steps)
        imitation = self.disc.objective.reward(self.disc(rows))
        imitation += self.disc.ending_rewards(rows, steps.ended, self.config.gamma)
        rewards = self.disc.merge(task_reward, imitation)
        action = self.labeller.labels(steps[:count])
        return CriticBatch.of_chains(self, steps, counts.to(self.device), rewards, action)

    # Cloning

    @torch.no_grad()
    def _draw_examples(self, count: int) -> tuple[Tensor, Tensor]:
        """The actor's inputs near that many of the expert's states, and its actions' features."""
        distribution = self.actor.distribution
        steps = self.buffer_exp.sample(count, self.generator).to(self.device)
        labels = self.labeller.labels(steps)
        if self.spec.discrete:
            uniform = distribution.expected_features(distribution(torch.zeros_like(labels)))
            labels = labels.lerp(uniform, LABEL_SMOOTHING)
        inputs = self.actor.network_input(steps.state)
        noise = torch.randn(inputs.shape, generator=self.generator).to(self.device)
        return inputs + CLONING_INPUT_NOISE * noise, labels

    @property
    def is_warm(self) -> bool:
        """Whether the random steps are over, and the input statistics fixed."""
        return self.labeller.is_ready

    def _warm_up(self) -> None:
        """Fix the input statistics, and pretrain the inverse model and the actor."""
        own = self.memory.transitions(self.memory.recent(len(self.memory)))
        expert = self.buffer_exp.sample(EXPERT_SAMPLES * len(own), self.generator).to(self.device)
        self.labeller.warm_up(expert)
        self.expert_range.fit(expert, own)
        if self.actor.is_blank:
            self.actor.update_normalizer(own.state)
            self.actor.update_normalizer(expert.state)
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
        self.labeller.observe(buffer.transitions()[buffer.valid.flatten()])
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
            "expert_range": self.expert_range,
            "optim_critic": self.optim_critic,
        }

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"penalty_share": self.penalty_share}

    def load_state_dict(self, saved: StateDict, load_optimizer: bool = True) -> None:
        super().load_state_dict(saved, load_optimizer)
        self.penalty_share = saved["penalty_share"]

    def resume_state(self) -> dict[str, Stateful]:
        return super().resume_state() | {"replay": self.memory, "rehearsal labeller": self.labeller}
