"""Forward kinematics of a BVH file by plain matrices, which shares nothing with the package."""

from pathlib import Path
from typing import NamedTuple

import numpy as np


class Played(NamedTuple):
    hierarchy: list  # each joint's name, parent and channels
    offsets: np.ndarray  # [joints, 3]
    frame_time: float
    values: np.ndarray  # [frames, channels]
    matrices: dict  # by name, [frames, 4, 4] in the world

    def at(self, name):
        return self.matrices[name][:, :3, 3]


def play(path):
    head, _, tail = Path(path).read_text("utf-8").partition("MOTION")
    _, _, _, _, frame_time, *numbers = tail.split()
    words = iter(head.split())
    hierarchy, offsets, stack = [], [], [None]
    for word in words:
        if word in ("ROOT", "JOINT", "End"):
            name = next(words) if word != "End" else f"{stack[-1]} end"
            hierarchy.append((name, stack[-1], []))
            stack.append(name)
        elif word == "OFFSET":
            offsets.append([float(next(words)) for _ in range(3)])
        elif word == "CHANNELS":
            hierarchy[-1][2].extend(next(words) for _ in range(int(next(words))))
        elif word == "}":
            stack.pop()
    width = sum(len(channels) for _, _, channels in hierarchy)
    values = np.array(numbers, float).reshape(-1, width)
    columns = iter(values.T)
    identity = np.tile(np.eye(4), (len(values), 1, 1))
    matrices = {None: identity}
    for (name, parent, channels), offset in zip(hierarchy, offsets, strict=True):
        shift, turn = identity.copy(), identity
        shift[:, :3, 3] = offset
        for channel in channels:
            axis, column = "XYZ".index(channel[0]), next(columns)
            if channel.endswith("position"):
                shift[:, axis, 3] = column
            elif channel.endswith("rotation"):
                i, j, about = (axis + 1) % 3, (axis + 2) % 3, identity.copy()
                about[:, i, i] = about[:, j, j] = np.cos(np.radians(column))
                about[:, j, i] = np.sin(np.radians(column))
                about[:, i, j] = -about[:, j, i]
                turn = turn @ about
        matrices[name] = matrices[parent] @ shift @ turn
    del matrices[None]
    return Played(hierarchy, np.array(offsets), float(frame_time), values, matrices)
