"""A user's body: an MJCF, and the small config that says what the MJCF does not."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from magail.base import limits
from magail.base.errors import InputError
from magail.base.storage import read_head
from magail.base.text import as_typed, keyed, read_yaml, typed_path

from . import per_joint
from .mjcf import compiling, gather_assets, read_mjcf, repair_assets, trunk_links_of
from .roles import ROLES
from .urdf import is_urdf, read_urdf

BODY_VERSION = 1
CONTROL_RATE = 30
# Of how servos and feet follow from the file. A stored body keeps its own, for its policy.
REVISION = 6
# From this one on, what a file says holds, or is refused: such as a mimic joint, or a pose.
STRICT_REVISION = 4
# From this one on, its parts are found from its structure, and a robot's gains from its load too.
STRUCTURE_REVISION = 5
# From this one on, a tracking robot's actor sees how it stands on its feet, and is mirrored.
BALANCE_REVISION = 6
OUR_CHARACTER = "the character"
CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
MODEL_SUFFIXES = (".xml", ".urdf")


@dataclass(frozen=True)
class BodyFile:
    """Whole in itself, so that a model can embed it. Gains go by patterns of joint names."""

    name: str
    xml: str
    assets: dict[str, str] = field(default_factory=dict)  # meshes and textures, in Latin-1
    stiffness: dict[str, float] = field(default_factory=dict)
    damping: dict[str, float] = field(default_factory=dict)
    torque: dict[str, float] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # a role, and the body's name for it
    ground_links: tuple[str, ...] | None = None  # by default the feet
    physics_rate: int = 120  # of a character
    timestep: float = 0.0  # of a robot, where a config replaces the file's own
    armature: dict[str, float] = field(default_factory=dict)
    speed: dict[str, float] = field(default_factory=dict)  # the joints' limits, from the config
    pose: dict[str, float] = field(default_factory=dict)  # the angles at which it stands
    notes: tuple[str, ...] = ()  # what reading it changed
    revision: int = 1
    rated_speed: dict[str, float] = field(default_factory=dict)  # a URDF's own limits, by joint
    # The links that are fixed to the root and carry all the joints, from the root on, each with its
    # position and quaternion in the root's frame. Compiling a URDF fuses them.
    trunk_links: dict[str, list[float]] = field(default_factory=dict)

    @property
    def strict(self) -> bool:
        """False for a body that an older model holds, which is built as it was then."""
        return self.revision >= STRICT_REVISION

    @property
    def by_structure(self) -> bool:
        """False for a body that an older model holds, whose parts were told by their names."""
        return self.revision >= STRUCTURE_REVISION

    def is_same(self, stored: Mapping[str, Any]) -> bool:
        """Whether it is the body that a model holds, which may lack the later fields."""
        own = self.to_dict()
        keys = stored.keys() - {"name", "notes", "revision", "trunk_links"}
        if stored.get("revision", 1) < STRICT_REVISION:  # it has both kinds of speed in one
            own["speed"] = self.rated_speed | self.speed
            keys.discard("rated_speed")
        if any(own[key] != stored[key] for key in keys):
            return False
        return all(list(own[key]) == list(stored[key]) for key in keys & set(per_joint.KEYS))

    def configured(self, key: str, values: np.ndarray, joints: Sequence[str]) -> np.ndarray:
        """`values` [joints], with those that the config sets under one of `per_joint.KEYS`."""
        patterns = getattr(self, key)
        if key == "speed" and not self.strict:  # it then held a URDF's fixed joints too
            patterns = {name: patterns[name] for name in patterns if name in joints or "*" in name}
        return per_joint.overridden(values, joints, patterns, key, self.name)

    def to_dict(self) -> dict[str, Any]:
        """As a model stores it."""
        return dataclasses.asdict(self)

    def spec(self) -> mujoco.MjSpec:
        """The body, parsed anew, with its assets."""
        assets = {name: text.encode("latin-1") for name, text in self.assets.items()}
        spec = mujoco.MjSpec.from_string(self.xml, assets=assets)
        spec.assets = assets
        return spec


def read_body(body: object, revision: int = REVISION) -> BodyFile:
    """From an MJCF's, a URDF's or a config's path, or a model's own. None is our character.

    A path is read by the rules of `revision`.
    """
    if isinstance(body, BodyFile):
        return body
    if isinstance(body, Mapping):
        return BodyFile(**body)
    if body is None:
        return our_character(revision)
    if not isinstance(body, str | os.PathLike):
        raise InputError(f"A body is the path of an MJCF, a URDF or a config, but got {body!r}.")
    path = Path(body)
    read_head(path)
    if path.suffix.lower() in CONFIG_SUFFIXES:
        return _from_config(path, revision)
    return _from_model(path, revision)


def is_same_body(body: object, stored: Mapping[str, Any]) -> bool:
    """Whether `body`, read by the rules of that time, is the one that a model has `stored`."""
    return read_body(body, stored.get("revision", 1)).is_same(stored)


def revision_of(saved: Mapping[str, Any]) -> int:
    """That at which another body is read for a model, so that its policy meets the same rules."""
    own = saved.get("body_revision") or (saved.get("body") or {}).get("revision", 1)
    return max(own, STRICT_REVISION)


def our_character(revision: int) -> BodyFile:
    """The humanoid that comes with the package."""
    own = resources.files("magail.envs").joinpath("assets/character.xml")
    return BodyFile(OUR_CHARACTER, own.read_text("utf-8"), revision=revision)


def stored_body(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Of the model of a character or a robot. Until revision 3, ours was not stored."""
    return saved.get("body") or our_character(1).to_dict()


def _from_model(path: Path, revision: int) -> BodyFile:
    urdf = read_urdf(path, revision >= STRICT_REVISION) if is_urdf(path) else None
    spec = urdf.spec if urdf else read_mjcf(path)
    with compiling(path):
        notes = repair_assets(spec, path.parent)
        trunk_links = trunk_links_of(spec)
        model = spec.compile()
        gathered = gather_assets(spec, path.parent)
        xml = spec.to_xml()
    assets = {name: content.decode("latin-1") for name, content in gathered.items()}
    rated_speed = {}
    if urdf:
        notes += [*urdf.notes, *urdf.mass_notes(model)]
        rated_speed = urdf.speed
    return BodyFile(
        path.name,
        xml,
        assets,
        notes=tuple(notes),
        revision=revision,
        rated_speed=rated_speed,
        trunk_links=trunk_links,
    )


def _from_config(path: Path, revision: int) -> BodyFile:
    known = ("mjcf", "urdf", *per_joint.KEYS, "links", "ground_links", "physics_rate")
    content = keyed(read_yaml(path), known, path, BODY_VERSION)
    named = content.get("mjcf") or content.get("urdf")
    if not named:
        raise InputError(f"{path} does not name its body. Add `mjcf: FILE` or `urdf: FILE`.")
    if content.get("mjcf") and content.get("urdf") and revision >= STRICT_REVISION:
        raise InputError(f"{path} names two bodies, as `mjcf` and as `urdf`. Keep one.")
    changes: dict[str, Any] = {}
    for key in per_joint.KEYS:
        changes[key] = per_joint.read_patterns(content.get(key), key, path)
    links = keyed(content.get("links") or {}, ROLES, path)
    changes["links"] = {role: as_typed(name) for role, name in links.items()}
    if content.get("ground_links") is not None:
        changes["ground_links"] = link_names(content["ground_links"])
    if content.get("physics_rate") is not None:
        rate = per_joint.read_number(content["physics_rate"], "physics_rate", path)
        limits.check(path, rate, limits.PHYSICS_RATE, "physics steps a second", "Lower that rate.")
        changes["physics_rate"] = int(rate)
        changes["timestep"] = 1 / rate
    body = _from_model(path.parent / typed_path(named), revision)
    return dataclasses.replace(body, **changes)


def link_names(given: object) -> tuple[str, ...]:
    """A list of names, or one text with commas between them."""
    names = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(name for name in (as_typed(name).strip() for name in names) if name)
