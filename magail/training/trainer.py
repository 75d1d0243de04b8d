"""A method in its env with its data, for driving from Python. `run.py` adds the run folder."""

import dataclasses
import json
import math
import os
import platform
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import gymnasium
import mujoco
import numpy as np
import torch

import magail
from magail.algo import distributed
from magail.algo.adversarial import Adversarial
from magail.algo.airl import LearnedReward
from magail.algo.learner import Inputs, Learner, Metrics, Resources, mean_metrics
from magail.algo.multi_agent.learner import Teams
from magail.algo.rollouts import RolloutLearner
from magail.algo.threads import WorkerPair
from magail.base import storage
from magail.base.cores import usable_cores
from magail.base.errors import InputError, TrainingError
from magail.buffers import Transitions
from magail.buffers.demos.arrays import as_transitions
from magail.buffers.transitions import Spaceable
from magail.config.parts import with_clips
from magail.config.run import Config
from magail.envs.protocol import BatchedEnv
from magail.envs.source import EnvLike
from magail.envs.tasks.base import Task
from magail.envs.tasks.randomise import Randomisation
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.endings import ExpertEndings
from magail.experts.load import ExpertSet
from magail.experts.teams import load_teams
from magail.policy import Model, Policy, TeamPolicy
from magail.training import parallel
from magail.training.absorbing import with_needed_absorbing
from magail.training.checks import check_data
from magail.training.data import load_run_data
from magail.training.init import start_from
from magail.training.judge import Judge
from magail.training.logger import Logger
from magail.training.memory import check_memory
from magail.training.settings import Request, Settings, resolve
from magail.training.teams import build_teams, judge_teams, with_symmetries

Callback = Callable[[Metrics], bool | None]  # sees every metric; False stops training
Samples = Transitions | Mapping[str, Any]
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
        if self.env is not None and not isinstance(self.algo, Teams):
            self.algo.attach(self.env, self._starts)

    def _assemble(self, settings: Settings) -> None:
        self.config, self.source, self.ignored = settings.config, settings.source, settings.ignored
        own = parallel.rank_config(self.config)
        run = own.run
        check_memory(own, self.source, settings.method)
        self.threads = run.threads or max(usable_cores() // distributed.local_rank_and_size()[1], 1)
        if run.device.startswith("cuda:"):
            torch.cuda.set_device(run.device)
        workers = WorkerPair(self.threads if run.device == "cpu" else 1)
        _configure_torch(workers.width, run.deterministic, self.config.ppo.seed)
        self._disc_steps = 0
        if isinstance(self.source, TeamSource):
            return self._assemble_teams(settings, self.source, workers)
        loaded = load_run_data(settings)
        self.expert: Any = loaded.expert
        self.source, self.notes, data = loaded.source, loaded.notes, loaded.learned
        settings = self._with_needed_absorbing(settings, [self.expert.data] if self.expert else [])
        own = parallel.rank_config(self.config)
        own = self._without_impossible_hold(own, settings.method, data)
        self.findings = check_data(settings, self.source, self.expert)
        self._starts = data
        inputs = Inputs(data, self.source.spec, own.ppo, run.device, own.disc, self.source.rig)
        self.algo = settings.method.build(inputs)
        self.algo.mirror_actor()
        if run.init and not settings.resumes:
            start_from(self.algo, Model(run.init, settings.method))
        self.env: BatchedEnv | None = None
        if self.algo.uses_env:
            self._make_env(self.algo, settings.steps_done)
        if loaded.cadence and isinstance(self.env, Task):
            self.env.keep_cadence(loaded.cadence, loaded.learned.rig)
        self.algo.connect(
            Resources(expert=data, env=self.env, make_env=self.source.plain, workers=workers)
        )

    def _assemble_teams(self, settings: Settings, source: TeamSource, workers: WorkerPair) -> None:
        method, config, run, expert = settings.method, self.config, self.config.run, None
        if method.expert_kind != "none" or settings.expert or isinstance(source, CrowdSource):
            given = (settings.expert, source, run, method.needs_actions, settings.recorded)
            source, expert = load_teams(*given)
            expert = with_symmetries(source, expert) if run.symmetries else expert
        self.source, self.expert = source, expert
        self.notes = [*source.notes, *(expert.notes if expert else ())]
        for team in source.roster if len(source.roster) > 1 else ():
            self.notes.append(f"the team {team.name} is {', '.join(team.agents[:8])}.")
        # A person of a crowd leaves when their track does, which no action can put off.
        ending = expert.data if expert and not isinstance(source, CrowdSource) else []
        settings = self._with_needed_absorbing(settings, ending)
        config = settings.config
        self.findings = check_data(settings, source, expert)
        seed = parallel.rank_seed(config.ppo.seed)
        self.algo = algo = build_teams(config, source, method, expert, seed)
        self.env = cast(BatchedEnv, algo.batch)
        algo.connect(Resources(expert=None, env=None, make_env=source.parallel, workers=workers))
        if run.init and not settings.resumes:
            start_from(self.algo, Model(run.init, method))

    def _with_needed_absorbing(self, settings: Settings, experts: Sequence[ExpertSet]) -> Settings:
        self.config, notes = with_needed_absorbing(self.config, settings, experts)
        self.notes += notes
        return dataclasses.replace(settings, config=self.config)

    def _without_impossible_hold(self, own: Config, method: type[Learner], data: Any) -> Config:
        repeats = own.ppo.hold_actions > 1 and "hold_actions" in method.options
        try:
            if repeats and isinstance(data, Spaceable):
                data.spaced(own.ppo.hold_actions)
        except InputError as error:
            self.notes.append(f"actions will not be held. {error}")
            return Config.of(own.flat() | {"hold_actions": 1})
        return own

    def _make_env(self, algo: Learner, steps_done: int) -> None:
        run = self.config.run
        ppo = algo.config
        if run.reward and isinstance(algo, RolloutLearner):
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
            deterministic=run.deterministic,
        )
        if isinstance(self.env, Task):
            values = {key: getattr(run, key) for key in Randomisation.__dataclass_fields__}
            self.env.randomise(Randomisation(**values), parallel.rank_seed(ppo.seed))

    @property
    def policy(self) -> Any:
        """The `Policy` or `TeamPolicy` as it stands, and as training goes on changing it."""
        return self.policy_of(self.algo.policy)

    def policy_of(self, network: Any) -> Any:
        if isinstance(self.source, TeamSource):
            return TeamPolicy(network, self.source.roster)
        return Policy(network)

    def iterate(self) -> Metrics:
        """One rollout and one update of everything."""
        algo, steps, updates = self.algo, self.algo.steps, self.algo.updates
        metrics = algo.iterate()
        if algo.steps <= steps:
            raise TrainingError(
                f"{type(algo).__name__}.iterate must add to self.steps, or the run would never end."
            )
        if algo.updates == updates:  # a subclass need not know of this
            algo.finish_update()
        return _finite(metrics)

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
        if gen_samples is None and not algo.has_policy_samples:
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
        if isinstance(self.algo, Teams):
            raise InputError("Teams are not trained in rounds. Call iterate or train.")
        if not isinstance(self.algo, Adversarial):
            raise InputError(f"{self.config.run.algo} has no discriminator to train in rounds.")
        # Held actions would not match the samples that `train_disc` may be given.
        self.algo.config = dataclasses.replace(self.algo.config, hold_actions=1)
        return self.algo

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
        if isinstance(self.source, TeamSource):
            by_reward = self.algo.uses_task_reward
            return judge_teams(self.source, self.policy, self.expert, self.config.run, by_reward)
        data = self.expert.data if self.expert else None
        judge = Judge(self.source, self.algo, data, self.config.run, self.threads)
        with torch.random.fork_rng(devices=[]):
            return judge.evaluate(promising)

    def save(self, folder: Path | str) -> Path:
        """Write `model.pth` into `folder`, and return its path."""
        path = Path(folder) / "model.pth"
        if distributed.rank() == 0:
            storage.save(path, storage.MODEL, self.model_state())
        return path

    def model_state(self) -> dict[str, Any]:
        """What a model file holds."""
        tracked = {"reference": self.source.reference.to_dict()} if self.source.reference else {}
        tracked |= self.source.stored() if isinstance(self.source, TeamSource) else {}
        return self.algo.state_dict() | self.description() | tracked

    def description(self) -> dict[str, Any]:
        """The options, data and body. Paths shrink to names, as models get passed around."""
        config: dict[str, Any] = self.config.flat() | {"out": "", "expert": ()}
        config |= {key: Path(config[key]).name for key in ("init", "reward", "mapping", "body")}
        config["discriminators"] = with_clips(config["discriminators"], os.path.basename)
        config["env_kwargs"] = json.loads(json.dumps(config["env_kwargs"], default=str))
        experts: Sequence[ExpertSet] = []
        if self.expert:
            experts = self.expert.data if isinstance(self.algo, Teams) else [self.expert.data]
        return {
            "config": config,
            "env_id": self.source.name,
            "ground_links": self.source.character and self.source.kwargs.get("ground_links"),
            "body": self.source.own_body and self.source.own_body.file.to_dict(),
            "data": self.expert.files if self.expert else [],
            "expert_return": self.expert and self.expert.return_mean,
            "expert_return_by_team": getattr(self.expert, "return_by_team", None),
            "expert_endings": [dataclasses.asdict(ExpertEndings.of(data)) for data in experts],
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
