"""The skeleton of a clip, and what the clip shows of how that skeleton stands.

A file's rest pose may be any heap of bones, so nothing is taken from it.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base.errors import InputError
from magail.buffers.formats.detect import read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.motion.bones import POSITION_CHANNELS, Bone, end_site
from magail.buffers.motion.skeleton import Motion, unit
from magail.buffers.retarget.guesses import AXES, first_real_frame, up_axis
from magail.buffers.retarget.landmarks import roles_of
from magail.envs.body.roles import SIDES

from .limbs import Limb, Paths, between, hinge_axis, leg_length, trunk_axes
from .posture import UP, Posture, common_ancestor, heading, lineage, neck_of

TALLEST_SHARE = 0.25  # of the frames: their mean is taken for the pose of standing
FLAT_SHARE = 0.1  # of the frames: in those where a foot is lowest, it is taken to lie flat
UPRIGHT_SHIN = 0.8  # the least cosine between the vertical and the shin over a flat foot
STILL = 1e-3  # radians, or leg lengths, within which a joint does not move
NEAR_THE_TRUNK = 0.5  # leg lengths. A joint that is ever farther from it only marks a place.
USUAL_LEG = 0.85  # metres from the hip to the ankle
UNITS = (1.0, 0.1, 0.0254 / 0.45, 0.0254, 0.01, 0.001)  # in metres. The third is that of CMU's ASF.


class Figure:
    """A clip's skeleton, to be posed in the clip's units with z up.

    Attributes:
        bones: As the file has them.
        roles: The index of the bone that has each role, such as `left_knee`.
        clip: Its poses after any opening T-pose, and `paths` those of its roles.
        stance: One frame, in which it stands.
        base: The highest bone that moves as a part of the trunk.
    """

    def __init__(self, motion: Motion, mapping: JointMapping) -> None:
        self.fps = motion.fps
        self.bones = _with_end_sites(motion)
        self.parents = [bone.parent for bone in self.bones]
        self.roles = roles_of(motion, mapping)
        in_file = {role: motion.positions[:, joint] for role, joint in self.roles.items()}
        up = mapping.up or motion.up or up_axis(in_file, motion.positions, motion.name)[0]
        axes = Rotation.align_vectors(UP, AXES[up])[0]
        upright = {role: axes.apply(path) for role, path in in_file.items()}
        first = 0 if motion.loop else first_real_frame(upright, motion.times)
        self.notes: list[str] = []
        if first:
            self.notes.append(
                f"{motion.name} opens with a T-pose, so the animation starts at its frame {first} "
                "(counted from 0)."
            )
        real = [bone.during(slice(first, None)) for bone in self.bones]
        self.clip = _posture(real, axes, motion.frames - first)
        self.paths = {role: path[first:] for role, path in upright.items()}
        self.leg = leg_length(self.paths)

        self.pelvis = self._joining("hip")
        self.chest = self._joining("shoulder")
        self.base = self._find_base()
        tallness = np.linalg.norm(
            between(self.paths, "shoulder") - between(self.paths, "ankle"), axis=1
        )
        self._standing = np.flatnonzero(tallness >= np.quantile(tallness, 1 - TALLEST_SHARE))
        self.stance = self._find_stance()

    @property
    def metres(self) -> float:
        """The file's unit of length: of the common ones, that which makes it most like a person."""
        return min(UNITS, key=lambda metres: abs(np.log(metres * self.leg / USUAL_LEG)))

    def paths_in(self, posture: Posture) -> Paths:
        """Where a posture has the joints that have roles."""
        return {role: posture.position(joint) for role, joint in self.roles.items()}

    def _joining(self, joint: str) -> int:
        return common_ancestor(self.parents, *(self.roles[f"{side}_{joint}"] for side in SIDES))

    def _find_base(self) -> int:
        top, *above = lineage(self.parents, common_ancestor(self.parents, self.pelvis, self.chest))
        trunk = self.clip.position(top)
        base = top
        for joint in above:
            distance = np.linalg.norm(self.clip.position(joint) - trunk, axis=1).max()
            if distance > NEAR_THE_TRUNK * self.leg:
                break
            base = joint
        return base

    def _find_stance(self) -> Posture:
        """The mean of the frames in which it is tallest, turned to stand facing along x."""
        stance = self.clip.repeated(1)
        for joint in range(len(self.bones)):
            if self.base in lineage(self.parents, joint):
                mean = self.clip.rotations[joint][self._standing].mean()
                stance.rotations[joint] = Rotation.concatenate([mean])
                stance.positions[joint] = self.clip.positions[joint][self._standing].mean(0)[None]
        stance.rotate(self.base, trunk_axes(self.paths_in(stance), "hip").inv())
        return stance

    # The chains that bend

    def spine(self) -> dict[int, float]:
        """Each joint of the trunk, and how far it follows the chest: from 0 at the pelvis to 1."""
        top = common_ancestor(self.parents, self.pelvis, self.chest)
        rising = [joint for joint in lineage(self.parents, self.pelvis) if joint > top]
        falling = [joint for joint in lineage(self.parents, self.chest) if joint > top][::-1]
        chain = [*rising, top, *falling]
        shares = dict(zip(chain, [0.0, *self._shares([*rising, *falling])], strict=True))
        above = [joint for joint in lineage(self.parents, top) if joint >= self.base]
        return shares | dict.fromkeys(above, shares[top])

    def neck(self) -> dict[int, float]:
        """Each joint between the chest and the head, and how far it follows the head."""
        heights = [self.stance.position(joint)[0, 2] for joint in range(len(self.bones))]
        chain = neck_of(self.parents, self.chest, self.roles.values(), heights)
        chain = [joint for joint in chain if not self.bones[joint].is_end_site]
        return dict(zip(chain, self._shares(chain), strict=True))

    def _shares(self, chain: list[int]) -> list[float]:
        """How much of a bend is done by each joint of a chain and those before it.

        A joint that is still in the clip takes no part, unless all are.
        """
        bends = np.array([self._rotates(joint) for joint in chain], float)
        if not bends.any():
            bends[:] = 1
        return (bends.cumsum() / max(bends.sum(), 1)).tolist()

    def _rotates(self, joint: int) -> bool:
        rotations = self.clip.rotations[joint]
        return bool((rotations[0].inv() * rotations).magnitude().max() > STILL)

    def hinge(self, limb: Limb) -> tuple[int, np.ndarray]:
        """The bone above a knee or an elbow, and that joint's axis [3] in the bone's frame."""
        above = self.parents[self.roles[limb.middle]]
        return above, hinge_axis(self.paths, limb, self.clip.rotation(above), self._standing)

    # Its place on the floor

    def carrier(self) -> int:
        """The bone whose position carries the trunk about."""
        line = lineage(self.parents, self.base)
        can_move = [j for j in line if set(POSITION_CHANNELS) <= set(self.bones[j].channels)]
        return [*can_move, self.base][0]

    def followers(self) -> list[int]:
        """The bones above the `carrier` that travel in the clip, as a game's root bone does."""
        above = lineage(self.parents, self.carrier())[1:]
        travel = {joint: np.ptp(self.clip.positions[joint], axis=0).max() for joint in above}
        return [joint for joint in above if travel[joint] > STILL * self.leg][-1:]

    def flat_foot(self, side: str) -> Rotation:
        """The rotation of the ankle in the world when its foot lies flat and points along x."""
        ankle = self.roles[f"{side}_ankle"]
        ankles = self.paths[f"{side}_ankle"]
        toes = self.paths.get(f"{side}_toe", ankles)
        upright = np.flatnonzero(unit(self.paths[f"{side}_knee"] - ankles)[:, 2] > UPRIGHT_SHIN)
        if not len(upright):
            return self.stance.rotation(ankle)[0]
        heights = (ankles + toes)[upright, 2]
        flat = upright[heights <= np.quantile(heights, FLAT_SHARE)]
        forward = toes - ankles
        if np.linalg.norm(forward[flat, :2], axis=1).min() < STILL * self.leg:
            forward = trunk_axes(self.paths, "hip").apply([1, 0, 0])
        return (heading(forward).inv() * self.clip.rotation(ankle))[flat].mean()


def read_figure(path: Path | str, mapping: JointMapping) -> Figure:
    """The skeleton of a motion file."""
    found = read_any(path, mapping)
    if not isinstance(found, Motion):
        raise InputError(
            f"--skeleton {path} holds a body's states, and no skeleton. Give a clip that has one, "
            "such as a BVH file, or leave --skeleton out for the body's own links."
        )
    return Figure(found, mapping)


def _with_end_sites(motion: Motion) -> list[Bone]:
    """The motion's bones. In a format without end sites, each last bone gets a short one."""
    bones = list(motion.bones)
    if motion.format == "BVH":
        return bones
    parents = {bone.parent for bone in bones}
    for index, bone in enumerate(motion.bones):
        if index not in parents and not bone.is_end_site:
            bones.append(end_site(bones, index, bone.offset / 3))
    return bones


def _posture(bones: Sequence[Bone], axes: Rotation, frames: int) -> Posture:
    rotations = []
    positions = []
    for bone in bones:
        rotations.append(Rotation.identity(frames) if bone.rotations is None else bone.rotations)
        at_rest = np.tile(bone.offset, (frames, 1))
        positions.append(at_rest if bone.positions is None else bone.positions)
    return Posture([bone.parent for bone in bones], rotations, positions, axes)
