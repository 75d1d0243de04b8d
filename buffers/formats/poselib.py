"""The clips of poselib, which bring their own skeleton."""

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError

from ..demos.values import Arrays
from ..motion.bones import bones_of
from ..motion.skeleton import Motion, check_finite, check_size, unit_quaternions, world_positions
from .mapping import JointMapping
from .rates import clock_of
from .smpl import mostly_z_up


def read_poselib(content: Arrays, name: str, mapping: JointMapping) -> Motion:
    """A SkeletonMotion, as ASE and IsaacGymEnvs save it. Its quaternions are xyzw."""
    if np.ndim(content["rotation"]["arr"]) < 3:
        raise InputError(f"{name} is one pose of poselib's, such as a T-pose, and no motion.")
    tree = content["skeleton_tree"]
    joints = tuple(map(str, tree["node_names"]))
    parents = tuple(map(int, tree["parent_indices"]["arr"]))
    rest_offsets = np.array(tree["local_translation"]["arr"], float)
    quats = np.array(content["rotation"]["arr"], float)
    travel = np.array(content["root_translation"]["arr"], float)
    frames = len(travel)
    parents_first = all(-1 <= parent < index for index, parent in enumerate(parents))
    if not parents_first or quats.shape != (frames, len(joints), 4) or len(parents) != len(joints):
        raise ValueError("its rotations do not fit its skeleton")
    check_size(name, frames, len(joints))
    check_finite(name, quats.reshape(frames, -1), np.repeat(joints, 4).tolist())

    rotations = [
        Rotation.from_quat(unit_quaternions(name, quats[:, index], joint))
        for index, joint in enumerate(joints)
    ]
    if not content["is_local"]:
        rotations = _relative_to_parents(rotations, parents)
    offsets = [travel, *rest_offsets[1:]]
    positions = world_positions(parents, offsets, rotations, frames)
    bones = bones_of(joints, parents, offsets, rotations)
    clock = clock_of(content, frames, name, mapping)
    times = clock.times(frames)
    notes = clock.notes_on(name)
    motion = Motion(name, "poselib", joints, parents, positions, times, notes=notes, bones=bones)
    return mostly_z_up(motion)


def _relative_to_parents(in_world: list[Rotation], parents: tuple[int, ...]) -> list[Rotation]:
    local = list(in_world)
    for index, parent in enumerate(parents):
        if parent >= 0:
            local[index] = in_world[parent].inv() * in_world[index]
    return local
