"""Crowd as a PettingZoo `ParallelEnv`."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from magail.base.errors import InputError

from ..protocol import Step
from .crowd import IDLE, Crowd
from .scene import TOP_CHANGE, WIDTH, Scene

Observations = dict[str, np.ndarray]
Flags = dict[str, bool]
Infos = dict[str, dict[str, object]]


class CrowdEnv(ParallelEnv):
    """An episode is the whole scene. Those who `replay` are seen by the agents, but are none."""

    metadata: ClassVar = {"name": "crowd_v0", "render_modes": []}

    def __init__(self, scene: Scene, replay: float | Sequence[str] = 0.0) -> None:
        self.scene = scene
        self.replay = replay
        self.render_mode = None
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
        """What a person sees, which docs/crowds.md lists."""
        return self._observed

    def action_space(self, agent: str) -> spaces.Box:
        """A change of velocity in m/s, forwards and to the left."""
        return self._actions[agent]

    def reset(self, seed: int | None = None, options: object = None) -> tuple[Observations, Infos]:
        """Begin the scene, which is the same for every seed."""
        self.crowd = self._crowd()
        self._steps_left = self.scene.steps - 1
        observations = self._next_agents()
        return observations, {agent: {} for agent in observations}

    def _next_agents(self) -> Observations:
        """Time passes until there is someone to act, or the scene is over."""
        crowd = self.crowd
        while self._steps_left and (crowd.row == IDLE).all():
            self._advance(self._no_actions())
        self._slots = {}
        for slot in np.flatnonzero(crowd.row != IDLE):
            name = self.scene.people[self.scene.person[crowd.row[slot]]]
            self._slots[f"person_{name}"] = slot
        self.agents = list(self._slots)
        obs = crowd.observe()[0].numpy()
        return {agent: obs[slot] for agent, slot in self._slots.items()}

    def _no_actions(self) -> np.ndarray:
        return np.zeros((len(self.crowd.row), 2), np.float32)

    def _advance(self, actions: np.ndarray) -> Step:
        self._steps_left -= 1
        return self.crowd.step([torch.from_numpy(actions)])[0]

    def step(
        self, actions: Mapping[str, np.ndarray]
    ) -> tuple[Observations, dict[str, float], Flags, Flags, Infos]:
        """Move everyone on. Those who enter in this step are in its result, with a reward of 0."""
        acted = self._slots
        by_slot = self._no_actions()
        for agent, slot in acted.items():
            if agent not in actions or not np.isfinite(actions[agent]).all():
                raise InputError(f"{agent} is in the scene, but was given no finite action.")
            by_slot[slot] = actions[agent]
        step = self._advance(by_slot)

        observations = {agent: step.next_obs[slot].numpy() for agent, slot in acted.items()}
        observations.update(self._next_agents())
        rewards = dict.fromkeys(observations, 0.0)
        for agent, slot in acted.items():
            rewards[agent] = float(step.reward[slot])
        terminated = {agent: agent not in self._slots for agent in observations}
        truncated = dict.fromkeys(observations, False)
        infos: Infos = {agent: {} for agent in observations}
        return observations, rewards, terminated, truncated, infos
