"""Motion on SMPL's skeleton, as AMASS, AIST++ and GVHMR save it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError

from ..demos.values import Arrays
from ..motion.bones import bones_of
from ..motion.skeleton import (
    Motion,
    check_finite,
    check_size,
    frame_rate,
    world_positions,
)
from .mapping import JointMapping
from .rates import clock_of

# The joints that SMPL, SMPL-H and SMPL-X share, in their order: each one's parent, and its offset
# in metres on an average adult, with x to the left, y up and z forwards. Retargeting takes only
# directions and the legs' length from a skeleton, so no body model is needed.
SKELETON = {
    "pelvis": (-1, 0, -0.22, 0.03),
    "left_hip": (0, 0.07, -0.09, -0.005),
    "right_hip": (0, -0.07, -0.09, -0.005),
    "spine1": (0, 0, 0.11, -0.025),
    "left_knee": (1, 0.035, -0.38, -0.005),
    "right_knee": (2, -0.035, -0.38, -0.005),
    "spine2": (3, 0, 0.135, 0),
    "left_ankle": (4, -0.015, -0.4, -0.045),
    "right_ankle": (5, 0.015, -0.4, -0.045),
    "spine3": (6, 0, 0.055, 0.025),
    "left_foot": (7, 0.025, -0.055, 0.12),
    "right_foot": (8, -0.025, -0.055, 0.12),
    "neck": (9, 0, 0.215, -0.04),
    "left_collar": (9, 0.08, 0.12, -0.035),
    "right_collar": (9, -0.08, 0.12, -0.035),
    "head": (12, 0, 0.065, 0.05),
    "left_shoulder": (13, 0.09, 0.03, -0.01),
    "right_shoulder": (14, -0.09, 0.03, -0.01),
    "left_elbow": (16, 0.26, -0.015, -0.03),
    "right_elbow": (17, -0.26, -0.015, -0.03),
    "left_wrist": (18, 0.25, 0.01, 0),
    "right_wrist": (19, -0.25, 0.01, 0),
}
MODELS = {66: "SMPL", 72: "SMPL", 156: "SMPL-H", 165: "SMPL-X"}  # by the values in a frame
# The keys whose arrays, side by side, are the joints' rotation vectors.
POSES = (("poses",), ("smpl_poses",), ("root_orient", "pose_body"), ("global_orient", "body_pose"))
POSE_KEYS = {keys[-1] for keys in POSES}
TRAVEL_KEYS = ("trans", "smpl_trans", "transl")
AMASS_KEYS = ("mocap_framerate", "mocap_frame_rate")
GVHMR_WORLD = "smpl_params_global"
GVHMR_CAMERA = "smpl_params_incam"
AIST_FPS = 60.0  # of the whole dataset
GVHMR_FPS = 30.0  # at which it writes its copy of the video, and which its network takes
FASTEST_TRAVEL = 15.0  # m/s, more than a sprinter's
FARTHEST_START = 20.0  # metres from the origin, beyond which sliding feet tell of another unit
FLOOR_MARGIN = 0.15  # metres between the lowest joint and a floor at 0


def read_smpl(content: Arrays, name: str, mapping: JointMapping) -> Motion:
    """AMASS's and AIST++'s clips, and other files of SMPL's rotation vectors."""
    if "smpl_scaling" in content:
        motion = _smpl_motion(content, name, mapping, AIST_FPS)
        return dataclasses.replace(motion, format="AIST++", up="y")
    motion = _smpl_motion(content, name, mapping)
    if any(key in content for key in AMASS_KEYS):
        return mostly_z_up(motion)
    return motion


def read_gvhmr(content: Arrays, name: str, mapping: JointMapping) -> Motion:
    """The motion in the world that GVHMR recovers from a video."""
    if GVHMR_WORLD not in content:
        raise InputError(
            f"{name} has only {GVHMR_CAMERA}, which is in the camera's frame and has no floor. "
            f"Save it with {GVHMR_WORLD}, as GVHMR's demo does."
        )
    motion = _smpl_motion({**content, **content[GVHMR_WORLD]}, name, mapping, GVHMR_FPS)
    notes = motion.notes
    if not mapping.fps and np.isclose(motion.fps, GVHMR_FPS):
        notes += (
            f"{name}: plays at GVHMR's {GVHMR_FPS:g} frames a second. If the video had another "
            "rate, pass that as --clip-fps.",
        )
    return dataclasses.replace(motion, format="GVHMR", up="y", notes=notes)


def _smpl_motion(
    content: Arrays, name: str, mapping: JointMapping, format_fps: float = 0.0
) -> Motion:
    keys, travel_key = _pose_and_travel_keys(content, name)
    parts = [np.asarray(content[key], float) for key in keys]
    poses = np.hstack([part.reshape(len(part), int(np.prod(part.shape[1:]))) for part in parts])
    travel = np.asarray(content[travel_key], float)
    if poses.shape[1] not in MODELS or travel.shape != (len(poses), 3):
        raise InputError(
            f"{name} has {poses.shape} for {keys[-1]} and {travel.shape} for {travel_key}. SMPL "
            "motion has 72, 156 or 165 values a frame, as rotation vectors, and 3 of travel."
        )
    model = MODELS[poses.shape[1]]
    frames = len(poses)
    joints = tuple(SKELETON)
    check_size(name, frames, len(joints))
    poses = poses[:, : 3 * len(joints)]
    check_finite(name, poses, np.repeat(joints, 3).tolist())
    scale = frame_rate(content.get("smpl_scaling", 1), name, "a smpl_scaling")

    parents = tuple(int(row[0]) for row in SKELETON.values())
    offsets = [np.array(row[1:], float) for row in SKELETON.values()]
    offsets[0] = offsets[0] + travel / scale
    rotations = [Rotation.from_rotvec(one) for one in np.hsplit(poses.copy(), len(joints))]
    positions = world_positions(parents, offsets, rotations, frames)

    clock = clock_of(content, frames, name, mapping, format_fps)
    notes = clock.notes_on(name)
    times = clock.times(frames)
    bones = bones_of(joints, parents, offsets, rotations)
    motion = Motion(name, model, joints, parents, positions, times, notes=notes, bones=bones)
    if not mapping.legacy:
        _check_metres(motion, travel_key)
    return motion


def _pose_and_travel_keys(content: Arrays, name: str) -> tuple[Sequence[str], str]:
    lacks = f"{name} seems to be SMPL motion, but lacks the root's"
    pose_keys = next((keys for keys in POSES if all(key in content for key in keys)), None)
    if pose_keys is None:
        raise InputError(f"{lacks} orientation (root_orient). Export it with that.")
    travel_key = next((key for key in TRAVEL_KEYS if key in content), None)
    if travel_key is None:
        raise InputError(f"{lacks} travel (trans). Export it with that.")
    return pose_keys, travel_key


def _check_metres(motion: Motion, travel_key: str) -> None:
    """The skeleton is in metres, so travel in another unit would drag it over the floor."""
    root = motion.positions[:, :1]
    feet = motion.positions[:, [motion.joints.index(f"{side}_foot") for side in ("left", "right")]]

    def speeds(path: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.diff(path, axis=0), axis=-1) / np.diff(motion.times)[:, None]

    def sliding(scale: float) -> float:
        """The usual speed of the slower foot, if the root's travel is scaled so."""
        return float(np.median(speeds(feet - root + scale * root).min(axis=1)))

    speed = np.quantile(speeds(root), 0.8)
    distance = np.linalg.norm(root, axis=-1).min()
    if speed > FASTEST_TRAVEL:
        found = f"travels at {speed:.0f} m/s"
    elif distance > FARTHEST_START and sliding(1) > max(0.3, 3 * sliding(0.01)):
        found = f"slides about {distance:.0f} m from the origin"
    else:
        return
    raise InputError(
        f"{motion.name} {found}, so its {travel_key} is not in metres, or its frame rate is not "
        f"{motion.fps:g}. Divide {travel_key} by 100 if it is in centimetres, or by 1,000 if it is "
        "in millimetres."
    )


def mostly_z_up(motion: Motion) -> Motion:
    """For formats that have z up, but that some converters write with y up.

    Where y may be up, the axis is left open, so that retargeting tells it from the motion.
    """
    _, along_y, along_z = np.ptp(motion.positions, axis=1).mean(axis=0)
    lowest = np.median(motion.positions.min(axis=1), axis=0)
    _, floor_at_y, floor_at_z = np.abs(lowest) < FLOOR_MARGIN
    lies_down = floor_at_z and not floor_at_y
    if along_y > along_z and not lies_down:
        return motion
    return dataclasses.replace(motion, up="z")
