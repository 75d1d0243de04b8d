"""From Gymnasium's spaces to flat rows, and back."""

import dataclasses
import math
import reprlib
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from magail.base.errors import InputError

from ..protocol import EnvSpec, ObsPart

Space = spaces.Space[Any]
Info = dict[str, Any]  # what an env tells besides, or is told at a reset
IMAGE_AXES = 3


def describe(name: str, env: gymnasium.Env[Any, Any]) -> EnvSpec:
    """The spec of an env of which nothing is known but its spaces."""
    dt = float(getattr(env.unwrapped, "dt", 0.0))
    horizon = int((env.spec and env.spec.max_episode_steps) or 0)
    spec = spec_of(name, env.observation_space, env.action_space)
    return dataclasses.replace(spec, dt=dt, horizon=horizon)


def spec_of(name: str, observed: Space, action: Space) -> EnvSpec:
    """The spec of an env with these observation and action spaces."""
    if not isinstance(observed, spaces.Box | spaces.Dict):
        raise _unsupported(name, observed)
    parts = tuple(_parts(name, observed, ()))
    return _with_actions(EnvSpec(name, width(parts), parts), action)


def _with_actions(spec: EnvSpec, space: Space) -> EnvSpec:
    if isinstance(space, spaces.Discrete):
        return dataclasses.replace(spec, action_count=int(space.n), action_start=int(space.start))
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2), space.dtype)
    shape = tuple(map(int, space.shape or ()))
    spec = dataclasses.replace(spec, action_shape=shape, action_dtype=str(space.dtype))
    if isinstance(space, spaces.MultiDiscrete):
        counts = tuple(space.nvec.ravel().tolist())
        starts = tuple(space.start.ravel().tolist())
        return dataclasses.replace(spec, action_counts=counts, action_starts=starts)
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        low = tuple(space.low.ravel().tolist())
        high = tuple(space.high.ravel().tolist())
        return dataclasses.replace(spec, action_low=low, action_high=high)
    raise InputError(
        f"{spec.id} has the unsupported action space {space}. Wrap the env so that its actions "
        "are a Box of floats, Discrete, MultiDiscrete or MultiBinary."
    )


def _unsupported(name: str, space: Space) -> InputError:
    return InputError(
        f"{name} has the unsupported observation space {space}. Wrap the env so that it is a Box "
        "that is not an image, or a Dict of those, for example with FlattenObservation."
    )


def _parts(name: str, space: Space, key: tuple[str, ...]) -> list[ObsPart]:
    if isinstance(space, spaces.Dict):
        return [part for k, sub in space.items() for part in _parts(name, sub, (*key, k))]
    if isinstance(space, spaces.Discrete):
        return [ObsPart(key, (), int(space.n), int(space.start))]
    if isinstance(space, spaces.Box | spaces.MultiBinary) and len(space.shape) < IMAGE_AXES:
        return [ObsPart(key, tuple(map(int, space.shape)))]
    raise _unsupported(name, space)


def width(parts: tuple[ObsPart, ...]) -> int:
    """The columns that those parts take in a flat observation."""
    return sum(part.classes or math.prod(part.shape) for part in parts)


def flatten(parts: tuple[ObsPart, ...], obs: object) -> np.ndarray:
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
            what = f"The observation {'/'.join(part.key)}".strip()
            raise InputError(f"{what} has the shape {array.shape}, but the env's is {part.shape}.")
        if part.classes:
            array = array[..., None] - part.start == np.arange(part.classes)
        columns.append(array.reshape(*batch, width((part,))))
    return np.concatenate(columns, axis=-1, dtype=np.float32)


def env_action(spec: EnvSpec, action: np.ndarray) -> Any:
    """Action rows [..., action] as the plain env takes them."""
    if spec.discrete:
        action = (action + spec.first_choices).astype(spec.action_dtype)
    shaped = action.reshape(action.shape[:-1] + spec.action_shape)
    return shaped[()] if spec.discrete else shaped


def action_row(spec: EnvSpec, action: object) -> np.ndarray:
    """The reverse of `env_action`, for one action."""
    try:
        row = np.asarray(action, float).reshape(spec.action_dim)
    except (ValueError, TypeError):
        raise InputError(
            f"The policy answered {reprlib.repr(action)}, but an action of {spec.id} is an "
            f"array of the shape {spec.action_shape}."
        ) from None
    if not spec.discrete:
        return row.astype(spec.action_dtype)
    index = row - np.array(spec.first_choices)
    if ((index % 1 != 0) | (index < 0) | (index >= spec.choices)).any():
        raise InputError(f"The policy answered {row.tolist()}, which is no action of {spec.id}.")
    return index


def success_of(info: Mapping[str, Any]) -> bool | None:
    """Whether a step reached the goal, if the env says."""
    said = info.get("is_success", info.get("success"))
    return None if said is None else bool(np.all(said))
