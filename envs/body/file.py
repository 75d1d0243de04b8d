"""A user's body: an MJCF, and the small config that says what the MJCF does not."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import mujoco

from magail.base import limits
from magail.base.errors import InputError
from magail.base.storage import read_head
from magail.base.text import as_typed, keyed, read_yaml, typed_path

from .mjcf import compiling, gather_assets, read_mjcf
from .roles import ROLES
from .urdf import is_urdf, read_urdf

BODY_VERSION = 1
CONTROL_RATE = 30
GAINS = ("stiffness", "damping", "torque")
BY_JOINT = (*GAINS, "armature", "speed", "pose")
# Of how servos and feet follow from the file. A stored body keeps its own, for its policy.
REVISION = 3
OUR_CHARACTER = "the character"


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
    speed: dict[str, float] = field(default_factory=dict)  # the joints' limits
    pose: dict[str, float] = field(default_factory=dict)  # the angles at which it stands
    notes: tuple[str, ...] = ()  # what reading it changed
    revision: int = 1

    def is_same(self, stored: Mapping[str, Any]) -> bool:
        """Whether it is the body that a model holds, which may lack the later fields."""
        own = self.to_dict()
        return all(own[key] == stored[key] for key in stored.keys() - {"name", "notes", "revision"})

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def spec(self) -> mujoco.MjSpec:
        assets = {name: text.encode("latin-1") for name, text in self.assets.items()}
        spec = mujoco.MjSpec.from_string(self.xml, assets=assets)
        spec.assets = assets
        return spec


def read_body(body: Any) -> BodyFile:
    """From an MJCF's, a URDF's or a config's path, or a model's own. None is our character."""
    if isinstance(body, BodyFile):
        return body
    if isinstance(body, Mapping):
        return BodyFile(**body)
    if body is None:
        return our_character(REVISION)
    if not isinstance(body, str | os.PathLike):
        raise InputError(f"A body is the path of an MJCF, a URDF or a config, but got {body!r}.")
    path = Path(body)
    read_head(path)
    return _from_config(path) if path.suffix.lower() in CONFIG_SUFFIXES else _from_mjcf(path)


def our_character(revision: int) -> BodyFile:
    own = resources.files("magail.envs").joinpath("assets/character.xml")
    return BodyFile(OUR_CHARACTER, own.read_text("utf-8"), revision=revision)


def stored_body(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Of the model of a character or a robot. Until revision 3, ours was not stored."""
    return saved.get("body") or our_character(1).to_dict()


CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
MODEL_SUFFIXES = (".xml", ".urdf")


def _from_mjcf(path: Path) -> BodyFile:
    urdf = read_urdf(path) if is_urdf(path) else None
    spec = urdf.spec if urdf else read_mjcf(path)
    with compiling(path):
        spec.compile()
        assets = {k: v.decode("latin-1") for k, v in gather_assets(spec, path.parent).items()}
        body = BodyFile(path.name, spec.to_xml(), assets, revision=REVISION)
    return dataclasses.replace(body, speed=urdf.speed, notes=urdf.notes) if urdf else body


def _from_config(path: Path) -> BodyFile:
    known = ("mjcf", "urdf", *BY_JOINT, "links", "ground_links", "physics_rate")
    content = keyed(read_yaml(path), known, path, BODY_VERSION)
    if not (named := content.get("mjcf") or content.get("urdf")):
        raise InputError(f"{path} does not name its body. Add `mjcf: FILE` or `urdf: FILE`.")
    changes: dict[str, Any] = {key: _gains(content.get(key), key, path) for key in BY_JOINT}
    links = keyed(content.get("links") or {}, ROLES, path)
    changes["links"] = {role: as_typed(name) for role, name in links.items()}
    if content.get("ground_links") is not None:
        changes["ground_links"] = link_names(content["ground_links"])
    if content.get("physics_rate") is not None:
        rate = _number(content["physics_rate"], "physics_rate", path)
        limits.check(path, rate, limits.PHYSICS_RATE, "physics steps a second", "Lower that rate.")
        changes |= {"physics_rate": int(rate), "timestep": 1 / rate}
    body = _from_mjcf(path.parent / typed_path(named))
    return dataclasses.replace(body, **changes | {"speed": body.speed | changes["speed"]})


def link_names(given: Any) -> tuple[str, ...]:
    """A list of names, or one text with commas between them."""
    names = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(name for name in (as_typed(name).strip() for name in names) if name)


def _gains(given: Any, key: str, path: Path) -> dict[str, float]:
    if given is None:
        return {}
    by_pattern = given if isinstance(given, Mapping) else {"*": given}
    return {str(joint): _number(value, key, path) for joint, value in by_pattern.items()}


def _number(value: Any, key: str, path: Path) -> float:
    least = -math.inf if key == "pose" else 0
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, bool) and least < float(value) < math.inf:
            return float(value)
    wanted = "a number" if least else "a number above 0"
    raise InputError(f"{path}: {key} must be {wanted}, but got {value!r}.")
