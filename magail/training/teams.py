"""What a run does differently when its env has several agents."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from gymnasium import spaces

from magail.algo import distributed
from magail.algo.learner import Inputs, Learner, Metrics, mean_metrics
from magail.algo.magail import MAGAIL
from magail.algo.multi_agent.learner import Teams
from magail.algo.multi_agent.symmetry import symmetries
from magail.algo.ppo import PPO
from magail.base.errors import InputError
from magail.base.options import flag
from magail.buffers import Transitions
from magail.buffers.demos.symmetric import SymmetricDemonstrations
from magail.config.run import TEAM_OPTIONS, Config, RunConfig
from magail.diagnosis.check_data import check_by_play, check_endings
from magail.diagnosis.findings import Finding
from magail.diagnosis.measurements import Measurements
from magail.envs.source import EnvSource
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.crowds import crowd_distance, crowd_summary, play_scene
from magail.evaluation.endings import ExpertEndings
from magail.evaluation.metrics import SAMPLES, feature_distance
from magail.evaluation.teams import play_teams, team_steps, team_summary
from magail.experts.teams import TeamExpert
from magail.policy import TeamPolicy
from magail.training.judge import SELECTION_SEED, logged

# Options that need one agent's env, with the values at which they are off.
UNAVAILABLE: dict[str, Any] = {"history": 1, "gru": 0, "hold_actions": 1, "episode_steps": 0}
UNAVAILABLE |= {"reward": "", "body": "", "mirror": False, "push_speed": 0, "start_noise": 0}
CHECKED_EPISODES = 10


def check_team_options(config: Config, source: EnvSource, method: type[Learner]) -> None:
    run, values = config.run, config.flat()
    if not isinstance(source, TeamSource):
        usual = vars(RunConfig())
        for key in (key for key in TEAM_OPTIONS if values[key] != usual[key]):
            raise InputError(f"{flag(key)} is for an env with several agents, not {source.name}.")
        return
    for key in (key for key, off in UNAVAILABLE.items() if values[key] != off):
        raise InputError(f"{flag(key)} cannot be used with several agents. Leave it out.")
    if run.physics == "warp" or distributed.world_size() > 1:
        raise InputError("An env with several agents runs in one process, without Warp.")
    if method.expert_kind in ("parts", "reference") or (
        method.uses_env and not issubclass(method, PPO)
    ):
        raise InputError(
            f"--algo {run.algo} cannot train teams. Use magail, gail, airl, bc or ppo."
        )
    for key in ("central_disc", "central_critic"):
        if values[key] and not source.has_joint_state(run.max_agents):
            raise InputError(
                f"{flag(key)} needs a joint state, and so an env that lists its possible_agents, "
                "and room for them all. Leave it out."
            )
    plain = issubclass(method, MAGAIL) and method.make_actor is Learner.make_actor
    if run.central_disc and (not plain or method.acts_on_expert_states or config.disc.absorbing):
        raise InputError("--central-disc is for magail, gail and amp, without --absorbing.")


def with_symmetries(source: TeamSource, expert: TeamExpert) -> TeamExpert:
    """`--symmetries`, with a note on what it finds."""
    data, notes = list(expert.data), list(expert.notes)
    for index, (team, demos) in enumerate(zip(source.roster, expert.data, strict=True)):
        blocks, mirrors = symmetries(demos, team.spec)
        if not blocks:
            continue
        fields = {key: getattr(demos, key) for key in demos.__dataclass_fields__ if key != "rig"}
        data[index] = SymmetricDemonstrations(**fields, blocks=blocks, mirrors=mirrors)
        found = "; ".join(f"{one.count} of {one.width} from column {one.start}" for one in blocks)
        if mirrors:
            found += f", and in these mirrors: {'; '.join(one.name for one in mirrors)}"
        notes.append(
            f"the team {team.name} acts alike in any order of these blocks of its observation: "
            f"{found}. Its data is varied so, unless you pass --no-symmetries."
        )
    return dataclasses.replace(expert, data=data, notes=tuple(notes))


def build_teams(
    config: Config, source: TeamSource, method: type[Learner], expert: TeamExpert | None, seed: int
) -> Teams:
    run, roster, device = config.run, source.roster, torch.device(config.run.device)
    data: Sequence[Any] = expert.data if expert else [None] * len(roster)
    inputs = [
        Inputs(own, team.spec, config.ppo, run.device, config.disc, None)
        for own, team in zip(data, roster, strict=True)
    ]
    batch = (
        source.batch(config.ppo.num_envs, run.max_agents, seed, device) if method.uses_env else None
    )
    return Teams(method, [team.name for team in roster], inputs, batch, expert and expert.joint)


def check_teams(source: TeamSource, expert: TeamExpert, endings: bool) -> list[Finding]:
    """The check before training, for each team. A crowd's steps are the env's own."""
    if isinstance(source, CrowdSource):
        return []
    played, findings = play_teams(source, None, range(CHECKED_EPISODES)), []
    with source.opened() as env:
        listed = getattr(env, "possible_agents", None) or (env.reset(seed=0), env.agents)[1]
        boxes = {
            source.team_of(env, a): spaces.flatten_space(env.observation_space(a)) for a in listed
        }
    for index, (team, demos) in enumerate(zip(source.roster, expert.data, strict=True)):
        own = check_endings(demos.terminating_share) if endings else []
        if index in boxes and (steps := team_steps(played, index)):
            own += check_by_play(source.of_team(index), demos, Transitions(*steps), boxes[index])
        findings += [Finding(f.kind, f"Team {team.name}: {f.evidence}", f.remedy) for f in own]
    return findings


def judge_teams(
    source: TeamSource,
    policy: TeamPolicy,
    expert: TeamExpert | None,
    run: RunConfig,
    by_reward: bool,
) -> Metrics:
    """The evaluation during a run. A crowd plays its whole scene."""
    if isinstance(source, CrowdSource):
        scores = crowd_summary(play_scene(source, policy))
        return logged(scores) | {"Eval/distance": crowd_distance(scores)}
    played = play_teams(source, policy, range(SELECTION_SEED, SELECTION_SEED + run.eval_episodes))
    endings = [ExpertEndings.of(data) for data in expert.data] if expert else []
    scores = team_summary(source, played, endings, by_reward)
    metrics = logged(scores)
    for name, value in scores["return_by_team"].items() if len(source.roster) > 1 else ():
        metrics[f"Team/{name}/Eval/return"] = value
    if expert is not None:
        pairs = ((team_steps(played, index), demos) for index, demos in enumerate(expert.data))
        distances = (
            feature_distance(own[0], its.typical_states(SAMPLES)) for own, its in pairs if own
        )
        metrics["Eval/distance"] = fmean(distances)
    return metrics


@dataclass(frozen=True)
class TeamMeasurements:
    """`Measurements` of each team. The diagnosis reads their mean."""

    teams: dict[str, Measurements]

    @classmethod
    def of(cls, algo: Teams, source: TeamSource) -> "TeamMeasurements":
        each = enumerate(zip(algo.names, algo.members, algo.experts, strict=True))
        return cls(
            {name: Measurements(m, source.of_team(i), e, "exact") for i, (name, m, e) in each}
        )

    @property
    def ending_is_falling(self) -> bool:
        return all(team.ending_is_falling for team in self.teams.values())

    def measure(self, metrics: Metrics) -> Metrics:
        return mean_metrics([team.measure(metrics) for team in self.teams.values()])

    def largest_gaps(self) -> tuple[str, ...]:
        named = ((name, team.largest_gaps()) for name, team in self.teams.items())
        return tuple(f"{name}'s {gap}" for name, gaps in named for gap in gaps)
