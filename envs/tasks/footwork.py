"""What makes a robot lift its feet: the reward for taking a clip's steps, and a cost of shuffling.

A pose hardly tells a step from a shuffle, and shuffling is the safer on a simulated floor. But a
policy that has settled for it cannot move a foot to catch a fall, and trips on a real one.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from ..body.driven import DrivenBody
from ..body.kinematics import Point
from ..features.dynamics import BEARING_SPEED
from ..features.heading import turn_vector
from ..features.layout import QPOS_FLOOR
from ..features.reference import Reference, as_columns
from ..physics.engine import Physics
from .commands import Joystick
from .rewards import Outcome

SPEED_WIDTH = 0.5  # m/s of error in a foot's velocity, at which its part halves
STEPPING_COMMAND = 0.3  # m/s or rad/s, from which shuffling costs in full
SLOWEST_GAIT = 0.1  # m/s of a clip's root
KNEE_HEIGHT = 0.25  # of the root's: a last link that begins higher is a shin, whose tip is the foot


class Feet:
    """A point in each foot of a body."""

    def __init__(self, body: DrivenBody, device: torch.device) -> None:
        self.points = [_foot_point(body, link) for link in body.feet]
        self._links = as_columns(body.feet, device)
        offsets = torch.tensor([point.offset for point in self.points])
        self._offsets = offsets.to(device, torch.float32)
        self._clearance = body.clearance * float(body.stance[2])  # metres
        standing = body.rig.pose(torch.from_numpy(body.stance)).locate(self.points)
        self._raised_height = (standing[:, 2] + self._clearance).to(device, torch.float32)

    def positions(self, physics: Physics) -> Tensor:
        """In the world [N, feet, 3], in metres."""
        origins = physics.field("xpos")[:, self._links].float()
        quat = physics.field("xquat")[:, self._links].float()  # MuJoCo Warp has no `xmat`
        w, axis = quat.split([1, 3], dim=2)
        across = 2 * torch.linalg.cross(axis, self._offsets[None])
        return origins + self._offsets + w * across + torch.linalg.cross(axis, across)

    def too_low(self, positions: Tensor) -> Tensor:
        """[N, feet]: 1 on the floor, and 0 at the height that a moving foot should have."""
        return ((self._raised_height - positions[..., 2]) / self._clearance).clamp(0, 1)


class Shuffling:
    """While a robot is told to move: the share that is lacking of the feet that should be raised.

    Standing still costs as much as dragging the feet, or a robot would never begin to walk.

    Attributes:
        swinging: How many feet should be raised at a time.
    """

    def __init__(self, body: DrivenBody, physics: Physics, joystick: Joystick) -> None:
        self._body = body
        self._joystick = joystick
        self._feet = Feet(body, physics.qpos.device)
        self._feet.positions(physics)  # an engine keeps only the fields that were asked for
        self.swinging = len(body.feet) / 2

    def follow_gait(self, paths: Iterable[Tensor]) -> None:
        """Ask for fewer feet if those `qpos` [frames, nq] mostly swing fewer, as in a crawl."""
        body = self._body
        counts = [torch.zeros(0)]
        for qpos in paths:
            feet = body.rig.pose(qpos).locate(self._feet.points)
            foot_speeds = feet[..., :2].diff(dim=0).norm(dim=2) / body.dt
            root_speeds = qpos[:, QPOS_FLOOR].diff(dim=0).norm(dim=1) / body.dt
            # A foot in swing is faster than the root, and one in stance is slower.
            in_swing = (foot_speeds > root_speeds[:, None]).sum(dim=1)
            counts.append(in_swing[root_speeds > SLOWEST_GAIT * body.size].float())
        while_moving = torch.cat(counts)
        if len(while_moving) and while_moving.median() < self.swinging:
            self.swinging = max(float(while_moving.median()), 1.0)

    def __call__(self, step: Outcome) -> Tensor:
        raised = (1 - self._feet.too_low(self._feet.positions(step.physics))).sum(dim=1)
        lacking = (1 - raised / self.swinging).relu()
        commanded = self._joystick.command.norm(dim=1).float()
        return lacking * (commanded / STEPPING_COMMAND).clamp(max=1)


class Footwork:
    """Pays for each foot's velocity along the floor, and its height while the clip's moves."""

    def __init__(self, body: DrivenBody, reference: Reference, device: torch.device) -> None:
        self.feet = Feet(body, device)
        self._dt = body.dt
        self._speed_width = SPEED_WIDTH * body.size

        positions = reference.table(lambda qpos: body.rig.pose(qpos).locate(self.feet.points))
        velocity = (positions - positions[reference.shifted(-1)]) / body.dt
        slow = BEARING_SPEED * body.size
        moving = 1 - (-velocity[..., :2].square().sum(dim=2) / slow**2).exp()
        self._velocity = velocity.to(device, torch.float32)  # [frames, feet, 3]
        self._moving = moving.to(device, torch.float32)  # [frames, feet], from 0 to 1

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
        dragging = (self.feet.too_low(after) * self._moving.index_select(0, frame)).amax(dim=1)
        return (following + 1 - dragging) / 2


def _foot_point(body: DrivenBody, link: int) -> Point:
    standing = body.rig.pose(torch.from_numpy(body.stance))
    if standing.position[link][2] < KNEE_HEIGHT * body.stance[2]:
        return Point(link)
    points, radii = body.rig.surface([link])
    return points[int((standing.locate(points)[:, 2] - radii).argmin())]
