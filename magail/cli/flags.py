"""The flags that each command has."""

import dataclasses
from collections.abc import Mapping

from magail.base.options import Option, flag
from magail.cli.catalogue import COMMANDS
from magail.cli.help import OWN_TOPIC
from magail.cli.parser import SHARED, Parser, add_option, shown_default
from magail.config.run import TOPICS

RUN_COMMANDS = ("train", "sweep")  # which take every option of a run
NOT_SWEPT = ("out", "resume", "quiet")  # the options of train that take one value in a sweep
SWEEP_TEXTS = {"out": "Folder for all the runs and their report. By default it is runs/sweep."}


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
            add_option(group, field, text, swept and field.name not in NOT_SWEPT)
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
        help="Check the data and print each option's value and origin, without training. "
        "Nothing is written.",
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
        help="What to download: the human motion accad, accad-more, cmu or deepmimic, the robot g1 "
        "or go2 with a few clips, or the G1's clips g1-moves or g1-moves-test.",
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
    parser = Parser(command, commands_with)
    if command in RUN_COMMANDS:
        _add_run_options(parser, own or {}, swept=command == "sweep")
    FLAGS[command](parser)
    return parser


def commands_with(name: str) -> list[str]:
    """The commands that have that flag."""
    return [command for command in COMMANDS if name in parser_for(command).flags]
