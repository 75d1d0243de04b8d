"""A parser that takes its flags from declared options, and answers a mistake with a way out."""

import argparse
import dataclasses
import typing
from collections.abc import Callable
from typing import NoReturn

from magail.base import limits
from magail.base.errors import InputError, suggest
from magail.base.options import Option, as_words, flag, option
from magail.base.text import Keyed
from magail.cli.catalogue import COMMANDS
from magail.cli.help import Entry, Topic, full_help, short_help
from magail.config.run import FIELDS
from magail.sweeping.options import SWEEP_FIELDS

# What stands for an option's value in the help: by its name, and else by its type.
PLACEHOLDERS = {
    "env": "ENV",
    "algo": "METHOD",
    "expert": "PATH",
    "out": "DIR",
    "device": "DEVICE",
    **dict.fromkeys(("body", "init", "reward", "mapping", "skeleton"), "FILE"),
}
TYPE_PLACEHOLDERS: dict[object, str] = {int: "N", float: "X", dict: "JSON"}
SWITCH = "BOOL"  # the help shows no value for a switch, as it needs none
HELP_FLAGS = {"-h": short_help, "--help": short_help, "--help-all": full_help}
MOST_SUGGESTIONS = 4  # of the flags that begin with an unknown one
TOLD_DEFAULT = "By default"  # a help text with these words needs no default after it


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Shared:
    """Flags of the commands other than train, declared like options so that they read alike."""

    min_return: float = option(
        0.0, "Keep only the episodes whose return is at least this. By default all are kept."
    )
    full_observation: bool = option(
        False, "Record the env's whole observation, and not only the state that magail learns from."
    )
    skeleton: str = option(
        "",
        "Write the animation on the skeleton of this clip, such as a BVH file, and at its frame "
        "rate. By default the animation has a bone for each link of the body.",
    )
    video_seconds: float = option(
        0.0,
        "Greatest length of the video, in seconds. By default it is 10.",
        positive=True,
        high=limits.CLIP_SECONDS,
    )
    video_width: int = option(
        0,
        "Width of the video, in pixels. By default it is 640, or 320 for a GIF.",
        low=16,
        high=4096,
    )
    sample: bool = option(False, "Act with the random noise that the policy had in training.")
    stand: bool = option(
        False,
        "Start the robot of an ONNX file at rest in its default pose, and make it hold the last "
        "frame for 3 s.",
    )
    push: float = option(
        0.0,
        "Push the robot of an ONNX file every 2 s, by this many m/s in a random direction.",
        low=0,
        high=100,
    )
    delay: float = option(
        0.0,
        "Delay the actions of an ONNX file by this many seconds, of one control step at most.",
        low=0,
        high=1,
    )


SHARED = FIELDS | SWEEP_FIELDS | {field.name: field for field in dataclasses.fields(_Shared)}


class Parser(argparse.ArgumentParser):
    """The flags of a command. It refuses with an `InputError`, and takes `_` for `-` in a flag.

    Args:
        commands_with: Gives the commands that have a flag, for a hint where this one lacks it.
    """

    def __init__(self, command: str, commands_with: Callable[[str], list[str]]) -> None:
        super().__init__(
            prog=f"magail {command}",
            add_help=False,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        self.command = command
        self.commands_with = commands_with
        self.shown_defaults: dict[str, str] = {}

    def error(self, message: str) -> NoReturn:
        """Raise in place of printing the usage and exiting."""
        missing = message.removeprefix("the following arguments are required: ")
        if missing != message:
            example = f"{self.prog} {COMMANDS[self.command].examples[0]}"
            raise InputError(f"{self.prog} needs {missing}. For example: {example}")
        raise InputError(f"{message}. See {self.prog} --help.")

    def parse(self, argv: list[str]) -> Keyed:
        """Only the options that were given, so that presets and files can fill in the rest."""
        given, extra = self.parse_known_args([self._spelled(word) for word in argv])
        if extra and extra[0].startswith("-"):
            self._refuse(extra[0])
        if extra:
            self.error(f"{' '.join(extra)} follows no option that takes it{self._advice(argv)}")
        return vars(given)

    def _advice(self, argv: list[str]) -> str:
        """What a word that belongs to no option may have been meant as."""
        if self.command != "train":
            return ""
        if argv[0].startswith("-"):
            return ". For several values of an option, use magail sweep"
        return ". Name an env as --env ENV"

    @property
    def flags(self) -> list[str]:
        """Every spelling of every flag."""
        return [*self._option_string_actions, *HELP_FLAGS]

    def _spelled(self, word: str) -> str:
        """A flag with `-` for `_`, or a refusal if it is unknown. Any other word is unchanged."""
        if not word.startswith("--") or word == "--":
            return word
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        if name not in self.flags:
            self._refuse(name)
        return name + equals + value

    def _refuse(self, name: str) -> NoReturn:
        """Refuse an unknown flag, with the commands that have it or the nearest that this has."""
        owners = self.commands_with(name)
        begun = [known for known in self.flags if known.startswith(name)]
        if owners:
            hint = f" It belongs to magail {owners[0]}."
        elif begun:
            hint = f" Did you mean {' or '.join(begun[:MOST_SUGGESTIONS])}?"
        else:
            hint = suggest(name, self.flags)
        raise InputError(
            f"{name} is not an option of {self.prog}.{hint} {self.prog} --help-all lists them."
        )

    def add_shared(self, *names: str, **texts: str) -> None:
        """Add the flags of `SHARED` options: `names` as they are, and `texts` with this help."""
        for name, text in texts.items():
            add_option(self, SHARED[name], text)
        for name in names:
            add_option(self, SHARED[name])

    def topics(self) -> list[Topic]:
        """Its arguments as the help shows them: first the command's own, and then each group's."""
        positional, optional, *groups = self._action_groups
        own = [*positional._group_actions, *optional._group_actions]
        topics = [Topic("Options", "", self._entries(own))]
        for group in groups:
            entries = self._entries(group._group_actions)
            topics.append(Topic(group.title or "", group.description or "", entries))
        return [topic for topic in topics if topic.entries]

    def _entries(self, actions: list[argparse.Action]) -> list[Entry]:
        return [
            Entry(one.dest, _spelling(one), one.help or "", self.shown_defaults.get(one.dest, ""))
            for one in actions
            if one.help != argparse.SUPPRESS
        ]


def _spelling(action: argparse.Action) -> str:
    """Such as `--steps N`, `--expert PATH ...` or `--csv [FILE]`."""
    value = str(action.metavar or action.dest.upper())
    if action.nargs == 0 or value == SWITCH:
        return action.option_strings[0]
    if action.nargs == "?":
        value = f"[{value}]"
    elif action.nargs == "+":
        value += " ..."
    return " ".join([*action.option_strings[:1], value])


def add_option(
    group: argparse._ActionsContainer, field: Option, text: str = "", swept: bool = False
) -> None:
    """Add an option's flag, with `text` in place of its own help if that is given.

    One that is `swept` takes several values, or is repeated for lists.
    """
    settings: Keyed = {"help": text or field.metadata["help"]}
    if field.type is bool:
        if swept:
            settings.update(nargs="*")
        else:
            settings.update(nargs="?", const=True)
        group.add_argument(flag(field.name), metavar=SWITCH, **settings)
        negation = flag(f"no_{field.name}")
        group.add_argument(negation, dest=field.name, action="store_false", help=argparse.SUPPRESS)
        return
    is_list = typing.get_origin(field.type) is tuple
    if is_list and swept:
        settings.update(nargs="+", action="append")
    elif is_list or swept:
        settings.update(nargs="+", action="extend")
    group.add_argument(flag(field.name), metavar=_placeholder(field), **settings)


def _placeholder(field: Option) -> str:
    if field.metadata["choices"]:
        return "|".join(field.metadata["choices"])
    kind = typing.get_origin(field.type) or field.type
    if kind is tuple:
        kind = typing.get_args(field.type)[0]
    return PLACEHOLDERS.get(field.name) or TYPE_PLACEHOLDERS.get(kind, "TEXT")


def shown_default(field: Option) -> str:
    """An option's default in words, or nothing if it is empty or the help text tells it."""
    if field.default in ("", (), {}, dataclasses.MISSING) or TOLD_DEFAULT in field.metadata["help"]:
        return ""
    return as_words(field.default)
