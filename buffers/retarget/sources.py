"""A clip of joint angles: on the body as it is, or as the motion of the body that it is for."""

import contextlib
import dataclasses

import numpy as np

from magail.base.errors import InputError
from magail.envs.body.any_body import rig_of_file
from magail.envs.body.file import (
    CONFIG_SUFFIXES,
    MODEL_SUFFIXES,
    STRICT_REVISION,
    STRUCTURE_REVISION,
)
from magail.envs.body.rig import Rig
from magail.envs.body.roles import PARENTS, SIDES

from ..formats.mapping import JointMapping
from ..motion.clip import Clip
from ..motion.jumps import without_jumps
from ..motion.ordering import in_body_order
from ..motion.robot import RobotClip, in_root_frame
from ..motion.skeleton import Motion, unit
from . import quadrupeds
from .paths import plumb_paths, stacked

# Of `quadrupeds.slipping`. A real trot has 0.1 on its own robot, and a turn on the spot 0.35.
NO_SLIPPING = 0.07  # up to which a clip is surely the robot's own
CLEARLY_LESS = 0.7  # of its own, that a clip must have on another body to be taken for that one's
MUCH_SLIPPING = 0.5


def on_body(clip: Clip, rig: Rig) -> Clip:
    """A clip in the body's own coordinates, checked. Its notes are those of this step alone."""
    clip = dataclasses.replace(clip, notes=())
    if isinstance(clip, RobotClip):
        clip = in_body_order(clip, rig)
    fitted = clip.fitted(rig)
    repaired = without_jumps(fitted, rig)
    if repaired is not fitted and clip.qvel is None:
        repaired = dataclasses.replace(repaired, qvel=None).fitted(rig)
    return in_root_frame(repaired, rig)


def as_source(found: Motion | Clip, rig: Rig, mapping: JointMapping) -> Motion | Clip:
    """A clip of another body as the motion of its landmarks, and one of this body `on_body`."""
    if isinstance(found, Motion):
        return found
    skeleton = mapping.skeleton
    if skeleton is not None and skeleton.suffix.lower() in (*MODEL_SUFFIXES, *CONFIG_SUFFIXES):
        other = rig_of_file(skeleton, mapping.joints, max(rig.revision, STRICT_REVISION))
        if not found.qpos.shape[1] == rig.model.nq != other.model.nq:
            return _motion_of(on_body(found, other), other)
    may_guess = isinstance(found, RobotClip) and rig.revision >= STRUCTURE_REVISION
    if may_guess and quadrupeds.is_quadruped(rig):
        return _own_or_a_dogs(found, rig)
    return on_body(found, rig)


def _own_or_a_dogs(found: Clip, rig: Rig) -> Motion | Clip:
    """Twelve angles fit any quadruped, so only the feet tell whose they are."""
    refusal = None
    try:
        own = on_body(found, rig)
        slipping = quadrupeds.slipping(own, rig)
    except InputError as error:
        refusal = error
        slipping = np.inf
    if slipping > NO_SLIPPING:
        readings = []
        for dog in map(quadrupeds.usual_dog, quadrupeds.USUAL_ORDERS):
            with contextlib.suppress(InputError):
                clip = on_body(found, dog)
                readings.append((quadrupeds.slipping(clip, dog), clip, dog))
        if readings:
            least, clip, dog = min(readings, key=lambda reading: reading[0])
            if least < min(CLEARLY_LESS * slipping, MUCH_SLIPPING):
                return _noting_the_guess(quadrupeds.motion_of(clip, dog), dog, rig)
    if refusal:
        raise refusal
    if slipping > MUCH_SLIPPING:
        return own.noted(
            f"its feet do not stand still on {rig.name}, so it may be for another robot. If so, "
            "name that one's file as `skeleton` in a --mapping file, to retarget it."
        )
    return own


def _noting_the_guess(motion: Motion, dog: Rig, rig: Rig) -> Motion:
    legs = ", ".join(dog.model.joint(joint).name[:2] for joint in range(1, dog.model.njnt, 3))
    note = (
        f"its angles do not fit {rig.name} as they are, but they fit {dog.name} with the legs "
        f"{legs}, so it was retargeted from that. `skeleton` in a --mapping file names another."
    )
    return dataclasses.replace(motion, notes=(note,))


def _motion_of(clip: Clip, rig: Rig) -> Motion:
    if quadrupeds.is_quadruped(rig):
        return quadrupeds.motion_of(clip, rig)
    paths = plumb_paths(rig, clip.qpos)
    if rig.stance is not None and rig.anatomy:
        for side, leg in zip(SIDES, rig.anatomy.legs, strict=False):
            if not rig.anatomy.bends_forwards(leg):  # a motion's knees are a person's
                span = unit(paths[f"{side}_ankle"] - paths[f"{side}_hip"])
                thigh = paths[f"{side}_knee"] - paths[f"{side}_hip"]
                along = span * (span * thigh).sum(axis=1, keepdims=True)
                paths[f"{side}_knee"] = paths[f"{side}_hip"] + 2 * along - thigh
    roles = tuple(paths)
    return Motion(
        name=clip.name,
        format=clip.format,
        joints=roles,
        parents=tuple(_parent_of(role, roles) for role in roles),
        positions=stacked(paths),
        times=np.arange(clip.frames) / clip.fps,
        up="z",
        loop=clip.loop,
    )


def _parent_of(role: str, roles: tuple[str, ...]) -> int:
    """The index of the role that is next towards the trunk, or -1."""
    side, joint = role.split("_")
    if joint not in PARENTS:
        return -1
    return roles.index(f"{side}_{PARENTS[joint]}")
