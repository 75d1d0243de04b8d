"""Writing files atomically, and reading torch files without running code from them."""

import contextlib
import hashlib
import io
import itertools
import os
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from magail.base import limits
from magail.base.errors import InputError, first_line

MAX_BYTES = limits.FILE_BYTES
MODEL, DEMONSTRATIONS, CLIP = "magail-model", "magail-demonstrations", "magail-clip"
WARNINGS, SCORES, TRACKERS = "magail-warnings", "magail-scores", "magail-trackers"
TEAM_DEMONSTRATIONS = "magail-team-demonstrations"
FORMAT_ENDINGS = re.compile(
    r"\.(pth?|ckpt|safetensors|onnx|tflite|np[yz]|pkl|pickle|h5|hdf5|mat|arrow|parquet|[ct]sv|txt"
    r"|json|ya?ml|xml|urdf|xlsx|zip|html?|md|tex|pdf|png|jpg|svg|gif|mp4|bvh|amc|fbx|glb|gltf|c3d)"
)
SYSTEM_FILE = re.compile(
    r"^(\.|~\$)|^(__macosx|__pycache__|thumbs\.db|desktop\.ini)$|zone\.identifier$", re.IGNORECASE
)
ZIP_MAGIC = b"PK\x03\x04"
HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
SHARD_MAGIC = (b"ARROW1", b"\xff\xff\xff\xff", b"PAR1\x15")  # Arrow's two, and Parquet's
CONTAINER_MAGIC = (ZIP_MAGIC, HDF5_MAGIC, *SHARD_MAGIC, b"\x93NUMPY", b"\x80")
VERSIONS = {WARNINGS: 1, MODEL: 3, DEMONSTRATIONS: 1, CLIP: 1, SCORES: 1, TRACKERS: 1}
VERSIONS[TEAM_DEMONSTRATIONS] = 1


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
    """Copy a file that is about to be replaced to the first free NAME.previous-N beside it."""
    if not path.is_file():
        return None
    names = (path.with_name(f"{path.stem}.previous-{n}{path.suffix}") for n in itertools.count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    write_atomically(kept, path.read_bytes())
    return kept


def check_ending(path: Path | str, endings: tuple[str, ...], what: str) -> None:
    """Refuse to write `what` under a name that promises another format."""
    ending = Path(path).suffix.lower()
    if os.path.isdir(path) or (FORMAT_ENDINGS.fullmatch(ending) and ending not in endings):
        raise InputError(f"--out {path} must name {what}. End it with {endings[0]}.")


def stamp(kind: str) -> dict[str, Any]:
    """The two entries that open each of our files."""
    return {"format": kind, "version": VERSIONS[kind]}


def save(path: Path, kind: str, content: dict[str, Any]) -> None:
    import torch  # here, so that reading options does not wait for it

    memory = io.BytesIO()  # torch's own writer would hide a full disk behind a RuntimeError
    torch.save(on_cpu(stamp(kind) | content), memory)
    write_atomically(path, memory.getbuffer())


def on_cpu(state: Any) -> Any:
    """A GPU's tensors would not load on a machine without one, and claim memory on one with."""
    if isinstance(state, dict):
        return {key: on_cpu(value) for key, value in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map(on_cpu, state))
    return state.cpu() if hasattr(state, "is_cuda") else state


def check_version(path: Path | str, kind: str, version: object) -> None:
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} is damaged: its format version is {version!r}.")
    if version > VERSIONS[kind]:
        raise InputError(
            f"{path} has format version {version}, newer than the {VERSIONS[kind]} that this "
            "magail reads. Upgrade magail."
        )


def read_head(path: Path, limit: int = MAX_BYTES, size: int = 4096) -> bytes:
    """Return a file's first bytes, after the checks that every input file must pass."""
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


def archive_names(path: Path, limit: int = MAX_BYTES) -> list[str]:
    """List a zip archive, which is what .pth and .npz files are."""
    with reading(path, "an archive"), zipfile.ZipFile(path) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > limit:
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
        cause = f"no {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"{path} is cut short or damaged: it cannot be read as {kind} ({cause}). "
            "Copy or write it again."
        ) from error


def _verify(path: Path) -> None:
    """`torch.load` does not look at its archive's checksums. They are 0 if they were turned off."""
    with reading(path, "an archive"), zipfile.ZipFile(path) as archive:
        if any(entry.CRC for entry in archive.infolist()) and (name := archive.testzip()):
            raise ValueError(f"the checksum of {name} is wrong")


def load_torch(path: Path) -> Any:
    """Read a file of `torch.save` onto the CPU, admitting tensors and containers only."""
    import torch

    head = read_head(path)
    if head.startswith(ZIP_MAGIC):
        archive_names(path)
        _verify(path)
    elif not head.startswith(b"\x80"):
        raise InputError(f"{path} is not a PyTorch file. Check the path.")
    with reading(path, "a PyTorch file"), warnings.catch_warnings(action="ignore"):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            if not (asked := re.search(r"GLOBAL (\S+)", str(error))):
                raise ValueError("its contents are not tensors") from error
            raise InputError(
                f"{path} asks for {asked[1]}, and loading that could run code. "
                "Save it again with only tensors, numbers, text, lists and dicts."
            ) from error


def sha256(path: Path, system_files: bool = False) -> str:
    """Of a file, or of those under a folder. Models before version 3 took `system_files` too."""
    digest = hashlib.sha256()
    for file in sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]:
        if not system_files and any(map(SYSTEM_FILE.search, file.relative_to(path).parts)):
            continue
        with open(file, "rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
