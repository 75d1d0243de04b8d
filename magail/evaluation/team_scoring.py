"""`eval` and `collect` for several agents."""

from collections.abc import Sequence
from typing import Any

from magail.config.run import RunConfig
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.crowds import crowd_summary, play_scene
from magail.evaluation.teams import Acting, play_teams, random_team_return, team_summary
from magail.experts.load import as_sources
from magail.experts.teams import TeamExpert, load_teams
from magail.policy import Model


def with_team_data(
    source: Any, model: Model | None, expert: Any, skip_bad: bool = False, clip_fps: float = 0.0
) -> tuple[TeamSource, TeamExpert | None]:
    """The env and the data of `expert`, whose tracks take the place of a crowd's own scene.

    They have the frame rate of the model's own, unless `clip_fps` is given.
    """
    if not (sources := as_sources(expert)):
        return source, None
    fps = clip_fps or (model.saved["config"].get("clip_fps", 0.0) if model else 0.0)
    return load_teams(sources, source, RunConfig(skip_bad=skip_bad, clip_fps=fps))


def score_teams(
    source: TeamSource, policy: Acting, seeds: Sequence[int], expert_return: float | None
) -> dict[str, Any]:
    """A crowd plays its whole scene once, whatever the `seeds`."""
    if isinstance(source, CrowdSource):
        return crowd_summary(play_scene(source, policy))
    result = team_summary(source, play_teams(source, policy, seeds))
    if expert_return is not None and expert_return != (floor := random_team_return(source)):
        result["expert_return"] = expert_return
        result["score"] = (result["return_mean"] - floor) / (expert_return - floor)
    return result
