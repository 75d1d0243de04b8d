"""The character envs, batched. The plain Gymnasium envs run this same code on one simulation.

An observation is the state (`qpos[2:]`, `qvel`), each link's state, then the goal. An action is a
target for each driven joint.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from magail.base.errors import InputError

from ..body.file import CONTROL_RATE, link_names, read_body
from ..body.servos import Character
from ..features.heading import turn_quat, turn_vector, yaw
from ..features.layout import QPOS_FLOOR, STATE_QUAT
from ..physics.engine import Physics
from .base import Task
from .goals import Heading

DT = 1 / CONTROL_RATE
HORIZON = 10 * CONTROL_RATE
LINK_VALUES = 13  # position, orientation, velocity and angular velocity, in the heading frame
TOUCHING = 0.002  # metres above the floor
RESET_NOISE = 0.02  # radians
# How far `perturbed` moves the root's height and orientation, the joints, and then the velocities
# of the root and of all else.
PERTURBATION = (0.02, 0.05, 0.1, 0.3, 1.2)


def character_of(body: Any = None, ground_links: Any = None) -> Character:
    if isinstance(body, Character):
        return body
    return Character(read_body(body), None if ground_links is None else link_names(ground_links))


def speed_range(speeds: Any) -> tuple[float, float] | None:
    """The least and the greatest commanded speed, from one number or two."""
    if speeds is None:
        return None
    try:
        low, high = np.broadcast_to(np.asarray(speeds, float), 2).tolist()
    except (TypeError, ValueError):
        low = high = math.nan
    if not (0 <= low <= high < math.inf and high > 0):
        raise InputError(f"speeds must be [least, greatest] in m/s, but got {speeds!r}.")
    return low, high


class CharacterTask(Task):
    """Pays for its `goal` at `speeds`, or else for staying up. The keywords are `Task`'s."""

    goal: Heading | None
    rehearsal_noise = 0.0

    def __init__(
        self,
        character: Character,
        physics: Physics,
        goal: type[Heading] | None,
        speeds: tuple[float, float] | None,
        **options: Any,
    ) -> None:
        super().__init__(physics, DT, character.stance, QPOS_FLOOR.stop, **options)
        self.character, self.randomisers = character, [self._reset_noise]
        self.goal = goal(physics.qpos, speeds or goal.SPEEDS, self.generator) if goal else None
        self.reward_terms = [self._goal_reward if goal else lambda step: ~step.fallen]
        constant = physics.qpos.new_tensor
        self._links = slice(character.rig.root, character.rig.bodies[-1] + 1)
        self._angles = constant(character.angles, dtype=torch.long)
        self._speeds = constant(character.speeds, dtype=torch.long)
        self._lag = constant(character.damping / character.stiffness)
        self._reach = constant(character.torque / character.stiffness)
        self._bounds = constant(character.low), constant(character.high)
        self._has_fallen = FallDetector(character, physics)
        self._read_links()  # a field must be asked for before the step that fills it

    def _reset_noise(self, qpos: Tensor, qvel: Tensor, generator: torch.Generator) -> None:
        noise = torch.empty_like(qpos[:, self._angles])
        qpos[:, self._angles] += noise.uniform_(-RESET_NOISE, RESET_NOISE, generator=generator)

    def _control(self, action: Tensor) -> Tensor:
        self.position = self._tracked_point()  # a plain env's user may have moved the body
        target = action.clamp(*self._bounds) - self._zeros[:, self._angles]
        if self.character.limits_substeps:
            return target
        # The target at which spring and damper cancel. Farther from it than `_reach`, the joint's
        # torque would begin the step past its limit.
        slack = self.physics.qpos[:, self._angles] + self._lag * self.physics.qvel[:, self._speeds]
        return target.clamp(slack - self._reach, slack + self._reach)

    def observe(self) -> tuple[Tensor, Tensor]:
        qpos = self.physics.qpos
        state = torch.cat([qpos[:, QPOS_FLOOR.stop :], self.physics.qvel], dim=1).float()
        goal = [self.goal.observe(qpos[:, QPOS_FLOOR]).float()] if self.goal else []
        obs = torch.cat([self._sensed(state), self._read_links().flatten(1), *goal], dim=1)
        return obs.to(self.device), state.to(self.device)

    def _read_links(self) -> Tensor:
        """[N, links, 13]. After a step it lags by one substep, as Gymnasium's observations do."""
        fields = map(self.physics.field, ("xpos", "xquat", "cvel", "subtree_com"))
        place, quat, twist, centre = (field[:, self._links].float() for field in fields)
        spin = twist[..., :3]
        velocity = twist[..., 3:] + torch.linalg.cross(spin, place - centre[:, :1])
        place = place - torch.nn.functional.pad(place[:, :1, :2], (0, 1))
        back = -yaw(quat[:, :1])
        quat = turn_quat(quat, back)
        vectors = torch.stack([place, velocity, spin], dim=2)
        turned = turn_vector(vectors, back[..., None]).flatten(2)
        upright = torch.where(quat[..., :1] < 0, -quat, quat)
        return torch.cat([turned[..., :3], upright, turned[..., 3:]], dim=-1)

    def _fallen(self) -> Tensor:
        return self._has_fallen()

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        model = self.character.model
        counts = torch.tensor([1, 4, model.nq - 7, 3, model.nv - 3])
        noise = torch.randn(state.shape, generator=generator)
        noise *= 1.5 * torch.rand(len(state), 1, generator=generator)  # some hardly at all
        state = state + torch.tensor(PERTURBATION).repeat_interleave(counts) * noise
        state[:, STATE_QUAT] /= state[:, STATE_QUAT].norm(dim=1, keepdim=True)
        return state

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The targets that would move weightless joints so. The servos correct any error."""
        before, after = (each[:, self._angles.to(each.device) - 2] for each in (state, next_state))
        return (before + after) / 2 + self._lag.to(before) * (after - before) / DT


class FallDetector:
    """Whether a link is on the floor that may not be.

    Those links are taken as spheres, whose heights are linear in each link's height and the last
    row of its rotation.
    """

    def __init__(self, character: Character, physics: Physics) -> None:
        others = [body for body in character.rig.bodies if body not in character.ground]
        points, radii = character.rig.surface(others) if others else ([], torch.zeros(0))
        matrix = torch.zeros(character.model.nbody, 4, len(points), dtype=torch.float64)
        for column, point in enumerate(points):
            matrix[point.body, :, column] = torch.tensor([*point.offset, 1])
        self._heights, self._radii = matrix.flatten(0, 1).to(physics.qpos), radii.to(physics.qpos)
        self._physics = physics
        self()  # a field must be asked for before the step that fills it

    def __call__(self) -> Tensor:
        w, x, y, z = self._physics.field("xquat").unbind(dim=-1)
        up = (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y))
        frames = torch.stack([*up, self._physics.field("xpos")[..., 2]], dim=-1)
        return (frames.flatten(1) @ self._heights - self._radii < TOUCHING).any(dim=1)
