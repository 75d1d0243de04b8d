"""`eval` and `collect` for several agents."""

from collections.abc import Mapping, Sequence
from typing import Any

from magail.config.run import RunConfig
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.crowds import crowd_summary, play_scene
from magail.evaluation.endings import ExpertEndings
from magail.evaluation.teams import RANDOM_EPISODES, Acting, play_teams, team_summary
from magail.experts.load import as_sources
from magail.experts.teams import TeamExpert, load_crowd, load_teams
from magail.policy import Model


def with_team_data(
    source: Any, model: Model | None, expert: Any, skip_bad: bool = False, clip_fps: float = 0.0
) -> tuple[TeamSource, TeamExpert | None]:
    """The env and the data of `expert`, whose tracks take the place of a crowd's own scene.

    Without `clip_fps`, only the files that the model was trained on have the rate of its training.
    """
    sources = as_sources(expert)
    if not sources:
        return source, None
    run = RunConfig(skip_bad=skip_bad, clip_fps=clip_fps)
    if model is None or clip_fps or not isinstance(source, CrowdSource):
        return load_teams(sources, source, run)
    config = model.saved["config"]
    if source.scale != config.get("env_kwargs", {}).get("scale", 1.0):
        source = CrowdSource(source.kwargs)  # without the model's scene, which has another scale
    trained_on = model.saved.get("data", ())
    return load_crowd(sources, source, run, False, trained_on, config.get("clip_fps", 0.0))


def score_teams(
    source: TeamSource,
    policy: Acting,
    seeds: Sequence[int],
    expert_return: float | None,
    expert_return_by_team: Mapping[str, float] | None = None,
    endings: Sequence[ExpertEndings] = (),
) -> dict[str, Any]:
    """What `eval` reports. A crowd plays its whole scene once, whatever the `seeds`.

    The expert's returns are those of one agent. Several teams each get a score of their own, as
    the mean over rivals says little about any of them.
    """
    if isinstance(source, CrowdSource):
        return crowd_summary(play_scene(source, policy))
    result = team_summary(source, play_teams(source, policy, seeds), endings)
    if expert_return is None:
        return result
    at_random = team_summary(source, play_teams(source, None, range(RANDOM_EPISODES)))
    floor = at_random["return_mean"]
    if expert_return != floor:
        result["expert_return"] = expert_return
        result["score"] = (result["return_mean"] - floor) / (expert_return - floor)
    scores = {}
    for team, best in (expert_return_by_team or {}).items():
        floor = at_random["return_by_team"].get(team, best)
        if team in result["return_by_team"] and best != floor:
            scores[team] = (result["return_by_team"][team] - floor) / (best - floor)
    if scores and len(source.roster) > 1:
        result["expert_return_by_team"] = dict(expert_return_by_team or {})
        result["score_by_team"] = scores
    return result
