"""The mapping file: what a clip or a body does not say about itself."""

from dataclasses import dataclass, field
from pathlib import Path

from magail.base.errors import InputError, suggest
from magail.base.text import as_typed, keyed, read_yaml, typed_path
from magail.envs.body.roles import ROLES

from ..motion.skeleton import frame_rate

MAPPING_VERSION = 1
UP_AXES = ("x", "y", "z", "-x", "-y", "-z")


@dataclass(frozen=True)
class JointMapping:
    """What the user says about clips and a body, in a --mapping file and by --clip-fps."""

    joints: dict[str, str] = field(default_factory=dict)  # a role, and the clips' name for it
    links: dict[str, str] = field(default_factory=dict)  # a role, and the body's name for it
    up: str = ""  # one of `UP_AXES`, or empty to tell it from the clip
    skeleton: Path | None = None  # an ASF for AMC clips, or an MJCF for state and GMR clips
    fps: float = 0.0  # of clips that do not state it
    # No entry of the file: read as for a model whose records have no `clip_fps`. Such a model saw
    # no joint's name, no column's unit and few clocks, and assumed a rate where it found none.
    legacy: bool = False


def read_mapping(path: Path | str | None, fps: float = 0.0) -> JointMapping:
    """Read a mapping file, if there is one.

    Args:
        fps: Frames a second. If it is not 0, it replaces the file's.
    """
    if not path:
        return JointMapping(fps=fps)
    path = Path(path)
    known = ["joints", "links", "up", "skeleton", "fps", *ROLES]
    content = keyed(read_yaml(path), known, path, MAPPING_VERSION)

    up = str(content.get("up") or "").strip().lower().lstrip("+")
    if up and up not in UP_AXES:
        raise InputError(f"{path}: up must be one of {', '.join(UP_AXES)}.{suggest(up, UP_AXES)}")
    # A joint's role may stand at the top of the file, or under `joints`.
    joints = _names_by_role({role: content[role] for role in ROLES if role in content}, path)
    joints.update(_names_by_role(content.get("joints"), path))
    links = _names_by_role(content.get("links"), path)
    skeleton = None
    if content.get("skeleton"):
        skeleton = path.parent / typed_path(content["skeleton"])
    if not fps and content.get("fps") is not None:
        fps = frame_rate(content["fps"], str(path))
    return JointMapping(joints=joints, links=links, up=up, skeleton=skeleton, fps=fps or 0.0)


def _names_by_role(section: object, path: Path) -> dict[str, str]:
    named = keyed(section or {}, ROLES, path)
    return {role: as_typed(name) for role, name in named.items() if name is not None}
