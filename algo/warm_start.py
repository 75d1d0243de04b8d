"""A head start for a body under PD control: its actor first learns the clips' joint targets.

That actor moves like the clips and falls over, and balance is most of what is left to learn. A
blank one first learns to stand, and only later dares a stride.
"""

from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from magail.buffers.transitions import Expert
from magail.envs.protocol import BatchedEnv

from .learner import Learner
from .optimizer import Optimizer

EPOCHS, BATCH, RATE = 8, 256, 2e-3
# The rows that the input statistics count for. If they moved fast, the lesson would be lost.
STATISTICS_WEIGHT = 1_000_000


@runtime_checkable
class WarmStartEnv(BatchedEnv, Protocol):
    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """States as far from the given ones as a policy that follows them gets."""

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The actions that lead from the one to the other."""


def rehearse(learner: Learner, env: WarmStartEnv, expert: Expert, samples: int) -> None:
    """Leaves `env` in need of a reset."""
    actor = learner.actor
    rounds = [_examples(learner, env, expert) for _ in range(-(-samples // env.num_envs))]
    seen, targets = (torch.cat(column) for column in zip(*rounds, strict=True))
    actor.update_normalizer(seen)
    actor.normalizer.count.fill_(STATISTICS_WEIGHT)
    inputs, targets = actor.network_input(seen), actor.distribution.from_env(targets.to(seen))
    optimizer = Optimizer([*actor.trunk.parameters(), *actor.linear.parameters()], RATE, 0)
    for epoch in range(EPOCHS):
        optimizer.lr = RATE * (1 - epoch / EPOCHS)
        for rows in torch.randperm(len(inputs), generator=learner.generator).split(BATCH):
            means = actor.distribution.mode(actor.params(inputs[rows]))
            optimizer.descend(torch.nn.functional.mse_loss(means, targets[rows]))
    learner.policy.load_state_dict(actor.state_dict())


@torch.no_grad()
def _examples(learner: Learner, env: WarmStartEnv, expert: Expert) -> tuple[Tensor, Tensor]:
    """What the actor sees near the expert's states, and the actions that lead back onto them."""
    actor, generator, count = learner.actor, learner.generator, env.num_envs
    if actor.history > 1 and hasattr(expert, "state_windows"):
        *states, after = expert.state_windows(count, actor.history + 1, generator).unbind(dim=1)
    else:
        pairs = expert.sample(count, generator)
        states, after = [pairs.state], pairs.next_state
    every, seen = torch.ones(count, dtype=torch.bool), None
    for state in states:
        seen = actor.stack_frames(env.reset(every, env.perturbed(state, generator))[0], seen)
    assert seen is not None
    return seen, env.actions_between(states[-1], after)
