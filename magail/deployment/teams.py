"""The policies of several teams, as one graph with an input and an output for each."""

import itertools
from collections.abc import Collection, Sequence

from torch import Tensor, nn

from magail.deployment.graph import Graph, Metadata
from magail.deployment.plain import (
    CHECKED_STEPS,
    EXAMPLE_ROWS,
    Deployed,
    action_layout,
    input_shape,
    observation_layout,
    policy_metadata,
)
from magail.envs.gym.masks import MASK
from magail.envs.gym.spaces import env_action
from magail.envs.teams.source import TeamSource
from magail.evaluation.trajectory import Episode, team_transitions
from magail.policy import Model


class DeployedTeams(nn.Module):
    """The inputs and the output of each team in turn, with a row for each of its agents."""

    def __init__(self, teams: Sequence[Deployed]) -> None:
        super().__init__()
        self.teams = nn.ModuleList(teams)
        self.ends = list(itertools.accumulate(len(team.example()) for team in teams))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        spans = zip(self.teams, [0, *self.ends[:-1]], self.ends, strict=True)
        return tuple(team(*inputs[start:end]) for team, start, end in spans)


def teams_graph(
    model: Model, source: TeamSource, played: Sequence[Episode], masked: Collection[int]
) -> Graph:
    """The graph of a model's teams.

    Args:
        played: Episodes whose observations the graph is checked on.
        masked: The teams that take an action mask as an input.
    """
    modules = [Deployed(actor, index in masked) for index, actor in enumerate(model.actors)]
    inputs: dict[str, Tensor] = {}
    batch_axes = []
    outputs = []
    teams: list[Metadata] = []
    given = {}
    wanted = []
    for index, (team, module) in enumerate(zip(model.roster, modules, strict=True)):
        suffix = f"_{team.name}" if len(modules) > 1 else ""
        example = module.example()
        inputs |= {name + suffix: value for name, value in example.items()}
        batch_axes += [f"agents{index}" for _ in example]
        outputs.append("action" + suffix)
        own = source.of_team(index)
        teams.append(
            {
                "name": team.name,
                "agents": team.agents,
                "patterns": team.patterns,
                "input": "obs" + suffix,
                "output": "action" + suffix,
                "observation_layout": observation_layout(own.spec, own),
                "action": action_layout(own.spec),
            }
        )

        steps = team_transitions(played, index)
        rows = steps.state[:CHECKED_STEPS] if steps else example["obs"].reshape(EXAMPLE_ROWS, -1)
        given["obs" + suffix] = rows.reshape(-1, *input_shape(module.spec)).numpy()
        legal = module.mask_in(rows)
        if module.takes_mask:
            legal = example[MASK][:1].repeat(len(rows), 1)
            given[MASK + suffix] = legal.numpy()
        mask = None if legal is None else legal.numpy()
        actions = model.policy.members[index].act(rows.numpy(), legal=mask)
        wanted.append(env_action(module.spec, actions))
    return Graph(
        module=DeployedTeams(modules),
        inputs=inputs,
        outputs=outputs,
        metadata=policy_metadata(model, source.spec, source) | {"teams": teams},
        checks=[(given, wanted)],
        batch_axes=batch_axes,
    )
