"""A plain env's goal on the screen: drawing it, and changing it with the arrow keys."""

from typing import Any

import mujoco
import numpy as np

from magail.viewer import video

RIGHT, LEFT, DOWN, UP = range(262, 266)  # GLFW's codes
TURNS, PUSHES = {LEFT: np.pi / 8, RIGHT: -np.pi / 8}, {UP: 1, DOWN: -1}
SPEED_STEP, DISTANCE_STEP = 0.2, 1.0  # m/s and metres, a key press
COLOUR = (0.85, 0.2, 0.15, 1.0)


def steer(env: Any, key: int) -> None:
    """Left and right turn the goal. Up and down change its speed, or a target's distance."""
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
    if not hasattr(env, "set_target") and not hasattr(env, "set_direction"):
        return
    start = np.append(env.data.qpos[:2], 0.03)
    if hasattr(env, "set_target"):
        video.add_rod(scene, np.append(env.target, 0), np.append(env.target, 1.5), COLOUR)
        offset = env.target - start[:2]
        arrow = offset * min(2 / max(float(np.linalg.norm(offset)), 1e-9), 1)
    else:
        arrow = env.direction * (1 + getattr(env, "speed", 1))
    video.add_rod(scene, start, start + np.append(arrow, 0), COLOUR, arrow=True)
