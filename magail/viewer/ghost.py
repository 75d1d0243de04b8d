"""A see-through body beside the character, in the reference pose that it is nearest to."""

from collections import deque
from typing import cast

import mujoco
import numpy as np
import torch

from magail.buffers.motion.composition import Composition, MotionPart
from magail.buffers.motion.library import MotionLibrary
from magail.envs.features.heading import turn_quat, turn_vector, yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT

COLOUR = (0.55, 0.85, 0.55, 0.45)
BESIDE = (-0.7, 0.5)  # metres ahead of the character, and to its left
ROBOT_BESIDE = (-0.9, -0.1)  # along the world's axes: to the left in a video
MATCHED = 6  # frames. One alone would not tell a leg that swings forwards from one that swings back


class Ghost:
    def __init__(self, motion: MotionLibrary | Composition) -> None:
        self.motion = motion = cast(Composition, Composition.of(motion))
        self._poses = {part.name: _poses(part.library) for part in motion.parts}
        self._places = {p.name: p.group.places(self._poses[p.name]) for p in motion.parts}
        self._recent: deque[torch.Tensor] = deque(maxlen=MATCHED)

    def _nearest(self, part: MotionPart) -> tuple[float, torch.Tensor]:
        recent, places = part.group.places(torch.stack(list(self._recent))), self._places[part.name]
        aged = enumerate(recent.flip(0))
        gaps = [(places.roll(age, 0) - one).norm(dim=-1).mean(1) for age, one in aged]
        gap, frame = torch.stack(gaps).mean(dim=0).min(dim=0)
        return float(gap), self._poses[part.name][frame]

    def follow(self, qpos: np.ndarray) -> np.ndarray:
        """Take the character's next pose, and return the ghost's."""
        self._recent.append(own := torch.tensor(qpos))
        pose = min(map(self._nearest, self.motion.bases), key=lambda found: found[0])[1].clone()
        for part in self.motion.overlays:
            columns = self.motion.columns(part)[: len(pose) - 2]
            pose[2:][columns] = self._nearest(part)[1][2:][columns]
        heading = yaw(own[QPOS_QUAT])
        pose[QPOS_FLOOR] = own[QPOS_FLOOR] + turn_vector(own.new_tensor(BESIDE), heading)
        pose[QPOS_QUAT] = turn_quat(pose[QPOS_QUAT], heading - yaw(pose[QPOS_QUAT]))
        return pose.numpy()


def beside(wanted: np.ndarray, own: np.ndarray) -> np.ndarray:
    """A tracked pose, moved along the floor to the robot, which cannot see its own drift."""
    return np.concatenate([own[QPOS_FLOOR] + ROBOT_BESIDE, wanted[QPOS_FLOOR.stop :]])


def _poses(library: MotionLibrary) -> torch.Tensor:
    """Every clip's `qpos` at the control rate, one clip after another."""
    times = [torch.arange(0, clip.duration, library.dt) for clip in library.clips]
    return torch.cat([library.at(torch.tensor(index), at)[0] for index, at in enumerate(times)])


def draw_ghost(scene: mujoco.MjvScene, model: mujoco.MjModel, qpos: np.ndarray) -> None:
    data, first = mujoco.MjData(model), scene.ngeom
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    moving = int(mujoco.mjtCatBit.mjCAT_DYNAMIC)
    mujoco.mjv_addGeoms(model, data, mujoco.MjvOption(), mujoco.MjvPerturb(), moving, scene)
    for index in range(first, scene.ngeom):
        geom = scene.geoms[index]
        geom.rgba, geom.matid, geom.transparent = COLOUR, -1, True
