"""Data-parallel training: the processes that `torchrun` starts, and all that passes between them.

Every function works in a single process too. Each rank must call them in the same order.
"""

import atexit
import contextlib
import contextvars
import datetime
import os
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from magail.base.errors import InputError, TrainingError, first_line

from .neighbours import Neighbours

T = TypeVar("T")
MOST_NEIGHBOURS = 16  # rank 0 adds for them all, so with more, gloo's ring is the better way
TIMEOUT_SECONDS = 300  # for a rank that is silent. One that has died is noticed at once
_groups: dict[int, Any] = {}  # by lane: two threads cannot keep one order in one group
_neighbours: dict[int, Neighbours] = {}  # by lane too, if all ranks share a machine
_lane = contextvars.ContextVar("lane", default=0)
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
    if 1 < count() <= MOST_NEIGHBOURS and all(gather(on_this_machine()[1] == count())):
        with _connected():
            for lane in _groups:
                _neighbours[lane] = Neighbours(
                    index(), count(), timeout.total_seconds(), from_first
                )


def _leave() -> None:
    _groups.clear()
    _neighbours.clear()
    if dist.is_initialized():
        dist.destroy_process_group()


def count() -> int:
    return dist.get_world_size() if _groups else 1


def index() -> int:
    return dist.get_rank() if _groups else 0


def on_this_machine() -> tuple[int, int]:
    """This rank's index among those of its machine, and their number."""
    if not _groups:
        return 0, 1
    return int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def share(total: int) -> int:
    """One rank's part of a number of envs or samples, rounded up."""
    return -(-total // count())


@contextlib.contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, EOFError) as error:
        cause = "went silent" if "timed out" in str(error).lower() else "has stopped"
        raise TrainingError(
            f"Rank {index()} cannot go on, as another rank {cause}. Start the job again with "
            "--resume."
        ) from error


@contextlib.contextmanager
def second_lane() -> Iterator[None]:
    """For work that may run beside other work, in another thread."""
    token = _lane.set(1)
    try:
        yield
    finally:
        _lane.reset(token)


def add_up(values: Tensor) -> Tensor:
    """The sum over the ranks, in place."""
    if count() > 1:
        _sizes.append(values.nbytes)
        with _connected():
            if _neighbours and values.is_cpu:
                _neighbours[_lane.get()].add_up(values)
            else:
                dist.all_reduce(values, group=_groups[_lane.get()])
    return values


def traffic() -> dict[str, float]:
    """What this rank has put into `add_up` since the last call."""
    metrics = {"Ranks/bytes": float(sum(_sizes)), "Ranks/messages": float(len(_sizes))}
    _sizes.clear()
    return metrics if count() > 1 else {}


def gather(value: T) -> list[T]:
    """Every rank's value, in their order."""
    values = [value] * count()
    if count() > 1:
        with _connected():
            if _neighbours:
                return list(map(pickle.loads, _neighbours[0].gather(pickle.dumps(value))))
            dist.all_gather_object(values, value)
    return values


def gather_at_first(value: T) -> list[T]:
    """As `gather`, for what is bulky. The other ranks keep only their own."""
    values = [value] * (count() if index() == 0 else 1)
    if count() > 1:
        with _connected():
            dist.gather_object(value, values if index() == 0 else None)
    return values


def from_first(value: T) -> T:
    """Rank 0's value."""
    box = [value]
    if count() > 1:
        with _connected():
            dist.broadcast_object_list(box)
    return box[0]


def jointly(job: Callable[[], T]) -> T:
    """Run a job that needs no other rank. If any rank refuses its input, all do."""
    if count() == 1:
        return job()
    result: Any = None
    refusal = ""
    try:
        result = job()
    except InputError as error:
        refusal = str(error)
    refusals = gather(refusal)
    for rank, message in enumerate(refusals):
        if message:
            raise InputError(message if len(set(refusals)) == 1 else f"On rank {rank}: {message}")
    return result
