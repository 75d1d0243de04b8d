"""Motion files written from formulas, by code that shares nothing with the readers."""

import io
import pickle

import numpy as np
from scipy.spatial.transform import Rotation

MIXAMO = ("{}UpLeg", "{}Leg", "{}Foot", "{}Shoulder", "{}Arm", "{}ForeArm", "{}Hand")


def stroll(fps=30, seconds=2.0):
    """Root positions (y up, facing z, cm) and each joint's degrees about x, as smooth formulas."""
    t = np.arange(round(seconds * fps) + 1) / fps
    root = np.stack([0 * t, 90 + np.cos(4 * np.pi * t), 100 * t], axis=1)
    angles = []
    for lag in (0, np.pi):
        wave = 2 * np.pi * t + lag
        angles += [
            -18 * np.sin(wave) - 8,
            22 + 18 * np.cos(wave),
            0 * t,
            0 * t,
            20 * np.sin(wave),
            -25 + 0 * t,
            0 * t,
        ]
    return root, np.stack(angles, axis=1)


def bvh(
    fps=30,
    seconds=2.0,
    names=MIXAMO,
    sides=("Left", "Right"),
    order="ZXY",
    unit=1.0,
    z_up=False,
    t_pose=0,
    six=False,
):
    root, angles = stroll(fps, seconds)
    turn = Rotation.from_euler("x", 90 * z_up, degrees=True)
    rotations = " ".join(f"{axis}rotation" for axis in order)
    own_offsets = []

    def text(values):
        return " ".join(f"{value:.7g}" for value in values)

    def chain(parts, tip):
        if not parts:
            return f"End Site\n{{\nOFFSET {text(turn.apply(tip) * unit)}\n}}\n"
        (name, offset), *rest = parts
        own_offsets.append(turn.apply(offset) * unit)
        channels = f"6 Xposition Yposition Zposition {rotations}" if six else f"3 {rotations}"
        return (
            f"JOINT {name}\n{{\nOFFSET {text(own_offsets[-1])}\nCHANNELS "
            f"{channels}\n{chain(rest, tip)}}}\n"
        )

    limbs = ""
    for side, x in zip(sides, (1, -1), strict=True):
        offsets = [
            (9 * x, 0, 0),
            (0, -42, 0),
            (0, -42, 0),
            (3 * x, 48, 0),
            (15 * x, 0, 0),
            (5 * x, -28, 0),
            (0, -26, 0),
        ]
        parts = [(name.format(side), offset) for name, offset in zip(names, offsets, strict=True)]
        limbs += chain(parts[:3], (0, -6, 14)) + chain(parts[3:], (0, -8, 0))
    local = np.zeros((len(root), 14, 3))
    local[..., 0] = angles
    spread = np.zeros((t_pose, 14, 3))
    spread[:, [4, 11], 2] = (85, -85)
    root, local = (
        np.concatenate([root[:1].repeat(t_pose, 0), root]),
        np.concatenate([spread, local]),
    )
    eulers = (
        turn * Rotation.from_rotvec(local.reshape(-1, 3), degrees=True) * turn.inv()
    ).as_euler(order, degrees=True)
    rows = []
    for place, joints in zip(turn.apply(root) * unit, eulers.reshape(-1, 14, 3), strict=True):
        rows.append(
            text([*place, 0, 0, 0, *(np.hstack([own_offsets, joints]) if six else joints).ravel()])
        )
    head = (
        f"HIERARCHY\nROOT Hips\n{{\nOFFSET 7 7 7\nCHANNELS 6 Xposition Yposition Zposition "
        f"{rotations}\n"
    )
    return (
        f"{head}{limbs}}}\nMOTION\nFrames: {len(rows)}\nFrame Time: {1 / fps:.7f}\n"
        + "\n".join(rows)
        + "\n"
    )


ASF = """:version 1.10
:units
  angle deg
:root
  order TX TY TZ RX RY RZ
  axis XYZ
  position 0 0 0
  orientation 0 0 0
:bonedata
  begin
    name upper
    direction 0 -1 0
    length 2
    axis 0 90 0 XYZ
    dof rx rz
    limits (-160 20)
           (-60 70)
  end
  begin
    name lower
    direction 0 -1 0
    length 1
    axis 0 0 0 XYZ
  end
:hierarchy
  begin
    root upper
    upper lower
  end
"""
AMC_WITHOUT_RATE = (
    ":FULLY-SPECIFIED\n:DEGREES\n"
    "1\nroot 1 2 3 0 0 0\nupper 90 0\n"
    "2\nroot 1 2 3 90 90 0\nupper 0 0\n"
)
AMC = ":SAMPLES-PER-SECOND 120\n" + AMC_WITHOUT_RATE


class JoblibPickler(pickle._Pickler):
    """Writes joblib's layout: for each array a description, padding, and the raw bytes."""

    def save(self, value, save_persistent_id=True):
        if not isinstance(value, np.ndarray):
            return super().save(value, save_persistent_id)
        self.write(
            b"cjoblib.numpy_pickle\nNumpyArrayWrapper\n" + pickle.EMPTY_TUPLE + pickle.NEWOBJ
        )
        layout = {"shape": value.shape, "order": "C", "dtype": value.dtype}
        super().save(layout | {"subclass": np.ndarray, "numpy_array_alignment_bytes": 16})
        self.write(pickle.BUILD + b"\x02\xff\xff" + value.tobytes())


def joblib_bytes(content):
    stream = io.BytesIO()
    JoblibPickler(stream, protocol=3).dump(content)
    return stream.getvalue()
