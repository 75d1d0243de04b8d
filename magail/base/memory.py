"""Refusing what would not fit in memory, before it is allocated."""

import contextlib
from pathlib import Path

import psutil

from magail.base.errors import InputError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
SMALL_BYTES = 1 << 26  # up to which an allocation is not worth asking the system about


def available() -> int:
    """The bytes that this process could still take, if it had the machine to itself."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().total + psutil.swap_memory().total - used.rss]
    with contextlib.suppress(OSError, ValueError):  # no such file, or it says "max"
        room.append(int(CONTAINER_LIMIT.read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS"):  # only Linux and FreeBSD have it
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space > 0:
            room.append(address_space - used.vms)
    return min(room)


def require(size: float, what: object, remedy: str) -> None:
    """Refuse `what` if the `size` bytes that it needs are not `available`."""
    if size <= SMALL_BYTES:
        return
    room = available()
    if size > room:
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, past the limit of "
            f"{room / 1e9:,.1f} GB that is free here. {remedy}"
        )
