"""From a sweep's flags and file to the options of each run. No torch here."""

import itertools
import math
import os
import typing
from collections.abc import Mapping
from dataclasses import Field
from pathlib import Path
from typing import Any

from magail.base import limits, text
from magail.base.errors import InputError
from magail.base.plugins import qualified_name
from magail.config.run import (
    CONFIG_VERSION,
    checked,
    fields_with,
    file_options,
    found_beside,
    options_of_its_release,
)

Axes = dict[str, list[Any]]  # the values of each option
NAMING_FILES = ("expert", "init", "reward", "mapping", "body")  # in which {env} is filled in
SEVERAL = (list, tuple, range)


class Grid:
    """`points` has each run's options, and `varied` the names of those that differ between runs."""

    def __init__(self, options: Mapping[str, Any], cases: Any, config: Path | str | None) -> None:
        self.file = Path(config) if config else None
        content = text.read_yaml(self.file) if self.file else {}
        if not isinstance(content, Mapping):
            raise InputError(f"{config} holds no settings. Write them as `name: [value, value]`.")
        own_cases = text.entry(content, "cases")
        content = {k: v for k, v in content.items() if text.option_name(k) != "cases"}
        from_file = cases is None
        listed = _cases(own_cases if from_file else cases)
        methods = (text.entry(part, "algo") for part in (content, options, *listed))
        self.methods = [m for ms in methods for m in (ms if isinstance(ms, SEVERAL) else [ms]) if m]
        self.fields = fields_with(*self.methods)
        flags, filed = self._axes(options, None), self._axes(content, self.file)
        firsts = {name: values[0] for name, values in filed.items()}
        filed |= {name: [value] for name, value in options_of_its_release(firsts).items()}
        sets = [self._axes(case, self.file if from_file else None) for case in listed]
        if clash := sorted(flags.keys() & {name for case in sets for name in case}):
            raise InputError(f"{clash[0]} is set in the cases, so it cannot be given again.")
        everything = [filed | flags | case for case in sets]
        count = sum(math.prod(map(len, axes.values())) for axes in everything)
        limits.check("The sweep", count, limits.SWEEP_RUNS, "runs")
        points = [
            {k: v for k, v in zip(axes, values, strict=True) if v is not None}
            for axes in everything
            for values in itertools.product(*axes.values())
        ]
        outs = {point.pop("out", "") for point in points}
        if len(outs) > 1:
            raise InputError("A sweep has one --out, under which it names its runs. Give one.")
        self.out, self.quiet = outs.pop(), True in [point.pop("quiet", False) for point in points]
        self.points = [self._with_files(point) for point in points]
        names = dict.fromkeys(name for point in self.points for name in point)
        self.varied = [n for n in names if len({shown(p.get(n)) for p in self.points}) > 1]
        self.chosen = {*flags, *self.varied}  # a file may well list every option there is

    def _axes(self, given: Mapping[str, Any], file: Path | None) -> Axes:
        where = str(file or "The sweep")
        named = text.keyed(given, self.fields, where, CONFIG_VERSION)
        axes = {}
        for name, value in named.items():
            if value is None or name == "resume":  # a sweep always resumes
                continue
            if not (values := _values(self.fields[name], value)):
                raise InputError(f"{where}: {name} has no value. Give it one, or leave it out.")
            limits.check(f"{where}: {name}", len(values), limits.SWEEP_RUNS, "values")
            axes[name] = [self._read(name, one, file) for one in values]
        return axes

    def _read(self, name: str, value: Any, file: Path | None) -> Any:
        if value is None or _is_object(name, value):
            return value
        if file:
            return file_options({name: value}, file, *self.methods)[name]
        return checked({name: value}, "The sweep", 0, *self.methods)[name]

    def _with_files(self, point: dict[str, Any]) -> dict[str, Any]:
        def filled(path: str) -> str:
            given = path
            for name, value in point.items():
                path = path.replace(f"{{{name}}}", shown(value))
            return found_beside(self.file, path) if self.file and path != given else path

        for name in NAMING_FILES:
            if name in point and not _is_object(name, value := point[name]):
                point[name] = filled(value) if isinstance(value, str) else tuple(map(filled, value))
        return point


def shown(value: Any) -> str:
    """A value as a user would type it."""
    if callable(value):
        return qualified_name(value)
    if isinstance(value, tuple) and all(isinstance(one, str | int | float) for one in value):
        return ",".join(map(str, value))
    plain = isinstance(value, str | int | float | None) or type(value) is dict
    return str(value) if plain else f"{type(value).__name__}-{id(value)}"


def _cases(given: Any) -> list[Mapping[str, Any]]:
    if given is None:
        return [{}]
    if not (isinstance(given, SEVERAL) and given and all(isinstance(c, Mapping) for c in given)):
        raise InputError("cases must list sets of options, such as `- {env: Ant, steps: 2M}`.")
    return list(given)  # type: ignore[arg-type]


def _values(field: Field[Any], value: Any) -> Any:
    if not isinstance(value, SEVERAL):
        return [value]
    if typing.get_origin(field.type) is not tuple:
        return value
    commas = field.name != "expert" and all("," in str(one) for one in value)
    several = all(isinstance(one, SEVERAL) for one in value) or commas
    return value if several and value else [value]


def _is_object(name: str, value: Any) -> bool:
    """Python may give these three as they are, in place of their names."""
    if name == "expert":
        paths = value if isinstance(value, list | tuple) else [value]
        return not all(isinstance(one, str | os.PathLike | int | float) for one in paths)
    return name in ("env", "algo") and callable(value)
