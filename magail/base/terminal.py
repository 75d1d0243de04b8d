"""Users' text on a terminal of any encoding."""

import re
from typing import TextIO

# Control characters, those that reorder a line, and the bytes of a file name that are no text.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, stream: TextIO) -> str:
    """One line, with an escape for each character that `stream` would act on or cannot show."""
    encoding = getattr(stream, "encoding", None) or "utf-8"  # a notebook's stream may have none
    text = UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)
