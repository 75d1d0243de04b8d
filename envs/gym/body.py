"""What the plain Gymnasium envs of a character and of a robot share."""

from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

from ..features.reference import Reference
from ..physics.cpu import SinglePhysics
from ..tasks.registry import BodyFactory
from ..tasks.robot import ACTION_LIMIT
from ..tasks.tracking import TrackingTask
from .spaces import Info

CAMERA = {"trackbodyid": 1, "type": int(mujoco.mjtCamera.mjCAMERA_TRACKING), "distance": 4.0}
FRAME_PIXELS = 480
SEEDS = 2**62


class BodyEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The batched task on one simulation. `reset(options={"state": s})` starts from a state.

    With a reference it tracks one of those clips from its first frame instead: the one that
    `reset(options={"clip": name})` names, or else by the seed.
    """

    metadata: ClassVar = {"render_modes": ["human", "rgb_array"]}  # type: ignore[misc]

    def __init__(self, factory: BodyFactory, horizon: int, render_mode: str | None) -> None:
        body = factory.own_body
        self.render_mode = render_mode
        self.dt = body.dt
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}  # type: ignore[misc]
        self._horizon = horizon
        physics = SinglePhysics(body.model)
        self.model = physics.model
        self.data = physics.data
        self.task = factory.task(physics, horizon=horizon, seed=0, device=torch.device("cpu"))
        self.observation_space = spaces.Box(-np.inf, np.inf, self._observe().shape, np.float32)
        self.action_space = spaces.Box(-ACTION_LIMIT, ACTION_LIMIT, (self.model.nu,), np.float32)
        self._renderer: MujocoRenderer | None = None

    def _observe(self) -> np.ndarray:
        return self.task.observe()[0][0].numpy()

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        options = options or {}
        task = self.task
        task.generator.manual_seed(int(self.np_random.integers(SEEDS)))
        task.horizon = self._horizon
        if isinstance(task, TrackingTask):
            clip = self._choose_clip(task.reference, options.get("clip"), seed)
            task.play_from_first_frames(torch.tensor([clip]))
        state = options.get("state")
        if state is not None:
            state = torch.as_tensor(state)[None]
        obs, _ = task.reset(torch.ones(1, dtype=torch.bool), state)
        return obs[0].numpy(), {}

    def _choose_clip(self, reference: Reference, name: str | None, seed: int | None) -> int:
        if seed is None:
            seed = int(self.np_random.integers(2**31))
        if name:
            return reference.index(name)
        return seed % len(reference.names)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        before = self.data.qpos[:2].copy()
        step = self.task.step(torch.tensor(np.asarray(action))[None])
        reward = float(step.reward)
        failed = bool(step.terminated | step.diverged)
        info = {"speed": float(np.linalg.norm(self.data.qpos[:2] - before)) / self.dt}
        if self.task.goal:
            info["goal_reward"] = reward
        if self.render_mode == "human":
            self.render()
        return step.next_obs[0].numpy(), reward, failed, bool(step.truncated), info

    @property
    def reference_pose(self) -> np.ndarray | None:
        """The `qpos` that is being tracked."""
        if not isinstance(self.task, TrackingTask):
            return None
        return self.task.reference.qpos[self.task.frame[0]].numpy()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._renderer is None:
            size = (FRAME_PIXELS, FRAME_PIXELS)
            self._renderer = MujocoRenderer(self.model, self.data, CAMERA, *size)
        return self._renderer.render(self.render_mode)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None
