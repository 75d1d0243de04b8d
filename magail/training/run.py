"""A training run: the loop that logs, evaluates, saves and resumes."""

import contextlib
import copy
import dataclasses
import functools
import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from magail.algo import distributed
from magail.algo.distributed import broadcast, fail_together
from magail.algo.learner import Metrics, StateDict, read_model
from magail.base import storage
from magail.base.errors import InputError, TrainingError, is_from_env
from magail.base.terminal import printable
from magail.config.parts import with_clips
from magail.diagnosis.findings import Finding
from magail.diagnosis.noise import needs_noise
from magail.envs.source import EnvLike
from magail.experts.records import same_data
from magail.policy import Policy, TeamPolicy
from magail.training import parallel, summary
from magail.training.claim import Claim, destination
from magail.training.default_run import PUBLISHED, is_default_run
from magail.training.folder import RunFolder
from magail.training.logger import Logger, read_numbers
from magail.training.origins import resolved_options
from magail.training.progress import Progress
from magail.training.selection import Selection, criterion_of
from magail.training.settings import Request
from magail.training.signals import DeferredSignals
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
    """What `train` returns."""

    folder: Path  # the run's folder
    model: Path  # the file of the selected policy
    policy: Policy | TeamPolicy  # the selected policy, ready to be called
    steps: int  # the env steps that were trained for
    metrics: Metrics  # the last row of the log
    warnings: tuple[Finding, ...] = ()  # from the check of the data and the diagnosis
    total_steps: int = 0  # every env step that was taken, with those of checks and evaluation


def train(
    env: EnvLike | None = None,
    expert: object = None,
    algo: type | str | None = None,
    *,
    callback: Callback | Sequence[Callback] = (),
    **options: object,
) -> Result:
    """Train a policy in a run folder, as `magail train` does and with the same presets.

    Args:
        env: An env's name, or a function that makes the env.
        expert: The data to imitate: paths, a dict of arrays, an array of states or a list of
            episodes. By default it is the data that ships for the env.
        algo: A method's name, or your own subclass of one.
        callback: One function or several. Each gets every row of the log, and ends the run by
            returning False.
        options: Any option of a run, with `_` for `-`, and `config` for a file of them.

    Returns:
        The run's folder, its selected policy and its last metrics.

    Raises:
        InputError: An option or a file is refused.
        TrainingError: The run cannot go on, as when a loss is not finite.
    """
    distributed.join()
    options |= {"env": env, "expert": expert, "algo": algo}
    request = fail_together(lambda: Request(**options))
    out, resume = destination(request)
    with contextlib.ExitStack() as stack:
        claim = Claim(stack, out, resume)
        saved = broadcast(fail_together(claim.existing_run))
        trainer = stack.enter_context(Trainer.from_request(request, saved))
        criterion = criterion_of(trainer)
        # Only now, with all input accepted, does anything appear on disk.
        fail_together(lambda: claim.create(trainer.settings.config))
        path = broadcast(claim.folder.path if claim.folder else Path())
        callbacks = [callback] if callable(callback) else list(callback)
        run = Run(trainer, claim.folder or RunFolder(path), criterion, callbacks)
        stack.callback(run.progress.close)
        resolved = resolved_options(trainer.config, trainer.settings, request, options, saved)
        return run.complete(saved, summary.opening(trainer, resolved, criterion, run.folder.path))


def require_same_data(saved: StateDict, trainer: Trainer, folder: Path) -> None:
    """Refuse to resume the checkpoint `saved` in `folder` with other data than it had."""
    if not same_data(saved["data"], trainer.description()["data"]):
        names = ", ".join(file["name"] for file in saved["data"]) or "no data"
        raise InputError(
            f"The run in {folder} learned from other demonstrations ({names}). "
            "Pass those as --expert, or start a new run from its model with --init."
        )


class Run:
    """A trainer in its folder, from the first step or a checkpoint to the end.

    Every rank has one, and only that of rank 0 writes.

    Args:
        criterion: The name of that by which model.pth is selected.
    """

    def __init__(
        self, trainer: Trainer, folder: RunFolder, criterion: str, callbacks: list[Callback]
    ) -> None:
        self.trainer = trainer
        self.folder = folder
        self.selection = Selection(criterion)
        self.callbacks = callbacks
        self.algo = trainer.algo
        self.options = trainer.config.run
        self.writes = distributed.rank() == 0
        self.progress = Progress(self.options.quiet or not self.writes)
        self.has_model = broadcast(folder.model.exists())
        self.row: Metrics = {}
        self.stalled = False
        self.named_by_user = bool(self.options.out)  # whether it began with an `--out`
        self.ended_by_callback = False
        self.watchdog: Watchdog | None = None
        self.tracker: Tracker | None = None
        self._started = time.monotonic()
        self._saved = self._started

    @property
    def seconds(self) -> float:
        """How long it has trained, over all of its resumptions."""
        return time.monotonic() - self._started

    def complete(self, saved: StateDict | None, opening: list[str]) -> Result:
        """Print `opening` and train to the end, from the checkpoint `saved` if there is one."""
        advice = f"The last good checkpoint is {self.folder.last}."
        with self._tracked(), DeferredSignals() as signals:
            try:
                self._open(saved, opening)
                trained = self._loop(signals)
            except TrainingError as error:
                if not self.folder.last.exists():
                    raise
                raise TrainingError(f"{error} {advice}") from error
            except Exception as error:
                if is_from_env(error) and self.folder.last.exists():
                    error.add_note(advice)
                raise
        self.progress.close()
        if signals.received and not self._finished():
            advice = summary.how_to_resume(self.options, self.folder.path)
            self.progress.say(f"stopped at step {self.algo.steps}. {advice}")
        signals.raise_if_received()
        if self.stalled:
            self.progress.say(summary.why_it_ended(self.selection, self.algo.steps))
        if self.selection.criterion == "success" and self.selection.rank <= 0 and self.writes:
            print(NO_SUCCESS, file=sys.stderr)
        may_publish = trained and self.writes and self._finished() and not self.named_by_user
        if may_publish and is_default_run(self.trainer):
            self._publish()
        model: StateDict = {}
        if self.writes:
            model = read_model(self.folder.model)
            self.progress.say(summary.steps_taken(self.trainer))
            self.progress.say_all(summary.closing(self.trainer, self.folder.model, model))
        return Result(
            folder=self.folder.path,
            model=self.folder.model,
            policy=self._policy_with(model.get("policy", {})),
            steps=self.algo.steps,
            metrics=self.row,
            warnings=tuple(self.watchdog.findings) if self.watchdog else (),
            total_steps=self.trainer.total_steps,
        )

    def _policy_with(self, weights: StateDict) -> Policy | TeamPolicy:
        """A policy with the `weights` of rank 0."""
        network = copy.deepcopy(self.algo.policy).cpu()  # with a subclass's own layers
        network.load_state_dict(broadcast(weights))
        return self.trainer.scenario.policy_of(network)

    @contextlib.contextmanager
    def _tracked(self) -> Iterator[None]:
        """However training ends, the tracker gets the rest. Only a finished run is filmed."""
        failed = True
        try:
            yield
            failed = False
        finally:
            if self.tracker and self._finished() and not failed:
                self.tracker.close(failed, film_with=summary.flags_to_import(self.options))
            elif self.tracker:
                self.tracker.close(failed)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Only around our own files: an OSError of the env or of a callback keeps its traceback."""
        try:
            yield
        except OSError as error:
            file = error.filename or self.folder.path
            raise TrainingError(f"{file} cannot be written: {error.strerror}.") from error

    def _open(self, saved: StateDict | None, opening: list[str]) -> None:
        trainer = self.trainer
        if saved is None:
            self._save()  # first of all, so that a run killed at any moment can be resumed
        else:
            self._restore(saved)
        self.progress.say_all(opening)
        if self.writes:
            for message in trainer.ignored:
                print(printable(f"warning: {message}", sys.stderr), file=sys.stderr)
        if saved is not None:
            self.progress.say(f"resumed at step {self.algo.steps}", always=self.writes)
            if self.algo.uses_env and not trainer.source.resumes_exactly:
                self.progress.say(f"note: {FRESH_EPISODES}", always=self.writes)
        if self.writes:
            with self._writing():
                self.folder.describe(trainer.config)
                trainer.logger = Logger(self.folder.path, self.algo.steps if saved else None)
                self.watchdog = Watchdog(trainer, self.folder.path)
        if self.writes and self.options.tracker != "none":
            self.tracker = self._new_tracker()
        limit = 60 * self.options.minutes or math.inf
        self.progress.start(self.algo.steps, self.options.steps, limit - self.seconds)

    def _new_tracker(self) -> Tracker:
        description = self.trainer.description()
        config = description["config"]
        config |= config.pop("method_options")
        config["expert"] = [file["name"] for file in description["data"]]
        return Tracker(self.options.tracker, self.folder.path, config)

    def _finished(self) -> bool:
        out_of_time = 0 < self.options.minutes * 60 <= self.seconds
        return self.algo.updates > 0 and (
            self.algo.steps >= self.options.steps or out_of_time or self.stalled
        )

    def _has_stalled(self) -> bool:
        return self.selection.has_stalled(self.algo.steps, self.options.patience)

    def _loop(self, signals: DeferredSignals) -> bool:
        """Train until something ends the run. Returns whether there was anything left to do."""
        if broadcast(self._finished()) and self.has_model:
            rows = read_numbers(self.folder.path / "progress.csv") if self.writes else []
            self.row = rows[-1] if rows else {}
            return False
        if self.trainer.starts_from_clone:
            self._evaluate()  # so that the run cannot end with a worse model than it was given
        while self._advance(signals):
            pass
        return True

    def _advance(self, signals: DeferredSignals) -> bool:
        """One update, with all that is due after it. Returns whether the run goes on."""
        options = self.options
        before = self.algo.steps
        metrics = self.trainer.iterate()
        save_is_due = time.monotonic() - self._saved >= options.save_seconds
        # Clocks and signals differ between ranks, and all must take the same way from here.
        of_ranks = distributed.gather((self._finished(), save_is_due, signals.received))
        finished, save_is_due, interruption = map(max, zip(*of_ranks, strict=True))
        if interruption and not signals.received:
            signals.note(interruption)

        if finished or _crossed(before, self.algo.steps, options.eval_every):
            metrics |= self._evaluate()
            self.stalled = not finished and self._has_stalled()
            finished = finished or self.stalled
        elif interruption and not self.has_model:
            metrics |= self._evaluate(provisional=True)
        if _crossed(before, self.algo.steps, options.keep_every):
            self._write(self.folder.path / f"model-{self.algo.steps}.pth")
        if self.watchdog and options.diagnose:
            with self._writing():
                metrics |= self.watchdog.watch(metrics, self.algo.steps)
        if finished and options.diagnose:
            self._compare_with_sampling()
        self._log(metrics)

        answers = [stops(callback, self.row) for callback in self.callbacks]
        self.ended_by_callback = bool(answers) and any(distributed.gather(any(answers)))
        if self.ended_by_callback and "Eval/return" not in metrics:
            self._log(self._evaluate())
        ends = finished or self.ended_by_callback or interruption
        if ends or save_is_due:
            self._save()
        return not ends

    def _log(self, metrics: Metrics) -> None:
        timing = {"seconds": self.seconds}
        if self.trainer.env is not None:
            timing["Time/physics_seconds"] = self.trainer.env.seconds_simulating
        counts = self.trainer.step_counts()
        with self._writing():
            self.row = self.trainer.log(timing | counts | metrics, self.algo.updates - 1)
        self.progress.update(self.row)
        if self.tracker:
            self.tracker.log(self.row)

    def _evaluate(self, provisional: bool = False) -> Metrics:
        """Evaluate, and write model.pth if this policy is the best so far.

        A provisional model yields to any later one, so an interruption cannot change the choice.
        """
        selection = self.selection
        steps = self.algo.steps
        thrifty = bool(self.options.patience and self.options.trial_episodes)

        def is_best(metrics: Metrics) -> bool:
            return selection.prefers(metrics, steps, thrifty)

        if provisional or selection.criterion == "last":
            metrics = self.trainer.evaluate()
        else:
            metrics = self.trainer.evaluate(promising=is_best)
        if provisional or is_best(metrics):
            rank = -math.inf if provisional else selection.rank_of(metrics, steps)
            self._write(self.folder.model, **selection.accept(rank, metrics, steps))
            self.has_model = True
        return metrics

    def _compare_with_sampling(self) -> None:
        """Warn if the selected policy does far worse without the noise of its training."""
        if not self.algo.uses_env or self.trainer.source.plays_batched:
            return
        model = read_model(self.folder.model) if self.writes else {}
        policy = self._policy_with(model.get("policy", {}))
        deterministic = broadcast(model.get("evaluation", {}))
        finding_of = functools.partial(needs_noise, self.selection.criterion, deterministic)
        sampled = self.trainer.evaluate_sampled(policy, lambda metrics: bool(finding_of(metrics)))
        finding = finding_of(sampled)
        if finding and self.watchdog:
            with self._writing():
                self.watchdog.report_once(dataclasses.replace(finding, steps=self.algo.steps))

    def _write(self, path: Path, **extras: object) -> None:
        for name, part in self.algo.parts().items():
            if isinstance(part, torch.nn.Module) and not _is_finite(part):
                raise TrainingError(f"Training stopped: the weights of {name} became non-finite.")
        if self.writes:
            state = self.trainer.model_state() | {"seconds": self.seconds} | extras
            with self._writing():
                storage.save(path, storage.MODEL, state)

    def _save(self) -> None:
        """Write last.pth. Unlike a model, it has the full paths of the files that the run reads."""
        config = self.trainer.description()["config"]
        config["expert"] = tuple(map(_absolute, self.options.expert))
        config["reward"] = self.options.reward and _absolute(self.options.reward)
        config["mapping"] = self.options.mapping and _absolute(self.options.mapping)
        config["discriminators"] = with_clips(self.options.discriminators, os.path.realpath)
        simulating = self.trainer.env.seconds_simulating if self.trainer.env else 0.0
        progress = parallel.gather_progress(self.algo)
        self._write(
            self.folder.last,
            config=config,
            physics_seconds=simulating,
            stalled=self.stalled,
            named_by_user=self.named_by_user,
            ended_by_callback=self.ended_by_callback,
            **progress,
        )
        self._saved = time.monotonic()

    def _restore(self, saved: StateDict) -> None:
        require_same_data(saved, self.trainer, self.folder.path)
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
        self.named_by_user = saved.get("named_by_user", True)
        self.stalled = saved.get("stalled", False) and self._has_stalled()

    def _publish(self) -> None:
        """Make a default run the model that the README's eval command reads."""
        kept = storage.keep_aside(PUBLISHED)
        storage.write_atomically(PUBLISHED, self.folder.model.read_bytes())
        aside = f"; the file that was there is kept as {kept}" if kept else ""
        self.progress.say(f"copied the selected policy to {PUBLISHED}{aside}", always=True)


def _is_finite(module: torch.nn.Module) -> bool:
    return all(weights.isfinite().all() for weights in module.parameters())


def _absolute(path: str) -> str:
    return str(Path(path).resolve())


def _crossed(before: int, after: int, every: int) -> bool:
    """Whether a multiple of `every` steps has just been passed. With 0, none ever is."""
    return every > 0 and after // every > before // every
