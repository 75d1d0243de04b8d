"""How a body stands, and on which links."""

import mujoco
import numpy as np
import torch

from magail.base.errors import InputError

from .couplings import Coupling, follow, joint_name
from .file import BodyFile
from .kinematics import SLIDE
from .rig import Rig

STANCES = ("stand", "home")  # keyframes that are taken for the standing pose
# In heights of the root. A link that reaches below FOOT_HEIGHT when standing is a foot, or else a
# shin: one that hangs from above ANKLE_HEIGHT, does not reach SOLE_HEIGHT and has a foot under it.
FOOT_HEIGHT = 0.05
ANKLE_HEIGHT = 0.2
SOLE_HEIGHT = 0.01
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
