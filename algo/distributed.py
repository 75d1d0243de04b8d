"""Data-parallel training: the processes that `torchrun` starts, and all that passes between them.

Every function works in a single process too. Each rank must call them in the same order.
"""

import atexit
import contextlib
import contextvars
import datetime
import math
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from magail.base.errors import InputError, TrainingError, first_line

T = TypeVar("T")
TIMEOUT_SECONDS = 300  # for a rank that is silent. One that has died is noticed at once
_groups: dict[int, Any] = {}  # one for each thread: two cannot keep one order in one group
_group = contextvars.ContextVar("group", default=0)
_sizes: list[int] = []  # of the messages that were reduced since `traffic` was last called


def join() -> None:
    """Connect to the other ranks, if the environment says that there are any."""
    if not dist.is_available() or _groups:
        return
    if not dist.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return
    timeout = datetime.timedelta(seconds=float(os.environ.get("MAGAIL_TIMEOUT", TIMEOUT_SECONDS)))
    if not dist.is_initialized():
        gpus = torch.cuda.is_available() and dist.is_nccl_available()
        try:
            dist.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=timeout)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"WORLD_SIZE is set, but the ranks cannot connect: {first_line(error)}. Start them "
                "with torchrun."
            ) from error
        atexit.register(_leave)
    with _connected():
        _groups.update({0: None, 1: dist.new_group(timeout=timeout)})


def _leave() -> None:
    _groups.clear()
    if dist.is_initialized():
        dist.destroy_process_group()


def world_size() -> int:
    """The number of ranks."""
    return dist.get_world_size() if _groups else 1


def rank() -> int:
    """This process's index among them."""
    return dist.get_rank() if _groups else 0


def local_rank_and_size() -> tuple[int, int]:
    """This rank's index among those of its machine, and their number."""
    if not _groups:
        return 0, 1
    return int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def per_rank(total: int) -> int:
    """One rank's part of a number of envs or samples, rounded up."""
    return math.ceil(total / world_size())


@contextlib.contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, EOFError) as error:
        said = " ".join(str(error).split())[:500].rstrip(".")
        cause = ""
        if re.search("timed out|timeout", said, re.IGNORECASE):
            cause = ", as another rank went silent"
        elif re.search("closed|reset by peer|broken pipe", said, re.IGNORECASE):
            cause = ", as another rank has stopped"
        raise TrainingError(
            f"Rank {rank()} cannot go on{cause}. torch.distributed says: {said}. Once that is "
            "mended, start the job again with --resume."
        ) from error


@contextlib.contextmanager
def second_group() -> Iterator[None]:
    """For work that may run beside other work, in another thread."""
    token = _group.set(1)
    try:
        yield
    finally:
        _group.reset(token)


def all_reduce(values: Tensor) -> Tensor:
    """The sum over the ranks, in place."""
    if world_size() > 1:
        _sizes.append(values.nbytes)
        with _connected():
            dist.all_reduce(values, group=_groups[_group.get()])
    return values


def traffic() -> dict[str, float]:
    """What this rank has put into `all_reduce` since the last call."""
    metrics = {"Ranks/bytes": float(sum(_sizes)), "Ranks/messages": float(len(_sizes))}
    _sizes.clear()
    return metrics if world_size() > 1 else {}


def gather(value: T) -> list[T]:
    """Every rank's value, in their order."""
    values = [value] * world_size()
    if world_size() > 1:
        with _connected():
            dist.all_gather_object(values, value)
    return values


def gather_at_first(value: T) -> list[T]:
    """As `gather`, for what is bulky. The other ranks keep only their own."""
    values = [value] * (world_size() if rank() == 0 else 1)
    if world_size() > 1:
        with _connected():
            dist.gather_object(value, values if rank() == 0 else None)
    return values


def broadcast(value: T) -> T:
    """Rank 0's value."""
    box = [value]
    if world_size() > 1:
        with _connected():
            dist.broadcast_object_list(box)
    return box[0]


def fail_together(job: Callable[[], T]) -> T:
    """Run a job that needs no other rank. If any rank refuses its input, all do."""
    if world_size() == 1:
        return job()
    result: Any = None
    refusal = ""
    try:
        result = job()
    except InputError as error:
        refusal = str(error)
    refusals = gather(refusal)
    for other, message in enumerate(refusals):
        if message:
            raise InputError(message if len(set(refusals)) == 1 else f"On rank {other}: {message}")
    return result
