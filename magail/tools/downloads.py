"""`data`: public motion capture, from pinned sources and with checksums."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

import pooch
import yaml

from magail.base import storage
from magail.base.errors import InputError, first_line, suggest

URL_VARIABLE = "MAGAIL_DATA_URL"


def catalogue() -> dict[str, Any]:
    return yaml.safe_load((resources.files(__package__) / "downloads.yaml").read_bytes())


def download(
    name: str, out: Path | str | None = None, base_url: str | None = None
) -> dict[str, Any]:
    """Fetch the files of one collection that `out` lacks. A mirror holds them as NAME/FILE."""
    collections = catalogue()
    if (key := name.lower()) not in collections:
        raise InputError(
            f"{name} is not a collection.{suggest(name, collections)} Choose from "
            f"{', '.join(collections)}."
        )
    folder, mirror = Path(out or Path("data", key)), base_url or os.environ.get(URL_VARIABLE)
    about, count = collections[key], 0
    for source, files in about["sources"].items():
        base = f"{mirror.rstrip('/')}/{key}" if mirror else source
        for file, digest in files.items():
            _fetch(f"{base}/{file}", folder / file, digest)
            count += 1
    terms = {key: about[key] for key in ("credit", "licence")}
    return {"folder": str(folder), "files": count} | terms


def _fetch(url: str, path: Path, digest: str) -> None:
    if path.exists():
        if storage.sha256(path) != digest:
            raise InputError(
                f"{path} exists and is not the published file. Move it, or choose another --out."
            )
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        pooch.retrieve(url, f"sha256:{digest}", path.name, path.parent)
    except ValueError as error:
        raise InputError(
            f"{url} was not kept, as its checksum or address is wrong: {first_line(error)}."
        ) from error
    except OSError as error:
        raise InputError(
            f"{url} cannot be downloaded: {first_line(error)}. Check the connection, or name a "
            "mirror with --base-url."
        ) from error
