"""Returns, lengths, falls and successes: what any env's episodes can be scored by."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, pstdev
from typing import Any

from magail.envs.teams.roster import Roster
from magail.evaluation.trajectory import Episode, Trajectory, of_all_agents

Scores = dict[str, Any]  # as `eval --json` prints them: numbers, and tables of numbers by name

MEAN_SIGNALS = {"x_velocity": "speed_mean", "speed": "speed_mean", "goal_reward": "goal_reward"}
LISTED_AGENTS = 32  # with more, only the teams' returns are given


def summary(trajectories: Sequence[Trajectory]) -> Scores:
    """The means over episodes, and those of the `MEAN_SIGNALS` over steps."""
    returns = [one.total_reward for one in trajectories]
    scores: Scores = {
        "episodes": len(trajectories),
        "return_mean": fmean(returns),
        "return_std": _standard_deviation(returns),
        "length_mean": fmean(one.steps for one in trajectories),
        "fall_rate": fmean(one.fell for one in trajectories),
    }
    reported = _signals(trajectories, "success")
    if reported:
        scores["success_rate"] = fmean(one.succeeded for one in trajectories)
        scores["final_success_rate"] = sum(steps[-1] for steps in reported) / len(trajectories)
    for signal, name in MEAN_SIGNALS.items():
        values = [value for steps in _signals(trajectories, signal) for value in steps]
        if values:
            scores[name] = fmean(values)
    return scores


def _signals(trajectories: Sequence[Trajectory], name: str) -> list[list[float]]:
    return [one.signals[name].tolist() for one in trajectories if name in one.signals]


def _standard_deviation(values: list[float]) -> float:
    return pstdev(values) if all(map(math.isfinite, values)) else math.nan


def mean_return(trajectories: Iterable[Trajectory]) -> float:
    """The mean of their total rewards."""
    return fmean(one.total_reward for one in trajectories)


def team_summary(episodes: Sequence[Episode], roster: Roster) -> Scores:
    """`summary` of all agents' trajectories, so its figures are those of one agent."""
    scores = summary(of_all_agents(episodes))
    means = [mean_return(episode.values()) for episode in episodes]
    scores["episodes"] = len(episodes)
    scores["return_std"] = _standard_deviation(means)
    totals = [mean * len(episode) for mean, episode in zip(means, episodes, strict=True)]
    scores["return_total"] = fmean(totals)

    by_agent = defaultdict(list)
    by_team = defaultdict(list)
    for episode in episodes:
        for agent, trajectory in episode.items():
            by_agent[agent].append(trajectory)
            by_team[roster[trajectory.team].name].append(trajectory)
    scores["return_by_team"] = {name: mean_return(own) for name, own in by_team.items()}
    if len(by_agent) <= LISTED_AGENTS:
        scores["return_by_agent"] = {name: mean_return(own) for name, own in by_agent.items()}
    return scores


def normalised_score(earned: float, at_random: float, expert: float) -> float:
    """A return on the scale where random actions score 0 and the expert 1."""
    return (earned - at_random) / (expert - at_random)
