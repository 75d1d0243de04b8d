"""Several agents in a PettingZoo env, with a policy for each team."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import ClassVar, Self, cast

import torch
from gymnasium import spaces

from magail.algo import distributed
from magail.algo.learner import Inputs, Learner, Metrics, Resources, StateDict
from magail.algo.magail import MAGAIL
from magail.algo.multi_agent.learner import Teams
from magail.algo.multi_agent.symmetry import symmetries
from magail.algo.rollouts import RolloutLearner
from magail.base.errors import InputError
from magail.base.options import flag
from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.demos.symmetric import SymmetricDemonstrations
from magail.buffers.formats.agents import TeamDemonstrations
from magail.buffers.formats.detect import Source
from magail.config.run import TEAM_OPTIONS, Config, RunConfig
from magail.deployment.graph import Graph
from magail.deployment.teams import teams_graph
from magail.diagnosis.check_data import check_by_play, check_endings
from magail.diagnosis.findings import Finding
from magail.diagnosis.measurements import Measurements, TeamMeasurements
from magail.envs.columns import column_names
from magail.envs.gym.masks import legal_actions
from magail.envs.protocol import EnvSpec, TeamBatch
from magail.envs.teams.roster import Team
from magail.envs.teams.source import TeamSource
from magail.evaluation.foreign import ForeignPolicy
from magail.evaluation.metrics.endings import with_arrival
from magail.evaluation.metrics.imitation import EXPERT_SAMPLES, feature_distance
from magail.evaluation.metrics.returns import Scores, normalised_score, team_summary
from magail.evaluation.rollout.teams import play_teams
from magail.evaluation.trajectory import Episode, as_team_demonstrations, team_transitions
from magail.experts.teams import TeamExpert, load_teams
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
from magail.viewer.teams import record_teams, view_teams
from magail.viewer.video import Video

# Options that need one agent's env, with the values at which they are off.
UNAVAILABLE = {
    "history": 1,
    "gru": 0,
    "hold_actions": 1,
    "episode_steps": 0,
    "reward": "",
    "body": "",
    "mirror": False,
    "push_speed": 0,
    "start_noise": 0,
}
RANDOM_EPISODES = 50  # whose mean return scores 0
CHECKED_EPISODES = 10  # of random play, that the expert's data is held against
COMPARED_EPISODES = 30  # of the policy, in `compared_states`
NAMED_AGENTS = 8  # of a team, in its note


@dataclass(frozen=True)
class TeamScenario(Scenario):
    """The scenario of several agents. Its returns are those of one agent, on average."""

    source: TeamSource
    expert: TeamExpert | None = None

    trains_in_rounds: ClassVar[bool] = False

    # Options

    @property
    def special_options(self) -> frozenset[str]:
        return frozenset(TEAM_OPTIONS)

    def check(self, config: Config, method: type[Learner]) -> None:
        run = config.run
        values = config.flat()
        for key, off in UNAVAILABLE.items():
            if values[key] != off:
                raise InputError(f"{flag(key)} cannot be used with several agents. Leave it out.")
        if run.physics == "warp" or distributed.world_size() > 1:
            raise InputError("An env with several agents runs in one process, without Warp.")
        steps_env_itself = method.uses_env and not issubclass(method, RolloutLearner)
        if steps_env_itself or method.expert_kind in ("parts", "reference"):
            raise InputError(
                f"--algo {run.algo} cannot train teams. Use magail, gail, airl, dac, bc or ppo."
            )
        self._check_central(config, method)
        super().check(config, method)

    def _check_central(self, config: Config, method: type[Learner]) -> None:
        values = config.flat()
        for key in ("central_disc", "central_critic"):
            if values[key] and not self.source.has_joint_state(config.run.max_agents):
                raise InputError(
                    f"{flag(key)} needs a joint state, and so an env that lists its "
                    "possible_agents, and room for them all. Leave it out."
                )
        plain = issubclass(method, MAGAIL) and method.make_actor is Learner.make_actor
        unsuited = not plain or method.acts_on_expert_states or config.disc.absorbing
        if config.run.central_disc and unsuited:
            raise InputError("--central-disc is for magail, gail and amp, without --absorbing.")

    def configured(self, run: RunConfig) -> Self:
        source = self.source.arranged(run.teams, run.share_policy, run.central_critic)
        return dataclasses.replace(self, source=source)

    # The expert

    def load_expert(self, plan: RunPlan, reserved_bytes: float) -> Self:
        scenario = self.noting(*self.source.notes)
        if self._needs_expert(plan):
            source, expert = self._read(plan.expert, plan.config.run, plan)
            if plan.config.run.symmetries:
                expert = _with_symmetries(expert, source.roster)
            scenario = dataclasses.replace(scenario, source=source, expert=expert)
            scenario = scenario.noting(*expert.notes)
        if len(self.source.roster) > 1:
            for team in self.source.roster:
                agents = ", ".join(team.agents[:NAMED_AGENTS])
                scenario = scenario.noting(f"the team {team.name} is {agents}.")
        return scenario

    def _read(
        self, sources: list[Source], run: RunConfig, plan: RunPlan | None = None
    ) -> tuple[TeamSource, TeamExpert]:
        """The env and the data. With a `plan`, as its method and a resumed run need them."""
        if plan is None:
            return load_teams(sources, self.source, run)
        return load_teams(
            sources, self.source, run, plan.method.needs_actions, plan.recorded, plan.takes_actions
        )

    def _needs_expert(self, plan: RunPlan) -> bool:
        return plan.method.expert_kind != "none" or bool(plan.expert)

    @property
    def specs(self) -> Sequence[EnvSpec]:
        return [team.spec for team in self.source.roster]

    @property
    def expert_sets(self) -> Sequence[Demonstrations]:
        return self.expert.data if self.expert else []

    def check_expert(self, endings: bool) -> list[Finding]:
        if self.expert is None:
            return []
        played = play_teams(self.source, None, range(CHECKED_EPISODES))
        boxes = self._observation_boxes()
        findings = []
        for index, team in enumerate(self.source.roster):
            demos = self.expert.data[index]
            own = check_endings(demos.terminating_share) if endings else []
            steps = team_transitions(played, index)
            if steps and index in boxes:
                own += check_by_play(self.source.of_team(index), demos, steps, boxes[index])
            for finding in own:
                evidence = f"Team {team.name}: {finding.evidence}"
                findings.append(dataclasses.replace(finding, evidence=evidence))
        return findings

    def _observation_boxes(self) -> dict[int, spaces.Box]:
        """The flat observation space of each team that the env lists, or begins with."""
        with self.source.opened() as env:
            agents = getattr(env, "possible_agents", None)
            if not agents:
                env.reset(seed=0)
                agents = env.agents
            boxes = {}
            for agent in agents:
                box = spaces.flatten_space(env.observation_space(agent))
                boxes[self.source.team_of(env, agent)] = cast(spaces.Box, box)
        return boxes

    def inspect(self, path: Path | str, files: ExpertFiles) -> Scores:
        """The data is read for its env, so its figures are those after any repair."""
        source, expert = self._read([path], files.options())
        by_team = {team.name: own for team, own in zip(source.roster, expert.data, strict=True)}
        result: Scores = {
            "kind": "tracks of several agents",
            "tracks": {name: len(demos.lengths) for name, demos in by_team.items()},
            "transitions": {name: len(demos) for name, demos in by_team.items()},
        }
        if expert.return_mean is not None:
            result["return_mean"] = expert.return_mean
        loaded = dataclasses.replace(self, source=source, expert=expert)
        warnings = [str(finding) for finding in loaded.check_expert(endings=False)]
        return result | {"fits": True, "warnings": warnings, "notes": list(expert.notes)}

    # Training

    def make_learner(
        self, method: type[Learner], process: Process
    ) -> tuple[Teams, TeamBatch | None]:
        config = process.config
        run = config.run
        roster = self.source.roster
        inputs = [
            Inputs(demos, team.spec, config.ppo, run.device, config.disc, None)
            for demos, team in zip(self._data_by_team, roster, strict=True)
        ]
        batch = None
        if method.uses_env:
            device = torch.device(run.device)
            batch = self.source.batch(config.ppo.num_envs, run.max_agents, process.seed, device)
        joint = self.expert.joint if self.expert else None
        learner = Teams(method, [team.name for team in roster], inputs, batch, joint)
        learner.connect(
            Resources(expert=None, env=None, make_env=self.source.parallel, workers=process.workers)
        )
        return learner, batch

    @property
    def _data_by_team(self) -> Sequence[Demonstrations | None]:
        return self.expert_sets or [None for _ in self.source.roster]

    def policy_of(self, network: torch.nn.Module) -> TeamPolicy:
        return TeamPolicy(cast(torch.nn.ModuleList, network), self.source.roster)

    def measurements(self, learner: Learner, physics: str) -> TeamMeasurements:
        by_team = {}
        for index, team in enumerate(self.source.roster):
            source = self.source.of_team(index)
            data = self._data_by_team[index]
            by_team[team.name] = Measurements(learner.members[index], source, data, "exact")
        return TeamMeasurements(by_team)

    def description(self) -> StateDict:
        by_team = self.expert.return_by_team if self.expert else None
        return super().description() | {"expert_return_by_team": by_team}

    def stored(self) -> StateDict:
        return self.source.stored()

    def measure(self, episodes: Sequence[Episode], by_reward: bool) -> Metrics:
        scores = self._summary(episodes, by_reward)
        metrics = logged(scores)
        if len(self.source.roster) > 1:
            for name, earned in scores["return_by_team"].items():
                metrics[f"Team/{name}/Eval/return"] = earned
        distances = []
        for index, demos in enumerate(self.expert_sets):
            steps = team_transitions(episodes, index)
            if steps:
                distances.append(
                    feature_distance(steps.state, demos.typical_states(EXPERT_SAMPLES))
                )
        if distances:
            metrics["Eval/distance"] = fmean(distances)
        return metrics

    def score_ranges(self, episodes: int) -> dict[str, tuple[float, float]]:
        """With several teams, each has its own, as the mean over rivals says little."""
        if self.expert is None or self.expert.return_mean is None:
            return {}
        at_random = self._at_random(episodes)
        if len(self.source.roster) == 1:
            return {"Eval/return": (at_random["return_mean"], self.expert.return_mean)}
        floors = at_random["return_by_team"]
        return {
            f"Team/{team}/Eval/return": (floors[team], best)
            for team, best in self.expert.return_by_team.items()
            if team in floors
        }

    def _at_random(self, episodes: int) -> Scores:
        return team_summary(play_teams(self.source, None, range(episodes)), self.source.roster)

    def _summary(self, episodes: Sequence[Episode], by_reward: bool = True) -> Scores:
        endings = self.expert_endings()
        judged = [
            {agent: with_arrival(own, endings, by_reward) for agent, own in episode.items()}
            for episode in episodes
        ]
        return team_summary(judged, self.source.roster)

    # A trained policy

    def for_policy(self, policy: Policy | TeamPolicy, name: str) -> Self:
        if not isinstance(policy, TeamPolicy):
            raise InputError(
                f"{name} is for one agent, and {self.source.name} is not. Use it in its own env."
            )
        return dataclasses.replace(self, source=self.source.played_by(policy.roster))

    def with_expert(self, files: ExpertFiles, packaged: bool = False) -> Self:
        if not files.sources:
            return self
        source, expert = self._read(files.sources, files.options())
        return dataclasses.replace(self, source=source, expert=expert)

    def play(self, policy: AnyPolicy, seeds: Sequence[int], threads: int = 0) -> list[Episode]:
        assert isinstance(policy, TeamPolicy | ForeignPolicy)
        return play_teams(self.source, policy, seeds)

    def evaluate(self, policy: AnyPolicy, scoring: Scoring) -> Scores:
        scores = self._scores(policy, scoring)
        if self.expert and self.expert.notes:
            scores["notes"] = list(self.expert.notes)
        return scores

    def _scores(self, policy: AnyPolicy, scoring: Scoring) -> Scores:
        scores = self._summary(self.play(policy, scoring.seeds))
        best = self.expert_return(scoring.expert_return)
        if best is None:
            return scores
        at_random = self._at_random(RANDOM_EPISODES)
        if best != at_random["return_mean"]:
            scores["expert_return"] = best
            scores["score"] = normalised_score(
                scores["return_mean"], at_random["return_mean"], best
            )
        if len(self.source.roster) > 1:
            scores |= self._scores_by_team(scores["return_by_team"], at_random["return_by_team"])
        return scores

    def _scores_by_team(self, earned: dict[str, float], at_random: dict[str, float]) -> Scores:
        """The mean over rivals says little about any of them."""
        experts = self.saved.get("expert_return_by_team") or {}
        if self.expert:
            experts = self.expert.return_by_team
        scores = {}
        for team, best in experts.items():
            if team in earned and team in at_random and best != at_random[team]:
                scores[team] = normalised_score(earned[team], at_random[team], best)
        if not scores:
            return {}
        return {"expert_return_by_team": dict(experts), "score_by_team": scores}

    def as_demonstrations(
        self, episodes: Sequence[Episode], full_observation: bool
    ) -> TeamDemonstrations:
        return as_team_demonstrations(episodes, self.source.roster, self.source.name)

    def compared_states(self, policy: AnyPolicy) -> States | None:
        if self.expert is None:
            return None
        played = self.play_to_validate(cast(TeamPolicy, policy), range(COMPARED_EPISODES), 0)
        steps = team_transitions(played, 0)
        if steps is None:
            return None
        names = [f"{self.source.roster[0].name}: {name}" for name in column_names(self.source)]
        return States(names, steps.state, self.expert.data[0].typical_states(COMPARED_ROWS))

    def render(self, policy: Policy | TeamPolicy, seed: int, video: Video) -> None:
        record_teams(self.source, cast(TeamPolicy, policy), seed, video)

    def view(self, policy: Policy | TeamPolicy, seed: int) -> None:
        view_teams(self.source, cast(TeamPolicy, policy), seed)

    def export_graph(self, model: Model) -> Graph:
        played = self.play_to_validate(model.policy, range(1), 0)
        return teams_graph(model, self.source, played, self._teams_with_masks())

    def _teams_with_masks(self) -> set[int]:
        """Those whose action masks come in the env's infos, and not in the observations."""
        with self.source.opened() as env:
            _, infos = env.reset(seed=0)
            teams = {agent: self.source.team_of(env, agent) for agent in env.agents}
        return {
            team
            for agent, team in teams.items()
            if legal_actions(self.source.roster[team].spec, None, infos.get(agent)) is not None
        }


def _with_symmetries(expert: TeamExpert, roster: Sequence[Team]) -> TeamExpert:
    """`--symmetries`, with a note on what it finds."""
    data = list(expert.data)
    notes = list(expert.notes)
    for index, (team, demos) in enumerate(zip(roster, expert.data, strict=True)):
        blocks, mirrors = symmetries(demos, team.spec)
        if not blocks:
            continue
        fields = {field.name for field in dataclasses.fields(demos)} - {"rig"}
        values = {name: value for name, value in vars(demos).items() if name in fields}
        data[index] = SymmetricDemonstrations(**values, blocks=blocks, mirrors=mirrors)
        found = "; ".join(f"{one.count} of {one.width} from column {one.start}" for one in blocks)
        if mirrors:
            found += f", and in these mirrors: {'; '.join(one.name for one in mirrors)}"
        notes.append(
            f"the team {team.name} acts alike in any order of these blocks of its observation: "
            f"{found}. Its data is varied so, unless you pass --no-symmetries."
        )
    return dataclasses.replace(expert, data=data, notes=tuple(notes))
