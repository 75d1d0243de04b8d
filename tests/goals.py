"""Envs with a goal, and methods as a user would write them."""

import os
import signal

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from support import Slider
from torch import nn

import magail


class Reach(Slider):
    """The episode ends, with success, once the point has passed 1."""

    def __init__(self, key="is_success"):
        super().__init__()
        self.key = key

    def step(self, action):
        obs, _, _, truncated, _ = super().step(action)
        return obs, float(self.x > 1), self.x > 1, truncated, {self.key: np.float32(self.x > 1)}


class Switches(gymnasium.Env):
    """Pays for each part of the action that is the one which the observation asks for."""

    def __init__(self, binary=False):
        several = spaces.MultiDiscrete([2, 3, 4], start=[0, -1, 5])
        self.action_space = spaces.MultiBinary([1, 3]) if binary else several
        self.observation_space = spaces.Box(-9, 9, self.action_space.shape, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.action_space.seed(int(self.np_random.integers(2**31)))
        self.t = 0
        return self._ask(), {}

    def _ask(self):
        self.wanted = self.action_space.sample()
        return self.wanted.astype(np.float32)

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        reward, self.t = float(np.mean(action == self.wanted)), self.t + 1
        return self._ask(), reward, False, self.t >= 10, {}


class Fragile(Slider):
    """Breaks in training, in the way that `fault` names, for as long as a file `broken` exists."""

    def __init__(self, fault=""):
        super().__init__()
        self.fault = fault

    def step(self, action):
        if self.fault and os.path.exists("broken"):
            if self.fault == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ZeroDivisionError("the motor burned")
        return super().step(action)


class Residual(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.first, self.norm = nn.Linear(inputs, width), nn.LayerNorm(width)
        self.second = nn.Linear(width, width)
        self.register_buffer("count", torch.zeros((), dtype=torch.long))

    def forward(self, rows):
        rows = self.first(rows)
        return rows + self.second(self.norm(rows).tanh())


class Deep(magail.MAGAIL):
    """Every network is its own."""

    width: int = magail.option(8, "Of each network.", low=1)
    scale: float = magail.option(1, "Has no effect.")

    def make_actor(self):
        actor = super().make_actor()
        return actor.use_trunk(Residual(actor.inputs, self.width))

    def make_critic(self, heads):
        critic = super().make_critic(heads)
        return critic.use_trunk(Residual(critic.inputs, self.width))

    def make_disc(self, width):
        return super().make_disc(width).use_trunk(Residual(width, self.width))
