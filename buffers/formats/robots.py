"""The files that robot clips are kept in. Each reader finds the parts for `robot_clip`."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import scipy  # which loads `interpolate` only once it is used
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError

from ..demos.values import Arrays
from ..motion.clip import frames_of, without_sign_flips
from ..motion.names import spelling
from ..motion.robot import Layout, Links, RobotClip
from ..motion.skeleton import check_finite, check_size, check_timing, is_loop, unit_quaternions
from .mapping import JointMapping
from .rates import Clock, clock_of

XYZW_TO_WXYZ = [3, 0, 1, 2]
PYBULLET_LEGS = np.array([[1, -1], [1, 1], [-1, -1], [-1, 1]])  # ahead and left: FR, FL, RR, RL
DOG_FORMATS = {61: "AMP_for_hardware", 19: "motion_imitation"}  # by the values in a frame
DOG_ANGLES = slice(7, 19)
DOG_TOES = slice(19, 31)
LOOP_GAP = 0.1  # radians, by which a joint may differ between the ends of a loop

# The keys of named arrays. That of the angles tells whose format it is.
ANGLE_KEYS = {
    "dof_pos": "GMR",
    "joint_pos": "mjlab npz",
    "dof_positions": "Isaac Lab npz",
    "dof": "ASAP",
}
ROOT_POSITION_KEYS = ("root_pos", "root_trans_offset", "root_trans", "root_pos_w", "base_pos_w")
XYZW_KEYS = ("root_rot",)
WXYZ_KEYS = ("root_quat", "root_quat_w", "base_quat_w")
LINK_KEYS = {"body_pos_w": "body_quat_w", "body_positions": "body_rotations"}  # these are wxyz
JOINT_NAME_KEYS = ("dof_names", "joint_names")


def robot_clip(
    name: str,
    format: str,
    parts: Mapping[str, np.ndarray],
    clock: Clock,
    layout: Layout,
    loop: bool = False,
    qvel: np.ndarray | None = None,
) -> RobotClip:
    """The clip that any container's parts make: checked, and with evenly spaced frames.

    Args:
        parts: by their names in the file, arrays [frames, values] that side by side are the root's
            position in metres, its quaternion as wxyz, and the joints' angles in radians.
        layout: what the file says about those columns.
        qvel: [frames, nv], if the file has it.
    """
    lengths = {key: len(values) for key, values in parts.items()}
    if layout.links is not None:
        lengths["the links"] = len(layout.links.positions)
    if qvel is not None:
        lengths["qvel"] = len(qvel)
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{key} has {size}" for key, size in lengths.items())
        raise InputError(f"{name} has arrays of unequal length: {sizes} frames. Export it again.")
    qpos = np.hstack(list(parts.values()))
    if qpos.shape[1] < 7:
        raise InputError(f"{name} has {qpos.shape[1]} values a frame: too few for a free root.")
    check_size(name, *qpos.shape)
    check_timing(name, len(qpos), float(clock.times(len(qpos))[-1]))
    # Of named joints, only those that the robot has are checked, once it is known.
    checked = qpos
    if layout.joint_names:
        checked = qpos[:, :7]
    columns = [f"qpos column {column}" for column in range(7, qpos.shape[1])]
    check_finite(name, checked, ["the root"] * 7 + columns)
    unit_quaternions(name, qpos[:, 3:7], "the root")
    clip = RobotClip(name, qpos, qvel, clock.fps, loop, format, notes=clock.notes, layout=layout)
    if clock.uneven_times is None:
        return clip
    return _resampled(clip, clock.uneven_times)


def _resampled(clip: RobotClip, times: np.ndarray) -> RobotClip:
    """The clip whose frames are at `times` [frames], interpolated to its even rate."""
    even_times = np.linspace(0, times[-1], round(times[-1] * clip.fps) + 1)
    check_size(clip.name, len(even_times), clip.qpos.shape[1])

    def resample(values: np.ndarray) -> np.ndarray:
        spline = scipy.interpolate.make_interp_spline(times, values, k=1, check_finite=False)
        return spline(even_times)

    qpos = clip.qpos.copy()
    qpos[:, 3:7] = without_sign_flips(qpos[:, 3:7])
    links = clip.layout.links
    if links is not None:
        rotations = resample(without_sign_flips(links.rotations))
        links = Links(resample(links.positions), rotations, links.names)
    layout = dataclasses.replace(clip.layout, links=links)
    return dataclasses.replace(clip, qpos=resample(qpos), qvel=None, layout=layout)


def unit_error(quats: np.ndarray) -> float:
    """How far rows [frames, 4] are from unit length, at most. Other shapes are infinitely far."""
    if quats.shape[1] != 4:
        return np.inf
    return float(np.abs(np.linalg.norm(quats, axis=1) - 1).max())


def _first_key(content: Arrays, keys: Sequence[str]) -> str | None:
    return next((key for key in keys if key in content and content[key] is not None), None)


def _names(content: Arrays, keys: Sequence[str]) -> tuple[str, ...]:
    key = _first_key(content, keys)
    if key is None:
        return ()
    names = np.ravel(content[key]).tolist()
    names = [one.decode() if isinstance(one, bytes) else str(one) for one in names]
    if len(names) == 1:  # as in an ONNX file's metadata
        names = names[0].split(",")
    return tuple(names)


def _joint_names(content: Arrays, mapping: JointMapping) -> tuple[str, ...]:
    if mapping.legacy:
        return ()
    return _names(content, JOINT_NAME_KEYS)


def _array(content: Arrays, key: str, name: str, width: int = 0) -> np.ndarray:
    """[frames, values], of that `width` if it is not 0."""
    values = np.asarray(content[key], float)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim != 2 or not values.size or width not in (0, values.shape[1]):
        wanted = f"[frames, {width or 'values'}]"
        raise InputError(f"{name}: {key} has the shape {values.shape}. It must be {wanted}.")
    return values


def _links(content: Arrays, name: str) -> Links | None:
    """The poses of the robot's links, without MuJoCo's world body, if the file has them."""
    position_key = _first_key(content, list(LINK_KEYS))
    if position_key is None or LINK_KEYS[position_key] not in content:
        return None
    arrays = []
    for key, width in ((position_key, 3), (LINK_KEYS[position_key], 4)):
        values = np.asarray(content[key], float)
        if values.ndim != 3 or values.shape[2] != width or not values.size:
            wanted = f"[frames, bodies, {width}]"
            raise InputError(f"{name}: {key} has the shape {values.shape}. It must be {wanted}.")
        check_finite(name, values.reshape(len(values), -1), [key] * values[0].size)
        arrays.append(values)
    positions, rotations = arrays
    if positions.shape[:2] != rotations.shape[:2]:
        raise InputError(
            f"{name} has arrays of unequal length: {position_key} is {positions.shape} and "
            f"{LINK_KEYS[position_key]} {rotations.shape}. Export it again."
        )
    names = _names(content, ["body_names"])
    if len(names) != positions.shape[1]:  # such as the names of the tracked links alone
        names = ()
    first_is_world = not positions[:, 0].any()
    if names:
        first_is_world = spelling(names[0]) == "world"
    if first_is_world and positions.shape[1] > 1:
        return Links(positions[:, 1:], rotations[:, 1:], names[1:])
    return Links(positions, rotations, names)


def _root_parts(content: Arrays, name: str, links: Links | None) -> dict[str, np.ndarray]:
    """The root's position and its quaternion as wxyz, or nothing if the file has neither."""
    position_key = _first_key(content, ROOT_POSITION_KEYS)
    rotation_key = _first_key(content, (*XYZW_KEYS, *WXYZ_KEYS, "pose_aa"))
    if position_key is None or rotation_key is None:
        if links is None:
            return {}
        return {"the root": np.hstack([links.positions[:, 0], links.rotations[:, 0]])}
    if rotation_key == "pose_aa":  # a rotation vector for each link, the root's first
        vectors = np.asarray(content[rotation_key], float)
        vectors = vectors.reshape(len(vectors), -1)[:, :3]
        quats = Rotation.from_rotvec(vectors).as_quat(scalar_first=True)
    else:
        quats = _array(content, rotation_key, name, 4)
    if rotation_key in XYZW_KEYS:
        quats = quats[:, XYZW_TO_WXYZ]
    return {position_key: _array(content, position_key, name, 3), rotation_key: quats}


def has_named_arrays(content: Arrays) -> bool:
    """Whether the keys are those of joint angles and of a root."""
    has_root = any(key in content for key in (*ROOT_POSITION_KEYS, *LINK_KEYS, *JOINT_NAME_KEYS))
    return "dof_pos" in content or (has_root and any(key in content for key in ANGLE_KEYS))


def read_named_arrays(content: Arrays, name: str, mapping: JointMapping) -> RobotClip:
    """The clips of GMR, mjlab, BeyondMimic, Holosoma, Isaac Lab, ASAP and PBHC."""
    angle_key = next(key for key in ANGLE_KEYS if key in content)
    angles = _array(content, angle_key, name)
    format = ANGLE_KEYS[angle_key]
    joint_names = _joint_names(content, mapping)
    links = _links(content, name)
    holds_root = angles.shape[1] != len(joint_names) and unit_error(angles[:, 3:7]) < 1e-3
    if holds_root:  # all of MuJoCo's qpos
        format = "Holosoma npz"
        root = {}
    else:
        root = _root_parts(content, name, links)
    if not (root or holds_root):
        raise InputError(
            f"{name} has {angle_key}, but no pose of the root. Export it with root_pos and "
            "root_rot (xyzw), or with body_pos_w and body_quat_w (wxyz)."
        )
    clock = clock_of(content, len(angles), name, mapping)
    layout = Layout(joint_names, links, root_is_a_link="the root" in root)
    return robot_clip(name, format, root | {angle_key: angles}, clock, layout)


def read_state_clips(content: Arrays, name: str, mapping: JointMapping) -> list[RobotClip]:
    """MuJoCo's `qpos`, and perhaps `qvel`. LocoMuJoCo's `split_points` part several clips."""
    qpos = _array(content, "qpos", name)
    qvel = None
    if content.get("qvel") is not None:
        qvel = frames_of(content, "qvel", name, ["the root"] * 6)
    clock = clock_of(content, len(qpos), name, mapping)
    layout = Layout(_joint_names(content, mapping), is_qpos=True, quaternion_is_named=True)
    loop = is_loop(content, "loop", name)
    points = []
    if not mapping.legacy:
        points = np.ravel(content.get("split_points", [])).tolist()
    bounds = sorted({0, len(qpos)} | {int(point) for point in points if 0 < point < len(qpos)})
    if len(bounds) == 2 or clock.uneven_times is not None:
        return [robot_clip(name, "state clip", {"qpos": qpos}, clock, layout, loop, qvel)]
    clips = []
    for number, (start, end) in enumerate(itertools.pairwise(bounds), 1):
        parts = {"qpos": qpos[start:end]}
        own_qvel = None
        if qvel is not None:
            own_qvel = qvel[start:end]
        own_name = f"{name}/{number}"
        clips.append(robot_clip(own_name, "state clip", parts, clock, layout, loop, own_qvel))
    return clips


def read_mimickit(content: Arrays, name: str, mapping: JointMapping) -> RobotClip:
    """A frame is the root's position, its rotation vector, and the joints' values."""
    rows = frames_of(content, "frames", name, ["the root"] * 6)
    if rows.shape[1] < 7:
        raise InputError(
            f"{name} has {rows.shape[1]} values a frame: too few for a root and joints."
        )
    quats = Rotation.from_rotvec(rows[:, 3:6]).as_quat(scalar_first=True)
    parts = {"frames": np.hstack([rows[:, :3], quats, rows[:, 6:]])}
    clock = clock_of(content, len(rows), name, mapping)
    layout = Layout(_joint_names(content, mapping), rotation_vectors=not mapping.legacy)
    return robot_clip(name, "MimicKit", parts, clock, layout, is_loop(content, "loop_mode", name))


def read_dog(content: Arrays, name: str, mapping: JointMapping) -> RobotClip:
    """The quadruped clips of AMP_for_hardware and of motion_imitation.

    A frame is the root's position, its quaternion (xyzw) and 12 angles. AMP_for_hardware then has
    the toes' positions, which tell its legs apart.
    """
    rows = frames_of(content, "Frames", name, ["the root"] * 7)
    width = rows.shape[1]
    if width not in DOG_FORMATS:
        known = " and ".join(f"{format} has {count}" for count, format in DOG_FORMATS.items())
        raise InputError(f"{name} has {width} values a frame, but {known}.")
    legs = PYBULLET_LEGS
    if width > DOG_TOES.start:
        toes = np.median(rows[:, DOG_TOES], axis=0).reshape(-1, 3)[:, :2]
        if len(np.unique(np.sign(toes), axis=0)) == 4:
            legs = toes
    angles = rows[:, DOG_ANGLES]
    parts = {"Frames": np.hstack([rows[:, :3], rows[:, 3:7][:, XYZW_TO_WXYZ], angles])}
    # These files all say Wrap, also where the last pose is far from the first.
    closes = np.abs(angles[-1] - angles[0]).max() < LOOP_GAP
    loop = is_loop(content, "LoopMode", name) and bool(closes)
    clock = clock_of(content, len(rows), name, mapping)
    layout = Layout(_joint_names(content, mapping), legs=legs)
    return robot_clip(name, DOG_FORMATS[width], parts, clock, layout, loop)
