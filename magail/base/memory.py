"""Refusing what would not fit in memory, before it is allocated."""

import contextlib
from pathlib import Path

import psutil

from magail.base.errors import InputError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> int:
    """The bytes that this process could still take, if it had the machine to itself."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().total + psutil.swap_memory().total - used.rss]
    with contextlib.suppress(OSError, ValueError):  # no such file, or it says "max"
        room.append(int(CONTAINER_LIMIT.read_text()) - used.rss)
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - used.vms)
    return min(room)


def require(size: float, what: object, remedy: str) -> None:
    if size > 1 << 26 and size > (room := available()):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, past the limit of "
            f"{room / 1e9:,.1f} GB that is free here. {remedy}"
        )
