"""Playing and scoring the policies of several agents in their plain `ParallelEnv`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import torch

from magail.algo.threads import torch_threads
from magail.base.errors import InputError, in_env
from magail.buffers.formats.agents import TeamDemonstrations
from magail.envs.gym.masks import MASK
from magail.envs.gym.spaces import action_row, env_action, flatten, success_of
from magail.envs.teams.parallel import living, observation_of
from magail.envs.teams.source import TeamSource, random_actions
from magail.evaluation.endings import ExpertEndings, mark_arrivals
from magail.evaluation.episodes import UNLIMITED_HORIZON, Episode
from magail.evaluation.metrics import summary
from magail.policy import TeamPolicy

TeamEpisode = dict[str, tuple[int, Episode]]  # by agent, with its team
Acting = Callable[[dict[Any, Any]], Mapping[Any, Any]]
RANDOM_EPISODES = 50
LISTED_AGENTS = 32  # with more, only the teams' returns are given


def steps_of(
    source: TeamSource, env: Any, policy: Acting | None, seed: int
) -> Iterator[TeamEpisode]:
    """Play one episode, pausing at each of its states. Without a `policy`, act at random."""
    getattr(policy, "reset", lambda: None)()
    with in_env(source.name):
        observations, infos = env.reset(seed=seed)
    agents, played = list(env.agents), TeamEpisode()
    under_way: dict[Any, tuple[Any, Episode]] = {}
    for step in range(UNLIMITED_HORIZON):
        yield played
        if not agents:
            return
        seen = {agent: observation_of(agent, observations, source.name) for agent in agents}
        for agent in (one for one in agents if one not in under_way):
            spec = source.roster[team := source.team_of(env, agent)].spec
            under_way[agent] = spec, (episode := Episode([flatten(spec.obs_parts, seen[agent])]))
            played[f"{agent} from step {step}" if str(agent) in played else str(agent)] = (
                team,
                episode,
            )
        actions: Mapping[Any, Any]
        if policy is None:
            specs = {agent: under_way[agent][0] for agent in agents}
            actions = random_actions(env, specs, observations, infos, None if step else seed)
        elif isinstance(policy, TeamPolicy):
            masks = {agent: (infos.get(agent) or {}).get(MASK) for agent in agents}
            actions = policy(seen, action_mask=masks)
        else:
            actions = policy(seen)
        if not isinstance(actions, Mapping) or any(agent not in actions for agent in agents):
            raise InputError("A team's policy must answer with a dict of each agent's action.")
        rows = {agent: action_row(under_way[agent][0], actions[agent]) for agent in agents}
        with in_env(source.name):
            observations, rewards, terminated, truncated, infos = env.step(
                {agent: env_action(under_way[agent][0], row) for agent, row in rows.items()}
            )
        staying = set(agents := living(env, terminated, truncated))
        for agent, row in rows.items():
            spec, episode = under_way[agent] if agent in staying else under_way.pop(agent)
            episode.obs.append(flatten(spec.obs_parts, observations.get(agent, seen[agent])))
            episode.actions.append(row)
            episode.rewards.append(float(np.asarray(rewards.get(agent, 0.0)).item()))
            episode.terminated = bool(terminated.get(agent))
            if (success := success_of(infos.get(agent) or {})) is not None:
                episode.infos.setdefault("success", []).append(success)


def play_teams(
    source: TeamSource, policy: Acting | None, seeds: Sequence[int]
) -> list[TeamEpisode]:
    with source.opened() as env, torch_threads(1), torch.no_grad():
        played = [list(steps_of(source, env, policy, seed))[-1] for seed in seeds]
    return played


def mean_return(episode: TeamEpisode) -> float:
    return fmean(sum(own.rewards) for _, own in episode.values())


def team_summary(
    source: TeamSource,
    played: list[TeamEpisode],
    endings: Sequence[ExpertEndings] = (),
    by_reward: bool = True,
) -> dict[str, Any]:
    """`summary` of all agents' episodes, so its figures are those of one agent.

    `endings` are those of each team's expert, and `by_reward` is as for `mark_arrivals`.
    """
    for episode in played:
        for team, own in episode.values():
            mark_arrivals([own], endings[team] if endings else None, by_reward)
    result = summary([own for episode in played for _, own in episode.values()])
    means = list(map(mean_return, played))
    result["episodes"] = len(played)
    result["return_std"] = pstdev(means) if np.isfinite(means).all() else float("nan")
    result["return_total"] = fmean(mean * len(one) for mean, one in zip(means, played, strict=True))
    by_agent: dict[str, list[float]] = {}
    by_team: dict[str, list[float]] = {}
    for agent, (team, own) in (entry for episode in played for entry in episode.items()):
        by_agent.setdefault(agent, []).append(sum(own.rewards))
        by_team.setdefault(source.roster[team].name, []).append(sum(own.rewards))
    result["return_by_team"] = {name: fmean(values) for name, values in by_team.items()}
    if len(by_agent) <= LISTED_AGENTS:
        result["return_by_agent"] = {name: fmean(values) for name, values in by_agent.items()}
    return result


def team_steps(played: list[TeamEpisode], team: int) -> tuple[torch.Tensor, torch.Tensor] | None:
    """One team's states and next states, unless none of it appeared."""
    rows = [np.stack(own.obs) for episode in played for i, own in episode.values() if i == team]
    if not rows:
        return None
    before, after = ([one[cut] for one in rows] for cut in (slice(-1), slice(1, None)))
    return torch.from_numpy(np.concatenate(before)), torch.from_numpy(np.concatenate(after))


def as_team_demonstrations(source: TeamSource, played: list[TeamEpisode]) -> TeamDemonstrations:
    def arrays(team: int, own: Episode) -> dict[str, np.ndarray]:
        last = np.arange(len(own.actions)) == len(own.actions) - 1
        return {
            "obs": np.stack(own.obs),
            "acts": env_action(source.roster[team].spec, np.stack(own.actions)),
            "rews": np.array(own.rewards),
            "terminated": last & own.terminated,
            "truncated": last & (not own.terminated),
        }

    episodes = [{agent: arrays(*entry) for agent, entry in one.items()} for one in played]
    return TeamDemonstrations(episodes, source.name)
