"""A user's body: an MJCF, and the small config that says what the MJCF does not."""

import dataclasses
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import mujoco

from magail.base.errors import InputError, first_line
from magail.base.storage import read_head
from magail.base.text import keyed, read_yaml

from .rig import read_mjcf
from .roles import ROLES

BODY_VERSION = 1
CONTROL_RATE = 30
GAINS = ("stiffness", "damping", "torque")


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
    physics_rate: int = 120

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def spec(self) -> mujoco.MjSpec:
        assets = {name: text.encode("latin-1") for name, text in self.assets.items()}
        spec = mujoco.MjSpec.from_string(self.xml, assets=assets)
        spec.assets = assets
        return spec


def read_body(body: Any) -> BodyFile:
    """From an MJCF's path, a config's path, or what a model embeds. None is our own character."""
    if isinstance(body, BodyFile):
        return body
    if isinstance(body, Mapping):
        return BodyFile(**body)
    if body is None:
        own = resources.files("magail.envs").joinpath("assets/character.xml")
        return BodyFile("the character", own.read_text("utf-8"))
    if not isinstance(body, str | os.PathLike):
        raise InputError(f"A body is the path of an MJCF or of its config, but got {body!r}.")
    path = Path(body)
    read_head(path)
    return _from_config(path) if path.suffix.lower() in CONFIG_SUFFIXES else _from_mjcf(path)


CONFIG_SUFFIXES = (".yaml", ".yml", ".json")


def _from_mjcf(path: Path) -> BodyFile:
    spec = read_mjcf(path)
    assets: dict[str, bytes] = {}
    try:
        spec.compile()
        for folder, users in (("meshdir", spec.meshes), ("texturedir", spec.textures)):
            for user in (user for user in users if user.file):
                file = path.parent / getattr(spec, folder) / user.file
                user.file = f"{len(assets)}{file.suffix}"
                assets[user.file] = file.read_bytes()
            setattr(spec, folder, "")
        spec.assets = assets
        xml = spec.to_xml()
    except ValueError as error:
        raise InputError(f"{path} does not compile as MJCF: {first_line(error)}.") from error
    return BodyFile(path.name, xml, {name: data.decode("latin-1") for name, data in assets.items()})


def _from_config(path: Path) -> BodyFile:
    known = ("mjcf", *GAINS, "links", "ground_links", "physics_rate")
    content = keyed(read_yaml(path), known, path, BODY_VERSION)
    if not content.get("mjcf"):
        raise InputError(f"{path} does not name its body. Add `mjcf: FILE`.")
    changes: dict[str, Any] = {key: _gains(content.get(key), key, path) for key in GAINS}
    links = keyed(content.get("links") or {}, ROLES, path)
    changes["links"] = {role: str(name) for role, name in links.items()}
    if content.get("ground_links") is not None:
        changes["ground_links"] = link_names(content["ground_links"])
    rate = _positive(content.get("physics_rate", BodyFile.physics_rate), "physics_rate", path)
    if rate % CONTROL_RATE:
        raise InputError(
            f"{path}: physics_rate must be a multiple of {CONTROL_RATE}, not {rate:g}."
        )
    body = _from_mjcf(path.parent / str(content["mjcf"]).strip())
    return dataclasses.replace(body, physics_rate=int(rate), **changes)


def link_names(given: Any) -> tuple[str, ...]:
    """A list of names, or one text with commas between them."""
    names = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(name for name in (str(name).strip() for name in names) if name)


def _gains(given: Any, key: str, path: Path) -> dict[str, float]:
    if given is None:
        return {}
    by_pattern = given if isinstance(given, Mapping) else {"*": given}
    return {str(joint): _positive(value, key, path) for joint, value in by_pattern.items()}


def _positive(value: Any, key: str, path: Path) -> float:
    try:
        if not isinstance(value, bool) and 0 < float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path}: {key} must be a number above 0, but got {value!r}.")
