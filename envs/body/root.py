"""A body whose root's frame is not the usual one: in the trunk, with x forward and z up.

Every task takes the root for the trunk, and its height for the robot's size. So a frame on the
floor, as with ROS's `base_footprint`, is moved up, and one that faces another way is turned. That
changes nothing else about the robot.
"""

import dataclasses
from dataclasses import dataclass
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from .file import BodyFile

# Of the height of the lowest joint on the trunk: an origin below this is not in the trunk.
LOWEST_ORIGIN = 0.7
LEAST_TURN = 0.1  # radians
FIXED_IN_A_BODY = ("body", "geom", "site", "camera", "light", "frame")
MARKER_SIZE = 0.05  # metres: a shape no larger, and no further from the old origin, only marks it


@dataclass(frozen=True)
class RaisedRoot:
    """The new frame of the root, in its old one, and the link whose frame that is, if any."""

    position: np.ndarray  # [3], metres
    rotation: Rotation
    link: str = ""

    def convert(self, qpos: np.ndarray) -> np.ndarray:
        """The same poses [..., nq], from those that place the old frame."""
        old = Rotation.from_quat(qpos[..., 3:7], scalar_first=True)
        position = qpos[..., :3] + old.apply(self.position)
        quat = (old * self.rotation).as_quat(scalar_first=True)
        return np.concatenate([position, quat, qpos[..., 7:]], axis=-1)

    def inverse(self) -> "RaisedRoot":
        """The old frame, in the new one."""
        back = self.rotation.inv()
        return RaisedRoot(-back.apply(self.position), back)

    def then(self, later: "RaisedRoot") -> "RaisedRoot":
        """The frame after this change and a `later` one."""
        position = self.position + self.rotation.apply(later.position)
        return RaisedRoot(position, self.rotation * later.rotation, self.link)


def turned_root(axes: np.ndarray) -> RaisedRoot | None:
    """For a body whose forward, left and up are the rows of `axes` in its root's frame."""
    rotation = Rotation.from_matrix(axes.T)
    if rotation.magnitude() < LEAST_TURN:
        return None
    return RaisedRoot(np.zeros(3), rotation)


def raised_root(model: mujoco.MjModel, stance: np.ndarray, file: BodyFile) -> RaisedRoot | None:
    """Where the root belongs, given the standing `qpos`. None if it is in the trunk already.

    That is at the first of the file's `trunk_links` that is high enough, else at the hips' height.
    """
    data = mujoco.MjData(model)
    data.qpos[:] = stance
    mujoco.mj_kinematics(model, data)
    on_trunk = model.body_weldid[model.body_parentid[model.jnt_bodyid]] == model.jnt_bodyid[0]
    if not on_trunk.any():
        return None
    hip_height = data.xanchor[on_trunk, 2].min()
    if stance[2] >= LOWEST_ORIGIN * hip_height:
        return None
    up = data.xmat[model.jnt_bodyid[0]].reshape(3, 3)[2]
    for link, frame in file.trunk_links.items():
        position = np.array(frame[:3])
        if stance[2] + up @ position >= LOWEST_ORIGIN * hip_height:
            return RaisedRoot(position, Rotation.from_quat(frame[3:], scalar_first=True), link)
    return RaisedRoot((hip_height - stance[2]) * up, Rotation.identity())


def with_root(file: BodyFile, root: RaisedRoot) -> BodyFile:
    """The same robot with its root's frame at `root`, and a note that says so."""
    model = file.spec().compile()
    document = ElementTree.fromstring(file.xml)
    body = document.findall("worldbody//body")[model.jnt_bodyid[0] - 1]
    place = f"the frame of {root.link}" if root.link else "the height of its hips"
    rise = np.linalg.norm(root.position)
    notes = [f"moved the origin of its root, {body.get('name')}, by {rise:.3g} m to {place}."]
    if not rise:
        forward, _, up = (root.rotation.as_matrix().T.round(2) + 0).tolist()
        notes = [
            f"turned the frame of its root, {body.get('name')}, so that x is forward and z is up. "
            f"In the file's frame those are {forward} and {up}: turn an IMU's readings likewise."
        ]
    markers = [geom for geom in body.findall("geom") if root.link and _is_marker(geom)]
    for marker in markers:
        body.remove(marker)
    if markers:
        notes.append(f"left out the small shape of {body.get('name')}, on which it would stand.")

    back = root.rotation.inv()
    old_frame = ElementTree.Element("frame")
    _place(old_frame, -back.apply(root.position), back)
    for part in [part for part in body if part.tag in FIXED_IN_A_BODY]:
        body.remove(part)
        old_frame.append(part)
    body.append(old_frame)

    for inertial in body.findall("inertial"):
        position, rotation = _placement(inertial)
        _place(inertial, back.apply(position - root.position), back * rotation)
    position, rotation = _placement(body)
    _place(body, position + rotation.apply(root.position), rotation * root.rotation)
    for index, key in enumerate(document.findall("keyframe/key")):
        key.set("qpos", _text(root.convert(model.key_qpos[index])))

    if root.link and all(model.body(other).name != root.link for other in range(model.nbody)):
        _rename(document, body, root.link)  # a URDF's trunk, which was fused into the root
    xml = ElementTree.tostring(document, encoding="unicode")
    return dataclasses.replace(file, xml=xml, notes=(*file.notes, *notes))


def _is_marker(geom: ElementTree.Element) -> bool:
    size = np.array(geom.get("size", "inf").split(), float)
    position, _ = _placement(geom)
    return bool(max(size.max(), np.linalg.norm(position)) <= MARKER_SIZE)


def _rename(document: ElementTree.Element, body: ElementTree.Element, name: str) -> None:
    """With the exclusions, equalities and sensors that refer to it."""
    for element in document.iter():
        keys = ["body", "body1", "body2"]
        if element.get("objtype") in ("body", "xbody"):
            keys.append("objname")
        for key in keys:
            if element.get(key, "") == body.get("name"):
                element.set(key, name)
    body.set("name", name)


def _placement(element: ElementTree.Element) -> tuple[np.ndarray, Rotation]:
    """MuJoCo wrote this XML, and it writes every orientation as a quaternion."""
    position = np.array(element.get("pos", "0 0 0").split(), float)
    quat = np.array(element.get("quat", "1 0 0 0").split(), float)
    return position, Rotation.from_quat(quat, scalar_first=True)


def _place(element: ElementTree.Element, position: np.ndarray, rotation: Rotation) -> None:
    element.set("pos", _text(position))
    element.set("quat", _text(rotation.as_quat(scalar_first=True)))


def _text(values: np.ndarray) -> str:
    return " ".join(map(repr, values.tolist()))
