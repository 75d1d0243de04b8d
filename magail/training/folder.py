"""A run's folder: claiming it, and the files in it."""

import itertools
import json
import re
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

import filelock

from magail.algo.learner import StateDict, read_model
from magail.base import storage
from magail.base.errors import InputError
from magail.config.run import Config
from magail.diagnosis.findings import FILE, read_findings
from magail.training.identity import Hashes, hash_inputs
from magail.training.logger import read_numbers

RUN_FILES = ("last.pth", "model.pth", "config.yaml", "progress.csv")
INPUTS = "inputs.json"
INPUTS_STAMP = {"format": "magail-inputs", "version": 1}


class RunFolder:
    """Held by one process at a time. The system frees the lock however that process ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.pth"
        self.last = path / "last.pth"
        self._resumes = False
        self._lock = filelock.FileLock(path / ".lock", timeout=0)

    @classmethod
    def new(cls, config: Config) -> "RunFolder":
        """A folder under runs/ that nobody else has."""
        label = re.sub(r"[^\w.-]+", "_", f"{config.run.env}-{config.run.algo}")
        stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
        for count in itertools.count(1):
            path = Path("runs", stem if count == 1 else f"{stem}-{count}")
            try:
                path.mkdir(parents=True)
            except OSError as error:
                if not path.exists():
                    raise unwritable(path, error) from error
            else:
                break
        return cls(path)

    def claim(self) -> None:
        """Make the folder, lock it, and clear away what an interrupted write left."""
        if self._lock.is_locked:
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another run is using {self.path}. Choose another --out.") from None
        except OSError as error:
            raise unwritable(self.path, error) from error
        for leftover in self.path.rglob(".*.partial"):
            leftover.unlink()

    def release(self) -> None:
        """Let another process claim the folder."""
        self._lock.release(force=True)

    def checkpoint(self, resume: bool) -> StateDict | None:
        """What there is to resume. An earlier run is never started over."""
        found = [name for name in RUN_FILES if (self.path / name).exists()]
        if not found:
            return None
        if not resume:
            raise InputError(
                f"{self.path} already holds a run. Continue it with --resume, or choose another "
                "--out."
            )
        if "last.pth" not in found:
            raise InputError(
                f"{self.path} holds {found[0]} but no last.pth, so it cannot be resumed. "
                "Choose another --out."
            )
        saved = read_model(self.last)
        if "progress" not in saved:
            raise InputError(f"{self.last} is a model, not a full checkpoint. Use it with --init.")
        self._resumes = True
        return saved

    def set_damaged_aside(self) -> list[str]:
        """Only last.pth is needed to resume. Any other file that cannot be read is begun anew."""
        readers: dict[str, Callable[[Path], object]] = {
            "model.pth": read_model,
            "progress.csv": read_numbers,
            FILE: lambda path: read_findings(path.parent),
        }
        notes = []
        for name, read in readers.items():
            path = self.path / name
            if not path.exists():
                continue
            try:
                read(path)
            except InputError:
                kept = storage.keep_aside(path)
                notes.append(f"{path} is damaged, so it begins anew. It is kept as {kept}.")
                path.unlink()
        return notes

    def describe(self, config: Config) -> None:
        """Write the run's options, its command and, as it begins, the hashes of its inputs."""
        if not self._resumes:
            self.record_inputs(hash_inputs(config.run))
        storage.write_atomically(self.path / "config.yaml", config.to_yaml().encode())
        with open(self.path / "command.txt", "a", encoding="utf-8", errors="replace") as file:
            print(shlex.join(sys.orig_argv), file=file)

    def record_inputs(self, hashes: Hashes) -> None:
        """Keep what `hash_inputs` gave, as those files may change or move after the run."""
        if hashes:
            content = json.dumps(INPUTS_STAMP | {"sha256": hashes})
            storage.write_atomically(self.path / INPUTS, content.encode())

    def recorded_inputs(self) -> Hashes:
        """What `record_inputs` kept. A missing or damaged file gives nothing."""
        try:
            stored = json.loads((self.path / INPUTS).read_bytes())
            return {name: str(digest) for name, digest in stored["sha256"].items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return {}


def unwritable(path: Path, error: OSError) -> InputError:
    """The refusal of an output folder that the system would not let us write."""
    return InputError(f"{path} cannot be written: {error.strerror}. Choose another --out.")
