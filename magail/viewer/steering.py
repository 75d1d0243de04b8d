"""A plain env's goal on the screen: drawing it, and changing it with the arrow keys.

Vectors along the floor are complex numbers here, x + iy, so that turning one is a product.
"""

from typing import Protocol, runtime_checkable

import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike

from magail.envs.features.heading import yaw
from magail.envs.features.layout import QPOS_FLOOR, QPOS_QUAT
from magail.envs.gym.robot import RobotEnv
from magail.envs.tasks.commands import Joystick
from magail.envs.tasks.robot import JoystickTask
from magail.viewer.video import add_rod

RIGHT, LEFT, DOWN, UP, PAGE_UP, PAGE_DOWN = range(262, 268)  # GLFW's codes
TURNS = {LEFT: np.pi / 8, RIGHT: -np.pi / 8}  # radians
PUSHES = {UP: 1, DOWN: -1}
SPEED_STEP = 0.2  # m/s, a key press
DISTANCE_STEP = 1.0  # metres, a key press
PUSH_ARROW_SECONDS = 2.5  # metres of its length for each m/s
# What a key adds to a robot's forward, sideways and turning speeds.
JOYSTICK: dict[int, tuple[float, ...]] = {
    UP: (0.2, 0, 0),
    DOWN: (-0.2, 0, 0),
    LEFT: (0, 0, 0.25),
    RIGHT: (0, 0, -0.25),
    PAGE_UP: (0, 0.1, 0),
    PAGE_DOWN: (0, -0.1, 0),
}
COLOUR = (0.85, 0.2, 0.15, 1.0)
ARROW_HEIGHT = 0.03  # metres
POLE_HEIGHT = 1.5
LONGEST_ARROW = 2.0  # towards a target


@runtime_checkable
class Directed(Protocol):
    """An env whose body is to move along a unit `direction` (x, y)."""

    direction: np.ndarray

    def set_direction(self, direction: ArrayLike) -> object:
        """Hold this direction."""


@runtime_checkable
class Paced(Protocol):
    """An env whose body is to move at a `speed` in m/s."""

    speed: float

    def set_speed(self, speed: float) -> object:
        """Hold this speed."""


@runtime_checkable
class Targeted(Protocol):
    """An env whose body is to reach a `target` (x, y)."""

    target: np.ndarray
    data: mujoco.MjData

    def set_target(self, point: ArrayLike) -> object:
        """Hold this target."""


def _as_xy(vector: complex) -> np.ndarray:
    return np.array([vector.real, vector.imag])


def steer(env: object, key: int) -> None:
    """Left and right turn the goal. Up and down change its speed, or a target's distance."""
    if isinstance(env, RobotEnv):
        _move_joystick(env, key)
        return
    if key not in TURNS | PUSHES:
        return
    turn = np.exp(1j * TURNS.get(key, 0))
    push = PUSHES.get(key, 0)
    if isinstance(env, Targeted):
        position = env.data.qpos[QPOS_FLOOR]
        offset = complex(*(env.target - position))
        distance = max(abs(offset) + push * DISTANCE_STEP, DISTANCE_STEP)
        env.set_target(position + _as_xy(distance * np.exp(1j * np.angle(offset)) * turn))
    elif isinstance(env, Directed):
        env.set_direction(_as_xy(complex(*env.direction) * turn))
        if isinstance(env, Paced):
            env.set_speed(max(env.speed + push * SPEED_STEP, 0.0))


def _move_joystick(env: RobotEnv, key: int) -> None:
    if isinstance(env.task, JoystickTask):
        command = moved_joystick(env.task.goal, key)
        if command is not None:
            env.set_command(command)


def moved_joystick(joystick: Joystick, key: int) -> np.ndarray | None:
    """Its first command [3] after that key, or None if the key does not move it."""
    if key not in JOYSTICK:
        return None
    lowest, highest = np.array(joystick.limits).T
    return np.add(joystick.command[0].numpy(), JOYSTICK[key]).clip(lowest, highest)


def draw_joystick(scene: mujoco.MjvScene, command: np.ndarray, qpos: np.ndarray) -> None:
    """An arrow on the floor, to where a robot's command leads in a second."""
    forward, sideways, turning = command
    heading = float(yaw(torch.tensor(qpos[QPOS_QUAT]))) + turning / 2
    _draw_arrow(scene, qpos, _as_xy((complex(forward, sideways) + 1e-3) * np.exp(1j * heading)))


def draw_push(scene: mujoco.MjvScene, push: np.ndarray, qpos: np.ndarray) -> None:
    """An arrow from the root, along a `push` [2] in m/s."""
    add_rod(scene, qpos[:3], qpos[:3] + PUSH_ARROW_SECONDS * np.append(push, 0), COLOUR, arrow=True)


def draw_goal(scene: mujoco.MjvScene, env: object, qpos: np.ndarray) -> None:
    """An arrow on the floor, as long as the speed asks, and a pole where a target is."""
    if isinstance(env, RobotEnv) and env.command is not None:
        draw_joystick(scene, env.command, qpos)
    elif isinstance(env, Targeted):
        add_rod(scene, np.append(env.target, 0), np.append(env.target, POLE_HEIGHT), COLOUR)
        offset = env.target - qpos[QPOS_FLOOR]
        share = min(LONGEST_ARROW / max(float(np.linalg.norm(offset)), 1e-9), 1)
        _draw_arrow(scene, qpos, share * offset)
    elif isinstance(env, Directed):
        speed = env.speed if isinstance(env, Paced) else 1
        _draw_arrow(scene, qpos, env.direction * (1 + speed))


def _draw_arrow(scene: mujoco.MjvScene, qpos: np.ndarray, arrow: np.ndarray) -> None:
    start = np.append(qpos[QPOS_FLOOR], ARROW_HEIGHT)
    add_rod(scene, start, start + np.append(arrow, 0), COLOUR, arrow=True)
