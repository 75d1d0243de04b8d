"""From whatever a file holds under a name to a checked array of numbers."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch

from magail.base import limits, memory
from magail.base.errors import InputError

# What a user's file or object holds, before it is checked: an array, a tensor, a number, or lists
# and dicts of those.
Raw: TypeAlias = Any
Arrays: TypeAlias = Mapping[str, Raw]  # by the names that the file gives them
EntryKey: TypeAlias = tuple[str, ...]  # the keys that lead to one array of a Dict observation


def is_object_array(value: Raw) -> bool:
    """Whether it is an array of Python objects, as NumPy keeps rows of unequal length."""
    return getattr(value, "dtype", None) == np.dtype(object)


def rank_of(value: Raw) -> int | None:
    """The number of axes of an array or a tensor. Lists have none."""
    return getattr(value, "ndim", None)


def shape_of(value: Raw) -> tuple[int, ...]:
    """The shape of an array, or that of nested lists as their first items show it."""
    shape: tuple[int, ...] = ()
    while isinstance(value, list | tuple) or (is_object_array(value) and value.ndim):
        if not len(value) or len(shape) > limits.NESTING:
            return (*shape, len(value))
        shape = (*shape, len(value))
        value = value[0]
    return (*shape, *getattr(value, "shape", ()))


def check_count(value: Raw, where: str) -> None:
    """Refuse a value that is too large to copy.

    A small file can repeat one row, or one list, any number of times.
    """
    count = math.prod(shape_of(value))
    limits.check(where, count, limits.VALUES, "values", "Use a part of it.")
    memory.require(count * limits.BYTES_A_VALUE, where, "Use a part of it.")


def dict_entries(value: Raw) -> dict[EntryKey, Raw]:
    """The arrays of Dict observations, sorted by key. Any other value has none.

    They may come as a dict of arrays, or as a dict for each step.
    """
    is_list = isinstance(value, list | tuple) or is_object_array(value)
    if is_list and len(value) and all(isinstance(step, Mapping) for step in value):
        value = {key: [step.get(key) for step in value] for key in value[0]}
    if not isinstance(value, Mapping):
        return {}
    by_key = {str(key): dict_entries(entry) or {(): entry} for key, entry in value.items()}
    entries = {}
    for key in sorted(by_key):
        for inner_key, entry in by_key[key].items():
            entries[(key, *inner_key)] = entry
    return entries


def as_vectors(value: Raw, where: str) -> np.ndarray:
    """States or actions as finite numbers [steps, values]. A Dict's entries go side by side.

    Args:
        where: Names the value in an error.
    """
    entries = dict_entries(value)
    if entries:
        return _side_by_side(entries, where)
    array = _numbers(value, where)
    if array.ndim > 3:
        raise InputError(f"{where} has the shape {array.shape}. It must be [steps, values].")
    return _finite_rows(array, where)


def as_scalars(value: Raw, where: str, double: bool = False) -> np.ndarray:
    """Rewards, flags or episode numbers as finite numbers [steps].

    Args:
        where: Names the value in an error.
        double: Whether they are kept as float64, which tells large ids apart.
    """
    array = _numbers(value, where, double)
    if array.ndim > 3 or array.size != len(array):
        raise InputError(f"{where} has the shape {array.shape}. It must be [steps].")
    return _finite_rows(array, where)[:, 0]


def _side_by_side(entries: Mapping[EntryKey, Raw], where: str) -> np.ndarray:
    arrays = {}
    for key, entry in entries.items():
        path = "/".join([where, *key])
        arrays[key] = _finite_rows(_numbers(entry, path), path)
    if len({len(array) for array in arrays.values()}) > 1:
        sizes = ", ".join(f"{'/'.join(key)} has {len(array)}" for key, array in arrays.items())
        raise InputError(f"{where} has entries of unequal length: {sizes} rows.")
    return np.concatenate(list(arrays.values()), axis=1)


def _numbers(value: Raw, where: str, double: bool = False) -> np.ndarray:
    """An array [steps, ...] that is not empty."""
    check_count(value, where)
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().to(torch.float64 if double else torch.float32)
    try:
        if isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim == 1:
            value = [np.ravel(row) for row in value]  # such as [True, array([False]), ...]
        if np.iscomplexobj(value):
            raise TypeError
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.float64 if double else np.float32)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{where} is not an array of numbers with rows of one width.") from None
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{where} is empty. Record some steps.")
    if array.ndim == 3 and array.shape[1] == 1:  # recorded through a vector env of one
        return array[:, 0]
    return array


def _finite_rows(array: np.ndarray, where: str) -> np.ndarray:
    rows = array.reshape(len(array), -1)
    finite = np.isfinite(rows)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"{where} is not finite in row {row}, column {column} (counted from 0). "
            "Mend or remove that episode."
        )
    return rows
