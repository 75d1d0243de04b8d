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
    """Follows a character through the poses of its clips, each body part by its own."""

    def __init__(self, motion: MotionLibrary | Composition) -> None:
        self.motion = cast(Composition, Composition.of(motion))
        self._poses = {}
        self._link_positions = {}
        for part in self.motion.parts:
            self._poses[part.name] = _poses(part.library)
            self._link_positions[part.name] = part.group.positions(self._poses[part.name])
        self._recent: deque[torch.Tensor] = deque(maxlen=MATCHED)

    def _nearest(self, part: MotionPart) -> tuple[float, torch.Tensor]:
        """How far in metres a part's best match for the recent poses is, and its `qpos`."""
        recent = part.group.positions(torch.stack(list(self._recent)))
        in_clips = self._link_positions[part.name]
        distances = [
            (in_clips.roll(age, 0) - positions).norm(dim=-1).mean(1)
            for age, positions in enumerate(recent.flip(0))
        ]
        distance, frame = torch.stack(distances).mean(dim=0).min(dim=0)
        return float(distance), self._poses[part.name][frame]

    def follow(self, qpos: np.ndarray) -> np.ndarray:
        """Take the character's next pose, and return the ghost's."""
        own = torch.tensor(qpos)
        self._recent.append(own)
        _, nearest = min(map(self._nearest, self.motion.bases), key=lambda match: match[0])
        pose = nearest.clone()
        above_floor = slice(QPOS_FLOOR.stop, None)  # the columns that a state has too
        for part in self.motion.overlays:
            columns = self.motion.columns(part)[: len(pose[above_floor])]
            _, overlay = self._nearest(part)
            pose[above_floor][columns] = overlay[above_floor][columns]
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
    """Add a see-through copy of the model's moving bodies to a scene."""
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    first = scene.ngeom
    moving = int(mujoco.mjtCatBit.mjCAT_DYNAMIC)
    mujoco.mjv_addGeoms(model, data, mujoco.MjvOption(), mujoco.MjvPerturb(), moving, scene)
    for geom in scene.geoms[first : scene.ngeom]:
        geom.rgba = COLOUR
        geom.matid = -1
        geom.transparent = True
