"""Watching a policy: in a video file, or in MuJoCo's viewer."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

from magail.base.errors import InputError, first_line
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.envs.gym.masks import MASK
from magail.envs.source import Env, EnvSource
from magail.envs.teams.source import TeamSource
from magail.evaluation.episodes import begin
from magail.policy import Policy
from magail.viewer import video
from magail.viewer.ghost import Ghost, beside, draw_ghost
from magail.viewer.steering import draw_goal, steer
from magail.viewer.teams import record_teams, view_teams

Motion = MotionLibrary | Composition | None  # the reference, for a ghost and for starting states
ENDLESS = 2**31  # steps


def _steps(
    source: EnvSource, env: Env, policy: Policy, seed: int, motion: Motion
) -> Iterator[None]:
    """Play one episode, pausing at each of its states."""
    obs, info = begin(source, env, seed, motion)
    over = False
    policy.reset()
    yield
    while not over:
        action = policy(obs, action_mask=info.get(MASK))
        obs, _, terminated, truncated, info = env.step(action)
        over = terminated or truncated
        yield


def _decorator(env: Env, motion: Motion) -> Callable[[mujoco.MjvScene], None]:
    """Adds the goal and the ghost to a scene of the env as it stands."""
    body: Any = env.unwrapped
    ghost = motion and Ghost(motion)

    def decorate(scene: mujoco.MjvScene) -> None:
        draw_goal(scene, body)
        if (wanted := getattr(body, "reference_pose", None)) is not None:
            draw_ghost(scene, body.model, beside(wanted, body.data.qpos))
        elif ghost:
            draw_ghost(scene, body.model, ghost.follow(body.data.qpos))

    return decorate


def record(
    source: EnvSource,
    policy: Policy,
    path: Path,
    seed: int,
    seconds: float,
    width: int | None,
    motion: Motion = None,
) -> None:
    """Film one episode at its true speed."""
    if isinstance(source, TeamSource):
        return record_teams(source, policy, path, seed, seconds, width)
    fps = video.frame_rate(path)
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(source.plain(ENDLESS if source.character else 0))
        body: Any = env.unwrapped
        if source.is_mujoco:
            stage = video.Stage(body.model, *video.frame_size(path, width))
            stack.callback(stage.close)
            decorate = _decorator(env, motion)

            def draw() -> Any:
                decorate(stage.pose(body.data.qpos))
                return stage.render()
        else:
            env = stack.enter_context(_rendering(source, "rgb_array"))
            draw = env.render
        dt = source.spec.dt or 1 / env.metadata.get("render_fps", 30)

        def frames() -> Iterator[np.ndarray]:
            shown = 0
            for step, _ in enumerate(_steps(source, env, policy, seed, motion)):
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


def view(source: EnvSource, policy: Policy, seed: int, motion: Motion = None) -> None:
    """Play episode after episode until the window is closed. A character plays until it falls."""
    if isinstance(source, TeamSource):
        return view_teams(source, policy, seed)
    with source.plain(ENDLESS if source.character else 0) as env:
        if source.is_mujoco:
            before = set(threading.enumerate())
            try:
                _view_mujoco(source, env, policy, seed, motion)
            finally:  # Python can crash if it exits while the viewer's thread is still closing
                for thread in set(threading.enumerate()) - before:
                    thread.join(timeout=30)
            return
    with _rendering(source, "human") as env:
        for episode in itertools.count(seed):  # such a window has no close event: Ctrl-C ends it
            for _ in _steps(source, env, policy, episode, None):
                pass


def _view_mujoco(source: EnvSource, env: Env, policy: Policy, seed: int, motion: Motion) -> None:
    from mujoco import viewer  # needs a screen

    body: Any = env.unwrapped
    model = video.for_watching(body.model)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    decorate = _decorator(env, motion)
    keys: queue.SimpleQueue[int] = queue.SimpleQueue()  # the viewer calls from its own thread
    episodes = (_steps(source, env, policy, episode, motion) for episode in itertools.count(seed))

    panels = {"show_left_ui": False, "show_right_ui": False}
    with viewer.launch_passive(model, data, key_callback=keys.put, **panels) as window:
        video.aim(window.cam, data)
        due = time.monotonic()
        for _ in itertools.chain.from_iterable(episodes):
            if not window.is_running():
                break
            while not keys.empty():
                steer(body, keys.get())
            with window.lock():
                data.qpos[:] = body.data.qpos
                mujoco.mj_forward(model, data)
                window.cam.lookat[:2] = data.subtree_com[0, :2]
                window.user_scn.ngeom = 0
                decorate(window.user_scn)
            window.sync()
            due = max(due + source.spec.dt, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))
