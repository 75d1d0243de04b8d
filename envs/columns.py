"""What each column of a state is called, and which ones are the rates of which."""

import mujoco

from .body.kinematics import BALL, FREE, SLIDE
from .gym.spaces import width
from .protocol import EnvSpec
from .source import EnvSource

ROOT_POSITIONS = ("x", "y", "height", *(f"orientation {axis}" for axis in "wxyz"))
ROOT_SPEEDS = (*(f"velocity {axis}" for axis in "xyz"), *(f"spin {axis}" for axis in "xyz"))

# What the columns of `qpos` and of `qvel` are called, by the kind of joint.
JOINT_COLUMNS = {
    FREE: (ROOT_POSITIONS, ROOT_SPEEDS),
    BALL: (ROOT_POSITIONS[3:], ROOT_SPEEDS[3:]),
    SLIDE: (("position",), ("velocity",)),
}
HINGE_COLUMNS = (("angle",), ("velocity",))


def column_names(source: EnvSource) -> list[str]:
    """Of the state. Where nothing more is known, a column goes by its index."""
    spec = source.spec
    if not spec.settable:
        return _observation_names(spec)
    model = source.model
    positions = []
    speeds = []
    for joint, kind in enumerate(model.jnt_type.tolist()):
        name = joint_name(model, joint)
        of_qpos, of_qvel = JOINT_COLUMNS.get(kind, HINGE_COLUMNS)
        positions += [f"{name} {what}" for what in of_qpos]
        speeds += [f"{name} {what}" for what in of_qvel]
    return positions[model.nq - spec.position_dim :] + speeds


def _observation_names(spec: EnvSpec) -> list[str]:
    names: list[str] = []
    for part in spec.obs_parts:
        entry = f" ({'/'.join(part.key)})" if part.key else ""
        for _ in range(width((part,))):
            names.append(f"column {len(names)}{entry}")
    return names


def joint_name(model: mujoco.MjModel, joint: int) -> str:
    """Its name in the model, or one that is made up if it has none."""
    return model.joint(joint).name or ("root" if joint == 0 else f"joint {joint}")


def rate_columns(source: EnvSource) -> dict[int, int]:
    """For each column that is a plain position of a settable env, the column of its velocity."""
    model = source.model
    positions = source.spec.position_dim
    left_out = model.nq - positions
    pairs = {}
    for joint, kind in enumerate(model.jnt_type.tolist()):
        axis = 2 if kind == FREE else 0  # of a free joint, only the height has a column
        column = int(model.jnt_qposadr[joint]) + axis - left_out
        if kind != BALL and column >= 0:
            pairs[column] = positions + int(model.jnt_dofadr[joint]) + axis
    return pairs
