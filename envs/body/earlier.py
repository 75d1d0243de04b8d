"""How the parts of a body that an older model holds were told: by their names.

Its policy and its discriminator learned with those links and landmarks, so it keeps them.
"""

import re
from collections.abc import Mapping

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from .anatomy import ASKEW

LIGHT = 0.01  # of the robot's mass


def named_key_links(model: mujoco.MjModel, root: int) -> list[int]:
    """Of the links that differ only in pitch, roll and yaw: a limb's last, and else the middle."""
    moved = np.flatnonzero((model.body_rootid == root) & (model.body_jntnum > 0)).tolist()[1:]
    carriers = model.body_weldid[model.body_parentid[moved]]
    groups: dict[str, list[int]] = {}
    for body in moved:
        name = model.body(body).name or str(body)
        groups.setdefault(re.sub("pitch|roll|yaw", "", name.lower()), []).append(body)
    links = [root]
    for group in groups.values():
        if group[-1] not in carriers:
            links.append(group[-1])
        elif model.body_mass[group].sum() > LIGHT * model.body_subtreemass[root]:
            links.append(group[len(group) // 2])
    return links


def named_upright(qpos: np.ndarray, at: Mapping[str, np.ndarray]) -> np.ndarray:
    """`qpos`, turned to stand and face along x by where its named hips and shoulders are `at`."""
    corners = ("left_hip", "right_hip", "left_shoulder", "right_shoulder")
    left, up = np.array([[1, -1, 1, -1], [-1, -1, 1, 1]]) @ np.stack([at[c] for c in corners])
    correction = Rotation.align_vectors(np.eye(3)[[2, 1]], [up, left], [np.inf, 1])[0]
    qpos = qpos.copy()
    if correction.magnitude() > ASKEW:
        root = correction * Rotation.from_quat(qpos[3:7], scalar_first=True)
        if root.magnitude() <= ASKEW:
            root = Rotation.identity()
        qpos[3:7] = root.as_quat(scalar_first=True)
    return qpos
