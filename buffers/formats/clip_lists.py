"""Clip lists: YAML files that name clips under `motions`, each perhaps with a weight."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from magail.base.errors import InputError
from magail.base.spans import file_of
from magail.base.text import keyed, read_yaml, typed_path

CLIP_LIST_VERSION = 1


class ListedClip(NamedTuple):
    """One line of a clip list."""

    file: Path  # perhaps with a span after its name
    weight: float | None  # None where it goes by the clip's length


def read_clip_list(path: Path) -> list[ListedClip]:
    """The clips that a list names, in its order."""
    content = keyed(read_yaml(path), ["motions"], path, CLIP_LIST_VERSION)
    items = content.get("motions")
    if not isinstance(items, list) or not items:
        raise InputError(
            f"{path} lists no clips. Under motions, write lines such as: - file: walk.bvh"
        )
    clips = []
    for item in items:
        if not isinstance(item, Mapping):
            item = {"file": item}
        item = keyed(item, ["file", "weight"], path)
        if not item.get("file"):
            raise InputError(f"{path} has an entry with no file. Give each one.")
        weight = _weight(item, path)
        clips.append(ListedClip(_located(item["file"], path), weight))
    return clips


def _weight(item: Mapping[str, object], path: Path) -> float | None:
    """None if the item has no weight, or a negative one."""
    if item.get("weight") is None:
        return None
    try:
        weight = float(str(item["weight"]))
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise InputError(
            f"{path}: the weight of {item['file']} must be a number such as 0.5, but got "
            f"{item['weight']!r}."
        )
    if weight < 0:
        return None
    return weight


def _located(file: object, path: Path) -> Path:
    """Beside the list, or else above it: MimicKit's and DeepMimic's give paths from their root."""
    folders = (path.parent, *path.resolve().parents)
    candidates = [folder / typed_path(file) for folder in folders]
    return next((one for one in candidates if os.path.exists(file_of(one))), candidates[0])
