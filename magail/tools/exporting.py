"""`export`: a policy as one ONNX file that needs nothing of ours."""

import contextlib
import io
import json
import logging
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import magail
from magail.algo.networks.actor import Actor
from magail.base import storage
from magail.base.errors import InputError, TrainingError, require
from magail.base.storage import keep_aside
from magail.envs.columns import column_names
from magail.envs.gym.spaces import flatten, width
from magail.envs.protocol import EnvSpec
from magail.envs.source import EnvLike, EnvSource
from magail.policy import Model

OPSET, TOLERANCE, CHECKED_STEPS = 18, 1e-4, 30
FORMAT_VERSION = 1


class Deployed(nn.Module):
    """From the plain env's observations to its actions, in its own shapes and types."""

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor, self.spec = actor, actor.spec

    def forward(self, obs: Tensor, memory: Tensor | None = None) -> Any:
        seen = self.actor.stack_frames(obs.reshape(obs.shape[0], -1), memory)
        action = self.actor(seen)
        if self.spec.discrete:
            action = action[:, 0].long() + self.spec.action_start
        else:
            action = action.reshape(obs.shape[0], *self.spec.action_shape)
        return (action, seen) if self.actor.remembers else action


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
) -> dict[str, Any]:
    """Write the file, once it has given the model's own actions in the model's env.

    `env` and `env_kwargs` are needed only for an env that the model cannot make by itself.
    """
    for module in ("onnxscript", "onnxruntime"):
        require(module, "export", "magail export")
    loaded, out = Model(model), Path(out)
    if out.is_dir() or out.suffix.lower() in (".pth", ".pt"):
        raise InputError(f"--out {out} must name the ONNX file, such as policy.onnx.")
    source = loaded.source(env, env_kwargs)
    graph = _convert(loaded.policy.actor)
    for key, value in _metadata(loaded, source).items():
        text = value if isinstance(value, str) else json.dumps(value)
        graph.metadata_props.add(key=key, value=text)
    content = graph.SerializeToString()
    difference = _difference(content, loaded, source)
    if not difference <= TOLERANCE:
        raise TrainingError(
            f"The exported policy differs from {model} by {difference:.2g}, so it was not written."
        )
    kept = keep_aside(out)
    storage.write_atomically(out, content)
    result = {"wrote": str(out), "inputs": ", ".join(one.name for one in graph.graph.input)}
    result["largest difference"] = f"{difference:.1e}"
    return result | ({"kept the earlier file as": str(kept)} if kept else {})


def _convert(actor: Actor) -> Any:
    inputs = {"obs": torch.ones(3, *input_shape(actor.spec))}
    if actor.remembers:
        inputs["memory"] = torch.zeros(3, actor.memory_size)
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            Deployed(actor).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["action", "next_memory"][: len(inputs)],
            dynamic_shapes=[{0: batch}] * len(inputs),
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
    spec, actor = model.spec, model.policy.actor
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
    if spec.discrete:
        action = {"choices": spec.action_count, "start": spec.action_start}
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


def _difference(content: bytes, model: Model, source: EnvSource) -> float:
    """The largest gap between the two actions over an episode's first steps."""
    runtime = require("onnxruntime", "export", "magail export")
    session, actor = runtime.InferenceSession(content), model.policy.actor
    memory = {"memory": np.zeros((1, actor.memory_size), np.float32)} if actor.remembers else {}
    gaps = []
    with source.plain() as env:
        obs = env.reset(seed=0)[0]
        for _ in range(CHECKED_STEPS):
            row = flatten(model.spec.obs_parts, obs).reshape(1, *input_shape(model.spec))
            exported, *rest = session.run(None, {"obs": row} | memory)
            memory, action = dict(zip(memory, rest, strict=True)), model.policy(obs)
            gaps.append((np.abs(exported[0] - action) / np.maximum(np.abs(action), 1)).max())
            obs, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                break
    return float(np.max(gaps))
