"""Action masks: which of its discrete actions an env allows at a step.

An env gives one as `action_mask` in its observation or its info, as Gymnasium and PettingZoo
suggest, or from a method `action_masks()`, as Stable-Baselines3's MaskablePPO asks.
"""

from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from magail.base.errors import InputError

from ..protocol import EnvSpec
from .spaces import Info, Space

MASK = "action_mask"


class MaskInInfo(gymnasium.Wrapper):
    """Puts what an env's `action_masks()` returns into the info of every reset and step."""

    def reset(self, **options: Any) -> tuple[object, Info]:
        obs, info = self.env.reset(**options)
        return obs, self._with_mask(info)

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, self._with_mask(info)

    def _with_mask(self, info: Info) -> Info:
        return {**info, MASK: self.env.get_wrapper_attr("action_masks")()}


def legal_actions(spec: EnvSpec, obs: object, info: object = None) -> np.ndarray | None:
    """The choices that are allowed after a reset or a step.

    Returns:
        Booleans [..., choices], with the columns of a MultiDiscrete action side by side. None if
        the env gives no mask, or its actions are continuous.
    """
    if not spec.discrete:
        return None
    for holder in (info, obs):
        if isinstance(holder, Mapping) and holder.get(MASK) is not None:
            return _as_booleans(spec, holder[MASK])
    return None


def _as_booleans(spec: EnvSpec, mask: object) -> np.ndarray:
    if isinstance(mask, tuple | list) and [np.size(part) for part in mask] == list(spec.choices):
        mask = np.hstack(mask)  # Gymnasium's form for a MultiDiscrete: an array for each column
    legal = np.atleast_1d(np.asarray(mask, dtype=object)).astype(bool)
    if legal.shape[-1] != sum(spec.choices):
        raise InputError(
            f"The {MASK} of {spec.id} has the shape {legal.shape}, but must have one value for "
            f"each of its {sum(spec.choices)} choices."
        )
    # An episode's last step may allow nothing. The env ignores what is chosen there.
    for column in _by_column(spec, legal):
        column |= ~column.any(axis=-1, keepdims=True)
    return legal


def _by_column(spec: EnvSpec, legal: np.ndarray) -> list[np.ndarray]:
    return np.split(legal, np.cumsum(spec.choices)[:-1], axis=-1)


def stack_masks(spec: EnvSpec, masks: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """Several agents' or envs' masks [N, choices], or None if none of them has one."""
    if all(mask is None for mask in masks):
        return None
    everything = np.ones(sum(spec.choices), bool)
    return np.stack([everything if mask is None else mask for mask in masks])


def allows(spec: EnvSpec, legal: np.ndarray | None, action: Any) -> bool:
    """Whether a mask allows an action, which is given as the env takes it."""
    if legal is None:
        return True
    indices = np.ravel(action) - spec.first_choices
    return all(column[i] for column, i in zip(_by_column(spec, legal), indices, strict=True))


def random_action(space: Space, spec: EnvSpec, legal: np.ndarray | None) -> Any:
    """A uniformly drawn action among the allowed ones, from the space's own generator."""
    if legal is None:
        return space.sample()
    indices = [space.np_random.choice(np.flatnonzero(one)) for one in _by_column(spec, legal)]
    action = np.add(indices, spec.first_choices).astype(spec.action_dtype)
    return action.reshape(spec.action_shape)[()]
