"""Declaring options on frozen dataclasses, and reading their values from text. No torch here."""

import dataclasses
import inspect
import math
import numbers
import os
import re
import reprlib
import typing
from typing import Any, TypeVar

from magail.base import limits
from magail.base.errors import InputError, suggest
from magail.base.text import as_typed, parse, plain

T = TypeVar("T")
Option = dataclasses.Field[Any]  # what `option` declares
KINDS = (bool, int, float, str)
TRUTH = {"true": True, "yes": True, "on": True, "1": True}
TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def option(
    default: T,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    positive: bool = False,
    choices: tuple[str, ...] = (),
) -> T:
    """A dataclass field that is also a flag and a config key. `low` and `high` are inclusive."""
    about = {"help": help, "low": low, "high": high, "positive": positive, "choices": choices}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=about)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=about)


def declared_options(owner: type) -> dict[str, dataclasses.Field[Any]]:
    """The `option`s in the body of a class that is no dataclass, with their names and types."""
    found = {k: v for k, v in vars(owner).items() if isinstance(v, dataclasses.Field)}
    hints = inspect.get_annotations(owner, eval_str=True) if found else {}
    for name, field in found.items():
        if field.default_factory is not dataclasses.MISSING:
            field.default = field.default_factory()
        field.name, field.type = name, hints.get(name, type(field.default))
        if field.type not in KINDS and typing.get_origin(field.type) not in (tuple, dict):
            raise InputError(
                f"The option {name} of {owner.__name__} must be annotated as bool, int, float, "
                "str, tuple[int, ...] or dict[str, Any]."
            )
        field.default = read_value(field, field.default)
    return found


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every config: converts and checks its values, wherever they came from."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, read_value(field, getattr(self, field.name)))

    @classmethod
    def pick(cls, values: typing.Mapping[str, Any]) -> typing.Self:
        """Build the config from its own keys in a flat mapping."""
        return cls(**{key: values[key] for key in cls.__dataclass_fields__ if key in values})


def read_value(field: dataclasses.Field[Any], value: Any) -> Any:
    """Convert a flag's text, a config file's value or an argument to the field's type."""
    try:
        converted = _convert(field.type, value)
        return _checked(converted, field.metadata)
    except ValueError as error:
        raise InputError(f"{flag(field.name)} {error}, but got {reprlib.repr(value)}.") from None


def _convert(kind: Any, value: Any) -> Any:
    origin = typing.get_origin(kind)
    if origin is tuple:
        item = typing.get_args(kind)[0]
        items = list(value) if isinstance(value, list | tuple) else [value]
        if item is not str:
            texts = [part for one in items for part in str(one).replace(",", " ").split()]
            return tuple(_convert(item, text) for text in texts)
        return tuple(_convert(item, one) for one in items)
    if origin is dict:
        return _mapping(value)
    if kind is bool:
        if str(value).strip().lower() not in TRUTH:
            raise ValueError("must be true or false")
        return TRUTH[str(value).strip().lower()]
    if kind is str:
        if isinstance(value, bool) or not isinstance(value, str | os.PathLike | numbers.Real):
            raise ValueError("must be text (in a config, put it in quotes)")
        return _text(as_typed(value).strip())
    return _number(kind, value)


def _text(text: str) -> str:
    """YAML leaves an escaped emoji in two halves."""
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):  # the rest are a file name's raw bytes
        raise ValueError("must hold only characters that a file's name can")
    return text


def _mapping(value: Any) -> dict[str, Any]:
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


def _number(kind: type, value: Any) -> int | float:
    wanted = "must be a whole number" if kind is int else "must be a number"
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise ValueError(wanted)
    if kind is int and str(value).isdecimal():
        return int(str(value))
    text = str(value).strip()
    scale = {"k": 1e3, "m": 1e6}.get(text[-1:].lower(), 1.0) if kind is int else 1.0
    try:
        number = float(text if scale == 1.0 else text[:-1]) * scale
    except ValueError:
        hint = ""
        if "," in text and kind is int:
            hint = " without commas (for several values, use magail sweep)"
        elif "," in text:
            hint = " written with a decimal point and no grouping"
        raise ValueError(wanted + hint) from None
    if not math.isfinite(number):
        raise ValueError("must be finite")
    if kind is int and abs(number - round(number)) > 1e-6:
        raise ValueError(wanted)
    return round(number) if kind is int else number


def _checked(value: Any, about: typing.Mapping[str, Any]) -> Any:
    if choices := about.get("choices"):
        if value.lower() not in choices:
            near = suggest(value, choices).strip()
            raise ValueError(f"must be one of {', '.join(choices)}" + (near and f" ({near})"))
        return value.lower()
    if isinstance(value, tuple) and about.get("low") and len(value) > limits.LAYERS:
        raise ValueError(f"must have {limits.LAYERS} values or fewer")
    for number in value if isinstance(value, tuple) else (value,):
        if about.get("positive") and number <= 0:
            raise ValueError("must be more than 0")
        if about.get("low") is not None and number < about["low"]:
            raise ValueError(f"must be {about['low']} or more")
        if about.get("high") is not None and number > about["high"]:
            raise ValueError(f"must be {about['high']:,} or less")
    return value
