"""From named arrays, which is what every reader produces, to checked demonstrations."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from magail.base import limits, memory
from magail.base.errors import InputError
from magail.envs.protocol import EnvSpec

from ..transitions import Transitions
from .demonstrations import Demonstrations, join

STATES = ("state", "states", "obs", "observation", "observations")
ALIASES = {
    "state": STATES,
    "next_state": tuple(f"next_{name}" for name in STATES),
    "action": ("action", "actions", "acts"),
    "reward": ("reward", "rewards", "rews"),
    "done": ("done", "dones", "terminal", "terminals", "terminated", "terminations"),
    "timeout": ("timeout", "timeouts", "truncated", "truncations"),
    "start": ("episode_start", "episode_starts"),
    "episode": ("episode", "episodes", "episode_id", "episode_ids"),
}
ROLES = {alias: role for role, aliases in ALIASES.items() for alias in aliases}
# These count only where a role has none of the names above.
SHORT_NAMES = dict.fromkeys(("acs", "ac", "act"), "action") | {"ob": "state", "rew": "reward"}
SHORT_NAMES |= dict.fromkeys(("next_ob", "obs2", "obs_next", "new_obs"), "next_state")
VECTORS = ("state", "next_state", "action")
USUAL_EXTRAS = re.compile(
    "info|meta|format|version|env_id|dt$|episode_|ep_|lengths?$|action|reward"
)
LEAP = 3.0  # a false pair moves at least this many times as far as the longest usual step


def from_arrays(arrays: Mapping[str, Any], name: str, format: str = "arrays") -> Demonstrations:
    """Read arrays with a row per step. Keys that `ALIASES` does not list are passed over."""
    columns = _columns(arrays, name)
    state, next_state = columns["state"], columns.get("next_state")
    ends = _marked_ends(columns)
    notes = []
    unread = [
        str(key)
        for key in arrays
        if not USUAL_EXTRAS.match(str(key)) and key not in by_role(arrays, name).values()
    ]
    if unread and "action" not in columns and ", episode " not in name:
        notes.append(f"{name}: found no actions, and passed over {', '.join(unread[:12])}.")
    if next_state is None:
        next_state = np.roll(state, -1, axis=0)
        if not {"start", "episode", "timeout"} & columns.keys():
            _refuse_unmarked_resets(state, next_state, ends, name)
        keep = ~ends  # an episode's last row has no successor
    else:
        ends, false = _find_resets(state, next_state, ends, "start" in columns)
        keep = ~false
        if false.any():
            notes.append(f"{name}: dropped {false.sum()} false pairs that span a reset.")
    if not keep.any():
        raise InputError(f"{name} holds no pair of successive states. Record longer episodes.")

    starts = np.flatnonzero(np.roll(ends, 1))
    episode = np.cumsum(ends) - ends
    reward = columns.get("reward")
    terminated = columns.get("done", np.zeros(len(state))) > 0
    if "next_state" not in columns:  # the fall moves to the last pair that is left
        terminated = np.roll(terminated, -1) & ~ends
    fields = {"state": state, "next_state": next_state, "action": columns.get("action")}
    fields |= {"reward": reward, "terminated": terminated, "episode": episode}
    fields["time"] = np.arange(len(state)) - starts[episode]
    tensors: Any = {key: torch.from_numpy(v[keep]) for key, v in fields.items() if v is not None}
    return Demonstrations(
        lengths=tuple(np.bincount(episode).tolist()),
        returns=() if reward is None else tuple(np.bincount(episode, reward).tolist()),
        name=name,
        format=format,
        trusted_ends="timeout" in columns,
        layout=_layout(arrays),
        notes=tuple(notes),
        **tensors,
    )


def from_episodes(episodes: Sequence[Any], name: str, format: str = "arrays") -> Demonstrations:
    """Read a list of episodes, each a mapping of arrays or one array of states."""
    if not len(episodes):
        raise InputError(f"{name} holds no episodes. Record some.")
    parts: list[Demonstrations] = []
    first = episodes[0]
    for value in first.values() if isinstance(first, dict) else [first]:
        if len({id(episode) for episode in episodes}) < len(episodes):
            check_count([value] * len(episodes), name)
    for index, episode in enumerate(episodes):
        arrays = episode if isinstance(episode, Mapping) else {"state": episode}
        parts.append(from_arrays(arrays, f"{name}, episode {index}", format))
        for role in ("state", "action"):
            shapes = {getattr(getattr(p, role), "shape", (0,))[1:] for p in (parts[0], parts[-1])}
            if len(shapes) > 1:
                raise InputError(
                    f"{name}: the {role}s of episode {index} differ in width from those of "
                    "episode 0. Keep the episodes of one env in a file."
                )
    return dataclasses.replace(join(parts), name=name)


def as_transitions(arrays: Mapping[str, Any], spec: EnvSpec) -> Transitions:
    """Loose samples in any order, checked against the env but otherwise taken as they are."""
    columns = {role: torch.from_numpy(a) for role, a in _columns(arrays, "the samples").items()}
    if "next_state" not in columns:
        raise InputError("The samples need a next_state (or next_obs) beside each state.")
    action, width = columns.get("action"), columns["state"].shape[1]
    if width not in (spec.known_widths or (spec.state_dim,)):
        raise InputError(
            f"The samples have {width} values a state, but {spec.id} has {spec.state_dim}."
        )
    if action is not None and action.shape[1] != spec.action_dim:
        raise InputError(
            f"The samples have {action.shape[1]} values an action, but {spec.id} has "
            f"{spec.action_dim}."
        )
    states = (columns[role][:, : spec.state_dim] for role in ("state", "next_state"))
    ended = columns["done"] > 0 if "done" in columns else None
    action = None if action is None else action - torch.tensor(spec.first_choices)
    return Transitions(*states, action, ended)  # type: ignore[call-arg]


def by_role(arrays: Mapping[str, Any], name: str) -> dict[str, str]:
    """The key of each role that there is."""
    keys: dict[str, str] = {}
    for known in (ROLES, SHORT_NAMES):
        found: dict[str, str] = {}
        for key in arrays:
            role = known.get(str(key).strip().lower())
            if role is None or role in keys or arrays[key] is None:
                continue
            if role in found:
                raise InputError(f"{name} has both {found[role]} and {key}. Keep one of them.")
            found[role] = key
        keys |= found
    return keys


def shape_of(value: Any) -> tuple[int, ...]:
    """Of an array, or of nested lists by their first items."""
    shape: tuple[int, ...] = ()
    while isinstance(value, list | tuple) or (
        getattr(value, "dtype", 0) == np.dtype(object) and value.ndim
    ):
        if not len(value) or len(shape) > limits.NESTING:
            return (*shape, len(value))
        shape, value = (*shape, len(value)), value[0]
    return (*shape, *getattr(value, "shape", ()))


def check_count(value: Any, where: str) -> None:
    """Before it is copied: a small file can repeat one row, or one list, any number of times."""
    count = math.prod(shape_of(value))
    limits.check(where, count, limits.VALUES, "values", "Use a part of it.")
    memory.require(count * limits.BYTES_A_VALUE, where, "Use a part of it.")


def _columns(arrays: Mapping[str, Any], name: str) -> dict[str, np.ndarray]:
    """The arrays by role: finite, and all of one length."""
    columns: dict[str, np.ndarray] = {}
    keys = by_role(arrays, name)
    for role, key in keys.items():
        columns[role] = _numbers(arrays[key], role, f"{name}: {key}")
    if "state" not in columns:
        found = ", ".join(map(str, list(arrays)[:12])) or "nothing"
        raise InputError(
            f"{name} is not a file of demonstrations: it holds {found}, but none of "
            f"{', '.join(ALIASES['state'])}."
        )
    sizes = ", ".join(f"{keys[role]} has {len(column)}" for role, column in columns.items())
    _close_last_step(columns)
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{name} has arrays of unequal length: {sizes} rows. Record it again.")
    state = columns["state"]
    if (next_state := columns.get("next_state", state)).shape != state.shape:
        raise InputError(
            f"{name} has {state.shape[1]} values a row in {keys['state']} but "
            f"{next_state.shape[1]} in {keys['next_state']}. Record both alike."
        )
    return columns


def _leaves(value: Any) -> dict[tuple[str, ...], Any]:
    """The arrays of Dict observations by their keys, sorted; empty for any other value.

    They come as a dict of arrays, or as a dict for each step.
    """
    listed = isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)
    if listed and len(value) and all(isinstance(step, Mapping) for step in value):
        value = {key: [step.get(key) for step in value] for key in value[0]}
    if not isinstance(value, Mapping):
        return {}
    inner = {str(key): _leaves(leaf) or {(): leaf} for key, leaf in value.items()}
    return {(key, *rest): leaf for key in sorted(inner) for rest, leaf in inner[key].items()}


def _layout(arrays: Mapping[str, Any]) -> dict[tuple[str, ...], int]:
    """The width of each entry of a Dict observation, in the order of the state's columns."""
    state = arrays[by_role(arrays, "")["state"]]
    return {key: np.asarray(leaf[0]).size for key, leaf in _leaves(state).items()}


def _numbers(value: Any, role: str, where: str) -> np.ndarray:
    if role in VECTORS and (leaves := _leaves(value)):
        arrays = [_numbers(leaf, "leaf", "/".join([where, *key])) for key, leaf in leaves.items()]
        if len({len(array) for array in arrays}) > 1:
            sizes = (f"{'/'.join(key)} has {len(a)}" for key, a in zip(leaves, arrays, strict=True))
            raise InputError(f"{where} has entries of unequal length: {', '.join(sizes)} rows.")
        return np.concatenate(arrays, axis=1)
    check_count(value, where)
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().to(torch.float64 if role == "episode" else torch.float32)
    try:
        if isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim == 1:
            value = [np.ravel(row) for row in value]  # such as [True, array([False]), ...]
        if np.iscomplexobj(value):
            raise TypeError
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.float64 if role == "episode" else np.float32)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{where} is not an array of numbers with rows of one width.") from None
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{where} is empty. Record some steps.")
    if array.ndim == 3 and array.shape[1] == 1:  # recorded through a vector env of one
        array = array[:, 0]
    if role != "leaf" and (array.ndim > 3 or (role not in VECTORS and array.size != len(array))):
        wanted = "[steps, values]" if role in VECTORS else "[steps]"
        raise InputError(f"{where} has the shape {array.shape}. It must be {wanted}.")
    array = array.reshape(len(array), -1)
    if not (finite := np.isfinite(array)).all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"{where} is not finite in row {row}, column {column} (counted from 0). "
            "Mend or remove that episode."
        )
    return array if role in (*VECTORS, "leaf") else array[:, 0]


def _close_last_step(columns: dict[str, np.ndarray]) -> None:
    """One episode with T + 1 states and T of everything else becomes T pairs."""
    others = {len(column) for role, column in columns.items() if role != "state"}
    if "next_state" not in columns and others == {len(columns["state"]) - 1}:
        columns["state"], columns["next_state"] = columns["state"][:-1], columns["state"][1:]


def _marked_ends(columns: dict[str, np.ndarray]) -> np.ndarray:
    ends = np.zeros(len(columns["state"]), bool)
    for role in ("done", "timeout"):
        ends |= columns.get(role, 0) > 0
    if "start" in columns:
        ends[:-1] |= columns["start"][1:] > 0
    if "episode" in columns:
        ends[:-1] |= np.diff(columns["episode"]) != 0
    ends[-1] = True
    return ends


def _leaps(state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
    """The rows that move far more than steps do, on many columns at once."""
    moves = np.abs(next_state - state)
    usual = np.quantile(moves[:: max(len(moves) // 20_000, 1)], 0.99, axis=0)
    moving = usual > 0
    if len(state) < 200 or not moving.any():
        return np.zeros(len(state), bool)
    sizes = moves[:, moving] / usual[moving]
    far = (sizes > LEAP).sum(axis=1) >= max(2, moving.sum() // 10)
    # A controller's sharp correction is large too, but so are the steps around it.
    total = sizes.sum(axis=1)
    around = np.max([np.roll(total, shift) for shift in (-1, 1, 2, 3)], axis=0)
    return far & (total > 2 * around)


def _find_resets(
    state: np.ndarray, next_state: np.ndarray, ends: np.ndarray, marked_by_starts: bool
) -> tuple[np.ndarray, np.ndarray]:
    """All the rows that end an episode, and the pairs that span a reset."""
    joined = np.append(np.isclose(next_state[:-1], state[1:], 1e-5, 1e-6).all(axis=1), False)
    false = np.zeros(len(state), bool)
    if joined.mean() < 0.5:  # shuffled or thinned pairs: their order says nothing
        return ends, false
    marked_and_joined = ends & joined
    # Two collectors leave the chain of states unbroken at a reset, with one false pair in it.
    # Vector envs put it last in the old episode; the common .pth collector first in the new.
    rows = np.flatnonzero(marked_and_joined)
    scale = state.std(axis=0) + 1e-8
    last, first = (np.abs((next_state[r] - state[r]) / scale).sum() for r in (rows, rows + 1))
    if len(rows) and (marked_by_starts or last > first):
        false[rows] = True
        false[-1] = ends[:-1].sum() == len(rows)  # the last episode was recorded like the others
    elif len(rows):
        false[rows + 1] = True
    if marked_by_starts:  # which, unlike `done`, also marks time limits
        return ends | ~joined, false
    unmarked = _returns_to_start(state, next_state) & np.roll(joined, 1) & ~false & ~ends
    return ends | ~joined | np.roll(unmarked, -1), false | unmarked


def _returns_to_start(state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
    """The leaps that land beside the very first state, as only a reset does."""
    leaps = _leaps(state, next_state)
    rows, scale = np.flatnonzero(leaps), state.std(axis=0) + 1e-8
    before, after = (np.abs((s[rows] - state[0]) / scale).mean(1) for s in (state, next_state))
    leaps[rows] = after < 0.5 * before
    return leaps


def _refuse_unmarked_resets(
    state: np.ndarray, next_state: np.ndarray, ends: np.ndarray, name: str
) -> None:
    if len(rows := np.flatnonzero(_returns_to_start(state, next_state) & ~ends)):
        raise InputError(
            f"{name} leaps back to its first state after row {rows[0]} (counted from 0), but marks "
            "no episode end there. Add an array or column named episode."
        )
