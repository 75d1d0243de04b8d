"""Pickles, .npy and .npz, read without running code from them."""

import io
import math
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy._core import multiarray, numeric

from magail.base import limits, memory, storage
from magail.base.errors import InputError


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise ValueError(f"it asks for the codec {encoding}")
    return text.encode("latin1")


def _no_bytes() -> bytes:
    """How protocol 2 spells b"". `bytes` itself would allocate any size that the file names."""
    return b""


def _empty_array(kind: object, shape: object, dtype: object) -> np.ndarray:
    """NumPy's pickles fill an empty array afterwards, so no size is taken from the file here."""
    return np.empty(0, np.int8)


def _array_type() -> None:
    """Stands for `ndarray`, which could build an object array over raw memory if it were called."""
    raise ValueError("it calls ndarray directly")


ADMITTED: dict[str, Any] = {
    "numpy.ndarray": _array_type,
    "numpy.dtype": np.dtype,
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy.core.multiarray.scalar": multiarray.scalar,
    "numpy.core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    "_codecs.encode": _latin1,
    "collections.OrderedDict": OrderedDict,
    "builtins.bytes": _no_bytes,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
}


def _load_bytearray(unpickler: Any) -> None:
    unpickler.load_binbytes8()
    unpickler.append(bytearray(unpickler.stack.pop()))


class _Unpickler(pickle._Unpickler):
    """Allocates only for bytes that are there. The C one fills as much as a damaged index asks."""

    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: _load_bytearray}

    def __init__(self, stream: IO[bytes], name: str) -> None:
        super().__init__(io.BytesIO(stream.read()), encoding="latin1")
        self.name = name

    def find_class(self, module: str, name: str) -> Any:
        key = f"{module}.{name}".replace("numpy._core", "numpy.core")
        if (found := ADMITTED.get(key.replace("__builtin__", "builtins"))) is None:
            raise InputError(
                f"{self.name} asks for {module}.{name}, and loading that class or function could "
                "run code. Save it again with only lists, dicts and NumPy arrays."
            )
        return found


def load_pickle(path: Path) -> Any:
    with storage.reading(path, "a pickle"), open(path, "rb") as stream:
        return _Unpickler(stream, str(path)).load()


def load_npy(stream: IO[bytes], name: str) -> np.ndarray:
    """One array. An object array goes through the restricted unpickler."""
    with storage.reading(name, "a NumPy array"):
        layout = np.lib.format
        major, _ = layout.read_magic(stream)
        header = layout.read_array_header_1_0 if major == 1 else layout.read_array_header_2_0
        shape, _, dtype = header(stream)
        if (size := math.prod(shape) * dtype.itemsize) > storage.MAX_BYTES:
            raise InputError(
                f"{name} claims {size:,} bytes, past the limit of {storage.MAX_BYTES:,}."
            )
        memory.require(math.prod(shape) * limits.BYTES_A_VALUE, name, "Use a part of it.")
        if dtype.hasobject:
            return np.asarray(_Unpickler(stream, name).load())
        stream.seek(0)
        return layout.read_array(stream, allow_pickle=False)


class Npz(Mapping[str, Any]):
    """An .npz whose arrays load when asked for, so that unused ones such as `infos` never do."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loaded: dict[str, Any] = {}
        self.names = [n[:-4] for n in storage.archive_names(path) if n.endswith(".npy")]

    def __getitem__(self, key: str) -> Any:
        if key not in self.names:
            raise KeyError(key)
        if key not in self._loaded:
            self._loaded[key] = self._load(key)
        return self._loaded[key]

    def _load(self, key: str) -> Any:
        member = zipfile.Path(self.path, f"{key}.npy")
        with storage.reading(self.path, "an archive"), member.root, member.open("rb") as stream:
            array = load_npy(stream, f"{self.path} ({key})")
            stream.read()  # at its end, the checksum is verified
        return array.item() if array.ndim == 0 else array

    def __contains__(self, key: object) -> bool:
        return key in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
