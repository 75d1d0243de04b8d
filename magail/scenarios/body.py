"""A body that magail drives by its servos: an animated character, or a robot."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, cast

import torch

from magail.algo.learner import Learner, Metrics, StateDict
from magail.algo.networks.actor import Actor
from magail.base.errors import InputError
from magail.base.text import Keyed
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.names import listed
from magail.buffers.motion.strides import with_shorter_strides
from magail.config.run import Config, RunConfig
from magail.deployment.controllers import Controller
from magail.deployment.graph import Graph
from magail.deployment.robot import robot_graph
from magail.diagnosis.check_body import check_body, resting_links
from magail.diagnosis.check_robot import check_stands, demands
from magail.envs.body.driven import DrivenBody
from magail.envs.body.file import OUR_CHARACTER
from magail.envs.body.kinematics import Point
from magail.envs.body.robot import Robot
from magail.envs.body.servos import Character
from magail.envs.body.signature import check_signature, signature_of
from magail.envs.features.reference import Reference
from magail.envs.protocol import BatchedEnv
from magail.envs.tasks.commands import GOALS, Heading
from magail.envs.tasks.robot import JoystickTask
from magail.evaluation.metrics import control
from magail.evaluation.metrics.imitation import FALL_COST
from magail.evaluation.metrics.motion import CYCLE_SECONDS, pose_errors, speed_error
from magail.evaluation.metrics.returns import Scores
from magail.evaluation.rollout.batched import play_body
from magail.evaluation.rollout.failures import failures_of
from magail.evaluation.trajectory import Episode, Trajectory, of_all_agents
from magail.experts.load import ExpertSet, load_expert
from magail.experts.records import training_data
from magail.experts.reference import check_room, missing_leads, reference_of
from magail.experts.trained import TrainedOn
from magail.policy import Model, Policy, TeamPolicy
from magail.scenarios.base import AnyPolicy, ExpertFiles, Process, RunPlan, Scoring, logged
from magail.scenarios.gym import GymScenario, as_episodes
from magail.viewer.playback import Playback

LINK_ERROR_COST = 25.0  # a metre, in the units of `imitation_distance`
# More clips than this are a data set. A model does not hold one, and is selected on excerpts of it.
DATA_SET_SECONDS = 300.0
EXCERPT_SECONDS = 10.0


@dataclass(frozen=True)
class BodyScenario(GymScenario):
    """What a character and a robot share: a body in the model file, and tracking clips.

    A robot, and a character that tracks, are scored by the batched driver, with no expert to
    compare with. Any other character is scored as a Gymnasium env is.
    """

    @property
    def body(self) -> DrivenBody:
        """The character or the robot."""
        assert self.source.own_body is not None
        return self.source.own_body

    def check(self, config: Config, method: type[Learner]) -> None:
        super().check(config, method)
        if method.expert_kind == "reference":
            _refuse_memory(config, "A tracking")

    def _fitted_to_data(self, plan: RunPlan) -> Self:
        if plan.method.expert_kind == "reference":
            reference = self._reference_of(cast(MotionLibrary, self.learned), plan.config.run)
            return self._tracking(reference).noting(*missing_leads(reference))
        return super()._fitted_to_data(plan)

    def _with_checked_body(self) -> Self:
        if self.body.name == OUR_CHARACTER:
            return self
        return self.noting(*self.body.notes)

    def _reference_of(self, clips: MotionLibrary, run: RunConfig) -> Reference:
        return reference_of(clips, self.source.robot if run.standing_ends else None)

    def _tracking(self, reference: Reference) -> Self:
        return dataclasses.replace(self, source=self.source.with_kwargs(reference=reference))

    @property
    def _tracks_data_set(self) -> bool:
        reference = self.source.reference
        return reference is not None and len(reference.qpos) * self.body.dt > DATA_SET_SECONDS

    @functools.cached_property
    def _validation(self) -> Self:
        """The scenario in which a run selects its model."""
        reference = self.source.reference
        if reference is None or not self._tracks_data_set:
            return self
        count = math.ceil(DATA_SET_SECONDS / EXCERPT_SECONDS)
        return self._tracking(reference.excerpts(count, round(EXCERPT_SECONDS / self.body.dt)))

    def description(self) -> StateDict:
        return super().description() | {"body": self.body.file.to_dict()}

    def stored(self) -> StateDict:
        reference = self.source.reference
        stored: StateDict = {"body_revision": self.body.file.revision}  # outlasts a stripped body
        if reference and not self._tracks_data_set:
            stored["reference"] = reference.to_dict()
        return stored

    # Scoring by the batched driver

    @property
    def takes_expert(self) -> bool:
        return not self.source.plays_batched

    @property
    def has_independent_episodes(self) -> bool:
        return not self.source.plays_batched

    @property
    def may_report_success(self) -> bool:
        return self.source.plays_batched

    def play_to_validate(
        self, policy: Policy | TeamPolicy, seeds: range, threads: int
    ) -> list[Episode]:
        if not self.source.plays_batched:
            return super().play_to_validate(policy, seeds, threads)
        actor = cast(Policy, policy).actor
        return as_episodes(self._play_every_clip(actor, len(seeds), seeds.start, threads))

    def _play_every_clip(
        self, actor: Actor, episodes: int, seed: int, threads: int, stressed: bool = False
    ) -> list[Trajectory]:
        source = self._validation.source
        clips = len(source.reference.names) if source.reference else 1
        count = math.ceil(episodes / clips) * clips
        return play_body(source, actor, count, seed, threads, stressed)

    def measure(self, episodes: Sequence[Episode], by_reward: bool) -> Metrics:
        if not self.source.plays_batched:
            return super().measure(episodes, by_reward)
        scores = self._validation.control_summary(of_all_agents(episodes))
        horizon = self._validation.source.spec.horizon
        error = scores.get("link_error", 0) * LINK_ERROR_COST + 1 - scores.get("goal_reward", 1)
        lost = 1 - scores["length_mean"] / horizon / 2  # a later fall costs less
        return logged(scores) | {"Eval/distance": error + FALL_COST * lost * scores["fall_rate"]}

    def stress(
        self, learner: Learner, run: RunConfig, fall_rate: float, seeds: list[int], threads: int
    ) -> Iterator[Metrics]:
        """With the batched driver, one round of whole episodes with pushes, noise and delay."""
        if not self.source.plays_batched:
            yield from super().stress(learner, run, fall_rate, seeds, threads)
        elif fall_rate == 1:  # it needs no more episodes, but must not gain by being spared them
            yield {"Eval/trial_fall_rate": 1.0, "Eval/trial_return": 0.0}
        else:
            played = self._play_every_clip(
                learner.policy, run.trial_episodes, seeds[0], threads, stressed=True
            )
            scores = control.survival_summary(played, self.body.dt)
            yield {
                "Eval/trial_fall_rate": scores["fall_rate"],
                "Eval/trial_return": scores["return_mean"],
            }

    def _batched_scores(self, policy: AnyPolicy, scoring: Scoring) -> Scores | None:
        if not (self.source.plays_batched and isinstance(policy, Policy) and policy.deterministic):
            return None
        reference = self.source.reference
        episodes = max(len(scoring.seeds), len(reference.names) if reference else 0)
        how = (self.source, policy.actor, episodes, scoring.seeds.start, scoring.threads)
        scores = self.control_summary(play_body(*how))
        if reference and scores["fall_rate"]:
            failures = failures_of(*how)
            scores |= control.failure_summary(failures, reference, episodes, self.body.dt)
        return scores

    @abc.abstractmethod
    def control_summary(self, trajectories: Sequence[Trajectory]) -> Scores:
        """The scores of the batched driver's trajectories."""

    # Tracking other clips

    def with_clips(self, files: ExpertFiles) -> Self:
        model = self.model
        if model is None or not model.spec.difference_dim:
            return super().with_clips(files)
        reference = self._read_reference(files) if files.sources else self.source.reference
        if reference is None:
            names = listed([file["name"] for file in model.saved["data"]])
            raise InputError(
                f"{model.path} does not hold its clips. Pass those to track as --expert. It was "
                f"trained on {names}."
            )
        if files.clip:
            reference = reference.only(reference.index(files.clip))
        scenario = self._tracking(reference)
        scenario.source.spec.check_same_spaces(model.spec, str(model.path))
        return scenario

    def _read_reference(self, files: ExpertFiles) -> Reference:
        run = files.options(RunConfig.pick(self.saved["config"]))
        found = load_expert(
            training_data(files.sources, self.saved["data"]),
            self.source,
            run,
            as_motion=True,
            trained_on=TrainedOn.of(self.saved),
            check_clips=functools.partial(check_room, env=self.source, run=run),
        )
        return self._reference_of(cast(MotionLibrary, found.data), run)


def _refuse_memory(config: Config, whose: str) -> None:
    if config.ppo.history > 1 or config.ppo.gru:
        raise InputError(f"{whose} policy has no --history or --gru. Leave them out.")


@dataclass(frozen=True)
class CharacterScenario(BodyScenario):
    """The Character envs, whose episodes begin in the expert's states."""

    @property
    def body(self) -> Character:
        assert self.source.character is not None
        return self.source.character

    @property
    def special_options(self) -> frozenset[str]:
        return super().special_options | {"observe"}

    def _with_checked_body(self) -> Self:
        scenario = super()._with_checked_body()._with_ground_from_clips()
        return scenario.noting(*check_body(scenario.body, self.learned))

    def _with_ground_from_clips(self) -> Self:
        """Unless the user has named the links that may touch the floor."""
        body = self.body
        if body.file.ground_links is not None or "ground_links" in self.source.kwargs:
            return self
        resting = resting_links(body, self.learned)
        if not resting:
            return self
        feet = [body.model.body(link).name for link in body.ground]
        source = self.source.with_kwargs(ground_links=feet + resting)
        note = f"the clips rest {', '.join(resting)} on the floor, so that is no fall."
        return dataclasses.replace(self, source=source).noting(note)

    @property
    def _holds_joints_still(self) -> bool:
        return True

    def description(self) -> StateDict:
        return super().description() | {"ground_links": self.source.kwargs.get("ground_links")}

    @property
    def plays_from_expert(self) -> bool:
        return True

    @property
    def _starts(self) -> ExpertSet | None:
        return self._data

    def measure(self, episodes: Sequence[Episode], by_reward: bool) -> Metrics:
        metrics = super().measure(episodes, by_reward)
        clips = self._clips
        if clips and not self.source.plays_batched:
            errors = pose_errors([one.qpos for one in of_all_agents(episodes)], clips)
            metrics |= {f"Eval/pose_error/{name}": error for name, error in errors.items()}
        return metrics

    def _summary(self, trajectories: Sequence[Trajectory]) -> Scores:
        scores = super()._summary(trajectories)
        if GOALS[self.source.name] is Heading:  # its goal is a direction and a speed
            goals = [one.obs[:-1, self.source.spec.groups.goal] for one in trajectories]
            commands = [goal[:, :2] * goal[:, 2:] for goal in goals]
            error = speed_error([one.qpos for one in trajectories], commands, self.source.spec.dt)
            if math.isfinite(error):
                scores["speed_error"] = error
        return scores

    def control_summary(self, trajectories: Sequence[Trajectory]) -> Scores:
        reference = self.source.reference
        assert reference is not None
        scores = control.survival_summary(trajectories, self.body.dt)
        # As in a character's pose error, the root does not count.
        scores |= control.tracking_summary(trajectories, self.body, reference, count_root=False)
        return scores | control.servo_summary(trajectories, self.body)

    def _stance(self) -> torch.Tensor:
        return torch.tensor(self.body.stance)

    def _playback(self, policy: Policy) -> Playback:
        clips = self._clips
        return Playback(self.source, policy, ghost=clips, starts=clips, endless=True)


@dataclass(frozen=True)
class RobotScenario(BodyScenario):
    """The Robot env, whose policy tracks clips or follows a joystick, and goes to a controller."""

    controller: Controller = dataclasses.field(default_factory=Controller)

    @property
    def body(self) -> Robot:
        assert self.source.robot is not None
        return self.source.robot

    @property
    def special_options(self) -> frozenset[str]:
        return super().special_options | {"control_rate", "standing_ends"}

    def check(self, config: Config, method: type[Learner]) -> None:
        if method.expert_kind == "parts" or method.acts_on_expert_states:
            raise InputError(
                f"--algo {config.run.algo} cannot drive a Robot. Use track, add, amp or ppo."
            )
        _refuse_memory(config, "A Robot's")
        super().check(config, method)

    def load_expert(self, plan: RunPlan, reserved_bytes: float) -> Self:
        check_stands(self.body)
        scenario = super().load_expert(plan, reserved_bytes)
        clips = scenario.expert and scenario.expert.data
        if not isinstance(clips, MotionLibrary):
            return scenario
        return scenario.noting(*demands(self.body, clips, plan.config.run.playback_speed))

    def stored(self) -> StateDict:
        return super().stored() | {"signature": signature_of(self.body)}

    def for_policy(self, policy: Policy | TeamPolicy, name: str) -> Self:
        check_signature(self.body, self.saved, name)
        return super().for_policy(policy, name)

    def fitted_defaults(self, defaults: Keyed) -> Keyed:
        return {
            "action_delay": min(defaults["action_delay"], self.source.spec.dt),
            "push_speed": round(defaults["push_speed"] * self.body.push_scale, 2),
            "random_com": round(defaults["random_com"] * self.body.size, 3),
        }

    def _at_commanded_speeds(
        self, clips: MotionLibrary, plan: RunPlan
    ) -> tuple[MotionLibrary, list[str]]:
        if plan.method.expert_kind == "motion":
            return with_shorter_strides(clips, self.body, plan.config.run.mirror)
        return super()._at_commanded_speeds(clips, plan)

    def _training_env(self, learner: Learner, process: Process) -> BatchedEnv:
        env = super()._training_env(learner, process)
        if isinstance(env, JoystickTask) and isinstance(self._data, MotionLibrary):
            env.shuffling.follow_gait(self._data.paths(CYCLE_SECONDS))
        return env

    @property
    def _paced_feet(self) -> Sequence[Point]:
        return self.body.front_feet

    def control_summary(self, trajectories: Sequence[Trajectory]) -> Scores:
        robot = self.body
        reference = self.source.reference
        scores = control.survival_summary(trajectories, robot.dt)
        if reference:  # other trainers of robots count the root
            scores |= control.tracking_summary(trajectories, robot, reference, count_root=True)
        else:
            scores |= control.joystick_summary(trajectories, robot.dt, self.source.spec.horizon)
        return scores | control.servo_summary(trajectories, robot, robot.speed)

    def for_controller(self, controller: Controller) -> Self:
        return dataclasses.replace(self, controller=controller)

    def export_graph(self, model: Model) -> Graph:
        return robot_graph(model, self.source, self.controller)
