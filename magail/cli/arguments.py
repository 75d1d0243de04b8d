"""The command line's grammar. No torch here, so that `--help` is quick."""

import argparse
import dataclasses
import os
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

import magail
from magail.base import limits
from magail.base.errors import InputError, suggest
from magail.base.options import Option, flag, option, read_value
from magail.base.parsing import Parsed
from magail.base.text import Keyed, entry, read_yaml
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
METAVARS: dict[object, str] = {int: "N", float: "X"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Shared:
    """Flags of the commands other than train, declared like options so that they read alike."""

    min_return: float = option(0.0, "Keep only the episodes whose return is at least this.")
    full_observation: bool = option(False, "Record the whole observation, not only the state.")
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
    sample: bool = option(False, "Act with the noise that the policy had in training.")


SHARED = FIELDS | SWEEP_FIELDS | {field.name: field for field in dataclasses.fields(_Shared)}
COMMANDS = {
    "train": "Train a policy. Unset options come from --config, then from the env's preset.",
    "sweep": "Train every combination of the options, each of which may have several values.",
    "eval": "Score a model in the plain Gymnasium env, and show it.",
    "collect": "Record demonstrations from a model, or its motion as an animation.",
    "inspect": "Say what a data file holds, and whether it fits an env.",
    "retarget": "Put motion files onto a body, and write them as clips or as an animation.",
    "export": "Write a model's policy as one ONNX file.",
    "report": "Write one HTML page and tables on one or several runs.",
    "data": "Download public motion capture clips, and robots.",
}


class Parser(argparse.ArgumentParser):
    """An argument parser that refuses with an `InputError`, and takes `_` for `-` in a flag."""

    def error(self, message: str) -> NoReturn:
        """Raise in place of printing the usage and exiting."""
        raise InputError(f"{message}. See {self.prog} --help.")

    def parse(self, argv: list[str]) -> Keyed:
        """Only the options that were given, so that presets and files can fill in the rest."""
        given, extra = self.parse_known_args([self._spelled(word) for word in argv])
        if extra:
            message = f"unrecognized arguments: {' '.join(extra)}"
            if self.prog == "magail train" and not extra[0].startswith("-"):
                message += ". For several values of an option, use magail sweep"
            self.error(message)
        return vars(given)

    def _spelled(self, word: str) -> str:
        """A flag with `-` for `_`, or a refusal if it is unknown. Any other word is unchanged."""
        if not word.startswith("--") or word == "--":
            return word
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        known = [spelling for action in self._actions for spelling in action.option_strings]
        if name not in known:
            raise InputError(f"{name} is not an option of {self.prog}.{suggest(name, known)}")
        return name + equals + value

    def add_shared(self, *names: str) -> None:
        """Add the flags of these `SHARED` options."""
        for name in names:
            _add_option(self, SHARED[name])


def _add_option(group: argparse._ActionsContainer, field: Option, swept: bool = False) -> None:
    """Add an option's flag. One that is `swept` takes several values, or is repeated for lists."""
    settings: Keyed = {"help": field.metadata["help"].replace("%", "%%")}
    if field.type is bool:
        if swept:
            settings.update(nargs="*")
        else:
            settings.update(nargs="?", const=True)
        group.add_argument(flag(field.name), metavar="BOOL", **settings)
        negation = flag(f"no_{field.name}")
        group.add_argument(negation, dest=field.name, action="store_false", help=argparse.SUPPRESS)
        return
    is_list = typing.get_origin(field.type) is tuple
    if is_list and swept:
        settings.update(nargs="+", action="append")
    elif is_list or swept:
        settings.update(nargs="+", action="extend")
    choices = "|".join(field.metadata["choices"])
    group.add_argument(flag(field.name), metavar=choices or METAVARS.get(field.type), **settings)


def _add_run_options(parser: Parser, own: Mapping[str, Option], swept: bool) -> None:
    parser.add_argument("--config", metavar="FILE", help="A YAML, JSON or TOML file of options.")
    groups = [(title, topic.__doc__, dataclasses.fields(topic)) for title, topic in TOPICS.items()]
    groups.append(("Your method", None, tuple(own.values())))
    for title, description, fields in groups:
        group = parser.add_argument_group(title, description)
        for field in fields:
            _add_option(group, field, swept and field.name not in NOT_SWEPT)


def _add_robustness(parser: Parser) -> None:
    about = SHARED["robustness"].metadata["help"]
    parser.add_argument("--robustness", nargs="?", const=True, metavar="JSON", help=about)


def _add_model(parser: Parser) -> None:
    """The flags of the commands that load a model into its env."""
    add = parser.add_argument
    add("--model", metavar="FILE", required=True, help="The model: a run's model.pth or last.pth.")
    add("--algo", metavar="MODULE:CLASS", help="Your method, if it has an actor of its own.")
    add("--expert", nargs="+", metavar="PATH", help="Data to compare with, or clips to track.")
    add("--clip", metavar="NAME", help="One of the clips that a robot tracks.")
    parser.add_shared("env", "env_kwargs", "body", "clip_fps")


def _add_episodes(parser: Parser) -> None:
    parser.add_argument(
        "--seed", metavar="N", help="Seed of the first episode. By default it is 0."
    )
    parser.add_shared("episodes", "sample")


def _add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")


def _sweep_flags(parser: Parser) -> None:
    parser.add_shared("jobs", "cluster", "cluster_options", "episodes", "expert_return")
    _add_robustness(parser)


def _eval_flags(parser: Parser) -> None:
    _add_model(parser)
    _add_episodes(parser)
    _add_robustness(parser)
    parser.add_argument("--video", metavar="FILE", help="Write a video to this .mp4 or .gif file.")
    parser.add_argument("--view", action="store_true", help="Play in a window until it closes.")
    parser.add_shared("video_seconds", "video_width")
    parser.add_shared("expert_return", "threads", "mapping", "skip_bad")
    _add_json(parser)


def _collect_flags(parser: Parser) -> None:
    _add_model(parser)
    _add_episodes(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        required=True,
        help="The file to write: .pth for demonstrations, or .bvh or .glb for an animation.",
    )
    parser.add_shared("min_return", "full_observation")


def _inspect_flags(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="The demonstrations or the clip.")
    parser.add_shared("env", "env_kwargs", "body", "mapping", "clip_fps")
    _add_json(parser)


def _retarget_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="Clips, folders or clip lists.")
    add(
        "--env",
        help="The target: an env, or a body's MJCF, URDF or config. By default HumanoidDirection.",
    )
    add("--out", metavar="PATH", required=True, help="The .npz, .bvh, .glb or folder to write.")
    add("--video", metavar="FILE", help="Film source and result side by side.")
    parser.add_shared("mapping", "clip_fps", "skip_bad", "video_width")
    _add_json(parser)


def _export_flags(parser: Parser) -> None:
    _add_model(parser)
    parser.add_argument(
        "--out", metavar="FILE", help="The file to write. By default it is policy.onnx."
    )


def _report_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN_DIR", help="Runs, or folders of runs.")
    add("--out", metavar="FILE", help="The page to write. By default it is report.html.")
    add(
        "--csv",
        metavar="FILE",
        nargs="?",
        const=True,
        help="Also write the tables as CSV, by default beside the page.",
    )
    add(
        "--markdown",
        metavar="FILE",
        nargs="?",
        const=True,
        help="Also write the tables as Markdown.",
    )
    add("--latex", metavar="FILE", nargs="?", const=True, help="Also write the tables as LaTeX.")
    add("--env", nargs="+", action="extend", help="The runs' own envs, as module:name.")
    add(
        "--algo", nargs="+", action="extend", help="The runs' own methods, if they build the actor."
    )
    add("--no-video", dest="video", action="store_false", help="Leave videos out.")
    add("--expert", nargs="+", metavar="PATH", help="The expert's data, if it has moved.")
    parser.add_shared("episodes", "env_kwargs", "expert_return", "clip_fps")
    _add_robustness(parser)


def _data_flags(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="accad, cmu, deepmimic, g1 or go2.")
    parser.add_argument(
        "--out", metavar="DIR", help="The folder to fill. By default it is data/NAME."
    )
    parser.add_argument("--base-url", metavar="URL", help="A mirror that holds NAME/FILE.")


# What adds each command's flags. Those of `train` are the options of a run, as `sweep` has too.
FLAGS = {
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
    parser = Parser(
        prog=f"magail {command}",
        description=COMMANDS[command],
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    if command in RUN_COMMANDS:
        _add_run_options(parser, own or {}, swept=command == "sweep")
    if command in FLAGS:
        FLAGS[command](parser)
    return parser


def parse(argv: list[str]) -> tuple[str, Keyed]:
    """The command and its given options, converted to their types."""
    if not argv or argv[0] not in COMMANDS:
        _without_a_command(argv)
    command, *words = argv
    own = {}
    if command in RUN_COMMANDS:
        own = _method_options(words)
    given = parser_for(command, own).parse(words)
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
    listing = "\n".join(f"  {name:9}{text}" for name, text in COMMANDS.items())
    top = Parser("magail", epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    top.add_argument("command", help="one of those below; each has its own --help")
    top.add_argument("--version", action="version", version=magail.__version__)
    word = top.parse(argv[:1] or ["--help"])["command"]
    raise InputError(f"{word} is not a command.{suggest(word, COMMANDS)} See magail --help.")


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
    early = Parser(add_help=False, allow_abbrev=False)
    early.add_argument("--algo", nargs="*", action="extend", default=[])
    early.add_argument("--config", nargs="?")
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
