"""Motion put together from parts: the arms from some clips, the legs from others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from magail.envs.features.links import LinkGroup

from .library import ClipExpert, MotionLibrary, check_length

WHOLE_BODY = "body"  # the name of the one part that clips alone make


@dataclass(frozen=True)
class MotionPart:
    """What one discriminator learns from."""

    name: str
    library: MotionLibrary
    group: LinkGroup
    horizon: int = 5  # frames in a window
    playback: tuple[float, float] = (1.0, 1.0)  # each window is played at a speed between these
    weight: float = 1.0
    commanded: tuple[float, float] = (0.0, math.inf)  # the commanded speeds at which it counts

    def __post_init__(self) -> None:
        for clip in self.library.clips:
            check_length(clip, (self.horizon - 1) * self.library.dt * self.playback[1])

    def sample(self, count: int, frames: int, generator: torch.Generator) -> Tensor:
        """Windows of successive states [count, frames, state]."""
        return self.library.state_windows(count, frames, generator, self.playback)


class Composition(ClipExpert):
    """As an expert it gives whole bodies: a part with the legs, and the rest laid over it."""

    def __init__(self, parts: Sequence[MotionPart]) -> None:
        self.parts = list(parts)
        self.rig = parts[0].library.rig
        self.dt = parts[0].library.dt
        rest = self.rig.pose(torch.tensor(self.rig.model.qpos0))
        foot = min(self.rig.bodies, key=lambda body: float(rest.position[body][2]))
        self.bases = [part for part in parts if foot in part.group.links] or self.parts[:1]
        self.overlays = [part for part in parts if not any(part is base for base in self.bases)]

    def columns(self, part: MotionPart) -> Tensor:
        """Which of the state's columns are the joints of a part's links."""
        model = self.rig.model
        joints = np.isin(model.jnt_bodyid, part.group.links) & (model.jnt_bodyid != self.rig.root)
        positions = joints.repeat(np.diff(model.jnt_qposadr, append=model.nq))
        return torch.from_numpy(np.concatenate([positions[2:], joints[model.dof_jntid]]))

    def state_windows(self, count: int, frames: int, generator: torch.Generator) -> Tensor:
        """Successive states [count, frames, state], with each part from a window of its own."""
        choices = torch.stack([part.sample(count, frames, generator) for part in self.bases])
        chosen = torch.randint(len(self.bases), (count,), generator=generator)
        states = choices[chosen, torch.arange(count)]
        for part in self.overlays:
            states = torch.where(self.columns(part), part.sample(count, frames, generator), states)
        return states

    @classmethod
    def of(cls, expert: object) -> "Composition | None":
        """Any expert's clips as parts, of which a library is one. Recorded episodes have none."""
        if isinstance(expert, MotionLibrary):
            return cls([MotionPart(WHOLE_BODY, expert, LinkGroup(expert.rig), horizon=2)])
        return expert if isinstance(expert, Composition) else None
