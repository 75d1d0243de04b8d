"""The joints of one limb, told apart by their axes: its hip, its knee and its ankle.

An arm's shoulder, elbow and wrist are found in the same way, and go by the same names here.
"""

from dataclasses import dataclass

import numpy as np

from .kinematics import BALL, SLIDE, Point
from .tree import Chain, Tree

LEAST_BONE = 0.15  # of a limb's reach: the shortest thigh or shin
FIRST_AMONG = 0.7  # the knee is the first joint whose shorter bone is this share of the longest
ALONG = 0.85  # the cosine between a joint's axis and a bone, above which it only twists that
FINGER_REACH = 0.35  # of an arm's, at most
ARM_JOINTS = 7  # any further one is a gripper's jaw,
JAW_MASS = 0.005  # if it moves less than this share of the body
# Radians. A knee bends the way in which it is clearly bent, else the way in which its range has
# clearly more room, else the way in which it is slightly bent.
CLEARLY_BENT = 0.3
MORE_ROOM = 0.5
SLIGHTLY_BENT = 0.1


@dataclass(frozen=True)
class Knee:
    """The joint that folds a limb. Vectors are in the world, in the pose that it was found in."""

    joint: int
    straight: float  # its angle when the limb is stretched
    sign: int  # of the angle's change as it bends, or 0 if nothing tells
    axis: np.ndarray  # [3], or zeros for a ball joint
    points_to: np.ndarray  # [3]: where it juts out, if it bends with a `sign` of 1


@dataclass(frozen=True)
class Limb:
    """A leg, an arm, or any other chain of links that hangs from the trunk."""

    links: Chain
    joints: list[int]
    fingers: list[int]  # the joints that branch off its last link
    toes: list[int]  # those of `joints` that bend a foot again, past the ankle
    knee: Knee | None
    ankle: int | None  # the first joint past the knee that bends, if there is one
    top: Point  # about which it swings
    middle: Point  # the knee, or else half way
    end: Point  # the ankle, or else the tip
    length: float  # in metres, along those three and across the knee's axis

    @property
    def upper_joints(self) -> list[int]:
        """Those above the knee."""
        return [joint for joint in self.joints if not self.knee or joint < self.knee.joint]


def unit(vector: np.ndarray) -> np.ndarray:
    """A vector [3] at a length of 1. One of zeros stays so."""
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def limb_of(tree: Tree, chain: Chain, is_leg: bool) -> Limb:
    """Tell the joints of a `chain` apart. A leg has no fingers: all of its joints may bear."""
    links = chain if is_leg else _without_fingers(tree, chain)
    joints = tree.joints(links)
    fingers = [] if is_leg else tree.joints(tree.below(links[-1])[1:])
    data = tree.data
    start = data.xanchor[joints[0]]
    tip = tree.far_end(links[-1:], tree.anchor(links[max(len(links) - 2, 0)]))
    knee = _knee_joint(tree, joints, start, tip, tree.reach(links[0]))
    if knee is None:
        top = _on_link_of(tree, joints[0], start)
        middle = tree.point(links[-1], (start + tip) / 2)
        length = float(np.linalg.norm(tip - start))
        end = tree.point(links[-1], tip)
        return Limb(links, joints, fingers, [], None, None, top, middle, end, length)

    lower = [joint for joint in joints if _link_of(tree, joint) > _link_of(tree, knee)]
    bending = [joint for joint in lower if _bends(tree, joint, data.xanchor[knee])]
    if bending:
        ankle = bending[0]
        end = _on_link_of(tree, ankle, _nearest_on_axis(tree, ankle, lower, tip))
    else:
        ankle = None
        shin = links[links.index(_link_of(tree, knee)) :]
        end = tree.point(links[-1], tree.far_end(shin, data.xanchor[knee]))
    at_end = tree.locate(end)
    at_knee = _nearest_on_axis(tree, knee, [], at_end)

    upper = [joint for joint in joints if joint < knee]
    swinging = [joint for joint in upper if _bends(tree, joint, at_knee)] or upper
    hip = swinging[-1]
    if is_leg:  # a stride turns about the axis that is most like the knee's
        hip = max(swinging, key=lambda joint: abs(data.xaxis[joint] @ data.xaxis[knee]))
    at_top = _nearest_on_axis(tree, hip, upper, at_knee)
    pitching = [joint for joint in bending if abs(_axis(tree, joint) @ _axis(tree, knee)) > ALONG]
    bones = np.array([at_knee - at_top, at_end - at_knee])
    in_plane = bones - np.outer(bones @ _axis(tree, knee), _axis(tree, knee))
    return Limb(
        links=links,
        joints=joints,
        fingers=fingers,
        toes=[joint for joint in lower if is_leg and joint >= min(pitching[1:], default=np.inf)],
        knee=_knee(tree, knee, *in_plane),
        ankle=ankle,
        top=_on_link_of(tree, hip, at_top),
        middle=_on_link_of(tree, knee, at_knee),
        end=end,
        length=float(np.linalg.norm(in_plane, axis=1).sum()),
    )


def _without_fingers(tree: Tree, chain: Chain) -> Chain:
    """Up to the link at which several short branches begin, or a single jaw."""
    longest = FINGER_REACH * tree.reach(chain[0])
    for count, link in enumerate(chain, 1):
        children = tree.children[link]
        are_short = all(tree.reach(child) < longest for child in children)
        is_light = sum(map(tree.mass, children)) < JAW_MASS * tree.mass(tree.root)
        is_jaw = is_light and len(tree.joints(chain[:count])) >= ARM_JOINTS
        if are_short and (len(children) > 1 or is_jaw):
            return chain[:count]
    return chain


def _link_of(tree: Tree, joint: int) -> int:
    return int(tree.model.jnt_bodyid[joint])


def _on_link_of(tree: Tree, joint: int, position: np.ndarray) -> Point:
    return tree.point(_link_of(tree, joint), position)


def _axis(tree: Tree, joint: int) -> np.ndarray:
    """Zeros for a ball joint, which turns about a point."""
    if tree.model.jnt_type[joint] == BALL:
        return np.zeros(3)
    return tree.data.xaxis[joint]


def _lever(tree: Tree, joint: int, position: np.ndarray) -> float:
    """The metres by which a radian of the joint moves a point."""
    if tree.model.jnt_type[joint] == SLIDE:
        return 0.0
    offset = position - tree.data.xanchor[joint]
    axis = _axis(tree, joint)
    return float(np.linalg.norm(offset - axis * (axis @ offset)))


def _bends(tree: Tree, joint: int, other_end: np.ndarray) -> bool:
    """Whether it turns across the bone that leads to `other_end`, and not about it."""
    bone = unit(other_end - tree.data.xanchor[joint])
    return tree.model.jnt_type[joint] != SLIDE and abs(_axis(tree, joint) @ bone) < ALONG


def _knee_joint(
    tree: Tree, joints: list[int], start: np.ndarray, tip: np.ndarray, reach: float
) -> int | None:
    """The joint whose axis is far from both ends of the limb."""
    bones = [min(_lever(tree, joint, start), _lever(tree, joint, tip)) for joint in joints]
    least = max(FIRST_AMONG * max(bones), LEAST_BONE * reach)
    return next((joint for joint, bone in zip(joints, bones, strict=True) if bone > least), None)


def _nearest_on_axis(tree: Tree, joint: int, others: list[int], towards: np.ndarray) -> np.ndarray:
    """Where a joint's axis passes those of the `others`, or failing those the point `towards`.

    Makers put a joint's frame anywhere on its axis, often on the face of its motor.
    """
    anchor = tree.data.xanchor[joint]
    axis = _axis(tree, joint)
    pull = 0.0
    weight = 0.0
    for other in others:
        across = axis - _axis(tree, other) * (_axis(tree, other) @ axis)
        pull += across @ (tree.data.xanchor[other] - anchor)
        weight += across @ axis
    if weight < 1 - ALONG**2:
        return anchor + axis * (axis @ (towards - anchor))
    return anchor + axis * pull / weight


def _knee(tree: Tree, joint: int, thigh: np.ndarray, shin: np.ndarray) -> Knee:
    model = tree.model
    axis = _axis(tree, joint)
    if not axis.any():
        return Knee(joint, 0.0, 0, axis, axis)
    bend = float(np.arctan2(axis @ np.cross(thigh, shin), thigh @ shin))
    straight = float(tree.data.qpos[model.jnt_qposadr[joint]]) - bend
    more_room = 0.0
    if model.jnt_limited[joint]:
        more_room = float((model.jnt_range[joint] - straight).clip(-np.pi, np.pi).sum())
    evidence = ((bend, CLEARLY_BENT), (more_room, MORE_ROOM), (bend, SLIGHTLY_BENT))
    sign = next((int(np.sign(value)) for value, least in evidence if abs(value) > least), 0)
    return Knee(joint, straight, sign, axis, unit(np.cross(thigh + shin, axis)))
