"""From Gymnasium's spaces to flat rows, and back."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from magail.base.errors import InputError

from ..protocol import EnvSpec, ObsPart


def describe(name: str, env: gymnasium.Env[Any, Any]) -> EnvSpec:
    """The spec of an env of which nothing is known but its spaces."""
    if not isinstance(env.observation_space, spaces.Box | spaces.Dict):
        raise _unsupported(name, env.observation_space)
    parts = tuple(_parts(name, env.observation_space, ()))
    action = env.action_space
    actions: dict[str, Any]
    if isinstance(action, spaces.Discrete):
        actions = {"action_count": int(action.n), "action_start": int(action.start)}
    elif isinstance(action, spaces.Box) and action.dtype.kind == "f":
        actions = {
            "action_low": tuple(action.low.ravel().tolist()),
            "action_high": tuple(action.high.ravel().tolist()),
            "action_shape": tuple(map(int, action.shape)),
        }
    else:
        raise InputError(
            f"{name} has the unsupported action space {action}. "
            "Wrap the env so that its actions are a Box of floats or Discrete."
        )
    dt = float(getattr(env.unwrapped, "dt", 0.0))
    horizon = int((env.spec and env.spec.max_episode_steps) or 0)
    return EnvSpec(name, width(parts), parts, dt=dt, horizon=horizon, **actions)


def _unsupported(name: str, space: spaces.Space[Any]) -> InputError:
    return InputError(
        f"{name} has the unsupported observation space {space}. Wrap the env so that it is a Box "
        "that is not an image, or a Dict of those, for example with FlattenObservation."
    )


def _parts(name: str, space: spaces.Space[Any], key: tuple[str, ...]) -> list[ObsPart]:
    if isinstance(space, spaces.Dict):
        return [part for k, sub in space.items() for part in _parts(name, sub, (*key, k))]
    if isinstance(space, spaces.Discrete):
        return [ObsPart(key, (), int(space.n), int(space.start))]
    if isinstance(space, spaces.Box) and len(space.shape) < 3:
        return [ObsPart(key, tuple(map(int, space.shape)))]
    raise _unsupported(name, space)


def width(parts: tuple[ObsPart, ...]) -> int:
    return sum(part.classes or math.prod(part.shape) for part in parts)


def flatten(parts: tuple[ObsPart, ...], obs: Any) -> np.ndarray:
    """One observation to [width], or a batch to [..., width], in Gymnasium's `flatten` order."""
    columns = []
    for part in parts:
        leaf = obs
        for key in part.key:
            if not isinstance(leaf, dict) or key not in leaf:
                raise InputError(f"The observation must be a dict with the entry {key!r}.")
            leaf = leaf[key]
        array = np.asarray(leaf)
        batch = array.shape[: array.ndim - len(part.shape)]
        if array.shape != batch + part.shape:
            raise InputError(
                f"The observation {'/'.join(part.key)} has the shape {array.shape}, but the env's "
                f"is {part.shape}.".replace("  ", " ")
            )
        if part.classes:
            array = array[..., None] - part.start == np.arange(part.classes)
        columns.append(array.reshape(*batch, width((part,))))
    return np.concatenate(columns, axis=-1, dtype=np.float32)


def env_action(spec: EnvSpec, action: np.ndarray) -> Any:
    """Action rows [..., action] as the plain env takes them."""
    if spec.discrete:
        return (action[..., 0].astype(np.int64) + spec.action_start)[()]
    return action.reshape(action.shape[:-1] + spec.action_shape)
