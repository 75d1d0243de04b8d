"""Declaring options on frozen dataclasses, and reading their values from text. No torch here."""

import dataclasses
import inspect
import json
import math
import numbers
import os
import re
import reprlib
import typing
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from magail.base import limits
from magail.base.errors import InputError, suggest
from magail.base.parsing import Parsed, parse, plain
from magail.base.text import Keyed, as_typed

T = TypeVar("T")
Option = dataclasses.Field[Any]  # what `option` declares

SCALAR_TYPES = (bool, int, float, str)
TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
COUNT_SUFFIXES = {"k": 1e3, "m": 1e6}  # as in 500k and 2M
WHOLE_TOLERANCE = 1e-6  # 4.99M is a whole number but for rounding
# Zero, and the surrogates other than those by which Python holds a file name's raw bytes.
NOT_IN_FILE_NAMES = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


def option(
    default: T,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    positive: bool = False,
    choices: tuple[str, ...] = (),
) -> T:
    """Declare a field that is also a flag, a config key and a keyword of `magail.train`.

    Its annotation gives its type: bool, int, float, str, a tuple of one of these, or a dict.

    Args:
        default: Its value where neither the user nor a preset sets one.
        help: What `--help` says of it.
        low: The least that a number, or each number of a tuple, may be.
        high: The most that it may be.
        positive: Whether it must be more than 0.
        choices: The words that text may be, in lower case.
    """
    metadata = {"help": help, "low": low, "high": high, "positive": positive, "choices": choices}
    if isinstance(default, dict):
        return typing.cast(T, dataclasses.field(default_factory=default.copy, metadata=metadata))
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every config. It converts and checks its values, wherever they came from."""

    def __post_init__(self) -> None:
        values = vars(self)  # as a frozen dataclass refuses assignment
        for field in dataclasses.fields(self):
            values[field.name] = read_value(field, values[field.name])

    @classmethod
    def pick(cls, values: Mapping[str, object]) -> Self:
        """Build the config from its own keys in a flat mapping."""
        return cls(**{key: values[key] for key in cls.__dataclass_fields__ if key in values})


def declared_options(owner: type) -> dict[str, Option]:
    """The options in the body of a class that is no dataclass, given their names and types."""
    members = vars(owner).items()
    found = {name: member for name, member in members if isinstance(member, dataclasses.Field)}
    if not found:  # so the annotations of a class without options need not be evaluable
        return {}
    annotations = inspect.get_annotations(owner, eval_str=True)
    for name, field in found.items():
        if field.default_factory is not dataclasses.MISSING:
            field.default = field.default_factory()
        field.name = name
        field.type = annotations.get(name, type(field.default))
        if field.type not in SCALAR_TYPES and typing.get_origin(field.type) not in (tuple, dict):
            raise InputError(
                f"The option {name} of {owner.__name__} must be annotated as bool, int, float, "
                "str, tuple[int, ...] or dict[str, Any]."
            )
        field.default = read_value(field, field.default)
    return found


def flag(name: str) -> str:
    """An option's spelling on the command line: `task_weight` is `--task-weight`."""
    return "--" + name.replace("_", "-")


def as_words(value: object) -> str:
    """An option's value as a user would type it after its flag, or `none` if it is empty."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return _short_count(value)
    if isinstance(value, float):
        return f"{value:.12g}"
    if not value:
        return "none"
    if isinstance(value, tuple):
        return " ".join(map(as_words, value))
    if isinstance(value, dict):
        return json.dumps(value, default=repr, ensure_ascii=False, skipkeys=True)
    return str(value)


def _short_count(count: int) -> str:
    """Such as 500k or 4.99M, where that is exact."""
    if count >= 1_000_000 and count % 10_000 == 0:
        return f"{count / 1_000_000:.12g}M"
    if count >= 10_000 and count % 1000 == 0:
        return f"{count // 1000}k"
    return str(count)


def read_value(field: Option, value: object) -> Parsed:
    """Convert a flag's text, a config's value or an argument to the option's type, and check it."""
    try:
        converted = _convert(field.type, value)
        if field.metadata.get("choices"):
            return _choice(converted, field.metadata["choices"])
        _check_bounds(converted, field)
    except ValueError as error:
        raise InputError(f"{flag(field.name)} {error}, but got {reprlib.repr(value)}.") from None
    return converted


# Each of the following raises a ValueError whose words go after the flag: "must be ...".


def _convert(kind: object, value: object) -> Parsed:
    origin = typing.get_origin(kind)
    if origin is tuple:
        return _tuple(typing.get_args(kind)[0], value)
    if origin is dict:
        return _mapping(value)
    if kind is bool:
        return _truth(value)
    if kind is str:
        return _text(value)
    if kind is int:
        return _whole_number(value)
    return _real_number(value)


def _tuple(item_kind: object, value: object) -> tuple[object, ...]:
    items = [value]
    if isinstance(value, list | tuple):
        items = list(value)
    if item_kind is not str:  # a path may hold commas and spaces, but they part numbers
        items = [word for item in items for word in str(item).replace(",", " ").split()]
    return tuple(_convert(item_kind, item) for item in items)


def _mapping(value: object) -> Keyed:
    if isinstance(value, str):
        try:
            value = parse(value)
        except ValueError as error:
            raise ValueError(f"must be JSON or YAML (it is {error})") from None
    if not isinstance(value, dict):
        raise ValueError('must be a mapping such as {"name": 1}')
    try:
        return {str(key): item for key, item in plain(value).items()}
    except ValueError as error:
        raise ValueError(f"is {error}") from None


def _truth(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in TRUTH:
        raise ValueError("must be true or false")
    return TRUTH[word]


def _text(value: object) -> str:
    if not (_is_number_or_text(value) or isinstance(value, os.PathLike)):
        raise ValueError("must be text (in a config, put it in quotes)")
    text = as_typed(value).strip()
    # YAML leaves an escaped emoji in two halves, which this joins.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if NOT_IN_FILE_NAMES.search(text):
        raise ValueError("must hold only characters that a file's name can")
    return text


def _whole_number(value: object) -> int:
    wanted = "must be a whole number"
    if not _is_number_or_text(value):
        raise ValueError(wanted)
    if str(value).isdecimal():  # a float would lose the last digits of a long one
        return int(str(value))
    text = str(value).strip()
    if "," in text:
        raise ValueError(f"{wanted} without commas (for several values, use magail sweep)")
    suffix = text[-1:].lower()
    if suffix in COUNT_SUFFIXES:
        number = _finite(text[:-1], wanted, scale=COUNT_SUFFIXES[suffix])
    else:
        number = _finite(text, wanted)
    if abs(number - round(number)) > WHOLE_TOLERANCE:
        raise ValueError(wanted)
    return round(number)


def _real_number(value: object) -> float:
    wanted = "must be a number"
    if not _is_number_or_text(value):
        raise ValueError(wanted)
    text = str(value).strip()
    if "," in text:
        raise ValueError(f"{wanted} written with a decimal point and no grouping")
    return _finite(text, wanted)


def _is_number_or_text(value: object) -> bool:
    return isinstance(value, str | numbers.Real) and not isinstance(value, bool)


def _finite(text: str, wanted: str, scale: float = 1.0) -> float:
    try:
        number = float(text) * scale
    except ValueError:
        raise ValueError(wanted) from None
    if not math.isfinite(number):
        raise ValueError("must be finite")
    return number


def _choice(word: str, choices: tuple[str, ...]) -> str:
    if word.lower() in choices:
        return word.lower()
    message = f"must be one of {', '.join(choices)}"
    suggestion = suggest(word, choices).strip()
    if suggestion:
        message += f" ({suggestion})"
    raise ValueError(message)


def _check_bounds(value: Parsed, field: Option) -> None:
    low = field.metadata.get("low")
    high = field.metadata.get("high")
    if isinstance(value, tuple):
        if low and len(value) > limits.LAYERS:  # such a tuple holds the widths of layers
            raise ValueError(f"must have {limits.LAYERS} values or fewer")
        for number in value:
            _check_bounds(number, field)
    elif field.metadata.get("positive") and value <= 0:
        raise ValueError("must be more than 0")
    elif low is not None and value < low:
        raise ValueError(f"must be {low} or more")
    elif high is not None and value > high:
        raise ValueError(f"must be {high:,} or less")
