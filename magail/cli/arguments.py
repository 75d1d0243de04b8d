"""The command line's grammar. No torch here, so that `--help` is quick."""

import argparse
import dataclasses
import os
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import magail
from magail.base import limits
from magail.base.errors import InputError, suggest
from magail.base.options import flag, option, read_value
from magail.base.text import entry, read_yaml
from magail.config.methods import declared_by
from magail.config.run import FIELDS, SECTIONS
from magail.sweeping.grid import split_values
from magail.sweeping.options import SWEEP_FIELDS, read_sweep_option

PATHS = {"config", "model", "out", "expert", "video", "mapping", "body", "file", "files", "runs"}
PATHS |= {"csv", "markdown", "latex"}
SINGLE = ("out", "resume", "quiet")  # the options of train that a sweep does not vary
METAVARS: dict[Any, str] = {int: "N", float: "X"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if self.prog == "magail train" and re.match("unrecognized arguments: [^-]", message):
            message += ". For several values of an option, use magail sweep"
        raise InputError(f"{message}. See {self.prog} --help.")

    def parse(self, argv: list[str]) -> dict[str, Any]:
        """Only the options that were given, so that presets and files can fill in the rest."""
        known = [name for action in self._actions for name in action.option_strings]
        words = []
        for word in argv:
            name, equals, value = word.partition("=")
            if word.startswith("--") and word != "--":
                name = name.replace("_", "-")
                if name not in known:
                    raise InputError(
                        f"{name} is not an option of {self.prog}.{suggest(name, known)}"
                    )
            words.append(name + equals + value)
        return vars(self.parse_args(words))


def _add(group: Any, field: dataclasses.Field[Any], several: bool = False) -> None:
    """With `several` the flag takes a list of values, and one that is a list is repeated."""
    settings: dict[str, Any] = {"help": field.metadata["help"].replace("%", "%%")}
    if field.type is bool:
        settings |= {"nargs": "*"} if several else {"nargs": "?", "const": True}
        group.add_argument(flag(field.name), metavar="BOOL", **settings)
        off = flag(f"no_{field.name}")
        group.add_argument(off, dest=field.name, action="store_false", help=argparse.SUPPRESS)
        return
    listed = typing.get_origin(field.type) is tuple
    if listed or several:
        settings |= {"nargs": "+", "action": "append" if listed and several else "extend"}
    choices = "|".join(field.metadata["choices"])
    group.add_argument(flag(field.name), metavar=choices or METAVARS.get(field.type), **settings)


@dataclasses.dataclass(frozen=True)
class _Shared:
    """Flags of the commands other than train, declared like options so that they read alike."""

    min_return: float = option(0.0, "Keep only episodes that earn this much.")
    full_observation: bool = option(False, "Record all columns, not only the state's.")
    video_seconds: float = option(
        0.0, "The video's greatest length (10).", positive=True, high=limits.CLIP_SECONDS
    )
    video_width: int = option(0, "Its width in pixels (640, or 320 for a GIF).", low=16, high=4096)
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


def parser_for(command: str, own: Mapping[str, dataclasses.Field[Any]] | None = None) -> Parser:
    """`own` are the options that the user's method declares."""
    parser = Parser(f"magail {command}", None, COMMANDS[command], allow_abbrev=False)
    parser.argument_default, add = argparse.SUPPRESS, parser.add_argument

    def shared(*names: str) -> None:
        for name in names:
            _add(parser, SHARED[name])

    if command in ("train", "sweep"):
        add("--config", metavar="FILE", help="Options in YAML, JSON or TOML.")
        sections = {str(one.__doc__).rstrip("."): dataclasses.fields(one) for one in SECTIONS}
        for title, fields in (sections | {"Your method": tuple((own or {}).values())}).items():
            group = parser.add_argument_group(title)
            for field in fields:
                _add(group, field, command == "sweep" and field.name not in SINGLE)
    if command == "sweep":
        shared("jobs", "cluster", "cluster_options", "episodes", "expert_return")
    if command in ("eval", "report", "sweep"):
        about = SHARED["robustness"].metadata["help"] + ' Or these: {"mass": [1.1, 1.2]}.'
        add("--robustness", nargs="?", const=True, metavar="JSON", help=about)
    if command in ("eval", "collect", "export"):
        add("--model", metavar="FILE", required=True, help="A model.pth or last.pth.")
        add("--algo", metavar="MODULE:CLASS", help="Your method, if it has an actor of its own.")
    if command in ("eval", "collect"):
        add("--seed", metavar="N", help="The first episode's seed (0).")
        shared("episodes", "env", "env_kwargs", "sample")
    if command in ("eval", "collect", "export"):
        add("--expert", nargs="+", metavar="PATH", help="Data to compare with, or clips to track.")
        add("--clip", metavar="NAME", help="One of the clips that a robot tracks.")
        shared("body", "clip_fps")
    if command == "eval":
        add("--video", metavar="FILE", help="Write an .mp4 or .gif.")
        add("--view", action="store_true", help="Play in a window until it closes.")
        shared("expert_return", "video_seconds", "video_width", "threads", "mapping", "skip_bad")
    if command == "collect":
        add("--out", metavar="FILE", required=True, help="A .pth, or a .bvh or .glb.")
        shared("min_return", "full_observation")
    if command == "inspect":
        add("file", metavar="FILE")
        shared("env", "env_kwargs", "body", "mapping", "clip_fps")
    if command == "retarget":
        add("files", nargs="+", metavar="FILE", help="Clips, folders or clip lists.")
        add("--env", help="An env (HumanoidDirection), or a body's MJCF, URDF or config.")
        add("--out", metavar="PATH", required=True, help="An .npz, a .bvh, a .glb or a folder.")
        add("--video", metavar="FILE", help="Film source and result side by side.")
        shared("mapping", "clip_fps", "skip_bad", "video_width")
    if command == "export":
        add("--out", metavar="FILE", help="The file to write (policy.onnx).")
        shared("env", "env_kwargs")
    if command == "report":
        add("runs", nargs="+", metavar="RUN_DIR", help="Runs, or folders of runs.")
        add("--out", metavar="FILE", help="The page to write (report.html).")
        add("--csv", metavar="FILE", nargs="?", const=True, help="Write tables (beside it) too.")
        add("--markdown", metavar="FILE", nargs="?", const=True, help="The same for Markdown.")
        add("--latex", metavar="FILE", nargs="?", const=True, help="The same for LaTeX.")
        add("--env", nargs="+", action="extend", help="The runs' own envs, as module:name.")
        add("--algo", nargs="+", action="extend", help="Their methods that have their own actor.")
        add("--no-video", dest="video", action="store_false", help="Leave videos out.")
        add("--expert", nargs="+", metavar="PATH", help="Data that has moved.")
        shared("episodes", "env_kwargs", "expert_return", "clip_fps")
    if command == "data":
        add("name", metavar="NAME", help="accad, cmu, deepmimic, g1 or go2.")
        add("--out", metavar="DIR", help="Where the files go (data/NAME).")
        add("--base-url", metavar="URL", help="A mirror that holds NAME/FILE.")
    if command in ("eval", "inspect", "retarget"):
        add("--json", action="store_true", help="Print one JSON object.")
    return parser


def parse(argv: list[str]) -> tuple[str, dict[str, Any]]:
    """The command and its given options, converted to their types."""
    if not argv or argv[0] not in COMMANDS:
        listing = "\n".join(f"  {name:9}{text}" for name, text in COMMANDS.items())
        top = Parser("magail", epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
        top.add_argument("command", help="one of those below; each has its own --help")
        top.add_argument("--version", action="version", version=magail.__version__)
        word = top.parse(argv[:1] or ["--help"])["command"]
        raise InputError(f"{word} is not a command.{suggest(word, COMMANDS)} See magail --help.")
    command, words = argv[0], argv[1:]
    own = _own_options(words) if command in ("train", "sweep") else {}
    given = parser_for(command, own).parse(words)
    for key in given.keys() & PATHS:
        given[key] = _expanded(given[key])
    fields = SHARED | own
    for key, value in given.items():
        if command == "sweep" and key in FIELDS | own and key not in SINGLE:
            given[key] = _axis(fields[key], value)
        elif command == "report" and key in ("env", "algo"):
            given[key] = [read_value(fields[key], one) for one in value]
        elif key == "robustness":
            given[key] = read_sweep_option(key, value)
        elif key in fields:
            given[key] = read_value(fields[key], value)
    return command, given


def _expanded(value: Any) -> Any:
    """The shell leaves the ~ of --out=~/x."""
    if isinstance(value, list):
        return list(map(_expanded, value))
    return os.path.expanduser(value) if isinstance(value, str) else value


def _axis(field: dataclasses.Field[Any], value: Any) -> Any:
    """A sweep's flag as its values. `--hidden 64,64 128,128` has two, as when it is repeated."""
    if field.type is bool:
        return True if value == [] else value
    if typing.get_origin(field.type) is not tuple or field.name == "expert":
        return value
    commas = [any("," in word.strip(",") for word in words) for words in value]
    parts = (
        [[word] for word in w] if split else [w] for w, split in zip(value, commas, strict=True)
    )
    return [one for part in parts for one in part]


def _own_options(words: list[str]) -> dict[str, dataclasses.Field[Any]]:
    """Those that the classes declare which --algo names, here or in the config."""
    early = Parser(add_help=False, allow_abbrev=False)
    early.add_argument("--algo", nargs="*", action="extend", default=[])
    early.add_argument("--config", nargs="?")
    found = early.parse_known_args(words)[0]
    methods = found.algo
    if found.config and not methods:
        content = read_yaml(Path(found.config).expanduser())
        cases = content.get("cases") if isinstance(content, dict) else None
        for part in [content, *(cases if isinstance(cases, list) else [])]:
            named = entry(part, "algo")
            methods += named if isinstance(named, list) else [named]
    return declared_by(split_values(FIELDS["algo"], methods), {*SHARED, "cases", "help"})
