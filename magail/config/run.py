"""A run's config, and its layers: the defaults, the preset, a config file and then flags."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple, Self

import yaml

from magail.algo.config import (
    CurriculumOptions,
    DiscConfig,
    NetworkOptions,
    PPOConfig,
    PretrainingOptions,
    UpdateOptions,
)
from magail.base import spans, text
from magail.base.errors import InputError
from magail.base.migrations import current_env_name, options_of_its_release
from magail.base.options import Option, Options, read_value
from magail.base.text import Keyed
from magail.config.aids import without_aids
from magail.config.methods import declared_by
from magail.config.parts import with_clips
from magail.config.topics import (
    DataOptions,
    PenaltyOptions,
    RandomisationOptions,
    RunOptions,
    SelectionOptions,
    TeamOptions,
)

CONFIG_VERSION = 1
PRESETS = resources.files("magail.config") / "presets"

# In the order of `--help` and of a run's config.yaml.
TOPICS: dict[str, type[Options]] = {
    "Run": RunOptions,
    "Data": DataOptions,
    "Network": NetworkOptions,
    "PPO": UpdateOptions,
    "Discriminator": DiscConfig,
    "Pretraining": PretrainingOptions,
    "Curriculum": CurriculumOptions,
    "Randomisation": RandomisationOptions,
    "Penalties": PenaltyOptions,
    "Selection": SelectionOptions,
    "Teams": TeamOptions,
}
FIELDS = {field.name: field for topic in TOPICS.values() for field in dataclasses.fields(topic)}
TEAM_OPTIONS = tuple(TeamOptions.__dataclass_fields__)
PATH_OPTIONS = ("expert", "init", "reward", "mapping", "body")


@dataclass(frozen=True, kw_only=True)
class RunConfig(
    TeamOptions, SelectionOptions, PenaltyOptions, RandomisationOptions, DataOptions, RunOptions
):
    """The options that the application reads, and not the learner: its bases', as keywords."""


@dataclass(frozen=True)
class Config:
    """Every option of a run, by who reads it: the application, the learner or the discriminator."""

    run: RunConfig
    ppo: PPOConfig
    disc: DiscConfig

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        """Build it from a flat mapping. An option that is missing takes its default."""
        return cls(RunConfig.pick(values), PPOConfig.pick(values), DiscConfig.pick(values))

    def flat(self) -> Keyed:
        """Every option's value by its name, as flags and stored configs have them."""
        values = vars(self.run) | vars(self.ppo) | vars(self.disc)
        return {name: values[name] for name in FIELDS}

    def to_yaml(self) -> str:
        """A file that `--config` reads back to the same run, in another folder."""
        values = {"version": CONFIG_VERSION} | self.flat()
        del values["out"], values["resume"]
        # JSON turns tuples into lists, and any object among the env's keywords into text.
        plain = json.loads(json.dumps(values, default=repr))
        return yaml.safe_dump(plain, sort_keys=False, default_flow_style=None)


def fields_with(*methods: object) -> dict[str, Option]:
    """Every option by name, with those that users' classes among `methods` declare."""
    return FIELDS | declared_by(methods, FIELDS)


def checked(values: object, where: str, version: int = 0, *methods: object) -> Keyed:
    """Options as a user gave them, under their own names and converted to their types.

    Args:
        values: A mapping from names, however they are spelled, to values.
        where: What a refusal calls `values`, such as a file's path.
        version: The newest format version that `values` may state, or 0 if it may state none.
        methods: Classes or their names. The options that they declare are admitted too.
    """
    fields = fields_with(*methods)
    named = text.keyed(values, fields, where, version)
    try:
        options = {name: read_value(fields[name], value) for name, value in named.items()}
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for name in options.keys() & {*PATH_OPTIONS, "out", "env"}:
        options[name] = _map_paths(os.path.expanduser, options[name])
    return options


def _map_paths(change: Callable[[str], str], paths: str | tuple[str, ...]) -> str | tuple[str, ...]:
    if isinstance(paths, str):
        return change(paths)
    return tuple(change(path) for path in paths)


def read_config(path: Path, method: object = None) -> Keyed:
    """The options in a YAML, JSON or TOML file. `method` takes the place of the file's `algo`."""
    content = text.read_yaml(path)
    return file_options(content, path, method or text.entry(content, "algo"))


def file_options(content: object, path: Path, *methods: object) -> Keyed:
    """The checked options in the `content` of the file `path`, to which paths may be relative.

    The options that `methods` declare are admitted too.
    """
    if isinstance(content, dict):
        # An option without a value is not set.
        content = {key: value for key, value in content.items() if value is not None}
        # A user's class is imported only if the file has a key that could be its option.
        if all(text.option_name(key) in {*FIELDS, "version"} for key in content):
            methods = ()
    options = checked(content, str(path), CONFIG_VERSION, *methods)
    options |= options_of_its_release(options)
    if "env" in options:
        options["env"] = current_env_name(options["env"])

    beside = functools.partial(found_beside, path)
    for name in options.keys() & PATH_OPTIONS:
        options[name] = _map_paths(beside, options[name])
    if options.get("env", "").lower().endswith((".xml", ".urdf")):
        options["env"] = beside(options["env"])
    if "discriminators" in options:
        options["discriminators"] = with_clips(options["discriminators"], beside)
    return options


def found_beside(file: Path, name: str) -> str:
    """The path `name` taken from the folder of `file` if something is there, and else as it is."""
    found = file.parent / text.typed_path(name)
    if name and os.path.exists(spans.file_of(found)):
        return str(found)
    return name


class Layer(NamedTuple):
    """Values of options, and a name for where they were set."""

    origin: str
    values: Keyed


def preset(
    env_id: str, lineage: list[str], size: str = "cpu", defaults: Mapping[str, object] | None = None
) -> Keyed:
    """The settings for an env and a method: their `preset_layers`, each laid over the last."""
    values: Keyed = {}
    for layer in preset_layers(env_id, lineage, size, defaults):
        values |= layer.values
    return values


def preset_layers(
    env_id: str, lineage: list[str], size: str = "cpu", defaults: Mapping[str, object] | None = None
) -> list[Layer]:
    """All that sets options for an env and a method, in the order that presets/any.yaml explains.

    Args:
        env_id: The name of the env's file in presets/. It need not have one.
        lineage: The sections of the method's bases, and then its own.
        size: The value of `--preset`. Any but "cpu" names a section that applies last.
        defaults: The method's own, which apply just before its own section and that of `size`.
    """
    of_method = Layer("method", dict(defaults or {}))
    layers = _sections(env_id, ["all", *lineage[:-1]])
    layers += [of_method, *_sections(env_id, lineage[-1:])]
    if size != "cpu":
        layers += [of_method, *_sections(env_id, [size])]
    if size == "paper":
        layers.append(Layer("preset paper (no aids)", without_aids()))
        layers += _sections(env_id, [f"paper-{own}" for own in lineage[-1:]])
    return layers


def _sections(env_id: str, sections: list[str]) -> list[Layer]:
    if env_id not in preset_names():
        env_id = "Gymnasium"
    return [
        Layer(f"preset {name} ({section})", preset_section(name, section))
        for section in sections
        for name in ("any", env_id)
    ]


def preset_section(env_id: str, section: str) -> Keyed:
    """One section of an env's preset, laid over the one that it `extends`. It may be empty."""
    if env_id not in preset_names():  # an id may hold a slash or a colon, and so is no safe path
        return {}
    values = dict(_preset_file(env_id).get(section, {}))
    if "extends" in values:
        base = preset_section(values.pop("extends"), section)
        return base | values
    return values


@functools.cache
def preset_names() -> tuple[str, ...]:
    """The ids of the envs that have a preset, and `any`."""
    files = [file.name for file in PRESETS.iterdir() if file.name.endswith(".yaml")]
    return tuple(sorted(name.removesuffix(".yaml") for name in files))


@functools.cache
def _preset_file(name: str) -> Mapping[str, Keyed]:
    return yaml.safe_load((PRESETS / f"{name}.yaml").read_bytes())
