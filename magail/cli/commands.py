"""The commands. Each imports what it needs, so that `--help` loads nothing heavy."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from magail.base.errors import DISK_FAULTS, InputError, TrainingError, is_from_env
from magail.base.terminal import printable
from magail.cli import printing
from magail.cli.arguments import parse
from magail.cli.printing import Result

Option = Any  # a parsed flag's value, which the function that it is passed to annotates

TABLE_ENDINGS = {"csv": ".csv", "markdown": ".md", "latex": ".tex"}


def main(argv: list[str] | None = None) -> int:
    """Run a command line, and return its exit status: 2 for bad input, and 1 for a failed run."""
    if argv is None:
        argv = sys.argv[1:]
    try:
        command, options = parse(argv)
        if options.pop("json", False):
            with contextlib.redirect_stdout(sys.stderr):  # an env that prints must not spoil it
                result = _run(command, options)
            as_text = printing.as_json
        else:
            result = _run(command, options)
            as_text = printing.as_table
        if result is not None:
            print(as_text(result), flush=True)
    except BrokenPipeError as error:  # the reader has left, as `head` does
        if is_from_env(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
        return 1
    except (InputError, TrainingError, OSError, MemoryError) as error:
        if isinstance(error, OSError):
            ours = error.filename is not None or error.errno in DISK_FAULTS
            if is_from_env(error) or not ours:
                raise
        print(f"error: {printable(_message(error), sys.stderr)}", file=sys.stderr)
        return 1 if isinstance(error, TrainingError) else 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _run(command: str, options: dict[str, Option]) -> Result | None:
    try:
        return COMMANDS[command](**options)
    except RuntimeError as error:
        if "DefaultCPUAllocator" not in str(error):  # torch has no class for this failure
            raise
        raise MemoryError from error


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this input. Use less data, or fewer --num-envs."
    if isinstance(error, OSError):
        return f"{error.filename or 'A file cannot be written'}: {error.strerror}."
    return str(error)


def _train(dry_run: bool = False, **options: Option) -> None:
    from magail.training.dry_run import preview_run
    from magail.training.run import train

    if dry_run:
        preview_run(**options)
    else:
        train(**options)


def _sweep(dry_run: bool = False, **options: Option) -> Result:
    if dry_run:
        from magail.sweeping.dry_run import preview_sweep

        return preview_sweep(**options)
    from magail.sweeping import sweep

    return sweep(**options)


def _eval(
    model: str,
    video: str | None = None,
    video_seconds: float = 10.0,
    video_width: int | None = None,
    view: bool = False,
    **options: Option,
) -> Result | None:
    from magail.viewer import opengl

    if video:
        opengl.prepare_video(Path(video))
    if view:
        opengl.require_window()
    from magail.policy import Model
    from magail.tools.scoring import evaluate, watched
    from magail.tools.sim2sim import Sim2Sim, is_exported
    from magail.viewer.video import Video

    seed = options.get("seed", 0)
    if is_exported(model):
        if video or view:
            exported = Sim2Sim(Path(model), options)
            if video:
                exported.render(seed, Video(Path(video), video_seconds, video_width))
            if view:
                exported.view(seed)
                return None
        return evaluate(model, **options)
    loaded = Model(model, options.get("algo"))
    if video or view:
        scenario = watched(loaded, options)
        policy = loaded.new_policy(not options.get("sample"), seed)
        if video:
            scenario.render(policy, seed, Video(Path(video), video_seconds, video_width))
        if view:
            scenario.view(policy, seed)
            return None
    return evaluate(loaded, **options)


def _collect(model: str, out: str, **options: Option) -> Result:
    from magail.tools.collecting import collect_file

    return collect_file(model, out, **options)


def _retarget(files: list[str], out: str, **options: Option) -> Result:
    from magail.viewer import opengl

    if options.get("video"):
        opengl.prepare_video(Path(options["video"]))
    from magail.tools.retarget import retarget_files

    reports = retarget_files(files, out, **options)
    return reports[0] if len(reports) == 1 else {"clips": reports}


def _export(**options: Option) -> Result:
    from magail.tools.exporting import export

    return export(**options)


def _report(out: str = "report.html", **options: Option) -> Result:
    from magail.viewer import opengl

    with contextlib.suppress(InputError):  # the page will say why it has no video
        opengl.prepare_video(Path("report.mp4"))
    from magail.reporting import report

    for key, ending in TABLE_ENDINGS.items():
        if options.get(key) is True:
            options[key] = Path(out).with_suffix(ending)
    return report(out=out, **options)


def _data(name: str, **options: Option) -> Result:
    from magail.tools.downloads import download

    return download(name, **options)


def _inspect(
    file: str,
    env: str | None = None,
    env_kwargs: dict[str, Option] | None = None,
    mapping: str = "",
    body: str = "",
    clip_fps: float = 0.0,
) -> Result:
    from magail.envs.teams.source import source_of
    from magail.tools.inspection import inspect

    if body:
        env = env or "Robot"
        env_kwargs = (env_kwargs or {}) | {"body": body}
    source = source_of(env, env_kwargs) if env else None
    return inspect(file, source, mapping, clip_fps)


COMMANDS: dict[str, Callable[..., Result | None]] = {
    "train": _train,
    "sweep": _sweep,
    "eval": _eval,
    "collect": _collect,
    "inspect": _inspect,
    "retarget": _retarget,
    "export": _export,
    "report": _report,
    "data": _data,
}
