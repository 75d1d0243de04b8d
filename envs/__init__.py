"""Simulation: the batched env protocol, the Gymnasium adapter and the MuJoCo tasks."""

from .protocol import BatchedEnv, EnvSpec, Step
from .source import EnvSource

__all__ = ["BatchedEnv", "EnvSource", "EnvSpec", "Step"]
