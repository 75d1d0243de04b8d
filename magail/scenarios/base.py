"""The contract between the application and each kind of env."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from magail.algo.learner import Learner, Metrics, StateDict
from magail.algo.threads import WorkerPair
from magail.base.errors import InputError
from magail.base.options import flag
from magail.base.text import Keyed
from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.formats.agents import TeamDemonstrations
from magail.config.run import TEAM_OPTIONS, Config, RunConfig
from magail.deployment.controllers import Controller
from magail.deployment.graph import Graph
from magail.diagnosis.findings import Finding
from magail.diagnosis.measurements import Measurements, TeamMeasurements
from magail.envs.protocol import BatchedEnv, EnvSpec, TeamBatch
from magail.envs.source import EnvSource
from magail.evaluation.foreign import ForeignPolicy
from magail.evaluation.metrics.endings import ExpertEndings
from magail.evaluation.metrics.returns import Scores
from magail.evaluation.trajectory import Episode
from magail.experts.load import ExpertData, ExpertSet, as_sources
from magail.experts.teams import TeamExpert
from magail.policy import Model, Policy, TeamPolicy
from magail.viewer.video import Video

AnyPolicy = Policy | TeamPolicy | ForeignPolicy

COMPARED_ROWS = 4000  # of the expert's states, in `compared_states`

# The options that only some scenarios have, and what the others say to one that is set.
SPECIAL_OPTIONS = {
    **{key: f"{flag(key)} is for an env with several agents, not {{env}}." for key in TEAM_OPTIONS},
    "observe": "--observe links is for the Character envs, not {env}. Leave it out.",
    "standing_ends": "--standing-ends is for --env Robot, not {env}. Leave it out.",
    "control_rate": "--control-rate is for --env Robot: {env} has its own. Leave it out.",
}

# The scores that a run logs under `Eval/`, and their names there.
LOGGED = {
    "return_mean": "return",
    "length_mean": "length",
    "speed_mean": "speed",
    "fall_rate": "fall_rate",
    "success_rate": "success_rate",
    "goal_reward": "goal_reward",
    "link_error": "link_error",
    "speed_error": "speed_error",
    "turn_error": "turn_error",
    "command_score": "command_score",
    "close_rate": "close_rate",
    "arrival_rate": "arrival_rate",
    "displacement_error": "displacement_error",
}


def logged(scores: Scores) -> Metrics:
    """Those of the `scores` that a run logs, by their tags."""
    return {f"Eval/{name}": scores[key] for key, name in LOGGED.items() if key in scores}


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """What a run is to learn, and from what."""

    config: Config
    method: type[Learner]
    expert: list[Any]  # paths, or data in memory
    resumes: bool = False
    recorded: Sequence[dict[str, str]] = ()  # the data files of the run that is resumed

    @property
    def takes_actions(self) -> bool:
        """Whether the expert's actions are of use, where the data has them."""
        clones = self.config.ppo.rehearse > 0 and "rehearse" in self.method.options
        wanted = self.method.takes_actions or clones
        return wanted and self.config.run.expert_actions != "ignore"


@dataclass(frozen=True, kw_only=True)
class Process:
    """What one process of a run has to train with."""

    config: Config  # with its share of the envs and batches
    threads: int  # for physics
    workers: WorkerPair  # for updates
    seed: int  # its own
    episode_seed: int  # its own too, and new each time that the run is resumed


@dataclass(frozen=True, kw_only=True)
class ExpertFiles:
    """The data that a trained policy is played with, and how to read it. See `magail.evaluate`."""

    expert: object = None
    mapping: Path | str | None = None
    skip_bad: bool = False
    clip_fps: float = 0.0
    clip: str | None = None

    @property
    def sources(self) -> list[Any]:
        """The paths, or the data in memory."""
        return as_sources(self.expert)

    def options(self, base: RunConfig | None = None) -> RunConfig:
        """The options to read them with, laid over those of `base`."""
        return dataclasses.replace(
            base or RunConfig(),
            mapping=str(self.mapping or ""),
            skip_bad=self.skip_bad,
            clip_fps=self.clip_fps,
        )


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """What `Scenario.evaluate` is asked for."""

    seeds: range  # one for each episode
    threads: int = 0  # 0 uses every core
    expert_return: float | None = None  # the return that scores 1, in place of the expert's own
    robustness: Mapping[str, list[float]] = field(default_factory=dict)  # amounts, by change


class States(NamedTuple):
    """Samples [rows, columns] of the states that the policy and the expert visit."""

    names: list[str]
    policy: Tensor
    expert: Tensor


@dataclass(frozen=True)
class Scenario(abc.ABC):
    """An env with its data, and all that the application does differently by the kind of env.

    It never changes: a method that reads data or alters the env returns another scenario.

    Attributes:
        source: Makes the env.
        model: The file that the policy came from, where one is played.
        expert: The data as it was given, which a policy is measured against.
        learned: What a single learner trains on, which may have more copies of the clips.
        notes: What a run's user should know about how the env and the data were read.
    """

    source: EnvSource
    model: Model | None = None
    expert: ExpertData | TeamExpert | None = None
    learned: ExpertSet | None = None
    notes: tuple[str, ...] = ()

    selects_by_reward: ClassVar[bool] = True  # whether the best return marks the best policy
    trains_in_rounds: ClassVar[bool] = True  # whether `train_gen` and `train_disc` work

    @property
    def specs(self) -> Sequence[EnvSpec]:
        """The sizes of the env for each policy."""
        return [self.source.spec]

    @property
    def may_end_well(self) -> bool:
        """Whether a termination may be a success, which the policy's actions can put off."""
        return not self.source.spec.settable  # those envs terminate only on a fall

    # Options

    @property
    def special_options(self) -> frozenset[str]:
        """Which of the `SPECIAL_OPTIONS` it has."""
        return frozenset()

    @property
    def has_preset(self) -> bool:
        """Whether settings have been found for it, by which MAGAIL is its default method."""
        return True

    def check(self, config: Config, method: type[Learner]) -> None:
        """Raise InputError if these options or this method cannot be used here."""
        values = config.flat()
        defaults = Config.of({}).flat()
        for key, refusal in SPECIAL_OPTIONS.items():
            if key not in self.special_options and values[key] != defaults[key]:
                raise InputError(refusal.format(env=self.source.name))

    def fitted_defaults(self, defaults: Keyed) -> Keyed:
        """Those of a preset's values that this env needs otherwise."""
        return {}

    def configured(self, run: RunConfig) -> Self:
        """With the env as the checked options arrange it."""
        return self

    def restored(self, saved: StateDict) -> Self:
        """With what a model or a checkpoint holds of the env. It is the reverse of `stored`."""
        return self

    def narrowed(self, width: int) -> Self:
        """With only that many leading observation columns as the state, where it has a choice."""
        return dataclasses.replace(self, source=self.source.narrowed(width))

    def noting(self, *notes: str) -> Self:
        """With more `notes`."""
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    # The expert

    @abc.abstractmethod
    def load_expert(self, plan: RunPlan, reserved_bytes: float) -> Self:
        """With the data of a run, and the env as that makes it.

        Args:
            reserved_bytes: The memory that the rest of the run will take.
        """

    @property
    @abc.abstractmethod
    def expert_sets(self) -> Sequence[ExpertSet]:
        """The expert's data for each policy, or nothing if there is no expert."""

    @abc.abstractmethod
    def check_expert(self, endings: bool) -> list[Finding]:
        """Whatever in the expert's data the env could not have produced.

        Args:
            endings: Whether to report demonstrations that all terminate, too.
        """

    @abc.abstractmethod
    def inspect(self, path: Path | str, files: ExpertFiles) -> Scores:
        """What a file holds, and whether it fits the env, when it is read as `files` are."""

    # Training

    @abc.abstractmethod
    def make_learner(
        self, method: type[Learner], process: Process
    ) -> tuple[Learner, BatchedEnv | TeamBatch | None]:
        """The connected learner, and its env if it uses one. The caller attaches that."""

    @abc.abstractmethod
    def policy_of(self, network: torch.nn.Module) -> Policy | TeamPolicy:
        """A learner's `policy`, or a copy of that, as a function of the env's observations."""

    @abc.abstractmethod
    def measurements(self, learner: Learner, physics: str) -> Measurements | TeamMeasurements:
        """What the diagnosis measures of a run."""

    def description(self) -> StateDict:
        """What identifies the env and the data in a model file."""
        return {
            "env_id": self.source.name,
            "ground_links": None,
            "body": None,
            "data": self.expert.files if self.expert else [],
            "expert_return": self.expert and self.expert.return_mean,
            "expert_return_by_team": None,
            "expert_endings": [
                dataclasses.asdict(ExpertEndings.of(data)) for data in self.expert_sets
            ],
        }

    def stored(self) -> StateDict:
        """What else a model file needs to make the env again."""
        return {}

    # Validation during a run

    @property
    def has_independent_episodes(self) -> bool:
        """Whether a validation episode depends on its seed alone.

        If so, ranks can share the episodes, and more can be added to confirm a result.
        """
        return False

    def play_to_validate(
        self, policy: Policy | TeamPolicy, seeds: range, threads: int
    ) -> list[Episode]:
        """The episodes that `measure` takes."""
        return self.play(policy, seeds, threads)

    @abc.abstractmethod
    def measure(self, episodes: Sequence[Episode], by_reward: bool) -> Metrics:
        """The `Eval/` metrics by which a model is selected.

        Args:
            by_reward: Whether the env's rewards may tell a fall from an arrival.
        """

    def score_ranges(self, episodes: int) -> dict[str, tuple[float, float]]:
        """The returns that score 0 and 1, by the tags of `measure`, where the expert's is known.

        Args:
            episodes: How many of random actions may be played for it.
        """
        return {}

    def stress(
        self, learner: Learner, run: RunConfig, fall_rate: float, seeds: list[int], threads: int
    ) -> Iterator[Metrics]:
        """Play the stress episodes, if it has any, and yield the result so far after each round.

        Args:
            fall_rate: In the ordinary episodes.
            seeds: This process's, one for each round that there may be.
        """
        return iter(())

    # A trained policy

    @abc.abstractmethod
    def for_policy(self, policy: Policy | TeamPolicy, name: str) -> Self:
        """With the env as that policy knew it. One that does not fit is refused under `name`."""

    def with_clips(self, files: ExpertFiles) -> Self:
        """With the clips that a tracking `model` is to follow."""
        if self.model and files.clip:
            raise InputError(
                f"--clip is for a policy that tracks clips, and {self.model.path} does not."
            )
        return self

    @abc.abstractmethod
    def with_expert(self, files: ExpertFiles, packaged: bool = False) -> Self:
        """With the data that a policy is compared with.

        Args:
            packaged: Whether to look for the `model`'s data among that which ships, too.
        """

    @property
    def takes_expert(self) -> bool:
        """Whether `with_expert` has any effect."""
        return True

    @property
    def plays_from_expert(self) -> bool:
        """Whether the expert's data changes how episodes go, and not only how they are scored."""
        return False

    @property
    def may_report_success(self) -> bool:
        """Whether its scores can have a `success_rate`."""
        return True

    @abc.abstractmethod
    def play(self, policy: AnyPolicy, seeds: Sequence[int], threads: int = 0) -> list[Episode]:
        """One episode in the plain env for each seed. `threads` changes no result."""

    @abc.abstractmethod
    def evaluate(self, policy: AnyPolicy, scoring: Scoring) -> Scores:
        """What `eval` reports."""

    @abc.abstractmethod
    def as_demonstrations(
        self, episodes: Sequence[Episode], full_observation: bool
    ) -> Demonstrations | TeamDemonstrations:
        """Episodes of `play` as an expert's data: of the states, or of the whole observations."""

    @abc.abstractmethod
    def compared_states(self, policy: AnyPolicy) -> States | None:
        """The states of the first policy beside its expert's, unless there are none to compare."""

    @abc.abstractmethod
    def render(self, policy: Policy | TeamPolicy, seed: int, video: Video) -> None:
        """Film the policy at its true speed."""

    @abc.abstractmethod
    def view(self, policy: Policy | TeamPolicy, seed: int) -> None:
        """Show episode after episode in a window, until that is closed."""

    def for_controller(self, controller: Controller) -> Self:
        """With `export_graph` giving what that controller of a robot reads."""
        raise InputError(
            f"--controller and --anchor are for a Robot's policy, not one of {self.source.name}. "
            "Leave them out."
        )

    @abc.abstractmethod
    def export_graph(self, model: Model) -> Graph:
        """The model's policy as it is deployed."""

    # What the scenarios share

    @property
    def saved(self) -> StateDict:
        """The content of the `model`, or nothing."""
        return self.model.saved if self.model else {}

    def expert_endings(self) -> list[ExpertEndings]:
        """Those of each policy's expert: by the data, or else as the `model` remembers them."""
        endings = [ExpertEndings.of(data) for data in self.expert_sets]
        return endings or ExpertEndings.stored_in(self.saved)

    def expert_return(self, given: float | None) -> float | None:
        """The return that scores 1: as given, or the expert's, or that of the `model`'s data."""
        if given is not None:
            return given
        if self.expert and self.expert.return_mean is not None:
            return self.expert.return_mean
        return self.saved.get("expert_return")
