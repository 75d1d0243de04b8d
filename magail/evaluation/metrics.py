"""What played episodes amount to."""

from statistics import fmean, pstdev
from typing import Any

import numpy as np
import torch
from torch import Tensor

from magail.buffers.demos.demonstrations import Demonstrations
from magail.envs.features.heading import remove_heading
from magail.envs.features.layout import floor_velocity
from magail.envs.gym.masks import legal_actions, random_action
from magail.envs.source import EnvSource
from magail.envs.tasks.goals import GOALS, Heading
from magail.evaluation.episodes import UNLIMITED_HORIZON, Episode
from magail.evaluation.motion_metrics import speed_error
from magail.experts.load import ExpertSet

QUANTILES, SAMPLES = 100, 20_000
FALL_COST = 5.0  # in standard deviations: more than any difference in gait


def summary(episodes: list[Episode]) -> dict[str, Any]:
    returns = [sum(episode.rewards) for episode in episodes]
    result = {
        "episodes": len(episodes),
        "return_mean": fmean(returns),
        "return_std": pstdev(returns) if np.isfinite(returns).all() else float("nan"),
        "length_mean": fmean(len(episode.rewards) for episode in episodes),
        "fall_rate": fmean(episode.fell for episode in episodes),
    }
    if any("success" in episode.infos for episode in episodes):
        result["success_rate"] = fmean(episode.succeeded for episode in episodes)
        result["final_success_rate"] = fmean(one.infos.get("success", [0])[-1] for one in episodes)
    names = {"x_velocity": "speed_mean", "speed": "speed_mean", "goal_reward": "goal_reward"}
    for key, name in names.items():
        if values := [value for episode in episodes for value in episode.infos.get(key, [])]:
            result[name] = fmean(values)
    return result


def steering_summary(episodes: list[Episode], source: EnvSource) -> dict[str, float]:
    """For `CharacterHeading`, whose observations end in a direction and a speed."""
    if GOALS.get(source.name) is not Heading:
        return {}
    goals = (torch.from_numpy(np.stack(one.obs[:-1])[:, -3:]) for one in episodes)
    commands = [goal[:, :2] * goal[:, 2:] for goal in goals]
    error = speed_error([one.qpos for one in episodes], commands, source.spec.dt)
    return {"speed_error": error} if np.isfinite(error) else {}


def random_return(source: EnvSource, episodes: int = 20) -> float:
    """What uniformly random actions earn: the zero of the normalised score."""
    if source.body is not None:
        return source.body.random_return
    total = 0.0
    with source.plain() as env:
        env.action_space.seed(0)
        for seed in range(episodes):
            obs, info = env.reset(seed=seed)
            for _ in range(source.spec.horizon or UNLIMITED_HORIZON):
                legal = legal_actions(source.spec, obs, info)
                action = random_action(env.action_space, source.spec, legal)
                obs, reward, terminated, truncated, info = env.step(action)
                total += float(np.asarray(reward).item())
                if terminated or truncated:
                    break
    return total / episodes


def column_distances(policy: Tensor, expert: Tensor) -> Tensor:
    """The Wasserstein distance between the marginals of rows [B, columns], for each column.

    It is in the expert's standard deviations, and 0 where the expert's column is constant.
    """
    spread = expert.std(dim=0, correction=0)

    def quantiles(rows: Tensor) -> Tensor:
        places = (torch.arange(QUANTILES) + 0.5) * len(rows) / QUANTILES
        return rows.sort(dim=0).values[places.long()]

    gaps = (quantiles(policy) - quantiles(expert)).abs().mean(dim=0)
    return torch.where(_varied(expert), gaps / spread, 0.0)


def _varied(expert: Tensor) -> Tensor:
    spread = expert.std(dim=0, correction=0)
    return spread > 1e-4 * spread.median()  # a constant column has no scale to measure in


def feature_distance(policy: Tensor, expert: Tensor) -> float:
    """The root mean square of `column_distances`."""
    if not (varied := _varied(expert)).any():
        return float((policy.mean(dim=0) - expert.mean(dim=0)).norm())
    return float(column_distances(policy, expert)[varied].square().mean().sqrt())


def imitation_distance(played: Demonstrations, expert: ExpertSet, source: EnvSource) -> float:
    """`feature_distance` of the states, plus the cost of ending episodes unlike the expert."""
    spec = source.spec
    lost = time_lost(played, spec.horizon) - time_lost(expert, spec.horizon)
    states = [played.state, expert.typical_states(SAMPLES)]
    if spec.turns or expert.rig:  # clips face any way
        states = [remove_heading(each, spec.position_dim)[0] for each in states]
    distance = feature_distance(*states) + FALL_COST * abs(lost)
    # Among so many columns, how fast the body travels would count for too little.
    if source.rig:
        velocities = [floor_velocity(each, spec.position_dim) for each in states]
        distance += feature_distance(*(one.norm(dim=1, keepdim=True) for one in velocities))
    elif source.body:  # a planar one, whose first velocity is forwards
        distance += feature_distance(*(each[:, spec.position_dim, None] for each in states))
    return distance


def time_lost(demos: ExpertSet, horizon: int) -> float:
    return demos.time_lost(horizon or UNLIMITED_HORIZON)
