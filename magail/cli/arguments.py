"""The command line's grammar. No torch here, so that `--help` is quick."""

import argparse
import dataclasses
import os
import sys
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

import magail
from magail.base import limits
from magail.base.errors import InputError, suggest
from magail.base.options import TRUTH, Option, as_words, flag, option, read_value
from magail.base.parsing import Parsed
from magail.base.text import Keyed, entry, read_yaml
from magail.cli.catalogue import COMMANDS
from magail.cli.help import OWN_TOPIC, Entry, Topic, full_help, overview, short_help
from magail.config.methods import declared_by
from magail.config.run import FIELDS, TOPICS
from magail.sweeping.grid import split_values
from magail.sweeping.options import SWEEP_FIELDS, read_sweep_option

# The arguments that are paths, in which a ~ is expanded.
PATHS = {
    "config",
    "model",
    "out",
    "expert",
    "video",
    "mapping",
    "skeleton",
    "body",
    "file",
    "files",
    "runs",
    "csv",
    "markdown",
    "latex",
}
RUN_COMMANDS = ("train", "sweep")  # which take every option of a run
NOT_SWEPT = ("out", "resume", "quiet")  # the options of train that take one value in a sweep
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
SWEEP_TEXTS = {"out": "Folder for all the runs and their report. By default it is runs/sweep."}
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
    """The flags of a command. It refuses with an `InputError`, and takes `_` for `-` in a flag."""

    def __init__(self, command: str) -> None:
        super().__init__(
            prog=f"magail {command}",
            add_help=False,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        self.command = command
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
        owners = [command for command in COMMANDS if name in parser_for(command).flags]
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
            _add_option(self, SHARED[name], text)
        for name in names:
            _add_option(self, SHARED[name])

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


def _add_option(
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


def _add_run_options(parser: Parser, own: Mapping[str, Option], swept: bool) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="A YAML, JSON or TOML file of options. Flags take precedence over it.",
    )
    groups = [(title, topic.__doc__, dataclasses.fields(topic)) for title, topic in TOPICS.items()]
    groups.append((OWN_TOPIC, "The options that its class declares.", tuple(own.values())))
    for title, description, fields in groups:
        group = parser.add_argument_group(title, description)
        for field in fields:
            text = SWEEP_TEXTS.get(field.name, "") if swept else ""
            _add_option(group, field, text, swept and field.name not in NOT_SWEPT)
            parser.shown_defaults[field.name] = shown_default(field)


def _add_robustness(parser: Parser) -> None:
    about = SHARED["robustness"].metadata["help"]
    parser.add_argument("--robustness", nargs="?", const=True, metavar="JSON", help=about)


def _add_model(parser: Parser) -> None:
    """The flags of the commands that load a model into its env."""
    add = parser.add_argument
    add(
        "--model",
        metavar="FILE",
        required=True,
        help="The trained model: a run's folder, or a file such as its model.pth or last.pth. "
        "eval also takes a robot's exported ONNX file, with --body.",
    )
    add(
        "--algo",
        metavar="MODULE:CLASS",
        help="Your own method's class, which is needed if it builds an actor of its own.",
    )
    add(
        "--expert",
        nargs="+",
        metavar="PATH",
        help="Expert data to compare the policy with, or the clips that it is to track.",
    )
    add("--clip", metavar="NAME", help="The one clip to follow, for a policy that tracks several.")
    parser.add_shared(
        "clip_fps",
        env="The env to play in. By default it is the model's own, but your own module:name must "
        "be given again.",
        env_kwargs="Keyword arguments of the env, as JSON. Each replaces the one that the model "
        "was trained with.",
        body="A body to use in place of the model's own: an MJCF file, a URDF file or a body "
        "config.",
    )


def _add_episodes(parser: Parser, default: str) -> None:
    parser.add_shared(
        "sample",
        episodes=f"Number of episodes to play. By default it is {default}.",
        seed="Random seed of the first episode. Each further episode takes the next. By default "
        "it is 0.",
    )


def _add_json(parser: Parser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="Print the result as one JSON object, not as a table."
    )


def _train_flags(parser: Parser) -> None:
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="Check the data and print each option's value and origin, without training. No run "
        "folder is made. Only clips that had to be retargeted are kept, in the cache.",
    )


def _sweep_flags(parser: Parser) -> None:
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="Check every combination with its data and list the runs, without training.",
    )
    parser.add_shared("jobs", "cluster", "cluster_options", "episodes", "expert_return")
    parser.shown_defaults |= {name: shown_default(SHARED[name]) for name in ("jobs", "episodes")}
    _add_robustness(parser)


def _eval_flags(parser: Parser) -> None:
    _add_model(parser)
    _add_episodes(parser, default="20")
    _add_robustness(parser)
    parser.add_argument("--video", metavar="FILE", help="Write a video to this .mp4 or .gif file.")
    parser.add_argument(
        "--view", action="store_true", help="Play in a window until it is closed, without scoring."
    )
    parser.add_shared("video_seconds", "video_width")
    parser.add_shared("stand", "push", "delay")
    parser.add_shared("expert_return", "threads", "mapping", "skip_bad")
    _add_json(parser)


def _collect_flags(parser: Parser) -> None:
    _add_model(parser)
    _add_episodes(parser, default="10, or 1 for an animation")
    parser.add_argument(
        "--out",
        metavar="FILE",
        required=True,
        help="The file to write: .pth for demonstrations, or .bvh or .glb for an animation.",
    )
    parser.add_shared("skeleton", "mapping", "min_return", "full_observation")


def _inspect_flags(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="The demonstrations or the motion clip.")
    parser.add_shared(
        "env_kwargs",
        "mapping",
        "clip_fps",
        env="An env on which to try the data, with the check that a run makes before it trains.",
        body="A robot or character on which to try the clip: an MJCF file, a URDF file or a body "
        "config.",
    )
    _add_json(parser)


def _retarget_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="Motion clips, folders of them, or clip lists.")
    add(
        "--env",
        help="The body to put the motion on: an env, an MJCF file, a URDF file or a body config. "
        "By default it is HumanoidDirection.",
    )
    add(
        "--out",
        metavar="PATH",
        required=True,
        help="What to write: an .npz clip, a .bvh or .glb animation, or a folder of clips.",
    )
    add(
        "--video",
        metavar="FILE",
        help="Write a video of the source beside the result to this .mp4 or .gif file.",
    )
    parser.add_shared("skeleton", "mapping", "clip_fps", "skip_bad", "video_width")
    _add_json(parser)


def _export_flags(parser: Parser) -> None:
    _add_model(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="The ONNX file to write. By default it is policy.onnx. A name that ends in .xml gets "
        "a robot as it was simulated, and not its policy.",
    )
    parser.add_argument(
        "--controller",
        metavar="NAME",
        help="The controller that a robot's policy is for: beyondmimic, robojudo or unitree. The "
        "first two read the same file, and for unitree --out is a folder.",
    )
    parser.add_argument(
        "--anchor",
        metavar="LINK",
        help="The link whose orientation a robot's controller measures. By default it is the "
        "torso, or the root of a robot without a waist.",
    )


def _report_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN_DIR", help="Run folders, or folders that hold them.")
    add("--out", metavar="FILE", help="The HTML page to write. By default it is report.html.")
    for name, kind in {"csv": "CSV", "markdown": "Markdown", "latex": "LaTeX"}.items():
        text = f"Also write the tables as {kind}. Without FILE, they go beside the page."
        add(flag(name), metavar="FILE", nargs="?", const=True, help=text)
    add(
        "--env",
        nargs="+",
        action="extend",
        help="Each env of your own that the runs used, as module:name.",
    )
    add(
        "--algo",
        nargs="+",
        action="extend",
        metavar="MODULE:CLASS",
        help="Each method of your own that the runs used, if it builds an actor of its own.",
    )
    add("--no-video", dest="video", action="store_false", help="Leave the videos out of the page.")
    add(
        "--expert",
        nargs="+",
        metavar="PATH",
        help="The expert's data, if it has moved since the runs were trained.",
    )
    parser.add_shared("episodes", "env_kwargs", "expert_return", "clip_fps")
    parser.shown_defaults["episodes"] = shown_default(SHARED["episodes"])
    _add_robustness(parser)


def _data_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "name",
        metavar="NAME",
        help="What to download: the clips accad, cmu or deepmimic, or the robot g1 or go2 with its "
        "clips.",
    )
    add("--out", metavar="DIR", help="The folder to download into. By default it is data/NAME.")
    add(
        "--base-url",
        metavar="URL",
        help="A mirror to download from, which holds each file as NAME/FILE.",
    )


# What adds each command's own flags. `train` and `sweep` also take the options of a run.
FLAGS = {
    "train": _train_flags,
    "sweep": _sweep_flags,
    "eval": _eval_flags,
    "collect": _collect_flags,
    "inspect": _inspect_flags,
    "retarget": _retarget_flags,
    "export": _export_flags,
    "report": _report_flags,
    "data": _data_flags,
}


def parser_for(command: str, own: Mapping[str, Option] | None = None) -> Parser:
    """The parser of one of `COMMANDS`. `own` are the options that the user's method declares."""
    parser = Parser(command)
    if command in RUN_COMMANDS:
        _add_run_options(parser, own or {}, swept=command == "sweep")
    FLAGS[command](parser)
    return parser


def parse(argv: list[str]) -> tuple[str, Keyed]:
    """The command and its given options, converted to their types. A call for help exits."""
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if not argv or argv[0] not in COMMANDS:
        _without_a_command(argv)
    command, *words = argv
    own = {}
    if command in RUN_COMMANDS:
        own = _method_options(words)
    parser = parser_for(command, own)
    for word in words:
        write_help = HELP_FLAGS.get(word.replace("_", "-"))
        if write_help:
            _exit_with(write_help(command, COMMANDS[command], parser.topics()))
    given = parser.parse(words)
    if str(given.get("resume", True)).lower() not in TRUTH:
        raise InputError("--resume takes no folder. Name the run's folder as --out DIR.")
    for key in given.keys() & PATHS:
        given[key] = _expanded(given[key])
    fields = SHARED | own
    sweepable = (FIELDS | own).keys() - NOT_SWEPT
    for key, value in given.items():
        if command == "sweep" and key in sweepable:
            given[key] = _swept_values(fields[key], value)
        elif command == "report" and key in ("env", "algo"):
            given[key] = [read_value(fields[key], one) for one in value]
        elif key == "robustness":
            given[key] = read_sweep_option(key, value)
        elif key in fields:
            given[key] = read_value(fields[key], value)
    return command, given


def _without_a_command(argv: list[str]) -> NoReturn:
    """Print the help or the version and exit, or refuse the first word."""
    if not argv or argv[0] in HELP_FLAGS:
        _exit_with(overview(COMMANDS))
    word = argv[0]
    if word == "--version":
        _exit_with(f"{magail.__version__}\n")
    if word.startswith("-"):
        raise InputError(f"A command must come before {word}, such as train. See magail --help.")
    raise InputError(f"{word} is not a command.{suggest(word, COMMANDS)} See magail --help.")


def _exit_with(text: str) -> NoReturn:
    print(text, end="", flush=True)
    sys.exit(0)


def _expanded(value: object) -> object:
    """Paths with the home folder for ~, which the shell leaves in --out=~/x."""
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    if isinstance(value, str):
        return os.path.expanduser(value)
    return value


def _swept_values(field: Option, given: Parsed) -> object:
    """A sweep's flag as its values. `--hidden 64,64 128,128` has two, as when it is repeated."""
    if field.type is bool and given == []:
        return True
    if typing.get_origin(field.type) is not tuple or field.name == "expert":
        return given
    values = []
    for words in given:  # of each time that the flag was given
        if any("," in word.strip(",") for word in words):
            values += [[word] for word in words]
        else:
            values.append(words)
    return values


def _method_options(words: list[str]) -> dict[str, Option]:
    """The options that users' classes declare, of those that --algo or the config names."""
    early = Parser("train")
    early.add_argument("--algo", nargs="*", action="extend", default=[])
    early.add_argument("--config", nargs="?", default=None)
    found = early.parse_known_args(words)[0]
    methods = split_values(FIELDS["algo"], found.algo)
    if found.config and not methods:
        content = read_yaml(Path(found.config).expanduser())
        cases = entry(content, "cases")
        parts = [content]
        if isinstance(cases, list):
            parts += cases
        for part in parts:
            methods += split_values(FIELDS["algo"], entry(part, "algo"))
    return declared_by(methods, {*SHARED, "cases", "help"})
