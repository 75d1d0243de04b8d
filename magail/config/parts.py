"""The `discriminators` of a config: which links follow which clips. No torch here."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from magail.base.errors import InputError
from magail.base.text import as_typed, keyed

MAX_HORIZON = 60


@dataclass(frozen=True)
class PartSettings:
    clips: tuple[str, ...] = ()  # by default those of --expert
    key_links: tuple[str, ...] | None = None  # by default all
    parent_link: str | None = None
    ob_horizon: int = 5
    playback_speed: tuple[float, float] = (1.0, 1.0)
    weight: float = 1.0
    commanded_speed: tuple[float, float] | None = None


def read_parts(given: Mapping[str, Any]) -> dict[str, PartSettings]:
    return {name: _part(f"the discriminator {name}", part) for name, part in given.items()}


def with_clips(given: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """The same discriminators as plain, checked values, with `change` made to each clip's path."""
    plain = {}
    for name, part in read_parts(given).items():
        values = vars(part) | {"clips": tuple(map(change, part.clips))}
        plain[name] = {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}
    return plain


def _part(where: str, given: Any) -> PartSettings:
    values = keyed({} if given is None else given, PartSettings.__dataclass_fields__, where)
    if "key_links" in values and values["key_links"] is not None and not values["key_links"]:
        raise InputError(f"{where} is empty: key_links names no link. Leave it out for all links.")
    values = {key: value for key, value in values.items() if value is not None}

    def numbers(key: str, count: int, least: float, most: float) -> list[float]:
        listed = values[key] if isinstance(values[key], list | tuple) else [values[key]] * count
        try:
            found = [math.nan if isinstance(one, bool) else float(one) for one in listed]
        except (TypeError, ValueError):
            found = []
        ordered = [least, *found, most]
        if len(found) != count or not all(a <= b for a, b in itertools.pairwise(ordered)):
            shape = "a number" if count == 1 else "a number or [least, greatest],"
            raise InputError(
                f"{where}: {key} must be {shape} from {least:g} to {most:g}, but got "
                f"{values[key]!r}."
            )
        return found

    for key in values.keys() & {"clips", "key_links"}:
        listed = values[key]
        if not isinstance(listed, list | tuple):
            listed = str(listed).split(",") if key == "key_links" else [listed]
        values[key] = tuple(as_typed(name).strip() for name in listed)
    if "parent_link" in values:
        values["parent_link"] = str(values["parent_link"]).strip()
    if "ob_horizon" in values:
        if (horizon := numbers("ob_horizon", 1, 2, MAX_HORIZON)[0]) % 1:
            raise InputError(f"{where}: ob_horizon counts frames, but got {horizon:g}.")
        values["ob_horizon"] = int(horizon)
    if "weight" in values:
        (values["weight"],) = numbers("weight", 1, 1e-6, 1e6)
    for key, limits in (("playback_speed", (0.1, 10)), ("commanded_speed", (0, 100))):
        if key in values:
            values[key] = tuple(numbers(key, 2, *limits))
    return PartSettings(**values)
