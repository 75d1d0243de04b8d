"""The actions that lead a body with torque motors from one state to the next, found by trial steps.

Each pair of states is a small least-squares problem, which Gauss-Newton steps solve. Its Jacobian
is its own, as the pose and the contacts decide what a motor can move.
"""

import copy

import mujoco
import torch
from torch import Tensor

from .. import interactions
from ..physics.cpu import CpuPhysics
from .integrators import Integrator, count_substeps

TOGETHER = 2048  # pairs, which bounds the memory
PROBE = 0.5  # the action that measures a Jacobian's column, as a share of its bound
PROBE_TIMESTEP = 0.015  # seconds
CORRECTIONS = 5  # of the guess, which begins as no action
DAMPING = 1e-3  # of the mean curvature, as a joint that presses on its limit hardly answers


class _Simulator:
    """Takes one control step of `dt` seconds from each of some states [B, state]."""

    def __init__(
        self, model: mujoco.MjModel, integrator: Integrator, dt: float, state: Tensor, threads: int
    ) -> None:
        self.substeps = count_substeps(dt, integrator.timestep)
        model = copy.copy(model)
        model.opt.integrator = integrator.kind
        model.opt.timestep = dt / self.substeps
        self.physics = CpuPhysics(model, len(state), threads)
        floor_axes = model.nq + model.nv - state.shape[1]
        at_origin = torch.nn.functional.pad(state, (floor_axes, 0))
        self.qpos, self.qvel = at_origin.tensor_split([model.nq], dim=1)

    def velocities_after(self, action: Tensor) -> Tensor:
        """[B, nv]. A simulation that diverges keeps the velocities that it had."""
        physics = self.physics
        physics.qpos.copy_(self.qpos)
        physics.qvel.copy_(self.qvel)
        diverged = physics.step(action, self.substeps)
        interactions.count(len(action))
        return torch.where(diverged[:, None], self.qvel, physics.qvel)


class Inverter:
    """Inverse dynamics of a model, over control steps of `dt` seconds.

    Args:
        integrator: One whose steps are close to the env's own.
    """

    def __init__(
        self, model: mujoco.MjModel, integrator: Integrator, dt: float, threads: int
    ) -> None:
        self.model = model
        self.integrator = integrator
        self.dt = dt
        self.threads = threads
        self.low, self.high = torch.from_numpy(model.actuator_ctrlrange.T.copy())

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The actions [B, action] for states [B, state]. A pair that repeats is solved once."""
        pairs = torch.cat([state, next_state], dim=1).cpu()
        distinct, places = pairs.unique(dim=0, return_inverse=True)
        solved = [self._solve(*some.double().chunk(2, dim=1)) for some in distinct.split(TOGETHER)]
        return torch.cat(solved)[places].float()

    def _solve(self, state: Tensor, next_state: Tensor) -> Tensor:
        simulator = _Simulator(self.model, self.integrator, self.dt, state, self.threads)
        wanted = next_state[:, -self.model.nv :]
        action = state.new_zeros(len(state), self.model.nu)
        effects, reached = self._probe(state)
        for correction in range(CORRECTIONS):
            if correction:
                reached = simulator.velocities_after(action)
            action = self._corrected(action, effects, wanted - reached)
        return action

    def _probe(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Each motor's effect on the velocities [B, action, nv], and those with no action [B, nv].

        Long substeps are enough for that, with the integrator that is stable at any length.
        """
        coarse = Integrator(int(mujoco.mjtIntegrator.mjINT_DISCRETE), PROBE_TIMESTEP)
        simulator = _Simulator(self.model, coarse, self.dt, state, self.threads)
        passive = simulator.velocities_after(state.new_zeros(len(state), self.model.nu))
        sizes = PROBE * self.high
        probed = [simulator.velocities_after(one.expand(len(state), -1)) for one in sizes.diag()]
        return (torch.stack(probed, dim=1) - passive[:, None]) / sizes[:, None], passive

    def _corrected(self, action: Tensor, effects: Tensor, error: Tensor) -> Tensor:
        """One damped Gauss-Newton step. A motor that cannot give more is left out of it."""
        slope = (effects @ error[..., None])[..., 0]
        at_bound = torch.where(slope > 0, action >= self.high, action <= self.low)
        free = effects * ~at_bound[..., None]
        damping = DAMPING * effects.square().sum(dim=2).mean(dim=1) + 1e-12
        curvature = free @ free.mT + damping[:, None, None] * torch.eye(self.model.nu)
        change = torch.linalg.solve(curvature, slope * ~at_bound)
        return (action + change).clamp(self.low, self.high)
