"""Progress of the work outside a run's loop, which is shown only once that work takes long."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

from magail.base.terminal import printable

T = TypeVar("T")
R = TypeVar("R")

QUIET = ContextVar("QUIET", default=False)  # set by a run with --quiet
FIRST_SECONDS = 5.0  # of work, before the first line
LINE_SECONDS = 10.0  # between later ones


def note(message: str) -> None:
    """Tell the user something on standard error, above any bar, unless the run is quiet."""
    if not QUIET.get():
        tqdm.write(printable(f"note: {message}", sys.stderr), file=sys.stderr)


def with_progress(items: Collection[T], doing: str, unit: str) -> Iterator[T]:
    """Each item, with a line on standard error now and then.

    Args:
        doing: What the lines open with, such as "reading the clips".
        unit: What the items are, such as "files".
    """
    started = time.monotonic()
    due = started + FIRST_SECONDS
    for done, item in enumerate(items):
        now = time.monotonic()
        if done and now >= due and not QUIET.get():
            seconds_an_item = (now - started) / done
            left = tqdm.format_interval(seconds_an_item * (len(items) - done))
            line = f"{doing}: {done:,} of {len(items):,} {unit}, {left} left"
            print(line, file=sys.stderr, flush=True)
            due = now + LINE_SECONDS
        yield item


def reporting(work: Callable[[T], R], calls: int, doing: str, unit: str) -> Callable[[T], R]:
    """`work`, which shows its progress as it is called that many times."""
    progress = with_progress(range(calls), doing, unit)

    def counted(item: T) -> R:
        next(progress)
        return work(item)

    return counted
