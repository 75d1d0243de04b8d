"""Robot as a plain Gymnasium env."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer
from numpy.typing import ArrayLike

from magail.base.errors import InputError

from ..features.reference import Reference
from ..physics.cpu import SinglePhysics
from ..tasks.registry import RobotFactory
from ..tasks.robot import ACTION_LIMIT, JoystickTask
from ..tasks.tracking import TrackingTask
from .character import CAMERA


class RobotEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The unchanged model of `body`, which is the path of an MJCF, a URDF or a body config.

    With a `reference` it tracks one of those clips from its first frame: the one that
    `reset(options={"clip": name})` names, or else by the seed. Without, it follows a joystick
    within `commands`, the least and greatest forward, sideways and turning speeds.
    """

    metadata: ClassVar = {"render_modes": ["human", "rgb_array"]}  # type: ignore[misc]

    def __init__(
        self,
        body: Any = None,
        control_rate: float = 50,
        commands: ArrayLike | None = None,
        reference: Reference | Mapping[str, Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        options = {"control_rate": control_rate, "commands": commands, "reference": reference}
        factory = RobotFactory("", {"body": body} | options)
        self.robot, self.render_mode, self.dt = factory.robot, render_mode, factory.robot.dt
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}  # type: ignore[misc]
        physics = SinglePhysics(self.robot.model)
        self.model, self.data, self._horizon = physics.model, physics.data, factory.horizon
        cpu = torch.device("cpu")
        self.task = factory.task(physics, horizon=factory.horizon, seed=0, device=cpu)
        self.observation_space = spaces.Box(-np.inf, np.inf, self._observe().shape, np.float32)
        self.action_space = spaces.Box(-ACTION_LIMIT, ACTION_LIMIT, (self.model.nu,), np.float32)
        self._renderer: MujocoRenderer | None = None

    def _observe(self) -> np.ndarray:
        return self.task.observe()[0][0].numpy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        task, named = self.task, (options or {}).get("clip")
        task.generator.manual_seed(int(self.np_random.integers(2**62)))
        task.horizon = self._horizon
        if isinstance(task, TrackingTask):
            turn = int(self.np_random.integers(2**31)) if seed is None else seed
            clip = task.reference.index(named) if named else turn % len(task.reference.names)
            task.play_from_first_frames(torch.tensor([clip]))
        state = (options or {}).get("state")
        state = None if state is None else torch.as_tensor(state)[None]
        return task.reset(torch.ones(1, dtype=torch.bool), state)[0][0].numpy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.task.step(torch.tensor(np.asarray(action))[None])
        if self.render_mode == "human":
            self.render()
        info = {"speed": float(np.linalg.norm(self.data.qvel[:2]))}
        failed = bool(step.terminated | step.diverged)
        return step.next_obs[0].numpy(), float(step.reward), failed, bool(step.truncated), info

    @property
    def reference_pose(self) -> np.ndarray | None:
        """The `qpos` that is being tracked."""
        task = self.task
        return (
            task.reference.qpos[task.frame[0]].numpy() if isinstance(task, TrackingTask) else None
        )

    @property
    def command(self) -> np.ndarray | None:
        return (
            self.task.goal.command[0].numpy().copy()
            if isinstance(self.task, JoystickTask)
            else None
        )

    def set_command(self, command: ArrayLike) -> np.ndarray:
        """Hold these speeds, with no time limit, until a reset. Returns the observation."""
        speeds = np.asarray(command, float)
        if not isinstance(self.task, JoystickTask):
            raise InputError("This robot tracks a reference, so it takes no command.")
        if speeds.shape != (3,) or not np.isfinite(speeds).all():
            raise InputError(f"A command is (forward, sideways, turning), but got {command!r}.")
        self.task.goal.values[0], self.task.horizon = torch.tensor([*speeds, math.inf]), 2**62
        return self._observe()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._renderer = self._renderer or MujocoRenderer(self.model, self.data, CAMERA, 480, 480)
        return self._renderer.render(self.render_mode)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None
