"""Behaviour-cloning pretraining for teams, whose env cannot be put into an expert's state."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from magail.buffers.transitions import Expert, Transitions
from magail.envs.protocol import Teaching, TeamBatch

from ..gail import actions_of
from ..pretrain.cloning import CloningLoss, pretrain
from ..pretrain.inverse_dynamics import infer_actions
from ..rollouts import RolloutLearner

EXPLORED_SHARE = 0.1  # of `--rehearse`: each team's steps from which its actions are inferred
EXPLORING_LOG_STD = 0.7
MAX_ROLLOUTS = 50  # that are spent on those steps, as a team may hardly appear
USUAL_WEIGHT = 0.5  # what the usual action counts for in resampling, against the mean of all
INPUT_NOISE = 0.02  # in standard deviations
KEPT_EXAMPLES = 100_000  # for the rest of the run, as each checkpoint holds them


def pretrain_teams(
    members: Sequence[RolloutLearner],
    experts: Sequence[Expert],
    batch: TeamBatch,
    collect: Callable[[], object],
) -> None:
    """Clone each team's expert.

    Args:
        collect: Fills the members' buffers with a rollout.
    """
    count = members[0].config.rehearse
    if isinstance(batch, Teaching):
        for member in members:
            obs, actions = batch.examples(count, member.generator)
            targets = member.actor.distribution.from_env(actions.to(member.device))
            _pretrain_member(member, CloningLoss(obs.to(member.device), targets))
        return

    has_actions = experts[0].sample(1, torch.Generator()).action is not None
    explored = [] if has_actions else _explore(members, collect, EXPLORED_SHARE * count)
    for team, (member, expert) in enumerate(zip(members, experts, strict=True)):
        if not has_actions and not _count(explored[team]):
            continue
        steps = expert.sample(count, member.generator).to(member.device)
        actions = actions_of(steps) if has_actions else infer_actions(member, explored[team], steps)
        rows = _weighted_resampling(member, actions)
        targets = member.actor.distribution.from_env(actions[rows])
        examples = CloningLoss(steps.state[rows], targets, INPUT_NOISE, charbonnier=True)
        _pretrain_member(member, examples)


def _pretrain_member(member: RolloutLearner, examples: CloningLoss) -> None:
    pretrain(member, examples)
    if member.config.rehearse_coef:
        examples.obs = examples.obs[:KEPT_EXAMPLES].clone()
        examples.targets = examples.targets[:KEPT_EXAMPLES].clone()
        member.cloning = examples


def _count(rollouts: Sequence[Transitions]) -> int:
    return sum(len(steps) for steps in rollouts)


def _explore(
    members: Sequence[RolloutLearner], collect: Callable[[], object], count: float
) -> list[list[Transitions]]:
    """Each team's steps with wild actions, as the expert's may be as far out as the bounds."""
    continuous = [member for member in members if not member.spec.discrete]
    log_stds = [one.actor.distribution.get_parameter("log_std").data for one in continuous]
    usual = [log_std.clone() for log_std in log_stds]
    for log_std in log_stds:
        log_std.fill_(EXPLORING_LOG_STD)

    explored: list[list[Transitions]] = [[] for _ in members]
    for _ in range(MAX_ROLLOUTS):
        collect()
        for rollouts, member in zip(explored, members, strict=True):
            rollouts.append(member.buffer.transitions()[member.buffer.valid.flatten()])
        if min(map(_count, explored)) >= count:
            break

    for log_std, before in zip(log_stds, usual, strict=True):
        log_std.copy_(before)
    return explored


def _weighted_resampling(member: RolloutLearner, actions: Tensor) -> Tensor:
    """Rows drawn by how far each action is from the usual one, as an expert may mostly rest."""
    if member.spec.discrete:
        return torch.arange(len(actions))
    scaled = member.actor.distribution.from_env(actions).cpu()
    distances = (scaled - scaled.median(dim=0).values).square().sum(dim=1)
    weights = distances + USUAL_WEIGHT * distances.mean() + 1e-9
    return torch.multinomial(weights, len(weights), replacement=True, generator=member.generator)
