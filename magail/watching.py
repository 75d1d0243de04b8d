"""Watching a policy: in a video file, or in MuJoCo's viewer."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

from magail import video
from magail.envs.source import Env, EnvSource
from magail.errors import InputError, first_line
from magail.policy import Policy

TURNS = {263: np.pi / 8, 262: -np.pi / 8}  # by GLFW's codes of the left and right arrow keys
GOAL_COLOUR = (0.85, 0.2, 0.15, 1.0)


def _steps(env: Env, policy: Policy, seed: int) -> Iterator[None]:
    """Play one episode, pausing at each of its states."""
    obs, over = env.reset(seed=seed)[0], False
    yield
    while not over:
        obs, _, terminated, truncated, _ = env.step(policy(obs))
        over = terminated or truncated
        yield


def _draw_goal(scene: mujoco.MjvScene, body: Any) -> None:
    if (direction := getattr(body, "direction", None)) is not None:
        start = np.append(body.data.qpos[:2], 0.03)
        video.add_rod(scene, start, start + np.append(2 * direction, 0), GOAL_COLOUR, arrow=True)


def _is_mujoco(env: Env) -> bool:
    return isinstance(getattr(env.unwrapped, "model", None), mujoco.MjModel)


def record(
    source: EnvSource, policy: Policy, path: Path, seed: int, seconds: float, width: int | None
) -> None:
    """Film one episode at its true speed."""
    fps = video.frame_rate(path)
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(source.plain())
        body: Any = env.unwrapped
        if _is_mujoco(env):
            stage = video.Stage(body.model, *video.frame_size(path, width))
            stack.callback(stage.close)

            def draw() -> Any:
                _draw_goal(stage.pose(body.data.qpos), body)
                return stage.render()
        else:
            env = stack.enter_context(_rendering(source, "rgb_array"))
            draw = env.render
        dt = source.spec.dt or 1 / env.metadata.get("render_fps", 30)

        def frames() -> Iterator[np.ndarray]:
            shown = 0
            for step, _ in enumerate(_steps(env, policy, seed)):
                if (due := int((step + 0.5) * dt * fps) + 1 - shown) > 0:
                    yield from itertools.repeat(draw(), due)
                    shown += due

        video.write_video(path, itertools.islice(frames(), max(round(seconds * fps), 1)))


@contextlib.contextmanager
def _rendering(source: EnvSource, mode: str) -> Iterator[Env]:
    """An env that is not MuJoCo's, drawing itself."""
    try:
        with source.with_kwargs(render_mode=mode).plain() as env:
            yield env
    except (gymnasium.error.Error, NotImplementedError) as error:
        raise InputError(f"{source.name} cannot be drawn: {first_line(error)}.") from error


def view(source: EnvSource, policy: Policy, seed: int) -> None:
    """Play episode after episode until the window is closed."""
    with source.plain() as env:
        if _is_mujoco(env):
            before = set(threading.enumerate())
            try:
                _view_mujoco(env, policy, seed, source.spec.dt)
            finally:  # Python can crash if it exits while the viewer's thread is still closing
                for thread in set(threading.enumerate()) - before:
                    thread.join(timeout=30)
            return
    with _rendering(source, "human") as env:
        for episode in itertools.count(seed):  # such a window has no close event: Ctrl-C ends it
            for _ in _steps(env, policy, episode):
                pass


def _view_mujoco(env: Env, policy: Policy, seed: int, dt: float) -> None:
    from mujoco import viewer  # needs a screen

    body: Any = env.unwrapped
    model = video.for_watching(body.model)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)

    def steer(key: int) -> None:
        if key in TURNS and hasattr(body, "set_direction"):
            angle = np.arctan2(body.direction[1], body.direction[0]) + TURNS[key]
            body.direction = np.array([np.cos(angle), np.sin(angle)])

    with viewer.launch_passive(
        model, data, key_callback=steer, show_left_ui=False, show_right_ui=False
    ) as window:
        video.aim(window.cam, data)
        due = time.monotonic()
        for _ in (s for episode in itertools.count(seed) for s in _steps(env, policy, episode)):
            if not window.is_running():
                break
            with window.lock():
                data.qpos[:] = body.data.qpos
                mujoco.mj_forward(model, data)
                window.cam.lookat[:2] = data.subtree_com[0, :2]
                window.user_scn.ngeom = 0
                _draw_goal(window.user_scn, body)
            window.sync()
            due = max(due + dt, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
