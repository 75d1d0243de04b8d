"""Playing a policy in many batched envs at once, which costs less than as many plain ones."""

import contextlib

import torch
from torch import Tensor

from magail.algo.networks.actor import Actor
from magail.algo.threads import torch_threads
from magail.envs.protocol import BatchedEnv


@torch.no_grad()
def play_batched(env: BatchedEnv, actor: Actor, steps: int) -> tuple[Tensor, Tensor]:
    """Each env's return from an ordinary reset over that many steps at most, and whether it fell.

    This closes `env`.
    """
    with contextlib.closing(env), torch_threads(1):
        alive, returns = torch.ones(env.num_envs, dtype=torch.bool), torch.zeros(env.num_envs)
        seen = actor.stack_frames(env.reset(alive)[0])
        for _ in range(steps):
            step = env.step(actor(seen))
            alive = alive & ~step.diverged.cpu()
            returns += torch.where(alive, step.reward.sum(dim=1).cpu(), 0.0)
            alive, seen = alive & ~step.terminated.cpu(), actor.stack_frames(step.next_obs, seen)
            if not alive.any():
                break
    return returns, ~alive
