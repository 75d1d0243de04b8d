"""Trained policies, as functions from the plain env's observation to its action."""

from pathlib import Path
from typing import Any

import torch

from magail import storage
from magail.algo.learner import read_model
from magail.algo.networks import Actor
from magail.envs.protocol import EnvSpec
from magail.envs.source import EnvLike, EnvSource
from magail.envs.spaces import env_action, flatten
from magail.errors import InputError


class Policy:
    """Deterministic. Takes one NumPy observation or a batch, and answers in the env's units."""

    def __init__(self, actor: Actor) -> None:
        self.actor, self.spec = actor, actor.spec

    @torch.no_grad()
    def __call__(self, obs: Any) -> Any:
        rows = torch.from_numpy(flatten(self.spec.obs_parts, obs))
        action = self.actor(rows.to(self.actor.linear.weight.device))
        return env_action(self.spec, action.cpu().numpy())


class Model:
    """A checkpoint: its policy, and what it remembers of its env and its data."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.saved = read_model(self.path)
        with storage.reading(path, "a model"), torch.random.fork_rng(devices=[]):
            self.spec = EnvSpec.from_dict(self.saved["spec"])
            actor = Actor(self.spec, tuple(self.saved["config"]["hidden"]))
            actor.load_state_dict(self.saved["policy"])
        if not all(weights.isfinite().all() for weights in actor.state_dict().values()):
            raise InputError(f"{path} is damaged: its policy has weights that are not finite.")
        self.policy = Policy(actor.requires_grad_(False))

    def source(self, env: EnvLike | None = None, kwargs: dict[str, Any] | None = None) -> EnvSource:
        """The model's env, or `env` in its place."""
        if not env and ":" in self.spec.id:
            raise InputError(
                f"{self.path} was trained in {self.spec.id}, and a model never causes an import. "
                f"Pass --env {self.spec.id}"
            )
        stored = self.saved["config"].get("env_kwargs")
        source = EnvSource(env or self.spec.id, kwargs)
        if kwargs is None and stored and source.name == self.spec.id:
            source = EnvSource(env or self.spec.id, stored)
        source.spec.check_same_spaces(self.spec, str(self.path))
        return source


def load_policy(path: Path | str) -> Policy:
    return Model(path).policy
