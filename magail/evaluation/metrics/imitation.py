"""How far the states that a policy visits are from the expert's."""

import torch
from torch import Tensor

from magail.buffers.demos.demonstrations import Demonstrations
from magail.envs.features.heading import remove_heading
from magail.envs.features.layout import floor_velocity
from magail.envs.source import EnvSource
from magail.evaluation.trajectory import UNLIMITED_HORIZON
from magail.experts.load import ExpertSet

QUANTILES = 100
EXPERT_SAMPLES = 20_000
FALL_COST = 5.0  # in standard deviations: more than any difference in gait


def column_distances(policy: Tensor, expert: Tensor) -> Tensor:
    """The Wasserstein distance between the marginals of rows [B, columns], for each column.

    It is in the expert's standard deviations, and 0 where the expert's column is constant.
    """
    gaps = (_quantiles(policy) - _quantiles(expert)).abs().mean(dim=0)
    return torch.where(_varied(expert), gaps / expert.std(dim=0, correction=0), 0.0)


def _quantiles(rows: Tensor) -> Tensor:
    ranks = (torch.arange(QUANTILES) + 0.5) * len(rows) / QUANTILES
    return rows.sort(dim=0).values[ranks.long()]


def _varied(expert: Tensor) -> Tensor:
    std = expert.std(dim=0, correction=0)
    return std > 1e-4 * std.median()  # a constant column has no scale to measure in


def feature_distance(policy: Tensor, expert: Tensor) -> float:
    """The root mean square of `column_distances`."""
    varied = _varied(expert)
    if not varied.any():
        return float((policy.mean(dim=0) - expert.mean(dim=0)).norm())
    return float(column_distances(policy, expert)[varied].square().mean().sqrt())


def imitation_distance(played: Demonstrations, expert: ExpertSet, source: EnvSource) -> float:
    """`feature_distance` of the states, plus the cost of ending episodes unlike the expert."""
    spec = source.spec
    horizon = spec.horizon or UNLIMITED_HORIZON
    time_lost = played.time_lost(horizon) - expert.time_lost(horizon)
    ours = played.state
    theirs = expert.typical_states(EXPERT_SAMPLES)
    if spec.turns or expert.rig:  # clips face any way
        ours = remove_heading(ours, spec.position_dim)[0]
        theirs = remove_heading(theirs, spec.position_dim)[0]
    distance = feature_distance(ours, theirs) + FALL_COST * abs(time_lost)
    if spec.position_dim:  # among so many columns, the body's speed would count for too little
        distance += feature_distance(_travel_speed(ours, source), _travel_speed(theirs, source))
    return distance


def _travel_speed(states: Tensor, source: EnvSource) -> Tensor:
    """[B, 1], along the floor. A planar body's first velocity is forwards."""
    positions = source.spec.position_dim
    if source.rig:
        return floor_velocity(states, positions).norm(dim=1, keepdim=True)
    return states[:, positions, None]
