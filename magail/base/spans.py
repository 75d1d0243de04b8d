"""A span of seconds after a file's name, as in `walk.bvh@1.5-4`. No torch here.

A file that really has such a name is that file, whole.
"""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from magail.base.errors import InputError

MARK = "@"
SECONDS = r"\d{1,9}(?:\.\d*)?|\.\d+"
SPAN = re.compile(rf"({SECONDS})-({SECONDS})?", re.ASCII)


class Span(NamedTuple):
    """Seconds from a clip's first frame. Both ends belong to it."""

    start: float
    end: float  # infinite for the rest of the clip

    def __str__(self) -> str:
        start, end = (f"{seconds:.9f}".rstrip("0").rstrip(".") for seconds in self)
        return f"{start}-{end}".removesuffix("inf")


def file_of(path: Path | str) -> Path:
    """The path without its span, if it has one."""
    path = Path(path)
    name = path.name.rpartition(MARK)[0]
    if name and not os.path.lexists(path) and os.path.exists(path.parent / name):
        return path.parent / name
    return path


def span_of(path: Path | str) -> Span | None:
    """The span after the file's name, if there is one."""
    file = file_of(path)
    if file == Path(path):
        return None
    text = Path(path).name.rpartition(MARK)[2]
    match = SPAN.fullmatch(text)
    if match is None:
        raise InputError(
            f"{path} does not exist, and {text!r} is no span of {file.name}. Give seconds, as in "
            f"{file.name}@1.5-4, or {file.name}@1.5- for all after 1.5 s."
        )
    span = Span(float(match[1]), float(match[2] or math.inf))
    if span.end <= span.start:
        raise InputError(f"The span of {path} must end after it starts. Give START-END in seconds.")
    return span


def with_span(path: Path | str, span: Span | str | None) -> str:
    """The name of that span of a file, or without one the file's own."""
    if span is None:
        return str(path)
    return f"{path}{MARK}{span}"


def refuse_span(path: Path | str, what: str) -> None:
    """Refuse a span after the name of something that has none, which is `what`."""
    if span_of(path):
        raise InputError(f"{path} has a span, but only a clip can be trimmed, and not {what}.")


def stem_of(name: str) -> str:
    """A clip's name without its ending: `walk.bvh@1.5-4` gives `walk@1.5-4`."""
    file, span = _parts(name)
    return with_span(file.stem, span)


def renamed(name: str, addition: str) -> str:
    """A clip's name with more text before its ending, as in `walk-mirrored.bvh@1.5-4`."""
    file, span = _parts(name)
    return with_span(f"{file.stem}{addition}{file.suffix}", span)


def _parts(name: str) -> tuple[Path, str | None]:
    """The file and the span in the name of a clip that has been read."""
    file, _, span = name.rpartition(MARK)
    if file and SPAN.fullmatch(span):
        return Path(file), span
    return Path(name), None
