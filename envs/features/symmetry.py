"""Which of a robot's observations and actions change places in its mirror image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from magail.base.errors import InputError

from ..body.driven import DrivenBody
from ..body.mirror import AXIS_SIGNS, MOST_MISFIT, VECTOR_SIGNS, mirror_maps
from ..protocol import Mirror

OFF_CENTRE = 0.01  # metres to one side, of the centre of mass of a robot that counts as symmetric
SAME_SERVO = 0.02  # the share by which the gains of twin joints may differ


def signed(*signs: float) -> Mirror:
    """Columns that stay in their places, with those signs."""
    return tuple((column, int(sign)) for column, sign in enumerate(signs))


SAME = signed(1)
VECTOR = signed(*VECTOR_SIGNS)
FLOOR_VECTOR = VECTOR[:2]
AXIS = signed(*AXIS_SIGNS)
ROTATION = signed(*np.outer(VECTOR_SIGNS, VECTOR_SIGNS).flatten())


def joined(*blocks: Mirror) -> Mirror:
    """Of those blocks of columns, side by side."""
    columns: list[tuple[int, int]] = []
    for block in blocks:
        first = len(columns)
        columns += [(first + source, sign) for source, sign in block]
    return tuple(columns)


def swapped(twins: Sequence[int], block: Mirror) -> Mirror:
    """Of one such block for each of some parts, such as feet, that change places with `twins`."""
    return tuple((twin * len(block) + source, sign) for twin in twins for source, sign in block)


@dataclass(frozen=True)
class Symmetry:
    """The parts of a body whose left and right are alike."""

    joints: Mirror  # of the driven joints' angles, speeds or actions
    feet: list[int]  # each one's twin, by its place in `DrivenBody.feet`
    links: list[int]  # likewise in `DrivenBody.links`, without the root

    @classmethod
    def of(cls, body: DrivenBody) -> Self | None:
        """None unless its joints, its stance, its servos and its weight are all symmetric."""
        joints = _joint_mirror(body)
        if joints is None or not _has_equal_servos(body, joints):
            return None
        pose = body.rig.pose(torch.from_numpy(body.stance))
        model = body.model
        offsets = torch.from_numpy(model.body_ipos)
        centres = {
            link: (pose.position[link] + pose.rotation[link] @ offsets[link]).numpy()
            - body.stance[:3]
            for link in body.rig.bodies
        }
        weights = model.body_mass[body.rig.bodies]
        if abs(np.average(list(centres.values()), axis=0, weights=weights)[1]) > OFF_CENTRE:
            return None
        feet = _twins([centres[link] for link in body.feet])
        links = _twins([centres[link] for link in body.links[1:]])
        if feet is None or links is None:
            return None
        return cls(joints, feet, links)


def _joint_mirror(body: DrivenBody) -> Mirror | None:
    try:
        _, of_qvel = mirror_maps(body.model, body.rig.bodies, body.name)
    except InputError:
        return None
    driven = body.speeds.tolist()
    twins = of_qvel.sources[driven].tolist()
    if sorted(twins) != sorted(driven):
        return None
    signs = of_qvel.signs[driven]
    return tuple((driven.index(twin), int(sign)) for twin, sign in zip(twins, signs, strict=True))


def _has_equal_servos(body: DrivenBody, joints: Mirror) -> bool:
    twins, signs = np.array(joints).T
    gains = np.stack([body.stiffness, body.damping, body.scale])
    same_pose = np.allclose(body.default[twins] * signs, body.default, atol=MOST_MISFIT)
    return same_pose and np.allclose(gains[:, twins], gains, rtol=SAME_SERVO)


def _twins(points: list[np.ndarray]) -> list[int] | None:
    """For each point the one at its mirror image, or None if they do not pair off."""
    own = np.array(points)
    distances = np.linalg.norm(own[:, None] * VECTOR_SIGNS - own, axis=2)
    twins = distances.argmin(axis=1)
    pair_off = (twins[twins] == np.arange(len(own))).all()
    return twins.tolist() if pair_off and distances.min(axis=1).max() < MOST_MISFIT else None
