"""The HDF5, Arrow and Parquet datasets of D4RL, Minari and `imitation`."""

import dataclasses
import json
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from magail.base import limits, storage
from magail.base.errors import InputError, require

from ..demos.arrays import from_episodes
from ..demos.demonstrations import Demonstrations
from ..demos.episodes import AGENT_KEYS, LENGTH_KEYS
from ..demos.layouts import from_named
from ..demos.roles import ROLES, SHORT_NAMES
from ..demos.values import Arrays, Raw, check_count
from . import lerobot
from .arrow import Arrow, to_numpy

STORAGES = {".arrow": "Arrow", ".parquet": "Parquet"}
HDF5_KEYS = {*ROLES, *SHORT_NAMES, *LENGTH_KEYS, *AGENT_KEYS}  # all that is loaded

Hdf5Group: TypeAlias = Any  # of h5py, which is optional and has no type annotations


class _Hdf5Loader:
    """Loads the arrays of one HDF5 file, up to a limit on their total size."""

    def __init__(self, path: Path) -> None:
        self.h5py = require("h5py", "formats", f"Reading {path}")
        self.path = path
        self.bytes_left = limits.FILE_BYTES

    def known_arrays(self, group: Hdf5Group) -> dict[str, Raw]:
        return {key: self.load(group, key) for key in group if key.lower() in HDF5_KEYS}

    def load(self, group: Hdf5Group, key: str) -> Raw:
        elsewhere = f"{self.path} keeps {key} in another file. Copy the data into it."
        if isinstance(group.get(key, getlink=True), self.h5py.ExternalLink):
            raise InputError(elsewhere)
        node = group[key]
        if isinstance(node, self.h5py.Group):
            return {name: self.load(node, name) for name in node}
        if node.external or node.is_virtual:
            raise InputError(elsewhere)
        self.bytes_left -= node.nbytes
        if self.bytes_left < 0:
            raise InputError(f"{self.path} unpacks past the limit of {limits.FILE_BYTES:,} bytes.")
        check_count(node, f"{self.path}: {key}")
        return node[()]


def read_hdf5(path: Path) -> Demonstrations:
    """Minari's file, with a group for each episode, or D4RL's, with a row for each step."""
    loader = _Hdf5Loader(path)
    with storage.reading(path, "HDF5"), loader.h5py.File(path, "r") as file:
        suffixes = [key.removeprefix("episode_") for key in file if key.startswith("episode_")]
        numbers = sorted(int(suffix) for suffix in suffixes if suffix.isdigit())
        if numbers:
            episodes = [loader.known_arrays(file[f"episode_{number}"]) for number in numbers]
            return from_episodes(episodes, str(path), "Minari HDF5")
        # Without any known array, the keys alone let the error say what the file holds.
        arrays = loader.known_arrays(file) or dict.fromkeys(file)
        return from_named(arrays, str(path), "D4RL HDF5")


def read_imitation_npz(arrays: Arrays, name: str) -> Demonstrations:
    """`imitation`'s episodes, end to end and split at `indices`. Each has its last observation."""
    with storage.reading(name, "imitation's .npz"):
        obs = arrays["obs"]
        acts = arrays["acts"]
        terminal = arrays["terminal"]
        rews = arrays.get("rews")
        cuts = np.asarray(arrays["indices"], int)
        steps = {"obs": len(obs) - len(cuts) - 1}
        if rews is not None:
            steps["rews"] = len(rews)
        for key, count in steps.items():
            if count != len(acts):
                raise InputError(
                    f"{name} has arrays of unequal length: {key} is for {count:,} steps, but acts "
                    f"for {len(acts):,}. Record it again."
                )
        obs_parts = np.split(obs, cuts + np.arange(1, len(cuts) + 1))
        act_parts = np.split(acts, cuts)
        rew_parts: list[Raw] = [None] * len(terminal)
        if rews is not None:
            rew_parts = np.split(rews, cuts)
        parts = zip(obs_parts, act_parts, rew_parts, terminal, strict=True)
        return from_episodes([imitation_episode(*one) for one in parts], name, "imitation .npz")


def imitation_episode(obs: Raw, acts: Raw, rews: Raw, terminal: Raw) -> dict[str, Raw]:
    """One of `imitation`'s episodes, whose `terminal` is one flag for its last step."""
    done = (np.arange(len(acts)) == len(acts) - 1) & bool(terminal)
    return {"obs": obs, "acts": acts, "rews": rews, "terminal": done}


def read_folder(folder: Path) -> Demonstrations | None:
    """The dataset that `folder` is, or None if it is an ordinary folder."""
    if (folder / lerobot.INFO).is_file():
        return lerobot.read_lerobot(folder)
    if (folder / "state.json").is_file():
        return _read_imitation_folder(folder)
    for data in (folder / "data", folder):
        if (data / "main_data.hdf5").is_file():
            return _with_minari_env(read_hdf5(data / "main_data.hdf5"), data)
        shards = [
            path
            for path in data.glob("*/part-0.*")
            if path.suffix in STORAGES and path.parent.name.isdigit()
        ]
        if shards:
            shards.sort(key=lambda path: int(path.parent.name))
            episodes = [_minari_episode(shard.parent, shard.suffix) for shard in shards]
            format = f"Minari {STORAGES[shards[0].suffix]}"
            return _with_minari_env(from_episodes(episodes, str(folder), format), data)
    return None


def _with_minari_env(demos: Demonstrations, data: Path) -> Demonstrations:
    """With the env that Minari's metadata names. A dataset that lacks episodes is refused."""
    path = data / "metadata.json"
    if not path.is_file():
        return demos
    with storage.reading(path, "JSON"):
        about = json.loads(path.read_bytes())
        env_id = json.loads(about.get("env_spec") or "{}").get("id", "")
    if about.get("total_episodes", 0) > len(demos.lengths):
        raise InputError(
            f"{data} holds {len(demos.lengths)} episodes, but its metadata.json counts "
            f"{about['total_episodes']}. Copy the dataset again."
        )
    return dataclasses.replace(demos, env_id=env_id)


def _table(paths: list[Path]) -> Arrow:
    """One table of the rows in those Arrow or Parquet files."""
    arrow = require("pyarrow", "formats", f"Reading {paths[0]}")
    tables = []
    for path in paths:
        if path.suffix == ".parquet":
            tables.append(require("pyarrow.parquet", "formats", f"Reading {path}").read_table(path))
            continue
        seekable = storage.read_head(path).startswith(b"ARROW1")
        with storage.reading(path, "Arrow"), arrow.OSFile(str(path)) as file:
            if seekable:
                tables.append(arrow.ipc.open_file(file).read_all())
            else:
                tables.append(arrow.ipc.open_stream(file).read_all())
    return arrow.concat_tables(tables)


def _minari_episode(folder: Path, ending: str) -> dict[str, Raw]:
    with storage.reading(folder, "a Minari episode"):
        parts = folder.glob(f"part-*{ending}")
        table = _table(sorted(parts, key=lambda path: int(path.stem.removeprefix("part-"))))
        # Every column but the observations is padded with one last row.
        columns = {key: table[key][:-1] for key in table.column_names if key in ROLES}
        columns["observations"] = table["observations"]
        return {key: to_numpy(column.combine_chunks()) for key, column in columns.items()}


def _read_imitation_folder(folder: Path) -> Demonstrations:
    """A Hugging Face dataset with a row for each episode."""
    with storage.reading(folder, "imitation's dataset folder"):
        shards = json.loads((folder / "state.json").read_bytes())["_data_files"]
        table = _table([folder / Path(shard["filename"]).name for shard in shards])

        def cell(key: str, row: int) -> Raw:
            if key not in table.column_names:
                return None
            return to_numpy(table[key][row].values)

        episodes = [
            imitation_episode(cell("obs", row), cell("acts", row), cell("rews", row), terminal)
            for row, terminal in enumerate(table["terminal"].to_pylist())
        ]
        return from_episodes(episodes, str(folder), "imitation dataset folder")
