"""The reward for taking a clip's steps.

The links' positions about the root hardly tell a step from a shuffle on the spot. Shuffling is the
safer, and a policy that has settled for it cannot move a foot to catch a fall.
"""

import torch
from torch import Tensor

from ..body.driven import DrivenBody
from ..body.kinematics import Point
from ..features.dynamics import BEARING_SPEED
from ..features.heading import turn_vector
from ..features.reference import Reference, as_columns
from ..physics.engine import Physics

SPEED_WIDTH = 0.5  # m/s of error in a foot's velocity, at which its part halves
KNEE_HEIGHT = 0.25  # of the root's: a last link that begins higher is a shin, whose tip is the foot


class Footwork:
    """Pays for each foot's velocity along the floor, and its height while the clip's moves."""

    def __init__(self, body: DrivenBody, reference: Reference, device: torch.device) -> None:
        self._dt = body.dt
        self._clearance = body.clearance * float(body.stance[2])  # metres
        self._speed_width = SPEED_WIDTH * body.size
        self._links = as_columns(body.feet, device)
        points = [_foot_point(body, link) for link in body.feet]
        self._offsets = torch.tensor([point.offset for point in points]).to(device, torch.float32)

        positions = reference.table(lambda qpos: body.rig.pose(qpos).locate(points))
        velocity = (positions - positions[reference.shifted(-1)]) / body.dt
        slow = BEARING_SPEED * body.size
        moving = 1 - (-velocity[..., :2].square().sum(dim=2) / slow**2).exp()
        self._velocity = velocity.to(device, torch.float32)  # [frames, feet, 3]
        self._moving = moving.to(device, torch.float32)  # [frames, feet], from 0 to 1

        standing = body.rig.pose(torch.from_numpy(body.stance)).locate(points)
        self._raised_height = (standing[:, 2] + self._clearance).to(device, torch.float32)

    def feet(self, physics: Physics) -> Tensor:
        """The feet's positions in the world [N, feet, 3], in metres."""
        origins = physics.field("xpos")[:, self._links].float()
        quat = physics.field("xquat")[:, self._links].float()  # MuJoCo Warp has no `xmat`
        w, axis = quat.split([1, 3], dim=2)
        across = 2 * torch.linalg.cross(axis, self._offsets[None])
        return origins + self._offsets + w * across + torch.linalg.cross(axis, across)

    def __call__(self, before: Tensor, after: Tensor, frame: Tensor, heading: Tensor) -> Tensor:
        """The reward [N], from 0 to 1.

        Args:
            before: [N, feet, 3], the feet before a step.
            after: [N, feet, 3], and after it.
            frame: [N], the reference's row that the step led to.
            heading: [N, 1], the angle by which the reference is turned.
        """
        wanted = turn_vector(self._velocity.index_select(0, frame), heading)
        errors = ((after - before) / self._dt - wanted)[..., :2].square().sum(dim=2)
        following = (1 / (1 + errors / self._speed_width**2)).mean(dim=1)
        too_low = ((self._raised_height - after[..., 2]) / self._clearance).clamp(0, 1)
        dragging = (too_low * self._moving.index_select(0, frame)).amax(dim=1)
        return (following + 1 - dragging) / 2


def _foot_point(body: DrivenBody, link: int) -> Point:
    standing = body.rig.pose(torch.from_numpy(body.stance))
    if standing.position[link][2] < KNEE_HEIGHT * body.stance[2]:
        return Point(link)
    points, radii = body.rig.surface([link])
    return points[int((standing.locate(points)[:, 2] - radii).argmin())]
