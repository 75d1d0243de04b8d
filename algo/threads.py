"""Sharing the cores between physics and learning.

Small networks gain little from threads inside each operation, and idle torch threads spin on the
cores that physics needs. So independent halves of an update run side by side instead.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from . import distributed

A = TypeVar("A")
B = TypeVar("B")


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Inside, torch uses that many threads in each operation."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def wide_vectors() -> Iterator[None]:
    """Multiply matrices with AVX-512 on AMD's processors, where MKL does not: twice as fast.

    Allowing bfloat16 is PyTorch's only public way to oneDNN's kernels. Those keep to float32 unless
    the processor has AMX, so with that nothing is changed.
    """
    has: Mapping[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    if not has.get("avx512_bf16") or has.get("amx_bf16"):
        yield
        return
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = matmul.fp32_precision
    matmul.fp32_precision = "bf16"
    try:
        yield
    finally:
        matmul.fp32_precision = before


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
