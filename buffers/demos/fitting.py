"""Making demonstrations fit an env: mend what is unambiguous, say so, and refuse the rest."""

import dataclasses
import math
import re

import torch

from magail.base.errors import InputError
from magail.base.units import size_of
from magail.envs.protocol import EnvSpec

from .demonstrations import LEROBOT, TWO_ALIKE, Demonstrations

FAMILIAR_WIDTHS = {
    3: "Pendulum-v1",
    4: "CartPole-v1 or InvertedPendulum-v5",
    6: "Acrobot-v1",
    11: "Hopper-v5",
    17: "Walker2d-v5 or HalfCheetah-v5",
    **dict.fromkeys((27, 105, 111), "Ant-v5"),
    **dict.fromkeys((45, 348, 376), "Humanoid-v5"),
}
# Gymnasium's envs that observe in metres, radians and seconds, as do all whose state can be set.
IN_SI_UNITS = re.compile(
    r"(Acrobot|CartPole|Pendulum|Inverted(Double)?Pendulum|Reacher|Pusher|Swimmer|Hopper|Walker2d"
    r"|HalfCheetah|Ant|Humanoid(Standup)?)-v\d+"
)


def fit(
    demos: Demonstrations,
    spec: EnvSpec,
    *,
    use_actions: bool = False,
    actions_if_any: bool = False,
    action_units: str = "auto",
) -> Demonstrations:
    """The demonstrations in the env's layout and units. They lose their actions by default.

    Actions of another width than the env's are always refused, as they tell of another env.

    Args:
        use_actions: Keep the actions, and refuse data that has no usable ones.
        actions_if_any: Keep the actions if they are usable, and else drop them with a note.
        action_units: "env" for the env's units, "unit" for [-1, 1], or "auto" to tell by the data.
    """
    if demos.format == TWO_ALIKE and spec.action_dim == demos.width:
        raise InputError(
            f"{demos.name} is a pair of arrays, which may be states and actions, or two episodes. "
            "Save it as a dict of states and actions, or as a list of episodes."
        )
    if demos.format == LEROBOT and demos.layout:
        demos = _choose_entries(demos, spec)
    demos = _fit_width(_fit_layout(_fit_units(demos, spec), spec), spec)
    _check_origin(demos, spec)
    demos = _unmark_time_limits(demos, spec)
    if demos.action is not None and demos.action.shape[1] != spec.action_dim:
        demos = _from_one_hot(demos, spec)
    if use_actions:
        return _fit_actions(demos, spec, action_units)
    if not actions_if_any or demos.action is None:
        return dataclasses.replace(demos, action=None)
    try:
        return _fit_actions(demos, spec, action_units)
    except InputError as error:
        return demos.mended(f"left out its actions, which cannot be used. {error}", action=None)


def _fit_actions(demos: Demonstrations, spec: EnvSpec, units: str) -> Demonstrations:
    if demos.action is None:
        raise InputError(
            f"{demos.name} has no actions, and this method needs them. "
            "Use --algo magail, which learns from states alone."
        )
    if spec.discrete:
        return _check_choices(demos, spec)
    return _fit_to_bounds(demos, spec, units)


def _fit_units(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    """Convert the columns whose headings name a unit, where the env's units are known."""
    state = demos.headings.get("state", ())
    following = demos.headings.get("next_state", state)
    stated = [heading for heading in (*state, *following) if size_of(heading.unit) != 1]
    if not stated:
        return demos
    listed = ", ".join(dict.fromkeys(f"{name} ({unit})" for name, unit in stated))
    if not (spec.settable or IN_SI_UNITS.fullmatch(spec.id)):
        return demos.mended(f"took the units of {listed} to be those of {spec.id}.")
    for name, unit in stated:
        if size_of(unit) is None:
            raise InputError(
                f"{demos.name}: the column {name} is in {unit!r}, which is no unit that magail "
                "knows. Convert it to metres, radians and seconds, or take that out of its heading."
            )
    sizes = torch.tensor([size_of(heading.unit) for heading in state])
    pairs = zip(following, state, strict=True)
    next_sizes = torch.tensor([size_of(own.unit or other.unit) for own, other in pairs])
    return demos.mended(
        f"converted {listed} to metres, radians and seconds.",
        state=demos.state * sizes,
        next_state=demos.next_state * next_sizes,
        headings={},
    )


def _choose_entries(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    """Of LeRobot's observations, those that the env has. It stores `agent_pos` as `state`."""
    other_names = {("agent_pos",): [("state",)], (): [("state",), ("environment_state",)]}
    chosen = {}
    for part in spec.obs_parts:
        widths = (math.prod(part.shape), *spec.known_widths)
        keys = (part.key, *other_names.get(part.key, ()))
        fitting = [key for key in keys if demos.layout.get(key) in widths]
        if not fitting:
            return demos
        chosen[part.key] = fitting[0]
    indices = torch.arange(demos.width).split(list(demos.layout.values()))
    columns = dict(zip(demos.layout, indices, strict=True))
    kept = torch.cat([columns[key] for key in chosen.values()])
    return demos.mended(
        f"observes {', '.join(key[0] for key in chosen.values())}, as {spec.id} does.",
        state=demos.state[:, kept],
        next_state=demos.next_state[:, kept],
        layout={own: demos.layout[key] for own, key in chosen.items() if own},
    )


def _fit_layout(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    """Put the entries of Dict observations in the env's order, with its Discrete ones one-hot."""
    if not demos.layout:
        return demos
    wanted = {part.key: math.prod(part.shape) for part in spec.obs_parts}
    if demos.layout != wanted:
        named = [sorted(layout.items()) for layout in (demos.layout, wanted)]
        has, needs = (", ".join(f"{'/'.join(k) or 'one array'} ({n})" for k, n in x) for x in named)
        raise InputError(
            f"{demos.name} observes {has}, but {spec.id} observes {needs}. Pass its own env as "
            "--env."
        )

    def arranged(state: torch.Tensor) -> torch.Tensor:
        entries = state.split(list(demos.layout.values()), dim=1)
        columns = dict(zip(demos.layout, entries, strict=True))
        for part in (part for part in spec.obs_parts if part.classes):
            columns[part.key] = columns[part.key] == part.start + torch.arange(part.classes)
        return torch.cat([columns[part.key] for part in spec.obs_parts], dim=1).float()

    state, next_state = arranged(demos.state), arranged(demos.next_state)
    return dataclasses.replace(demos, state=state, next_state=next_state, layout={})


def _fit_width(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    widths = spec.known_widths or (spec.state_dim,)
    if demos.width not in widths and demos.width - 1 in widths:
        demos = _without_time_column(demos)
    if demos.width not in widths:
        wanted = " or ".join(map(str, widths))
        advice = "Record it in this env, or pass its env as --env."
        if spec.id in (demos.env_id or FAMILIAR_WIDTHS.get(demos.width, "")):
            advice = "The env's keywords or body change its observation: record the data with them."
        elif demos.env_id or demos.width in FAMILIAR_WIDTHS:
            advice = f"It fits {demos.env_id or FAMILIAR_WIDTHS[demos.width]}: pass that as --env."
        elif demos.width - 1 in widths:
            advice = "The extra column is not a clock: remove it, or name it episode."
        raise InputError(
            f"{demos.name} has {demos.width} values a state, but {spec.id} has {wanted}. {advice}"
        )
    if demos.width == spec.state_dim:
        return demos
    # The other columns hold body masses and contact forces, which differ between MuJoCo
    # versions and would give the expert away.
    note = f"kept the {spec.state_dim} positions and velocities of its {demos.width}-wide layout."
    return _with_columns(demos, slice(spec.state_dim), note)


def _with_columns(demos: Demonstrations, kept: slice, note: str) -> Demonstrations:
    state, next_state = (each[:, kept].contiguous() for each in (demos.state, demos.next_state))
    return demos.mended(note, state=state, next_state=next_state)


def _without_time_column(demos: Demonstrations) -> Demonstrations:
    for column, rest in ((-1, slice(None, -1)), (0, slice(1, None))):
        ticks = demos.next_state[:, column] - demos.state[:, column]
        tick = ticks.median()
        if tick != 0 and ((ticks - tick).abs() < 0.02 * tick.abs()).all():
            note = f"left out its {'last' if column else 'first'} column, which is a time column."
            return _with_columns(demos, rest, note)
    return demos


def _check_origin(demos: Demonstrations, spec: EnvSpec) -> None:
    if demos.dt and spec.dt and abs(demos.dt / spec.dt - 1) > 0.01:
        raise InputError(
            f"{demos.name} was recorded in {demos.env_id or 'an env'} with a time step of "
            f"{demos.dt:g} s, but {spec.id} has {spec.dt:g} s. Pass its own env as --env."
            " If a table's time is not the simulation's, remove that column."
        )


def _unmark_time_limits(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    if demos.trusted_ends or not spec.horizon:
        return demos
    at_limit = demos.terminated & (torch.tensor(demos.lengths)[demos.episode] >= spec.horizon)
    if not at_limit.any():
        return demos
    note = f"read {int(at_limit.sum())} falls at step {spec.horizon} as the time limit."
    return demos.mended(note, terminated=demos.terminated & ~at_limit)


def _from_one_hot(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    action = demos.action
    assert action is not None
    if action.shape[1] == spec.action_count and ((action == 1).sum(1) == action.abs().sum(1)).all():
        index = action.argmax(dim=1, keepdim=True).float() + spec.action_start
        return demos.mended("read its actions as one-hot.", action=index)
    raise InputError(
        f"{demos.name} has {action.shape[1]} values an action, but {spec.id} has "
        f"{spec.action_dim}. Pass its own env as --env."
    )


def _check_choices(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    assert demos.action is not None
    index = demos.action - torch.tensor(spec.first_choices)
    wrong = (index != index.round()) | (index < 0) | (index >= torch.tensor(spec.choices))
    if wrong.any():
        row, column = wrong.nonzero()[0].tolist()
        raise InputError(
            f"{demos.name} has the action {float(demos.action[row, column]):g} in row {row}, "
            f"which is not one of the {spec.choices[column]} choices of {spec.id}. Pass its own "
            "env as --env."
        )
    return dataclasses.replace(demos, action=index)


def _fit_to_bounds(demos: Demonstrations, spec: EnvSpec, units: str) -> Demonstrations:
    action = demos.action
    assert action is not None
    low, high = torch.tensor(spec.action_low), torch.tensor(spec.action_high)
    scalable = (high - low).isfinite().all() and ((low != -1) | (high != 1)).any()
    if scalable and (units == "unit" or (units == "auto" and _look_scaled(demos, low, high))):
        action = (high + low) / 2 + (high - low) / 2 * action
        demos = demos.mended("scaled its actions from [-1, 1] to the env's bounds.", action=action)
    outside = (action < low - 1e-6) | (action > high + 1e-6)
    if not outside.any():
        return demos
    note = f"clipped {outside.float().mean():.1%} of its action values to the env's bounds."
    return demos.mended(note, action=action.clamp(low, high))


def _look_scaled(demos: Demonstrations, low: torch.Tensor, high: torch.Tensor) -> bool:
    action = demos.action
    assert action is not None
    peak = float(action.abs().max())
    if demos.format.startswith("magail") or peak > 1:
        return False
    if ((action >= low - 1e-6) & (action <= high + 1e-6)).all():
        return peak == 1.0 and int((action.abs() == 1).sum()) > 2  # held at a limit the env lacks
    if peak >= 0.95:
        return True
    raise InputError(
        f"{demos.name} has actions up to {peak:.2f}, past the env's bounds but within 1, so they "
        "may be unclipped or scaled to [-1, 1]. Say which with --expert-actions env or unit."
    )
