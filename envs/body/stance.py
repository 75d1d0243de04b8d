"""How a body stands, and on which links."""

import mujoco
import numpy as np
import torch

from magail.base.errors import InputError

from .anatomy import Anatomy, anatomy_of, upright
from .couplings import Coupling, follow, joint_name
from .file import BodyFile
from .kinematics import SLIDE
from .posture import Poser
from .rig import Rig

STANCES = ("stand", "home")  # keyframes that are taken for the standing pose
# In heights of the root. A link that reaches below FOOT_HEIGHT when standing is a foot, or else a
# shin: one that hangs from above ANKLE_HEIGHT, does not reach SOLE_HEIGHT and has a foot under it.
FOOT_HEIGHT = 0.05
ANKLE_HEIGHT = 0.2
SOLE_HEIGHT = 0.01
NOTED_ANGLE = 0.01  # radians, from which a chosen angle is worth a note
ROUNDING = 0.005  # by which a typed angle may pass its joint's range, as 1.571 does pi / 2


def keyframe(model: mujoco.MjModel) -> np.ndarray | None:
    """The `qpos` of the file's last keyframe that is named as one of `STANCES`, if it has one."""
    keys = [key for key in range(model.nkey) if model.key(key).name in STANCES]
    return model.key_qpos[keys[-1]].copy() if keys else None


def standing_pose(
    rig: Rig,
    original: mujoco.MjModel,
    joints: np.ndarray,
    couplings: list[Coupling],
    file: BodyFile,
) -> np.ndarray:
    """`qpos` on the floor: from the config's `pose`, else the file's keyframe, else its default.

    `original` is the file's own model, which has the keyframes, and `joints` are the driven ones.
    """
    model = rig.model
    if not np.isin(model.geom_bodyid, rig.bodies).any():
        raise InputError(
            f"{file.name} has no shape to stand on. Give its feet a <collision> in a URDF, whose "
            "<visual> shapes touch nothing, or a <geom> in an MJCF."
        )
    default = rig.upright if file.revision > 1 else model.qpos0
    qpos = keyframe(original)
    if qpos is None or len(qpos) != model.nq:
        qpos = default.copy()
    names = [joint_name(model, joint) for joint in joints]
    angles = file.configured("pose", np.full(len(joints), np.nan), names)
    given = ~np.isnan(angles)
    for joint, angle in zip(joints[given], angles[given], strict=True):
        if file.strict:
            _check_angle(model, joint, angle, file.name)
        qpos[model.jnt_qposadr[joint]] = angle
    qpos[:2] = 0
    return on_floor(rig, follow(model, couplings, qpos))


def robot_stance(
    rig: Rig, driven: list[int], couplings: list[Coupling], file: BodyFile
) -> tuple[np.ndarray, list[str]]:
    """A robot's `standing_pose` within its ranges, and notes on the angles that were chosen.

    `rig` has the file's own model. The limbs that neither a keyframe nor the config poses are posed
    to stand.
    """
    model = rig.model
    columns = model.jnt_qposadr[driven]
    names = [joint_name(model, joint) for joint in driven]
    stated = standing_pose(rig, model, np.array(driven), couplings, file)
    stance = follow(model, couplings, _within_ranges(model, stated, driven, file.strict))
    if file.by_structure:
        stance[3:7] = _own_orientation(model)
        stance = upright(_anatomy(rig, stance), stance)
    if file.by_structure and keyframe(model) is None:
        is_given = ~np.isnan(file.configured("pose", np.full(len(driven), np.nan), names))
        given = set(np.compress(is_given, driven).tolist())
        anatomy = _anatomy(rig, stance)
        poser = Poser(model, stance, driven, couplings)
        for arm, outwards in zip(anatomy.arms, (1, -1), strict=False):
            if given.isdisjoint(arm.joints):
                poser.lower_arm(arm, outwards)
        if all(given.isdisjoint(leg.joints) for leg in anatomy.legs):
            poser.bend_legs(anatomy)
        stance = poser.qpos

    moved = np.flatnonzero(np.abs(stance - stated)[columns] > NOTED_ANGLE)
    notes = []
    if len(moved):
        angles = ", ".join(f"{names[index]} {stance[columns[index]]:.2f}" for index in moved)
        notes.append(f"chose these angles to stand in, which a config's `pose` replaces: {angles}.")
    return on_floor(rig, stance), notes


def _own_orientation(model: mujoco.MjModel) -> np.ndarray:
    """The root's quaternion in the file's keyframe, or else in its default pose."""
    qpos = keyframe(model)
    return model.qpos0[3:7] if qpos is None else qpos[3:7]


def _anatomy(rig: Rig, qpos: np.ndarray) -> Anatomy:
    anatomy = anatomy_of(rig.model, qpos)
    if anatomy is None:
        heights, links = rig.heights(torch.from_numpy(qpos))
        lowest = int(links[heights.argmin()])
        raise InputError(
            f"{rig.name} has no legs that can be found: it rests on its link "
            f"{rig.model.body(lowest).name or lowest}, and no two like chains of joints reach down "
            "to the floor. Give it a keyframe named stand, or a `pose` in a body config, in which "
            "its legs are under it."
        )
    return anatomy


def _within_ranges(
    model: mujoco.MjModel, qpos: np.ndarray, joints: list[int], strict: bool
) -> np.ndarray:
    """A joint that cannot be at its default, as a dog's knee, stands in its range's middle."""
    columns = model.jnt_qposadr[joints]
    low, high = model.jnt_range[joints].T
    angles = qpos[columns]
    outside = (low < high) & ((angles < low) | (angles > high))
    inside = (low + high) / 2
    if strict:  # a keyframe's angle, or one that was only rounded, moves no more than is needed
        nearest = angles.clip(low, high)
        is_meant = (np.abs(angles - nearest) <= ROUNDING) | (keyframe(model) is not None)
        inside = np.where(is_meant, nearest, inside)
    qpos = qpos.copy()
    qpos[columns] = np.where(outside, inside, angles)
    return qpos


def on_floor(rig: Rig, qpos: np.ndarray) -> np.ndarray:
    """`qpos` [nq], raised or lowered until its lowest point is on the floor."""
    qpos = qpos.copy()
    qpos[2] -= float(rig.lowest(torch.from_numpy(qpos)))
    return qpos


def _check_angle(model: mujoco.MjModel, joint: int, angle: float, name: str) -> None:
    low, high = model.jnt_range[joint]
    slides = model.jnt_type[joint] == SLIDE
    if not model.jnt_limited[joint]:
        high = np.inf if slides else 2 * np.pi
        low = -high
    if low - ROUNDING <= angle <= high + ROUNDING:
        return
    unit = "metres" if slides else "radians"
    advice = f"Give it {unit} within that range."
    if not slides and abs(angle) > np.pi and low <= np.radians(angle) <= high:
        advice = f"If that is in degrees, write {np.radians(angle):.3f}."
    raise InputError(
        f"pose puts the joint {joint_name(model, joint)} of {name} at {angle:g}, outside its "
        f"range of {low:.4g} to {high:.4g} {unit}. {advice}"
    )


def check_above_floor(rig: Rig, stance: np.ndarray) -> None:
    """Refuse a body that stands on its knees or its belly, as its lower links have no shapes."""
    model = rig.model
    data = mujoco.MjData(model)
    data.qpos[:] = stance
    mujoco.mj_kinematics(model, data)
    for link in rig.bodies:
        is_limb = model.body_weldid[link] != rig.root
        is_bare = not model.body_geomnum[rig.below(model.body_weldid[link])].any()
        if is_limb and is_bare and model.body_mass[link] and data.xipos[link, 2] < -ROUNDING:
            raise InputError(
                f"{rig.name} stands with its link {model.body(link).name or link} under the floor, "
                "as that has no shape. Give it a <collision> in a URDF, whose <visual> shapes "
                "touch nothing, or a <geom> in an MJCF."
            )


def feet_of(rig: Rig, stance: np.ndarray, revision: int) -> list[int]:
    """The links that a body stands on in `stance` [nq], by the rules of its file's `revision`."""
    heights, bodies = rig.heights(torch.from_numpy(stance))
    shares = heights.numpy() / stance[2]
    positions = rig.pose(torch.from_numpy(stance)).position
    low = np.unique(bodies[shares < FOOT_HEIGHT]).tolist()

    def is_shin(link: int) -> bool:
        raised = shares[bodies == link].min() > SOLE_HEIGHT
        hangs = float(positions[link][2]) > ANKLE_HEIGHT * stance[2]
        return raised and hangs and any(other in low for other in rig.below(link)[1:])

    return [link for link in low if revision == 1 or not is_shin(link)]


def soles_of(rig: Rig, stance: np.ndarray, feet: list[int]) -> list[int]:
    """The feet that bear weight: not the small link between an ankle's two joints."""
    heights, bodies = rig.heights(torch.from_numpy(stance))
    reach = np.unique(bodies[heights.numpy() < SOLE_HEIGHT * stance[2]])
    return [foot for foot in feet if foot in reach or not set(rig.below(foot)[1:]) & set(feet)]
