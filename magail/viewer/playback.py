"""Watching one agent's policy: in a video file, or in a window."""

import contextlib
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
                video.write(self._frames(env, seed, video.fps, env.render))
            return
        with self._plain() as env:
            data = env.get_wrapper_attr("data")
            decorate = self._decorator(env)
            with contextlib.closing(Stage(env.get_wrapper_attr("model"), *video.size)) as stage:

                def draw() -> np.ndarray:
                    decorate(stage.pose(data.qpos))
                    return stage.render()

                video.write(self._frames(env, seed, video.fps, draw))

    def view(self, seed: int) -> None:
        """Play episode after episode, until the window is closed."""
        if not self.source.is_mujoco:
            with self._drawing_itself("human") as env:
                for _ in self._episodes(env, seed):  # it has no close event: Ctrl-C ends it
                    pass
            return
        with self._plain() as env:
            threads_before = set(threading.enumerate())
            try:
                self._view_in_mujoco(env, seed)
            finally:  # Python can crash if it exits while the viewer's thread is still closing
                for thread in set(threading.enumerate()) - threads_before:
                    thread.join(timeout=CLOSING_SECONDS)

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

    def _frames(
        self, env: Env, seed: int, fps: int, draw: Callable[[], object]
    ) -> Iterator[np.ndarray]:
        """Each state, as many times as the video's rate asks for it."""
        dt = self.source.spec.dt or 1 / env.metadata.get("render_fps", DEFAULT_FPS)
        shown = 0
        for step, _ in enumerate(self._states(env, seed)):
            due = int((step + 0.5) * dt * fps) + 1 - shown
            if due > 0:
                yield from itertools.repeat(np.asarray(draw()), due)
                shown += due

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

    def _view_in_mujoco(self, env: Env, seed: int) -> None:
        from mujoco import viewer  # needs a screen

        simulated = env.get_wrapper_attr("data")
        model = for_watching(env.get_wrapper_attr("model"))
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        decorate = self._decorator(env)
        keys: queue.SimpleQueue[int] = queue.SimpleQueue()  # the viewer calls from its own thread
        with viewer.launch_passive(
            model, data, key_callback=keys.put, show_left_ui=False, show_right_ui=False
        ) as window:
            aim(window.cam, data)
            due = time.monotonic()
            for _ in self._episodes(env, seed):
                if not window.is_running():
                    break
                while not keys.empty():
                    steer(env.unwrapped, keys.get())
                with window.lock():
                    data.qpos[:] = simulated.qpos
                    mujoco.mj_forward(model, data)
                    window.cam.lookat[:2] = data.subtree_com[0, :2]
                    window.user_scn.ngeom = 0
                    decorate(window.user_scn)
                window.sync()
                due = max(due + self.source.spec.dt, time.monotonic())
                time.sleep(max(due - time.monotonic(), 0))
