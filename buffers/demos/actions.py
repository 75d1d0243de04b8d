"""Making the actions of demonstrations fit an env's action space."""

import dataclasses

import torch
from torch import Tensor

from magail.base.errors import InputError
from magail.envs.protocol import EnvSpec

from .demonstrations import Demonstrations

BOUND_TOLERANCE = 1e-6  # in the env's units
NEAR_ONE = 0.95  # actions past the env's bounds that reach this far were scaled to [-1, 1]


def fit_action_width(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    """Turn one-hot actions into indices, and refuse any others of another width than the env's."""
    action = demos.action
    if action is None or action.shape[1] == spec.action_dim:
        return demos
    is_one_hot = ((action == 1).sum(dim=1) == action.abs().sum(dim=1)).all()
    if action.shape[1] == spec.action_count and is_one_hot:
        index = action.argmax(dim=1, keepdim=True).float() + spec.action_start
        return demos.noted("read its actions as one-hot.", action=index)
    raise InputError(
        f"{demos.name} has {action.shape[1]} values an action, but {spec.id} has "
        f"{spec.action_dim}. Pass its own env as --env."
    )


def fit_actions(demos: Demonstrations, spec: EnvSpec, units: str) -> Demonstrations:
    """Continuous actions within the env's bounds, or discrete ones counted from 0.

    Args:
        units: "env" for the env's units, "unit" for [-1, 1], or "auto" to tell by the data.
    """
    if demos.action is None:
        raise InputError(
            f"{demos.name} has no actions, and this method needs them. "
            "Use --algo magail, which learns from states alone."
        )
    if spec.discrete:
        return _fit_to_choices(demos, demos.action, spec)
    return _fit_to_bounds(demos, demos.action, spec, units)


def _fit_to_choices(demos: Demonstrations, action: Tensor, spec: EnvSpec) -> Demonstrations:
    index = action - torch.tensor(spec.first_choices)
    wrong = (index != index.round()) | (index < 0) | (index >= torch.tensor(spec.choices))
    if wrong.any():
        row, column = wrong.nonzero()[0].tolist()
        raise InputError(
            f"{demos.name} has the action {float(action[row, column]):g} in row {row}, "
            f"which is not one of the {spec.choices[column]} choices of {spec.id}. Pass its own "
            "env as --env."
        )
    return dataclasses.replace(demos, action=index)


def _fit_to_bounds(
    demos: Demonstrations, action: Tensor, spec: EnvSpec, units: str
) -> Demonstrations:
    low = torch.tensor(spec.action_low)
    high = torch.tensor(spec.action_high)
    scalable = (high - low).isfinite().all() and ((low != -1) | (high != 1)).any()
    if scalable and units == "auto" and _look_scaled(demos, action, low, high):
        units = "unit"
    if scalable and units == "unit":
        action = (high + low) / 2 + (high - low) / 2 * action
        demos = demos.noted("scaled its actions from [-1, 1] to the env's bounds.", action=action)
    outside = _outside(action, low, high)
    if not outside.any():
        return demos
    note = f"clipped {outside.float().mean():.1%} of its action values to the env's bounds."
    return demos.noted(note, action=action.clamp(low, high))


def _outside(action: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return (action < low - BOUND_TOLERANCE) | (action > high + BOUND_TOLERANCE)


def _look_scaled(demos: Demonstrations, action: Tensor, low: Tensor, high: Tensor) -> bool:
    """Whether the actions are in [-1, 1] and not in the env's units. Doubtful ones are refused."""
    peak = float(action.abs().max())
    if demos.format.startswith("magail") or peak > 1:
        return False
    if not _outside(action, low, high).any():
        # They are if they saturate at a limit that the env does not have.
        return peak == 1.0 and int((action.abs() == 1).sum()) > 2
    if peak >= NEAR_ONE:
        return True
    raise InputError(
        f"{demos.name} has actions up to {peak:.2f}, past the env's bounds but within 1, so they "
        "may be unclipped or scaled to [-1, 1]. Say which with --expert-actions env or unit."
    )
