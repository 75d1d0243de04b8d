"""`export`: a policy as one ONNX file that needs nothing of ours."""

import contextlib
import io
import itertools
import json
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import magail
from magail.algo.networks.actor import Actor
from magail.base import storage
from magail.base.errors import TrainingError, require
from magail.base.storage import keep_aside
from magail.envs.columns import column_names
from magail.envs.gym.masks import MASK, legal_actions
from magail.envs.gym.spaces import env_action, flatten, width
from magail.envs.protocol import EnvSpec
from magail.envs.source import EnvLike, EnvSource
from magail.envs.teams.roster import Roster
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.crowds import play_scene
from magail.evaluation.subject import with_clips
from magail.evaluation.teams import play_teams, team_steps
from magail.policy import Model
from magail.tools.robot_export import (
    controller_notes,
    controller_steps,
    robot_graph,
    robot_metadata,
)

OPSET, TOLERANCE, CHECKED_STEPS = 18, 1e-4, 30
FORMAT_VERSION = 1


class Deployed(nn.Module):
    """From the plain env's observations to its actions, in its own shapes and types.

    Args:
        takes_mask: Whether the env's action mask is an input, as it is not in the observation.
    """

    def __init__(self, actor: Actor, takes_mask: bool = False) -> None:
        super().__init__()
        self.actor = actor
        self.spec = actor.spec
        self.takes_mask = takes_mask

    def example(self) -> dict[str, Tensor]:
        """Its inputs in their order, for a batch of 3."""
        inputs = {"obs": torch.ones(3, *input_shape(self.spec))}
        if self.actor.remembers:
            inputs["memory"] = torch.zeros(3, self.actor.memory_size)
        if self.takes_mask:
            inputs[MASK] = torch.ones(3, sum(self.spec.choices), dtype=torch.bool)
        return inputs

    def forward(self, *inputs: Tensor) -> Any:
        obs = inputs[0].reshape(inputs[0].shape[0], -1)
        memory = inputs[1] if self.actor.remembers else None
        legal = inputs[-1] if self.takes_mask else self.mask_in(obs)
        seen = self.actor.stack_frames(obs, memory)
        action = self.actor(seen, legal)
        if self.spec.discrete:
            action = action.long() + torch.tensor(self.spec.first_choices)
        action = action.reshape(obs.shape[0], *self.spec.action_shape)
        return (action, seen) if self.actor.remembers else action

    def mask_in(self, obs: Tensor) -> Tensor | None:
        """The action mask among the columns of flat observations, if it is there."""
        start = 0
        for part in self.spec.obs_parts:
            if part.key == (MASK,) and self.spec.discrete:
                return obs[:, start : start + width((part,))] != 0
            start += width((part,))
        return None


def input_shape(spec: EnvSpec) -> tuple[int, ...]:
    """A Box's own shape. A Dict comes flattened, as by `gymnasium.spaces.flatten`."""
    first = spec.obs_parts[0]
    return (width(spec.obs_parts),) if first.key else first.shape


def export(
    model: Path | str,
    out: Path | str = "policy.onnx",
    *,
    env: EnvLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    clip: str | None = None,
    expert: Any = None,
    body: Path | str | None = None,
    algo: Any = None,
    clip_fps: float = 0.0,
) -> dict[str, Any]:
    """Write the file, once it has given the model's own actions in the model's env.

    `env` and `env_kwargs` are needed only for an env that the model cannot make by itself, and
    `body` and `expert` only if the model does not hold its robot and clips. `clip` names the one
    to export, of a policy that tracks several, and `algo` the class of one with its own actor.
    `clip_fps` is the frames a second of an `expert` that does not say.
    """
    for library in ("onnxscript", "onnxruntime"):
        require(library, "export", "magail export")
    loaded, out = Model(model, algo), Path(out)
    storage.check_ending(out, (".onnx",), "an ONNX file")
    source = loaded.source(env, env_kwargs, body)
    source = with_clips(source, loaded, expert, clip=clip, clip_fps=clip_fps)
    actor, about = loaded.actors[0], _metadata(loaded, source)
    if isinstance(source, TeamSource):
        graph, steps = _of_teams(loaded, source)
        each = [_metadata(loaded, source.of_team(index)) for index in range(len(loaded.roster))]
        about["teams"] = [
            {"name": team.name, "agents": team.agents, "patterns": team.patterns}
            | {"input": "obs" + _team_suffix(loaded.roster, index)}
            | {"output": "action" + _team_suffix(loaded.roster, index)}
            | {key: each[index][key] for key in ("observation_layout", "action")}
            for index, team in enumerate(loaded.roster)
        ]
    elif source.robot:
        about = {key: about[key] for key in ("version", "magail", "env_id", "dt")}
        about["format"] = "magail-robot-policy"
        about |= robot_metadata(source, loaded.path.resolve().name)  # first: it may refuse a name
        module = robot_graph(source, actor)
        inputs = dict(zip(module.INPUTS, module.example(), strict=True))
        graph = _to_onnx(module, inputs, module.OUTPUTS, None)
        steps = controller_steps(source, loaded.policy)
    else:
        graph = _convert(actor, source)
        steps = itertools.islice(_plain_steps(source, loaded), CHECKED_STEPS)
    for key, value in about.items():
        graph.metadata_props.add(
            key=key, value=value if isinstance(value, str) else json.dumps(value)
        )
    content = graph.SerializeToString()
    difference = _difference(content, actor, steps)
    if not difference <= TOLERANCE:
        raise TrainingError(
            f"The exported policy differs from {model} by {difference:.2g}, so it was not written."
        )
    kept = keep_aside(out)
    storage.write_atomically(out, content)
    result = {"wrote": str(out), "inputs": ", ".join(one.name for one in graph.graph.input)}
    result["largest difference"] = f"{difference:.1e}"
    result |= controller_notes(source)
    return result | ({"kept the earlier file as": str(kept)} if kept else {})


def _convert(actor: Actor, source: EnvSource) -> Any:
    with source.plain() as env:
        _, info = env.reset(seed=0)
    module = Deployed(actor, legal_actions(actor.spec, None, info) is not None)
    inputs = module.example()
    shapes = (({0: torch.export.Dim("batch")},) * len(inputs),)
    outputs = ("action", "next_memory") if actor.remembers else ("action",)
    return _to_onnx(module, inputs, outputs, shapes)


class DeployedTeams(nn.Module):
    """The inputs and the output of each team in turn, with a row for each of its agents."""

    def __init__(self, teams: Sequence[Deployed]) -> None:
        super().__init__()
        self.teams = nn.ModuleList(teams)
        self.counts = [len(team.example()) for team in teams]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        left = iter(inputs)
        each = zip(self.teams, self.counts, strict=True)
        return tuple(team(*[next(left) for _ in range(count)]) for team, count in each)


def _team_suffix(roster: Roster, team: int) -> str:
    return f"_{roster[team].name}" if len(roster) > 1 else ""


def _teams_withmask_inputs(source: TeamSource) -> set[int]:
    if isinstance(source, CrowdSource):
        return set()
    with source.opened() as env:
        _, infos = env.reset(seed=0)
        teams = {agent: source.team_of(env, agent) for agent in env.agents}
    return {
        team
        for agent, team in teams.items()
        if legal_actions(source.roster[team].spec, None, infos.get(agent)) is not None
    }


def _of_teams(model: Model, source: TeamSource) -> tuple[Any, Iterator[tuple[dict[str, Any], Any]]]:
    """The graph, and inputs from its env with the actions that they must give."""
    roster = model.roster
    masked = _teams_withmask_inputs(source)
    teams = [Deployed(actor, index in masked) for index, actor in enumerate(model.actors)]
    if isinstance(source, CrowdSource):
        seen: list[Any] = [(play_scene(source, model.policy).seen,)]
    else:
        played = play_teams(source, model.policy, [0])
        seen = [team_steps(played, index) for index in range(len(roster))]

    examples = {}
    shapes = []
    given = {}
    wanted = []
    for index, (team, policy) in enumerate(zip(teams, model.policy.members, strict=True)):
        suffix = _team_suffix(roster, index)
        example = team.example()
        examples |= {name + suffix: value for name, value in example.items()}
        shapes += [{0: torch.export.Dim(f"agents{index}")}] * len(example)
        obs = seen[index][0][:CHECKED_STEPS] if seen[index] else example["obs"]
        rows = obs.reshape(len(obs), -1)
        given["obs" + suffix] = obs.reshape(-1, *input_shape(team.spec)).numpy()
        legal = team.mask_in(rows)
        if team.takes_mask:
            legal = example[MASK][:1].repeat(len(rows), 1)
            given[MASK + suffix] = legal.numpy()
        actions = policy.act(rows.numpy(), legal=None if legal is None else legal.numpy())
        wanted.append(env_action(team.spec, actions))
    outputs = ["action" + _team_suffix(roster, index) for index in range(len(roster))]
    graph = _to_onnx(DeployedTeams(teams), examples, outputs, (tuple(shapes),))
    return graph, iter([(given, wanted)])


def _to_onnx(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], shapes: Any
) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=shapes,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:  # these hold stack traces, with this machine's paths
        del node.metadata_props[:]
    return graph


def _metadata(model: Model, source: EnvSource) -> dict[str, Any]:
    spec, actor = source.spec if model.roster else model.spec, model.actors[0]
    parts, start = [], 0
    for part in spec.obs_parts:
        size = width((part,))
        place = {"key": part.key, "shape": part.shape, "start": start, "size": size}
        parts.append(place | {"one_hot": bool(part.classes)})
        start += size
    layout: Any = {"shape": input_shape(spec), "parts": parts, "state": column_names(source)}
    layout |= {"link_columns": spec.link_dim, "goal_columns": spec.goal_dim}
    low, high = (list(map(_bound, bounds)) for bounds in (spec.action_low, spec.action_high))
    action: dict[str, Any] = {"shape": spec.action_shape, "low": low, "high": high}
    if spec.action_count:
        action = {"choices": spec.action_count, "start": spec.action_start}
    elif spec.discrete:
        action = {"shape": spec.action_shape, "choices": spec.choices, "start": spec.first_choices}
    return {
        "format": "magail-policy",
        "version": FORMAT_VERSION,
        "magail": magail.__version__,
        "env_id": spec.id,
        "env_kwargs": model.saved["config"].get("env_kwargs", {}),
        "dt": spec.dt,
        "observation_layout": layout,
        "action": action,
        "history": actor.history,
        "memory_size": actor.memory_size * actor.remembers,
    }


def _bound(value: float) -> float | None:
    return value if math.isfinite(value) else None  # JSON has no infinity


def _plain_steps(source: EnvSource, model: Model) -> Iterator[tuple[dict[str, Any], Any]]:
    """The input at each step of an episode, and the action that it must give."""
    with source.plain() as env:
        obs, info = env.reset(seed=0)
        takes_mask = legal_actions(model.spec, None, info) is not None
        over = False
        while not over:
            row = flatten(model.spec.obs_parts, obs).reshape(1, *input_shape(model.spec))
            inputs = {"obs": row}
            if takes_mask:
                inputs[MASK] = np.atleast_2d(np.asarray(legal_actions(model.spec, None, info)))
            action = model.policy(obs, action_mask=info.get(MASK))
            yield inputs, action
            obs, _, terminated, truncated, info = env.step(action)
            over = terminated or truncated


def _difference(content: bytes, actor: Actor, steps: Iterator[tuple[dict[str, Any], Any]]) -> float:
    """The largest gap between the two actions over those steps."""
    session, gaps = require("onnxruntime", "export", "magail export").InferenceSession(content), []
    memory = {"memory": np.zeros((1, actor.memory_size), np.float32)} if actor.remembers else {}
    for inputs, action in steps:
        outputs = session.run(None, inputs | memory)
        memory = dict(zip(memory, outputs[1:], strict=False))
        pairs = zip(outputs, action if isinstance(action, list) else [action], strict=False)
        gaps += [(np.abs(got - own) / np.maximum(np.abs(own), 1)).max() for got, own in pairs]
    return float(np.max(gaps))
