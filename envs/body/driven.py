"""What a character and a robot share: a compiled body whose actuators are position servos."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

import mujoco
import numpy as np

from .actuators import Drive
from .couplings import Coupling, follow, joint_name, transmission
from .file import BodyFile
from .mjcf import compiling
from .rig import Rig
from .root import RaisedRoot, raised_root, with_root

ACTION_TORQUE = 0.25  # of its limit: what one unit of action asks of a joint
DECIMALS = 3  # that an exported policy's metadata has, so the offsets and scales have no more
SAME_ANGLE = 0.01  # radians: a smaller difference is not worth a note

Built = TypeVar("Built")


class DrivenBody:
    """Each array has an entry for each of `joints`, which is the order of the servos too."""

    file: BodyFile
    name: str
    dt: float  # seconds between actions
    model: mujoco.MjModel
    rig: Rig
    joints: np.ndarray
    joint_names: list[str]
    stiffness: np.ndarray
    damping: np.ndarray
    torque: np.ndarray  # the limit, or its larger end
    torque_range: np.ndarray  # [joints, 2]: the least and the greatest
    couplings: list[Coupling]  # the joints that follow others, and are not among `joints`
    stance: np.ndarray  # `qpos`
    feet: list[int]
    links: list[int]  # those that tracking compares, the root first
    notes: list[str]  # all in which it differs from its file
    finger_names: Sequence[str] = ()  # the joints that are held still, and not among `joints`
    raised_root: RaisedRoot | None = None  # where the file has its root on the floor, or turned
    size = 1.0  # below 1 for a small robot, whose clips step lower and slower by as much
    clearance = 0.0  # of the root's height: how far tracking lifts a foot that a clip drags
    free_weight = 1.0  # of a tracking action, on a joint that does not bear the body

    def __deepcopy__(self, _: object) -> Self:
        return self  # Gymnasium copies an env's arguments, and nothing changes this one

    def _build_on_trunk(self, build: Callable[[BodyFile], Built]) -> Built:
        """Call `build`, which sets `model` and `stance`: again, if the root's frame must move."""
        file = self.file
        with compiling(self.name):
            built = build(file)
            for find in (self._raised_root, self._turned_root):
                change = find()
                if change:
                    file = with_root(file, change)
                    built = build(file)
                    self.raised_root = self.raised_root.then(change) if self.raised_root else change
        self.rig.root_frame = self.raised_root
        return built

    def _raised_root(self) -> RaisedRoot | None:
        return raised_root(self.model, self.stance, self.file) if self.file.strict else None

    def _turned_root(self) -> RaisedRoot | None:
        """Only a robot's tasks read directions in the root's frame."""
        return None

    def _configured(self, key: str, values: np.ndarray) -> np.ndarray:
        """`values` [joints], with those that the config sets. It may name fingers too."""
        names = [*self.joint_names, *self.finger_names]
        padded = np.pad(values, (0, len(self.finger_names)))
        return self.file.configured(key, padded, names)[: len(values)]

    def _set_torque_limits(self, drives: list[Drive]) -> None:
        """From the file's `drives`, one for each joint. A config's `torque` holds both ways."""
        given = self._configured("torque", np.full(len(drives), np.nan))[:, None]
        stated = np.array([drive.torque_range for drive in drives])
        self.torque_range = np.where(np.isnan(given), stated, given * (-1, 1))
        self.torque = np.abs(self.torque_range).max(axis=1)

    def own_poses(self, qpos: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """A clip's `qpos` [frames, nq] as this body can take it, and a note on each change.

        The followers go where their leaders put them, and fingers stay in their default pose.
        """
        notes = []
        followed = follow(self.model, self.couplings, qpos)
        gaps = np.abs(followed - qpos).max(axis=0)
        if gaps.max() > SAME_ANGLE:
            joint = np.flatnonzero(self.model.jnt_qposadr == gaps.argmax())[0]
            notes.append(
                "set the joints that follow others or are held still, which moved "
                f"{joint_name(self.model, joint)} by up to {gaps.max():.2f} rad."
            )
            qpos = followed
        return qpos, notes

    @property
    def push_scale(self) -> float:
        """The factor on a push, so that it upsets this body as much as one of the usual size."""
        return math.sqrt(self.size)

    @functools.cached_property
    def angles(self) -> np.ndarray:
        """The joints' columns in `qpos`."""
        return self.model.jnt_qposadr[self.joints]

    @functools.cached_property
    def speeds(self) -> np.ndarray:
        """The joints' columns in `qvel`."""
        return self.model.jnt_dofadr[self.joints]

    @functools.cached_property
    def transmission(self) -> np.ndarray:
        """[nv, joints]: `qvel` of the standing body when one joint turns at 1 rad/s."""
        return transmission(self.model, self.couplings, self.joints, self.stance)

    @functools.cached_property
    def default(self) -> np.ndarray:
        """For a robot, and in tracking, a joint's target is `default + scale * action`."""
        return self.stance[self.angles].round(DECIMALS)

    @functools.cached_property
    def scale(self) -> np.ndarray:
        """[joints]: the radians by which one unit of action moves a target."""
        reach = np.where(np.isfinite(self.torque), self.torque / self.stiffness, 1.0)
        return np.maximum(ACTION_TORQUE * reach, self._least_scale()).round(DECIMALS)

    def _least_scale(self) -> np.ndarray:
        """[joints], in radians."""
        return np.full(len(self.joints), 10.0**-DECIMALS)

    @functools.cached_property
    def ends(self) -> list[int]:
        """Where in `links` the hands and feet are."""
        return [i for i, link in enumerate(self.links) if is_end(self.rig, link, self.links)]


def is_end(rig: Rig, link: int, links: list[int]) -> bool:
    """Whether none of `links` hangs from `link`."""
    return not set(rig.below(link)[1:]) & set(links)
