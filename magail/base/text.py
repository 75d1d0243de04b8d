"""Reading text files as editors and spreadsheets save them."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from magail.base import storage
from magail.base.errors import InputError, first_line, suggest

MAX_YAML_BYTES = 1 << 20
# Given every encoding to choose from, it takes a short UTF-8 file with one symbol for Chinese.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# No-break and zero-width spaces and the typographic minus arrive with text copied from a page.
PLAIN = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\u2212": "-"})


def decode(content: bytes) -> str | None:
    """The text, with \\n for every line end, or None if these bytes are not text."""
    if (match := charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS).best()) is None:
        return None
    text = str(match).rstrip("\x1a")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else text.translate(PLAIN)


def read_text(path: Path, limit: int = storage.MAX_BYTES) -> str:
    storage.read_head(path, limit)
    if (text := decode(path.read_bytes())) is None:
        raise InputError(f"{path} is not a text file. Check the path.")
    return text


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML libraries silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{name} is set twice", problem_mark=key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if node.value.isdigit() else self.construct_yaml_int(node)


# YAML 1.1 reads 3e-4 as text, and 010 as eight.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


def option_name(key: object) -> str:
    """A key as our names are spelled: `Task-Weight` is `task_weight`."""
    return re.sub(r"[-\s]+", "_", str(key).strip().lstrip("-")).lower()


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
            if str(value) not in map(str, range(1, version + 1)):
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
    try:
        with contextlib.suppress(json.JSONDecodeError):
            return json.loads(text, object_pairs_hook=_without_repeats)
        return yaml.load(text.expandtabs(2), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"not valid YAML{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ValueError(f"not valid YAML: {first_line(error)}") from error


def read_yaml(path: Path) -> Any:
    """A YAML or JSON file."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        return parse(text)
    except ValueError as error:
        raise InputError(f"{path} is {error}.") from error
