"""A policy that is ready for export, and its conversion to ONNX."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

import magail
from magail.base.errors import require
from magail.envs.protocol import EnvSpec

OPSET = 18
IR_VERSION = 8  # that of the opset. With the exporter's own, older runtimes would refuse the file.
FORMAT_VERSION = 1

Metadata = dict[str, object]  # text, or values that are stored as JSON
Check = tuple[dict[str, np.ndarray], list[np.ndarray]]  # inputs, and the actions that are due


@dataclass(frozen=True, kw_only=True)
class Graph:
    """A module with all that its file needs.

    Attributes:
        inputs: An example of each, by its name and in the module's order.
        batch_axes: For each input, the name of its first axis, whose size is then free. With none,
            all sizes are fixed.
        checks: Consecutive steps in the policy's own env.
        memory_size: Of the input `memory`, which is the second output of the step before; or 0.
        notes: What the user should know about the file.
        companions: The other files that its controller reads, by their paths in its folder.
    """

    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: Sequence[str]
    metadata: Metadata
    checks: Iterable[Check]
    batch_axes: Sequence[str] = ()
    memory_size: int = 0
    notes: Mapping[str, str] = field(default_factory=dict)
    companions: Mapping[str, bytes] = field(default_factory=dict)

    def to_onnx(self) -> bytes:
        """The content of the file."""
        shapes = None
        if self.batch_axes:
            axes = {name: torch.export.Dim(name) for name in self.batch_axes}
            shapes = (tuple({0: axes[name]} for name in self.batch_axes),)
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            program = torch.onnx.export(
                self.module.eval(),
                tuple(self.inputs.values()),
                input_names=list(self.inputs),
                output_names=list(self.outputs),
                dynamic_shapes=shapes,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        onnx = program.model_proto
        onnx.ir_version = IR_VERSION
        for node in onnx.graph.node:  # these hold stack traces, with this machine's paths
            del node.metadata_props[:]
        for key, value in self.metadata.items():
            text = value if isinstance(value, str) else json.dumps(value)
            onnx.metadata_props.add(key=key, value=text)
        return bytes(onnx.SerializeToString())

    def largest_difference(self, content: bytes) -> float:
        """Between a file's actions and those of the `checks`. Above 1, it is relative."""
        session = require("onnxruntime", "export", "magail export").InferenceSession(content)
        memory = {}
        if self.memory_size:
            memory["memory"] = np.zeros((1, self.memory_size), np.float32)
        differences = []
        for inputs, actions in self.checks:
            outputs = session.run(None, inputs | memory)
            if memory:
                memory["memory"] = outputs[1]
            for output, action in zip(outputs, actions, strict=False):
                differences.append((np.abs(output - action) / np.maximum(np.abs(action), 1)).max())
        return float(np.max(differences))


def common_metadata(format: str, spec: EnvSpec) -> Metadata:
    """What every exported file says of itself."""
    return {
        "format": format,
        "version": FORMAT_VERSION,
        "magail": magail.__version__,
        "env_id": spec.id,
        "dt": spec.dt,
    }
