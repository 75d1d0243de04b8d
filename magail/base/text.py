"""Reading text files as editors and spreadsheets save them."""

import itertools
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit

from magail.base import limits, storage
from magail.base.errors import InputError, first_line, suggest

Keyed = dict[str, Any]  # values by name, as a config or a stored file holds them

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # of a file without a byte-order mark
# No-break and zero-width spaces and the typographic minus arrive with text copied from a page.
PLAIN = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\u2212": "-"}
NOT_ASCII = bytes([0, *range(128, 256)])


def decode(content: bytes) -> str | None:
    """The text of a whole file, with \\n for every line end, or None if it is not text."""
    text = UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or ""
    text = text.rstrip("\x1a\0")
    if "\0" in text:
        return None
    for typographic, usual in PLAIN.items():
        text = text.replace(typographic, usual)
    return _with_plain_line_ends(text)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = storage.MAX_BYTES) -> str:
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


class _Int(int):
    """A number from a config. Where text is wanted, it is the `text` that was typed."""

    text: str


class _Float(float):
    text: str


def _typed_float(typed: str) -> float:
    number = _Float(typed)
    number.text = typed
    return number


def as_typed(value: Any) -> str:
    return getattr(value, "text", str(value))


def typed_path(value: Any) -> str:
    return os.path.expanduser(as_typed(value).strip().replace("\\", "/"))


def plain(value: Any) -> Any:
    """With only the types that can be stored, and within the limits on a config's size."""
    left = itertools.count(limits.CONFIG_VALUES, -1)

    def copy(value: Any, depth: int) -> Any:
        if depth > limits.NESTING:
            raise ValueError(f"nested past the limit of {limits.NESTING} levels")
        if not next(left):
            raise ValueError(f"past the limit of {limits.CONFIG_VALUES:,} values")
        if type(value) is dict:
            return {copy(key, depth): copy(item, depth + 1) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(copy(item, depth + 1) for item in value)
        return (
            int(value) if type(value) is _Int else float(value) if type(value) is _Float else value
        )

    return copy(value, 0)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML libraries silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key is no name", problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"{key.value} is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > limits.CONFIG_VALUES // 100:  # merges of merges multiply
            raise ValueError(f"a mapping is past the limit of {limits.CONFIG_VALUES // 100:,} keys")

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        """YAML 1.1 would read 010 as eight, and 12:30 as 750."""
        if ":" in node.value:
            return node.value
        number: _Int | _Float
        if node.tag.endswith("float"):
            number = _Float(self.construct_yaml_float(node))
        else:
            number = _Int(node.value if node.value.isdigit() else self.construct_yaml_int(node))
        number.text = node.value
        return number


# YAML 1.1 reads 3e-4 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def option_name(key: object) -> str:
    """A key as our names are spelled: `Task-Weight` is `task_weight`."""
    return re.sub(r"[-\s]+", "_", str(key).strip().lstrip("-")).lower()


def entry(content: Any, name: str) -> Any:
    """One setting, however its key is spelled, before the rest are checked. Else None."""
    entries = content.items() if isinstance(content, Mapping) else ()
    return next((value for key, value in entries if option_name(key) == name), None)


def keyed(content: Any, known: Collection[str], where: object, version: int = 0) -> dict[str, Any]:
    """A mapping with only `known` keys, however spelled, and of at most that `version`."""
    if not isinstance(content, Mapping):
        raise InputError(
            f"{where} holds no settings where some belong. Write them as `name: value`."
        )
    result: dict[str, Any] = {}
    for key, value in content.items():
        name = option_name(key)
        if version and name == "version":
            if value is not None and str(value) not in map(str, range(1, version + 1)):
                raise InputError(
                    f"{where} has format version {value}, but this magail reads {version}. "
                    "Upgrade magail."
                )
        elif name not in known:
            raise InputError(f"{where}: {key} is not an option.{suggest(name, known)}")
        elif name in result:
            raise InputError(f"{where}: {name} is set twice. Keep one.")
        else:
            result[name] = value
    return result


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{name} is set twice")
    return dict(pairs)


def parse(text: str) -> Any:
    """JSON, or else YAML. A ValueError says what is wrong with it."""
    if re.search(rf"([\[{{]\s*){{{limits.NESTING + 1}}}", text):  # the parsers would take long
        raise ValueError(f"nested past the limit of {limits.NESTING} levels")
    try:
        try:
            content = json.loads(text, object_pairs_hook=_without_repeats, parse_float=_typed_float)
        except json.JSONDecodeError:
            content = yaml.load(text.expandtabs(2), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"not valid YAML{line}: {error.problem}") from error
    except RecursionError:
        raise ValueError(f"nested past the limit of {limits.NESTING} levels") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"not valid YAML: {first_line(error)}") from error
    plain(content)
    return content


def read_yaml(path: Path) -> Any:
    """A YAML or JSON file, or a TOML file of that ending."""
    text = read_text(path, limits.CONFIG_BYTES)
    try:
        if path.suffix.lower() != ".toml":
            return parse(text)
        content = tomllib.loads(text, parse_float=_typed_float)
        plain(content)
        return content
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {first_line(error)}.") from error
    except RecursionError:
        raise InputError(f"{path} is nested past the limit of {limits.NESTING} levels.") from None
    except ValueError as error:
        raise InputError(f"{path} is {error}.") from error
