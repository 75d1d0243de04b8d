"""Robot as a plain Gymnasium env."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from magail.base.errors import InputError

from ..features.reference import Reference
from ..tasks.hardware import StepDelay
from ..tasks.registry import RobotFactory
from ..tasks.robot import JoystickTask
from ..tasks.tracking import ENDLESS
from .body import BodyEnv


class RobotEnv(BodyEnv):
    """The unchanged model of `body`, which is the path of an MJCF, a URDF or a body config.

    Without a `reference`, it follows a joystick within `commands`, the least and greatest forward,
    sideways and turning speeds.
    """

    def __init__(
        self,
        body: object = None,
        control_rate: float = 50,
        commands: ArrayLike | None = None,
        reference: Reference | Mapping[str, Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        kwargs = {
            "body": body,
            "control_rate": control_rate,
            "commands": commands,
            "reference": reference,
        }
        factory = RobotFactory(kwargs)
        super().__init__(factory, factory.horizon, render_mode)
        self.robot = factory.robot

    @property
    def command(self) -> np.ndarray | None:
        """The commanded forward, sideways and turning speeds, or None while it tracks."""
        if not isinstance(self.task, JoystickTask):
            return None
        return self.task.goal.command[0].numpy().copy()

    def set_command(self, command: ArrayLike) -> np.ndarray:
        """Hold these speeds, with no time limit, until a reset. Returns the observation."""
        speeds = np.asarray(command, float)
        if not isinstance(self.task, JoystickTask):
            raise InputError("This robot tracks a reference, so it takes no command.")
        if speeds.shape != (3,) or not np.isfinite(speeds).all():
            raise InputError(f"A command is (forward, sideways, turning), but got {command!r}.")
        self.task.goal.values[0] = torch.tensor([*speeds, math.inf])
        self.task.horizon = ENDLESS
        return self._observe()

    def delay_servos(self, steps: int) -> None:
        """The servos get each target that many steps late. The policy still sees it at once."""
        self.task.delay = StepDelay(steps)
