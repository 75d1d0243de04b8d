"""Which folder a sweep's config goes in: a new one, or the one that already holds its runs."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magail.algo.learner import read_model
from magail.base import storage
from magail.base.errors import InputError
from magail.config.parts import with_clips
from magail.config.run import PATH_OPTIONS, RunConfig
from magail.sweeping.grid import Point, shown
from magail.sweeping.jobs import LENGTH_OPTIONS
from magail.training.identity import INCIDENTAL, Hashes, Identity

DIGEST_LENGTH = 8
LONGEST_LABEL = 100


@dataclass(frozen=True)
class Setup:
    """A config of a sweep, as setting it up has shown it to be.

    Attributes:
        point: The options that it was given and that its method reads.
        run: Those laid over its preset.
        data: The records of its expert's files.
        inputs: Its `hash_inputs`.
    """

    point: Point
    run: RunConfig
    identity: Identity
    data: Sequence[dict[str, str]]
    inputs: Hashes


class Folders:
    """The folders `LABEL-DIGEST` under `out`, of which each holds the seeds of one config.

    `varied` names the options, other than the seed, that differ between the sweep's runs.
    """

    def __init__(self, out: Path, varied: Sequence[str]) -> None:
        self._out = out
        self._varied = varied
        self._by_digest = {path.name.rpartition("-")[2]: path for path in sorted(out.glob("*-*"))}

    def folder_for(self, setup: Setup) -> Path:
        """The same folder for the same `Identity`, whatever its files are called now.

        A config's length is no part of its digest, so that raising it continues the runs. But
        runs that have gone past what is asked cannot stand for shorter ones.
        """
        free = [name for name in LENGTH_OPTIONS if name not in self._varied]
        any_length = self._digest(setup, free)
        this_length = self._digest(setup, ())
        if this_length in self._by_digest:
            return self._by_digest[this_length]
        found = self._by_digest.get(any_length) or self._of_an_earlier_release(setup)
        if found is None:
            return self._new(setup, any_length)
        if any(_went_further(saved, setup.run) for saved in _checkpoints(found)):
            return self._new(setup, this_length)
        return found

    def _new(self, setup: Setup, digest: str) -> Path:
        words = [setup.run.env, setup.run.algo]
        for name in self._varied:
            if name in setup.point and name not in ("env", "algo", "expert"):
                words.append(f"{name}={shown(setup.point[name])}")
        label = re.sub(r"[^\w.,=-]+", "_", "-".join(words), flags=re.ASCII)
        self._by_digest[digest] = self._out / f"{label[:LONGEST_LABEL].lstrip('.-')}-{digest}"
        return self._by_digest[digest]

    def _digest(self, setup: Setup, without: Sequence[str]) -> str:
        """That of its identity, and of what the sweep varies beside that, such as the threads."""
        beside = sorted(INCIDENTAL.intersection(self._varied, setup.point))
        lengths = [name for name in LENGTH_OPTIONS if name not in without]
        parts = [setup.identity.digest(without), lengths]
        return _short_hash([*parts, [(name, shown(setup.point[name])) for name in beside]])

    def _of_an_earlier_release(self, setup: Setup) -> Path | None:
        """Its folder as they were named before, if that can be shown to hold this config's runs.

        That name left out the files which a body config names, but each run holds its body.
        """
        found = self._by_digest.get(_earlier_digest(setup, self._varied))
        if found is None or "env_files" in setup.inputs:
            return None
        body = setup.identity.contents.get("body")
        for saved in _checkpoints(found):
            if saved.get("body") and Identity.of(saved, {}).contents["body"] != body:
                return None
        return found


def _checkpoints(folder: Path) -> Iterator[dict[str, Any]]:
    """Those of a config's runs. One that is damaged is reported by its run."""
    for file in sorted(folder.glob("seed-*/last.pth")):
        try:
            yield read_model(file)
        except InputError:
            continue


def _went_further(saved: dict[str, Any], asked: RunConfig) -> bool:
    stored = RunConfig.pick(saved["config"])
    if stored.steps > asked.steps and saved["steps"] > asked.steps:
        return True
    had_more_time = not 0 < stored.minutes <= asked.minutes
    return had_more_time and 0 < 60 * asked.minutes < saved["seconds"]


def _earlier_digest(setup: Setup, varied: Sequence[str]) -> str:
    """The digest by which stored sweeps named their folders. It must stay as it is."""
    point = setup.point
    free = {*INCIDENTAL, *LENGTH_OPTIONS} - set(varied)
    free |= {"seed", "discriminators", *PATH_OPTIONS}
    values = {name: shown(value) for name, value in point.items() if name not in free}
    values |= {"env": setup.run.env, "algo": setup.run.algo}
    for name in ("init", "reward", "mapping", "body"):
        if point.get(name):
            path = Path(point[name])
            values[name] = storage.sha256(path / "model.pth" if path.is_dir() else path)
    parts = with_clips(point.get("discriminators", {}), os.path.basename)
    data = []
    for file in setup.data:
        key = "content" if "content" in file and file["name"] != "arrays" else "sha256"
        data.append(f"{file[key]} {file.get('weight')}")
    return _short_hash([values, parts, data])


def _short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]
