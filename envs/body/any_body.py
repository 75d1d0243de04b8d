"""The rig of a body's file, for when no env says whether that is a robot or a character."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from .file import REVISION, STRUCTURE_REVISION, read_body
from .kinematics import SLIDE, has_free_root
from .rig import Rig
from .robot import Robot
from .servos import Character


def body_of_file(
    path: Path, links: Mapping[str, str], revision: int = REVISION
) -> Robot | Character | Rig:
    """A robot has one motor between two links. A character has ball joints, or hinges in threes.

    One that has no actuators is only a rig. `links` names links for their roles.
    """
    file = read_body(path, revision)
    file = dataclasses.replace(file, links=file.links | dict(links))
    model = file.spec().compile()
    is_mechanism = model.body_jntnum.max() == 1 and (model.jnt_type[1:] >= SLIDE).all()
    if has_free_root(model) and is_mechanism and revision >= STRUCTURE_REVISION:
        return Robot(file, control_rate=1 / (file.timestep or model.opt.timestep))
    if path.suffix.lower() != ".xml" and model.nactuator:
        return Character(file)
    return Rig(model, str(path), file.links, revision)


def rig_of_file(path: Path, links: Mapping[str, str], revision: int = REVISION) -> Rig:
    """That of `body_of_file`."""
    body = body_of_file(path, links, revision)
    return body if isinstance(body, Rig) else body.rig
