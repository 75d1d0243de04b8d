"""Telling a motion file's format from its content, and reading it."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import decode, keyed, read_text, read_yaml

from ..demos.arrays import ALIASES
from ..motion.clip import Clip, read_gmr, read_state_clip
from ..motion.skeleton import MAX_BYTES, Motion
from . import acclaim, deepmimic
from .bvh import read_bvh
from .mapping import JointMapping

CLIP_LIST_VERSION = 1
SIGNS = {
    "clip list": r"""^[ \t]*["']?motions["']?[ \t]*:|\A\s*\{\s*"motions"\s*:""",
    "bvh": r"^[ \t]*(HIERARCHY\b|ROOT\b[^\n]*\s*\{)",
    "skeleton": r"""^[ \t]*:(bonedata|units|root|version)\b|\A\s*\{\s*"Skeleton"|<mujoco\b""",
    "amc": r"^[ \t]*(:(FULLY-SPECIFIED|DEGREES|RADIANS)\b|\d+[ \t]*\n[ \t]*root[ \t])",
    "json": r"\A\s*\{",
}


def text_kind(path: Path) -> str:
    """Which of `SIGNS` a file opens like, or ""."""
    text = decode(storage.read_head(path)) or ""
    flags = re.IGNORECASE | re.MULTILINE
    return next((kind for kind, sign in SIGNS.items() if re.search(sign, text, flags)), "")


def read_motion_text(path: Path, kind: str, mapping: JointMapping) -> Motion | Clip:
    name = str(path)
    if kind in ("skeleton", "clip list"):
        raise InputError(f"{path} is a {kind}, not a clip. Give the clips that go with it.")
    text = read_text(path, MAX_BYTES)
    if kind == "bvh":
        return read_bvh(text, name)
    if kind == "amc":
        skeleton = mapping.skeleton or acclaim.find_skeleton(path)
        return acclaim.read_amc(text, name, skeleton, mapping.fps or acclaim.FPS)
    with storage.reading(path, "JSON"):
        try:
            content = json.loads(text)
        except RecursionError:
            raise InputError(f"{path} nests its values past the limit of JSON readers.") from None
    if (motion := from_mapping(content, name)) is None:
        raise InputError(
            f"{path} is JSON, but no clip: it holds {', '.join(list(content)[:12]) or 'nothing'}."
        )
    return motion


def from_mapping(content: Any, name: str) -> Motion | Clip | None:
    """The clip that a file's contents are, or None if they are something else."""
    if not isinstance(content, Mapping) or any(key in content for key in ALIASES["state"]):
        return None
    with storage.reading(name, "a motion clip"):
        if "qpos" in content:
            return read_state_clip(content, name)
        if "dof_pos" in content:
            return read_gmr(content, name)
        if "Frames" in content:
            return deepmimic.read_deepmimic(content, name)
        if "frames" not in content:
            return None
        by_body = len(content["frames"]) and isinstance(content["frames"][0], Mapping)
        return (deepmimic.read_composite if by_body else deepmimic.read_mimickit)(content, name)


def read_clip_list(path: Path) -> list[tuple[Path, float | None]]:
    """Each file and its weight, which is None where it goes by length."""
    content = keyed(read_yaml(path), ["motions"], path, CLIP_LIST_VERSION)
    if not isinstance(listed := content.get("motions"), list) or not listed:
        raise InputError(
            f"{path} lists no clips. Under motions, write lines such as: - file: walk.bvh"
        )
    entries = []
    for item in listed:
        item = keyed({"file": item} if isinstance(item, str) else item, ["file", "weight"], path)
        if not item.get("file"):
            raise InputError(f"{path} has an entry with no file. Give each one.")
        try:
            weight = -1.0 if item.get("weight") is None else float(str(item["weight"]))
        except ValueError:
            weight = math.nan
        if not math.isfinite(weight):
            raise InputError(
                f"{path}: the weight of {item['file']} must be a number such as 0.5, but got "
                f"{item['weight']!r}."
            )
        file = path.parent / str(item["file"]).strip().replace("\\", "/")
        entries.append((file, weight if weight >= 0 else None))
    return entries
