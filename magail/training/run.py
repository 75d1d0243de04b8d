"""A training run: the loop that logs, evaluates, saves and resumes."""

import contextlib
import copy
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from magail.algo import distributed
from magail.algo.distributed import broadcast, fail_together
from magail.algo.learner import Metrics, read_model
from magail.base import storage
from magail.base.errors import InputError, TrainingError
from magail.base.terminal import printable
from magail.config.parts import with_clips
from magail.diagnosis.findings import Finding
from magail.envs.source import EnvLike
from magail.experts.records import same_data
from magail.policy import Policy, TeamPolicy
from magail.training import parallel
from magail.training.default_run import PUBLISHED, is_default_run
from magail.training.folder import RunFolder
from magail.training.logger import Logger
from magail.training.progress import Progress
from magail.training.selection import Selection, criterion_of
from magail.training.settings import Request, resolve
from magail.training.trackers import Tracker
from magail.training.trainer import Callback, Trainer, stops
from magail.training.watchdog import Watchdog

NO_SUCCESS = (
    "warning: no evaluation succeeded, so --select success kept the last policy. An env tells of "
    'success in info["is_success"] or info["success"].'
)
FRESH_EPISODES = (
    "this env's episodes cannot be saved, so new ones begin. The run goes on as well as an "
    "unbroken one, but not to the same weights."
)


@dataclass(frozen=True)
class Result:
    folder: Path
    model: Path  # the selected policy's file
    policy: Policy | TeamPolicy  # and that policy
    steps: int
    metrics: Metrics  # the last row of the log
    warnings: tuple[Finding, ...] = ()


def train(
    env: EnvLike | None = None,
    expert: Any = None,
    algo: Any = None,
    *,
    callback: Callback | Sequence[Callback] = (),
    **options: Any,
) -> Result:
    """`train.py` as a function: each flag is a keyword, and the presets are the same.

    `env` may also be a factory, `expert` arrays in memory and `algo` a class. A callback gets each
    log row, and ends the run by returning False.
    """
    distributed.join()
    request = fail_together(lambda: Request(env=env, expert=expert, algo=algo, **options))
    out, resume = request.values.get("out"), request.values.get("resume", False)
    if resume and not out:
        raise InputError("--resume needs the run's folder. Pass it as --out.")
    with contextlib.ExitStack() as stack:

        def claim(folder: RunFolder) -> dict[str, Any] | None:
            stack.callback(folder.release)
            folder.claim()
            return folder.checkpoint(resume)

        # Rank 0 alone reads and writes the folder, so the machines need not share a disk.
        first = distributed.rank() == 0
        found = RunFolder(Path(out)) if first and out and Path(out).exists() else None
        saved = broadcast(fail_together(lambda: claim(found) if found else None))
        settings = fail_together(lambda: resolve(request, saved))
        trainer = stack.enter_context(Trainer.from_settings(settings))
        criterion = criterion_of(trainer)

        def create() -> RunFolder:
            folder = RunFolder(Path(out)) if out else RunFolder.new(settings.config)
            if claim(folder) is not None:
                raise InputError(f"Another run has just used {folder.path}. Run the command again.")
            return folder

        # Only now, with all input accepted, does anything appear on disk.
        own = fail_together(lambda: (found or create()) if first else None)
        path = broadcast(own.path if own else Path())
        callbacks = [callback] if callable(callback) else list(callback)
        run = Run(trainer, own or RunFolder(path), criterion, callbacks)
        stack.callback(run.progress.close)
        return run.complete(saved)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note the first SIGINT or SIGTERM, for the loop to act on. A second Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and received and time.monotonic() - first[0] > 1:
            raise KeyboardInterrupt
        received.append(number)
        first.append(time.monotonic())

    first: list[float] = []
    allowed = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if allowed}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Run:
    def __init__(
        self, trainer: Trainer, folder: RunFolder, criterion: str, callbacks: list[Callback]
    ) -> None:
        self.trainer, self.folder, self.selection = trainer, folder, Selection(criterion)
        self.callbacks = callbacks
        self.algo, self.options = trainer.algo, trainer.config.run
        self.writes = distributed.rank() == 0
        self.progress = Progress(self.options.quiet or not self.writes)
        self.has_model = broadcast(folder.model.exists())
        self.row: Metrics = {}
        self.stalled = False
        self.ended_by_callback = False
        self.watchdog: Watchdog | None = None
        self.tracker: Tracker | None = None
        self._started = self._saved = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def complete(self, saved: dict[str, Any] | None) -> Result:
        with self._tracked(), _deferred_signals() as signals:
            try:
                self._open(saved)
                trained = self._loop(signals)
            except TrainingError as error:
                if not self.folder.last.exists():
                    raise
                advice = f"The last good checkpoint is {self.folder.last}."
                raise TrainingError(f"{error} {advice}") from error
        if signals and not self._finished():
            advice = f"Continue with: --out {self.folder.path} --resume"
            self.progress.say(f"stopped at step {self.algo.steps}. {advice}")
        if signals:
            raise KeyboardInterrupt if signals[0] == signal.SIGINT else SystemExit(128 + signals[0])
        if self.stalled:
            self.progress.say(
                f"ended at step {self.algo.steps:,}, as the selected policy has not improved since "
                f"step {self.selection.improved[1]:,}. To go on, resume with --steps."
            )
        if self.selection.criterion == "success" and self.selection.rank <= 0 and self.writes:
            print(NO_SUCCESS, file=sys.stderr)
        self.progress.say(f"the selected policy is {self.folder.model}")
        if trained and self.writes and self._finished() and is_default_run(self.trainer):
            self._publish()
        model = self.folder.model
        network = copy.deepcopy(self.algo.policy).cpu()  # with a subclass's own layers
        policy = self.trainer.scenario.policy_of(network)
        policy.actor.load_state_dict(broadcast(read_model(model)["policy"] if self.writes else {}))
        findings = tuple(self.watchdog.findings if self.watchdog else ())
        return Result(self.folder.path, model, policy, self.algo.steps, self.row, findings)

    @contextlib.contextmanager
    def _tracked(self) -> Iterator[None]:
        """However training ends, the tracker gets the rest. Only a finished run is filmed."""
        failed = True
        try:
            yield
            failed = False
        finally:
            if self.tracker:
                names = {key: getattr(self.options, key) for key in ("env", "algo")}
                own = [f"--{key}={name}" for key, name in names.items() if ":" in name]
                self.tracker.close(failed, own if self._finished() and not failed else None)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Only around our own files: an OSError of the env or of a callback keeps its traceback."""
        try:
            yield
        except OSError as error:
            file = error.filename or self.folder.path
            raise TrainingError(f"{file} cannot be written: {error.strerror}.") from error

    def _open(self, saved: dict[str, Any] | None) -> None:
        trainer = self.trainer
        for note in trainer.notes:
            self.progress.say(f"note: {note}")
        for message in trainer.ignored if self.writes else ():
            print(printable(f"warning: {message}", sys.stderr), file=sys.stderr)
        if saved is None:
            self._save()  # first of all, so that a run killed at any moment can be resumed
        else:
            self._restore(saved)
            self.progress.say(f"resumed at step {self.algo.steps}", always=self.writes)
            if self.algo.uses_env and not trainer.source.resumes_exactly:
                self.progress.say(f"note: {FRESH_EPISODES}", always=self.writes)
        if self.writes:
            with self._writing():
                self.folder.describe(trainer.config)
                trainer.logger = Logger(self.folder.path, self.algo.steps if saved else None)
                self.watchdog = Watchdog(trainer, self.folder.path)
        if self.writes and self.options.tracker != "none":
            described = trainer.description()
            config = described["config"]
            config |= config.pop("method_options")
            config["expert"] = [file["name"] for file in described["data"]]
            self.tracker = Tracker(self.options.tracker, self.folder.path, config)
        ranks = distributed.world_size()
        several = f", with {ranks} ranks" if ranks > 1 else ""
        what = f"{self.options.algo} on {self.options.env}"
        self.progress.say(f"training {what} in {self.folder.path}{several}")
        limit = 60 * self.options.minutes or math.inf
        self.progress.start(self.algo.steps, self.options.steps, limit - self.seconds)

    def _finished(self) -> bool:
        out_of_time = 0 < self.options.minutes * 60 <= self.seconds
        return self.algo.updates > 0 and (
            self.algo.steps >= self.options.steps or out_of_time or self.stalled
        )

    def _has_stalled(self) -> bool:
        return self.selection.has_stalled(self.algo.steps, self.options.patience)

    def _loop(self, signals: list[int]) -> bool:
        """Train until something ends the run. Returns whether there was anything left to do."""
        trainer, options = self.trainer, self.options
        if broadcast(self._finished()) and self.has_model:
            return False
        while True:
            before = self.algo.steps
            metrics = trainer.iterate()
            due = time.monotonic() - self._saved >= options.save_seconds
            # Clocks and signals differ between ranks, and all must take the same way from here.
            flags = distributed.gather((self._finished(), due, max(signals, default=0)))
            ending, saving, stop = map(max, zip(*flags, strict=True))
            if stop and not signals:
                signals.append(stop)
            if ending or _crossed(before, self.algo.steps, options.eval_every):
                metrics |= self._evaluate()
                self.stalled = not ending and self._has_stalled()
                ending |= self.stalled
            elif stop and not self.has_model:
                metrics |= self._evaluate(provisional=True)
            if _crossed(before, self.algo.steps, options.keep_every):
                self._write(self.folder.path / f"model-{self.algo.steps}.pth")
            if self.watchdog and options.diagnose:
                with self._writing():
                    metrics |= self.watchdog.watch(metrics, self.algo.steps)
            self._log(metrics)
            answers = [stops(callback, self.row) for callback in self.callbacks]
            stopped = bool(answers) and any(distributed.gather(any(answers)))
            self.ended_by_callback = stopped
            if stopped and "Eval/return" not in metrics:
                self._log(self._evaluate())
            if ending or stopped or stop or saving:
                self._save()
            if ending or stopped or stop:
                return True

    def _log(self, metrics: Metrics) -> None:
        timing = {"seconds": self.seconds}
        if self.trainer.env is not None:
            timing["Time/physics_seconds"] = self.trainer.env.seconds_simulating
        with self._writing():
            self.row = self.trainer.log(timing | metrics, self.algo.updates - 1)
        self.progress.update(self.row)
        if self.tracker:
            self.tracker.log(self.row)

    def _evaluate(self, provisional: bool = False) -> Metrics:
        """Evaluate, and write model.pth if this policy is the best so far.

        A provisional model yields to any later one, so an interruption cannot change the choice.
        """
        selection, steps = self.selection, self.algo.steps
        to_beat = selection.rank_to_beat(
            bool(self.options.patience and self.options.trial_episodes)
        )

        def is_best(metrics: Metrics) -> bool:
            return selection.rank_of(metrics, steps) >= to_beat

        choosing = not provisional and selection.criterion != "last"
        metrics = self.trainer.evaluate(is_best if choosing else None)
        if provisional or is_best(metrics):
            rank = -math.inf if provisional else selection.rank_of(metrics, steps)
            self._write(self.folder.model, **selection.accept(rank, metrics, steps))
            self.has_model = True
        return metrics

    def _write(self, path: Path, **extras: Any) -> None:
        for name, part in self.algo.parts().items():
            weights = part.parameters() if isinstance(part, torch.nn.Module) else ()
            if not all(one.isfinite().all() for one in weights):
                raise TrainingError(f"Training stopped: the weights of {name} became non-finite.")
        if self.writes:
            state = self.trainer.model_state() | {"seconds": self.seconds} | extras
            with self._writing():
                storage.save(path, storage.MODEL, state)

    def _save(self) -> None:
        config = self.trainer.description()["config"]
        config |= {"expert": tuple(str(Path(p).resolve()) for p in self.options.expert)}
        for key in ("reward", "mapping"):
            config[key] = config[key] and str(Path(getattr(self.options, key)).resolve())
        config["discriminators"] = with_clips(self.options.discriminators, os.path.realpath)
        simulating = self.trainer.env.seconds_simulating if self.trainer.env else 0.0
        progress = parallel.gather_progress(self.algo)
        self._write(
            self.folder.last,
            config=config,
            physics_seconds=simulating,
            stalled=self.stalled,
            ended_by_callback=self.ended_by_callback,
            **progress,
        )
        self._saved = time.monotonic()

    def _restore(self, saved: dict[str, Any]) -> None:
        if not same_data(saved["data"], self.trainer.description()["data"]):
            names = ", ".join(file["name"] for file in saved["data"]) or "no data"
            raise InputError(
                f"The run in {self.folder.path} learned from other demonstrations ({names}). "
                "Pass those as --expert, or start a new run from its model with --init."
            )
        with storage.reading(self.folder.last, "a checkpoint"):
            parallel.restore(self.algo, saved)
        self._started = time.monotonic() - saved["seconds"]
        if self.trainer.env is not None:
            self.trainer.env.seconds_simulating = saved.get("physics_seconds", 0.0)
        if self.writes:
            with self._writing():
                for note in self.folder.set_damaged_aside():
                    self.progress.say(f"note: {note}", always=True)
            if self.folder.model.exists():  # which may be newer than last.pth
                self.selection.restore(read_model(self.folder.model))
        self.selection, self.has_model = broadcast((self.selection, self.folder.model.exists()))
        self.stalled = saved.get("stalled", False) and self._has_stalled()

    def _publish(self) -> None:
        """Make a default run the model that the README's eval command reads."""
        kept = storage.keep_aside(PUBLISHED)
        storage.write_atomically(PUBLISHED, self.folder.model.read_bytes())
        aside = f"; the file that was there is kept as {kept}" if kept else ""
        self.progress.say(f"copied it to {PUBLISHED}{aside}", always=True)


def _crossed(before: int, after: int, every: int) -> bool:
    return every > 0 and after // every > before // every
