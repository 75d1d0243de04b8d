"""The commands. Each imports what it needs, so that `--help` loads nothing heavy."""

import contextlib
import json
import math
import os
import re
import signal
import sys
from pathlib import Path
from typing import Any

from magail.base.errors import DISK_FAULTS, InputError, TrainingError, is_from_env
from magail.base.terminal import printable
from magail.cli.arguments import parse


def main(argv: list[str] | None = None) -> int:
    try:
        command, options = parse(sys.argv[1:] if argv is None else argv)
        as_json = options.pop("json", False)
        # An env that prints must not spoil the JSON.
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            result = _run(command, options)
        if result is not None:
            print(_json(result) if as_json else _table(result), flush=True)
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


def _run(command: str, options: dict[str, Any]) -> dict[str, Any] | None:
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


def _json(result: dict[str, Any]) -> str:
    def valid(value: Any) -> Any:
        if isinstance(value, dict):
            kept = (k for k, v in value.items() if not isinstance(v, float) or math.isfinite(v))
            return {key: valid(value[key]) for key in kept}
        return list(map(valid, value)) if isinstance(value, list) else value

    return json.dumps(valid(result))


def _table(result: dict[str, Any]) -> str:
    def show(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{show(key)} {show(item)}" for key, item in value.items())
        if isinstance(value, list) and _are_rows(value):
            return "\n" + _columns([list(value[0]), *([*map(show, row.values())] for row in value)])
        if isinstance(value, list):
            return ("\n" + " " * (width + 2)).join(map(show, value)) or "none"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
        return f"{value:,}" if isinstance(value, int) else printable(str(value), sys.stdout)

    width = max(map(len, result))
    lines = (f"{key:{width}}  {show(value)}" for key, value in result.items())
    return re.sub(" +\n", "\n", "\n".join(lines))


def _are_rows(values: list[Any]) -> bool:
    """Whether they are dicts with the same keys, whose values each fit a cell."""
    if not values or not all(isinstance(row, dict) for row in values):
        return False
    cells = (cell for row in values for cell in row.values())
    alike = all(list(row) == list(values[0]) for row in values)
    return alike and not any(isinstance(cell, list | dict) for cell in cells)


def _columns(rows: list[list[str]]) -> str:
    rows = [[printable(cell, sys.stdout) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _train(**options: Any) -> None:
    from magail.training.run import train

    train(**options)


def _sweep(**options: Any) -> dict[str, Any]:
    from magail.sweeping import sweep

    return sweep(**options)


def _eval(
    model: str,
    video: str | None = None,
    video_seconds: float = 10.0,
    video_width: int | None = None,
    view: bool = False,
    **options: Any,
) -> dict[str, Any] | None:
    from magail.viewer import opengl

    if video:
        opengl.prepare_video(Path(video))
    if view:
        opengl.require_window()
    from magail.policy import Model
    from magail.tools.scoring import evaluate, watched
    from magail.viewer.video import Video

    loaded = Model(model, options.get("algo"))
    if video or view:
        seed = options.get("seed", 0)
        scenario = watched(loaded, options)
        policy = loaded.new_policy(not options.get("sample"), seed)
        if video:
            scenario.render(policy, seed, Video(Path(video), video_seconds, video_width))
        if view:
            scenario.view(policy, seed)
            return None
    return evaluate(loaded, **options)


def _collect(model: str, out: str, **options: Any) -> dict[str, Any]:
    from magail.tools.collecting import collect_file

    return collect_file(model, out, **options)


def _retarget(files: list[str], out: str, **options: Any) -> dict[str, Any]:
    from magail.viewer import opengl

    if options.get("video"):
        opengl.prepare_video(Path(options["video"]))
    from magail.tools.retarget import retarget_files

    reports = retarget_files(files, out, **options)
    return reports[0] if len(reports) == 1 else {"clips": reports}


def _export(**options: Any) -> dict[str, Any]:
    from magail.tools.exporting import export

    return export(**options)


def _report(out: str = "report.html", **options: Any) -> dict[str, Any]:
    from magail.viewer import opengl

    with contextlib.suppress(InputError):  # the page will say why it has no video
        opengl.prepare_video(Path("report.mp4"))
    from magail.reporting import report

    for key, ending in {"csv": ".csv", "markdown": ".md", "latex": ".tex"}.items():
        if options.get(key) is True:
            options[key] = Path(out).with_suffix(ending)
    return report(out=out, **options)


def _data(name: str, **options: Any) -> dict[str, Any]:
    from magail.tools.downloads import download

    return download(name, **options)


def _inspect(
    file: str,
    env: str | None = None,
    env_kwargs: Any = None,
    mapping: str = "",
    body: str = "",
    clip_fps: float = 0.0,
) -> dict[str, Any]:
    from magail.envs.teams.source import source_of
    from magail.tools.inspection import inspect

    if body:
        env, env_kwargs = env or "Robot", (env_kwargs or {}) | {"body": body}
    return inspect(file, source_of(env, env_kwargs) if env else None, mapping, clip_fps)


_FUNCTIONS = (_train, _sweep, _eval, _collect, _inspect, _retarget, _export, _report, _data)
COMMANDS: dict[str, Any] = {function.__name__[1:]: function for function in _FUNCTIONS}
