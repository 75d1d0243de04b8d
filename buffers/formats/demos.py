"""Telling what a file or an object in memory is, and reading it as demonstrations."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from magail.base import storage
from magail.base.errors import InputError

from ..demos.arrays import from_arrays
from ..demos.demonstrations import Demonstrations
from ..demos.layouts import from_list, from_named
from ..demos.values import Arrays, Raw, shape_of
from . import datasets, pickles, steps, table

LEGACY_TORCH_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
NPY_MAGIC = b"\x93NUMPY"
IN_MEMORY = "the expert's arrays"  # what errors and notes call data that is not in a file


class Container(NamedTuple):
    """A torch, NumPy or pickle file, loaded but not yet understood."""

    content: Raw
    format: str


def load_container(path: Path) -> Container | None:
    """Load a torch, NumPy or pickle file without running code from it. None for other files."""
    head = storage.read_head(path)
    if head.startswith(storage.ZIP_MAGIC):
        names = storage.archive_names(path)
        if any(name.endswith("data.pkl") for name in names):
            return Container(storage.load_torch(path), ".pth buffer")
        if "[Content_Types].xml" in names:
            raise InputError(f"{path} is an Office file. Save the sheet as CSV.")
        if not any(name.endswith(".npy") for name in names):
            raise InputError(f"{path} is a zip archive. Unpack it, and pass the folder.")
        return Container(pickles.Npz(path), ".npz")
    if head.startswith(NPY_MAGIC):
        with open(path, "rb") as stream:
            array = pickles.load_npy(stream, str(path))
        return Container(pickles.unwrapped(array), ".npy")
    if LEGACY_TORCH_MAGIC in head[:32]:
        return Container(storage.load_torch(path), ".pth buffer")
    if pickles.is_pickle(path):
        return Container(pickles.load_pickle(path), "pickle")
    return None


def is_table(path: Path) -> bool:
    """Whether it could be a table: it is no binary container. Reading it tells the rest."""
    return not storage.read_head(path).startswith(storage.CONTAINER_MAGIC)


def read_demonstrations(source: Raw) -> Demonstrations:
    """Read demonstrations as they were recorded, without fitting them to an env.

    Args:
        source: The path of a file or a dataset, a mapping of arrays, an array of states, or a list
            of episodes.
    """
    if isinstance(source, Demonstrations):
        return source
    if not isinstance(source, str | os.PathLike):
        return from_object(source, IN_MEMORY, "arrays")
    path = Path(source)
    if path.is_dir():
        dataset = datasets.read_folder(path)
        if dataset is None:
            raise InputError(
                f"{path} is not a Minari, imitation or LeRobot dataset. Give one of its files."
            )
        return dataset
    container = load_container(path)
    if container is not None:
        return from_object(container.content, str(path), container.format)
    head = storage.read_head(path)
    if head.startswith(storage.HDF5_MAGIC):
        return datasets.read_hdf5(path)
    if head.startswith(storage.SHARD_MAGIC):
        raise InputError(f"{path} is one shard of a dataset. Give the dataset's folder.")
    return steps.demonstrations(table.read_table(path))


def from_object(
    content: Raw, name: str, format: str, obs_shape: tuple[int, ...] = ()
) -> Demonstrations:
    """Read the contents of a container, or data in memory, as demonstrations.

    Args:
        name: What errors and notes call the data, such as its path.
        format: The name of the container's format.
        obs_shape: The env's, if it is known. It tells a matrix a step from an episode axis.
    """
    if isinstance(content, Mapping):
        return _from_mapping(content, name, format, obs_shape)
    if isinstance(content, np.ndarray) and content.dtype.hasobject and content.ndim:
        content = list(content)
    if isinstance(content, np.ndarray | torch.Tensor):
        return from_named({"state": content}, name, format, obs_shape)
    if not isinstance(content, list | tuple):
        raise InputError(f"{name} holds a {type(content).__name__}, not arrays or episodes.")
    if content and all(hasattr(one, "acts") for one in content):  # imitation's Trajectory
        content = [
            datasets.imitation_episode(one.obs, one.acts, getattr(one, "rews", None), one.terminal)
            for one in content
        ]
    if len(obs_shape) > 1 and shape_of(content)[1:] == obs_shape:
        return from_arrays({"state": content}, name, format)
    return from_list(content, name, format, obs_shape)


def _from_mapping(
    content: Arrays, name: str, format: str, obs_shape: tuple[int, ...]
) -> Demonstrations:
    kind = str(content.get("format"))
    if kind == storage.MODEL or "actor" in content:
        raise InputError(
            f"{name} is a model, not demonstrations. Record some from it with: "
            f"magail collect --model {name} --out demos.pth"
        )
    if kind == storage.TEAM_DEMONSTRATIONS:
        raise InputError(
            f"{name} is of several agents. Pass their env, {content.get('env_id')}, as --env."
        )
    if kind == storage.DEMONSTRATIONS:
        return _from_our_own(content, name)
    if "indices" in content and "acts" in content:
        return datasets.read_imitation_npz(content, name)
    if "episode_starts" in content:
        format = "Stable-Baselines .npz"
    return from_named(content, name, format, obs_shape)


def _from_our_own(content: Arrays, name: str) -> Demonstrations:
    """What `Demonstrations.save` wrote."""
    storage.check_version(name, storage.DEMONSTRATIONS, content.get("version"))
    with storage.reading(name, "magail demonstrations"):
        rows_so_far = np.arange(len(content["state"])) + 1
        is_last = np.isin(rows_so_far, content["episode_ends"].numpy())
        demos = from_arrays({**content, "timeout": is_last}, name, "magail demonstrations")
        return dataclasses.replace(demos, env_id=content["env_id"], dt=content["dt"])
