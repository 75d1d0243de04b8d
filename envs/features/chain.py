"""How a robot's links lie and move about its root, from its joints alone.

Unlike `kinematics.forward`, it gives velocities too, takes all joints of one depth at once, and
uses only operations that every ONNX runtime has. The N robots are the last axis of its tensors, so
that each operation runs along memory.
"""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor, nn

from ..body.driven import DrivenBody
from ..body.kinematics import SLIDE
from .layout import QPOS_QUAT


def cross(a: Tensor, b: Tensor, dim: int = 1) -> Tensor:
    """The cross product along `dim`, in operations that every ONNX runtime has."""
    if not torch.compiler.is_compiling():
        return torch.linalg.cross(a, b, dim=dim)
    return (a * b.roll(-1, dims=dim) - a.roll(-1, dims=dim) * b).roll(-1, dims=dim)


class Segments(NamedTuple):
    """The root, and what each joint moves before the next joint does. The root is at the origin."""

    frames: Tensor  # [segments, 3, 4, N]: takes a point of the standing robot to where it is now
    centres: Tensor  # [segments, 3, N], of mass
    spins: Tensor  # [segments, 3, N]: the angular velocities
    drifts: Tensor  # [segments, 3, N]: the velocity of each, were it to reach to the origin
    hinges: Tensor  # [joints, 3, N]: the spin that each joint adds at a speed of 1
    slides: Tensor  # [joints, 3, N]: and the drift

    def velocities(self, points: Tensor, segments: Tensor | slice = slice(None)) -> Tensor:
        """Of one point [segments, 3, N] in each of those segments."""
        return self.drifts[segments] + cross(self.spins[segments], points)


class Chain(nn.Module):
    """Forward kinematics as a product of exponentials (Brockett, 1984), about the robot's stance.

    A joint that follows another does so to first order, and one that is held still is left out.

    Attributes:
        standing: The model's data in the stance, with the root unturned at the origin.
        segment_of: Each link's segment, by MuJoCo's body id.
    """

    stance: Tensor  # [driven joints]
    to_joints: Tensor  # [joints, driven joints]
    motions: Tensor  # [joints, 4 x 4, 4]: a joint's transform, from 1, sin, 1 - cos and its angle
    parents: Tensor  # [joints]: where each one's parent is among the segments of the depth before
    marks: Tensor  # [segments, 1, 4, 4]: the centre of mass, anchor, hinge's axis and slide's axis
    carriers: Tensor  # [segments, segments]: 1 where the column's joint moves the row's segment
    shares: Tensor  # [segments], of the robot's mass

    def __init__(self, body: DrivenBody) -> None:
        super().__init__()
        model = body.model
        self.standing = _standing(body)
        to_joints = body.transmission[model.jnt_dofadr]
        above = {link: _joints_above(model, link, to_joints) for link in body.rig.bodies}
        paths = {path[: end + 1] for path in above.values() for end in range(len(path))}
        ordered = [(), *sorted(paths, key=lambda path: (len(path), path))]
        joints = [path[-1] for path in ordered[1:]]
        self.segment_of = {link: ordered.index(path) for link, path in above.items()}

        depths = [list(group) for _, group in itertools.groupby(ordered, key=len)]
        ends = itertools.accumulate((len(group) for group in depths[1:]), initial=0)
        self._depths = [slice(*span) for span in itertools.pairwise(ends)]  # of the joints
        parents = [depths[len(path) - 1].index(path[:-1]) for path in ordered[1:]]
        self.register_buffer("parents", torch.tensor(parents))

        masses, centres = self._lumped_masses(model, len(ordered))
        tables = {
            "stance": body.stance[body.angles],
            "to_joints": to_joints[joints],
            "motions": [_motion(model, self.standing, joint) for joint in joints],
            "marks": _marks(model, self.standing, joints, centres)[:, None],
            "carriers": [[path[: len(other)] == other for other in ordered] for path in ordered],
            "shares": masses / masses.sum(),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(np.array(table), dtype=torch.float32))

    def _lumped_masses(self, model: mujoco.MjModel, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each segment's mass, and its centre [segments, 3] in the stance."""
        masses = np.zeros(count)
        moments = np.zeros((count, 3))
        for link, segment in self.segment_of.items():
            masses[segment] += model.body_mass[link]
            moments[segment] += model.body_mass[link] * self.standing.xipos[link]
        return masses, moments / masses.clip(min=1e-12)[:, None]

    def forward(self, root: Tensor, gyro: Tensor, angles: Tensor, speeds: Tensor) -> Segments:
        """The segments, in the axes in which the root has the rotation `root` [N, 3, 3].

        Args:
            gyro: [N, 3], the root's angular velocity in its own frame.
            angles: [N, driven joints], as are their `speeds`.
        """
        frames = self._frames(root, self.to_joints @ (angles - self.stance).T)
        centres, anchors, hinges, slides = (self.marks @ frames).unbind(dim=2)
        rates = (self.to_joints @ speeds.T)[:, None]
        root_spin = (root * gyro[:, None]).sum(dim=2).T[None]
        spins = torch.cat([root_spin, rates * hinges[1:]])
        slides = cross(anchors[1:], hinges[1:]) + slides[1:]
        return Segments(
            frames=frames,
            centres=centres,
            spins=(self.carriers @ spins.flatten(1)).view_as(spins),
            drifts=(self.carriers[:, 1:] @ (rates * slides).flatten(1)).view_as(spins),
            hinges=hinges[1:],
            slides=slides,
        )

    def _frames(self, root: Tensor, angles: Tensor) -> Tensor:
        """[segments, 3, 4, N], from the joints' `angles` [joints, N] beyond the stance."""
        terms = [torch.ones_like(angles), angles.sin(), 1 - angles.cos(), angles]
        steps = (self.motions @ torch.stack(terms, dim=1)).unflatten(1, (4, 4))
        frames = [nn.functional.pad(root.permute(1, 2, 0), (0, 0, 0, 1))[None]]
        for joints in self._depths:
            parent = frames[-1].index_select(0, self.parents[joints])
            products = parent[:, :, :, None] * steps[joints, None]
            frames.append(products.sum(dim=2))
        return torch.cat(frames)

    def lifting(self, segments: Segments, points: Tensor, owners: Tensor) -> Tensor:
        """[points, driven joints, N]: how fast `points` [points, 3, N] rise as each joint turns.

        Args:
            owners: [points], the segment that each is fixed in.
        """
        hinges = segments.hinges
        turning = hinges[:, 0] * points[:, 1:2] - hinges[:, 1] * points[:, :1]
        moves = self.carriers.index_select(0, owners)[:, None, 1:]
        return (moves * self.to_joints.T) @ (turning + segments.slides[:, 2])

    def mean(self, values: Tensor) -> Tensor:
        """[3, N]: of the segments' `values` [segments, 3, N], by their masses."""
        return (self.shares[None] @ values.flatten(1)).view(3, -1)


def _standing(body: DrivenBody) -> mujoco.MjData:
    data = mujoco.MjData(body.model)
    data.qpos[:] = body.stance
    data.qpos[: QPOS_QUAT.stop] = (0, 0, 0, 1, 0, 0, 0)
    mujoco.mj_kinematics(body.model, data)
    return data


def _joints_above(model: mujoco.MjModel, link: int, to_joints: np.ndarray) -> tuple[int, ...]:
    """Those that move a link against the root, from the root on."""
    if not link:
        return ()
    own = np.flatnonzero((model.jnt_bodyid == link) & to_joints.any(axis=1)).tolist()
    return (*_joints_above(model, int(model.body_parentid[link]), to_joints), *own)


def _motion(model: mujoco.MjModel, standing: mujoco.MjData, joint: int) -> np.ndarray:
    """One joint's part of `Chain.motions`: Rodrigues' formula about its anchor, or a shift."""
    terms = np.zeros((4, 4, 4))
    terms[0] = np.eye(4)
    axis = standing.xaxis[joint]
    if model.jnt_type[joint] == SLIDE:
        terms[3, :3, 3] = axis
    else:
        sweep = np.cross(np.eye(3), axis)
        from_anchor = np.column_stack([np.eye(3), -standing.xanchor[joint]])
        terms[1, :3] = sweep @ from_anchor
        terms[2, :3] = sweep @ terms[1, :3]
    return terms.reshape(4, 16).T


def _marks(
    model: mujoco.MjModel, standing: mujoco.MjData, joints: list[int], centres: np.ndarray
) -> np.ndarray:
    """[segments, 4, 4]: two points and two directions of each, in homogeneous coordinates."""
    marks = np.zeros((len(centres), 4, 4))
    slides = (model.jnt_type[joints] == SLIDE)[:, None]
    marks[:, 0, :3] = centres
    marks[1:, 1, :3] = standing.xanchor[joints]
    marks[:, :2, 3] = 1
    marks[1:, 2, :3] = standing.xaxis[joints] * ~slides
    marks[1:, 3, :3] = standing.xaxis[joints] * slides
    return marks
