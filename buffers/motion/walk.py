"""A walk cycle made from formulas, for training with no clips at hand."""

import numpy as np

from .skeleton import Motion, unit

NAME = "the built-in walk"
PERIOD, STRIDE = 0.84, 1.3  # seconds and metres of one cycle of two steps
STANCE = 0.54  # the share of the cycle that a foot is down
THIGH, SHIN, ANKLE_HEIGHT = 0.43, 0.43, 0.08
FRAMES = 51


def walk_cycle() -> Motion:
    phase = np.linspace(0, 1, FRAMES)
    wave = 2 * np.pi * phase

    def points(x: np.ndarray | float, y: np.ndarray | float, z: np.ndarray | float) -> np.ndarray:
        return np.stack(np.broadcast_arrays(x, y, z, phase)[:3], axis=1)

    # Highest over the standing foot, and leaning towards it.
    over_left = wave - np.pi * STANCE
    sway, bob = 0.015 * np.cos(over_left), 0.025 * np.cos(2 * over_left)
    pelvis = points(STRIDE * phase, sway, 0.895 + bob)
    paths = {"pelvis": pelvis, "chest": pelvis + np.array([0.03, 0, 0.5])}
    parents = [-1, 0]
    for side, sign, lag in (("left", 1, 0.0), ("right", -1, 0.5)):
        steps, own = np.divmod(phase + lag, 1)
        swing = np.clip((own - STANCE) / (1 - STANCE), 0, 1)
        ahead = STRIDE * (steps - lag + 0.47 * STANCE + (1 - np.cos(np.pi * swing)) / 2)
        ankle = points(ahead, 0.1 * sign, ANKLE_HEIGHT + 0.1 * np.sin(np.pi * swing**0.75) ** 2)
        forward = np.cos(wave + 2 * np.pi * lag)  # 1 when this leg is in front
        hip = pelvis + 0.1 * sign * unit(points(0.1 * sign * forward, 1, 0))
        shoulder = paths["chest"] + 0.18 * sign * unit(points(-0.06 * sign * forward, 1, 0))
        upper, lower = -0.05 - 0.3 * forward, 0.35 - 0.45 * forward  # from hanging, forwards
        elbow = shoulder + 0.29 * unit(points(np.sin(upper), 0.15 * sign, -np.cos(upper)))
        wrist = elbow + 0.26 * points(np.sin(lower), 0, -np.cos(lower))
        first = len(paths)
        parents += [0, first, first + 1, first + 2, 1, first + 4, first + 5]
        toe = ankle + np.array([0.13, 0, -0.06])
        limbs = {"hip": hip, "knee": _knee(hip, ankle), "ankle": ankle, "toe": toe}
        limbs |= {"shoulder": shoulder, "elbow": elbow, "wrist": wrist}
        paths |= {f"{side}_{joint}": path for joint, path in limbs.items()}
    positions = np.stack(list(paths.values()), axis=1)
    skeleton = tuple(paths), tuple(parents)
    return Motion(NAME, "formulas", *skeleton, positions, PERIOD * phase, "z", loop=True)


def _knee(hip: np.ndarray, ankle: np.ndarray) -> np.ndarray:
    """Where thigh and shin meet, bent forwards."""
    half = np.linalg.norm(ankle - hip, axis=1, keepdims=True) / 2
    bend = np.sqrt(np.maximum(THIGH * SHIN - half**2, 0))
    return (hip + ankle) / 2 + bend * unit(np.cross(ankle - hip, (0, 1, 0)))
