"""A standing pose for a robot whose file and config give none.

A maker's zero pose is one for assembly: the knees are locked or out of range, and the arms spread.
"""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np
import scipy  # which loads `optimize` only once it is used
from scipy.spatial.transform import Rotation

from .anatomy import Anatomy
from .couplings import Coupling, follow
from .kinematics import Point
from .limbs import Limb, unit
from .tree import Tree

# Radians. A knee that is bent less than half as much in the file is bent so far.
BIPED_BEND = 0.45
QUADRUPED_BEND = 1.4
ELBOW_BEND = 0.3
SPREAD = 0.7  # an arm that is further from hanging is lowered,
HANGING = (0.2, 0.35, 0.5, 0.7)  # to the first of these at which it is clear of the body
STEEPEST_SOLE = 0.8
SPLAYED = 0.15  # of a leg's length: a biped's foot that is further aside is put under its hip
FLAT = 0.005  # likewise: the points of a sole that are within this of its lowest are on the floor
FLAT_SHARE = 0.6  # of the sole's length, that those span if it is level
UPRIGHT_KNEE = (
    0.8  # the least cosine between a knee's axis and the body's left: a sprawler has less
)
STAYING = 0.02  # the weight of a joint's change, which settles what nothing else does

Errors = Callable[[], Sequence[float] | np.ndarray]


class Poser:
    """Changes `qpos`, an upright pose that faces along x, one group of joints at a time."""

    def __init__(
        self,
        model: mujoco.MjModel,
        qpos: np.ndarray,
        driven: Sequence[int],
        couplings: list[Coupling],
    ) -> None:
        self.model = model
        self.qpos = qpos.copy()
        self._tree = Tree(model, qpos)
        self._data = self._tree.data
        self._driven = driven
        self._couplings = couplings

    def bend_legs(self, anatomy: Anatomy) -> None:
        """Bend the knees, level the soles, and put the feet evenly under the centre of mass."""
        legs = anatomy.legs
        if not all(
            leg.knee and abs(leg.knee.axis @ anatomy.axes[1]) > UPRIGHT_KNEE for leg in legs
        ):
            return
        bend = BIPED_BEND if len(legs) <= 2 else QUADRUPED_BEND
        soles = {leg.links[-1]: self._level_sole(leg) for leg in legs if leg.ankle is not None}
        self._pose(self.qpos)
        aside = np.array([self._span(leg.top, leg.end)[1] for leg in legs])
        if len(legs) == 2:
            aside[np.abs(aside) > SPLAYED * anatomy.leg_length] = 0
        knees = [self._bend(leg, bend) for leg in legs]
        supports = [soles[leg.links[-1]][0] if leg.links[-1] in soles else leg.end for leg in legs]

        def errors() -> list[float]:
            spans = np.array([self._span(leg.top, leg.end) for leg in legs])
            feet = np.array([self._tree.locate(point) for point in supports])
            centre = self._data.subtree_com[self._tree.root].copy()
            if len(soles) == 2:
                centre[0] += self._sag(legs, feet.mean(axis=0))
            metres = [*(spans[:, 0] - spans[:, 0].mean()), *(spans[:, 1] - aside)]
            metres += [*(feet[:, 2] - feet[:, 2].mean()), feet[:, 0].mean() - centre[0]]
            turns = [
                (self._rotation(link) * level.inv()).as_rotvec()
                for link, (_, level) in soles.items()
            ]
            return [*np.divide(metres, anatomy.leg_length), *np.ravel(turns)]

        staying = [*knees, *(toe for leg in legs for toe in leg.toes)]
        self._solve([joint for leg in legs for joint in leg.joints if joint not in staying], errors)

    def lower_arm(self, arm: Limb, outwards: float) -> None:
        """Let an arm hang if it is spread. `outwards` is 1 on the left, and -1 on the right."""
        self._pose(self.qpos)
        if -unit(self._span(arm.top, arm.middle))[2] > np.cos(SPREAD):
            return
        before = self.qpos.copy()
        touching = self._touching()
        for angle in HANGING:
            self._bend(arm, ELBOW_BEND)
            self._point(arm, np.array([0, outwards * np.sin(angle), -np.cos(angle)]))
            if self._touching() <= touching:
                return
        self.qpos = before

    def _point(self, arm: Limb, direction: np.ndarray) -> None:
        self._solve(arm.upper_joints, lambda: unit(self._span(arm.top, arm.middle)) - direction)

    def _sag(self, legs: list[Limb], support: np.ndarray) -> float:
        """How far a biped's centre of mass moves forwards as its legs give way over the `support`.

        That is for servos that together are twice as stiff as its weight times its height.
        """
        points = [point for leg in legs for point in (leg.top, leg.middle, leg.end)]
        ahead, _, heights = (np.array([self._tree.locate(point) for point in points]) - support).T
        height = self._data.subtree_com[self._tree.root, 2] - support[2]
        return float(-ahead @ (1 - heights / height).clip(min=0)) / (2 * len(legs))

    def _pose(self, qpos: np.ndarray) -> None:
        self._data.qpos[:] = follow(self.model, self._couplings, qpos)
        mujoco.mj_kinematics(self.model, self._data)
        mujoco.mj_comPos(self.model, self._data)

    def _span(self, start: Point, end: Point) -> np.ndarray:
        return self._tree.locate(end) - self._tree.locate(start)

    def _rotation(self, link: int) -> Rotation:
        return Rotation.from_quat(self._data.xquat[link], scalar_first=True)

    def _ranges(self, joints: list[int]) -> np.ndarray:
        """[2, joints]."""
        limited = self.model.jnt_limited[joints, None]
        return np.where(limited, self.model.jnt_range[joints], (-np.inf, np.inf)).T

    def _touching(self) -> set[tuple[int, ...]]:
        """The pairs of the robot's own geoms that overlap."""
        self._pose(self.qpos)
        mujoco.mj_collision(self.model, self._data)
        pairs = self._data.contact.geom
        return set(map(tuple, pairs[self.model.geom_bodyid[pairs].all(axis=1)].tolist()))

    def _bend(self, limb: Limb, bend: float) -> int | None:
        """Bend a knee that is nearly straight, or far too folded. Returns that joint."""
        knee = limb.knee
        if knee is None or knee.joint not in self._driven:
            return None
        column = self.model.jnt_qposadr[knee.joint]
        is_from_file = self.qpos[column] == self.model.qpos0[column]
        if knee.sign * (self.qpos[column] - knee.straight) < bend / 2 or not is_from_file:
            angle = np.clip(knee.straight + knee.sign * bend, *self._ranges([knee.joint]))
            self.qpos[column] = angle[0]
        return knee.joint

    def _level_sole(self, leg: Limb) -> tuple[Point, Rotation]:
        """The middle of a sole, and its link's orientation when that lies flat on the floor."""
        zero = np.concatenate([self.qpos[:7], self.model.qpos0[7:]])
        tree = Tree(self.model, zero)
        link = leg.links[-1]
        centres, radii = tree.spheres(tree.below(leg.end.body))
        pitches = sorted(np.linspace(-STEEPEST_SOLE, STEEPEST_SOLE, 161), key=abs)
        for pitch in [*pitches, 0.0]:  # a round foot has no flat side, and stays as it is
            turn = Rotation.from_euler("y", pitch)
            ahead, _, heights = turn.apply(centres).T
            on_floor = heights - radii < (heights - radii).min() + FLAT * leg.length
            if np.ptp(ahead[on_floor]) >= FLAT_SHARE * np.ptp(ahead):
                break
        slope = 0.0
        if np.ptp(ahead[on_floor]) > 0:
            slope = np.polyfit(ahead[on_floor], (heights - radii)[on_floor], 1)[0]
        turn = Rotation.from_euler("y", np.arctan(slope)) * turn
        middle = (centres[on_floor].min(axis=0) + centres[on_floor].max(axis=0)) / 2
        own = Rotation.from_quat(tree.data.xquat[link], scalar_first=True)
        return tree.point(link, middle), turn * own

    def _solve(self, joints: list[int], errors: Errors) -> None:
        """Move those of `joints` that are driven, until the `errors` are least."""
        joints = [joint for joint in joints if joint in self._driven]
        if not joints:
            return
        columns = self.model.jnt_qposadr[joints]
        low, high = self._ranges(joints)
        neutral = self.model.qpos0[columns].clip(low, high)

        def residuals(changes: np.ndarray) -> np.ndarray:
            qpos = self.qpos.copy()
            qpos[columns] = neutral + changes
            self._pose(qpos)
            return np.concatenate([errors(), STAYING * changes])

        bounds = (low - neutral, high - neutral)
        found = scipy.optimize.least_squares(
            residuals, np.zeros(len(joints)), bounds=bounds, method="dogbox"
        )
        self.qpos[columns] = (neutral + found.x).round(3).clip(low, high)
        self.qpos = follow(self.model, self._couplings, self.qpos)
