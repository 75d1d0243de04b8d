"""A humanoid MJCF body as motion sees it: its landmarks, its surface and its symmetry."""

import fnmatch
import functools
import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from magail.base.errors import InputError, suggest

from . import kinematics
from .couplings import JOINT_EQUALITY
from .kinematics import Point, Pose
from .roles import LIMBS, REQUIRED, SIDES, recognise, require_all

GEOM = mujoco.mjtGeom
ASKEW = 0.6  # radians by which a default pose may be off upright, as when it leans
BACKWARDS = 1.5  # a foot points so if its heel is that many times as long as its front
ROUNDNESS = 0.002  # metres by which a round shape may reach below the points that stand for it


class Rig:
    """A body with a free root. `links` names the roles that its names do not.

    Without `round_shapes`, a cylinder or an ellipsoid counts as its box, as older models expect.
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
        self.model, self.name, self._links = model, name, dict(links or {})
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
        return kinematics.forward(self.model, qpos)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes how a clip is retargeted onto the body."""
        fields = ["body_pos", "body_quat", "body_parentid", "jnt_type", "jnt_pos", "jnt_axis"]
        fields += ["jnt_range", "qpos0", "geom_size", "geom_pos", "geom_quat", "geom_contype"]
        content = b"".join(getattr(self.model, field).tobytes() for field in fields)
        content += bytes([self._round_shapes])
        return hashlib.sha256(content + self.model.names + repr(self._links).encode()).hexdigest()

    @functools.cached_property
    def _roles(self) -> tuple[dict[str, int], list[str]]:
        """The bodies that have a role, or failing those the geoms, and all of their names."""
        model = self.model
        names = [model.body(body).name for body in range(model.nbody)]
        names += [model.geom(geom).name for geom in range(model.ngeom)]
        parents = [-1, *model.body_parentid[1:].tolist(), *model.geom_bodyid.tolist()]
        return recognise(names, parents, self._links, self.name, model.nbody), names

    @functools.cached_property
    def upright(self) -> np.ndarray:
        """The default pose, turned if need be so that a human body stands facing along x."""
        qpos, found = self.model.qpos0.copy(), self._roles[0]
        roles = [f"{side}_{joint}" for joint in ("hip", "shoulder") for side in SIDES]
        if not found.keys() >= set(REQUIRED):
            return qpos
        places = self.pose(torch.from_numpy(qpos)).locate([self._landmark(found[r]) for r in roles])
        left, up = np.array([[1, -1, 1, -1], [-1, -1, 1, 1]]) @ places.numpy()
        turn = Rotation.align_vectors(np.eye(3)[[2, 1]], [up, left], [np.inf, 1])[0]
        if turn.magnitude() > ASKEW:
            own = Rotation.from_quat(qpos[3:7], scalar_first=True)
            own = turn * own if (turn * own).magnitude() > ASKEW else Rotation.identity()
            qpos[3:7] = own.as_quat(scalar_first=True)
        return qpos

    @property
    def notes(self) -> list[str]:
        turned = not np.array_equal(self.upright, self.model.qpos0)
        return [f"turned {self.name} to stand upright, facing along x."] * turned

    @functools.cached_property
    def _found(self) -> tuple[dict[str, Point], list[str]]:
        model, (found, names) = self.model, self._roles
        points = {role: self._landmark(index) for role, index in found.items()}
        for side in SIDES:
            points.pop(f"{side}_toe", None)
            ankle = found.get(f"{side}_ankle", model.nbody)
            if ankle < model.nbody and model.body_jntnum[ankle]:  # a foot that can be turned
                points[f"{side}_toe"] = self._ball_of_foot(ankle)
        return points, names

    @property
    def landmarks(self) -> dict[str, Point]:
        """The limbs' joints by role. Only a body with ankle joints has toes."""
        require_all(*self._found, self.name, "links")
        return self._found[0]

    @property
    def extremities(self) -> list[Point]:
        """Hands and feet; for a body that is not human, the ends of its limbs."""
        roles = [f"{side}_{limb[-1]}" for limb in LIMBS for side in SIDES]
        if all(role in self._found[0] for role in roles):
            return [self._found[0][role] for role in roles]
        leaves = [body for body in self.bodies if body not in self.model.body_parentid]
        return [Point(body, tuple(self.model.body_ipos[body])) for body in leaves]

    def _landmark(self, index: int) -> Point:
        model = self.model
        if (geom := index - model.nbody) >= 0:
            return Point(int(model.geom_bodyid[geom]), tuple(model.geom_pos[geom]))
        if model.body_jntnum[index]:
            return Point(index, tuple(model.jnt_pos[model.body_jntadr[index]]))
        return Point(index, tuple(model.body_ipos[index]))

    def links_named(self, patterns: Sequence[str], where: str) -> list[int]:
        """The links that match any of the names, in which * stands for any text."""
        names = {self.model.body(body).name: body for body in self.bodies}
        found: set[int] = set()
        for pattern in patterns:
            matches = [names[pattern]] if pattern in names else []
            matches = matches or [b for n, b in names.items() if fnmatch.fnmatchcase(n, pattern)]
            if not matches:
                raise InputError(
                    f"{where} names the link {pattern}, but {self.name} has none."
                    f"{suggest(pattern, names)} Its links are {', '.join(names)}."
                )
            found.update(matches)
        return sorted(found)

    def link_named(self, name: str, where: str) -> int:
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
        """On the sole, three quarters of the way from the ankle to the tip."""
        rest = self.pose(torch.tensor(self.upright))
        points, radii = self.surface(self.below(ankle))
        if not points:
            return Point(ankle)
        places, (x, y, _) = rest.locate(points), rest.position[ankle]
        if x - (places[:, 0] - radii).min() > BACKWARDS * ((places[:, 0] + radii).max() - x):
            raise InputError(
                f"The foot {self.model.body(ankle).name} of {self.name} points backwards, so its "
                "left and right may be named the wrong way round. Name them under `links` in a "
                "--mapping file or a body config."
            )
        heights = places[:, 2] - radii
        ball = torch.stack([x.lerp((places[:, 0] + radii).max(), 0.75), y, heights.min()])
        sole = points[int(heights.argmin())].body  # a robot's ankle has a link for each axis
        return Point(sole, tuple(((ball - rest.position[sole]) @ rest.rotation[sole]).tolist()))

    def surface(self, bodies: list[int] | None = None) -> tuple[list[Point], Tensor]:
        """Spheres, as centres and radii, whose lowest is the lowest point of those bodies."""
        model, points, radii = self.model, [], []
        for geom in np.flatnonzero(np.isin(model.geom_bodyid, bodies or self.bodies)):
            kind, size = GEOM(model.geom_type[geom]), model.geom_size[geom]
            radius = size[0] if kind in (GEOM.mjGEOM_SPHERE, GEOM.mjGEOM_CAPSULE) else 0.0
            if kind == GEOM.mjGEOM_MESH:
                mesh = model.geom_dataid[geom]
                corners = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
                directions = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
                local = corners[np.unique((corners @ directions.T).argmax(axis=0))]
            elif kind == GEOM.mjGEOM_CYLINDER and self._round_shapes:
                local = _rims(*size[:2])
            elif kind == GEOM.mjGEOM_ELLIPSOID and self._round_shapes:
                radius = size.min()
                local = _ellipsoid_core(size)
            else:
                half = model.geom_aabb[geom, 3:] - radius
                local = np.unique(half * list(itertools.product((-1, 1), repeat=3)), axis=0)
            turn = kinematics.rotation(torch.tensor(model.geom_quat[geom])).numpy()
            places = model.geom_pos[geom] + local @ turn.T
            points += [Point(int(model.geom_bodyid[geom]), tuple(place)) for place in places]
            radii += [radius] * len(places)
        return points, torch.tensor(radii, dtype=torch.float64)

    def heights(self, qpos: Tensor) -> tuple[Tensor, np.ndarray]:
        """How far each sphere of `surface` is above the floor [..., spheres], and its link."""
        points, radii = self.surface()
        return self.pose(qpos).locate(points)[..., 2] - radii, np.array([p.body for p in points])

    def lowest(self, qpos: Tensor) -> Tensor:
        """The height [...] of the body's lowest point."""
        return self.heights(qpos)[0].amin(dim=-1)

    def mirror(self, qpos: Tensor, qvel: Tensor) -> tuple[Tensor, Tensor]:
        """The same motion with left and right exchanged."""
        (q_from, q_sign), (v_from, v_sign) = self._mirror_maps
        mirrored = qpos[..., q_from] * qpos.new_tensor(q_sign)
        return mirrored, qvel[..., v_from] * qvel.new_tensor(v_sign)

    @functools.cached_property
    def _mirror_maps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        model, flip = self.model, np.array([1.0, -1.0, 1.0])
        data = mujoco.MjData(model)
        data.qpos[3:7] = (1, 0, 0, 0)
        mujoco.mj_kinematics(model, data)
        anchors = data.xanchor - data.xanchor[0]
        maps = [(np.arange(size), np.ones(size)) for size in (model.nq, model.nv)]
        for joint in np.flatnonzero(np.isin(model.jnt_bodyid, self.bodies)):
            kind = model.jnt_type[joint]
            alike = data.xaxis @ (data.xaxis[joint] * flip)
            apart = np.linalg.norm(anchors - anchors[joint] * flip, axis=1)
            misfit = apart + 1 - np.abs(alike) + (model.jnt_type != kind)
            if misfit[twin := misfit.argmin()] > 0.02:
                raise InputError(
                    f"{self.name} is not symmetric: the joint {model.joint(joint).name} has no "
                    "mirror image. Use --no-mirror."
                )
            turn = -flip  # a mirror reverses the sense of rotations
            signs: tuple[Any, ...] = {
                kinematics.FREE: ([*flip, 1, *turn], [*flip, *turn]),
                kinematics.BALL: ([1, *turn], turn),
                kinematics.SLIDE: ([np.sign(alike[twin])],) * 2,
            }.get(kind, ([-np.sign(alike[twin])],) * 2)
            addresses = (model.jnt_qposadr, model.jnt_dofadr)
            for (source, sign), starts, own in zip(maps, addresses, signs, strict=True):
                columns = np.arange(len(own))
                source[starts[joint] + columns] = starts[twin] + columns
                sign[starts[joint] + columns] = own
        return maps


def _circle(radius: float) -> np.ndarray:
    """Points [points, 2] on a circle, with one at each end of both axes."""
    widest = 2 * np.arccos(max(1 - ROUNDNESS / max(radius, ROUNDNESS), 0))
    count = 4 * min(math.ceil(np.pi / 2 / widest), 8)
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _rims(radius: float, half_length: float) -> np.ndarray:
    """Points [points, 3] on both rims of a cylinder along z."""
    return np.array([[x, y, z] for x, y in _circle(radius) for z in (-half_length, half_length)])


def _ellipsoid_core(radii: np.ndarray) -> np.ndarray:
    """The centres [points, 3] of spheres of the least radius, which together nearly fill it."""
    longer = np.argsort(radii)[1:]
    ring = _circle(radii.max()) / radii.max()
    centres = np.zeros((len(ring), 3))
    centres[:, longer] = ring * (radii[longer] - radii.min())
    return centres
