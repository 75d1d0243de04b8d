"""A body as motion sees it: its parts, its landmarks, its surface and its symmetry."""

import fnmatch
import functools
import hashlib
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError, suggest

from . import kinematics
from .anatomy import Anatomy, anatomy_of, upright
from .couplings import JOINT_EQUALITY
from .earlier import named_upright
from .file import REVISION, STRICT_REVISION, STRUCTURE_REVISION
from .kinematics import Point, Pose
from .mirror import ColumnMap, mirror_maps
from .roles import ARM, LEG, LIMBS, REQUIRED, SIDES, given_roles, recognise
from .root import RaisedRoot
from .surface import spheres_of

BALL_OF_FOOT = 0.75  # of the way from the ankle to the tip
TRUNK_HEIGHT = 0.6  # of a leg: how far above its hips the shoulders of a body without arms are


class Rig:
    """A body with a free root.

    Args:
        name: For messages.
        links: A link's name for each role, such as `left_knee`, in the place of the one found.
        revision: Of the body's file. An older model's body keeps the rules that it had.

    Attributes:
        stance: A robot's standing `qpos`, about which it is retargeted. None for any other body.
        root_frame: Where the root is in the frame that the body's file gives it, if it was moved.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        name: str,
        links: Mapping[str, str] | None = None,
        revision: int = REVISION,
    ) -> None:
        if not kinematics.has_free_root(model):
            raise InputError(f"{name} has no free root joint, so motion clips cannot move it.")
        self.model = model
        self.name = name
        self._links = dict(links or {})
        self.revision = revision
        self.root = int(model.jnt_bodyid[0])
        self.bodies = np.flatnonzero(model.body_rootid == self.root).tolist()
        self.positions = model.nq - 2  # the state's columns before its velocities
        self._round_shapes = revision >= STRICT_REVISION  # else a cylinder counts as its box
        # The joints that follow others. A body that knows its motors may tell them better.
        coupled = (model.eq_type == JOINT_EQUALITY) & model.eq_active0
        self.followers: list[int] = sorted(set(model.eq_obj1id[coupled].tolist()))
        self.stance: np.ndarray | None = None
        self.root_frame: RaisedRoot | None = None
        self._spheres: dict[int, tuple[list[Point], float]] = {}  # by geom, with their radius

    def use_model(self, model: mujoco.MjModel) -> None:
        """Go on with another compilation of the same body, whose geoms may have other numbers."""
        self.model = model
        self._spheres.clear()

    def with_links(self, links: Mapping[str, str]) -> "Rig":
        """The same body, with the links that `links` names for their roles laid over its own."""
        rig = Rig(self.model, self.name, self._links | dict(links), self.revision)
        rig.followers = self.followers
        rig.stance = self.stance
        rig.root_frame = self.root_frame
        return rig

    def pose(self, qpos: Tensor) -> Pose:
        """Every link's frame in the world, for `qpos` [..., nq]."""
        return kinematics.forward(self.model, qpos)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes how a clip is retargeted onto the body."""
        model = self.model
        links = (model.body_pos, model.body_quat, model.body_parentid, model.body_mass)
        joints = (model.jnt_type, model.jnt_pos, model.jnt_axis, model.jnt_range, model.qpos0)
        geoms = (model.geom_size, model.geom_pos, model.geom_quat, model.geom_contype)
        arrays = (*links, *joints, *geoms, model.eq_data, self.rest)
        content = b"".join(array.tobytes() for array in arrays)
        content += bytes([self.revision, self.stance is None])
        return hashlib.sha256(content + model.names + repr(self._links).encode()).hexdigest()

    @functools.cached_property
    def anatomy(self) -> Anatomy | None:
        """Its legs, arms and trunk. None if it has no legs."""
        if self.stance is not None:
            return anatomy_of(self.model, self.stance)
        return anatomy_of(self.model, kinematics.within_ranges(self.model, self.model.qpos0))

    @functools.cached_property
    def upright(self) -> np.ndarray:
        """The default `qpos`, rotated if need be so that the body stands facing along x."""
        qpos = self.model.qpos0.copy()
        if self.stance is not None:
            qpos[3:7] = self.stance[3:7]
        elif self.revision >= STRUCTURE_REVISION and self.anatomy:
            qpos = upright(self.anatomy, qpos)
        elif self._by_name:
            positions = self.pose(torch.from_numpy(qpos)).locate(list(self._by_name.values()))
            qpos = named_upright(qpos, dict(zip(self._by_name, positions.numpy(), strict=True)))
        return qpos

    @property
    def rest(self) -> np.ndarray:
        """The `qpos` in which it stands with level feet, facing along x."""
        return self.upright if self.stance is None else self.stance

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the body was taken."""
        if self.stance is not None or np.array_equal(self.upright, self.model.qpos0):
            return []
        return [f"turned {self.name} to stand upright, facing along x."]

    @functools.cached_property
    def _names(self) -> list[str]:
        """Those of the bodies, and then those of the geoms."""
        model = self.model
        names = [model.body(body).name for body in range(model.nbody)]
        return names + [model.geom(geom).name for geom in range(model.ngeom)]

    @functools.cached_property
    def _named_roles(self) -> dict[str, int]:
        """For an older model's body: the index in `_names` of each role that its names told."""
        if self.revision >= STRUCTURE_REVISION:
            return {}
        model = self.model
        parents = [-1, *model.body_parentid[1:].tolist(), *model.geom_bodyid.tolist()]
        return recognise(self._names, parents, self._links, self.name, model.nbody)

    @functools.cached_property
    def _by_name(self) -> dict[str, Point]:
        """The landmarks of those roles, if they are all that are needed."""
        if not self._named_roles.keys() >= set(REQUIRED):
            return {}
        return {role: self._landmark(index) for role, index in self._named_roles.items()}

    def _by_structure(self) -> dict[str, Point]:
        """A biped's landmarks, but for those that the user names."""
        points: dict[str, Point] = {}
        anatomy = self.anatomy
        if anatomy and len(anatomy.legs) == len(SIDES):
            for roles, limbs in ((LEG, anatomy.legs), (ARM, anatomy.arms)):
                for side, limb in zip(SIDES, limbs, strict=False):
                    found = zip(roles, (limb.top, limb.middle, limb.end), strict=True)
                    points |= {f"{side}_{role}": point for role, point in found}
        given = given_roles(self._names, self._links, self.name)
        for role, index in given.items():
            is_shared = list(given.values()).count(index) > 1  # a forearm, as elbow and as wrist
            if role not in points or not (is_shared or index == points[role].body):
                points[role] = self._landmark(index)
        return points

    @functools.cached_property
    def _known_landmarks(self) -> dict[str, Point]:
        points = dict(self._by_name or self._by_structure())
        for side in SIDES:
            points.pop(f"{side}_toe", None)
            if self._has_ankle_joint(side, points):
                points[f"{side}_toe"] = self._ball_of_foot(points[f"{side}_ankle"])
        return points

    def _has_ankle_joint(self, side: str, points: Mapping[str, Point]) -> bool:
        model = self.model
        if self._by_name:
            index = self._named_roles[f"{side}_ankle"]
            return bool(index < model.nbody and model.body_jntnum[index])
        ankle = points.get(f"{side}_ankle")
        knee = points.get(f"{side}_knee")
        return bool(ankle and knee and ankle.body != knee.body and model.body_jntnum[ankle.body])

    @functools.cached_property
    def landmarks(self) -> dict[str, Point]:
        """A biped's joints by role. Only a body with ankle joints has toes.

        One without arms has no elbows or wrists, and its shoulders are points above its hips.
        """
        points = self._known_landmarks
        if not all(f"{side}_{role}" in points for side in SIDES for role in LEG):
            count = len(self.anatomy.legs) if self.anatomy else "no"
            raise InputError(
                f"{self.name} stands on {count} legs, and the motion of two legs cannot be put on "
                "it. Give it a clip of a body with as many legs. If it is a biped, give it a "
                "keyframe named stand in which it stands, with only its feet on the floor."
            )
        if all(role in points for role in REQUIRED):
            return points
        legs = {role: point for role, point in points.items() if not role.endswith(ARM)}
        return legs | {f"{side}_shoulder": self._above_hip(side) for side in SIDES}

    def _above_hip(self, side: str) -> Point:
        pose = self.pose(torch.tensor(self.rest))
        hip, ankle = pose.locate([self._known_landmarks[f"{side}_{role}"] for role in LEG[::2]])
        link = self.anatomy.pelvis if self.anatomy else self.root
        above = hip + TRUNK_HEIGHT * (hip - ankle).norm() * hip.new_tensor([0, 0, 1])
        return pose.point(link, above)

    @property
    def extremities(self) -> list[Point]:
        """A biped's feet and hands. For any other body, the ends of its branches."""
        roles = [f"{side}_{limb[-1]}" for limb in LIMBS for side in SIDES]
        if self._named_roles.keys() >= set(roles):
            return [self._landmark(self._named_roles[role]) for role in roles]
        if self.revision >= STRUCTURE_REVISION and roles[0] in self._known_landmarks:
            return [self._known_landmarks[role] for role in roles if role in self._known_landmarks]
        leaves = [body for body in self.bodies if body not in self.model.body_parentid]
        return [Point(body, tuple(self.model.body_ipos[body])) for body in leaves]

    def _landmark(self, index: int) -> Point:
        """For an index of `_names`: a geom's centre, a link's joint, or its centre of mass."""
        model = self.model
        if index >= model.nbody:
            geom = index - model.nbody
            return Point(int(model.geom_bodyid[geom]), tuple(model.geom_pos[geom]))
        if model.body_jntnum[index]:
            return Point(index, tuple(model.jnt_pos[model.body_jntadr[index]]))
        return Point(index, tuple(model.body_ipos[index]))

    def links_named(self, patterns: Sequence[str], where: str) -> list[int]:
        """The links that match any of the names, in which * stands for any text."""
        names = {self.model.body(body).name: body for body in self.bodies}
        found: set[int] = set()
        for pattern in patterns:
            if pattern in names:
                found.add(names[pattern])
                continue
            matches = [body for name, body in names.items() if fnmatch.fnmatchcase(name, pattern)]
            if not matches:
                raise InputError(
                    f"{where} names the link {pattern}, but {self.name} has none."
                    f"{suggest(pattern, names)} Its links are {', '.join(names)}."
                )
            found.update(matches)
        return sorted(found)

    def link_named(self, name: str, where: str) -> int:
        """The one link that matches a name. `where` is the option that gave it, for messages."""
        first, *others = self.links_named([name], where)
        if others:
            raise InputError(f"{where} needs one link, but {name} matches several. Name one.")
        return first

    def below(self, top: int) -> list[int]:
        """A link and all that hang from it."""
        found = [top]
        for body in self.bodies:
            if self.model.body_parentid[body] in found:
                found.append(body)
        return found

    def _ball_of_foot(self, ankle: Point) -> Point:
        """On the sole, between the ankle and the tip."""
        rest = self.pose(torch.tensor(self.rest))
        points, radii = self.surface(self.below(ankle.body))
        if not points:
            return Point(ankle.body)
        centres = rest.locate(points)
        ankle_x, ankle_y, _ = (
            rest.position[ankle.body] if self._by_name else rest.locate([ankle])[0]
        )
        tip_x = (centres[:, 0] + radii).max()
        heights = centres[:, 2] - radii
        ball = torch.stack([ankle_x.lerp(tip_x, BALL_OF_FOOT), ankle_y, heights.min()])
        sole = points[int(heights.argmin())].body  # a robot's ankle has a link for each axis
        return rest.point(sole, ball)

    def surface(self, bodies: list[int] | None = None) -> tuple[list[Point], Tensor]:
        """Spheres, as centres and radii, whose lowest is the lowest point of those bodies."""
        points = []
        radii = []
        for geom in np.flatnonzero(np.isin(self.model.geom_bodyid, bodies or self.bodies)).tolist():
            centres, radius = self._spheres_of(geom)
            points += centres
            radii += [radius] * len(centres)
        return points, torch.tensor(radii, dtype=torch.float64)

    def _spheres_of(self, geom: int) -> tuple[list[Point], float]:
        if geom not in self._spheres:
            centres, radius = spheres_of(self.model, geom, self._round_shapes)
            link = int(self.model.geom_bodyid[geom])
            self._spheres[geom] = [Point(link, tuple(centre)) for centre in centres], radius
        return self._spheres[geom]

    def heights(self, qpos: Tensor) -> tuple[Tensor, np.ndarray]:
        """How far each sphere of `surface` is above the floor [..., spheres], and its link."""
        points, radii = self.surface()
        heights = self.pose(qpos).locate(points)[..., 2] - radii
        return heights, np.array([point.body for point in points])

    def lowest(self, qpos: Tensor) -> Tensor:
        """The height [...] of the body's lowest point."""
        return self.heights(qpos)[0].amin(dim=-1)

    def mirror(self, qpos: Tensor, qvel: Tensor) -> tuple[Tensor, Tensor]:
        """The same motion with left and right exchanged."""
        qpos_map, qvel_map = self._mirror_maps
        return qpos_map(qpos), qvel_map(qvel)

    @functools.cached_property
    def _mirror_maps(self) -> tuple[ColumnMap, ColumnMap]:
        return mirror_maps(self.model, self.bodies, self.name)
