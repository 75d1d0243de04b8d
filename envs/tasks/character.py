"""The character envs, batched. The plain Gymnasium envs run this same code on one simulation.

An observation is the state (`qpos[2:]`, `qvel`), each link's state, then the goal. An action is a
target for each driven joint.
"""

import time
from typing import Any

import torch
from torch import Tensor

from magail import _moved

from ..body.file import CONTROL_RATE
from ..body.servos import Character
from ..features.heading import turn_quat, turn_vector, yaw
from ..features.layout import STATE_QUAT
from ..physics.engine import Physics
from ..protocol import EnvSpec, Step
from .goals import Heading

DT = 1 / CONTROL_RATE
HORIZON = 10 * CONTROL_RATE
LINK_VALUES = 13  # position, orientation, velocity and angular velocity, in the heading frame
TOUCHING = 0.002  # metres above the floor
RESET_NOISE = 0.02  # radians
# How far `perturbed` moves the root's height and orientation, the joints, and then the velocities of
# the root and of all else.
PERTURBATION = (0.02, 0.05, 0.1, 0.3, 1.2)


class CharacterTask:
    spec: EnvSpec

    def __init__(
        self,
        character: Character,
        physics: Physics,
        goal: type[Heading] | None,
        speeds: tuple[float, float] | None,
        *,
        horizon: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.character, self.physics, self.horizon, self.device = (
            character,
            physics,
            horizon,
            device,
        )
        self.num_envs, self.seconds_simulating = len(physics.qpos), 0.0
        self.asynchronous, self.check = physics.asynchronous, physics.check
        self.generator = torch.Generator(physics.qpos.device).manual_seed(seed)
        self.goal = goal(physics.qpos, speeds or goal.SPEEDS, self.generator) if goal else None
        self.age = physics.qpos.new_zeros(self.num_envs, dtype=torch.long)
        model, constant = character.model, physics.qpos.new_tensor
        self._links = slice(character.rig.root, character.rig.bodies[-1] + 1)
        self._angles = constant(model.jnt_qposadr[character.joints], dtype=torch.long)
        self._speeds = constant(model.jnt_dofadr[character.joints], dtype=torch.long)
        self._lag = constant(character.damping / character.stiffness)
        self._reach = constant(character.torque / character.stiffness)
        self._bounds = constant(character.low), constant(character.high)
        self._stance = constant(character.stance)
        self._heights, self._radii = (part.to(physics.qpos) for part in _height_map(character))
        self._read_links()  # a field must be asked for before the step that fills it

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        physics, mask = self.physics, mask.to(self.age.device)
        if state is None:
            qpos, qvel = self._stance.repeat(self.num_envs, 1), torch.zeros_like(physics.qvel)
            noise = torch.empty_like(qpos[:, self._angles])
            noise.uniform_(-RESET_NOISE, RESET_NOISE, generator=self.generator)
            qpos[:, self._angles] += noise
        else:
            full = torch.nn.functional.pad(state.to(physics.qpos), (2, 0))
            qpos, qvel = full.tensor_split([len(self._stance)], dim=1)
        physics.set_state(mask, qpos, qvel)
        if self.goal:
            self.goal.restart(mask, physics.qpos[:, :2])
        self.age = self.age * ~mask
        return self.observe()

    def step(self, action: Tensor) -> Step:
        physics = self.physics
        before = physics.qpos[:, :2].clone()
        # The target at which spring and damper cancel. Farther from it than `_reach`, the joint's
        # torque would begin the step past its limit.
        slack = physics.qpos[:, self._angles] + self._lag * physics.qvel[:, self._speeds]
        target = (
            action.to(slack).clamp(*self._bounds).clamp(slack - self._reach, slack + self._reach)
        )
        started = time.perf_counter()
        diverged = physics.step(target, self.character.substeps)
        self.seconds_simulating += time.perf_counter() - started
        fallen, position = self._fallen(), physics.qpos[:, :2]
        reward = ~fallen
        if self.goal:
            reward = self.goal.reward(before, position, DT)
            self.goal.advance(position, DT)
        self.age = self.age + 1
        return Step(
            *self.observe(),
            reward=reward[:, None].to(self.device, torch.float32),
            terminated=fallen.to(self.device),
            truncated=(self.age >= self.horizon).to(self.device),
            diverged=diverged.to(self.device),
        )

    def observe(self) -> tuple[Tensor, Tensor]:
        qpos = self.physics.qpos
        state = torch.cat([qpos[:, 2:], self.physics.qvel], dim=1).float()
        goal = [self.goal.observe(qpos[:, :2]).float()] if self.goal else []
        obs = torch.cat([state, self._read_links().flatten(1), *goal], dim=1)
        return obs.to(self.device), state.to(self.device)

    def _read_links(self) -> Tensor:
        """[N, links, 13]. After a step it lags by one substep, as Gymnasium's observations do."""
        place, quat, twist, centre = (
            self.physics.field(name)[:, self._links].float()
            for name in ("xpos", "xquat", "cvel", "subtree_com")
        )
        spin = twist[..., :3]
        velocity = twist[..., 3:] + torch.linalg.cross(spin, place - centre[:, :1])
        place = place - torch.nn.functional.pad(place[:, :1, :2], (0, 1))
        back = -yaw(quat[:, :1])
        quat = turn_quat(quat, back)
        turned = turn_vector(torch.stack([place, velocity, spin], dim=2), back[..., None]).flatten(
            2
        )
        upright = torch.where(quat[..., :1] < 0, -quat, quat)
        return torch.cat([turned[..., :3], upright, turned[..., 3:]], dim=-1)

    def _fallen(self) -> Tensor:
        w, x, y, z = self.physics.field("xquat").unbind(dim=-1)
        up = (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y))
        frames = torch.stack([*up, self.physics.field("xpos")[..., 2]], dim=-1)
        return (frames.flatten(1) @ self._heights - self._radii < TOUCHING).any(dim=1)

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

    def state_dict(self) -> dict[str, Any]:
        saved = {"physics": self.physics.snapshot(), "generator": self.generator.get_state()}
        return saved | {"age": self.age, "goal": self.goal and self.goal.values.clone()}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        # A GPU's generator has another state than the CPU's.
        same_device = saved["generator"].shape == self.generator.get_state().shape
        if not (same_device and self.physics.restore(saved["physics"])):
            return False
        self.generator.set_state(saved["generator"])
        self.age = saved["age"].to(self.age)
        if self.goal:
            self.goal.values = saved["goal"].to(self.goal.values)
        return True

    def close(self) -> None:
        """Nothing to release: the thread pool ends with the object."""


def _height_map(character: Character) -> tuple[Tensor, Tensor]:
    """The surface that must stay off the floor, as spheres.

    Their heights are linear in each body's height and the last row of its rotation.
    """
    others = [body for body in character.rig.bodies if body not in character.ground]
    points, radii = character.rig.surface(others) if others else ([], torch.zeros(0))
    matrix = torch.zeros(character.model.nbody, 4, len(points), dtype=torch.float64)
    for column, point in enumerate(points):
        matrix[point.body, :, column] = torch.tensor([*point.offset, 1])
    return matrix.flatten(0, 1), radii


_moved.restore(__name__)
