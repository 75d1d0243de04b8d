"""One agent in a Gymnasium env: a stock one, or the user's own."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self, cast

import torch

from magail.algo import distributed
from magail.algo.airl import LearnedReward
from magail.algo.learner import Inputs, Learner, Metrics, Resources
from magail.algo.networks.actor import Actor
from magail.algo.rollouts import RolloutLearner
from magail.base.cores import usable_cores
from magail.base.errors import InputError
from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.strides import at_speeds
from magail.config.run import Config, RunConfig
from magail.deployment.graph import Graph
from magail.deployment.plain import plain_graph
from magail.diagnosis.check_data import check_endings, check_expert
from magail.diagnosis.contents import describe_file
from magail.diagnosis.findings import Finding
from magail.diagnosis.measurements import Measurements
from magail.envs.body.kinematics import Point
from magail.envs.columns import column_names
from magail.envs.features.cadence import Cadence
from magail.envs.features.heading import remove_heading
from magail.envs.protocol import BatchedEnv, Stage
from magail.envs.tasks.base import Task
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.registry import CHARACTER, ROBOT
from magail.evaluation.foreign import ForeignPolicy
from magail.evaluation.metrics import motion
from magail.evaluation.metrics.endings import with_arrival
from magail.evaluation.metrics.imitation import imitation_distance
from magail.evaluation.metrics.returns import Scores, normalised_score, summary
from magail.evaluation.robustness import robustness_rows
from magail.evaluation.rollout.batched import play_batched
from magail.evaluation.rollout.gym import Wrap, play, play_at_random, unchanged
from magail.evaluation.trajectory import Episode, Trajectory, as_demonstrations, of_all_agents
from magail.experts.load import ExpertData, ExpertSet, as_clips, load_expert
from magail.policy import Model, Policy, TeamPolicy
from magail.scenarios.base import (
    COMPARED_ROWS,
    AnyPolicy,
    ExpertFiles,
    Process,
    RunPlan,
    Scenario,
    Scoring,
    States,
    logged,
)
from magail.scenarios.experts import expert_of_model, expert_of_run
from magail.viewer.playback import Playback
from magail.viewer.video import Video

RANDOM_EPISODES = 20  # whose mean return scores 0
COMPARED_EPISODES = 3  # of the policy, in `compared_states`
POSE_EPISODES = 20  # of demonstrations, for the pose error: its cost grows with their length
MANY_FALLS = 0.1  # the share of stress episodes from which no more are needed


def as_episodes(trajectories: Sequence[Trajectory]) -> list[Episode]:
    """Each trajectory as an episode of one agent."""
    return [{"agent": trajectory} for trajectory in trajectories]


@dataclass(frozen=True)
class GymScenario(Scenario):
    """The scenario of one agent. A character and a robot add to it.

    Attributes:
        cadence: The clips' steps, if `--cadence-coef` asks for them.
    """

    expert: ExpertData | None = None
    cadence: Cadence | None = None

    # Options

    @property
    def has_preset(self) -> bool:
        """Keywords take a stock env's preset away. Humanoid's default is MAGAIL even so."""
        return self.source.task is not None or self.source.name == "Humanoid-v5"

    def check(self, config: Config, method: type[Learner]) -> None:
        super().check(config, method)
        if method.expert_kind == "reference" and self.source.name not in (CHARACTER, ROBOT):
            raise InputError(
                f"--algo {config.run.algo} is for --env Character or Robot, not {self.source.name}."
            )

    # The expert

    def load_expert(self, plan: RunPlan, reserved_bytes: float) -> Self:
        scenario = self._with_fitting_data(plan, reserved_bytes)
        scenario = scenario._with_checked_body()._fitted_to_data(plan)
        if plan.config.run.cadence_coef:
            scenario = scenario._with_cadence()
        return scenario

    def _with_fitting_data(self, plan: RunPlan, reserved_bytes: float) -> Self:
        """Data of a stock env's positions and velocities also fits that env with keywords."""
        try:
            return self._with_data(plan, reserved_bytes)
        except InputError:
            if self.source.task or plan.resumes:
                raise
            width = self.source.leading_state_width()
            if 0 < width < self.source.spec.state_dim:
                with contextlib.suppress(InputError):
                    return self.narrowed(width)._with_data(plan, reserved_bytes)
            raise

    def _with_data(self, plan: RunPlan, reserved_bytes: float) -> Self:
        expert = expert_of_run(self.source, plan, reserved_bytes)
        if expert is None:
            return self
        return dataclasses.replace(self, expert=expert, learned=expert.data).noting(*expert.notes)

    def _with_checked_body(self) -> Self:
        """With notes on a body of the user's own, which is refused if it cannot learn the data."""
        return self

    def _fitted_to_data(self, plan: RunPlan) -> Self:
        """With the env and the data as they suit each other."""
        if not isinstance(self.learned, MotionLibrary):
            return self
        clips, notes = self._at_commanded_speeds(self.learned, plan)
        return dataclasses.replace(self, learned=clips).noting(*notes)

    def _at_commanded_speeds(
        self, clips: MotionLibrary, plan: RunPlan
    ) -> tuple[MotionLibrary, list[str]]:
        run = plan.config.run
        if run.vary_speed and self.source.speeds:
            return at_speeds(clips, self.source.speeds, run.mirror)
        return clips, []

    def _with_cadence(self) -> Self:
        clips = self._clips
        cadence = None
        if clips:
            paths = [
                one for part in clips.bases for one in part.library.paths(motion.CYCLE_SECONDS)
            ]
            cadence = Cadence.of(paths, clips.rig, clips.dt, self._paced_feet) if paths else None
        if cadence is None:
            return self.noting("no clip takes several steps, so --cadence-coef does nothing.")
        note = f"the clips take {cadence}. --cadence-coef penalises quicker steps."
        return dataclasses.replace(self, cadence=cadence).noting(note)

    @property
    def _paced_feet(self) -> Sequence[Point]:
        """The feet whose steps are counted. With none, `Cadence` finds them."""
        return ()

    @property
    def _data(self) -> ExpertSet | None:
        return self.expert.data if self.expert else None

    @property
    def _clips(self) -> Composition | None:
        return Composition.of(self._data)

    @property
    def expert_sets(self) -> Sequence[ExpertSet]:
        return [self.expert.data] if self.expert else []

    def check_expert(self, endings: bool) -> list[Finding]:
        if self.expert is None or not self.takes_expert:
            return []
        with torch.random.fork_rng(devices=[]):
            findings = check_expert(self.source, self.expert.data, self._holds_joints_still)
        if endings:
            findings += check_endings(self.expert.data.terminating_share)
        return findings

    @property
    def _holds_joints_still(self) -> bool:
        return False

    def inspect(self, path: Path | str, files: ExpertFiles) -> Scores:
        def check() -> list[Finding]:
            expert = load_expert([path], self.source, files.options())
            return dataclasses.replace(self, expert=expert).check_expert(endings=False)

        return describe_file(path, files.options(), self.source, check)

    # Training

    def make_learner(
        self, method: type[Learner], process: Process
    ) -> tuple[Learner, BatchedEnv | None]:
        config = process.config
        source = self.source
        learner = method.build(
            Inputs(
                self.learned, source.spec, config.ppo, config.run.device, config.disc, source.rig
            )
        )
        learner.mirror_actor()
        env = None
        if learner.uses_env:
            if config.run.reward and isinstance(learner, RolloutLearner):
                reward = LearnedReward(config.run.reward)
                source.spec.check_same_spaces(reward.spec, config.run.reward)
                learner.reward_model = reward.to(learner.device)
            env = self._training_env(learner, process)
        learner.connect(
            Resources(expert=self.learned, env=env, make_env=source.plain, workers=process.workers)
        )
        return learner, env

    def _training_env(self, learner: Learner, process: Process) -> BatchedEnv:
        run = process.config.run
        env = self.source.batched(
            learner.config.num_envs,
            physics=run.physics,
            episode_steps=learner.config.episode_steps,
            seed=process.episode_seed,
            warp_contacts=run.warp_contacts,
            threads=process.threads,
            device=learner.device,
            deterministic=run.deterministic,
        )
        if isinstance(env, Task):
            options = process.config.flat()
            values = {key: options[key] for key in Randomisation.__dataclass_fields__}
            env.randomise(Randomisation(**values), process.seed)
            if self.cadence:
                assert self.source.rig is not None
                env.add_cadence_penalty(self.cadence, self.source.rig)
        return env

    def policy_of(self, network: torch.nn.Module) -> Policy:
        return Policy(cast(Actor, network))

    def measurements(self, learner: Learner, physics: str) -> Measurements:
        return Measurements(learner, self.source, self._data, physics)

    # Validation during a run

    @property
    def has_independent_episodes(self) -> bool:
        return True

    def measure(self, episodes: Sequence[Episode], by_reward: bool) -> Metrics:
        trajectories = self._with_arrivals(of_all_agents(episodes), by_reward)
        metrics = logged(self._summary(trajectories))
        if self.expert:
            played = self._states_of(trajectories)
            metrics["Eval/distance"] = imitation_distance(played, self.expert.data, self.source)
        return metrics

    def score_ranges(self, episodes: int) -> dict[str, tuple[float, float]]:
        best = self.expert_return(None)
        if best is None:
            return {}
        return {"Eval/return": (self._random_return(episodes), best)}

    def stress(
        self, learner: Learner, run: RunConfig, fall_rate: float, seeds: list[int], threads: int
    ) -> Iterator[Metrics]:
        """Many episodes over the opening steps, in which most falls come.

        Their physics is the run's most accurate, which for Humanoid costs a third of the exact one.
        """
        if not self.source.spec.settable or fall_rate >= 0.5:  # a few episodes have shown that
            return
        count = distributed.per_rank(math.ceil(run.trial_episodes / len(seeds)))
        rates = []
        for seed in seeds:
            env = self.source.batched(
                count,
                physics="fast" if run.physics == "fast" and self.source.body else "exact",
                episode_steps=run.trial_steps,
                seed=seed,
                threads=threads,
                device=learner.device,
            )
            cast(Task, env).set_stage(Stage(refined_physics=True))
            fell = torch.tensor([one.fell for one in play_batched(env, learner.policy)])
            rates.append(fmean(distributed.gather(float(fell.float().mean()))))
            yield {"Eval/trial_fall_rate": fmean(rates)}
            if fmean(rates) > MANY_FALLS:
                return

    # A trained policy

    def for_policy(self, policy: Policy | TeamPolicy, name: str) -> Self:
        if isinstance(policy, TeamPolicy):
            raise InputError(
                f"{name} is for several agents, and {self.source.name} is not. "
                "Use it in its own env."
            )
        scenario = self.narrowed(policy.spec.state_dim)
        clips_to_come = self.model and policy.spec.difference_dim and not self.source.reference
        if not clips_to_come:
            scenario.source.spec.check_same_spaces(policy.spec, name)
        return scenario

    def with_expert(self, files: ExpertFiles, packaged: bool = False) -> Self:
        if not self.takes_expert:
            return self
        expert = expert_of_model(self.source, self.model, files, packaged)
        return dataclasses.replace(self, expert=expert)

    @property
    def may_report_success(self) -> bool:
        return self.source.task is None

    def play(self, policy: AnyPolicy, seeds: Sequence[int], threads: int = 0) -> list[Episode]:
        return as_episodes(self._play(policy, seeds, threads))

    def _play(
        self, policy: AnyPolicy, seeds: Sequence[int], threads: int, wrap: Wrap = unchanged
    ) -> list[Trajectory]:
        assert isinstance(policy, Policy | ForeignPolicy)
        return play(self.source, policy, seeds, threads or usable_cores(), self._starts, wrap)

    @property
    def _starts(self) -> ExpertSet | None:
        """Where the first state of a played episode is drawn from, if not by the env."""
        return None

    def _with_arrivals(self, played: list[Trajectory], by_reward: bool = True) -> list[Trajectory]:
        if self.source.spec.settable:  # those envs terminate only on a fall
            return played
        endings = self.expert_endings()
        return [with_arrival(trajectory, endings, by_reward) for trajectory in played]

    def _summary(self, trajectories: Sequence[Trajectory]) -> Scores:
        return summary(trajectories)

    def _states_of(self, trajectories: Sequence[Trajectory]) -> Demonstrations:
        spec = self.source.spec
        return as_demonstrations(trajectories, spec, spec.state_dim, rewards=False)

    def evaluate(self, policy: AnyPolicy, scoring: Scoring) -> Scores:
        def play_in(wrap: Wrap) -> list[Trajectory]:
            return self._with_arrivals(self._play(policy, scoring.seeds, scoring.threads, wrap))

        scores = self._batched_scores(policy, scoring)
        played = []
        if scores is None:
            played = play_in(unchanged)
            scores = self._summary(played)
        rows = []
        if scoring.robustness:
            usual = played or play_in(unchanged)
            rows = robustness_rows(self.source, play_in, scoring.robustness, usual)
        best = self.expert_return(scoring.expert_return)
        if best is not None:
            floor = self._random_return(RANDOM_EPISODES)
            if best != floor:
                scores["expert_return"] = best
                for row in (scores, *rows):
                    row["score"] = normalised_score(row["return_mean"], floor, best)
        if played and self.source.rig:
            scores |= self._style([trajectory.qpos for trajectory in played])
        if rows:
            scores["robustness"] = rows
        return scores

    def _batched_scores(self, policy: AnyPolicy, scoring: Scoring) -> Scores | None:
        """The scores from the batched driver, where those replace the plain env's."""
        return None

    def _random_return(self, episodes: int) -> float:
        if self.source.body is not None:
            return self.source.body.random_return
        played = play_at_random(self.source, episodes)
        rewards = itertools.chain.from_iterable(one.rewards.tolist() for one in played)
        return float(sum(rewards)) / episodes

    def _style(self, paths: list[torch.Tensor]) -> Scores:
        rig = self.source.rig
        assert rig is not None
        dt = self.source.spec.dt
        scores: Scores = {
            "foot_sliding": motion.foot_sliding(paths, rig, dt),
            "jerk": motion.jerk(paths, rig, dt),
        }
        if self.expert:
            clips = as_clips(self.expert.data, rig, dt, POSE_EPISODES)
            standing = self._stance().expand(round(motion.WINDOW_SECONDS / dt) + 1, -1)
            scores["pose_error"] = motion.pose_errors(paths, clips)
            scores["pose_error_standing"] = motion.pose_errors([standing], clips)
            scores |= motion.pace(paths, clips)
        return scores

    def _stance(self) -> torch.Tensor:
        return torch.tensor(self.source.model.qpos0)

    def as_demonstrations(
        self, episodes: Sequence[Episode], full_observation: bool
    ) -> Demonstrations:
        spec = self.source.spec
        width = None if full_observation else spec.state_dim
        demos = as_demonstrations(of_all_agents(episodes), spec, width)
        return dataclasses.replace(
            demos, env_id=spec.id, dt=spec.dt, format="magail demonstrations"
        )

    def compared_states(self, policy: AnyPolicy) -> States | None:
        if self.expert is None:
            return None
        ours = self._states_of(self._play(policy, range(COMPARED_EPISODES), 0)).state
        theirs = self.expert.data.sample_states(COMPARED_ROWS, torch.Generator().manual_seed(0))
        if self.source.rig:
            ours = remove_heading(ours, self.source.spec.position_dim)[0]
            theirs = remove_heading(theirs, self.source.spec.position_dim)[0]
        return States(column_names(self.source), ours, theirs)

    def render(self, policy: Policy | TeamPolicy, seed: int, video: Video) -> None:
        self._playback(cast(Policy, policy)).record(seed, video)

    def view(self, policy: Policy | TeamPolicy, seed: int) -> None:
        self._playback(cast(Policy, policy)).view(seed)

    def _playback(self, policy: Policy) -> Playback:
        return Playback(self.source, policy, ghost=self._clips)

    def export_graph(self, model: Model) -> Graph:
        return plain_graph(model, self.source)
