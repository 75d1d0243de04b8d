"""What each column of a state is called, and which ones are the rates of which."""

import math

import mujoco

from .body.kinematics import BALL, FREE, SLIDE
from .source import EnvSource

ROOT_POSITIONS = ("x", "y", "height", *(f"orientation {axis}" for axis in "wxyz"))
ROOT_SPEEDS = (*(f"velocity {axis}" for axis in "xyz"), *(f"spin {axis}" for axis in "xyz"))


def column_names(source: EnvSource) -> list[str]:
    """Of the state. Where nothing more is known, a column goes by its index."""
    spec = source.spec
    if not spec.settable:
        keys = [p.key for p in spec.obs_parts for _ in range(p.classes or math.prod(p.shape))]
        return [f"column {i} ({'/'.join(k)})" if k else f"column {i}" for i, k in enumerate(keys)]
    model, positions, speeds = source.model, [], []
    for joint, kind in enumerate(model.jnt_type.tolist()):
        name = joint_name(model, joint)
        own = {
            FREE: (ROOT_POSITIONS, ROOT_SPEEDS),
            BALL: (ROOT_POSITIONS[3:], ROOT_SPEEDS[3:]),
            SLIDE: (("position",), ("velocity",)),
        }.get(kind, (("angle",), ("velocity",)))
        positions += [f"{name} {what}" for what in own[0]]
        speeds += [f"{name} {what}" for what in own[1]]
    return positions[model.nq - spec.position_dim :] + speeds


def joint_name(model: mujoco.MjModel, joint: int) -> str:
    return model.joint(joint).name or ("root" if joint == 0 else f"joint {joint}")


def rate_columns(source: EnvSource) -> dict[int, int]:
    """For each column that is a plain position of a settable env, the column of its velocity."""
    model, positions = source.model, source.spec.position_dim
    pairs = {}
    for joint, kind in enumerate(model.jnt_type.tolist()):
        up = 2 * (kind == FREE)  # of a free joint, only the height has a column
        column = int(model.jnt_qposadr[joint]) + up - (model.nq - positions)
        if kind != BALL and column >= 0:
            pairs[column] = positions + int(model.jnt_dofadr[joint]) + up
    return pairs
