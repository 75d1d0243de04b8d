"""Telling a motion file's format from its content, and reading it."""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from magail.base import storage
from magail.base.errors import InputError
from magail.base.text import MAX_YAML_BYTES, decode, keyed, read_text, read_yaml, typed_path

from ..demos.arrays import ALIASES
from ..motion.clip import Clip, read_state_clip
from ..motion.skeleton import MAX_BYTES, Motion
from . import acclaim, deepmimic, robots, smpl
from .bvh import read_bvh
from .mapping import JointMapping

CLIP_LIST_VERSION = 1
SIGNS = {
    "clip list": r"""(^|[{,])[ \t]*["']?motions["']?[ \t]*:""",
    "bvh": r"^[ \t]*(HIERARCHY\b|(ROOT|JOINT)\b[^\n]{0,200}\s{0,99}\{|"
    r"Frame ?Time ?:|MOTION\s+Frames)",
    "skeleton": r"""^[ \t]*:(bonedata|units|root|version)\b|\A\s*\{\s*"Skeleton"|"""
    r"<(mujoco|robot)\b",
    "amc": r"^[ \t]*(:(FULLY-SPECIFIED|DEGREES|RADIANS)\b|\d+[ \t]*\n[ \t]*root[ \t])",
    "json": r"\A\s*\{",
}
SIGN_BYTES = 1 << 16  # in which they are looked for
MOTION_ENDINGS = {".bvh": "bvh", ".amc": "amc"}  # so that a damaged one is not taken for a table


def text_kind(path: Path) -> str:
    """Which of `SIGNS` a file opens like, or ""."""
    head = storage.read_head(path, size=SIGN_BYTES)
    opens_with_comments = head.lstrip().startswith(b"#") and path.stat().st_size <= MAX_YAML_BYTES
    if (
        b"\0" in head
        and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
        and head.count(0) < len(head) / 3
    ):
        return ""
    text = decode(path.read_bytes() if opens_with_comments else head) or head.decode("latin-1")
    text, flags = re.sub(r"(?m)^[ \t]*#.*|(?<=\n)\s+\n", "", text), re.IGNORECASE | re.MULTILINE
    found = (kind for kind, sign in SIGNS.items() if re.search(sign, text, flags))
    return next(found, MOTION_ENDINGS.get(path.suffix.lower(), ""))


def read_motion_text(path: Path, kind: str, mapping: JointMapping) -> Motion | Clip:
    name = str(path)
    if kind in ("skeleton", "clip list"):
        raise InputError(f"{path} is a {kind}, not a clip. Give the clips that go with it.")
    text = read_text(path, MAX_BYTES)
    if kind == "bvh":
        return read_bvh(text, name)
    if kind == "amc":
        skeleton = mapping.skeleton or acclaim.find_skeleton(path)
        return acclaim.read_amc(text, name, skeleton, mapping.fps)
    with storage.reading(path, "JSON"):
        try:
            content = json.loads(text)
        except RecursionError:
            raise InputError(f"{path} nests its values past the limit of JSON readers.") from None
    if (motion := from_mapping(content, name, fps=mapping.fps)) is None:
        raise InputError(
            f"{path} is JSON, but no clip: it holds {', '.join(list(content)[:12]) or 'nothing'}."
        )
    return motion


def from_mapping(
    content: Any, name: str, own_joints: int = 0, fps: float = 0.0
) -> Motion | Clip | None:
    """The clip that a file's contents are, or None if they are something else.

    A MimicKit clip is of their humanoid if it has as many joints, unless `own_joints` are as many.
    """
    if not isinstance(content, Mapping) or any(key in content for key in ALIASES["state"]):
        return None
    with storage.reading(name, "a motion clip"):
        if "skeleton_tree" in content:
            return smpl.read_poselib(content, name)
        if "qpos" in content:
            return read_state_clip(content, name)
        if "dof_pos" in content:
            return robots.read_gmr(content, name)
        if "joint_pos" in content and "body_pos_w" in content:
            return robots.read_mjlab(content, name)
        if any(key in content for key in smpl.POSE_KEYS):
            return smpl.read_smpl(content, name, fps)
        if "Frames" in content:
            reader = robots.read_dog if "FrameDuration" in content else deepmimic.read_deepmimic
            return reader(content, name)
        if "frames" not in content:
            return None
        first = content["frames"][0] if len(content["frames"]) else ()
        if isinstance(first, Mapping):
            return deepmimic.read_composite(content, name)
        humanoid = len(first) == deepmimic.MIMICKIT_WIDTH != own_joints + 6
        return (deepmimic if humanoid else robots).read_mimickit(content, name)


def read_clip_list(path: Path) -> list[tuple[Path, float | None]]:
    """Each file and its weight, which is None where it goes by length."""
    content = keyed(read_yaml(path), ["motions"], path, CLIP_LIST_VERSION)
    if not isinstance(listed := content.get("motions"), list) or not listed:
        raise InputError(
            f"{path} lists no clips. Under motions, write lines such as: - file: walk.bvh"
        )
    entries = []
    for item in listed:
        item = keyed(
            {"file": item} if not isinstance(item, Mapping) else item, ["file", "weight"], path
        )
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
        # MimicKit's and DeepMimic's lists give paths from their repository's root.
        places = [
            folder / typed_path(item["file"]) for folder in (path.parent, *path.resolve().parents)
        ]
        file = next(filter(os.path.exists, places), places[0])
        entries.append((file, weight if weight >= 0 else None))
    return entries
