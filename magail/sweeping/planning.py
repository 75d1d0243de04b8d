"""From a grid to its jobs: each config is set up once beforehand, and so known to start."""

import contextlib
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path

from magail.base.errors import InputError, first_line
from magail.base.options import flag
from magail.config.methods import method_of
from magail.config.run import FIELDS
from magail.evaluation.robustness import conditions
from magail.sweeping.folders import Folders, Setup
from magail.sweeping.grid import Grid, Point, shown
from magail.sweeping.jobs import Job
from magail.training.identity import Identity, hash_inputs
from magail.training.selection import criterion_of
from magail.training.settings import Request, Settings, resolve, unread_options
from magail.training.trainer import Trainer


def plan(grid: Grid, out: Path) -> tuple[list[Job], list[str]]:
    """The grid's distinct runs in folders under `out`, and the warnings that their checks gave."""
    varied = [name for name in grid.varied if name != "seed"]
    points = [_for_its_method(point) for point in grid.points]
    configs = {_config_key(point): point for point in points}
    resolved = {}
    for key, point in configs.items():  # the quick checks of all come first
        with _naming(point, varied):
            _check_picklable(point)
            resolved[key] = resolve(Request(**_on_cpu(point) if grid.own.cluster else point))
    unread = [unread_options(settings.method) for settings in resolved.values()]
    warnings = [
        f"warning: no method here has a use for {flag(name)}."
        for name in sorted(grid.chosen.intersection(*unread))
    ]

    folders = Folders(out, varied)
    placed: dict[str, tuple[Setup, Path]] = {}
    for key, settings in resolved.items():
        with _naming(configs[key], varied):
            if grid.own.robustness:
                conditions(settings.source, grid.own.robustness)
            setup = _set_up(configs[key], settings, warnings)
        placed[key] = (setup, folders.folder_for(setup))

    jobs: dict[Path, Job] = {}
    for point in points:
        setup, folder = placed[_config_key(point)]
        seed = point.get("seed", 0)
        job = Job(
            folder=folder / f"seed-{seed}",
            options=setup.point | {"seed": seed},
            scoring=grid.own.scoring,
            steps=setup.run.steps,
            inputs=setup.inputs,
            contents=setup.identity.contents,
        )
        jobs.setdefault(job.folder, job)
    return list(jobs.values()), list(dict.fromkeys(warnings))


def _config_key(point: Point) -> str:
    """The same for runs that differ in their seed alone."""
    return repr(sorted((name, shown(value)) for name, value in point.items() if name != "seed"))


def _for_its_method(point: Point) -> Point:
    """Without the options that only another method of the sweep declares."""
    declared = method_of(point["algo"]).declared if "algo" in point else {}
    return {name: value for name, value in point.items() if name in FIELDS or name in declared}


@contextlib.contextmanager
def _naming(point: Point, varied: Sequence[str]) -> Iterator[None]:
    """Add to a refusal the combination that met it."""
    try:
        yield
    except InputError as error:
        which = " ".join(f"{flag(name)} {shown(point[name])}" for name in varied if name in point)
        raise InputError(f"With {which}: {error}" if which else str(error)) from error


def _check_picklable(point: Point) -> None:
    for name in ("env", "algo"):
        try:
            pickle.dumps(point.get(name))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(
                f"Each run is a process of its own, which cannot import this {name} "
                f"({first_line(error)}). Define it at the top level of a module."
            ) from error


def _on_cpu(point: Point) -> Point:
    """A cluster's login node may have no GPU."""
    if point.get("physics") == "warp":
        return point | {"device": "cpu", "physics": "fast"}
    return point | {"device": "cpu"}


def _set_up(point: Point, settings: Settings, warnings: list[str]) -> Setup:
    """Build a config's trainer with its data, and add what its checks find to `warnings`."""
    with Trainer.from_settings(settings) as trainer:
        criterion_of(trainer)
        description = trainer.description()
        warnings += [f"warning in {settings.source.name}: {one}" for one in trainer.findings]
        warnings += [f"warning in {settings.source.name}: {one}" for one in trainer.without_effect]
    if "physics" in point:  # which `_on_cpu` may have replaced
        description["config"]["physics"] = point["physics"]
    inputs = hash_inputs(settings.config.run)
    identity = Identity.of(description, inputs)
    unread = unread_options(settings.method)
    for name in unread:
        identity.options.pop(name, None)
        identity.contents.pop(name, None)
        inputs.pop(name, None)
    read = {name: value for name, value in point.items() if name not in unread}
    return Setup(read, settings.config.run, identity, description["data"], inputs)
