"""A method in its env with its data, for driving from Python. `run.py` adds the run folder."""

import dataclasses
import json
import math
import os
import platform
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, Self, cast

import gymnasium
import mujoco
import numpy as np
import torch

import magail
from magail.algo import distributed
from magail.algo.adversarial import Adversarial
from magail.algo.airl import LearnedReward
from magail.algo.config import PPOConfig
from magail.algo.learner import Inputs, Learner, Metrics, mean_metrics
from magail.algo.networks.actor import SHAPE
from magail.algo.ppo import PPO
from magail.algo.threads import WorkerPair
from magail.base import storage
from magail.base.errors import InputError, TrainingError
from magail.buffers import Transitions
from magail.buffers.demos.arrays import as_transitions
from magail.buffers.motion.composition import Composition
from magail.config.parts import with_clips
from magail.config.run import Config
from magail.diagnosis.check_body import check_body
from magail.diagnosis.check_data import check_expert
from magail.diagnosis.findings import Finding
from magail.envs.protocol import BatchedEnv
from magail.envs.source import EnvLike
from magail.evaluation.episodes import Episode, as_demonstrations, play, usable_cores
from magail.evaluation.metrics import imitation_distance, summary
from magail.evaluation.motion_metrics import pose_errors
from magail.evaluation.trials import play_batched
from magail.experts.load import ExpertData, load_expert
from magail.experts.parts import load_composition
from magail.policy import Model, Policy
from magail.training import parallel
from magail.training.logger import Logger
from magail.training.settings import Request, Settings, resolve

Callback = Callable[[Metrics], bool | None]  # sees every metric; False stops training
Samples = Transitions | Mapping[str, Any]
SELECTION_SEED = 2**31  # `eval` counts its seeds up from 0, and training draws its own above 2**32
TRIAL_ROUNDS, MANY_FALLS = 4, 0.1  # the trials end early once the policy is out, or falls so often
HISTOGRAM_EVERY = 20  # optimiser rounds


class Trainer:
    """Takes the arguments and options of `magail.train`, and writes no model until `save`.

    With `out`, `logger` writes into that folder.
    """

    def __init__(
        self, env: EnvLike | None = None, expert: Any = None, algo: Any = None, **options: Any
    ) -> None:
        distributed.join()
        options |= {"env": env, "expert": expert, "algo": algo}
        self._build(distributed.fail_together(lambda: resolve(Request(**options))))
        self.logger = Logger((distributed.rank() == 0 and self.config.run.out) or None)
        for message in self.ignored:
            warnings.warn(message, stacklevel=2)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """A trainer whose logger writes nothing yet."""
        trainer = cls.__new__(cls)
        trainer._build(settings)
        trainer.logger = Logger()
        return trainer

    def _build(self, settings: Settings) -> None:
        distributed.fail_together(lambda: self._assemble(settings))
        parallel.check_agreement(self.description())
        parallel.broadcast_weights(self.algo)
        if self.env is not None:
            cast(PPO, self.algo).attach(self.env, self.expert.data if self.expert else None)

    def _assemble(self, settings: Settings) -> None:
        self.config, self.source, self.ignored = settings.config, settings.source, settings.ignored
        own = parallel.rank_config(self.config)
        run = own.run
        self.threads = run.threads or max(usable_cores() // distributed.local_rank_and_size()[1], 1)
        if run.device.startswith("cuda:"):
            torch.cuda.set_device(run.device)
        workers = WorkerPair(self.threads if run.device == "cpu" else 1)
        _configure_torch(workers.width, run.deterministic, self.config.ppo.seed)
        self.expert = self._load_expert(settings)
        self.notes = list(self.expert.notes) if self.expert else []
        if self.source.character:
            self.notes += check_body(self.source.character, self.expert and self.expert.data)
        own = self._without_impossible_hold(own, settings.method)
        self.findings = self._check() if not settings.steps_done else []
        data = self.expert.data if self.expert else None
        inputs = Inputs(data, self.source.spec, own.ppo, run.device, own.disc, self.source.rig)
        self.algo = settings.method.build(inputs)
        if run.init:
            self._warm_start(Model(run.init))
        self.env: BatchedEnv | None = None
        if self.algo.uses_env:
            self._make_env(cast(PPO, self.algo), workers, settings.steps_done)
        self._disc_steps = 0

    def _load_expert(self, settings: Settings) -> ExpertData | None:
        method, run = settings.method, self.config.run
        if method.expert_kind == "parts":
            return load_composition(settings.expert, self.source, run)
        wanted = settings.expert or self.config.ppo.expert_start_prob
        if method.expert_kind == "none" and not wanted:
            return None
        as_motion = method.expert_kind == "motion"
        return load_expert(settings.expert, self.source, run, method.needs_actions, as_motion)

    def _without_impossible_hold(self, own: Config, method: type[Learner]) -> Config:
        spaced = getattr(self.expert and self.expert.data, "spaced", None)
        try:
            if spaced and own.ppo.hold_actions > 1 and "hold_actions" in method.options:
                spaced(own.ppo.hold_actions)
        except InputError as error:
            self.notes.append(f"actions will not be held. {error}")
            return Config.of(own.flat() | {"hold_actions": 1})
        return own

    def _check(self) -> list[Finding]:
        if self.expert is None or self.config.run.check == "off":
            return []
        with torch.random.fork_rng(devices=[]):
            findings = check_expert(self.source, self.expert.data)
        if findings and self.config.run.check == "strict":
            names = ", ".join(file["name"] for file in self.expert.files[:3])
            raise InputError(
                f"{names} failed the check before training: {' '.join(map(str, findings))}"
            )
        return findings

    def _make_env(self, algo: PPO, workers: WorkerPair, steps_done: int) -> None:
        run, ppo, algo.workers = self.config.run, algo.config, workers
        if run.reward:
            reward = LearnedReward(run.reward)
            self.source.spec.check_same_spaces(reward.spec, run.reward)
            algo.reward_model = reward.to(algo.device)
        self.env = self.source.batched(
            ppo.num_envs,
            physics=run.physics,
            episode_steps=ppo.episode_steps,
            seed=parallel.rank_seed(ppo.seed, steps_done),
            warp_contacts=run.warp_contacts,
            threads=self.threads,
            device=algo.device,
        )

    def _warm_start(self, model: Model) -> None:
        self.source.spec.check_same_spaces(model.spec, str(model.path))
        theirs = PPOConfig.pick(model.saved["config"])
        differing = [key for key in SHAPE if getattr(theirs, key) != getattr(self.config.ppo, key)]
        if differing or model.spec.state_dim != self.source.spec.state_dim:
            values = {key: np.ravel(getattr(theirs, key)) for key in differing or SHAPE[:1]}
            flags = " ".join(f"--{key} {' '.join(map(str, v))}" for key, v in values.items())
            raise InputError(
                f"{model.path} has other layers than this run. Use its env options, and {flags}"
            )
        for actor in (self.algo.actor, self.algo.policy):
            actor.load_state_dict(model.saved["policy"])

    @property
    def policy(self) -> Policy:
        """The policy as it stands, and as training goes on changing it."""
        return Policy(self.algo.policy)

    def iterate(self) -> Metrics:
        """One rollout and one update of everything."""
        return _finite(self.algo.iterate())

    def train(self, total_timesteps: int, callback: Callback | None = None) -> None:
        """Run whole updates for `total_timesteps` more env steps, logging a row for each."""
        self._loop(self.iterate, total_timesteps, callback)

    def train_gen(
        self, total_timesteps: int | None = None, callback: Callback | None = None
    ) -> None:
        """Train the policy alone, for one rollout by default, and feed the replay buffer."""
        algo = self._in_rounds()
        with self.logger.accumulate_means("gen"):
            count = total_timesteps or 1
            self._loop(lambda: _finite(algo.collect() | algo.update_policy()), count, callback)

    def train_disc(
        self, expert_samples: Samples | None = None, gen_samples: Samples | None = None
    ) -> Metrics:
        """One discriminator step, on the given unnormalised samples or on drawn ones."""
        algo, size = self._in_rounds(), distributed.per_rank(self.config.disc.batch_size)
        if gen_samples is None and not len(algo.reward_terms[0].replay):
            raise InputError(
                "There are no policy samples: call train_gen first, or pass gen_samples."
            )
        policy, expert = algo.sample_rows(size, *map(self._steps, (gen_samples, expert_samples)))
        metrics = _finite(mean_metrics([algo.update_disc(policy, expert)]))
        with self.logger.accumulate_means("disc"):
            self.log(metrics, self._disc_steps)
        self._disc_steps += 1
        return metrics

    def _in_rounds(self) -> Adversarial:
        if not self.algo.reward_terms:
            raise InputError(f"{self.config.run.algo} has no discriminator to train in rounds.")
        # Held actions would not match the samples that `train_disc` may be given.
        self.algo.config = dataclasses.replace(self.algo.config, hold_actions=1)
        return cast(Adversarial, self.algo)

    def _steps(self, samples: Samples | None) -> Transitions | None:
        arrays = vars(samples) if isinstance(samples, Transitions) else samples
        return None if arrays is None else as_transitions(arrays, self.source.spec)

    def _loop(self, step: Callable[[], Metrics], count: int, callback: Callback | None) -> None:
        end = self.algo.steps + count
        while self.algo.steps < end:
            metrics = step()
            self.log(metrics, self.algo.updates - 1)
            if callback is not None and stops(callback, {"steps": self.algo.steps} | metrics):
                return

    def log(self, metrics: Metrics, round: int) -> Metrics:
        for key, value in metrics.items():
            self.logger.record(key, value)
        if round % HISTOGRAM_EVERY == 0:
            for key, values in self.algo.histograms.items():
                self.logger.histogram(key, values, self.algo.steps)
        return self.logger.dump(self.algo.steps)

    def evaluate(self, promising: Callable[[Metrics], bool] | None = None) -> Metrics:
        """The policy in the plain env, on the seeds that are kept for choosing the model.

        A few episodes miss a rare fall, so a result that is `promising` is checked with more, and
        if it still is, with the trials.
        """
        run = self.config.run
        seeds = range(SELECTION_SEED, SELECTION_SEED + run.eval_episodes + run.confirm_episodes)
        with torch.random.fork_rng(devices=[]):
            episodes = self._play(seeds[: run.eval_episodes])
            metrics = distributed.broadcast(self._measure(episodes))
            hopeless = self.source.spec.settable and metrics["Eval/fall_rate"] == 1
            if run.confirm_episodes and not hopeless and promising and promising(metrics):
                episodes += self._play(seeds[run.eval_episodes :])
                metrics = distributed.broadcast(self._measure(episodes))
        # Where most episodes fall, a few show it. While actions are held, better is to come.
        holding = getattr(self.algo, "hold", 1) > 1
        if self.source.spec.settable and metrics["Eval/fall_rate"] < 0.5 and not holding:
            rates: list[float] = []
            while run.trial_episodes and promising and promising(metrics):
                rates.append(self._trial_fall_rate(len(rates)))
                metrics["Eval/trial_fall_rate"] = fmean(rates)
                if len(rates) == TRIAL_ROUNDS or fmean(rates) > MANY_FALLS:
                    break
        return metrics

    def _trial_fall_rate(self, round: int) -> float:
        """On exact physics, over the opening steps, in which most falls come."""
        run, seed = self.config.run, parallel.rank_seed(SELECTION_SEED + round)
        count = distributed.per_rank(-(-run.trial_episodes // TRIAL_ROUNDS))
        options: Any = {"seed": seed, "threads": self.threads, "device": self.algo.device}
        env = self.source.batched(count, physics="exact", **options)
        fell = play_batched(env, self.algo.policy, run.trial_steps)[1]
        return fmean(distributed.gather(float(fell.float().mean())))

    def _play(self, seeds: range) -> list[Episode]:
        """The ranks share the episodes."""
        own = seeds[distributed.rank() :: distributed.world_size()]
        starts = self.expert.data if self.expert else None
        shares = distributed.gather(play(self.source, self.policy, own, self.threads, starts))
        return [shares[index % len(shares)][index // len(shares)] for index in range(len(seeds))]

    def _measure(self, episodes: list[Episode]) -> Metrics:
        result, spec = summary(episodes), self.source.spec
        names = {"return_mean": "return", "length_mean": "length", "speed_mean": "speed"}
        names |= {"fall_rate": "fall_rate", "goal_reward": "goal_reward"}
        metrics = {f"Eval/{name}": result[key] for key, name in names.items() if key in result}
        if self.expert is not None:
            played = as_demonstrations(episodes, spec, spec.state_dim, rewards=False)
            data = self.expert.data
            metrics["Eval/distance"] = imitation_distance(played, data, self.source)
            if self.source.character and (motion := Composition.of(data)):
                errors = pose_errors([episode.qpos for episode in episodes], motion)
                metrics |= {f"Eval/pose_error/{name}": error for name, error in errors.items()}
        return metrics

    def save(self, folder: Path | str) -> Path:
        """Write `model.pth` into `folder`, and return its path."""
        path = Path(folder) / "model.pth"
        if distributed.rank() == 0:
            storage.save(path, storage.MODEL, self.model_state())
        return path

    def model_state(self) -> dict[str, Any]:
        """What a model file holds."""
        return self.algo.state_dict() | self.description()

    def description(self) -> dict[str, Any]:
        """The options, data and body. Paths shrink to names, as models get passed around."""
        config: dict[str, Any] = self.config.flat() | {"out": "", "expert": ()}
        config |= {key: Path(config[key]).name for key in ("init", "reward", "mapping", "body")}
        config["discriminators"] = with_clips(config["discriminators"], os.path.basename)
        custom = self.source.character if "body" in self.source.kwargs else None
        config["env_kwargs"] = json.loads(json.dumps(config["env_kwargs"], default=str))
        return {
            "config": config,
            "env_id": self.source.name,
            "body": custom and custom.file.to_dict(),
            "data": self.expert.files if self.expert else [],
            "expert_return": self.expert and self.expert.return_mean,
            "versions": versions(),
        }

    def close(self) -> None:
        self.logger.close()
        if self.env is not None:
            self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def versions() -> dict[str, str]:
    libraries = {lib.__name__: str(lib.__version__) for lib in (torch, np, mujoco, gymnasium)}
    return {"magail": magail.__version__, "python": platform.python_version()} | libraries


def stops(callback: Callback, metrics: Metrics) -> bool:
    answer = callback(dict(metrics))
    return answer is not None and not answer


def _finite(metrics: Metrics) -> Metrics:
    """The metrics of all ranks, which so stop together."""
    metrics = parallel.merged(distributed.gather(metrics | distributed.traffic()))
    # An episode's return is only reported: with --task-weight 0 it may be anything.
    if bad := [k for k, v in metrics.items() if not math.isfinite(v) and k != "Episode/return"]:
        raise TrainingError(f"Training stopped: {', '.join(bad[:3])} became non-finite.")
    return metrics


def _configure_torch(threads: int, deterministic: bool, seed: int) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(seed)  # for a user's subclass: our own code draws from its own generators
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
