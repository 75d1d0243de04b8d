"""Character, CharacterHeading and CharacterTarget as plain Gymnasium envs."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer
from numpy.typing import ArrayLike

from magail.base.errors import InputError

from ..body.file import CONTROL_RATE
from ..physics.cpu import SinglePhysics
from ..tasks.character import DT, CharacterTask, character_of, speed_range
from ..tasks.goals import Heading, Target
from .direction import unit_direction

CAMERA = {"trackbodyid": 1, "type": int(mujoco.mjtCamera.mjCAMERA_TRACKING), "distance": 4.0}


class CharacterEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """Pays 1 for each step that is not a fall. `reset(options={"state": s})` starts from a state.

    `body` is the path of an MJCF or of its config, and `ground_links` may touch the floor.
    """

    metadata: ClassVar = {"render_modes": ["human", "rgb_array"], "render_fps": CONTROL_RATE}  # type: ignore[misc]
    GOAL: ClassVar[type[Heading] | None] = None
    dt = DT

    def __init__(
        self,
        body: Any = None,
        ground_links: Sequence[str] | None = None,
        speeds: Sequence[float] | float | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.character, self.render_mode = character_of(body, ground_links), render_mode
        physics = SinglePhysics(self.character.model)
        self.model, self.data = physics.model, physics.data
        options: dict[str, Any] = {"horizon": 2**62, "seed": 0, "device": torch.device("cpu")}
        commanded = speed_range(speeds)
        self.task = CharacterTask(self.character, physics, self.GOAL, commanded, **options)
        self.observation_space = spaces.Box(-np.inf, np.inf, self._observe().shape, np.float32)
        low, high = np.array([self.character.low, self.character.high], np.float32)
        self.action_space = spaces.Box(low, high)
        self._renderer: MujocoRenderer | None = None

    def _observe(self) -> np.ndarray:
        return self.task.observe()[0][0].numpy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.task.generator.manual_seed(int(self.np_random.integers(2**62)))
        state = (options or {}).get("state")
        state = None if state is None else torch.as_tensor(state)[None]
        return self.task.reset(torch.ones(1, dtype=torch.bool), state)[0][0].numpy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        before = self.data.qpos[:2].copy()
        step = self.task.step(torch.tensor(np.asarray(action))[None])
        reward = float(step.reward)
        info = {"speed": float(np.linalg.norm(self.data.qpos[:2] - before)) / DT}
        if self.GOAL:
            info["goal_reward"] = reward
        if self.render_mode == "human":
            self.render()
        return step.next_obs[0].numpy(), reward, bool(step.terminated | step.diverged), False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._renderer = self._renderer or MujocoRenderer(self.model, self.data, CAMERA, 480, 480)
        return self._renderer.render(self.render_mode)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None


class _GoalEnv(CharacterEnv):
    @property
    def _goal(self) -> np.ndarray:
        assert self.task.goal is not None
        return self.task.goal.values.numpy()[0]

    def _hold(self, columns: slice, values: ArrayLike) -> np.ndarray:
        self._goal[columns], self._goal[3] = values, math.inf
        return self._observe()


class CharacterHeadingEnv(_GoalEnv):
    """A setter holds the goal until the next reset, and returns the observation with it."""

    GOAL = Heading

    @property
    def direction(self) -> np.ndarray:
        return self._goal[:2].copy()

    @property
    def speed(self) -> float:
        return float(self._goal[2])

    def set_direction(self, direction: ArrayLike) -> np.ndarray:
        return self._hold(slice(2), unit_direction(direction))

    def set_speed(self, speed: float) -> np.ndarray:
        if not 0 <= speed < math.inf:
            raise InputError(f"A speed must be finite and 0 or more, but got {speed!r}.")
        return self._hold(slice(2, 3), speed)


class CharacterTargetEnv(_GoalEnv):
    """`set_target` holds the goal until the next reset, and returns the observation with it."""

    GOAL = Target

    @property
    def target(self) -> np.ndarray:
        return self._goal[:2].copy()

    def set_target(self, point: ArrayLike) -> np.ndarray:
        place = np.asarray(point, np.float64)
        if place.shape != (2,) or not np.isfinite(place).all():
            raise InputError(f"A target must be a finite (x, y), but got {point!r}.")
        return self._hold(slice(2), place)
