"""A group of a body's links, as its discriminator and its pose error see it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from magail.base.errors import InputError

from ..body.rig import Rig
from .heading import turn_quat, yaw
from .layout import QPOS_FLOOR, QPOS_HEIGHT, QPOS_QUAT, STATE_QUAT, floor_velocity, qpos_of


class LinkGroup:
    """Links in the frame of a parent link, or without one in the heading frame on the ground.

    Args:
        key_links: Names or patterns, and by default all links.
        where: What an error calls the group.
    """

    def __init__(
        self,
        rig: Rig,
        key_links: Sequence[str] | None = None,
        parent_link: str | None = None,
        where: str = "the group",
    ) -> None:
        self.rig = rig
        self.parent = None if parent_link is None else rig.link_named(parent_link, where)
        links = rig.bodies if key_links is None else rig.links_named(key_links, where)
        self.links = [link for link in links if link != self.parent]
        if not self.links:
            raise InputError(f"{where} is empty. Give it key_links other than its parent_link.")
        self.width = 9 * len(self.links)

    def _frames(self, qpos: Tensor) -> Tensor:
        """Each link's position and its x and z axes, as [..., xyz, 3 x links]."""
        ahead = qpos.clone()
        ahead[..., QPOS_FLOOR] = 0
        ahead[..., QPOS_QUAT] = turn_quat(qpos[..., QPOS_QUAT], -yaw(qpos[..., QPOS_QUAT]))
        pose = self.rig.pose(ahead)
        vectors = [pose.position[link] for link in self.links]
        if self.parent is not None:
            vectors = [position - pose.position[self.parent] for position in vectors]
        vectors += [pose.rotation[link][..., axis] for axis in (0, 2) for link in self.links]
        # As `forward` lays them out, with the poses last.
        stacked = torch.stack([vector.movedim(-1, 0) for vector in vectors], dim=1)
        if self.parent is not None:
            rows = pose.rotation[self.parent].movedim((-2, -1), (0, 1))[:, :, None]
            along_x = rows[0] * stacked[0]
            stacked = along_x.addcmul_(rows[1], stacked[1]).addcmul_(rows[2], stacked[2])
        return stacked.movedim((0, 1), (-2, -1))

    def positions(self, qpos: Tensor) -> Tensor:
        """[..., links, 3], from the parent link, or else from the root, which is then left out."""
        positions = self._frames(qpos)[..., : len(self.links)].mT
        if self.parent is None:
            others = [index for index, link in enumerate(self.links) if link != self.rig.root]
            root = torch.nn.functional.pad(qpos[..., None, QPOS_HEIGHT], (2, 0))
            positions = (positions - root)[..., others or [0], :]
        return positions.float()

    def frames(self, state: Tensor) -> Tensor:
        """What `window` needs of each state: the links, the heading and the root's velocity."""
        positions = self.rig.positions
        vectors = self._frames(qpos_of(state, positions))
        root = [yaw(state[..., STATE_QUAT])[..., None], floor_velocity(state, positions)]
        return torch.cat([vectors.flatten(-2), *root], dim=-1)

    def window(self, frames: Tensor, dt: float) -> Tensor:
        """Features [B, H, width] of consecutive `frames`. No frame changes a later one's."""
        if self.parent is not None:
            return frames[..., : self.width]
        # All are seen from the last one's heading frame. A state has no position on the floor, so
        # the way there comes from the root's velocity.
        x, y, z = frames[..., : self.width].chunk(3, dim=-1)
        heading = frames[..., -3:-2]
        velocity = frames[..., -2:]
        moves = (velocity[:, 1:] + velocity[:, :-1]) * (dt / 2)
        behind = torch.nn.functional.pad(moves.flip(1).cumsum(1).flip(1), (0, 0, 0, 1))
        x, y = _turned(x, y, heading - heading[:, -1:])
        shift_x, shift_y = _turned(behind[..., :1], behind[..., 1:], -heading[:, -1:])
        x[..., : len(self.links)] -= shift_x
        y[..., : len(self.links)] -= shift_y
        return torch.cat([x, y, z], dim=-1)


def _turned(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos = angle.cos()
    sin = angle.sin()
    return (cos * x).addcmul_(sin, y, value=-1), (sin * x).addcmul_(cos, y)
