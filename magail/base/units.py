"""The units that files name, and their size in metres, radians and seconds."""

import math
import re
from typing import NamedTuple

from magail.base.errors import InputError


class Unit(NamedTuple):
    """A unit, as the SI unit of the same quantity and its size in that."""

    si: str
    size: float


QUANTITIES = {"m": "length", "rad": "angle", "s": "time"}
# The SI unit, the size in it, and the spellings.
_UNITS = (
    ("m", 1.0, "m meter meters metre metres"),
    ("m", 1e3, "km"),
    ("m", 0.1, "dm"),
    ("m", 0.01, "cm centimeter centimeters centimetre centimetres"),
    ("m", 0.001, "mm millimeter millimeters millimetre millimetres"),
    ("m", 0.9144, "yd yard yards"),
    ("m", 0.3048, "ft foot feet"),
    ("m", 0.0254, "in inch inches"),
    ("rad", 1.0, "rad radian radians"),
    ("rad", 0.001, "mrad"),
    ("rad", math.pi / 180, "deg degs degree degrees \u00b0"),
    ("rad", 2 * math.pi, "rev turn turns"),
    ("s", 3600.0, "h hr hour hours"),
    ("s", 60.0, "min minute minutes"),
    ("s", 1.0, "s sec secs second seconds"),
    ("s", 1e-3, "ms msec millis millisecond milliseconds"),
    ("s", 1e-6, "us \u00b5s \u03bcs usec micros microsecond microseconds"),
    ("s", 1e-9, "ns nsec nanos nanosecond nanoseconds"),
    ("rad/s", math.pi / 30, "rpm"),
    ("kg", 1.0, "kg"),
    ("N", 1.0, "n"),
    ("Nm", 1.0, "nm"),
    ("1", 1.0, "1 - none unitless dimensionless"),
)
SIZES = {word: Unit(si, size) for si, size, words in _UNITS for word in words.split()}
PIXELS = ("px", "pixel", "pixels")
FRAMES = ("frame", "frames", "step", "steps")
# One factor of a product: its operator, its unit, and whether it is squared.
_FACTOR = re.compile(r"([*/\u00b7 ]?) *([^*/\u00b7 ^\u00b22]+)(\^?2|\u00b2)?")


def size_of(unit: str) -> float | None:
    """Its size in SI units, also of a product such as deg/s or cm/s^2. None if it is unknown."""
    unit = unit.strip().lower()
    factors = list(_FACTOR.finditer(unit))
    if "".join(factor[0] for factor in factors) != unit:
        return None
    total = 1.0
    for factor in factors:
        operator, word, squared = factor.groups()
        if word not in SIZES:
            return None
        size = SIZES[word].size
        if squared:
            size *= size
        if operator == "/":
            size = 1 / size
        total *= size
    return total


def measures(unit: str, si: str) -> bool:
    """Whether `unit` is a known one of the same quantity as `si`, one of `QUANTITIES`."""
    return unit.lower() in SIZES and SIZES[unit.lower()].si == si


def size_in(unit: str, si: str, where: str) -> float:
    """How many of `si` there are in `unit`. `where` names the values, for the refusal."""
    if not measures(unit, si):
        known = ", ".join(words.split()[0] for base, _, words in _UNITS if base == si)
        raise InputError(
            f"{where} is in {unit!r}, which is no unit of {QUANTITIES[si]} that magail knows. "
            f"Convert it to one of {known}, and name that."
        )
    return SIZES[unit.lower()].size
