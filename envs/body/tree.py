"""A body's kinematic tree in one pose, and the unbranched limbs that hang from its trunk."""

import functools

import mujoco
import numpy as np

from .kinematics import Point
from .surface import spheres_of

# A branch counts as a limb, and not as a finger, an ear or a rod, from these shares on.
LIMB_REACH = 0.2  # of the longest branch
LIMB_MASS = 0.01  # of the body
ALIKE = 1.5  # the most times by which twins differ, in mass and in reach
FAR_END = 0.9  # of the farthest point of a shape: the points from here on are its end

Chain = list[int]  # links with joints, from the trunk outwards


class Tree:
    """The links that have joints. A link that is fixed to another counts as a part of that one.

    Attributes:
        data: The kinematics in the pose `qpos`.
        children: By link, the links that are jointed to it.
    """

    def __init__(self, model: mujoco.MjModel, qpos: np.ndarray) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.data.qpos[:] = qpos
        mujoco.mj_kinematics(model, self.data)
        self.root = int(model.jnt_bodyid[0])
        moving = np.flatnonzero((model.body_rootid == self.root) & (model.body_jntnum > 0))
        self.children: dict[int, list[int]] = {link: [] for link in moving.tolist()}
        for link in moving[1:].tolist():
            self.children[self.parent(link)].append(link)
        self._shapes = {link: self._shapes_of(link) for link in self.children}
        self._reach: dict[int, float] = {}
        for link in reversed(self.children):
            self._reach[link] = self._reach_of(link)

    def parent(self, link: int) -> int:
        """The link that it is jointed to."""
        return int(self.model.body_weldid[self.model.body_parentid[link]])

    def joints(self, links: Chain) -> list[int]:
        """Those that move the links, in their order."""
        return np.flatnonzero(np.isin(self.model.jnt_bodyid, links)).tolist()

    def below(self, link: int) -> list[int]:
        """A link and all that hang from it."""
        return [link, *(lower for child in self.children[link] for lower in self.below(child))]

    def anchor(self, link: int) -> np.ndarray:
        """Where its first joint is [3]."""
        return self.data.xanchor[self.model.body_jntadr[link]]

    def mass(self, link: int) -> float:
        """With all that hangs from it."""
        return float(self.model.body_subtreemass[link])

    def reach(self, link: int) -> float:
        """The metres from its joint to the farthest end that hangs from it, along the links."""
        return self._reach[link]

    def locate(self, point: Point) -> np.ndarray:
        """Its position in the world [3]."""
        return self.data.xpos[point.body] + self.data.xmat[point.body].reshape(3, 3) @ point.offset

    def point(self, link: int, position: np.ndarray) -> Point:
        """The point of a link that is at `position` [3] in the world."""
        offset = (position - self.data.xpos[link]) @ self.data.xmat[link].reshape(3, 3)
        return Point(link, tuple(offset.round(12).tolist()))

    def spheres(self, links: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The centres [spheres, 3] and the radii of those links' surfaces."""
        shapes = [shape for link in links for shape in self._shapes[link]]
        centres = np.concatenate([points for points, _ in shapes])
        radii = np.concatenate([np.full(len(points), radius) for points, radius in shapes])
        return centres, radii

    def far_end(self, links: list[int], start: np.ndarray) -> np.ndarray:
        """The middle [3] of that end of the links' shapes which is farthest from `start`."""
        shapes = [shape for link in links for shape in self._shapes[link]]
        distances = [np.linalg.norm(points - start, axis=1) + radius for points, radius in shapes]
        farthest = int(np.argmax([one.max() for one in distances]))
        at_end = distances[farthest] >= FAR_END * distances[farthest].max()
        return shapes[farthest][0][at_end].mean(axis=0)

    def are_alike(self, first: int, second: int) -> bool:
        """Whether two branches are about as heavy and as long."""
        sizes = np.array([[self.mass(link), self.reach(link)] for link in (first, second)])
        return bool((sizes.max(axis=0) <= ALIKE * sizes.min(axis=0)).all())

    def chain(self, link: int) -> Chain:
        """From a link outwards, along the heaviest child of each."""
        links = [link]
        while self.children[links[-1]]:
            links.append(max(self.children[links[-1]], key=self.mass))
        return links

    @functools.cached_property
    def trunk(self) -> list[int]:
        """The root, and the links on the way to each place where a pair of limbs begins."""
        links = [self.root]
        for link in links:
            links += [child for child in self.children[link] if self._forks(child)]
        return links

    @functools.cached_property
    def limbs(self) -> list[Chain]:
        """The branches of the trunk that are large enough to be a leg, an arm, a neck or a tail."""
        branches = [child for link in self.trunk for child in self.children[link]]
        own = [link for link in branches if link not in self.trunk]
        return [self.chain(link) for link in own if self.mass(link) >= self._least_mass]

    @functools.cached_property
    def _least_mass(self) -> float:
        return LIMB_MASS * min(self.mass(self.root), 2 * self._jointed_mass)

    @property
    def _jointed_mass(self) -> float:
        return sum(map(self.mass, self.children[self.root]))

    def is_long(self, link: int) -> bool:
        """Whether a branch could be a leg or an arm."""
        longest = max(map(self.reach, self.children[self.root]))
        return self.reach(link) >= LIMB_REACH * longest and self.mass(link) >= self._least_mass

    def _forks(self, top: int) -> bool:
        """Whether twin limbs begin in a branch, and are most of its length, as fingers are not."""
        for link in self.below(top):
            long = [child for child in self.children[link] if self.is_long(child)]
            long = [child for child in long if self.reach(child) > self.reach(top) / 3]
            if any(self.are_alike(one, other) for one in long for other in long if one != other):
                return True
        return False

    def _shapes_of(self, link: int) -> list[tuple[np.ndarray, float]]:
        """Each geom's spheres in the world. A bare link is twice as long as its mass is far."""
        model = self.model
        data = self.data
        shapes = []
        for geom in np.flatnonzero(model.body_weldid[model.geom_bodyid] == link).tolist():
            centres, radius = spheres_of(model, geom, round_shapes=True)
            body = model.geom_bodyid[geom]
            shapes.append((data.xpos[body] + centres @ data.xmat[body].reshape(3, 3).T, radius))
        if shapes:
            return shapes
        parts = np.flatnonzero(model.body_weldid == link)
        ends = [*data.xpos[parts], 2 * data.xipos[link] - self.anchor(link)]
        return [(end[None], 0.0) for end in ends]

    def _reach_of(self, link: int) -> float:
        anchor = self.anchor(link)
        centres, radii = self.spheres([link])
        reaches = [float((np.linalg.norm(centres - anchor, axis=1) + radii).max())]
        for child in self.children[link]:
            reaches.append(float(np.linalg.norm(self.anchor(child) - anchor)) + self._reach[child])
        return max(reaches)
