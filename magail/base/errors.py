"""The errors that users see, and helpers for their messages. Every layer may import this."""

import contextlib
import difflib
import errno
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import TypeVar

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
FROM_THE_ENV = "This was raised by the env"
LONGEST_MESSAGE = 1500  # characters: about a screen
LONGEST_QUOTE = 200  # characters of a library's error
LONGEST_WORD = 100  # characters that a suggestion is sought for
ELLIPSIS = " ... "


class _Message(Exception):
    def __str__(self) -> str:
        """A long message is cut in the middle: it opens with the cause and ends with the remedy."""
        text = super().__str__()
        if len(text) <= LONGEST_MESSAGE:
            return text
        head = LONGEST_MESSAGE // 2
        tail = head - len(ELLIPSIS)
        return text[:head] + ELLIPSIS + text[-tail:]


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
    """Whether the error was raised inside `in_env`."""
    return any(note.startswith(FROM_THE_ENV) for note in getattr(error, "__notes__", ()))


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the nearest known word, or "" if none is near."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower()[:LONGEST_WORD], by_lower, n=1, cutoff=0.5)
    if not near:
        return ""
    return f" Did you mean {by_lower[near[0]]}?"


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in a message of ours."""
    lines = str(error).strip().splitlines()
    if not lines:
        return type(error).__name__
    return lines[0][:LONGEST_QUOTE].rstrip(".")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which `extra` brings it and what `purpose` needs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.split('.')[0]}, which cannot be imported "
            f"({first_line(error)}). In a clone of magail, run: pip install '.[{extra}]'"
        ) from error


def each_usable(
    items: Sequence[Item], load: Callable[[Item], Loaded], skip_bad: bool
) -> tuple[list[tuple[Item, Loaded]], list[str]]:
    """Load each of several inputs. With `skip_bad`, go on without those that are refused.

    Returns:
        Each item that loaded with its result, and the refusal of each of the others.
    """
    loaded = []
    refusals = []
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
