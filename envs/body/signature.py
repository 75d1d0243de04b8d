"""What a policy takes for granted of its robot, so that a model can refuse another robot.

Masses, contacts and the time step may differ, as they do between two models of one robot.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from magail.base.errors import InputError

from .robot import Robot

OTHER_POSE = 0.1  # radians
OTHER_GAIN = 2.0  # a factor, either way
NUMBERS = ("default angle", "stiffness", "action scale")


def signature_of(robot: Robot) -> dict[str, Any]:
    """As a model stores it."""
    return {
        "name": robot.name,
        "joints": list(robot.joint_names),
        "default angle": robot.default.tolist(),
        "stiffness": robot.stiffness.tolist(),
        "action scale": robot.scale.tolist(),
    }


def check_signature(robot: Robot, saved: Mapping[str, Any], model_name: str) -> None:
    """Refuse a robot on which the actions of the `saved` model would mean something else."""
    trained = saved.get("signature")
    difference = _difference(signature_of(robot), trained) if trained else ""
    if difference:
        raise InputError(
            f"{model_name} is for the robot of {saved['signature']['name']}, and {robot.name} is "
            f"another: {difference}. Pass that robot as --body. If this is the same one, pass a "
            "body config that gives it the same gains and pose, as that of `magail data` does."
        )


def _difference(own: Mapping[str, Any], trained: Mapping[str, Any]) -> str:
    """The first that matters, in words, or nothing."""
    joints = own["joints"]
    if len(joints) != len(trained["joints"]):
        return f"it drives {len(joints)} joints, and not {len(trained['joints'])}"
    renamed = _other_joint(joints, trained["joints"])
    if renamed:
        return renamed
    for key in NUMBERS:
        if key == "default angle":
            excess = np.abs(np.subtract(own[key], trained[key])) / OTHER_POSE
        else:
            excess = np.abs(np.log(np.divide(own[key], trained[key]))) / np.log(OTHER_GAIN)
        worst = excess.argmax()
        if excess[worst] > 1:
            values = f"{own[key][worst]:.3g}, and not {trained[key][worst]:.3g}"
            return f"the {key} of its {joints[worst]} is {values}"
    return ""


def _other_joint(own: list[str], trained: list[str]) -> str:
    """A few joints may have been renamed. None may have moved to another's place."""
    differing = [pair for pair in zip(own, trained, strict=True) if pair[0] != pair[1]]
    has_moved = any(joint in trained for joint, _ in differing)
    if has_moved or len(differing) > len(own) / 2:
        return "it has the joint {} in the place of {}".format(*differing[0])
    return ""
