"""Reading text files as editors and spreadsheets save them, and the settings in them."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from bs4 import UnicodeDammit

from magail.base import limits, storage
from magail.base.errors import InputError, suggest
from magail.base.parsing import Parsed, TypedFloat, TypedInt, parse, parse_toml

Keyed = dict[str, Parsed]  # values by name, as a config or a stored file holds them

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # of a file without a byte-order mark
# No-break and zero-width spaces and the typographic minus arrive with text copied from a page.
TYPOGRAPHIC = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\u2212": "-"}
END_PADDING = "\x1a\0"  # DOS's end-of-file mark, and zeros
NOT_ASCII = bytes([0, *range(128, 256)])


def decode(content: bytes) -> str | None:
    """The text of a whole file, with \\n for every line end, or None if it is not text."""
    text = UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or ""
    text = text.rstrip(END_PADDING)
    if "\0" in text:
        return None
    for typographic, usual in TYPOGRAPHIC.items():
        text = text.replace(typographic, usual)
    return _with_plain_line_ends(text)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = limits.FILE_BYTES) -> str:
    """The text of a file of at most `limit` bytes."""
    storage.read_head(path, limit)
    text = decode(path.read_bytes())
    if text is None:
        raise InputError(f"{path} is not a text file, or not in UTF-8. Save it as that.")
    return text


def opening(path: Path, size: int = 1 << 16) -> str:
    """The ASCII characters among a file's first `size` bytes, or "" for a binary container.

    Formats are told by words in ASCII, so this needs no encoding, and no letter is cut in two.
    """
    head = storage.read_head(path, size=size)
    if head.startswith(storage.CONTAINER_MAGIC):
        return ""
    return _with_plain_line_ends(head.translate(None, NOT_ASCII).decode("ascii"))


def read_yaml(path: Path) -> Parsed:
    """The content of a YAML or JSON file, or of a TOML file with that ending."""
    text = read_text(path, limits.CONFIG_BYTES)
    try:
        if path.suffix.lower() == ".toml":
            return parse_toml(text)
        return parse(text)
    except ValueError as error:
        raise InputError(f"{path} is {error}.") from error


def as_typed(value: object) -> str:
    """A config's value as text. A number is spelled as it was typed: 001 stays "001"."""
    if isinstance(value, TypedInt | TypedFloat):
        return value.text
    return str(value)


def typed_path(value: object) -> str:
    """A config's value as a path, which may have a ~ or the backslashes of Windows."""
    return os.path.expanduser(as_typed(value).strip().replace("\\", "/"))


def option_name(key: object) -> str:
    """A key as our names are spelled: `Task-Weight` is `task_weight`."""
    return re.sub(r"[-\s]+", "_", str(key).strip().lstrip("-")).lower()


def entry(content: object, name: str) -> Parsed:
    """One setting, however its key is spelled, before the rest are checked. None if it is unset."""
    if not isinstance(content, Mapping):
        return None
    for key, value in content.items():
        if option_name(key) == name:
            return value
    return None


def keyed(content: object, known: Collection[str], where: object, version: int = 0) -> Keyed:
    """The settings in a user's mapping, under our spelling of their names.

    Args:
        known: The names that it may hold. Any other is refused.
        where: What a refusal calls `content`, such as its file.
        version: The newest format version that its key `version` may state, which is then left
            out. With 0, that is a key like any other.
    """
    if not isinstance(content, Mapping):
        raise InputError(
            f"{where} holds no settings where some belong. Write them as `name: value`."
        )
    settings: Keyed = {}
    for key, value in content.items():
        name = option_name(key)
        if version and name == "version":
            _check_version(value, version, where)
        elif name not in known:
            raise InputError(f"{where}: {key} is not an option.{suggest(name, known)}")
        elif name in settings:
            raise InputError(f"{where}: {name} is set twice. Keep one.")
        else:
            settings[name] = value
    return settings


def _check_version(stated: object, newest: int, where: object) -> None:
    readable = [str(version) for version in range(1, newest + 1)]
    if stated is not None and str(stated) not in readable:
        raise InputError(
            f"{where} has format version {stated}, but this magail reads {newest}. Upgrade magail."
        )
