"""Character, CharacterHeading and CharacterTarget as plain Gymnasium envs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from magail.base.errors import InputError

from ..body.file import CONTROL_RATE
from ..features.reference import Reference
from ..tasks.character import DT
from ..tasks.commands import SECONDS_LEFT, SPEED, XY, CharacterCommand, Heading, Target
from ..tasks.registry import CharacterFactory
from ..tasks.tracking import ENDLESS
from .body import BodyEnv
from .direction import unit_direction


class CharacterEnv(BodyEnv):
    """Pays 1 for each step that is not a fall, or with a `reference` for following it.

    `body` is the path of an MJCF or of its config, and `ground_links` may touch the floor.
    """

    metadata: ClassVar = BodyEnv.metadata | {"render_fps": CONTROL_RATE}  # type: ignore[misc]
    GOAL: ClassVar[type[CharacterCommand] | None] = None
    dt = DT

    def __init__(
        self,
        body: object = None,
        ground_links: Sequence[str] | None = None,
        speeds: Sequence[float] | float | None = None,
        render_mode: str | None = None,
        reference: Reference | Mapping[str, Any] | None = None,
    ) -> None:
        kwargs = {
            "body": body,
            "ground_links": ground_links,
            "speeds": speeds,
            "reference": reference,
        }
        factory = CharacterFactory(self.GOAL, kwargs)
        super().__init__(factory, ENDLESS, render_mode)
        self.character = factory.character
        if reference is None:
            low, high = np.array([self.character.low, self.character.high], np.float32)
            self.action_space = spaces.Box(low, high)


class _GoalEnv(CharacterEnv):
    @property
    def _goal(self) -> np.ndarray:
        assert self.task.goal is not None
        return self.task.goal.values.numpy()[0]

    def _hold(self, columns: slice | int, values: ArrayLike) -> np.ndarray:
        self._goal[columns] = values
        self._goal[SECONDS_LEFT] = math.inf
        return self._observe()


class CharacterHeadingEnv(_GoalEnv):
    """A setter holds the goal until the next reset, and returns the observation with it."""

    GOAL = Heading

    @property
    def direction(self) -> np.ndarray:
        """The commanded unit (x, y), in the world's frame."""
        return self._goal[XY].copy()

    @property
    def speed(self) -> float:
        """The commanded speed, in m/s."""
        return float(self._goal[SPEED])

    def set_direction(self, direction: ArrayLike) -> np.ndarray:
        """Steer along (x, y) in the world's frame."""
        return self._hold(XY, unit_direction(direction))

    def set_speed(self, speed: float) -> np.ndarray:
        """Command a speed in m/s."""
        if not 0 <= speed < math.inf:
            raise InputError(f"A speed must be finite and 0 or more, but got {speed!r}.")
        return self._hold(SPEED, speed)


class CharacterTargetEnv(_GoalEnv):
    """`set_target` holds the goal until the next reset, and returns the observation with it."""

    GOAL = Target

    @property
    def target(self) -> np.ndarray:
        """The (x, y) to go to, in metres."""
        return self._goal[XY].copy()

    def set_target(self, point: ArrayLike) -> np.ndarray:
        """Send the character to (x, y), in metres."""
        position = np.asarray(point, np.float64)
        if position.shape != (2,) or not np.isfinite(position).all():
            raise InputError(f"A target must be a finite (x, y), but got {point!r}.")
        return self._hold(XY, position)
