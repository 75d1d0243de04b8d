"""`--tracker`: a run's config, log, video and model in Weights & Biases or MLflow.

A tracker is called from a thread of its own, so that neither its errors nor its delays reach
training. Each client is set up by its own environment variables.
"""

import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from tqdm import tqdm

from magail.algo.learner import Metrics
from magail.base import storage
from magail.base.errors import first_line, require
from magail.base.terminal import printable
from magail.base.text import Keyed

FILE = "trackers.json"
PROJECT = "magail"
SEND_SECONDS = 2.0  # between batches of rows
# The longest that the end of a run waits for its video, and for the tracker.
FILM_SECONDS = 300.0
CLOSING_SECONDS = 120.0

T = TypeVar("T")


class Client(Protocol):
    """A run at a tracker. It is made from the run's folder, its config, and its `id` if known."""

    id: str

    def log(self, rows: Sequence[Metrics]) -> None:
        """Send rows of the log."""

    def finish(self, files: Sequence[Path], failed: bool) -> None:
        """Upload the files, and end the run."""


class WandB(Client):
    """A run in Weights & Biases."""

    def __init__(self, folder: Path, config: Keyed, known: str) -> None:
        self.wandb = require("wandb", "wandb", "--tracker wandb")
        self.id = known or uuid.uuid4().hex[:12]
        self.run = self.wandb.init(
            project=os.environ.get("WANDB_PROJECT", PROJECT),
            name=os.environ.get("WANDB_NAME", _name(folder)),
            dir=os.environ.get("WANDB_DIR", str(folder)),
            id=self.id,
            resume="allow",
            reinit="create_new",
            settings=self.wandb.Settings(console="off", silent=True),
        )
        self.run.config.update(config, allow_val_change=True)
        # Not W&B's own step, which cannot go back to a checkpoint's.
        self.run.define_metric("*", step_metric="steps")

    def log(self, rows: Sequence[Metrics]) -> None:
        for row in rows:
            self.run.log(dict(row))

    def finish(self, files: Sequence[Path], failed: bool) -> None:
        try:
            for file in files:
                if file.suffix == ".mp4":
                    self.run.log({"video": self.wandb.Video(str(file), format="mp4")})
                elif file.suffix == ".pth":
                    self.run.log_artifact(str(file), name=f"model-{self.id}", type="model")
        finally:
            self.run.finish(exit_code=int(failed))


class MLflow(Client):
    """A run in MLflow."""

    MOST_METRICS = 1000  # in one request
    MOST_PARAMETERS = 100

    def __init__(self, folder: Path, config: Keyed, known: str) -> None:
        mlflow = require("mlflow", "mlflow", "--tracker mlflow")
        self.client = mlflow.MlflowClient()
        self.entities = mlflow.entities
        self.id = known or self._new_run(_name(folder))
        self.client.update_run(self.id, "RUNNING")
        stored = self.client.get_run(self.id).data.params
        new = [self.entities.Param(k, str(v)) for k, v in config.items() if k not in stored]
        for first in range(0, len(new), self.MOST_PARAMETERS):
            self.client.log_batch(self.id, params=new[first : first + self.MOST_PARAMETERS])
        for key in stored.keys() & config.keys():  # a parameter can never change
            if stored[key] != str(config[key]):
                self.client.set_tag(self.id, f"resumed_with.{key}", str(config[key]))

    def _new_run(self, name: str) -> str:
        title = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
        try:
            experiment = self.client.create_experiment(title)
        except Exception:  # creating comes first, as runs that start together would race
            found = self.client.get_experiment_by_name(title)
            if found is None:
                raise
            experiment = found.experiment_id
        return str(self.client.create_run(experiment, run_name=name).info.run_id)

    def log(self, rows: Sequence[Metrics]) -> None:
        now = round(1000 * time.time())
        metrics = [
            self.entities.Metric(re.sub(r"[^\w./ -]", "_", key), value, now, int(row["steps"]))
            for row in rows
            for key, value in row.items()
        ]
        for first in range(0, len(metrics), self.MOST_METRICS):
            self.client.log_batch(self.id, metrics[first : first + self.MOST_METRICS])

    def finish(self, files: Sequence[Path], failed: bool) -> None:
        for file in files:
            self.client.log_artifact(self.id, str(file))
        self.client.set_terminated(self.id, "FAILED" if failed else "FINISHED")


CLIENTS: dict[str, Callable[[Path, Keyed, str], Client]] = {
    "wandb": WandB,
    "mlflow": MLflow,
}


def _name(folder: Path) -> str:
    return "/".join(folder.resolve().parts[-2:])


class Tracker:
    """Sends a run to the tracker of one `kind`, among `CLIENTS`.

    The run's id at each tracker is kept in its folder, so that a resumed run continues it.
    """

    def __init__(self, kind: str, folder: Path, config: Keyed) -> None:
        self.kind = kind
        self.folder = folder
        self._warned = False
        self._rows: queue.SimpleQueue[Metrics] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._ending: tuple[list[Path], bool] = ([], True)
        self._thread = threading.Thread(target=self._work, args=(config,), daemon=True)
        self._thread.start()

    def log(self, row: Metrics) -> None:
        """Queue a row of the log."""
        if self._thread.is_alive():
            self._rows.put(row)

    def close(self, failed: bool, film_with: Sequence[str] | None = None) -> None:
        """Send the run's files. `film_with` are flags of `eval`, if there should be a video."""
        files = [self.folder / name for name in ("config.yaml", "model.pth")]
        if film_with is not None and self._thread.is_alive():
            files += self._attempt(lambda: self._film(film_with)) or []
        self._ending = [file for file in files if file.exists()], failed
        self._closing.set()
        self._thread.join(CLOSING_SECONDS)
        if self._thread.is_alive():
            self._warn(f"it did not answer within {CLOSING_SECONDS:.0f} s")

    def _film(self, flags: Sequence[str]) -> list[Path]:
        """In a process of its own, which can still choose its OpenGL back end, and may crash."""
        video = self.folder / "video.mp4"
        model = self.folder / "model.pth"
        command = [sys.executable, "-m", "magail", "eval", f"--model={model}", f"--video={video}"]
        command += ["--episodes=1", "--video-seconds=5", "--video-width=320", *flags]
        paths = {"PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path)}
        done = subprocess.run(
            command, env=os.environ | paths, capture_output=True, timeout=FILM_SECONDS
        )
        if done.returncode == 0:
            return [video]
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        _say(f"note: {self.kind} gets no video. {cause.removeprefix('error: ')}")
        return []

    def _work(self, config: Keyed) -> None:
        client = self._attempt(lambda: self._start(config))
        if client is None:
            return
        closing = False
        while not closing:
            closing = self._closing.wait(SEND_SECONDS)
            self._attempt(lambda: client.log([self._rows.get() for _ in range(self._rows.qsize())]))
        self._attempt(lambda: client.finish(*self._ending))

    def _start(self, config: Keyed) -> Client:
        path = self.folder / FILE
        ids = {}
        if path.exists():
            with storage.reading(path, "a run's tracker ids"):
                content = json.loads(path.read_bytes())
                storage.check_version(path, storage.TRACKERS, content["version"])
                ids = content["ids"]
        client = CLIENTS[self.kind](self.folder, config, ids.get(self.kind, ""))
        content = storage.stamp(storage.TRACKERS) | {"ids": ids | {self.kind: client.id}}
        storage.write_atomically(path, json.dumps(content).encode())
        return client

    def _attempt(self, action: Callable[[], T]) -> T | None:
        try:
            return action()
        except Exception as error:
            self._warn(first_line(error))
            return None

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            _say(f"warning: --tracker {self.kind} failed: {cause}. All is in {self.folder} too.")


def _say(message: str) -> None:
    tqdm.write(printable(message, sys.stderr), file=sys.stderr)
