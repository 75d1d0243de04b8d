"""Exchanging left and right in a symmetric body's `qpos` and `qvel`."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from torch import Tensor

from magail.base.errors import InputError

from .kinematics import BALL, FREE, SLIDE

VECTOR_SIGNS = (1.0, -1.0, 1.0)  # the mirror is the plane y = 0
AXIS_SIGNS = (-1.0, 1.0, -1.0)  # it also reverses the sense of rotations
QUAT_SIGNS = (1.0, *AXIS_SIGNS)
MOST_MISFIT = 0.02  # metres between two joints that mirror each other, plus 1 - their axes' cosine


@dataclass(frozen=True)
class ColumnMap:
    """Each column of the mirror image is one of the original, times a sign."""

    sources: np.ndarray
    signs: np.ndarray

    def __call__(self, values: Tensor) -> Tensor:
        return values[..., self.sources] * values.new_tensor(self.signs)

    def take(self, start: int, source: int, signs: Sequence[float]) -> None:
        """Let the columns from `start` on be those from `source` on, one for each of `signs`."""
        columns = np.arange(len(signs))
        self.sources[start + columns] = source + columns
        self.signs[start + columns] = signs


def mirror_maps(model: mujoco.MjModel, links: list[int], name: str) -> tuple[ColumnMap, ColumnMap]:
    """The maps of `qpos` and of `qvel` that give each joint of `links` the values of its twin."""
    data = mujoco.MjData(model)
    data.qpos[3:7] = (1, 0, 0, 0)
    mujoco.mj_kinematics(model, data)
    anchors = data.xanchor - data.xanchor[0]
    qpos_map = ColumnMap(np.arange(model.nq), np.ones(model.nq))
    qvel_map = ColumnMap(np.arange(model.nv), np.ones(model.nv))
    for joint in np.flatnonzero(np.isin(model.jnt_bodyid, links)):
        kind = model.jnt_type[joint]
        cosines = data.xaxis @ (data.xaxis[joint] * VECTOR_SIGNS)
        distances = np.linalg.norm(anchors - anchors[joint] * VECTOR_SIGNS, axis=1)
        misfits = distances + 1 - np.abs(cosines) + (model.jnt_type != kind)
        twin = misfits.argmin()
        if misfits[twin] > MOST_MISFIT:
            raise InputError(
                f"{name} is not symmetric: the joint {model.joint(joint).name} has no "
                "mirror image. Use --no-mirror."
            )
        qpos_signs, qvel_signs = _signs(kind, np.sign(cosines[twin]))
        qpos_map.take(model.jnt_qposadr[joint], model.jnt_qposadr[twin], qpos_signs)
        qvel_map.take(model.jnt_dofadr[joint], model.jnt_dofadr[twin], qvel_signs)
    return qpos_map, qvel_map


def _signs(kind: int, axis_sign: float) -> tuple[Sequence[float], Sequence[float]]:
    """For a joint's `qpos` and `qvel`. `axis_sign` is 1 if its twin's axis is its own, mirrored."""
    if kind == FREE:
        return VECTOR_SIGNS + QUAT_SIGNS, VECTOR_SIGNS + AXIS_SIGNS
    if kind == BALL:
        return QUAT_SIGNS, AXIS_SIGNS
    if kind == SLIDE:
        return [axis_sign], [axis_sign]
    return [-axis_sign], [-axis_sign]
