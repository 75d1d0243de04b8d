"""What keeps an env in the main process: whatever would make it act otherwise in a forked one."""

import collections
import contextlib
import itertools
import pickle
import random
import sys
from collections.abc import Iterator, Mapping

import gymnasium
import numpy as np
import psutil
import torch
from gymnasium.utils.env_checker import data_equivalence

from .workers import HasEnv, Workers

CAN_FORK = sys.platform == "linux"  # on macOS, system libraries crash in a forked process
NO_FORK = "that needs Linux"
HOLDS_RESOURCES = "it keeps a thread, a connection or a file open"
GLOBAL_RANDOMNESS = "it draws global random numbers, in place of those of its own `np_random`"
SHARED_VARIABLE = "its steps change `{}`, which all its copies share"
SHARED_STATE = "its episodes depend on more than their seeds, as when its copies share a generator"

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
WATCHED_ENTRIES = 100  # of a shared list or dict, from the first


class Obstacle(Exception):
    """Its message says why an env cannot move to another process."""


class Observer:
    """Looks for obstacles in what an env does in this process.

    Attributes:
        obstacle: The latest that was seen, or "".
    """

    def __init__(self) -> None:
        self.obstacle = ""

    @contextlib.contextmanager
    def making(self) -> Iterator[None]:
        """Around the making of envs. A fork loses their threads, and shares their files."""
        process = psutil.Process()
        threads = process.num_threads()
        files = _open_files(process)
        yield
        if process.num_threads() > threads or _open_files(process) > files:
            self.obstacle = HOLDS_RESOURCES

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        """Around resets and steps. Every worker would draw the same global random numbers."""
        generators = _global_generators()
        with self.making():
            yield
        if _global_generators() != generators:
            self.obstacle = GLOBAL_RANDOMNESS

    @contextlib.contextmanager
    def stepping(self, env: object) -> Iterator[None]:
        """Around one step, late enough for caches to be full. Each worker has its own globals."""
        before = _shared_variables(env)
        yield
        for name, value in _shared_variables(env).items():
            if value != before.get(name):
                self.obstacle = SHARED_VARIABLE.format(name)


def _open_files(process: psutil.Process) -> int:
    return process.num_fds() if CAN_FORK else 0


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


def _shared_variables(env: object) -> dict[str, object]:
    """A summary of each variable of the classes and modules of an env and of its wrappers."""
    summaries = _shared_variables(env.env) if isinstance(env, gymnasium.Wrapper) else {}
    for cls in type(env).__mro__:
        module = sys.modules.get(cls.__module__, cls)
        for prefix, owner in ((cls.__name__, cls), (cls.__module__, module)):
            for name, value in list(vars(owner).items()):
                summaries[f"{prefix}.{name}"] = _summary(value)
    return summaries


def _summary(value: object) -> object:
    """What changes as a counter counts, a generator draws or a record grows. It is cheap."""
    if type(value) in GENERATORS:
        return pickle.dumps(value)
    if isinstance(value, int | float | np.number | itertools.count):
        return repr(value)
    if isinstance(value, list | dict | set | collections.deque):
        entries = value.values() if isinstance(value, dict) else value
        first = itertools.islice(entries, WATCHED_ENTRIES)
        return len(value), [repr(one) for one in first if isinstance(one, int | float)]
    return None


def check_independent(items: Mapping[int, HasEnv], name: str, timeout: float) -> None:
    """Raise `Obstacle` unless the last env starts alike, whether or not the first has just done so.

    The envs are reset in processes that are then thrown away, so no episode is disturbed.
    """
    first, *_, last = items
    starts = []
    for seeds in ({first: 0, last: 1}, {last: 1}):
        with thrown_away(items, name) as worker:
            worker.ask(_reset, seeds)
            starts.append(worker.answers(timeout)[last])
    if not data_equivalence(starts[0], starts[1], exact=True):
        raise Obstacle(SHARED_STATE)


def _reset(item: HasEnv, seed: int) -> object:
    return item.env.reset(seed=seed)[0]


@contextlib.contextmanager
def thrown_away(items: Mapping[int, HasEnv], name: str) -> Iterator[Workers[HasEnv]]:
    """One worker with copies of the items, which it never closes."""
    worker = Workers([items], name)
    try:
        yield worker
    finally:
        worker.kill()
