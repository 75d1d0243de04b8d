"""A method in its env with its data, for driving from Python. `run.py` adds the run folder."""

import dataclasses
import functools
import json
import math
import os
import platform
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, cast

import gymnasium
import mujoco
import numpy as np
import torch

import magail
from magail.algo import distributed
from magail.algo.adversarial import Adversarial
from magail.algo.learner import Learner, Metrics, StateDict, mean_metrics
from magail.algo.threads import WorkerPair
from magail.base import progress, storage
from magail.base.cores import usable_cores
from magail.base.errors import InputError, TrainingError
from magail.buffers import Transitions
from magail.buffers.demos.arrays import as_transitions
from magail.buffers.transitions import Spaceable
from magail.config.aids import aids_of
from magail.config.parts import with_clips
from magail.config.run import Config, RunConfig
from magail.envs.interactions import Tally
from magail.envs.protocol import BatchedEnv, TeamBatch
from magail.envs.source import EnvLike, EnvSource
from magail.experts.load import ExpertData
from magail.experts.teams import TeamExpert
from magail.policy import Model, Policy, TeamPolicy
from magail.scenarios.base import Process, Scenario
from magail.training import memory, parallel
from magail.training.absorbing import with_needed_absorbing
from magail.training.checks import check_data
from magail.training.init import start_from
from magail.training.logger import Logger
from magail.training.settings import Request, Settings, resolve
from magail.training.unused import unused_options, warnings_on
from magail.training.validation import Promising, Validator

Callback = Callable[[Metrics], bool | None]  # sees every metric; False stops training
Samples = Transitions | Mapping[str, object]
HISTOGRAM_EVERY = 20  # optimiser rounds
TOTAL_STEPS = "Steps/total"  # its tag in the log
NOT_COUNTED_BEFORE = (
    f"this run began before {TOTAL_STEPS} was logged, so that lacks its earlier checks and "
    "evaluations."
)


class Trainer:
    """A method in its env with its data, for a training loop of your own.

    It takes the arguments and options of `magail.train`, and writes no model until `save`.

    Attributes:
        algo: The learner.
        env: Its batched env, if it uses one.
        scenario: The env and the expert's data.
        config: Every option's value.
        findings: What the check of the data found before training.
        ignored: A warning for each option that was set, and has no effect.
        aids: The names of the aids that are on.
        logger: The log. With `out`, it writes into that folder.
        total_steps: Every env step so far, on all ranks, with those of checks and evaluation.
    """

    algo: Learner
    env: BatchedEnv | TeamBatch | None
    scenario: Scenario

    def __init__(
        self,
        env: EnvLike | None = None,
        expert: object = None,
        algo: type | str | None = None,
        **options: object,
    ) -> None:
        distributed.join()
        options |= {"env": env, "expert": expert, "algo": algo}
        self._build(lambda: resolve(Request(**options)))
        if distributed.rank() == 0 and self.config.run.out:
            self.logger = Logger(self.config.run.out)
        for message in self.ignored:
            warnings.warn(message, stacklevel=2)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """A trainer whose logger writes nothing yet."""
        trainer = cls.__new__(cls)
        trainer._build(lambda: settings)
        return trainer

    @classmethod
    def from_request(cls, request: Request, saved: StateDict | None) -> Self:
        """As `from_settings`, for a run that may resume the checkpoint `saved`."""
        trainer = cls.__new__(cls)
        trainer._build(lambda: resolve(request, saved))
        if saved is not None:
            trainer._count_on_from(saved)
        return trainer

    def _count_on_from(self, saved: StateDict) -> None:
        if "total_steps" in saved:
            self._earlier_steps = saved["total_steps"]
        else:
            self._earlier_steps = saved["steps"] if self.algo.uses_env else 0
            self.scenario = self.scenario.noting(NOT_COUNTED_BEFORE)
        self._add_up_steps()

    def _build(self, get_settings: Callable[[], Settings]) -> None:
        self.logger = Logger()
        self.tally = Tally()  # of this rank, since the run began or resumed
        self._earlier_steps = 0
        self._disc_steps = 0
        with self.tally.counting():  # an env with several agents is played to find its teams
            self.settings = distributed.fail_together(get_settings)
            distributed.fail_together(lambda: self._assemble(self.settings))
        self._add_up_steps()
        parallel.check_agreement(self.description())
        parallel.broadcast_weights(self.algo)
        if self.env is not None:
            self.algo.attach(cast(BatchedEnv, self.env), self.scenario.learned)

    def _assemble(self, settings: Settings) -> None:
        """All that one rank may fail at alone."""
        own = parallel.rank_config(settings.config)
        memory.check_memory(own, settings.source, settings.method)
        local_ranks = distributed.local_rank_and_size()[1]
        self.threads = own.run.threads or max(usable_cores() // local_ranks, 1)
        workers = WorkerPair(self.threads if own.run.device == "cpu" else 1)
        _configure_torch(own, workers.width)

        progress.QUIET.set(own.run.quiet)
        reserved = memory.reserved_bytes(settings.config, settings.source, settings.method)
        loaded = settings.scenario.load_expert(settings, reserved)
        settings = with_needed_absorbing(dataclasses.replace(settings, scenario=loaded))
        self.config = settings.config
        settings = _without_impossible_repeat(settings)
        self.scenario = settings.scenario
        self.findings = check_data(settings)

        seed = self.config.ppo.seed
        process = Process(
            config=parallel.rank_config(settings.config),
            threads=self.threads,
            workers=workers,
            seed=parallel.rank_seed(seed),
            episode_seed=parallel.rank_seed(seed, settings.steps_done),
        )
        self.algo, self.env = self.scenario.make_learner(settings.method, process)
        unused = unused_options(settings, self.algo, self.env)
        self.without_effect = warnings_on(unused, settings)
        self.ignored = (*settings.ignored, *self.without_effect)
        acting = {key: value for key, value in self.config.flat().items() if key not in unused}
        self.aids = [*settings.method.own_aids, *aids_of(acting)]
        self.starts_from_clone = False
        if own.run.init and not settings.resumes:
            model = Model(own.run.init, settings.method)
            start_from(self.algo, model)
            self.starts_from_clone = model.is_clone

    @property
    def source(self) -> EnvSource:
        """Makes more copies of the env."""
        return self.scenario.source

    @property
    def expert(self) -> ExpertData | TeamExpert | None:
        """The expert's data, as it was read."""
        return self.scenario.expert

    @property
    def notes(self) -> list[str]:
        """What a user should know about how the env and the data were read."""
        return list(self.scenario.notes)

    @property
    def policy(self) -> Policy | TeamPolicy:
        """The policy as it stands, and as training goes on changing it."""
        return self.scenario.policy_of(self.algo.policy)

    # Training

    def iterate(self) -> Metrics:
        """One rollout and one update of everything."""
        algo = self.algo
        steps_before = algo.steps
        updates_before = algo.updates
        with self.tally.counting():
            metrics = algo.iterate()
        self._add_up_steps()
        if algo.steps <= steps_before:
            raise TrainingError(
                f"{type(algo).__name__}.iterate must add to self.steps, or the run would never end."
            )
        if algo.updates == updates_before:  # a subclass need not know of this
            algo.finish_update()
        return _of_all_ranks(metrics)

    def train(self, total_timesteps: int, callback: Callback | None = None) -> None:
        """Run whole updates for `total_timesteps` more env steps, logging a row for each."""

        def step() -> Metrics:
            return self.iterate() | self.step_counts()

        self._loop(step, total_timesteps, callback)

    def train_gen(
        self, total_timesteps: int | None = None, callback: Callback | None = None
    ) -> None:
        """Train the policy alone, for one rollout by default, and feed the replay buffer."""
        algo = self._in_rounds()

        def step() -> Metrics:
            with self.tally.counting():
                metrics = algo.collect() | algo.update_policy()
            self._add_up_steps()
            return _of_all_ranks(metrics)

        with self.logger.accumulate_means("gen"):
            self._loop(step, total_timesteps or 1, callback)

    def train_disc(
        self, expert_samples: Samples | None = None, gen_samples: Samples | None = None
    ) -> Metrics:
        """One discriminator step, on the given unnormalised samples or on drawn ones."""
        algo = self._in_rounds()
        if gen_samples is None and not algo.has_policy_samples:
            raise InputError(
                "There are no policy samples: call train_gen first, or pass gen_samples."
            )
        size = distributed.per_rank(self.config.disc.batch_size)
        policy, expert = algo.sample_rows(
            size, self._as_transitions(gen_samples), self._as_transitions(expert_samples)
        )
        metrics = _of_all_ranks(mean_metrics([algo.update_disc(policy, expert)]))
        with self.logger.accumulate_means("disc"):
            self.log(metrics, self._disc_steps)
        self._disc_steps += 1
        return metrics

    def _in_rounds(self) -> Adversarial:
        if not self.scenario.trains_in_rounds:
            raise InputError("Teams are not trained in rounds. Call iterate or train.")
        if not isinstance(self.algo, Adversarial):
            raise InputError(f"{self.config.run.algo} has no discriminator to train in rounds.")
        # Repeated actions would not match the samples that `train_disc` may be given.
        self.algo.config = dataclasses.replace(self.algo.config, hold_actions=1)
        return self.algo

    def _as_transitions(self, samples: Samples | None) -> Transitions | None:
        if samples is None:
            return None
        arrays = vars(samples) if isinstance(samples, Transitions) else samples
        return as_transitions(arrays, self.source.spec)

    def _loop(self, step: Callable[[], Metrics], count: int, callback: Callback | None) -> None:
        end = self.algo.steps + count
        while self.algo.steps < end:
            metrics = step()
            self.log(metrics, self.algo.updates - 1)
            if callback is not None and stops(callback, {"steps": self.algo.steps} | metrics):
                return

    def log(self, metrics: Metrics, round: int) -> Metrics:
        """Write a row of the log, and in some rounds the histograms. Returns that row."""
        for key, value in metrics.items():
            self.logger.record(key, value)
        if round % HISTOGRAM_EVERY == 0:
            for key, values in self.algo.histograms.items():
                self.logger.histogram(key, values, self.algo.steps)
        return self.logger.dump(self.algo.steps)

    def evaluate(self, promising: Promising | None = None) -> Metrics:
        """Score the policy on the seeds that are kept for choosing the model."""
        return self._validate(self.policy, self.config.run, promising)

    def evaluate_sampled(self, policy: Policy | TeamPolicy, promising: Promising) -> Metrics:
        """As `evaluate`, for that policy with sampled actions, and without stress episodes."""
        run = dataclasses.replace(self.config.run, trial_episodes=0)
        return self._validate(policy.fresh(deterministic=False, seed=0), run, promising)

    def _validate(
        self, policy: Policy | TeamPolicy, run: RunConfig, promising: Promising | None
    ) -> Metrics:
        with torch.random.fork_rng(devices=[]), self.tally.counting():
            ranges = self._score_ranges
            validator = Validator(self.scenario, self.algo, policy, run, self.threads, ranges)
            metrics = validator.evaluate(promising)
        self._add_up_steps()
        return metrics

    @functools.cached_property
    def _score_ranges(self) -> dict[str, tuple[float, float]]:
        return distributed.broadcast(self.scenario.score_ranges(self.config.run.eval_episodes))

    def step_counts(self) -> Metrics:
        """`total_steps`, for a row of the log. Every rank must ask at once."""
        self._add_up_steps()
        return {TOTAL_STEPS: self.total_steps}

    def _add_up_steps(self) -> None:
        self.total_steps = self._earlier_steps + sum(distributed.gather(self.tally.steps))

    # Saving

    def save(self, folder: Path | str) -> Path:
        """Write `model.pth` into `folder`, and return its path."""
        path = Path(folder) / "model.pth"
        if distributed.rank() == 0:
            storage.save(path, storage.MODEL, self.model_state())
        return path

    def model_state(self) -> StateDict:
        """What a model file holds."""
        state = self.algo.state_dict() | {"total_steps": self.total_steps, "aids": self.aids}
        return state | self.description() | self.scenario.stored()

    def description(self) -> StateDict:
        """The options, data and body. Paths shrink to names, as models get passed around."""
        config = self.config.flat()
        config.update(out="", expert=())
        for key in ("init", "reward", "mapping", "body"):
            config[key] = Path(config[key]).name
        config["discriminators"] = with_clips(config["discriminators"], os.path.basename)
        config["env_kwargs"] = json.loads(json.dumps(config["env_kwargs"], default=str))
        return {"config": config, **self.scenario.description(), "versions": versions()}

    def close(self) -> None:
        """Close the log and the env."""
        self.logger.close()
        if self.env is not None:
            self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def versions() -> dict[str, str]:
    """Those of magail, Python and the libraries that decide a run's results."""
    libraries = {lib.__name__: str(lib.__version__) for lib in (torch, np, mujoco, gymnasium)}
    return {"magail": magail.__version__, "python": platform.python_version()} | libraries


def stops(callback: Callback, metrics: Metrics) -> bool:
    """Call a user's callback, and return whether it ends the run. An answer of None does not."""
    answer = callback(dict(metrics))
    return answer is not None and not answer


def _without_impossible_repeat(settings: Settings) -> Settings:
    """Without action repeat and with a note, if the data has no steps that far apart."""
    config = settings.config
    data = settings.scenario.learned
    repeats = config.ppo.hold_actions > 1 and "hold_actions" in settings.method.options
    if not (repeats and isinstance(data, Spaceable)):
        return settings
    try:
        data.spaced(config.ppo.hold_actions)
    except InputError as error:
        return dataclasses.replace(
            settings,
            config=Config.of(config.flat() | {"hold_actions": 1}),
            scenario=settings.scenario.noting(f"actions will not be held. {error}"),
        )
    return settings


def _of_all_ranks(metrics: Metrics) -> Metrics:
    """The merged metrics, which must be finite. All ranks see the same, and so stop together."""
    metrics = parallel.merged(distributed.gather(metrics | distributed.traffic()))
    # An episode's return is only reported: with --task-weight 0 it may be anything.
    bad = [key for key in metrics if not math.isfinite(metrics[key]) and key != "Episode/return"]
    if bad:
        raise TrainingError(f"Training stopped: {', '.join(bad[:3])} became non-finite.")
    return metrics


def _configure_torch(config: Config, threads: int) -> None:
    if config.run.device.startswith("cuda:"):
        torch.cuda.set_device(config.run.device)
    torch.set_num_threads(threads)
    torch.manual_seed(config.ppo.seed)  # for a user's subclass: our code has its own generators
    if config.run.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
