"""Small envs with several agents."""

import numpy as np
import pytest
from gymnasium import spaces

pettingzoo = pytest.importorskip("pettingzoo")


class Relay(pettingzoo.ParallelEnv):
    """Runner i arrives at step 2i and stays for 3 steps. Even ones terminate, odd ones run out.

    Each observes its number, its age and its last action, and earns its number at each step.
    """

    metadata = {"name": "relay"}  # noqa: RUF012

    def __init__(self, count=4, listed=True):
        self.count = count
        if listed:
            self.possible_agents = [f"runner_{i}" for i in range(count)]
        self.spaces = spaces.Box(-99, 99, (3,), np.float32), spaces.Box(-1, 1, (1,), np.float32)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["runner_0"]
        return {"runner_0": np.zeros(3, np.float32)}, {"runner_0": {}}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        self.t += 1
        ages = {i: self.t - 2 * i for i in range(self.count) if 0 <= self.t - 2 * i <= 3}
        named = {f"runner_{i}": (i, age) for i, age in ages.items()}
        self.agents = [agent for agent, (_, age) in named.items() if age < 3]
        return (
            {a: np.float32([*own, *actions.get(a, [0])]) for a, own in named.items()},
            {a: float(i * (age > 0)) for a, (i, age) in named.items()},
            {a: age == 3 and i % 2 == 0 for a, (i, age) in named.items()},
            {a: age == 3 and i % 2 == 1 for a, (i, age) in named.items()},
            {a: {} for a in named},
        )


class Mixed(pettingzoo.ParallelEnv):
    """Two movers should go to 1, and a caller should name the light that it sees."""

    metadata = {"name": "mixed"}  # noqa: RUF012
    possible_agents = ("mover_0", "caller", "mover_1")

    def __init__(self):
        mover = spaces.Box(-9, 9, (1,), np.float32), spaces.Box(-2, 2, (1,), np.float32)
        caller = spaces.Box(0, 1, (3,), np.float32), spaces.Discrete(3, start=1)
        self.spaces = {"mover_0": mover, "caller": caller, "mover_1": mover}

    def observation_space(self, agent):
        return self.spaces[agent][0]

    def action_space(self, agent):
        return self.spaces[agent][1]

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.x, self.t, self.agents = self.random.uniform(-1, 0, 2), 0, list(self.possible_agents)
        return self._observe(), {agent: {} for agent in self.agents}

    def _observe(self):
        self.light = self.random.integers(3)
        own = np.float32(self.x[:1]), np.eye(3, dtype="f")[self.light], np.float32(self.x[1:])
        return dict(zip(self.possible_agents, own, strict=True))

    def step(self, actions):
        assert all(self.action_space(agent).contains(one) for agent, one in actions.items())
        self.x, self.t = (
            self.x + 0.1 * np.append(actions["mover_0"], actions["mover_1"]),
            self.t + 1,
        )
        paid = -abs(self.x[0] - 1), float(actions["caller"] == self.light + 1), -abs(self.x[1] - 1)
        agents, self.agents = self.agents, self.agents * (self.t < 15)
        ends = dict.fromkeys(agents, False), dict.fromkeys(agents, not self.agents)
        return self._observe(), dict(zip(agents, paid, strict=True)), *ends, {}


def mixed_expert(obs):
    return {
        agent: 1 + own.argmax() if agent == "caller" else np.clip(4 * (1 - own), -2, 2)
        for agent, own in obs.items()
    }


def walkers(people=12, steps=14):
    """Rows of frame, id, x and y. People cross a square from two sides, one after another."""
    rows = []
    for person in range(people):
        for step in range(steps):
            along, across = 0.5 * step, 0.7 * person + 0.02 * step * (steps - step)
            rows.append(
                [10 * (person + step), person + 1, *[(along, across), (across, along)][person % 2]]
            )
    return np.array(sorted(rows))
