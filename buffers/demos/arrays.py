"""From named arrays, which is what every reader produces, to checked demonstrations."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError
from magail.envs.protocol import EnvSpec

from ..transitions import Transitions
from .demonstrations import Demonstrations, join
from .resets import find_resets, refuse_unmarked_resets
from .roles import BOUNDARIES, STATES, VECTORS, by_role
from .values import Arrays, EntryKey, Raw, as_scalars, as_vectors, check_count, dict_entries

# How the keys begin that files often have beside their steps, and that are worth no note.
USUAL_EXTRAS = re.compile(
    "info|meta|format|version|env_id|dt$|episode_|ep_|lengths?$|action|reward"
)

Columns = dict[str, np.ndarray]  # by role, [steps] or [steps, values]


def from_arrays(arrays: Arrays, name: str, format: str = "arrays") -> Demonstrations:
    """Read arrays that have a row for each step. Keys without a role are passed over.

    Args:
        name: What errors and notes call the data, such as its path.
        format: The name of the file's format.
    """
    columns = _columns(arrays, name)
    _flag_final_states(columns)
    notes = _note_on_missing_actions(arrays, columns, name)
    state = columns["state"]
    ends = _marked_ends(columns)
    terminated = columns.get("done", np.zeros(len(state))) > 0

    if "next_state" in columns:
        next_state = columns["next_state"]
        ends, false_pairs = find_resets(state, next_state, ends, "start" in columns)
        keep = ~false_pairs
        if false_pairs.any():
            notes.append(f"{name}: dropped {false_pairs.sum()} false pairs that span a reset.")
    else:
        next_state = np.roll(state, -1, axis=0)
        if BOUNDARIES.isdisjoint(columns):
            refuse_unmarked_resets(state, next_state, ends, name)
        # An episode's last row has no successor, so a fall moves to the pair before it.
        keep = ~ends
        terminated = np.roll(terminated, -1) & ~ends
    if not keep.any():
        raise InputError(f"{name} holds no pair of successive states. Record longer episodes.")

    episode = np.cumsum(ends) - ends
    first_rows = np.flatnonzero(np.roll(ends, 1))
    time = np.arange(len(state)) - first_rows[episode]
    returns: tuple[float, ...] = ()
    if "reward" in columns:
        returns = tuple(np.bincount(episode, columns["reward"]).tolist())

    def kept(column: np.ndarray) -> Tensor:
        return torch.from_numpy(column[keep])

    optional = {role: kept(columns[role]) for role in ("action", "reward") if role in columns}
    return Demonstrations(
        state=kept(state),
        next_state=kept(next_state),
        terminated=kept(terminated),
        episode=kept(episode),
        time=kept(time),
        lengths=tuple(np.bincount(episode).tolist()),
        action=optional.get("action"),
        reward=optional.get("reward"),
        returns=returns,
        name=name,
        format=format,
        trusted_ends="timeout" in columns,
        layout=_layout(arrays),
        notes=tuple(notes),
    )


def from_episodes(episodes: Sequence[Raw], name: str, format: str = "arrays") -> Demonstrations:
    """Read a list of episodes, each of them named arrays or one array of states."""
    if not len(episodes):
        raise InputError(f"{name} holds no episodes. Record some.")
    _check_repeats(episodes, name)
    parts: list[Demonstrations] = []
    for index, episode in enumerate(episodes):
        if not isinstance(episode, Mapping):
            episode = {"state": episode}
        parts.append(from_arrays(episode, f"{name}, episode {index}", format))
        first_widths = _widths(parts[0])
        for role, width in _widths(parts[-1]).items():
            if width != first_widths[role]:
                raise InputError(
                    f"{name}: the {role}s of episode {index} differ in width from those of "
                    "episode 0. Keep the episodes of one env in a file."
                )
    return dataclasses.replace(join(parts), name=name)


def as_transitions(arrays: Arrays, spec: EnvSpec) -> Transitions:
    """Loose samples in any order, checked against the env but otherwise taken as they are."""
    columns = _columns(arrays, "the samples")
    tensors = {role: torch.from_numpy(column) for role, column in columns.items()}
    if "next_state" not in tensors:
        raise InputError("The samples need a next_state (or next_obs) beside each state.")
    width = tensors["state"].shape[1]
    if width not in (spec.known_widths or (spec.state_dim,)):
        raise InputError(
            f"The samples have {width} values a state, but {spec.id} has {spec.state_dim}."
        )
    action = tensors.get("action")
    if action is not None:
        if action.shape[1] != spec.action_dim:
            raise InputError(
                f"The samples have {action.shape[1]} values an action, but {spec.id} has "
                f"{spec.action_dim}."
            )
        action = action - torch.tensor(spec.first_choices)
    terminated = None
    if "done" in tensors:
        terminated = tensors["done"] > 0
    return Transitions(
        state=tensors["state"][:, : spec.state_dim],
        next_state=tensors["next_state"][:, : spec.state_dim],
        action=action,
        terminated=terminated,
    )


def _columns(arrays: Arrays, name: str) -> Columns:
    """The arrays by role: finite, and all of one length."""
    keys = by_role(arrays, name)
    columns: Columns = {}
    for role, key in keys.items():
        if role in VECTORS:
            columns[role] = as_vectors(arrays[key], f"{name}: {key}")
        else:
            columns[role] = as_scalars(arrays[key], f"{name}: {key}", double=role == "episode")
    if "state" not in columns:
        found = ", ".join(map(str, list(arrays)[:12])) or "nothing"
        raise InputError(
            f"{name} is not a file of demonstrations: it holds {found}, but none of "
            f"{', '.join(STATES)}."
        )
    sizes = ", ".join(f"{keys[role]} has {len(column)}" for role, column in columns.items())
    _pair_with_last_state(columns)
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{name} has arrays of unequal length: {sizes} rows. Record it again.")
    state = columns["state"]
    next_state = columns.get("next_state", state)
    if next_state.shape != state.shape:
        raise InputError(
            f"{name} has {state.shape[1]} values a row in {keys['state']} but "
            f"{next_state.shape[1]} in {keys['next_state']}. Record both alike."
        )
    return columns


def _pair_with_last_state(columns: Columns) -> None:
    """One episode with T + 1 states and T of everything else becomes T pairs."""
    state = columns["state"]
    other_lengths = {len(column) for role, column in columns.items() if role != "state"}
    if "next_state" not in columns and other_lengths == {len(state) - 1}:
        columns["state"] = state[:-1]
        columns["next_state"] = state[1:]


def _flag_final_states(columns: Columns) -> None:
    """Where an episode's last step is flagged and its final state follows, flag that row instead.

    The final state would otherwise count as an episode of its own.
    """
    if "episode" not in columns or "next_state" in columns:
        return
    is_last = np.append(np.diff(columns["episode"]) != 0, True)
    is_last_step = np.roll(is_last, -1) & ~is_last
    for role in columns.keys() & {"done", "timeout"}:
        flagged = columns[role] > 0
        early = flagged & is_last_step
        columns[role] = (flagged & ~early) | np.roll(early, 1)


def _note_on_missing_actions(arrays: Arrays, columns: Columns, name: str) -> list[str]:
    """Actions may be there under a name that is not known. One note a file is enough."""
    if "action" in columns or ", episode " in name:
        return []
    read = by_role(arrays, name).values()
    unread = [str(key) for key in arrays if key not in read and not USUAL_EXTRAS.match(str(key))]
    if not unread:
        return []
    return [f"{name}: found no actions, and passed over {', '.join(unread[:12])}."]


def _marked_ends(columns: Columns) -> np.ndarray:
    """[steps], the rows that the file marks as an episode's last."""
    ends = np.zeros(len(columns["state"]), bool)
    for role in ("done", "timeout"):
        if role in columns:
            ends |= columns[role] > 0
    if "start" in columns:
        ends[:-1] |= columns["start"][1:] > 0
    if "episode" in columns:
        ends[:-1] |= np.diff(columns["episode"]) != 0
    ends[-1] = True
    return ends


def _layout(arrays: Arrays) -> dict[EntryKey, int]:
    """The width of each entry of a Dict observation, in the order of the state's columns."""
    state = arrays[by_role(arrays, "")["state"]]
    return {key: np.asarray(entry[0]).size for key, entry in dict_entries(state).items()}


def _check_repeats(episodes: Sequence[Raw], name: str) -> None:
    """A small pickle can list one large episode any number of times."""
    if len({id(episode) for episode in episodes}) == len(episodes):
        return
    first = episodes[0]
    if not isinstance(first, dict):
        first = {"state": first}
    for value in first.values():
        check_count([value] * len(episodes), name)


def _widths(demos: Demonstrations) -> dict[str, int]:
    if demos.action is None:
        return {"state": demos.width, "action": 0}
    return {"state": demos.width, "action": demos.action.shape[1]}
