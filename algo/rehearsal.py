"""A head start: before the first rollout, the actor learns actions that follow the expert's states.

The env works those actions out from the body's own dynamics, so the expert's are not needed. The
result moves like the expert and falls over, and balance is most of what is left to learn. A blank
actor first learns to stand, and then takes millions of steps to dare a long stride.
"""

from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from magail.buffers.transitions import Expert
from magail.envs.protocol import BatchedEnv

from .learner import Learner
from .optimizer import Optimizer

COPIES = 8  # of each expert state, all jostled differently
EPOCHS, BATCH, RATE = 8, 256, 3e-3
# The rows that the input statistics count for. If they moved fast, the lesson would be lost.
STATISTICS_WEIGHT = 1_000_000


@runtime_checkable
class Follower(BatchedEnv, Protocol):
    def jostled(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """States as far from the given ones as a policy that follows them gets."""

    def following(self, actual: Tensor, state: Tensor, next_state: Tensor) -> Tensor:
        """Actions that lead from `actual` [copies, N, state], near `state`, to `next_state`."""


def rehearse(learner: Learner, env: Follower, expert: Expert, samples: int) -> None:
    """Leaves `env` in need of a reset."""
    actor = learner.actor
    rounds = [
        _examples(learner, env, expert) for _ in range(-(-samples // (COPIES * env.num_envs)))
    ]
    seen, targets = (torch.cat(column) for column in zip(*rounds, strict=True))
    actor.observe(seen)
    actor.normalizer.count.fill_(STATISTICS_WEIGHT)
    inputs, targets = actor.encode(seen), actor.distribution.from_env(targets.to(seen))
    optimizer = Optimizer([*actor.trunk.parameters(), *actor.linear.parameters()], RATE, 0)
    for epoch in range(EPOCHS):
        optimizer.lr = RATE * (1 - epoch / EPOCHS)
        for rows in torch.randperm(len(inputs), generator=learner.generator).split(BATCH):
            means = actor.distribution.mode(actor.params(inputs[rows]))
            # Not the square: at a foot's impact, the action that was worked out may be far off.
            optimizer.descend(torch.nn.functional.smooth_l1_loss(means, targets[rows], beta=0.1))
    learner.policy.load_state_dict(actor.state_dict())


@torch.no_grad()
def _examples(learner: Learner, env: Follower, expert: Expert) -> tuple[Tensor, Tensor]:
    """What the actor sees near the expert's states, and the actions that lead back onto them."""
    actor, generator, count = learner.actor, learner.generator, env.num_envs
    if actor.history > 1 and hasattr(expert, "state_windows"):
        *states, after = expert.state_windows(count, actor.history + 1, generator).unbind(dim=1)
    else:
        pairs = expert.sample(count, generator)
        states, after = [pairs.state], pairs.next_state
    every, views, actuals = torch.ones(count, dtype=torch.bool), [], []
    for _ in range(COPIES):
        seen = None
        for state in states:
            obs, actual = env.reset(every, env.jostled(state, generator))
            seen = actor.perceive(obs, seen)
        views += [] if seen is None else [seen]
        actuals.append(actual.cpu())
    return torch.cat(views), env.following(torch.stack(actuals), states[-1], after).flatten(0, 1)
