"""A walk cycle made from formulas, for training with no clips at hand."""

import numpy as np

from .skeleton import Motion, unit

NAME = "the built-in walk"
PERIOD = 0.84  # seconds in one cycle of two steps
STRIDE = 1.3  # metres in it
STANCE = 0.54  # the share of the cycle that a foot is down
THIGH = 0.43  # metres, as are all lengths here
SHIN = 0.43
UPPER_ARM = 0.29
FOREARM = 0.26
ANKLE_HEIGHT = 0.08
FRAMES = 51
PHASE = np.linspace(0, 1, FRAMES)  # the share of the cycle at each frame
PELVIS = 0  # its index among the joints
CHEST = 1


def walk_cycle() -> Motion:
    """One cycle of a person's walk along x, as a loop."""
    wave = 2 * np.pi * PHASE
    # The pelvis is highest over the standing foot, and leans towards it.
    over_left = wave - np.pi * STANCE
    sideways = 0.015 * np.cos(over_left)
    height = 0.895 + 0.025 * np.cos(2 * over_left)
    pelvis = _path(STRIDE * PHASE, sideways, height)
    chest = pelvis + np.array([0.03, 0, 0.5])

    paths = {"pelvis": pelvis, "chest": chest}
    parents = [-1, PELVIS]
    for side, sign, lag in (("left", 1, 0.0), ("right", -1, 0.5)):
        forward = np.cos(wave + 2 * np.pi * lag)  # 1 when this leg is in front
        leg = _leg(pelvis, sign, forward, lag)
        arm = _arm(chest, sign, forward)
        for parent, limb in ((PELVIS, leg), (CHEST, arm)):
            for joint, path in limb.items():
                parents.append(parent)
                parent = len(paths)
                paths[f"{side}_{joint}"] = path
    positions = np.stack(list(paths.values()), axis=1)
    times = PERIOD * PHASE
    return Motion(NAME, "formulas", tuple(paths), tuple(parents), positions, times, "z", loop=True)


def _path(x: np.ndarray | float, y: np.ndarray | float, z: np.ndarray | float) -> np.ndarray:
    """[FRAMES, 3], from coordinates that are constant or have a value for each frame."""
    return np.stack([np.broadcast_to(values, FRAMES) for values in (x, y, z)], axis=1)


def _leg(pelvis: np.ndarray, sign: int, forward: np.ndarray, lag: float) -> dict[str, np.ndarray]:
    """The paths of a leg's joints. `sign` is 1 on the left, and `lag` is a share of the cycle."""
    steps, phase = np.divmod(PHASE + lag, 1)
    swing = np.clip((phase - STANCE) / (1 - STANCE), 0, 1)
    ahead = STRIDE * (steps - lag + 0.47 * STANCE + (1 - np.cos(np.pi * swing)) / 2)
    ankle = _path(ahead, 0.1 * sign, ANKLE_HEIGHT + 0.1 * np.sin(np.pi * swing**0.75) ** 2)
    hip = pelvis + 0.1 * sign * unit(_path(0.1 * sign * forward, 1, 0))
    toe = ankle + np.array([0.13, 0, -0.06])
    return {"hip": hip, "knee": _knee(hip, ankle), "ankle": ankle, "toe": toe}


def _arm(chest: np.ndarray, sign: int, forward: np.ndarray) -> dict[str, np.ndarray]:
    """The paths of an arm's joints, which swings against the leg of its side."""
    shoulder = chest + 0.18 * sign * unit(_path(-0.06 * sign * forward, 1, 0))
    upper = -0.05 - 0.3 * forward  # radians forwards from hanging
    lower = 0.35 - 0.45 * forward
    elbow = shoulder + UPPER_ARM * unit(_path(np.sin(upper), 0.15 * sign, -np.cos(upper)))
    wrist = elbow + FOREARM * _path(np.sin(lower), 0, -np.cos(lower))
    return {"shoulder": shoulder, "elbow": elbow, "wrist": wrist}


def _knee(hip: np.ndarray, ankle: np.ndarray) -> np.ndarray:
    """Where thigh and shin meet, bent forwards."""
    half = np.linalg.norm(ankle - hip, axis=1, keepdims=True) / 2
    bend = np.sqrt(np.maximum(THIGH * SHIN - half**2, 0))
    return (hip + ankle) / 2 + bend * unit(np.cross(ankle - hip, (0, 1, 0)))
