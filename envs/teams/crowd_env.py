"""Crowd as a PettingZoo `ParallelEnv`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from magail.base.errors import InputError

from .crowd import Crowd
from .scene import TOP_CHANGE, WIDTH, Scene


class CrowdEnv(ParallelEnv):
    """An episode is the whole scene. Those who `replay` are seen by the agents, but are none."""

    metadata: ClassVar = {"name": "crowd_v0", "render_modes": []}

    def __init__(self, scene: Scene, replay: float | Sequence[str] = 0.0) -> None:
        self.scene, self.replay, self.render_mode = scene, replay, None
        self.possible_agents = [f"person_{name}" for name in self._crowd().controlled()]
        self.agents: list[str] = []
        self._observed = spaces.Box(-np.inf, np.inf, (WIDTH,), np.float32)
        self._actions = {
            agent: spaces.Box(-TOP_CHANGE, TOP_CHANGE, (2,), np.float32)
            for agent in self.possible_agents
        }

    def _crowd(self) -> Crowd:
        return Crowd(self.scene, self.scene.most_at_once, self.replay, copies=1)

    def observation_space(self, agent: str) -> spaces.Box:
        return self._observed

    def action_space(self, agent: str) -> spaces.Box:
        return self._actions[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """The scene is the same for every seed."""
        self.crowd, self._steps_left = self._crowd(), self.scene.steps - 1
        observations = self._next_agents()
        return observations, {agent: {} for agent in observations}

    def _next_agents(self) -> dict[str, np.ndarray]:
        """Time passes until there is someone to act, or the scene is over."""
        crowd = self.crowd
        while self._steps_left and (crowd.row < 0).all():
            self._advance(np.zeros((len(crowd.row), 2), np.float32))
        slots = np.flatnonzero(crowd.row >= 0)
        names = (self.scene.people[person] for person in self.scene.person[crowd.row[slots]])
        self._slots = {f"person_{name}": slot for name, slot in zip(names, slots, strict=True)}
        self.agents, obs = list(self._slots), crowd.observe()[0].numpy()
        return {agent: obs[slot] for agent, slot in self._slots.items()}

    def _advance(self, rows: np.ndarray) -> Any:
        self._steps_left -= 1
        return self.crowd.step([torch.from_numpy(rows)])[0]

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        rows, acted = np.zeros((len(self.crowd.row), 2), np.float32), self._slots
        for agent, slot in acted.items():
            if agent not in actions or not np.isfinite(actions[agent]).all():
                raise InputError(f"{agent} is in the scene, but was given no finite action.")
            rows[slot] = actions[agent]
        step = self._advance(rows)
        observations = {agent: step.next_obs[slot].numpy() for agent, slot in acted.items()}
        observations |= self._next_agents()
        rewards = {a: float(step.reward[acted[a]]) if a in acted else 0.0 for a in observations}
        terminated = {agent: agent not in self._slots for agent in observations}
        infos: dict[str, Any] = {agent: {} for agent in observations}
        return observations, rewards, terminated, dict.fromkeys(observations, False), infos
