"""How many steps a second a body takes, and how many its clips would at that speed.

Short, quick steps are the safest, and a discriminator that already tells the policy from the clips
hardly pays for longer ones. So they get a penalty of their own.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # which loads `stats` only once it is used
import torch
from torch import Tensor

from ..body.kinematics import Point
from ..body.rig import Rig
from ..body.roles import SIDES
from .heading import turn_vector, yaw
from .layout import QPOS_FLOOR, QPOS_HEIGHT, QPOS_QUAT

TURNED = 0.08  # of the body's height at its root: by so much the feet must come back for a step
FEWEST_STEPS = 3  # that a cadence is fitted to
MOST_STEPS = 1000
USUAL_SPEEDS = (0.1, 0.9)  # quantiles, beyond which the fit is not trusted
LEAST_SPREAD = 0.3  # m/s between them, for a slope


class StepCounter:
    """A step ends when the feet, having been farthest apart, begin to close again.

    `feet` are a left one and a right one, and by default a human body's ankles.
    """

    def __init__(self, rig: Rig, like: Tensor, feet: Sequence[Point] = ()) -> None:
        self._rig = rig
        self._feet = list(feet or (rig.landmarks[f"{side}_ankle"] for side in SIDES))
        self._least = TURNED * float(rig.upright[QPOS_HEIGHT][0])
        # Which foot is gaining (at first neither), its greatest lead, the step's seconds (infinite
        # if it began before the episode), and where on the floor it began.
        self.values = like.new_zeros(len(like), 5)

    def _lead(self, qpos: Tensor) -> Tensor:
        """The metres [N, 1] by which the left foot is ahead of the right."""
        left, right = self._rig.pose(qpos).locate(self._feet).unbind(dim=1)
        return turn_vector(left - right, -yaw(qpos[:, QPOS_QUAT]))[:, :1]

    def restart(self, mask: Tensor, qpos: Tensor) -> None:
        """Begin to count anew under `mask` [N], from `qpos` [N, nq]."""
        lead = self._lead(qpos)
        zeros = torch.zeros_like(lead)
        fresh = torch.cat([zeros, lead, zeros, qpos[:, QPOS_FLOOR]], dim=1)
        self.values = torch.where(mask[:, None], fresh, self.values)

    def advance(self, qpos: Tensor, dt: float) -> tuple[Tensor, Tensor]:
        """The seconds and the speed [N] of each whole step that has just ended, and else zeros."""
        sign, farthest, seconds, began = self.values.split([1, 1, 1, 2], dim=1)
        lead = self._lead(qpos)
        position = qpos[:, QPOS_FLOOR]
        seconds = seconds + dt
        gain = lead - farthest
        turned = (gain.abs() > self._least) & (sign * gain <= 0)
        whole = turned & (sign != 0) & seconds.isfinite()
        speed = (position - began).norm(dim=1, keepdim=True) / seconds
        columns = [
            torch.where(turned, gain.sign(), sign),
            torch.where(turned | (sign * gain > 0), lead, farthest),
            torch.where(turned, torch.where(sign == 0, math.inf, 0.0), seconds),
            torch.where(turned, position, began),
        ]
        self.values = torch.cat(columns, dim=1)
        return torch.where(whole, seconds, 0)[:, 0], torch.where(whole, speed, 0)[:, 0]


@dataclass(frozen=True)
class Cadence:
    """Steps a second, as a line through those of the clips, which are between `speeds`."""

    intercept: float
    slope: float
    speeds: tuple[float, float]
    feet: Sequence[Point] = ()  # see `StepCounter`

    @classmethod
    def of(
        cls, paths: Iterable[Tensor], rig: Rig, dt: float, feet: Sequence[Point] = ()
    ) -> Self | None:
        """Of `qpos` [frames, nq] that are `dt` apart, unless they take hardly a step."""
        paths = list(paths)
        frames = torch.arange(max(map(len, paths)))
        qpos = torch.stack([path[frames.clamp(max=len(path) - 1)] for path in paths], dim=1)
        counter = StepCounter(rig, qpos[0], feet)
        counter.restart(torch.ones(len(paths), dtype=torch.bool), qpos[0])
        found = torch.stack([torch.stack(counter.advance(one, dt), dim=1) for one in qpos[1:]])
        steps = found[found[..., 0] > 0]
        if len(steps) < FEWEST_STEPS:
            return None
        seconds, speeds = steps[:: math.ceil(len(steps) / MOST_STEPS)].numpy().T
        low, high = np.quantile(speeds, USUAL_SPEEDS).tolist()
        rates = 1 / seconds
        slope = 0.0
        if high - low > LEAST_SPREAD:
            slope = scipy.stats.theilslopes(rates, speeds).slope
        intercept = np.median(rates - slope * speeds)
        return cls(float(intercept), float(slope), (low, high), feet)

    def __str__(self) -> str:
        ends = (
            f"{self.intercept + self.slope * v:.1f} steps a second at {v:.1f} m/s"
            for v in self.speeds
        )
        return " and ".join(dict.fromkeys(ends))

    def at(self, speed: Tensor) -> Tensor:
        """The steps a second at speeds in m/s."""
        return self.intercept + self.slope * speed.clamp(*self.speeds)

    def haste(self, seconds: Tensor, speed: Tensor) -> Tensor:
        """The share of its proper time by which each step fell short."""
        return (1 - seconds * self.at(speed)).relu()
