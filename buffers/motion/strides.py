"""A gait at lower speeds than were captured."""

import dataclasses

import numpy as np
import torch

from magail.envs.body.robot import Robot
from magail.envs.features.layout import QPOS_FLOOR, QPOS_HEIGHT, QVEL_FLOOR

from .clip import Clip
from .library import MotionLibrary

SHARES = (0.75, 0.5, 0.25)  # of a stride's length
MOVING = 0.5  # m/s: a slower clip has no stride to shorten


def shortened(clip: Clip, robot: Robot, share: float) -> Clip:
    """The same rhythm, with that share of the travel and of the way from the standing pose."""
    qpos, rig = clip.qpos.copy(), robot.rig
    qpos[:, QPOS_FLOOR] *= share
    qpos[:, robot.angles] += (1 - share) * (robot.default - qpos[:, robot.angles])
    before, after = (rig.lowest(torch.from_numpy(one)).numpy() for one in (clip.qpos, qpos))
    qpos[:, QPOS_HEIGHT] += (share * before - after)[:, None]
    return dataclasses.replace(clip, qpos=qpos, qvel=None).fitted(rig)


def with_shorter_strides(
    library: MotionLibrary, robot: Robot, mirror: bool
) -> tuple[MotionLibrary, list[str]]:
    """With slower copies of the slowest gait, and a note on that.

    A discriminator that knows a gait at one speed pays nothing at any other, and a policy that is
    told to go slower then finds a gait of its own.
    """
    clips, weights = library.clips, library.weights[: len(library.clips)].tolist()
    speeds = [np.linalg.norm(np.asarray(c.qvel)[:, QVEL_FLOOR], axis=1).mean() for c in clips]
    moving = [(speed, i) for i, speed in enumerate(speeds) if speed > MOVING and weights[i]]
    if not moving:
        return library, []
    speed, index = min(moving)
    clips = [*clips, *(shortened(clips[index], robot, share) for share in SHARES)]
    weights += [weights[index]] * len(SHARES)
    note = f"{clips[index].name}: added copies with shorter strides, for under {speed:.2f} m/s."
    return MotionLibrary(clips, library.rig, library.dt, weights, mirror), [note]
