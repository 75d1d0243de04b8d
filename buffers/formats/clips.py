"""Telling a motion file's format from its content, and reading it."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from magail.base import limits, storage
from magail.base.errors import InputError
from magail.base.text import opening, read_text

from ..demos.roles import STATES
from ..demos.values import Arrays
from ..motion.clip import Clip, read_saved_clip
from ..motion.skeleton import Motion
from . import acclaim, deepmimic, poselib, robots, smpl
from .bvh import read_bvh
from .mapping import JointMapping

# The kinds of text file, and what shows each near its start. The first that matches counts.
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
    text = opening(path, SIGN_BYTES)
    if text.lstrip().startswith("#"):  # a clip list may open with any length of comments
        text = opening(path, limits.CONFIG_BYTES)
    text = re.sub(r"(?m)^[ \t]*#.*|(?<=\n)\s+\n", "", text)  # comments and empty lines
    for kind, sign in SIGNS.items():
        if re.search(sign, text, re.IGNORECASE | re.MULTILINE):
            return kind
    return MOTION_ENDINGS.get(path.suffix.lower(), "")


def read_motion_text(path: Path, kind: str, mapping: JointMapping) -> Sequence[Motion | Clip]:
    """The clips in a text file of that `kind`."""
    name = str(path)
    if kind in ("skeleton", "clip list"):
        raise InputError(f"{path} is a {kind}, not a clip. Give the clips that go with it.")
    text = read_text(path, limits.MOTION_BYTES)
    if kind == "bvh":
        return [read_bvh(text, name)]
    if kind == "amc":
        return [acclaim.read_amc(text, path, mapping)]
    with storage.reading(path, "JSON"):
        try:
            content = json.loads(text)
        except RecursionError:
            raise InputError(f"{path} nests its values past the limit of JSON readers.") from None
    clips = clips_in(content, name, mapping)
    if not clips:
        raise InputError(
            f"{path} is JSON, but no clip: it holds {', '.join(list(content)[:12]) or 'nothing'}."
        )
    return clips


def clips_in(
    content: object, name: str, mapping: JointMapping, own_joints: int = 0
) -> Sequence[Motion | Clip]:
    """The clips that a file's contents are, or none if they are something else.

    ASAP and PBHC keep any number of clips in one file, each under its name. A MimicKit clip is of
    their humanoid if it has as many joints, unless `own_joints` are as many.
    """
    if not isinstance(content, Mapping):
        return []
    with storage.reading(name, "a motion clip"):
        clips = _clips_of_one_format(content, name, mapping, own_joints)
        if clips or not isinstance(content, dict):
            return clips
        named = {key: one for key, one in content.items() if isinstance(one, Mapping)}
        if len(named) < len(content) or any(key in content for key in STATES):
            return []
        found: list[Motion | Clip] = []
        for key, one in named.items():
            own_name = name
            if len(named) > 1:
                own_name = f"{name}/{key}"
            found += _clips_of_one_format(one, own_name, mapping, own_joints)
        return found


def _clips_of_one_format(
    content: Arrays, name: str, mapping: JointMapping, own_joints: int
) -> Sequence[Motion | Clip]:
    if any(key in content for key in STATES):
        return []
    if "skeleton_tree" in content:
        return [poselib.read_poselib(content, name, mapping)]
    if "qpos" in content and str(content.get("format")) == storage.CLIP:
        return [read_saved_clip(content, name)]
    if "qpos" in content:
        return robots.read_state_clips(content, name, mapping)
    if robots.has_named_arrays(content):
        return [robots.read_named_arrays(content, name, mapping)]
    if smpl.GVHMR_WORLD in content or smpl.GVHMR_CAMERA in content:
        return [smpl.read_gvhmr(content, name, mapping)]
    if any(key in content for key in smpl.POSE_KEYS):
        return [smpl.read_smpl(content, name, mapping)]
    if "Frames" in content and "FrameDuration" in content:
        return [robots.read_dog(content, name, mapping)]
    if "Frames" in content:
        return [deepmimic.read_deepmimic(content, name)]
    if "frames" not in content:
        return []
    first = ()
    if len(content["frames"]):
        first = content["frames"][0]
    if isinstance(first, Mapping):
        return [deepmimic.read_composite(content, name, mapping)]
    fits_own_robot = len(first) == 6 + own_joints  # the root's position and rotation come first
    if len(first) == deepmimic.MIMICKIT_WIDTH and not fits_own_robot:
        return [deepmimic.read_mimickit(content, name, mapping)]
    return [robots.read_mimickit(content, name, mapping)]
