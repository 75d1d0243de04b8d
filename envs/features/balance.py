"""How a robot stands on its feet, as its IMU and its encoders tell, and how a reference goes on.

A network would need millions of steps to learn these from the joints' angles, and all of balancing
rests on them. Vectors are in the level frame, whose z is up and whose x is where the root faces.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..body.driven import DrivenBody
from ..body.kinematics import rotation
from ..protocol import Mirror
from .chain import Chain, cross
from .dynamics import GRAVITY, SOLE
from .layout import QPOS_QUAT, QVEL_ANGULAR, QVEL_LINEAR
from .reference import Reference
from .symmetry import AXIS, FLOOR_VECTOR, SAME, VECTOR, Symmetry, joined, signed, swapped

# Metres above the lowest, at which a corner of a sole, or a foot, bears 1 / e as much.
CORNER_HEIGHT = 0.01
FOOT_HEIGHT = 0.012
LEVER = 0.055  # metres: with less, as in a straight knee, a torque says little of a foot's load
LOAD_RANGE = (-0.3, 1.5)  # in weights of the robot
SURE_LOAD = 0.7  # from which on a foot surely bears
LOAD_ODDS = 4.0  # the logarithm of the odds that it does grows by so much for each weight
PREVIEW = (0.1, 0.2, 0.4, 0.7)  # seconds ahead: about two steps
PIECE_FRAMES = 1024  # of a reference, that are posed at once


def level_frame(up: Tensor) -> Tensor:
    """The root's rotation [N, 3, 3] in the level frame, from the vertical [N, 3] in the root's."""
    unturned = nn.functional.pad(torch.ones_like(up[:, :1]), (0, 2))
    forward = nn.functional.normalize(unturned - up[:, :1] * up, dim=1, eps=1e-6)
    return torch.stack([forward, cross(up, forward), up], dim=1)


class Footing(NamedTuple):
    """Each field is [..., N]. The velocities take the floor to hold the foot in question still."""

    over_feet: Tensor  # [feet, 3, N]: the centre of mass, from the middle of each sole
    velocity_over_feet: Tensor  # [feet, 3, N]: its velocity, from where each touches the floor
    toes: Tensor  # [feet, 3, N]: the way that each foot points
    tilts: Tensor  # [feet, 2, N]: the way that the normal of its sole leans
    heights: Tensor  # [feet, N], of each above the lowest
    loads: Tensor  # [feet, N]: how hard the servos press each down, in weights of the robot
    bearing: Tensor  # [feet, N]: their shares of the weight, as those two tell
    over_support: Tensor  # [3, N]: the mean of `over_feet` by those shares
    velocity: Tensor  # [3, N], likewise
    momentum: Tensor  # [3, N]: the angular one about the centre of mass, for each kilogram
    centre: Tensor  # [3, N], of mass, from the root

    def columns(self) -> Tensor:
        """[N, width]: all fields side by side."""
        return torch.cat([field.flatten(0, -2) for field in self]).T

    @staticmethod
    def mirror(symmetry: Symmetry) -> Mirror:
        """That of `columns`."""
        of_a_foot = (VECTOR, VECTOR, VECTOR, FLOOR_VECTOR, SAME, SAME, SAME)
        of_feet = [swapped(symmetry.feet, block) for block in of_a_foot]
        return joined(*of_feet, VECTOR, VECTOR, AXIS, VECTOR)


class Balance(nn.Module):
    """Gives a robot's `Footing`. A sole counts as the rectangle around its lowest spheres."""

    feet: Tensor  # their segments
    corners: Tensor  # [feet, 1, 4, 4]: of each sole in the stance, in homogeneous coordinates
    radii: Tensor  # [feet, 3, 1, 1]: from the floor up to those corners

    def __init__(self, body: DrivenBody) -> None:
        super().__init__()
        self.chain = Chain(body)
        self.size = body.size
        self.weight = GRAVITY * float(body.model.body_subtreemass[body.rig.root])
        corners, radii = zip(*(self._sole(body, foot) for foot in body.feet), strict=True)
        segments = [self.chain.segment_of[foot] for foot in body.feet]
        self.register_buffer("feet", torch.tensor(segments))
        self.register_buffer("corners", torch.tensor(np.array(corners)).float()[:, None])
        upwards = torch.tensor(np.outer(radii, (0, 0, 1))).float()
        self.register_buffer("radii", upwards[..., None, None])

    def _sole(self, body: DrivenBody, foot: int) -> tuple[np.ndarray, float]:
        points, radii = body.rig.surface([foot])
        standing = torch.from_numpy(self.chain.standing.qpos)
        centres = body.rig.pose(standing).locate(points).numpy()
        heights = centres[:, 2] - radii.numpy()
        lowest = heights.argmin()
        xs, ys, _ = centres[heights < heights[lowest] + SOLE * body.size].T
        z = centres[lowest, 2]
        corners = [(x, y, z, 1) for x in (xs.min(), xs.max()) for y in (ys.min(), ys.max())]
        return np.array(corners), float(radii[lowest])

    def forward(
        self, root: Tensor, gyro: Tensor, angles: Tensor, speeds: Tensor, torques: Tensor
    ) -> Footing:
        """`root` is from `level_frame`, `torques` are the servos', and `Chain` has the others."""
        chain = self.chain
        segments = chain(root, gyro, angles, speeds)
        velocities = segments.velocities(segments.centres)
        centre = chain.mean(segments.centres)

        frames = segments.frames.index_select(0, self.feet)
        corners = self.corners @ frames - self.radii  # [feet, 3, corners, N]
        pressing = (corners[:, 2:] / (-CORNER_HEIGHT * self.size)).softmax(dim=2)
        touching = (pressing * corners).sum(dim=2)
        heights = corners[:, 2].amin(dim=1)
        soles = corners.mean(dim=2)
        loads = self._loads(chain.lifting(segments, soles, self.feet), torques)
        odds = LOAD_ODDS * loads.clamp(0.0, SURE_LOAD) - heights / (FOOT_HEIGHT * self.size)
        bearing = odds.softmax(dim=0)

        over_feet = centre - soles
        velocity_over_feet = chain.mean(velocities) - segments.velocities(touching, self.feet)
        return Footing(
            over_feet=over_feet,
            velocity_over_feet=velocity_over_feet,
            toes=frames[:, :, 0],
            tilts=frames[:, :2, 2],
            heights=heights - heights.amin(dim=0),
            loads=loads,
            bearing=bearing,
            over_support=(bearing[:, None] * over_feet).sum(dim=0),
            velocity=(bearing[:, None] * velocity_over_feet).sum(dim=0),
            momentum=chain.mean(cross(segments.centres - centre, velocities)),
            centre=centre,
        )

    def _loads(self, lifting: Tensor, torques: Tensor) -> Tensor:
        """[feet, N]: the upward forces that best explain the `torques`, by least squares."""
        pressing = -(lifting * torques.T).sum(dim=1)
        newtons = pressing / (lifting.square().sum(dim=1) + (LEVER * self.size) ** 2)
        return (newtons / self.weight).clamp(*LOAD_RANGE)


def footing_of(body: DrivenBody, reference: Reference) -> Footing:
    """That of each frame of a reference, which has no servos to tell of loads."""
    balance = Balance(body)
    pieces = []
    rows = zip(reference.qpos.split(PIECE_FRAMES), reference.qvel.split(PIECE_FRAMES), strict=True)
    for qpos, qvel in rows:
        root = level_frame(rotation(qpos[:, QPOS_QUAT])[:, 2])
        gyro = qvel[:, QVEL_ANGULAR]
        angles = qpos[:, body.angles]
        pieces.append(balance(root, gyro, angles, qvel[:, body.speeds], torch.zeros_like(angles)))
    return Footing(*(torch.cat(field, dim=-1) for field in zip(*pieces, strict=True)))


def preview(reference: Reference, footing: Footing, dt: float) -> Tensor:
    """[frames, width]: how the reference moves, and where it will be at each of `PREVIEW`.

    Args:
        footing: The reference's own.
    """
    root = rotation(reference.qpos[:, QPOS_QUAT])
    up = root[:, 2]
    level = root @ level_frame(up).mT  # the level frame's axes in the world
    centre = reference.qpos[:, None, :3] + footing.centre.T[:, None] @ level.mT  # [frames, 1, 3]
    soles = centre - footing.over_feet.permute(2, 0, 1) @ level.mT  # [frames, feet, 3]
    points = torch.cat([centre, soles], dim=1)

    columns = [reference.qvel[:, None, QVEL_LINEAR] @ level, points[..., 2]]
    for seconds in PREVIEW:
        later = reference.shifted(round(seconds / dt))
        turn = (level[..., 1] * level[later, :, 0]).sum(dim=1, keepdim=True)  # its sine
        columns += [(points[later] - points) @ level, turn, up[later, :2]]
    return torch.cat([column.flatten(1) for column in columns], dim=1)


def preview_mirror(symmetry: Symmetry) -> Mirror:
    """That of the columns of `preview`."""
    later = joined(VECTOR, swapped(symmetry.feet, VECTOR), signed(-1), FLOOR_VECTOR)
    return joined(VECTOR, SAME, swapped(symmetry.feet, SAME), *[later] * len(PREVIEW))
