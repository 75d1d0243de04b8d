"""A plain env's goal on the screen: drawing it, and changing it with the arrow keys."""

from typing import Any

import mujoco
import numpy as np
import torch

from magail.envs.features.heading import yaw
from magail.envs.features.layout import QPOS_QUAT
from magail.viewer import video

RIGHT, LEFT, DOWN, UP = range(262, 266)  # GLFW's codes
TURNS, PUSHES = {LEFT: np.pi / 8, RIGHT: -np.pi / 8}, {UP: 1, DOWN: -1}
SPEED_STEP, DISTANCE_STEP = 0.2, 1.0  # m/s and metres, a key press
PAGE_UP, PAGE_DOWN = 266, 267
# What a key adds to a robot's forward, sideways and turning speeds.
JOYSTICK: dict[int, tuple[float, ...]] = {
    UP: (0.2, 0, 0),
    DOWN: (-0.2, 0, 0),
    LEFT: (0, 0, 0.25),
    RIGHT: (0, 0, -0.25),
}
JOYSTICK |= {PAGE_UP: (0, 0.1, 0), PAGE_DOWN: (0, -0.1, 0)}
COLOUR = (0.85, 0.2, 0.15, 1.0)


def steer(env: Any, key: int) -> None:
    """Left and right turn the goal. Up and down change its speed, or a target's distance."""
    if getattr(env, "command", None) is not None and key in JOYSTICK:
        limits = np.array(env.task.goal.limits)
        env.set_command((env.command + JOYSTICK[key]).clip(limits[:, 0], limits[:, 1]))
    if key not in TURNS | PUSHES:
        return
    turn, push = np.exp(1j * TURNS.get(key, 0)), PUSHES.get(key, 0)
    if hasattr(env, "set_target"):
        offset = complex(*(env.target - env.data.qpos[:2]))
        moved = max(abs(offset) + push * DISTANCE_STEP, 1.0) * np.exp(1j * np.angle(offset)) * turn
        env.set_target(env.data.qpos[:2] + np.array([moved.real, moved.imag]))
    elif hasattr(env, "set_direction"):
        turned = complex(*env.direction) * turn
        env.set_direction((turned.real, turned.imag))
        if hasattr(env, "set_speed"):
            env.set_speed(max(env.speed + push * SPEED_STEP, 0.0))


def draw_goal(scene: mujoco.MjvScene, env: Any) -> None:
    """An arrow on the floor, as long as the speed asks, and a pole where a target is."""
    command = getattr(env, "command", None)
    if command is None and not hasattr(env, "set_target") and not hasattr(env, "set_direction"):
        return
    start = np.append(env.data.qpos[:2], 0.03)
    if command is not None:  # where it leads in a second
        heading = float(yaw(torch.tensor(env.data.qpos[QPOS_QUAT]))) + command[2] / 2
        ahead = (complex(*command[:2]) + 1e-3) * np.exp(1j * heading)
        arrow = np.array([ahead.real, ahead.imag])
    elif hasattr(env, "set_target"):
        video.add_rod(scene, np.append(env.target, 0), np.append(env.target, 1.5), COLOUR)
        offset = env.target - start[:2]
        arrow = offset * min(2 / max(float(np.linalg.norm(offset)), 1e-9), 1)
    else:
        arrow = env.direction * (1 + getattr(env, "speed", 1))
    video.add_rod(scene, start, start + np.append(arrow, 0), COLOUR, arrow=True)
