"""The command line's grammar. No torch here, so that `--help` is quick."""

import argparse
import dataclasses
import os
import typing
from typing import Any, NoReturn

import magail
from magail.base import limits
from magail.base.errors import InputError, suggest
from magail.base.options import flag, option, read_value
from magail.config.run import FIELDS, SECTIONS

PATHS = {
    "config",
    "model",
    "out",
    "expert",
    "video",
    "mapping",
    "body",
    "csv",
    "file",
    "files",
    "runs",
}
METAVARS: dict[Any, str] = {int: "N", float: "X"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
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


def _add(group: Any, field: dataclasses.Field[Any]) -> None:
    settings: dict[str, Any] = {"help": field.metadata["help"].replace("%", "%%")}
    if field.type is bool:
        group.add_argument(flag(field.name), nargs="?", const=True, metavar="BOOL", **settings)
        off = flag(f"no_{field.name}")
        group.add_argument(off, dest=field.name, action="store_false", help=argparse.SUPPRESS)
        return
    if typing.get_origin(field.type) is tuple:
        settings |= {"nargs": "+", "action": "extend"}
    choices = "|".join(field.metadata["choices"])
    group.add_argument(flag(field.name), metavar=choices or METAVARS.get(field.type), **settings)


@dataclasses.dataclass(frozen=True)
class _Shared:
    """Flags of the commands other than train, declared like options so that they read alike."""

    episodes: int = option(0, "How many episodes to play.", low=1, high=limits.EPISODES)
    expert_return: float = option(0.0, "The return that scores 1; by default the training data's.")
    min_return: float = option(0.0, "Keep only episodes that earn this much.")
    full_observation: bool = option(False, "Record all columns, not only the state's.")
    video_seconds: float = option(
        0.0, "The video's greatest length (10).", positive=True, high=limits.CLIP_SECONDS
    )
    video_width: int = option(0, "Its width in pixels (640, or 320 for a GIF).", low=16, high=4096)


SHARED = FIELDS | {field.name: field for field in dataclasses.fields(_Shared)}
COMMANDS = {
    "train": "Train a policy. Unset options come from --config, then from the env's preset.",
    "eval": "Score a model in the plain Gymnasium env, and show it.",
    "collect": "Record demonstrations from a model, or its motion as an animation.",
    "inspect": "Say what a data file holds, and whether it fits an env.",
    "retarget": "Put motion files onto a body, and write them as clips or as an animation.",
    "export": "Write a model's policy as one ONNX file.",
    "report": "Write one HTML page on one or several runs.",
    "data": "Download public motion capture clips, and robots.",
}


def parser_for(command: str) -> Parser:
    parser = Parser(f"magail {command}", None, COMMANDS[command], allow_abbrev=False)
    parser.argument_default, add = argparse.SUPPRESS, parser.add_argument

    def shared(*names: str) -> None:
        for name in names:
            _add(parser, SHARED[name])

    if command == "train":
        add("--config", metavar="FILE", help="Options in YAML, JSON or TOML.")
        for section in SECTIONS:
            group = parser.add_argument_group(str(section.__doc__).rstrip("."))
            for field in dataclasses.fields(section):
                _add(group, field)
    if command in ("eval", "collect", "export"):
        add("--model", metavar="FILE", required=True, help="A model.pth or last.pth.")
    if command in ("eval", "collect"):
        add("--seed", metavar="N", help="The first episode's seed (0).")
        shared("episodes", "env", "env_kwargs")
    if command in ("eval", "collect", "export"):
        add("--expert", nargs="+", metavar="PATH", help="Data to compare with, or clips to track.")
        add("--clip", metavar="NAME", help="One of the clips that a robot tracks.")
        shared("body")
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
        add("--csv", metavar="FILE", nargs="?", const=True, help="Write the table (beside it) too.")
        add("--no-video", dest="video", action="store_false", help="Leave videos out.")
        add("--expert", nargs="+", metavar="PATH", help="Data that has moved.")
        shared("episodes", "env", "env_kwargs", "expert_return")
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
    given = parser_for(argv[0]).parse(argv[1:])
    for key in given.keys() & PATHS:  # the shell leaves the ~ of --out=~/x
        if isinstance(value := given[key], list):
            given[key] = list(map(os.path.expanduser, value))
        elif isinstance(value, str):
            given[key] = os.path.expanduser(value)
    return argv[0], {k: read_value(SHARED[k], v) if k in SHARED else v for k, v in given.items()}
