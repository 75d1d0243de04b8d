"""A crowd: one team of people, in an env that is made of their recorded tracks."""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from magail.algo.learner import Metrics, StateDict
from magail.base.errors import InputError
from magail.buffers.formats.detect import Source
from magail.config.run import RunConfig
from magail.diagnosis.findings import Finding
from magail.envs.teams.scene import Scene
from magail.envs.teams.source import CrowdSource
from magail.evaluation.foreign import ForeignPolicy
from magail.evaluation.metrics.crowd import crowd_distance, crowd_summary, played_positions
from magail.evaluation.metrics.returns import Scores
from magail.evaluation.rollout.teams import play_scene
from magail.evaluation.trajectory import Episode
from magail.experts.teams import TeamExpert, load_crowd
from magail.policy import Policy, TeamPolicy
from magail.scenarios.base import AnyPolicy, ExpertFiles, RunPlan, Scoring, logged
from magail.scenarios.team import TeamScenario
from magail.viewer.crowd import record_crowd
from magail.viewer.video import Video


@dataclass(frozen=True)
class CrowdScenario(TeamScenario):
    """It is scored by playing its whole scene once, whatever the seeds."""

    source: CrowdSource

    selects_by_reward: ClassVar[bool] = False  # that would choose a crowd that scatters

    @property
    def may_end_well(self) -> bool:
        """A person leaves when their track does, whatever the policy does."""
        return False

    def restored(self, saved: StateDict) -> Self:
        if "scene" not in saved:
            return self
        source = copy.copy(self.source)
        source.scene = Scene.from_dict(saved["scene"])
        return dataclasses.replace(self, source=source)

    def _read(
        self, sources: list[Source], run: RunConfig, plan: RunPlan | None = None
    ) -> tuple[CrowdSource, TeamExpert]:
        if plan is None:
            return load_crowd(sources, self.source, run)
        use_actions = plan.method.needs_actions or plan.method.takes_actions
        return load_crowd(sources, self.source, run, use_actions, plan.recorded)

    def _needs_expert(self, plan: RunPlan) -> bool:
        return True

    def check_expert(self, endings: bool) -> list[Finding]:
        """The expert's steps are the env's own."""
        return []

    def with_expert(self, files: ExpertFiles, packaged: bool = False) -> Self:
        """The tracks take the place of the model's own scene.

        Without `clip_fps`, only the files that the model was trained on have the rate of its run.
        """
        if self.model is None or files.clip_fps or not files.sources:
            return super().with_expert(files)
        config = self.saved["config"]
        source = self.source
        if source.scale != config.get("env_kwargs", {}).get("scale", 1.0):
            source = CrowdSource(source.kwargs)  # without the model's scene, at its other scale
        source, expert = load_crowd(
            files.sources,
            source,
            files.options(),
            earlier=self.saved.get("data", ()),
            earlier_fps=config.get("clip_fps", 0.0),
        )
        return dataclasses.replace(self, source=source, expert=expert)

    @property
    def plays_from_expert(self) -> bool:
        return True

    def _play_scene(self, policy: AnyPolicy) -> Episode:
        assert isinstance(policy, TeamPolicy | ForeignPolicy)
        return play_scene(self.source, policy)

    def play_to_validate(
        self, policy: Policy | TeamPolicy, seeds: range, threads: int
    ) -> list[Episode]:
        return [self._play_scene(policy)]

    def measure(self, episodes: Sequence[Episode], by_reward: bool) -> Metrics:
        scores = crowd_summary(self.source.required_scene(), episodes[0])
        return logged(scores) | {"Eval/distance": crowd_distance(scores)}

    def _scores(self, policy: AnyPolicy, scoring: Scoring) -> Scores:
        return crowd_summary(self.source.required_scene(), self._play_scene(policy))

    def render(self, policy: Policy | TeamPolicy, seed: int, video: Video) -> None:
        scene = self.source.required_scene()
        record_crowd(scene, played_positions(scene, self._play_scene(policy)), video)

    def view(self, policy: Policy | TeamPolicy, seed: int) -> None:
        raise InputError("A Crowd has no window. Use --video FILE instead.")

    def _teams_with_masks(self) -> set[int]:
        return set()
