"""How a body stands, and on which links."""

import mujoco
import numpy as np
import torch

from .actuators import overridden
from .file import BodyFile
from .rig import Rig

STANCES = ("stand", "home")  # keyframes that are taken for the standing pose
# In heights of the root. A link that reaches below the first when standing is a foot, unless it
# hangs from above the second, does not reach the third, and has a foot under it: that is a shin.
FOOT_HEIGHT, ANKLE_HEIGHT, SOLE_HEIGHT = 0.05, 0.2, 0.01


def keyframe(model: mujoco.MjModel) -> np.ndarray | None:
    keys = [key for key in range(model.nkey) if model.key(key).name in STANCES]
    return model.key_qpos[keys[-1]].copy() if keys else None


def standing_pose(
    rig: Rig, original: mujoco.MjModel, joints: np.ndarray, file: BodyFile
) -> np.ndarray:
    """`qpos` on the floor: from the config's `pose`, else the file's keyframe, else its default."""
    model, given = rig.model, keyframe(original)
    default = rig.upright if file.revision > 1 else model.qpos0
    qpos = given if given is not None and len(given) == model.nq else default.copy()
    columns, names = model.jnt_qposadr[joints], [model.joint(joint).name for joint in joints]
    qpos[columns] = overridden(qpos[columns], names, file.pose, "pose", file.name)
    qpos[:2] = 0
    qpos[2] -= float(rig.lowest(torch.from_numpy(qpos)))
    return qpos


def feet_of(rig: Rig, stance: np.ndarray, revision: int) -> list[int]:
    heights, bodies = rig.heights(torch.from_numpy(stance))
    shares, places = heights.numpy() / stance[2], rig.pose(torch.from_numpy(stance)).position
    low = np.unique(bodies[shares < FOOT_HEIGHT]).tolist()

    def is_shin(link: int) -> bool:
        raised = shares[bodies == link].min() > SOLE_HEIGHT
        hangs = float(places[link][2]) > ANKLE_HEIGHT * stance[2]
        return raised and hangs and any(other in low for other in rig.below(link)[1:])

    return [link for link in low if revision == 1 or not is_shin(link)]


def soles_of(rig: Rig, stance: np.ndarray, feet: list[int]) -> list[int]:
    """The feet that bear weight: not the small link between an ankle's two joints."""
    heights, bodies = rig.heights(torch.from_numpy(stance))
    reach = np.unique(bodies[heights.numpy() < SOLE_HEIGHT * stance[2]])
    return [foot for foot in feet if foot in reach or not set(rig.below(foot)[1:]) & set(feet)]
