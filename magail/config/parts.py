"""The `discriminators` of a config: which links follow which clips. No torch here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from magail.base.errors import InputError
from magail.base.parsing import Parsed
from magail.base.text import Keyed, as_typed, keyed

# The least and the most that each numeric setting may be.
BOUNDS = {
    "ob_horizon": (2, 60),
    "weight": (1e-6, 1e6),
    "playback_speed": (0.1, 10),
    "commanded_speed": (0, 100),
}


@dataclass(frozen=True, kw_only=True)
class PartSettings:
    """One of ICCGAN's discriminators, as a config gives it.

    Attributes:
        clips: The files that it learns from. By default they are those of `--expert`.
        key_links: Names or patterns of the links that it sees. By default it sees all.
        parent_link: The link in whose frame it sees them. By default it is the heading frame.
        ob_horizon: The frames in a window.
        playback_speed: The least and the greatest factor on the clips' speed.
        weight: The weight of its reward among those of the discriminators.
        commanded_speed: The range of commanded speeds, in m/s, in which its reward counts.
    """

    clips: tuple[str, ...] = ()
    key_links: tuple[str, ...] | None = None
    parent_link: str | None = None
    ob_horizon: int = 5
    playback_speed: tuple[float, float] = (1.0, 1.0)
    weight: float = 1.0
    commanded_speed: tuple[float, float] | None = None


def read_parts(given: Mapping[str, object]) -> dict[str, PartSettings]:
    """Check the value of the option `discriminators`, and give each one's settings by name."""
    return {name: _read_part(part, f"the discriminator {name}") for name, part in given.items()}


def with_clips(given: Mapping[str, object], change: Callable[[str], str]) -> Keyed:
    """The same discriminators as plain, checked values, with `change` made to each clip's path."""
    parts = {}
    for name, part in read_parts(given).items():
        values = vars(part) | {"clips": [change(clip) for clip in part.clips]}
        for key, value in values.items():
            if isinstance(value, tuple):
                values[key] = list(value)
        parts[name] = values
    return parts


def _read_part(given: object, where: str) -> PartSettings:
    if given is None:
        return PartSettings()
    values = keyed(given, PartSettings.__dataclass_fields__, where)
    values = {key: value for key, value in values.items() if value is not None}
    if "key_links" in values and not values["key_links"]:
        raise InputError(f"{where} is empty: key_links names no link. Leave it out for all links.")
    return PartSettings(**{key: _read_setting(key, value, where) for key, value in values.items()})


def _read_setting(key: str, value: Parsed, where: str) -> Parsed:
    if key == "parent_link":
        return str(value).strip()
    if key == "key_links" and not isinstance(value, list | tuple):
        return _names(str(value).split(","))
    if key in ("clips", "key_links"):
        return _names(_listed(value, count=1))
    if key in ("playback_speed", "commanded_speed"):
        return tuple(_numbers(key, value, where, count=2))
    (number,) = _numbers(key, value, where, count=1)
    if key == "weight":
        return number
    if not number.is_integer():
        raise InputError(f"{where}: ob_horizon counts frames, but got {number:g}.")
    return int(number)


def _listed(value: Parsed, count: int) -> list[Parsed]:
    """A list as it is, and a single value `count` times."""
    if isinstance(value, list | tuple):
        return list(value)
    return [value] * count


def _names(values: list[Parsed]) -> tuple[str, ...]:
    return tuple(as_typed(value).strip() for value in values)


def _numbers(key: str, value: Parsed, where: str, count: int) -> list[float]:
    """`count` numbers in rising order, within the `BOUNDS` of `key`."""
    least, most = BOUNDS[key]
    numbers = [_number_or_nan(item) for item in _listed(value, count)]
    in_bounds = all(least <= number <= most for number in numbers)
    if len(numbers) == count and in_bounds and numbers == sorted(numbers):
        return numbers
    shape = "a number" if count == 1 else "a number or [least, greatest],"
    raise InputError(
        f"{where}: {key} must be {shape} from {least:g} to {most:g}, but got {value!r}."
    )


def _number_or_nan(value: Parsed) -> float:
    if isinstance(value, bool):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
