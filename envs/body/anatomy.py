"""A body's parts, found from its structure: which limbs are legs, and which way it faces.

Names only break a tie between its front and its back.
"""

import dataclasses
import itertools
import re
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from .couplings import joint_name
from .limbs import Knee, Limb, limb_of, unit
from .roles import SIDES
from .tree import Chain, Tree

# In reaches of a limb. A leg ends within the first of the lowest one, and the second below its hip.
NEAR_FLOOR = 0.25
LEAST_DROP = 0.3
MIRRORED = 0.15  # likewise, between an arm's joint and the mirror image of its twin's
AS_IN_FILE = 1.5  # how many times as well another axis must serve, to replace the file's vertical
SNAP = 0.1  # radians, within which the body's axes are taken to be its root's
ASKEW = 0.6  # and within which its vertical is, as when it leans
# What each sign counts for in telling the front. The root's x outweighs a knee, as a bird's bends
# backwards, but not a knee and any other sign.
ROOT_WEIGHT = 1.1
TOE_WEIGHT = 1.5
KNEE_WEIGHT = 1.0
NAME_WEIGHT = 0.5
CLEAR_TOE = (
    0.25  # of a foot's length: by how much its front is longer than its heel, at full weight
)
WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
LEFT_WORDS = {"left", "l", "fl", "lf", "rl", "hl", "lh", "bl"}
RIGHT_WORDS = {"right", "r", "fr", "rf", "rr", "hr", "rh", "br"}
LEG_NAMES = {2: SIDES, 4: ("front left", "front right", "hind left", "hind right")}


@dataclass(frozen=True)
class Anatomy:
    """What a body is made of. Links and joints are MuJoCo's ids."""

    legs: list[Limb]  # from the front to the back, and each left one before the right
    arms: list[Limb]  # the left and the right, or none
    others: list[Limb]  # such as a neck or a tail
    pelvis: int  # the link that the hindmost legs hang from
    torso: int  # the one that the arms hang from, or else the root
    waist: list[int]  # the joints within the trunk
    axes: np.ndarray  # [3, 3]: its forward, left and up as rows, in the pose that it was found in
    root_axes: np.ndarray  # likewise, but in the root's frame

    @property
    def limbs(self) -> list[Limb]:
        """All of them."""
        return [*self.legs, *self.arms, *self.others]

    @property
    def fingers(self) -> list[int]:
        """The joints that branch off a hand or a head."""
        return sorted(joint for limb in self.limbs for joint in limb.fingers)

    @property
    def leg_length(self) -> float:
        """Thigh plus shin, in metres, as the mean of all legs."""
        return float(np.mean([leg.length for leg in self.legs]))

    def bends_forwards(self, leg: Limb) -> bool:
        """Whether its knee juts out to the front, as a person's does."""
        return leg.knee is None or leg.knee.sign * (leg.knee.points_to @ self.axes[0]) >= 0

    def key_links(self) -> list[int]:
        """One link for each group of joints: a hip's middle one, the knee's, and a limb's last."""
        links = {self.pelvis, self.torso, *(limb.links[-1] for limb in self.limbs)}
        for limb in (*self.legs, *self.arms):
            upper = [link for link in limb.links if link < limb.middle.body]
            links.update(upper if len(limb.links) <= 3 else upper[len(upper) // 2 :][:1])
            links.add(limb.middle.body)
        return sorted(links)

    def described(self, model: mujoco.MjModel) -> list[str]:
        """Sentences that tell a user what was found."""

        def link(index: int) -> str:
            return model.body(index).name or f"link {index}"

        def joints(limb: Limb, middle: str, end: str) -> str:
            parts = [f"{len(limb.joints)} joints from {link(limb.links[0])}"]
            parts[0] += f" to {link(limb.links[-1])}"
            if limb.knee:
                parts.append(f"{middle} {joint_name(model, limb.knee.joint)}")
            if limb.ankle is not None:
                parts.append(f"{end} {joint_name(model, limb.ankle)}")
            return ", ".join(parts)

        trunk = f"the pelvis is {link(self.pelvis)} and the torso is {link(self.torso)}"
        if self.pelvis == self.torso:
            trunk = f"the trunk is {link(self.torso)}"
        counts = f"{len(self.legs)} legs of {self.leg_length:.3g} m and {len(self.arms) or 'no'}"
        lines = [f"found {counts} arms, and {trunk}."]
        places = LEG_NAMES.get(len(self.legs), ["next"] * len(self.legs))
        for place, leg in zip(places, self.legs, strict=True):
            way = ""
            if leg.knee:
                way = f"; it bends {'forwards' if self.bends_forwards(leg) else 'backwards'}"
            lines.append(f"its {place} leg has {joints(leg, 'knee', 'ankle')}{way}.")
        for side, arm in zip(SIDES, self.arms, strict=False):
            lines.append(f"its {side} arm has {joints(arm, 'elbow', 'wrist')}.")
        if self.others:
            ends = ", ".join(link(limb.links[-1]) for limb in self.others)
            lines.append(f"its other limbs, which are neither legs nor arms, end in {ends}.")
        return lines


def anatomy_of(model: mujoco.MjModel, qpos: np.ndarray) -> Anatomy | None:
    """From any pose `qpos` in which its legs are under it. None for a body without legs."""
    tree = Tree(model, qpos)
    root_axes = tree.data.xmat[tree.root].reshape(3, 3).T
    up, chains = _vertical_and_legs(tree, root_axes)
    if not chains:
        return None
    legs = [limb_of(tree, chain, is_leg=True) for chain in chains]
    left = _lateral(tree, legs, up, root_axes)
    if _frontness(tree, legs, np.cross(left, up), left, root_axes[0]) < 0:
        left = -left
    axes = np.stack([np.cross(left, up), left, up])

    hips = np.array([_centre(tree, leg.links) for leg in legs]) @ axes.T
    is_right = hips[:, 1] < hips[:, 1].mean()
    rank = [
        int(((is_right == is_right[i]) & (hips[:, 0] > x)).sum()) for i, x in enumerate(hips[:, 0])
    ]
    legs = [_with_known_knee(legs[i], axes[0], len(legs)) for i in np.lexsort((is_right, rank))]

    rest = [chain for chain in tree.limbs if chain not in chains]
    arms = _arms(tree, rest, left, float(hips[:, 1].mean()))
    torso = tree.parent(arms[0][0]) if arms else tree.root
    return Anatomy(
        legs=legs,
        arms=[limb_of(tree, chain, is_leg=False) for chain in arms],
        others=[limb_of(tree, chain, is_leg=False) for chain in rest if chain not in arms],
        pelvis=tree.parent(legs[-1].links[0]),
        torso=torso,
        waist=tree.joints(tree.trunk[1:]),
        axes=axes,
        root_axes=_in_root_frame(axes, root_axes),
    )


def upright(anatomy: Anatomy, qpos: np.ndarray) -> np.ndarray:
    """The `qpos` in which the anatomy was found, turned to stand and to face along x."""
    turn = Rotation.from_matrix(anatomy.axes)
    qpos = qpos.copy()
    if turn.magnitude() > SNAP:
        root = turn * Rotation.from_quat(qpos[3:7], scalar_first=True)
        qpos[3:7] = root.as_quat(canonical=True, scalar_first=True).round(12)
    return qpos


def _vertical_and_legs(tree: Tree, root_axes: np.ndarray) -> tuple[np.ndarray, list[Chain]]:
    """Up is the axis under which the most mass of limbs stands on the floor."""
    vertical = np.eye(3)[2]
    long = [chain for chain in tree.limbs if tree.is_long(chain[0])]
    if len(long) == 1 and _drop(tree, long[0], vertical) > LEAST_DROP:
        return vertical, long
    for chain in long:  # a quadruped's file may have its legs folded, or stretched out flat
        alike = [other for other in long if tree.are_alike(chain[0], other[0])]
        heights = [tree.anchor(other[0])[2] for other in alike]
        are_level = np.ptp(heights) < NEAR_FLOOR * tree.reach(chain[0])
        point_up = np.mean([_drop(tree, other, -vertical) for other in alike]) > LEAST_DROP
        if len(alike) >= 4 and are_level and not point_up:
            return vertical, alike

    ups = [vertical, *root_axes, *-root_axes]
    readings = [_standing(tree, long, up) for up in ups]
    scores = [
        sum(tree.mass(chain[0]) * _drop(tree, chain, up) for chain in legs)
        for up, legs in zip(ups, readings, strict=True)
    ]
    scores[0] *= AS_IN_FILE
    best = int(np.argmax(scores))
    return ups[best], readings[best]


def _lowest(tree: Tree, chain: Chain, up: np.ndarray) -> float:
    centres, radii = tree.spheres(chain)
    return float((centres @ up - radii).min())


def _drop(tree: Tree, chain: Chain, up: np.ndarray) -> float:
    """How far a limb hangs below its first joint, as a share of its reach."""
    return float(tree.anchor(chain[0]) @ up - _lowest(tree, chain, up)) / tree.reach(chain[0])


def _standing(tree: Tree, limbs: list[Chain], up: np.ndarray) -> list[Chain]:
    """Those that reach down to the floor, and have a twin there, as a tail does not."""
    floor = min((_lowest(tree, chain, up) for chain in limbs), default=0.0)
    down = [
        chain
        for chain in limbs
        if _lowest(tree, chain, up) < floor + NEAR_FLOOR * tree.reach(chain[0])
        and _drop(tree, chain, up) > LEAST_DROP
    ]
    return [one for one in down if sum(tree.are_alike(one[0], other[0]) for other in down) > 1]


def _centre(tree: Tree, chain: Chain) -> np.ndarray:
    """Where a limb begins [3]. Some bodies have both hips in one place, so its mass counts too."""
    return 0.99 * tree.anchor(chain[0]) + 0.01 * tree.data.xipos[chain].mean(axis=0)


def _lateral(tree: Tree, legs: list[Limb], up: np.ndarray, root_axes: np.ndarray) -> np.ndarray:
    """The level axis across the body: from hip to hip, or along the knees of more legs."""

    def level(vector: np.ndarray) -> np.ndarray:
        return unit(vector - up * (up @ vector))

    own = [level(axis) for axis in root_axes[[1, 0, 2]] if abs(axis @ up) < np.cos(ASKEW)]
    knees = np.array([leg.knee.axis for leg in legs if leg.knee])
    if len(legs) == 2:
        across = level(_centre(tree, legs[0].links) - _centre(tree, legs[1].links))
    elif len(knees) == len(legs) and (np.abs(knees @ knees[0]) > np.cos(ASKEW)).all():
        across = level(np.sign(knees @ knees[0]) @ knees)
    else:
        across = own[0]
    return next((axis for axis in own if abs(axis @ across) > np.cos(SNAP)), across)


def _frontness(
    tree: Tree, legs: list[Limb], forward: np.ndarray, left: np.ndarray, root_x: np.ndarray
) -> float:
    """Above 0 if the body faces along `forward`, and below if it faces the other way."""
    knees = [leg.knee.sign * (leg.knee.points_to @ forward) for leg in legs if leg.knee]
    if len(legs) > 2:  # the middle joints of a dog's legs jut out backwards
        knees = [-knee for knee in knees]
    toes = []
    for leg in legs:
        if leg.ankle is not None:
            centres, _ = tree.spheres(tree.below(leg.end.body))
            ahead = (centres - tree.locate(leg.end)) @ forward
            share = (ahead.max() + ahead.min()) / max(np.ptp(ahead), 0.1 * leg.length)
            toes.append(np.clip(share / CLEAR_TOE, -1, 1))
    sideways = np.array([_centre(tree, leg.links) @ left for leg in legs])
    names = np.sign(sideways - sideways.mean()) * [_named_side(tree, leg) for leg in legs]
    signs = KNEE_WEIGHT * sum(knees) + TOE_WEIGHT * sum(toes) + NAME_WEIGHT * names.sum()
    return float(ROOT_WEIGHT * (root_x @ forward) + signs / len(legs))


def _named_side(tree: Tree, leg: Limb) -> int:
    """1 if its names say left, -1 if they say right, and else 0."""
    names = [tree.model.body(link).name for link in leg.links]
    names += [tree.model.joint(joint).name for joint in leg.joints]
    words = {word.lower() for name in names for word in WORDS.findall(name)}
    return bool(words & LEFT_WORDS) - bool(words & RIGHT_WORDS)


def _with_known_knee(leg: Limb, forward: np.ndarray, legs: int) -> Limb:
    """A knee that could bend either way does so as a person's, or with more legs as a dog's."""
    if leg.knee is None or leg.knee.sign:
        return leg
    sign = int(np.sign(leg.knee.points_to @ forward)) * (1 if legs <= 2 else -1)
    knee: Knee = dataclasses.replace(leg.knee, sign=sign)
    return dataclasses.replace(leg, knee=knee)


def _arms(tree: Tree, limbs: list[Chain], left: np.ndarray, middle: float) -> list[Chain]:
    """The longest pair that begins at mirrored places. `middle` is the mirror's, along `left`."""
    pairs = []
    for one, other in itertools.permutations([c for c in limbs if tree.is_long(c[0])], 2):
        first = _centre(tree, one)
        sideways = first @ left - middle
        gap = np.linalg.norm(first - 2 * sideways * left - _centre(tree, other))
        if sideways > 0 and gap < min(MIRRORED * tree.reach(one[0]), sideways):
            pairs.append([one, other])
    return max(pairs, key=lambda pair: tree.reach(pair[0][0]), default=[])


def _in_root_frame(axes: np.ndarray, root_axes: np.ndarray) -> np.ndarray:
    """The body's `axes` in its root's frame, without a lean that only this pose has."""
    own = axes @ root_axes.T
    nearest = np.abs(own[2]).argmax()
    if abs(own[2, nearest]) < np.cos(ASKEW):
        return own
    up = np.eye(3)[nearest] * np.sign(own[2, nearest])
    left = unit(own[1] - up * (up @ own[1]))
    return np.stack([np.cross(left, up), left, up]).round(12)
