"""Trained policies, as functions from the plain env's observation to its action."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from magail.algo.config import PPOConfig
from magail.algo.learner import read_model
from magail.algo.networks.actor import Actor
from magail.base import storage
from magail.base.errors import InputError
from magail.envs.gym.spaces import env_action, flatten
from magail.envs.protocol import EnvSpec
from magail.envs.source import EnvLike, EnvSource, env_name
from magail.envs.tasks.goals import GOALS
from magail.envs.tasks.registry import ROBOT


class Policy:
    """Deterministic. Takes one NumPy observation or a batch, and answers in the env's units.

    One with a history remembers what it was given, so call `reset` when an episode begins.
    """

    def __init__(self, actor: Actor) -> None:
        self.actor, self.spec = actor, actor.spec
        self._memory: torch.Tensor | None = None

    def reset(self, mask: Any = None) -> None:
        """Forget the episode so far: in every row of a batch, or in those where `mask` is true."""
        if mask is None or self._memory is None:
            self._memory = None
        else:
            self._memory[torch.as_tensor(mask, dtype=torch.bool).reshape(-1)] = 0

    def __call__(self, obs: Any) -> Any:
        rows = flatten(self.spec.obs_parts, obs)
        actions = self.act(rows.reshape(-1, rows.shape[-1]))
        return env_action(self.spec, actions.reshape(*rows.shape[:-1], self.spec.action_dim))

    @torch.no_grad()
    def act(self, rows: np.ndarray) -> np.ndarray:
        """Action rows [N, action] for flat observations [N, obs]."""
        if self._memory is not None and len(self._memory) != len(rows):
            self.reset()  # another number of rows is another set of episodes
        obs = torch.from_numpy(rows).to(self.actor.linear.weight.device)
        seen = self.actor.stack_frames(obs, self._memory)
        self._memory = seen if self.actor.remembers else None
        return self.actor(seen).cpu().numpy()


class Model:
    """A checkpoint: its policy, and what it remembers of its env and its data."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.saved = read_model(self.path)
        with storage.reading(path, "a model"), torch.random.fork_rng(devices=[]):
            self.spec = EnvSpec.from_dict(self.saved["spec"])
            actor = Actor.of(self.spec, PPOConfig.pick(self.saved["config"]))
            actor.use_activations(self.saved.get("activations", {}))
            actor.load_state_dict(self.saved["policy"])
        if not all(weights.isfinite().all() for weights in actor.state_dict().values()):
            raise InputError(f"{path} is damaged: its policy has weights that are not finite.")
        if "probe" in self.saved and not torch.allclose(
            actor.probe(), self.saved["probe"], 1e-3, 1e-4
        ):
            raise InputError(
                f"{path} has the actor of a subclass, which the file cannot rebuild. Make a "
                "Trainer with that class, and call its algo.load_models."
            )
        self.policy = Policy(actor.requires_grad_(False))

    def source(
        self,
        env: EnvLike | None = None,
        kwargs: dict[str, Any] | None = None,
        body: Path | str | None = None,
    ) -> EnvSource:
        """The model's env, or `env` in its place. `kwargs` are laid over the stored ones."""
        if not env and ":" in self.spec.id:
            raise InputError(
                f"{self.path} was trained in {self.spec.id}, and a model never causes an import. "
                f"Pass --env {self.spec.id}"
            )
        stored = self.saved["config"].get("env_kwargs") or {}
        name = env_name(env or self.spec.id)
        own = name == self.spec.id or {name, self.spec.id} <= set(GOALS)  # characters are alike
        kwargs = (stored if own else {}) | (kwargs or {}) | ({"body": body} if body else {})
        if name in (*GOALS, ROBOT) and self.saved.get("body"):
            kwargs = {"body": self.saved["body"]} | kwargs
        if name == ROBOT == self.spec.id:
            kwargs = {
                "control_rate": 1 / self.spec.dt,
                "reference": self.saved.get("reference"),
            } | kwargs
        source = EnvSource(env or self.spec.id, kwargs).narrowed(self.spec.state_dim)
        if source.reference or not self.spec.difference_dim:  # else the clips are yet to come
            source.spec.check_same_spaces(self.spec, str(self.path))
        return source


def load_policy(path: Path | str) -> Policy:
    """The policy of a model file, or of a run folder's model.pth."""
    return Model(path).policy
