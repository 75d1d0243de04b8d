"""Counting env steps, whatever they are taken for: training, a check or an evaluation.

Whatever steps an env reports here, and the steps go to the `Tally` that is counting, if one is.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Action = TypeVar("Action")
Result = TypeVar("Result")

_counting: ContextVar["Tally | None"] = ContextVar("counting", default=None)


class Tally:
    """A number of env steps, to which several threads may add."""

    def __init__(self) -> None:
        self.steps = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """The steps that are taken inside count here. Another thread needs this `Context`."""
        token = _counting.set(self)
        try:
            yield
        finally:
            _counting.reset(token)

    def add(self, steps: int) -> None:
        """Count that many more."""
        with self._lock:
            self.steps += steps


def count(steps: int) -> None:
    """Report steps that have been taken."""
    tally = _counting.get()
    if tally is not None:
        tally.add(steps)


def step_once(step: Callable[[Action], Result], action: Action) -> Result:
    """Call a plain env's `step`. That is one step, even if the env is built on a batched one."""
    token = _counting.set(None)
    try:
        result = step(action)
    finally:
        _counting.reset(token)
    count(1)
    return result
