"""What a style discriminator sees of a state."""

import torch
from torch import Tensor

from ..body.rig import Rig
from .heading import remove_heading
from .layout import QPOS_HEIGHT, qpos_of


class StyleFeatures:
    """The state without its heading, then the hands and feet relative to the root.

    A pure function of states [..., state], so that expert and policy cannot be told apart by it.
    """

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.points = rig.extremities

    def __call__(self, state: Tensor) -> Tensor:
        state, _ = remove_heading(state, self.rig.positions)
        at_origin = qpos_of(state, self.rig.positions)
        at_origin[..., QPOS_HEIGHT] = 0
        return torch.cat([state, self.rig.pose(at_origin).locate(self.points).flatten(-2)], dim=-1)
