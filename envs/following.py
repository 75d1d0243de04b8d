"""Actions that make a simulated body follow given states, for a policy to rehearse."""

from collections.abc import Callable

import mujoco
import torch
from torch import Tensor

from .kinematics import has_free_root

PROBE = 0.3  # of an actuator's range: the push from which its effect is measured
# Contacts make the effects depend on the controls. So they are measured twice, and each time the
# controls are improved in steps of these sizes.
ROUNDS, STEP_SIZES = 2, (1.0, 0.7, 0.7)
# Each step, the torques take out this share of a joint's error in speed and, by speeding it up, of
# its error in angle.
SPEED_GAIN, ANGLE_GAIN = 0.2, 0.05
RIDGE = 1.0  # (rad/s)^2: a push that changes less than about this is not worth making


def jostled(
    model: mujoco.MjModel, state: Tensor, generator: torch.Generator, size: float = 1.0
) -> Tensor:
    """Add noise to states: a little to the root, and more to the joints."""
    positions = state.shape[1] - model.nv
    free = has_free_root(model)
    sizes = torch.cat([torch.full((positions,), 0.1), torch.full((model.nv,), 1.2)])
    sizes[: 5 if free else 2], sizes[0] = 0.05, 0.02
    sizes[positions : positions + (3 if free else 2)] = 0.3
    state = state + size * sizes * torch.randn(state.shape, generator=generator)
    if free:
        state[:, 1:5] /= state[:, 1:5].norm(dim=1, keepdim=True)
    return state


def motor_actions(
    model: mujoco.MjModel,
    dt: float,
    outcome: Callable[[Tensor], Tensor],
    error: Tensor,
    wanted: Tensor,
) -> Tensor:
    """Controls [copies, N, actuators] that reach the velocities `wanted` [N, nv] in one step.

    `outcome` gives the velocities that controls lead to, and Gauss-Newton inverts it. The result
    also corrects each copy's `error` [copies, N, state].
    """
    reach = torch.tensor(model.actuator_ctrlrange[:, 1]).float()

    def miss(action: Tensor) -> Tensor:
        return (wanted - outcome(reach * action)).nan_to_num(0, 0, 0)

    action, each = torch.zeros(len(wanted), model.nu), torch.eye(model.nu)
    for _ in range(ROUNDS):
        gap, pushes = miss(action), torch.where(action > 0, -PROBE, PROBE)
        effects = torch.stack([gap - miss(action + pushes * one) for one in each], dim=1)
        effects = (effects / pushes[..., None]).double()  # [N, actuators, nv]
        inverse = torch.linalg.solve(effects @ effects.mT + RIDGE * each, effects).float()
        for index, size in enumerate(STEP_SIZES):
            gap = miss(action) if index else gap
            action = (action + size * (inverse @ gap[..., None])[..., 0]).clamp(-1, 1)
    joints = model.actuator_trnid[:, 0]
    angles = model.jnt_qposadr[joints] - model.nq - model.nv  # counted from the state's end
    speeds = model.jnt_dofadr[joints]
    excess = SPEED_GAIN * error[..., speeds - model.nv] + ANGLE_GAIN / dt * error[..., angles]
    return reach * (action - (inverse[..., speeds] @ excess[..., None])[..., 0]).clamp(-1, 1)
