"""`data`: public motion capture and robots, from pinned sources and with checksums."""

import hashlib
import os
from importlib import resources
from pathlib import Path
from typing import Any

import requests
import yaml
from requests.adapters import HTTPAdapter, Retry

from magail.base import storage
from magail.base.errors import InputError, first_line, suggest

URL_VARIABLE = "MAGAIL_DATA_URL"
ATTEMPTS, TIMEOUT_SECONDS = 5, 60
BUSY = (429, 500, 502, 503, 504)  # answers after which it waits, and asks again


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
    for file, content in about.get("configs", {}).items():
        if not (folder / file).exists():
            storage.write_atomically(
                folder / file, yaml.safe_dump(content, sort_keys=False).encode()
            )
    terms = {key: about[key] for key in ("credit", "licence")}
    return {"folder": str(folder), "files": count} | terms


def _fetch(url: str, path: Path, digest: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        if storage.sha256(path) != digest:
            raise InputError(
                f"{path} exists and is not the published file. Move it, or choose another --out."
            )
        return
    retry = Retry(
        ATTEMPTS,
        connect=1,
        status_forcelist=BUSY,
        backoff_factor=1,
        respect_retry_after_header=False,
    )
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            answer = session.get(url, timeout=TIMEOUT_SECONDS)
            answer.raise_for_status()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{url} cannot be downloaded: {first_line(error)}. Check the connection, or name a "
            "mirror with --base-url."
        ) from error
    if hashlib.sha256(answer.content).hexdigest() != digest:
        raise InputError(f"{url} was not kept, as its checksum is wrong. Try another --base-url.")
    storage.write_atomically(path, answer.content)
