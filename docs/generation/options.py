"""docs/reference/options.md: each option of a run, and what the presets and methods make of it."""

import dataclasses
import functools
import typing
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from magail.algo.magail import MAGAIL
from magail.base.options import Option, as_words, flag
from magail.base.text import Keyed
from magail.cli.parser import shown_default
from magail.config.methods import METHODS, method_of
from magail.config.run import FIELDS, PATH_OPTIONS, TOPICS, Config, preset, preset_names
from magail.training.settings import unread_options

from .markdown import anchor, from_help, joined, table

INTRODUCTION = """
# Options of a run

Each of these is a flag of [`magail train` and `magail sweep`](commands.md), a key of a `--config`
file, and a keyword of [`magail.train`](api.md#magailtrain). As a keyword it is written with `_`
for `-`. A whole number may be written as `500k` or `2M`.

An option takes its value from the first of these that sets it: a flag, the config file, the preset
of the env and the method, and its default. `magail train --dry-run` prints the value that each
would have in your run, and where it came from.

The table under an option shows what the presets and the methods change its default to. A row for
one env takes precedence over a row for any env, and a row with a `--preset` over both. The preset
`PettingZoo` is for all PettingZoo envs. One of Gymnasium's envs that is given `--env-kwargs` has
only the rows for any env. The tables do not say which methods can run in which env.
"""
ANY_ENV = "any"
USUAL = "cpu"  # the value of --preset
DEFAULTS = Config.of({}).flat()
KINDS = {
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a mapping, as JSON",
}
PLURALS = {int: "whole numbers", float: "numbers", str: "paths"}


class Change(NamedTuple):
    """The value that an option has for an env and a method, under one `--preset`."""

    size: str
    env: str
    method: str
    value: object


def page() -> str:
    """The whole page."""
    contents = [
        [f"[{title}]({anchor(title)})", topic.__doc__ or ""] for title, topic in TOPICS.items()
    ]
    blocks = [INTRODUCTION, table(["Topic", "What its options set"], contents)]
    for title, topic in TOPICS.items():
        blocks.append(f"## {title}")
        blocks += map(_section, dataclasses.fields(topic))
    return joined(*blocks)


def _section(field: Option) -> str:
    readers = [name for name in METHODS if field.name not in unread_options(method_of(name))]
    facts = [f"- Value: {_values(field)}"]
    if shown_default(field):
        facts.append(f"- Default: `{shown_default(field)}`")
    if len(readers) < len(METHODS):
        facts.append(f"- Methods that read it: {_some_of(readers, list(METHODS))}")
    return joined(
        f"### `{flag(field.name)}`",
        from_help(field.metadata["help"]),
        "\n".join(facts),
        table(["Env", "Methods", "Value"], _rows(field.name, readers)),
    )


def _values(field: Option) -> str:
    if field.type is bool:
        return f"a switch, which `{flag(f'no_{field.name}')}` turns off"
    if field.metadata["choices"]:
        return "one of " + ", ".join(f"`{choice}`" for choice in field.metadata["choices"])
    kind = typing.get_origin(field.type) or field.type
    if kind is tuple:
        return f"one or more {PLURALS[typing.get_args(field.type)[0]]}{_bounds(field)}"
    if field.name in PATH_OPTIONS:
        return "a path"
    return KINDS[kind] + _bounds(field)


def _bounds(field: Option) -> str:
    low = field.metadata["low"]
    high = field.metadata["high"]
    words = ""
    if field.metadata["positive"]:
        words = ", above 0"
    elif low is not None:
        words = f", at least {low:,}"
    if high is not None:
        words += f", at most {high:,}"
    return words


def _some_of(chosen: Sequence[str], everyone: Sequence[str]) -> str:
    """Those that are `chosen`, or those that are not if they are fewer."""
    others = [name for name in everyone if name not in chosen]
    if not others and len(chosen) > 1:
        return "all"
    if others and len(others) < len(chosen):
        return "all but " + ", ".join(f"`{name}`" for name in others)
    return ", ".join(f"`{name}`" for name in chosen)


def _rows(name: str, readers: list[str]) -> Iterator[list[str]]:
    """The option's changes, with those that share a value in one row."""
    methods_of: dict[tuple[str, str, str], list[str]] = {}
    for change in _changes(name, readers):
        key = (change.size, change.env, as_words(change.value))
        methods_of.setdefault(key, []).append(change.method)
    envs_of: dict[tuple[str, bool, str, str], list[str]] = {}
    for (size, env, value), methods in methods_of.items():
        who = _some_of(methods, readers if size == USUAL else list(METHODS))
        envs_of.setdefault((size, env == ANY_ENV, who, value), []).append(env.partition("-v")[0])
    for (size, _, who, value), envs in envs_of.items():
        where = ", ".join(envs)
        if size != USUAL:
            where += f", with `--preset {size}`"
        yield [where, who, f"`{value}`"]


def _changes(name: str, readers: list[str]) -> Iterator[Change]:
    envs = [ANY_ENV, *(env for env in preset_names() if env != ANY_ENV)]
    for size in FIELDS["preset"].metadata["choices"]:
        for env in envs:
            for method in readers:
                change = Change(size, env, method, _settings(size, env, method)[name])
                if _admits(size, method) and _is_news(change, name, envs):
                    yield change


def _is_news(change: Change, name: str, envs: list[str]) -> bool:
    """Whether the default and the rows that it takes precedence over would give another value."""
    size, env, method, value = change

    def value_in(size: str, env: str) -> object:
        return _settings(size, env, method)[name]

    if size == USUAL and env == ANY_ENV:
        return value != DEFAULTS[name]
    if size == USUAL:
        return value != value_in(USUAL, ANY_ENV)
    if env == ANY_ENV:
        return any(value_in(size, one) != value_in(USUAL, one) for one in envs)
    return value not in (value_in(size, ANY_ENV), value_in(USUAL, env))


def _admits(size: str, method: str) -> bool:
    """Whether a run of the method may have that `--preset`."""
    if size == "paper":
        return issubclass(method_of(method), MAGAIL)
    return size == USUAL or "discriminators" in method_of(method).options


@functools.cache
def _settings(size: str, env: str, method: str) -> Keyed:
    learner = method_of(method)
    env_id = "" if env == ANY_ENV else env
    return Config.of(preset(env_id, learner.preset_sections.split(), size, learner.defaults)).flat()
