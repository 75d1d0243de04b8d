"""Users' text on a terminal of any encoding."""

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import TextIO

GAP = "  "  # between columns

# Control characters, those that reorder a line, and the bytes of a file name that are no text.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, stream: TextIO) -> str:
    """One line, with an escape for each character that `stream` would act on or cannot show."""
    encoding = getattr(stream, "encoding", None) or "utf-8"  # a notebook's stream may have none
    text = UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of an indented table, in which each column is as wide as its longest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [GAP + GAP.join(map(str.ljust, row, widths)).rstrip() for row in rows]


def command_line(*words: object) -> str:
    """A `magail` command with these words, as it can be pasted into this machine's shell."""
    program = ["magail"] if shutil.which("magail") else [sys.executable, "-m", "magail"]
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([*program, *map(str, words)])
