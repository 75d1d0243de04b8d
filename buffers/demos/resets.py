"""Finding the resets in a recording, marked or not.

A false pair is a state before a reset with, as its next state, the first one after it.
"""

from typing import NamedTuple

import numpy as np

from magail.base.errors import InputError

LEAP = 3.0  # a false pair moves at least this many times as far as the longest usual step
FEWEST_ROWS = 200  # that show how far usual steps move
SAMPLED_ROWS = 20_000  # about as many as that is measured on


class Resets(NamedTuple):
    """Two masks [steps]."""

    ends: np.ndarray  # the rows that end an episode
    false_pairs: np.ndarray


def find_resets(
    state: np.ndarray, next_state: np.ndarray, ends: np.ndarray, marked_by_starts: bool
) -> Resets:
    """The resets among pairs of states [steps, values].

    Args:
        ends: [steps], the rows that the file marks as an episode's last.
        marked_by_starts: Whether it marks first rows, which also shows every time limit.
    """
    continues = np.isclose(next_state[:-1], state[1:], rtol=1e-5, atol=1e-6).all(axis=1)
    joined = np.append(continues, False)
    if joined.mean() < 0.5:  # shuffled or thinned pairs: their order says nothing
        return Resets(ends, np.zeros(len(state), bool))
    false_pairs = _at_marked_ends(state, next_state, ends, joined, marked_by_starts)
    if marked_by_starts:
        return Resets(ends | ~joined, false_pairs)
    unmarked = _returns_to_start(state, next_state) & np.roll(joined, 1) & ~false_pairs & ~ends
    return Resets(ends | ~joined | np.roll(unmarked, -1), false_pairs | unmarked)


def refuse_unmarked_resets(
    state: np.ndarray, next_state: np.ndarray, ends: np.ndarray, name: str
) -> None:
    """Refuse states [steps, values] that are reset after a row that is not among `ends`."""
    rows = np.flatnonzero(_returns_to_start(state, next_state) & ~ends)
    if len(rows):
        raise InputError(
            f"{name} leaps back to its first state after row {rows[0]} (counted from 0), but marks "
            "no episode end there. Add an array or column named episode."
        )


def _at_marked_ends(
    state: np.ndarray,
    next_state: np.ndarray,
    ends: np.ndarray,
    joined: np.ndarray,
    marked_by_starts: bool,
) -> np.ndarray:
    """The false pairs where the chain of states runs on, unbroken, past a marked end.

    Vector envs put that pair last in the old episode, and the common .pth collector first in the
    new one.
    """
    false_pairs = np.zeros(len(state), bool)
    rows = np.flatnonzero(ends & joined)
    if not len(rows):
        return false_pairs
    scale = _scale(state)
    move_at_end = np.abs((next_state[rows] - state[rows]) / scale).sum()
    move_after_end = np.abs((next_state[rows + 1] - state[rows + 1]) / scale).sum()
    if marked_by_starts or move_at_end > move_after_end:
        false_pairs[rows] = True
        # If every other episode ends in a false pair, so does the last.
        false_pairs[-1] = ends[:-1].sum() == len(rows)
    else:
        false_pairs[rows + 1] = True
    return false_pairs


def _returns_to_start(state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
    """The leaps that land beside the very first state, as only a reset does."""
    leaps = _leaps(state, next_state)
    rows = np.flatnonzero(leaps)
    scale = _scale(state)
    distance_before = np.abs((state[rows] - state[0]) / scale).mean(axis=1)
    distance_after = np.abs((next_state[rows] - state[0]) / scale).mean(axis=1)
    leaps[rows] = distance_after < 0.5 * distance_before
    return leaps


def _leaps(state: np.ndarray, next_state: np.ndarray) -> np.ndarray:
    """The rows that move far more than steps do, on many columns at once."""
    moves = np.abs(next_state - state)
    stride = max(len(moves) // SAMPLED_ROWS, 1)
    usual = np.quantile(moves[::stride], 0.99, axis=0)
    moving = usual > 0
    if len(state) < FEWEST_ROWS or not moving.any():
        return np.zeros(len(state), bool)
    sizes = moves[:, moving] / usual[moving]
    far = (sizes > LEAP).sum(axis=1) >= max(2, moving.sum() // 10)
    # A controller's sharp correction is large too, but so are the steps around it.
    total = sizes.sum(axis=1)
    around = np.max([np.roll(total, shift) for shift in (-1, 1, 2, 3)], axis=0)
    return far & (total > 2 * around)


def _scale(state: np.ndarray) -> np.ndarray:
    return state.std(axis=0) + 1e-8
