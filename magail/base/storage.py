"""Writing files atomically, and reading torch files without running code from them."""

import contextlib
import functools
import hashlib
import io
import itertools
import os
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from magail.base import limits
from magail.base.errors import InputError, first_line
from magail.base.parsing import Parsed

# The kinds of file that we write, and the format version that each has today.
MODEL = "magail-model"
DEMONSTRATIONS = "magail-demonstrations"
TEAM_DEMONSTRATIONS = "magail-team-demonstrations"
CLIP = "magail-clip"
WARNINGS = "magail-warnings"
SCORES = "magail-scores"
TRACKERS = "magail-trackers"
VERSIONS = {
    MODEL: 4,
    DEMONSTRATIONS: 1,
    TEAM_DEMONSTRATIONS: 1,
    CLIP: 1,
    WARNINGS: 1,
    SCORES: 1,
    TRACKERS: 1,
}

# Endings that promise a format. Any other is taken for a part of the name, as in walk.v2.
FORMAT_ENDINGS = re.compile(
    r"\.(pth?|ckpt|safetensors|onnx|tflite|np[yz]|pkl|pickle|h5|hdf5|mat|arrow|parquet|[ct]sv|txt"
    r"|json|ya?ml|xml|urdf|xlsx|zip|html?|md|tex|pdf|png|jpg|svg|gif|mp4|bvh|amc|fbx|glb|gltf|c3d)"
)
# What operating systems and editors leave in a folder.
SYSTEM_FILE = re.compile(
    r"^(\.|~\$)|^(__macosx|__pycache__|thumbs\.db|desktop\.ini)$|zone\.identifier$", re.IGNORECASE
)

# The bytes that open a file of each binary format.
PICKLE_MAGIC = b"\x80"
NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"
HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
SHARD_MAGIC = (b"ARROW1", b"\xff\xff\xff\xff", b"PAR1\x15")  # Arrow's two, and Parquet's
CONTAINER_MAGIC = (ZIP_MAGIC, HDF5_MAGIC, *SHARD_MAGIC, NPY_MAGIC, PICKLE_MAGIC)

HASH_BLOCK_BYTES = 1 << 20


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Replace `path` in one step: a crash or a full disk leaves the old file whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def keep_aside(path: Path) -> Path | None:
    """Copy a file that is about to be replaced to the first free NAME.previous-N beside it.

    Returns:
        The copy's path, or None if there was no file.
    """
    if not path.is_file():
        return None
    names = (path.with_name(f"{path.stem}.previous-{n}{path.suffix}") for n in itertools.count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    write_atomically(kept, path.read_bytes())
    return kept


def check_ending(path: Path | str, endings: tuple[str, ...], what: str) -> None:
    """Refuse to write `what` under a name that promises a format other than those `endings`."""
    ending = Path(path).suffix.lower()
    if os.path.isdir(path) or (FORMAT_ENDINGS.fullmatch(ending) and ending not in endings):
        raise InputError(f"--out {path} must name {what}. End it with {endings[0]}.")


def stamp(kind: str) -> dict[str, Parsed]:
    """The two entries that open each of our files."""
    return {"format": kind, "version": VERSIONS[kind]}


def save(path: Path, kind: str, content: Mapping[str, object]) -> None:
    """Write `content` atomically as a torch file of that `kind`, with its tensors on the CPU."""
    import torch  # here, so that reading options does not wait for it

    memory = io.BytesIO()  # torch's own writer would hide a full disk behind a RuntimeError
    torch.save(on_cpu({**stamp(kind), **content}), memory)
    write_atomically(path, memory.getbuffer())


def on_cpu(state: Parsed) -> Parsed:
    """The same nested state, with every tensor on the CPU.

    A GPU's tensors would not load on a machine without one, and claim memory on a machine with one.
    """
    import torch

    if isinstance(state, dict):
        return {key: on_cpu(value) for key, value in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map(on_cpu, state))
    if isinstance(state, torch.Tensor):
        return state.cpu()
    return state


def check_version(path: Path | str, kind: str, version: object) -> None:
    """Refuse a file of that `kind` whose stated format version this release cannot read."""
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} is damaged: its format version is {version!r}.")
    if version > VERSIONS[kind]:
        raise InputError(
            f"{path} has format version {version}, newer than the {VERSIONS[kind]} that this "
            "magail reads. Upgrade magail."
        )


def read_head(path: Path, limit: int = limits.FILE_BYTES, size: int = 4096) -> bytes:
    """The first `size` bytes of a file of at most `limit`, after the checks on every input file."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a file.")
    limits.check(path, path.stat().st_size, limit, "bytes")
    try:
        with open(path, "rb") as file:
            head = file.read(size)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if not head:
        raise InputError(f"{path} is empty. Copy or download it again.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run: git lfs pull")
    return head


def archive_names(path: Path, limit: int = limits.FILE_BYTES) -> list[str]:
    """The names in a zip archive, such as a .pth or .npz, that unpacks to at most `limit` bytes."""
    with reading(path, "an archive"), zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        if size > limit:
            raise InputError(f"{path} unpacks to {size:,} bytes, past the limit of {limit:,}.")
        return archive.namelist()


@contextlib.contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into one message that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = first_line(error)
        if isinstance(error, KeyError):
            cause = f"no {error}"
        raise InputError(
            f"{path} is cut short or damaged: it cannot be read as {kind} ({cause}). "
            "Copy or write it again."
        ) from error


def load_torch(path: Path) -> Parsed:
    """Read a file of `torch.save` onto the CPU, admitting tensors and containers only."""
    import torch

    head = read_head(path)
    is_archive = head.startswith(ZIP_MAGIC)  # torch wrote bare pickles before 1.6
    if is_archive:
        archive_names(path)  # for its limit
        _verify_checksums(path)
    elif not head.startswith(PICKLE_MAGIC):
        raise InputError(f"{path} is not a PyTorch file. Check the path.")
    with reading(path, "a PyTorch file"), warnings.catch_warnings(action="ignore"):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise _refusal_of_objects(path, is_archive) from error


def _verify_checksums(path: Path) -> None:
    """`torch.load` does not look at its archive's checksums. They are 0 if they were turned off."""
    with reading(path, "an archive"), zipfile.ZipFile(path) as archive:
        if not any(entry.CRC for entry in archive.infolist()):
            return
        damaged = archive.testzip()
        if damaged:
            raise ValueError(f"the checksum of {damaged} is wrong")


def _refusal_of_objects(path: Path, is_archive: bool) -> InputError:
    """The error for a file that torch would not load, with the class that it asks for if known."""
    import torch

    cause = "is damaged or holds other objects than tensors, and loading those"
    if is_archive:
        with contextlib.suppress(pickle.UnpicklingError):
            unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path)
            if unsafe:
                cause = f"asks for {min(unsafe)}, and loading that"
    return InputError(
        f"{path} {cause} could run code. "
        "Save it again with only tensors, numbers, text, lists and dicts."
    )


def sha256(path: Path, system_files: bool = False) -> str:
    """The hex digest of a file, or of all the files under a folder in the order of their paths.

    With `system_files`, those that match `SYSTEM_FILE` count too, as in models before version 3.
    """
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
    digest = hashlib.sha256()
    for file in files:
        is_system_file = any(SYSTEM_FILE.search(part) for part in file.relative_to(path).parts)
        if is_system_file and not system_files:
            continue
        with open(file, "rb") as stream:
            for block in iter(functools.partial(stream.read, HASH_BLOCK_BYTES), b""):
                digest.update(block)
    return digest.hexdigest()
