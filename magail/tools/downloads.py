"""`data`: public motion capture and robots, from pinned sources and with checksums."""

import hashlib
import os
from importlib import resources
from pathlib import Path

import requests
import yaml
from requests.adapters import HTTPAdapter, Retry

from magail.base import storage
from magail.base.errors import InputError, first_line, suggest
from magail.base.text import Keyed

URL_VARIABLE = "MAGAIL_DATA_URL"
RETRIES = 5
TIMEOUT_SECONDS = 60
BUSY_STATUSES = (429, 500, 502, 503, 504)  # after which it waits, and asks again


def catalogue() -> dict[str, Keyed]:
    """Each collection by name: its `credit`, `licence`, `sources` and any body `configs`."""
    return yaml.safe_load((resources.files(__package__) / "downloads.yaml").read_bytes())


def download(name: str, out: Path | str | None = None, base_url: str | None = None) -> Keyed:
    """Fetch those files of a collection that its folder lacks. No file is ever overwritten.

    Args:
        name: The collection, one of `catalogue`.
        out: The folder. By default it is data/NAME.
        base_url: A mirror that holds the files as NAME/FILE. By default it is $MAGAIL_DATA_URL,
            and without that each file comes from its source.

    Returns:
        The `folder`, the number of its `files`, and the collection's `credit` and `licence`.
    """
    collections = catalogue()
    key = name.lower()
    if key not in collections:
        raise InputError(
            f"{name} is not a collection.{suggest(name, collections)} Choose from "
            f"{', '.join(collections)}."
        )
    collection = collections[key]
    folder = Path(out or Path("data", key))
    mirror = base_url or os.environ.get(URL_VARIABLE)

    count = 0
    for source, digests in collection["sources"].items():
        for path, digest in digests.items():
            file = Path(path).name if collection.get("flat") else path
            url = f"{mirror.rstrip('/')}/{key}/{file}" if mirror else f"{source}/{path}"
            _fetch(url, folder / file, digest)
            count += 1
    for file, config in collection.get("configs", {}).items():
        if not (folder / file).exists():
            text = yaml.safe_dump(config, sort_keys=False)
            storage.write_atomically(folder / file, text.encode())
    return {
        "folder": str(folder),
        "files": count,
        "credit": collection["credit"],
        "licence": collection["licence"],
    }


def _fetch(url: str, path: Path, digest: str) -> None:
    """See to it that `path` holds the file with that SHA-256 `digest`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        if storage.sha256(path) != digest:
            raise InputError(
                f"{path} exists and is not the published file. Move it, or choose another --out."
            )
        return
    content = _get(url)
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(f"{url} was not kept, as its checksum is wrong. Try another --base-url.")
    storage.write_atomically(path, content)


def _get(url: str) -> bytes:
    retry = Retry(
        RETRIES,
        connect=1,
        status_forcelist=BUSY_STATUSES,
        backoff_factor=1,
        respect_retry_after_header=False,
    )
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            response = session.get(url, timeout=TIMEOUT_SECONDS)
            response.raise_for_status()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{url} cannot be downloaded: {first_line(error)}. Check the connection, or name a "
            "mirror with --base-url."
        ) from error
    return response.content
