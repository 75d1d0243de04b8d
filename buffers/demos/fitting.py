"""Making demonstrations fit an env: repair what is unambiguous, say so, and refuse the rest."""

import dataclasses
import math
import re

import torch

from magail.base.errors import InputError
from magail.base.units import size_of
from magail.envs.protocol import EnvSpec

from .actions import fit_action_width, fit_actions
from .demonstrations import LEROBOT, TWO_ALIKE, Demonstrations
from .values import EntryKey

# The envs that an error suggests, by the number of values in a state.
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
    demos = _fit_units(demos, spec)
    demos = _fit_layout(demos, spec)
    demos = _fit_width(demos, spec)
    _check_time_step(demos, spec)
    demos = _unmark_time_limits(demos, spec)
    demos = fit_action_width(demos, spec)

    if use_actions:
        return fit_actions(demos, spec, action_units)
    if not actions_if_any or demos.action is None:
        return dataclasses.replace(demos, action=None)
    try:
        return fit_actions(demos, spec, action_units)
    except InputError as error:
        return demos.noted(f"ignored its actions, which cannot be used. {error}", action=None)


def _fit_units(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    """Convert the columns whose headings name a unit, where the env's units are known."""
    state = demos.headings.get("state", ())
    following = demos.headings.get("next_state", state)
    stated = [heading for heading in (*state, *following) if size_of(heading.unit) != 1]
    if not stated:
        return demos
    listed = ", ".join(dict.fromkeys(f"{name} ({unit})" for name, unit in stated))
    if not (spec.settable or IN_SI_UNITS.fullmatch(spec.id)):
        return demos.noted(f"took the units of {listed} to be those of {spec.id}.")
    for name, unit in stated:
        if size_of(unit) is None:
            raise InputError(
                f"{demos.name}: the column {name} is in {unit!r}, which is no unit that magail "
                "knows. Convert it to metres, radians and seconds, or take that out of its heading."
            )
    sizes = torch.tensor([size_of(heading.unit) for heading in state])
    pairs = zip(following, state, strict=True)
    next_sizes = torch.tensor([size_of(own.unit or other.unit) for own, other in pairs])
    return demos.noted(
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
    return demos.noted(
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
        has = _listed(demos.layout)
        needs = _listed(wanted)
        raise InputError(
            f"{demos.name} observes {has}, but {spec.id} observes {needs}. Pass its own env as "
            "--env."
        )

    def arranged(state: torch.Tensor) -> torch.Tensor:
        entries = state.split(list(demos.layout.values()), dim=1)
        columns = dict(zip(demos.layout, entries, strict=True))
        for part in spec.obs_parts:
            if part.classes:
                columns[part.key] = columns[part.key] == part.start + torch.arange(part.classes)
        return torch.cat([columns[part.key] for part in spec.obs_parts], dim=1).float()

    return dataclasses.replace(
        demos, state=arranged(demos.state), next_state=arranged(demos.next_state), layout={}
    )


def _listed(layout: dict[EntryKey, int]) -> str:
    entries = sorted(layout.items())
    return ", ".join(f"{'/'.join(key) or 'one array'} ({width})" for key, width in entries)


def _fit_width(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    widths = spec.known_widths or (spec.state_dim,)
    if demos.width not in widths and demos.width - 1 in widths:
        demos = _without_time_column(demos)
    if demos.width not in widths:
        wanted = " or ".join(map(str, widths))
        advice = _advice_on_width(demos, spec.id, widths)
        raise InputError(
            f"{demos.name} has {demos.width} values a state, but {spec.id} has {wanted}. {advice}"
        )
    if demos.width == spec.state_dim:
        return demos
    # The other columns hold body masses and contact forces, which differ between MuJoCo
    # versions and would give the expert away.
    note = f"kept the {spec.state_dim} positions and velocities of its {demos.width}-wide layout."
    return _with_columns(demos, slice(spec.state_dim), note)


def _advice_on_width(demos: Demonstrations, env_id: str, widths: tuple[int, ...]) -> str:
    likely_envs = demos.env_id or FAMILIAR_WIDTHS.get(demos.width, "")
    if env_id in likely_envs:
        return "The env's keywords or body change its observation: record the data with them."
    if likely_envs:
        return f"It fits {likely_envs}: pass that as --env."
    if demos.width - 1 in widths:
        return "The extra column is not a clock: remove it, or name it episode."
    return "Record it in this env, or pass its env as --env."


def _with_columns(demos: Demonstrations, kept: slice, note: str) -> Demonstrations:
    state = demos.state[:, kept].contiguous()
    next_state = demos.next_state[:, kept].contiguous()
    return demos.noted(note, state=state, next_state=next_state)


def _without_time_column(demos: Demonstrations) -> Demonstrations:
    if _is_clock(demos, -1):
        note = "left out its last column, which is a time column."
        return _with_columns(demos, slice(None, -1), note)
    if _is_clock(demos, 0):
        note = "left out its first column, which is a time column."
        return _with_columns(demos, slice(1, None), note)
    return demos


def _is_clock(demos: Demonstrations, column: int) -> bool:
    """Whether a column of the state changes by the same amount in every step."""
    ticks = demos.next_state[:, column] - demos.state[:, column]
    tick = ticks.median()
    return bool(tick != 0 and ((ticks - tick).abs() < 0.02 * tick.abs()).all())


def _check_time_step(demos: Demonstrations, spec: EnvSpec) -> None:
    if demos.dt and spec.dt and abs(demos.dt / spec.dt - 1) > 0.01:
        raise InputError(
            f"{demos.name} was recorded in {demos.env_id or 'an env'} with a time step of "
            f"{demos.dt:g} s, but {spec.id} has {spec.dt:g} s. Pass its own env as --env."
            " If a table's time is not the simulation's, remove that column."
        )


def _unmark_time_limits(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    """Where one flag marks every end, an episode as long as the time limit did not terminate."""
    if demos.trusted_ends or not spec.horizon:
        return demos
    at_limit = demos.terminated & (torch.tensor(demos.lengths)[demos.episode] >= spec.horizon)
    if not at_limit.any():
        return demos
    note = f"read {int(at_limit.sum())} falls at step {spec.horizon} as the time limit."
    return demos.noted(note, terminated=demos.terminated & ~at_limit)
