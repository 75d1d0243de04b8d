"""From a sweep's flags and file to the options of each run. No torch here."""

import itertools
import json
import math
import os
import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import Field
from pathlib import Path
from typing import Any, NamedTuple

from magail.base import limits, text
from magail.base.errors import InputError
from magail.base.migrations import options_of_its_release
from magail.base.options import flag
from magail.base.plugins import qualified_name
from magail.config.run import (
    CONFIG_VERSION,
    FIELDS,
    PATH_OPTIONS,
    checked,
    fields_with,
    file_options,
    found_beside,
)
from magail.sweeping.options import SWEEP_FIELDS, SweepOptions, read_sweep_option

SEVERAL = (list, tuple, range)
NAME_OPTIONS = ("env", "algo", "device")  # text in which a comma can only part two values
# What could as well be one number as a list of them: 100,000 and 0,99.
ONE_NUMBER: dict[object, re.Pattern[str]] = {
    int: re.compile(r"[1-9]\d{0,2}([, ]\d{3})+|\d+,\d+[kKmM]"),
    float: re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?|[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?"),
}

Point = dict[str, Any]  # the keywords of `train` for one run


class Choice(NamedTuple):
    """One of an option's values, and how it was typed."""

    value: Any
    typed: str


Axes = dict[str, list[Choice]]  # by option


class Grid:
    """Every run of a sweep.

    Args:
        options: The flags or keywords, which come before the file's.
        cases: Sets of options that belong together, in place of the file's.
        config: A file of both.

    Attributes:
        own: The options of the sweep itself.
        points: Each run's options.
        varied: The names of the options that differ between runs.
        chosen: Those and the flags. The rest are from the file, which may list every option.
    """

    def __init__(
        self, options: Mapping[str, Any], cases: object, config: Path | str | None
    ) -> None:
        self._file = Path(config) if config else None
        content = _read_file(self._file)
        case_file = self._file if cases is None else None
        listed = _as_cases(text.entry(content, "cases") if cases is None else cases)
        self._methods = _methods_in([content, options, *listed])
        self._fields = fields_with(*self._methods)

        from_file = self._named(content, self._file, "cases")
        from_file.pop("cases", None)
        from_flags = self._named(options, None)
        own = _take_sweep_options(from_file, self._file) | _take_sweep_options(from_flags, None)
        self.own = SweepOptions(**own)

        flags = self._axes(from_flags, None)
        shared = _with_options_of_its_release(self._axes(from_file, self._file)) | flags
        by_case = [shared | self._case_axes(case, case_file, flags) for case in listed]
        self.points = [self._point(choices) for choices in _combinations(by_case)]

        outs = {point.pop("out", "") for point in self.points}
        if len(outs) > 1:
            raise InputError("A sweep has one --out, under which it names its runs. Give one.")
        self.out = outs.pop()
        self.quiet = True in [point.pop("quiet", False) for point in self.points]
        self.varied = _varied(self.points)
        self.chosen = {*flags, *self.varied}

    def _named(self, given: Mapping[str, Any], file: Path | None, *more: str) -> dict[str, Any]:
        """The options that are set, under their own names."""
        known = [*self._fields, *SWEEP_FIELDS, *more]
        named = text.keyed(given, known, _where(file), CONFIG_VERSION)
        named.pop("resume", None)  # a sweep always resumes
        return {name: value for name, value in named.items() if value is not None}

    def _case_axes(self, case: Mapping[str, Any], file: Path | None, flags: Axes) -> Axes:
        named = self._named(case, file)
        for name in named:
            if name in SWEEP_FIELDS:
                raise InputError(
                    f"{_where(file)}: {name} holds for the whole sweep. Set it outside the cases."
                )
            if name in flags:
                raise InputError(f"{name} is set in the cases, so it cannot be given again.")
        return self._axes(named, file)

    def _axes(self, named: Mapping[str, Any], file: Path | None) -> Axes:
        axes = {}
        for name, given in named.items():
            where = f"{_where(file)}: {name}"
            if isinstance(given, range):
                limits.check(where, len(given), limits.SWEEP_RUNS, "values")
            values = _values(self._fields[name], given)
            if not values:
                raise InputError(f"{where} has no value. Give it one, or leave it out.")
            limits.check(where, len(values), limits.SWEEP_RUNS, "values")
            axes[name] = [Choice(self._read(name, one, file), _typed(one, file)) for one in values]
        return axes

    def _read(self, name: str, value: object, file: Path | None) -> object:
        if value is None or _is_object(name, value):
            return value
        if file:
            return file_options({name: value}, file, *self._methods)[name]
        return checked({name: value}, _where(None), 0, *self._methods)[name]

    def _point(self, choices: Mapping[str, Choice]) -> Point:
        point = {name: choice.value for name, choice in choices.items() if choice.value is not None}
        for name in PATH_OPTIONS:
            value = point.get(name)
            if isinstance(value, str):
                point[name] = self._filled(value, choices)
            elif isinstance(value, tuple) and not _is_object(name, value):
                point[name] = tuple(self._filled(path, choices) for path in value)
        return point

    def _filled(self, path: str, choices: Mapping[str, Choice]) -> str:
        """The path with each option in braces replaced by its value as typed."""

        def value_of(braces: re.Match[str]) -> str:
            choice = choices.get(text.option_name(braces[1]))
            return choice.typed if choice else braces[0]

        filled = re.sub(r"\{([\w-]+)\}", value_of, path)
        if self._file and filled != path:
            return found_beside(self._file, filled)
        return filled


def shown(value: object) -> str:
    """An option's value as text, which differs between values."""
    if callable(value):
        return qualified_name(value)
    if isinstance(value, tuple) and all(isinstance(one, str | int | float) for one in value):
        return ",".join(map(str, value))
    if isinstance(value, str | int | float | None) or type(value) is dict:
        return str(value)
    return f"{type(value).__name__}-{id(value)}"


def _where(file: Path | None) -> str:
    return str(file or "The sweep")


def _read_file(file: Path | None) -> Mapping[str, Any]:
    content = text.read_yaml(file) if file else {}
    if not isinstance(content, Mapping):
        raise InputError(f"{file} holds no settings. Write them as `name: [value, value]`.")
    return content


def _as_cases(given: object) -> list[Mapping[str, Any]]:
    if given is None:
        return [{}]
    if isinstance(given, list | tuple) and given and all(isinstance(one, Mapping) for one in given):
        return list(given)
    raise InputError("cases must list sets of options, such as `- {env: Ant, steps: 2M}`.")


def _methods_in(parts: Sequence[Mapping[str, Any]]) -> list[Any]:
    """Every `algo` that is named anywhere, as a user's class may declare options."""
    given = [text.entry(part, "algo") for part in parts]
    return [method for one in given for method in split_values(FIELDS["algo"], one) if method]


def _take_sweep_options(named: dict[str, Any], file: Path | None) -> dict[str, Any]:
    """Remove the sweep's own options from `named`, and return them checked."""
    names = [name for name in SWEEP_FIELDS if name in named]
    try:
        return {name: read_sweep_option(name, named.pop(name)) for name in names}
    except InputError as error:
        raise InputError(f"{_where(file)}: {error}") from None


def _with_options_of_its_release(axes: Axes) -> Axes:
    """The `config.yaml` of an earlier release's run must still describe that run."""
    implied = options_of_its_release({name: choices[0].value for name, choices in axes.items()})
    return axes | {name: [Choice(value, shown(value))] for name, value in implied.items()}


def _combinations(by_case: Sequence[Axes]) -> list[dict[str, Choice]]:
    count = sum(math.prod(map(len, axes.values())) for axes in by_case)
    limits.check(_where(None), count, limits.SWEEP_RUNS, "runs")
    return [
        dict(zip(axes, choices, strict=True))
        for axes in by_case
        for choices in itertools.product(*axes.values())
    ]


def _varied(points: Sequence[Point]) -> list[str]:
    names = dict.fromkeys(name for point in points for name in point)
    return [name for name in names if len({shown(point.get(name)) for point in points}) > 1]


def _values(field: Field[Any], given: Any) -> list[Any]:
    """An option's values. Where one value is itself a list, several are a list of lists."""
    if typing.get_origin(field.type) is not tuple:
        return split_values(field, given)
    if not isinstance(given, SEVERAL) or not given:
        return [given]
    nested = all(isinstance(one, SEVERAL) for one in given)
    with_commas = field.name != "expert" and all("," in str(one) for one in given)
    return list(given) if nested or with_commas else [given]


def split_values(field: Field[Any], given: Any) -> list[Any]:
    """The values of an option that takes one: a list's items, with `0,1,2` taken apart too."""
    values: list[Any] = []
    for item in given if isinstance(given, SEVERAL) else [given]:
        if isinstance(item, str):
            values += _split_text(field, item)
        else:
            values.append(item)
    return values


def _split_text(field: Field[Any], typed: str) -> list[str]:
    if field.name in NAME_OPTIONS:
        is_file = typed.lower().endswith((".xml", ".urdf"))
        return [typed] if is_file else [one.strip() for one in typed.split(",") if one.strip()]
    if field.type not in (int, float, bool) and not field.metadata["choices"]:
        return [typed]
    listed = typed.strip("[], ")
    words = listed.replace(",", " ").split()
    one_number = ONE_NUMBER.get(field.type)
    if field.name != "seed" and one_number and one_number.fullmatch(listed):
        raise InputError(
            f"{flag(field.name)} {typed} could be one number or {len(words)}. Write a number with "
            f"a decimal point and no grouping, and several as {flag(field.name)} "
            f"{' '.join(words)}, or in a file as [{', '.join(words)}]."
        )
    return words


def _typed(value: object, file: Path | None) -> str:
    if isinstance(value, list | tuple) and not _is_object("expert", value):
        return ",".join(_typed(one, file) for one in value)
    if isinstance(value, bool | None) and file:
        return json.dumps(value)
    if isinstance(value, str | int | float | os.PathLike):
        return text.as_typed(value).strip()
    return shown(value)


def _is_object(name: str, value: object) -> bool:
    """Python may give an env, a method or data as they are, in place of their names."""
    if name == "expert":
        paths = value if isinstance(value, list | tuple) else [value]
        return not all(isinstance(one, str | os.PathLike | int | float) for one in paths)
    return name in ("env", "algo") and callable(value)
