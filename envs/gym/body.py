"""What the plain Gymnasium envs of a character and of a robot share."""

from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

from ..body.driven import DrivenBody
from ..physics.cpu import SinglePhysics
from ..tasks.registry import BodyFactory
from ..tasks.robot import ACTION_LIMIT
from ..tasks.tracking import TrackingTask

CAMERA = {"trackbodyid": 1, "type": int(mujoco.mjtCamera.mjCAMERA_TRACKING), "distance": 4.0}
ENDLESS = 2**62


class BodyEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The batched task on one simulation. `reset(options={"state": s})` starts from a state.

    With a reference it tracks one of those clips from its first frame instead: the one that
    `reset(options={"clip": name})` names, or else by the seed.
    """

    metadata: ClassVar = {"render_modes": ["human", "rgb_array"]}  # type: ignore[misc]

    def __init__(self, factory: BodyFactory, horizon: int, render_mode: str | None) -> None:
        body: DrivenBody = factory.own_body
        self.render_mode, self.dt, self._horizon = render_mode, body.dt, horizon
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}  # type: ignore[misc]
        physics = SinglePhysics(body.model)
        self.model, self.data = physics.model, physics.data
        self.task = factory.task(physics, horizon=horizon, seed=0, device=torch.device("cpu"))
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
        before = self.data.qpos[:2].copy()
        step = self.task.step(torch.tensor(np.asarray(action))[None])
        reward, failed = float(step.reward), bool(step.terminated | step.diverged)
        info = {"speed": float(np.linalg.norm(self.data.qpos[:2] - before)) / self.dt}
        if self.task.goal:
            info["goal_reward"] = reward
        if self.render_mode == "human":
            self.render()
        return step.next_obs[0].numpy(), reward, failed, bool(step.truncated), info

    @property
    def reference_pose(self) -> np.ndarray | None:
        """The `qpos` that is being tracked."""
        if not isinstance(task := self.task, TrackingTask):
            return None
        return task.reference.qpos[task.frame[0]].numpy()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._renderer = self._renderer or MujocoRenderer(self.model, self.data, CAMERA, 480, 480)
        return self._renderer.render(self.render_mode)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None
