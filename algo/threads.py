"""Sharing the cores between physics and learning.

Small networks gain little from threads inside each operation, and idle torch threads spin on the
cores that physics needs. So independent halves of an update run side by side instead.
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from magail import _moved

from . import distributed

A = TypeVar("A")
B = TypeVar("B")


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class WorkerPair:
    """Two workers with half of `threads` each. One thread and two give the same numbers."""

    def __init__(self, threads: int = 1) -> None:
        self.width = max(threads // 2, 1)  # torch threads of each
        self._pool = ThreadPoolExecutor(1) if threads > 1 else None

    def both(self, first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
        """Call two functions, neither of which writes what the other reads."""
        if self._pool is None:
            return first(), self._as_second(second)
        other = self._pool.submit(self._as_second, second)
        try:
            return first(), other.result()
        finally:
            other.exception()  # waits, so that nothing runs on behind an error

    def _as_second(self, job: Callable[[], B]) -> B:
        if self._pool and torch.get_num_threads() != self.width:  # each thread has its own setting
            torch.set_num_threads(self.width)
        with distributed.second_group():
            return job()


_moved.restore(__name__)
