"""Behaviour-cloning pretraining: the actor first learns the actions of the expert's steps.

That actor moves like the expert and falls over, and balance is most of what is left to learn. A
blank one first learns to stand, and only later dares a stride.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from magail.buffers.transitions import Expert, Sequential, Spaceable
from magail.envs.protocol import Invertible

from ..learner import OPTIMIZERS, Learner, StateDict
from ..networks.actor import Actor
from .fit import BATCH_SIZE, LEARNING_RATE, fit, linear_decay

EPOCHS = 8
# The error, of an action scaled to [-1, 1], below which the Charbonnier loss is the squared one.
CHARBONNIER_EPSILON = 0.1
# The error beyond which the Cauchy loss trusts a label less and less, and that loss's weight.
CAUCHY_WIDTH = 0.055
CAUCHY_WEIGHT = 0.05
# The rows that the input statistics count for. If they moved fast, the cloning would be undone.
STATISTICS_WEIGHT = 1_000_000


def _no_rows() -> Tensor:
    return torch.zeros(0)


@dataclass
class CloningLoss:
    """Examples of what the actor should do, and its loss on some of them.

    Attributes:
        obs: [examples, obs], as `Actor.stack_frames` gives it.
        targets: [examples, action], in the policy's units.
        input_noise: The standard deviation of noise on the normalised inputs.
        charbonnier: Whether the loss is about the absolute error. Of two goals, the squared error
            would have the actor go between them.
        inferred: Whether a model guessed the targets. It takes a contact's push for an action, so
            the Charbonnier loss gives way to the Cauchy loss, which all but ignores an outlier.
        used: The examples that have been learned from so far.
    """

    obs: Tensor = field(default_factory=_no_rows)
    targets: Tensor = field(default_factory=_no_rows)
    input_noise: float = 0.0
    charbonnier: bool = False
    inferred: bool = False
    used: int = 0

    def __len__(self) -> int:
        return len(self.obs)

    def __call__(self, actor: Actor, rows: Tensor) -> Tensor:
        """The loss on those examples."""
        self.obs = self.obs.to(actor.device)
        self.targets = self.targets.to(actor.device)
        inputs = actor.network_input(self.obs[rows])
        if self.input_noise:
            # Not from the learner's generator, which another thread may be using.
            noise = torch.randn(inputs.shape, generator=torch.Generator().manual_seed(self.used))
            inputs += self.input_noise * noise.to(actor.device)
        self.used += len(rows)

        distribution = actor.distribution
        params = actor.params(inputs)
        targets = self.targets[rows]
        if actor.spec.discrete:
            return -distribution.log_prob(params, targets).mean()
        actions = distribution.mode(params)
        if not self.charbonnier:
            return torch.nn.functional.mse_loss(actions, targets)
        both_at_bound = distribution.to_env(actions) == distribution.to_env(targets)
        errors = (actions - targets) * ~both_at_bound
        if self.inferred:
            spread = errors.square().mean(dim=1) / CAUCHY_WIDTH**2
            return CAUCHY_WEIGHT * spread.log1p().mean()
        return (errors.square() + CHARBONNIER_EPSILON**2).sqrt().mean()

    def next_rows(self, count: int) -> Tensor:
        """The next examples in turn. They were drawn at random, so their own order will do."""
        return torch.arange(self.used, self.used + count) % len(self)

    def state_dict(self) -> StateDict:
        return {
            "seen": self.obs,
            "targets": self.targets,
            "noise": self.input_noise,
            "decisive": self.charbonnier,
            "inferred": self.inferred,
            "used": self.used,
        }

    def load_state_dict(self, saved: StateDict) -> None:
        self.obs = saved["seen"]
        self.targets = saved["targets"]
        self.input_noise = saved["noise"]
        self.charbonnier = saved.get("decisive", False)  # which some runs of version 3 lack
        self.inferred = saved.get("inferred", False)  # which every run of version 3 lacks
        self.used = saved["used"]


def pretrain(learner: Learner, examples: CloningLoss) -> None:
    """Fit the learner's actor, and its input statistics, to the examples."""
    actor = learner.actor
    actor.update_normalizer(examples.obs)
    actor.normalizer.count.fill_(STATISTICS_WEIGHT)

    def batches() -> Iterator[Tensor]:
        for _ in range(EPOCHS):
            yield from torch.randperm(len(examples), generator=learner.generator).split(BATCH_SIZE)

    steps_an_epoch = math.ceil(len(examples) / BATCH_SIZE)
    rate_by_epoch = linear_decay(LEARNING_RATE, EPOCHS)
    fit(
        loss=lambda rows: examples(actor, rows),
        weights=[*actor.trunk.parameters(), *actor.linear.parameters()],
        batches=batches(),
        schedule=lambda step: rate_by_epoch(step // steps_an_epoch),
        optimizer_type=OPTIMIZERS[learner.config.optimizer],
    )
    learner.policy.load_state_dict(actor.state_dict())


def examples_from_simulator(
    learner: Learner, env: Invertible, expert: Expert, action_repeat: int
) -> CloningLoss:
    """`--rehearse` examples near the expert's states. It leaves `env` in need of a reset.

    A target is the mean action over `action_repeat` steps. Where the data has no actions, the
    simulator finds those that lead from each state to the next.
    """
    history = learner.actor.history if isinstance(expert, Sequential) else 1
    has_actions = expert.sample(1, torch.Generator()).action is not None
    takes_recorded = has_actions and (history == 1 or learner.needs_actions)
    if takes_recorded and action_repeat > 1 and isinstance(expert, Spaceable):
        expert = expert.spaced(action_repeat)
    if takes_recorded or not isinstance(expert, Sequential):
        history = 1
        action_repeat = 1

    rounds = math.ceil(learner.config.rehearse / env.num_envs)
    stretches = [
        _draw_stretches(learner, env, expert, history, action_repeat) for _ in range(rounds)
    ]
    obs = torch.cat([one.obs for one in stretches])
    recorded = [one.actions for one in stretches if one.actions is not None]
    if recorded:
        actions = torch.cat(recorded)
    else:
        states = torch.cat([one.states for one in stretches])
        actions = env.actions_between(states[:, :-1].flatten(0, 1), states[:, 1:].flatten(0, 1))
    mean_actions = actions.view(len(obs), -1, actions.shape[1]).mean(dim=1).to(obs)
    targets = learner.actor.distribution.from_env(mean_actions)
    return CloningLoss(obs, targets, input_noise=env.cloning_noise)


class _Stretches(NamedTuple):
    obs: Tensor  # [N, obs], what the actor sees near an expert state
    states: Tensor  # [N, frames, state], the expert's from there on
    actions: Tensor | None  # [N, action], where they were recorded


@torch.no_grad()
def _draw_stretches(
    learner: Learner, env: Invertible, expert: Expert, history: int, action_repeat: int
) -> _Stretches:
    """One stretch of the expert's for each of the env's simulations."""
    actor = learner.actor
    frames = history + action_repeat
    if frames > 2 and isinstance(expert, Sequential):
        states = expert.state_windows(env.num_envs, frames, learner.generator)
        actions = None
    else:
        pairs = expert.sample(env.num_envs, learner.generator)
        states = torch.stack([pairs.state, pairs.next_state], dim=1)
        actions = pairs.action

    every_env = torch.ones(env.num_envs, dtype=torch.bool)
    stacked = None
    for state in states[:, :history].unbind(dim=1):
        obs, _ = env.reset(every_env, env.perturbed(state, learner.generator))
        stacked = actor.stack_frames(obs, stacked)
    assert stacked is not None
    return _Stretches(stacked, states[:, history - 1 :], actions)
