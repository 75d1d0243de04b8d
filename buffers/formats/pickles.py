"""Pickles, joblib's files, .npy and .npz, read without running code from them."""

import bz2
import io
import lzma
import math
import pickle
import re
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
from numpy._core import multiarray, numeric

from magail.base import limits, memory, storage
from magail.base.errors import InputError

from ..demos.values import Raw

# Python's own unpickler, whose stack and opcode methods have no type annotations.
_Machine: TypeAlias = Any


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


# By the bytes that a file opens with. These are the methods of `joblib.dump(compress=...)`.
DECOMPRESSORS: dict[bytes, Callable[[], _Decompressor]] = {
    b"\x78": zlib.decompressobj,
    b"\x1f\x8b": lambda: zlib.decompressobj(wbits=zlib.MAX_WBITS + 16),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lzma.LZMADecompressor,
    b"\x5d\x00": lzma.LZMADecompressor,
}
LZ4_MAGIC = b"\x04\x22\x4d\x18"
BZ2_BLOCK_BYTES = 1 << 20  # bzip2 gives nothing until it has a whole block
# Protocols 0 and 1 have no header. They open with a list, a dict, or the module and the name of a
# class on a line each, and any of these may be the first item of a tuple.
OPENING = re.compile(
    rb"\x80|\(*(\(lp|\(dp|\]q|\}q|c[a-z_][\w.]*\n[A-Za-z_]\w*\n(p\d+\n|q[\0\1]|\())"
)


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


def _plain_dict(default_factory: object = None) -> dict[object, object]:
    """Stands for `defaultdict`. Its entries are kept, and its factory is never called."""
    return {}


def _factory_type() -> None:
    """Stands for a type that a `defaultdict` names as its factory."""
    raise ValueError("it calls a built-in type directly")


class _JoblibArray:
    """Stands for joblib's description of an array, whose bytes follow it in the file."""


# All that a pickle may name, and what it gets for each.
ADMITTED: dict[str, Callable[..., object]] = {
    "numpy.ndarray": _array_type,
    "numpy.dtype": np.dtype,
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy.core.multiarray.scalar": multiarray.scalar,
    "numpy.core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
    "_codecs.encode": _latin1,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": _plain_dict,
    "joblib.numpy_pickle.NumpyArrayWrapper": _JoblibArray,
    "builtins.list": _factory_type,
    "builtins.dict": _factory_type,
    "builtins.int": _factory_type,
    "builtins.long": _factory_type,
    "builtins.float": _factory_type,
    "builtins.bytes": _no_bytes,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
}


def _load_bytearray(unpickler: _Machine) -> None:
    unpickler.load_binbytes8()
    unpickler.append(bytearray(unpickler.stack.pop()))


def _load_build(unpickler: _Machine) -> None:
    target = unpickler.stack[-2]
    if isinstance(target, _JoblibArray):
        description = unpickler.stack.pop()
        unpickler.stack[-1] = _read_joblib_array(description, unpickler.stream, unpickler.name)
    elif callable(target):
        raise ValueError("it alters a class or a function")
    else:
        unpickler.load_build()


def _read_joblib_array(description: Mapping[str, Raw], stream: io.BytesIO, name: str) -> np.ndarray:
    dtype = np.dtype(description["dtype"])
    if dtype.hasobject:
        return np.asarray(_Unpickler(stream, name).load())
    if description.get("numpy_array_alignment_bytes") is not None:
        padding = stream.read(1)[0]
        stream.read(padding)
    shape = [int(size) for size in description["shape"]]
    content = stream.read(math.prod(shape) * dtype.itemsize)
    values = np.frombuffer(content, dtype).reshape(shape, order=description["order"])
    return values.astype(dtype.newbyteorder("="))


class _Unpickler(pickle._Unpickler):
    """Allocates only for bytes that are there. The C one fills as much as a damaged index asks."""

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: _load_bytearray,
        pickle.BUILD[0]: _load_build,
    }

    def __init__(self, stream: io.BytesIO, name: str) -> None:
        super().__init__(stream, encoding="latin1")
        self.stream = stream
        self.name = name

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        key = f"{module}.{name}".replace("numpy._core", "numpy.core")
        found = ADMITTED.get(key.replace("__builtin__", "builtins"))
        if found is None:
            raise InputError(
                f"{self.name} asks for {module}.{name}, and loading that class or function could "
                "run code. Save it again with only lists, dicts and NumPy arrays."
            )
        return found


def _decompressor_for(content: bytes) -> _Decompressor | None:
    for magic, make in DECOMPRESSORS.items():
        if content.startswith(magic):
            return make()
    return None


def is_pickle(path: Path) -> bool:
    """Whether a file opens like a pickle, or like a compressed one."""
    head = storage.read_head(path, size=BZ2_BLOCK_BYTES)
    decompressor = _decompressor_for(head)
    if decompressor is not None:
        try:
            head = decompressor.decompress(head, 1024)
        except (zlib.error, lzma.LZMAError, OSError):  # such as a table whose first heading is x
            return False
    return head.startswith(LZ4_MAGIC) or bool(OPENING.match(head))


def _decompressed(content: bytes, path: Path) -> bytes:
    if content.startswith(LZ4_MAGIC):
        raise InputError(f"{path} is compressed with LZ4. Unpack it with `lz4 -d`, and pass that.")
    decompressor = _decompressor_for(content)
    if decompressor is None:
        return content
    # The bytes are held twice while they are joined, and again as arrays.
    room = max(min(limits.FILE_BYTES, memory.available() // 3), 1)
    unpacked = decompressor.decompress(content, room)
    if len(unpacked) == room:
        raise InputError(f"{path} unpacks past the limit of {room:,} bytes. Use a part of it.")
    if not decompressor.eof:
        raise ValueError("its compressed data end early")
    return unpacked


def load_pickle(path: Path) -> Raw:
    """The containers and NumPy arrays in a file of `pickle.dump` or `joblib.dump`."""
    with storage.reading(path, "a pickle"):
        content = _decompressed(path.read_bytes(), path)
        return _Unpickler(io.BytesIO(content), str(path)).load()


def load_npy(stream: IO[bytes], name: str) -> np.ndarray:
    """One array. An object array goes through the restricted unpickler."""
    with storage.reading(name, "a NumPy array"):
        layout = np.lib.format
        major, _ = layout.read_magic(stream)
        if major == 1:
            shape, _, dtype = layout.read_array_header_1_0(stream)
        else:
            shape, _, dtype = layout.read_array_header_2_0(stream)
        size = math.prod(shape) * dtype.itemsize
        if size > limits.FILE_BYTES:
            raise InputError(
                f"{name} claims {size:,} bytes, past the limit of {limits.FILE_BYTES:,}."
            )
        memory.require(math.prod(shape) * limits.BYTES_A_VALUE, name, "Use a part of it.")
        if dtype.hasobject:
            return np.asarray(_Unpickler(io.BytesIO(stream.read()), name).load())
        stream.seek(0)
        return layout.read_array(stream, allow_pickle=False)


def unwrapped(array: np.ndarray) -> Raw:
    """NumPy saves a number, a text or a dict as an array without axes. This gives that back."""
    if array.ndim == 0:
        return array.item()
    return array


class Npz(Mapping[str, Raw]):
    """An .npz whose arrays load when asked for, so that unused ones such as `infos` never do."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loaded: dict[str, Raw] = {}
        members = storage.archive_names(path)
        self.names = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]

    def __getitem__(self, key: str) -> Raw:
        if key not in self.names:
            raise KeyError(key)
        if key not in self._loaded:
            self._loaded[key] = self._load(key)
        return self._loaded[key]

    def _load(self, key: str) -> Raw:
        member = zipfile.Path(self.path, f"{key}.npy")
        with storage.reading(self.path, "an archive"), member.root, member.open("rb") as stream:
            array = load_npy(stream, f"{self.path} ({key})")
            stream.read()  # at its end, the checksum is verified
        return unwrapped(array)

    def __contains__(self, key: object) -> bool:
        return key in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
