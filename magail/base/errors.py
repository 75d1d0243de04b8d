"""The errors that users see, and helpers for their messages. Every layer may import this."""

import contextlib
import difflib
import errno
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
FROM_THE_ENV = "This was raised by the env"
LONGEST = 1500  # characters of a message: about a screen


class _Message(Exception):
    def __str__(self) -> str:
        """Cut in the middle, as it opens with the cause and ends with the remedy."""
        text, half = super().__str__(), LONGEST // 2
        return text if len(text) <= LONGEST else f"{text[:half]} ... {text[5 - half :]}"


class InputError(_Message, ValueError):
    """A bad file or option. The command line prints it and exits with status 2."""


class TrainingError(_Message, RuntimeError):
    """A run that cannot go on. The command line prints it and exits with status 1."""


@contextlib.contextmanager
def in_env(name: str) -> Iterator[None]:
    """Mark what the user's env raises, so that it is not taken for a fault of ours."""
    try:
        yield
    except Exception as error:
        error.add_note(f"{FROM_THE_ENV} {name}.")
        raise


def is_from_env(error: BaseException) -> bool:
    return any(note.startswith(FROM_THE_ENV) for note in getattr(error, "__notes__", ()))


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the nearest known word, or "" if none is near."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower()[:100], by_lower, n=1, cutoff=0.5)
    return f" Did you mean {by_lower[near[0]]}?" if near else ""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in a message of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.split('.')[0]}, which cannot be imported "
            f"({first_line(error)}). In a clone of magail, run: pip install '.[{extra}]'"
        ) from error


def each_usable(
    items: Sequence[A], load: Callable[[A], B], skip_bad: bool
) -> tuple[list[tuple[A, B]], list[str]]:
    """The items that load, with their results, and why the others were skipped."""
    loaded, refusals = [], []
    for item in items:
        try:
            loaded.append((item, load(item)))
        except InputError as error:
            if len(items) == 1:
                raise
            if not skip_bad:
                raise InputError(f"{error} To go on without it, pass --skip-bad.") from error
            refusals.append(str(error))
    if not loaded:
        raise InputError(f"Every file was skipped. The first: {refusals[0]}")
    return loaded, refusals
