"""The character envs, batched. The plain Gymnasium envs run this same code on one simulation.

An observation is the state (`qpos[2:]`, `qvel`), each link's state, then the goal. An action is a
target for each driven joint.
"""

from collections.abc import Sequence
from typing import Unpack

import torch
from torch import Tensor

from ..body.file import CONTROL_RATE, link_names, read_body
from ..body.servos import Character
from ..features.heading import turn_quat, turn_vector, yaw
from ..features.layout import QPOS_FLOOR, QPOS_QUAT, QVEL_LINEAR, STATE_QUAT
from ..physics.engine import Physics
from ..protocol import Range
from .base import Task, TaskKeywords
from .commands import CharacterCommand
from .events import Event, PositionNoise
from .locomotion import healthy
from .rewards import Term

DT = 1 / CONTROL_RATE
HORIZON = 10 * CONTROL_RATE
LINK_VALUES = 13  # position, orientation, velocity and angular velocity, in the heading frame
TOUCHING = 0.002  # metres above the floor
RESET_NOISE = 0.02  # radians
# How far `perturbed` moves the root's height and orientation, the joints, and then the velocities
# of the root and of all else.
PERTURBATION = (0.02, 0.05, 0.1, 0.3, 1.2)


def character_of(body: object = None, ground_links: Sequence[str] | None = None) -> Character:
    """The character of a file or of a stored body, and by default the built-in one.

    Args:
        ground_links: The links that may touch the floor, if they are not the body's own.
    """
    if isinstance(body, Character):
        return body
    if ground_links is None:
        return Character(read_body(body), None)
    return Character(read_body(body), link_names(ground_links))


class CharacterTask(Task):
    """Pays for following a command of the kind `goal` at `speeds`, or else for staying up."""

    goal: CharacterCommand | None
    cloning_noise = 0.0

    def __init__(
        self,
        character: Character,
        physics: Physics,
        goal: type[CharacterCommand] | None,
        speeds: Range | None,
        **keywords: Unpack[TaskKeywords],
    ) -> None:
        super().__init__(physics, DT, character.stance, QPOS_FLOOR.stop, **keywords)
        self.character = character
        constant = physics.qpos.new_tensor
        self._links = slice(character.rig.root, character.rig.bodies[-1] + 1)
        self._angles = constant(character.angles, dtype=torch.long)
        self._speeds = constant(character.speeds, dtype=torch.long)
        self._lag = constant(character.damping / character.stiffness)  # seconds
        self._reach = constant(character.torque / character.stiffness)  # radians
        self._low = constant(character.low)
        self._high = constant(character.high)
        self._has_fallen = FallDetector(character, physics)
        self._read_links()  # a field must be asked for before the step that fills it

        self.add_event(Event(PositionNoise(self._angles, RESET_NOISE), "reset"))
        if goal:
            self.goal = goal(physics.qpos, speeds or goal.SPEEDS, self.generator)
            self.add_reward(Term(goal.NAME, self.goal.reward))
        else:
            self.add_reward(Term("healthy", healthy))

    def _control(self, action: Tensor) -> Tensor:
        self.position = self._tracked_point()  # a plain env's user may have moved the body
        target = action.clamp(self._low, self._high) - self.sensors.offsets[:, self._angles]
        if self.character.limits_substeps:
            return target
        # The target at which spring and damper cancel. Farther from it than `_reach`, the joint's
        # torque would begin the step past its limit.
        slack = self.physics.qpos[:, self._angles] + self._lag * self.physics.qvel[:, self._speeds]
        return target.clamp(slack - self._reach, slack + self._reach)

    def observe(self) -> tuple[Tensor, Tensor]:
        qpos = self.physics.qpos
        state = torch.cat([qpos[:, QPOS_FLOOR.stop :], self.physics.qvel], dim=1).float()
        groups = [self.sensors.read(state, self.generator), self._read_links().flatten(1)]
        if self.goal:
            groups.append(self.goal.observe(qpos[:, QPOS_FLOOR]).float())
        return torch.cat(groups, dim=1).to(self.device), state.to(self.device)

    def _link_field(self, name: str) -> Tensor:
        return self.physics.field(name)[:, self._links].float()

    def _read_links(self) -> Tensor:
        """[N, links, 13]. After a step it lags by one substep, as Gymnasium's observations do."""
        position = self._link_field("xpos")
        quat = self._link_field("xquat")
        # MuJoCo gives each link's velocity as it would be at the whole body's centre of mass.
        angular_velocity, at_centre = self._link_field("cvel").split(3, dim=-1)
        centre = self._link_field("subtree_com")[:, :1]
        velocity = at_centre + torch.linalg.cross(angular_velocity, position - centre)

        position = position - torch.nn.functional.pad(position[:, :1, :2], (0, 1))
        to_heading_frame = -yaw(quat[:, :1])
        quat = turn_quat(quat, to_heading_frame)
        quat = torch.where(quat[..., :1] < 0, -quat, quat)
        vectors = torch.stack([position, velocity, angular_velocity], dim=2)
        vectors = turn_vector(vectors, to_heading_frame[..., None]).flatten(2)
        return torch.cat([vectors[..., :3], quat, vectors[..., 3:]], dim=-1)

    def _fallen(self) -> Tensor:
        return self._has_fallen()

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """States [B, state] with noise of the sizes in `PERTURBATION`."""
        model = self.character.model
        widths = torch.tensor([1, 4, model.nq - QPOS_QUAT.stop, 3, model.nv - QVEL_LINEAR.stop])
        noise = torch.randn(state.shape, generator=generator)
        noise *= 1.5 * torch.rand(len(state), 1, generator=generator)  # some hardly at all
        state = state + torch.tensor(PERTURBATION).repeat_interleave(widths) * noise
        state[:, STATE_QUAT] /= state[:, STATE_QUAT].norm(dim=1, keepdim=True)
        return state

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The targets that would move weightless joints so. The servos correct any error."""
        columns = self._angles.to(state.device) - QPOS_FLOOR.stop
        before = state[:, columns]
        after = next_state[:, columns]
        return (before + after) / 2 + self._lag.to(before) * (after - before) / DT


class FallDetector:
    """Whether a link is on the floor that may not be [N].

    Those links are taken as spheres, whose heights are linear in each link's height and the last
    row of its rotation.
    """

    def __init__(self, character: Character, physics: Physics) -> None:
        others = [body for body in character.rig.bodies if body not in character.ground]
        points, radii = character.rig.surface(others) if others else ([], torch.zeros(0))
        matrix = torch.zeros(character.model.nbody, 4, len(points), dtype=torch.float64)
        for column, point in enumerate(points):
            matrix[point.body, :, column] = torch.tensor([*point.offset, 1])
        self._to_heights = matrix.flatten(0, 1).to(physics.qpos)
        self._radii = radii.to(physics.qpos)
        self._physics = physics
        self()  # a field must be asked for before the step that fills it

    def __call__(self) -> Tensor:
        w, x, y, z = self._physics.field("xquat").unbind(dim=-1)
        last_row = (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y))
        frames = torch.stack([*last_row, self._physics.field("xpos")[..., 2]], dim=-1)
        return (frames.flatten(1) @ self._to_heights - self._radii < TOUCHING).any(dim=1)
