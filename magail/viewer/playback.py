"""Watching one agent's policy: in a video file, or in a window."""

import contextlib
import functools
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import gymnasium
import mujoco
import numpy as np

from magail.base.errors import InputError, first_line
from magail.buffers.motion.composition import Composition
from magail.envs.gym.body import BodyEnv
from magail.envs.source import Env, EnvSource
from magail.evaluation.rollout.gym import LiveEpisode
from magail.policy import Policy
from magail.viewer.ghost import Ghost, beside, draw_ghost
from magail.viewer.steering import draw_goal, steer
from magail.viewer.video import Stage, Video, aim, for_watching

ENDLESS = 2**31  # steps
DEFAULT_FPS = 30  # of an env that states no time step
CLOSING_SECONDS = 30  # the longest that the viewer's thread is waited for


@dataclass(frozen=True)
class Spectacle:
    """A MuJoCo simulation that something else steps: once for each item of its `states`.

    Attributes:
        dt: The seconds between two states.
        decorate: Adds a goal or a ghost to a scene of the simulation as it stands.
    """

    model: mujoco.MjModel
    data: mujoco.MjData
    dt: float
    decorate: Callable[[mujoco.MjvScene], None]

    def record(self, states: Iterator[None], video: Video) -> None:
        """Film the states at their true speed."""
        with contextlib.closing(Stage(self.model, *video.size)) as stage:

            def draw() -> np.ndarray:
                self.decorate(stage.pose(self.data.qpos))
                return stage.render()

            video.write(_frames(states, self.dt, video.fps, draw))

    def view(self, states: Iterator[None], on_key: Callable[[int], None]) -> None:
        """Show the states in a window, until that is closed."""
        threads_before = set(threading.enumerate())
        try:
            self._show(states, on_key)
        finally:  # Python can crash if it exits while the viewer's thread is still closing
            for thread in set(threading.enumerate()) - threads_before:
                thread.join(timeout=CLOSING_SECONDS)

    def _show(self, states: Iterator[None], on_key: Callable[[int], None]) -> None:
        from mujoco import viewer  # needs a screen

        model = for_watching(self.model)
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        keys: queue.SimpleQueue[int] = queue.SimpleQueue()  # the viewer calls from its own thread
        with viewer.launch_passive(
            model, data, key_callback=keys.put, show_left_ui=False, show_right_ui=False
        ) as window:
            aim(window.cam, data)
            due = time.monotonic()
            for _ in states:
                if not window.is_running():
                    break
                while not keys.empty():
                    on_key(keys.get())
                with window.lock():
                    data.qpos[:] = self.data.qpos
                    mujoco.mj_forward(model, data)
                    window.cam.lookat[:2] = data.subtree_com[0, :2]
                    window.user_scn.ngeom = 0
                    self.decorate(window.user_scn)
                window.sync()
                due = max(due + self.dt, time.monotonic())
                time.sleep(max(due - time.monotonic(), 0))


def _frames(
    states: Iterator[None], dt: float, fps: int, draw: Callable[[], object]
) -> Iterator[np.ndarray]:
    """Each state, as many times as the video's rate asks for it."""
    shown = 0
    for step, _ in enumerate(states):
        due = int((step + 0.5) * dt * fps) + 1 - shown
        if due > 0:
            yield from itertools.repeat(np.asarray(draw()), due)
            shown += due


@dataclass(frozen=True)
class Playback:
    """A policy in its plain env, to be watched.

    Attributes:
        ghost: The clips whose nearest pose is drawn beside the body.
        starts: The clips that a character's first state is drawn from.
        endless: Whether an episode goes on past the env's time limit.
    """

    source: EnvSource
    policy: Policy
    ghost: Composition | None = None
    starts: Composition | None = None
    endless: bool = False

    def record(self, seed: int, video: Video) -> None:
        """Film one episode at its true speed."""
        if not self.source.is_mujoco:
            with self._drawing_itself("rgb_array") as env:
                video.write(_frames(self._states(env, seed), self._dt(env), video.fps, env.render))
            return
        with self._plain() as env:
            self._spectacle(env).record(self._states(env, seed), video)

    def view(self, seed: int) -> None:
        """Play episode after episode, until the window is closed."""
        if not self.source.is_mujoco:
            with self._drawing_itself("human") as env:
                for _ in self._episodes(env, seed):  # it has no close event: Ctrl-C ends it
                    pass
            return
        with self._plain() as env:
            on_key = functools.partial(steer, env.unwrapped)
            self._spectacle(env).view(self._episodes(env, seed), on_key)

    def _plain(self) -> Env:
        return self.source.plain(ENDLESS if self.endless else 0)

    @contextlib.contextmanager
    def _drawing_itself(self, mode: str) -> Iterator[Env]:
        try:
            with self.source.with_kwargs(render_mode=mode).plain() as env:
                yield env
        except (gymnasium.error.Error, NotImplementedError) as error:
            raise InputError(f"{self.source.name} cannot be drawn: {first_line(error)}.") from error

    def _states(self, env: Env, seed: int) -> Iterator[None]:
        return LiveEpisode(env, self.source.spec, seed, self.starts).states(self.policy)

    def _episodes(self, env: Env, first_seed: int) -> Iterator[None]:
        for seed in itertools.count(first_seed):
            yield from self._states(env, seed)

    def _spectacle(self, env: Env) -> Spectacle:
        model = env.get_wrapper_attr("model")
        return Spectacle(model, env.get_wrapper_attr("data"), self._dt(env), self._decorator(env))

    def _dt(self, env: Env) -> float:
        return self.source.spec.dt or 1 / env.metadata.get("render_fps", DEFAULT_FPS)

    def _decorator(self, env: Env) -> Callable[[mujoco.MjvScene], None]:
        """A function that adds the goal and the ghost to a scene of the env as it stands."""
        simulation = env.unwrapped
        model = env.get_wrapper_attr("model")
        data = env.get_wrapper_attr("data")
        ghost = Ghost(self.ghost) if self.ghost else None

        def decorate(scene: mujoco.MjvScene) -> None:
            draw_goal(scene, simulation, data.qpos)
            if isinstance(simulation, BodyEnv) and simulation.reference_pose is not None:
                draw_ghost(scene, model, beside(simulation.reference_pose, data.qpos))
            elif ghost:
                draw_ghost(scene, model, ghost.follow(data.qpos))

        return decorate
