"""The mapping file: what a clip or a body does not say about itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from magail.base.errors import InputError, suggest
from magail.base.text import as_typed, keyed, read_yaml, typed_path
from magail.envs.body.roles import ROLES

from ..motion.skeleton import frame_rate

MAPPING_VERSION = 1
UP_AXES = ("x", "y", "z", "-x", "-y", "-z")


@dataclass(frozen=True)
class JointMapping:
    joints: dict[str, str] = field(default_factory=dict)  # a role, and the clips' name for it
    links: dict[str, str] = field(default_factory=dict)  # a role, and the body's name for it
    up: str = ""
    skeleton: Path | None = None  # an ASF for AMC clips, or an MJCF for state and GMR clips
    fps: float = 0.0  # of clips that do not state it
    # No entry of the file: read as for a model whose records have no `clip_fps`. Such a model saw
    # no joint's name and few clocks, and assumed a rate where it found none.
    legacy: bool = False


def read_mapping(path: Path | str | None, fps: float = 0.0) -> JointMapping:
    """`fps`, if not 0, replaces the file's."""
    if not path:
        return JointMapping(fps=fps)
    path = Path(path)
    known = ["joints", "links", "up", "skeleton", "fps", *ROLES]
    content = keyed(read_yaml(path), known, path, MAPPING_VERSION)

    def roles(section: Any) -> dict[str, str]:
        named = keyed(section or {}, ROLES, path)
        return {role: as_typed(name) for role, name in named.items() if name is not None}

    if (up := str(content.get("up") or "").strip().lower().lstrip("+")) and up not in UP_AXES:
        raise InputError(f"{path}: up must be one of {', '.join(UP_AXES)}.{suggest(up, UP_AXES)}")
    return JointMapping(
        joints=roles({role: content[role] for role in ROLES if role in content})
        | roles(content.get("joints")),
        links=roles(content.get("links")),
        up=up,
        skeleton=path.parent / typed_path(content["skeleton"]) if content.get("skeleton") else None,
        fps=fps or (0.0 if content.get("fps") is None else frame_rate(content["fps"], str(path))),
    )
