"""A humanoid MJCF body as motion sees it: its landmarks, its surface and its symmetry."""

import fnmatch
import functools
import hashlib
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from magail.base.errors import InputError, suggest

from . import kinematics
from .couplings import JOINT_EQUALITY
from .kinematics import Point, Pose
from .mirror import ColumnMap, mirror_maps
from .roles import LIMBS, REQUIRED, SIDES, recognise, require_all
from .surface import spheres_of

ASKEW = 0.6  # radians by which a default pose may be off upright, as when it leans
BACKWARDS = 1.5  # a foot points so if its heel is that many times as long as its front
BALL_OF_FOOT = 0.75  # of the way from the ankle to the tip


class Rig:
    """A body with a free root.

    Args:
        name: For messages.
        links: A link's name for each role, such as `left_knee`, that its names do not tell.
        round_shapes: If False, a cylinder or an ellipsoid counts as its box, as older models
            expect.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        name: str,
        links: Mapping[str, str] | None = None,
        round_shapes: bool = True,
    ) -> None:
        if not kinematics.has_free_root(model):
            raise InputError(f"{name} has no free root joint, so motion clips cannot move it.")
        self.model = model
        self.name = name
        self._links = dict(links or {})
        self.root = int(model.jnt_bodyid[0])
        self.bodies = np.flatnonzero(model.body_rootid == self.root).tolist()
        self.positions = model.nq - 2  # the state's columns before its velocities
        self._round_shapes = round_shapes
        # The joints that follow others. A body that knows its motors may tell them better.
        coupled = (model.eq_type == JOINT_EQUALITY) & model.eq_active0
        self.followers: list[int] = sorted(set(model.eq_obj1id[coupled].tolist()))

    def with_links(self, links: Mapping[str, str]) -> "Rig":
        """The same body, with the links that `links` names for their roles laid over its own."""
        rig = Rig(self.model, self.name, self._links | dict(links), self._round_shapes)
        rig.followers = self.followers
        return rig

    def pose(self, qpos: Tensor) -> Pose:
        """Every link's frame in the world, for `qpos` [..., nq]."""
        return kinematics.forward(self.model, qpos)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes how a clip is retargeted onto the body."""
        model = self.model
        links = (model.body_pos, model.body_quat, model.body_parentid)
        joints = (model.jnt_type, model.jnt_pos, model.jnt_axis, model.jnt_range, model.qpos0)
        geoms = (model.geom_size, model.geom_pos, model.geom_quat, model.geom_contype)
        content = b"".join(array.tobytes() for array in (*links, *joints, *geoms))
        content += bytes([self._round_shapes])
        return hashlib.sha256(content + model.names + repr(self._links).encode()).hexdigest()

    @functools.cached_property
    def _names(self) -> list[str]:
        """Those of the bodies, and then those of the geoms."""
        model = self.model
        names = [model.body(body).name for body in range(model.nbody)]
        return names + [model.geom(geom).name for geom in range(model.ngeom)]

    @functools.cached_property
    def _roles(self) -> dict[str, int]:
        """The index in `_names` of the body that has each role, or failing that of a geom."""
        model = self.model
        parents = [-1, *model.body_parentid[1:].tolist(), *model.geom_bodyid.tolist()]
        return recognise(self._names, parents, self._links, self.name, model.nbody)

    @functools.cached_property
    def upright(self) -> np.ndarray:
        """The default `qpos`, rotated if need be so that a human body stands facing along x."""
        qpos = self.model.qpos0.copy()
        if not self._roles.keys() >= set(REQUIRED):
            return qpos
        corners = ("left_hip", "right_hip", "left_shoulder", "right_shoulder")
        points = [self._landmark(self._roles[role]) for role in corners]
        positions = self.pose(torch.from_numpy(qpos)).locate(points).numpy()
        left, up = np.array([[1, -1, 1, -1], [-1, -1, 1, 1]]) @ positions
        correction = Rotation.align_vectors(np.eye(3)[[2, 1]], [up, left], [np.inf, 1])[0]
        if correction.magnitude() > ASKEW:
            root = correction * Rotation.from_quat(qpos[3:7], scalar_first=True)
            if root.magnitude() <= ASKEW:
                root = Rotation.identity()
            qpos[3:7] = root.as_quat(scalar_first=True)
        return qpos

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the body was taken."""
        if np.array_equal(self.upright, self.model.qpos0):
            return []
        return [f"turned {self.name} to stand upright, facing along x."]

    @functools.cached_property
    def _known_landmarks(self) -> dict[str, Point]:
        model = self.model
        points = {role: self._landmark(index) for role, index in self._roles.items()}
        for side in SIDES:
            points.pop(f"{side}_toe", None)
            ankle = self._roles.get(f"{side}_ankle", model.nbody)
            if ankle < model.nbody and model.body_jntnum[ankle]:  # a foot that can rotate
                points[f"{side}_toe"] = self._ball_of_foot(ankle)
        return points

    @property
    def landmarks(self) -> dict[str, Point]:
        """The limbs' joints by role. Only a body with ankle joints has toes."""
        require_all(self._known_landmarks, self._names, self.name, "links")
        return self._known_landmarks

    @property
    def extremities(self) -> list[Point]:
        """Hands and feet; for a body that is not human, the ends of its limbs."""
        roles = [f"{side}_{limb[-1]}" for limb in LIMBS for side in SIDES]
        if all(role in self._known_landmarks for role in roles):
            return [self._known_landmarks[role] for role in roles]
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

    def _ball_of_foot(self, ankle: int) -> Point:
        """On the sole, between the ankle and the tip."""
        rest = self.pose(torch.tensor(self.upright))
        points, radii = self.surface(self.below(ankle))
        if not points:
            return Point(ankle)
        centres = rest.locate(points)
        ankle_x, ankle_y, _ = rest.position[ankle]
        heel_x = (centres[:, 0] - radii).min()
        tip_x = (centres[:, 0] + radii).max()
        if ankle_x - heel_x > BACKWARDS * (tip_x - ankle_x):
            raise InputError(
                f"The foot {self.model.body(ankle).name} of {self.name} points backwards, so its "
                "left and right may be named the wrong way round. Name them under `links` in a "
                "--mapping file or a body config."
            )
        heights = centres[:, 2] - radii
        ball = torch.stack([ankle_x.lerp(tip_x, BALL_OF_FOOT), ankle_y, heights.min()])
        sole = points[int(heights.argmin())].body  # a robot's ankle has a link for each axis
        offset = (ball - rest.position[sole]) @ rest.rotation[sole]
        return Point(sole, tuple(offset.tolist()))

    def surface(self, bodies: list[int] | None = None) -> tuple[list[Point], Tensor]:
        """Spheres, as centres and radii, whose lowest is the lowest point of those bodies."""
        model = self.model
        points = []
        radii = []
        for geom in np.flatnonzero(np.isin(model.geom_bodyid, bodies or self.bodies)).tolist():
            centres, radius = spheres_of(model, geom, self._round_shapes)
            link = int(model.geom_bodyid[geom])
            points += [Point(link, tuple(centre)) for centre in centres]
            radii += [radius] * len(centres)
        return points, torch.tensor(radii, dtype=torch.float64)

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
