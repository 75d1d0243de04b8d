"""One agent's policy, as a graph from the plain env's observation to its action."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from magail.algo.networks.actor import Actor
from magail.deployment.graph import Check, Graph, Metadata, common_metadata
from magail.envs.columns import column_names
from magail.envs.gym.masks import MASK, legal_actions
from magail.envs.gym.spaces import width
from magail.envs.protocol import EnvSpec
from magail.envs.source import EnvSource
from magail.evaluation.rollout.gym import LiveEpisode
from magail.policy import Model

CHECKED_STEPS = 30
EXAMPLE_ROWS = 3


class Deployed(nn.Module):
    """From the plain env's observations to its actions, in its own shapes and types.

    Args:
        takes_mask: Whether the env's action mask is an input, as it is not in the observation.
    """

    def __init__(self, actor: Actor, takes_mask: bool = False) -> None:
        super().__init__()
        self.actor = actor
        self.spec = actor.spec
        self.takes_mask = takes_mask

    def example(self) -> dict[str, Tensor]:
        """Its inputs in their order, for a small batch."""
        inputs = {"obs": torch.ones(EXAMPLE_ROWS, *input_shape(self.spec))}
        if self.actor.remembers:
            inputs["memory"] = torch.zeros(EXAMPLE_ROWS, self.actor.memory_size)
        if self.takes_mask:
            inputs[MASK] = torch.ones(EXAMPLE_ROWS, sum(self.spec.choices), dtype=torch.bool)
        return inputs

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        obs = inputs[0].reshape(inputs[0].shape[0], -1)
        memory = inputs[1] if self.actor.remembers else None
        legal = inputs[-1] if self.takes_mask else self.mask_in(obs)
        seen = self.actor.stack_frames(obs, memory)
        action = self.actor(seen, legal)
        if self.spec.discrete:
            action = action.long() + torch.tensor(self.spec.first_choices)
        action = action.reshape(obs.shape[0], *self.spec.action_shape)
        return (action, seen) if self.actor.remembers else action

    def mask_in(self, obs: Tensor) -> Tensor | None:
        """The action mask among the columns of flat observations, if it is there."""
        start = 0
        for part in self.spec.obs_parts:
            if part.key == (MASK,) and self.spec.discrete:
                return obs[:, start : start + width((part,))] != 0
            start += width((part,))
        return None


def input_shape(spec: EnvSpec) -> tuple[int, ...]:
    """A Box's own shape. A Dict comes flattened, as by `gymnasium.spaces.flatten`."""
    first = spec.obs_parts[0]
    return (width(spec.obs_parts),) if first.key else first.shape


def plain_graph(model: Model, source: EnvSource) -> Graph:
    """The graph of a model's policy, which is checked in the env of `source`."""
    actor = model.actors[0]
    with source.plain() as env:
        _, info = env.reset(seed=0)
    module = Deployed(actor, takes_mask=legal_actions(actor.spec, None, info) is not None)
    inputs = module.example()
    return Graph(
        module=module,
        inputs=inputs,
        outputs=("action", "next_memory") if actor.remembers else ("action",),
        metadata=policy_metadata(model, model.spec, source),
        checks=_first_steps(model, source, module.takes_mask),
        batch_axes=["batch" for _ in inputs],
        memory_size=_memory_size(actor),
    )


def _memory_size(actor: Actor) -> int:
    return actor.memory_size if actor.remembers else 0


def _first_steps(model: Model, source: EnvSource, takes_mask: bool) -> Iterator[Check]:
    with source.plain() as env:
        episode = LiveEpisode(env, model.spec, seed=0)
        for _ in range(CHECKED_STEPS):
            inputs = {"obs": episode.flat_obs.reshape(1, *input_shape(model.spec))}
            if takes_mask:
                inputs[MASK] = np.atleast_2d(np.asarray(episode.legal))
            action = model.policy(episode.obs, action_mask=episode.info.get(MASK))
            yield inputs, [action]
            episode.step(action)
            if episode.over:
                return


def policy_metadata(model: Model, spec: EnvSpec, source: EnvSource) -> Metadata:
    """What a file says of its inputs and outputs, for the agent of `spec`."""
    actor = model.actors[0]
    return common_metadata("magail-policy", spec) | {
        "env_kwargs": model.saved["config"].get("env_kwargs", {}),
        "observation_layout": observation_layout(spec, source),
        "action": action_layout(spec),
        "history": actor.history,
        "memory_size": _memory_size(actor),
    }


def observation_layout(spec: EnvSpec, source: EnvSource) -> Metadata:
    """Where each part of the env's observation lies in the input, and the state's column names."""
    parts = []
    start = 0
    for part in spec.obs_parts:
        size = width((part,))
        parts.append(
            {
                "key": part.key,
                "shape": part.shape,
                "start": start,
                "size": size,
                "one_hot": bool(part.classes),
            }
        )
        start += size
    return {
        "shape": input_shape(spec),
        "parts": parts,
        "state": column_names(source),
        "link_columns": spec.link_dim,
        "goal_columns": spec.goal_dim,
    }


def action_layout(spec: EnvSpec) -> Metadata:
    """The action's shape, and its bounds or its choices."""
    if spec.action_count:
        return {"choices": spec.action_count, "start": spec.action_start}
    if spec.discrete:
        return {"shape": spec.action_shape, "choices": spec.choices, "start": spec.first_choices}
    return {
        "shape": spec.action_shape,
        "low": _finite(spec.action_low),
        "high": _finite(spec.action_high),
    }


def _finite(bounds: tuple[float, ...]) -> list[float | None]:
    return [bound if math.isfinite(bound) else None for bound in bounds]  # JSON has no infinity
