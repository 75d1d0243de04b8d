"""A head start: the actor first learns the actions that lead from one expert state to the next.

That actor moves like the expert and falls over, and balance is most of what is left to learn. A
blank one first learns to stand, and only later dares a stride.
"""

from typing import Any, Protocol

import torch
from torch import Tensor

from magail.buffers.transitions import Expert
from magail.envs.protocol import BatchedEnv

from .learner import OPTIMIZERS, Learner
from .networks.actor import Actor

EPOCHS, BATCH, RATE = 8, 256, 2e-3
SMALL_ERROR = 0.1  # of an action scaled to [-1, 1]: below it, a decisive loss is the squared error
# The rows that the input statistics count for. If they moved fast, the lesson would be lost.
STATISTICS_WEIGHT = 1_000_000


class WarmStartEnv(BatchedEnv, Protocol):
    rehearsal_noise: float  # on the actor's normalised inputs

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """States as far from the given ones as the actions between those can correct."""

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The actions that lead from the one to the other."""


class Rehearsal:
    """What the actor sees and should do, which also keeps it near the expert as PPO begins."""

    def __init__(self) -> None:
        self.seen, self.targets, self.noise, self.used = torch.zeros(0), torch.zeros(0), 0.0, 0
        # Whether the loss is about the absolute error. Of two goals, the squared error would have
        # the actor go between them.
        self.decisive = False

    def loss(self, actor: Actor, rows: Tensor) -> Tensor:
        device = actor.linear.weight.device
        self.seen, self.targets = self.seen.to(device), self.targets.to(device)
        inputs = actor.network_input(self.seen[rows])
        if self.noise:  # not from the learner's generator, which another thread may be using
            noise = torch.randn(inputs.shape, generator=torch.Generator().manual_seed(self.used))
            inputs += self.noise * noise.to(device)
        self.used += len(rows)
        params, targets = actor.params(inputs), self.targets[rows]
        if actor.spec.discrete:
            return -actor.distribution.log_prob(params, targets).mean()
        actions = actor.distribution.mode(params)
        if not self.decisive:
            return torch.nn.functional.mse_loss(actions, targets)
        at_bound = actor.distribution.to_env(actions) == actor.distribution.to_env(targets)
        return (((actions - targets) * ~at_bound).square() + SMALL_ERROR**2).sqrt().mean()

    def next_rows(self, count: int) -> Tensor:
        """The examples were drawn at random, so their own order will do."""
        return torch.arange(self.used, self.used + count) % len(self.seen)

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)


def rehearse(
    learner: Learner, env: WarmStartEnv, expert: Expert, samples: int, hold: int = 1
) -> Rehearsal:
    """Teach the mean action over `hold` steps. Leaves `env` in need of a reset."""
    actor, examples = learner.actor, Rehearsal()
    rounds = [_examples(learner, env, expert, hold) for _ in range(-(-samples // env.num_envs))]
    seen, states, *recorded = (torch.cat(column) for column in zip(*rounds, strict=True))
    before, after = states[:, :-1].flatten(0, 1), states[:, 1:].flatten(0, 1)
    actions = recorded[0] if recorded else env.actions_between(before, after)
    targets = actions.view(len(seen), -1, actions.shape[1]).mean(dim=1).to(seen)
    examples.seen, examples.targets = seen, actor.distribution.from_env(targets)
    examples.noise = env.rehearsal_noise
    teach(learner, examples)
    return examples


def teach(learner: Learner, examples: Rehearsal) -> None:
    actor, seen = learner.actor, examples.seen
    actor.update_normalizer(seen)
    actor.normalizer.count.fill_(STATISTICS_WEIGHT)
    weights = [*actor.trunk.parameters(), *actor.linear.parameters()]
    optimizer = OPTIMIZERS[learner.config.optimizer](weights, RATE, 0)
    for epoch in range(EPOCHS):
        optimizer.lr = RATE * (1 - epoch / EPOCHS)
        for rows in torch.randperm(len(seen), generator=learner.generator).split(BATCH):
            optimizer.descend(examples.loss(actor, rows))
    learner.policy.load_state_dict(actor.state_dict())


@torch.no_grad()
def _examples(learner: Learner, env: WarmStartEnv, expert: Any, hold: int) -> list[Tensor]:
    """What the actor sees near expert states, the states from there on, and any actions taken."""
    actor, generator, count = learner.actor, learner.generator, env.num_envs
    history = actor.history if hasattr(expert, "state_windows") else 1
    if history + hold > 2 and not learner.needs_actions:
        states, recorded = expert.state_windows(count, history + hold, generator), []
    else:
        pairs, history = expert.sample(count, generator), 1
        states = torch.stack([pairs.state, pairs.next_state], dim=1)
        recorded = [] if pairs.action is None else [pairs.action]
    every, seen = torch.ones(count, dtype=torch.bool), None
    for state in states[:, :history].unbind(dim=1):
        seen = actor.stack_frames(env.reset(every, env.perturbed(state, generator))[0], seen)
    assert seen is not None
    return [seen, states[:, history - 1 :], *recorded]
