"""Parsing a config's YAML, JSON or TOML, within limits and without losing what was typed.

A parser cannot know that the 001 of `out: 001` is a name. So each number remembers its text, and
the option that receives it takes the one or the other.
"""

import json
import re
import tomllib
from collections import Counter
from typing import Any

import yaml

from magail.base import limits
from magail.base.errors import first_line

Parsed = Any  # whatever a file holds: text, numbers, and lists and dicts of these

TOO_DEEP = f"nested past the limit of {limits.NESTING} levels"
MAPPING_KEYS = limits.CONFIG_VALUES // 100  # the most in one YAML mapping, after its merges
# Too many opening brackets in a row, over which the parsers would take long.
BRACKET_RUN = re.compile(r"([\[{]\s*){" + str(limits.NESTING + 1) + "}")
EXPONENT_FLOAT = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


class TypedInt(int):
    """A whole number from a config, with the `text` that was typed for it."""

    text: str


class TypedFloat(float):
    """A real number from a config, with the `text` that was typed for it."""

    text: str


def parse(text: str) -> Parsed:
    """Parse JSON, or else YAML. A ValueError says what is wrong, in words that follow "it is"."""
    if BRACKET_RUN.search(text):
        raise ValueError(TOO_DEEP)
    try:
        content = _json_or_yaml(text)
    except yaml.MarkedYAMLError as error:
        where = ""
        if error.problem_mark:
            where = f" on line {error.problem_mark.line + 1}"
        raise ValueError(f"not valid YAML{where}: {error.problem}") from error
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"not valid YAML: {first_line(error)}") from error
    plain(content)  # for its limits
    return content


def parse_toml(text: str) -> Parsed:
    """Parse TOML. It raises as `parse` does."""
    try:
        content = tomllib.loads(text, parse_float=_typed_float)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {first_line(error)}") from error
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    plain(content)  # for its limits
    return content


def plain(content: Parsed) -> Parsed:
    """A copy with ordinary numbers, which can be stored.

    Raises:
        ValueError: It is too deep or, with YAML's aliases written out, too large.
    """
    count = 0

    def copy(value: Parsed, depth: int) -> Parsed:
        nonlocal count
        count += 1
        if depth > limits.NESTING:
            raise ValueError(TOO_DEEP)
        if count > limits.CONFIG_VALUES:
            raise ValueError(f"past the limit of {limits.CONFIG_VALUES:,} values")
        kind = type(value)
        if kind is dict:
            return {copy(key, depth): copy(item, depth + 1) for key, item in value.items()}
        if kind in (list, tuple):
            return kind(copy(item, depth + 1) for item in value)
        if kind is TypedInt:
            return int(value)
        if kind is TypedFloat:
            return float(value)
        return value

    return copy(content, depth=0)


def _json_or_yaml(text: str) -> Parsed:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_float=_typed_float)
    except json.JSONDecodeError:
        return yaml.load(text.expandtabs(2), _Loader)


def _without_repeats(pairs: list[tuple[str, Parsed]]) -> dict[str, Parsed]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{name} is set twice")
    return dict(pairs)


def _typed_float(text: str) -> TypedFloat:
    number = TypedFloat(text)
    number.text = text
    return number


class _Loader(yaml.SafeLoader):
    """PyYAML's safe loader, but it refuses a repeated key and reads numbers as people mean them."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Parsed:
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
        if len(node.value) > MAPPING_KEYS:  # merges of merges multiply
            raise ValueError(f"a mapping is past the limit of {MAPPING_KEYS:,} keys")

    def construct_number(self, node: yaml.ScalarNode) -> TypedInt | TypedFloat | str:
        text = node.value
        if ":" in text:  # YAML 1.1 would read 12:30 as 750
            return text
        number: TypedInt | TypedFloat
        if node.tag.endswith("float"):
            number = TypedFloat(self.construct_yaml_float(node))
        elif text.isdigit():  # and 010 as eight
            number = TypedInt(text)
        else:
            number = TypedInt(self.construct_yaml_int(node))
        number.text = text
        return number


# YAML 1.1 would read 3e-4 as text, and 2024-05-01 as a date.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", EXPONENT_FLOAT, "-+.0123456789")
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
