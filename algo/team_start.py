"""Rehearsal for teams, whose env cannot be put into an expert's state.

Where the data has no actions they are inferred, by a model of the first rollouts (Torabi et al.
2018).
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from magail.buffers.transitions import Transitions
from magail.envs.protocol import TeamBatch

from .networks.trunks import Trunk
from .normalizer import Normalizer
from .ppo import PPO
from .soap import Soap
from .warm_start import BATCH, RATE, Rehearsal, teach

TRIED_SHARE = 0.1  # of `rehearse`: each team's steps from which its actions are inferred
TRIED_LOG_STD = 0.7
MOST_ROLLOUTS = 50  # that are spent on them, as a team may hardly appear
USUAL_SHARE = 0.5  # what a usual action counts for in rehearsal, against the mean of all
INPUT_NOISE = 0.02  # in standard deviations
KEPT = 100_000  # examples for the rest of the run, as each checkpoint holds them
INVERSE_HIDDEN, INVERSE_STEPS = (128, 64), 800


def rehearse_teams(
    members: Sequence[PPO], experts: Sequence[Any], batch: TeamBatch, gather: Callable[[], Any]
) -> None:
    """`gather` fills the members' buffers with a rollout."""
    count, own = members[0].config.rehearse, getattr(batch, "examples", None)
    tried: list[list[Transitions]] = [[] for _ in members]
    if own is None and experts[0].action is None:
        tried = _tried(members, gather, TRIED_SHARE * count)
    for member, expert, steps in zip(members, experts, tried, strict=True):
        if steps and not sum(map(len, steps)):
            continue
        if own is not None:
            seen, actions = (one.to(member.device) for one in own(count, member.generator))
        else:
            drawn = expert.sample(count, member.generator).to(member.device)
            seen, actions = drawn.state, _inferred(member, steps, drawn) if steps else drawn.action
            rows = _telling_rows(member, actions)
            seen, actions = seen[rows], actions[rows]
        examples = Rehearsal()
        examples.seen, examples.targets = seen, member.actor.distribution.from_env(actions)
        if own is None:
            examples.decisive, examples.noise = True, INPUT_NOISE
        teach(member, examples)
        examples.seen, examples.targets = seen[:KEPT].clone(), examples.targets[:KEPT].clone()
        if member.config.rehearse_coef:
            member.rehearsal = examples


def _tried(
    members: Sequence[PPO], gather: Callable[[], Any], count: float
) -> list[list[Transitions]]:
    """Each team's steps with wild actions, as the expert's may be as far out as the bounds."""
    tried: list[list[Transitions]] = [[] for _ in members]
    continuous = (one.actor.distribution for one in members if not one.spec.discrete)
    noises = [one.get_parameter("log_std").data for one in continuous]
    usual = [noise.clone() for noise in noises]
    for noise in noises:
        noise.fill_(TRIED_LOG_STD)
    for _ in range(MOST_ROLLOUTS):
        gather()
        for steps, member in zip(tried, members, strict=True):
            steps.append(member.buffer.transitions()[member.buffer.valid.flatten()])
        if min(sum(map(len, steps)) for steps in tried) >= count:
            break
    for noise, before in zip(noises, usual, strict=True):
        noise.copy_(before)
    return tried


def _telling_rows(member: PPO, actions: Tensor) -> Tensor:
    """Drawn by how far each action is from the usual one, as an expert may mostly rest."""
    if member.spec.discrete:
        return torch.arange(len(actions))
    scaled = member.actor.distribution.from_env(actions).cpu()
    apart = (scaled - scaled.median(dim=0).values).square().sum(dim=1)
    weights = apart + USUAL_SHARE * apart.mean() + 1e-9
    return torch.multinomial(weights, len(weights), True, generator=member.generator)


def _inferred(member: PPO, tried: Sequence[Transitions], expert: Transitions) -> Tensor:
    """The likeliest action of each of the expert's steps."""

    def features(steps: Transitions) -> Tensor:
        return torch.cat([steps.state, steps.next_state - steps.state], dim=1)

    rows, distribution = torch.cat(list(map(features, tried))), member.actor.distribution
    actions = distribution.from_env(torch.cat([steps.action for steps in tried]))  # type: ignore[misc]
    (normalizer := Normalizer(rows.shape[1]).to(rows.device)).update(rows)
    rows = normalizer.normalize_torch(rows)
    with member.seeded():
        trunk = Trunk(rows.shape[1], INVERSE_HIDDEN, nn.SiLU)
        # The linear path carries over to the expert's steps, which lie beyond those tried.
        heads = [nn.Linear(width, distribution.size) for width in (trunk.width, rows.shape[1])]
    layers = nn.ModuleList([trunk, *heads]).to(rows.device)

    def params(inputs: Tensor) -> Tensor:
        return distribution(heads[0](trunk(inputs)) + heads[1](inputs))

    optimizer = Soap(layers.parameters(), RATE, 0)
    for step in range(INVERSE_STEPS):
        optimizer.lr = 2 * RATE * (1 - step / INVERSE_STEPS)
        some = torch.randint(len(rows), (BATCH,), generator=member.generator)
        optimizer.descend(-distribution.log_prob(params(rows[some]), actions[some]).mean())
    with torch.no_grad():
        inferred = params(normalizer.normalize_torch(features(expert)))
        return distribution.to_env(distribution.mode(inferred))
