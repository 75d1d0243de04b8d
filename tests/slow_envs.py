"""Envs that are slow enough to be sent to worker processes, and some that cannot be."""

import os
import queue
import signal
import threading
import time

import gymnasium
import numpy as np
from gymnasium import spaces

SHARED_NOISE = np.random.default_rng(0)


class Slow(gymnasium.Env):
    """A noisy walk with a mask, a goal and episodes of several lengths.

    Each step adds its process's id to the file `trace`, which so counts them all.
    """

    observation_space = spaces.Dict(x=spaces.Box(-99, 99, (2,), np.float32))
    action_space = spaces.Discrete(3)

    def __init__(self, seconds=0.003):
        self.seconds = seconds
        self.home = os.getpid()
        self.life = 0

    def noise(self):
        return self.np_random.normal(size=2)

    def _observe(self):
        self.mask = self.np_random.permutation(np.int8([0, 1, 1]))
        return {"x": self.x.astype("f")}, {"action_mask": self.mask, "success": self.x[0] > 1}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.normal(size=2)
        self.time = 0
        return self._observe()

    def step(self, action):
        assert self.mask[action]
        time.sleep(self.seconds)
        with open("trace", "a") as trace:
            print(os.getpid(), file=trace)
        self.life += 1
        self.time += 1
        self.x = self.x + 0.2 * (action - 1 + self.noise())
        obs, info = self._observe()
        return obs, -abs(self.x[0]), abs(self.x[1]) > 2.5, self.time >= 25, info

    def close(self):
        with open("closed", "a") as closed:
            print(self.life, file=closed)


class GlobalNoise(Slow):
    def noise(self):
        return np.random.normal(size=2)


class ModuleNoise(Slow):
    def noise(self):
        return SHARED_NOISE.normal(size=2)


class Curriculum(Slow):
    steps = 0

    def noise(self):
        Curriculum.steps += 1
        return super().noise() * Curriculum.steps / 100


class NumberedEpisodes(Slow):
    episodes = 0

    def reset(self, **options):
        obs, info = super().reset(**options)
        NumberedEpisodes.episodes += 1
        return {"x": obs["x"] + NumberedEpisodes.episodes}, info


class OpenFile(Slow):
    def __init__(self):
        super().__init__()
        self.file = open(os.devnull)  # noqa: SIM115

    def close(self):
        self.file.close()


class NeedsItsProcess(Slow):
    """As one that uses CUDA does."""

    def noise(self):
        if os.getpid() != self.home:
            raise RuntimeError("Cannot re-initialize the device.")
        return super().noise()


def served_by_a_thread():
    """A factory of envs that wait for one older thread, and so hang in a fork."""
    asked = queue.SimpleQueue()

    def serve():
        while True:
            asked.get().set()

    class Served(Slow):
        def noise(self):
            answered = threading.Event()
            asked.put(answered)
            answered.wait()
            return super().noise()

    threading.Thread(target=serve, daemon=True).start()
    return Served


class GearError(Exception):
    """Pickle cannot make it again, as its arguments are not those of `Exception`."""

    def __init__(self, gear, load):
        super().__init__(f"gear {gear} broke under {load} N")


class Breaks(Slow):
    """It fails in a worker, at its step 40."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    def noise(self):
        if os.getpid() != self.home and self.life == 40:
            self.break_down()
        return super().noise()

    def break_down(self):
        if self.how == "raises":
            raise ZeroDivisionError("the gear broke")
        if self.how == "raises its own":
            raise GearError(2, 300)
        os.kill(os.getpid(), signal.SIGSEGV)
