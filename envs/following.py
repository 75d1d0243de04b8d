"""Actions that make a simulated body follow given states, for a policy to rehearse."""

from collections.abc import Callable

import mujoco
import torch
from torch import Tensor

from .kinematics import has_free_root

PROBE = 0.3  # of an actuator's range: the push from which its effect is measured
# Each step, the torques take out this share of a joint's error in speed and, by speeding it up, of
# its error in angle.
SPEED_GAIN, ANGLE_GAIN = 0.3, 0.1
RIDGE = 1.0  # (rad/s)^2: a push that changes less than about this is not worth making


def jostled(model: mujoco.MjModel, state: Tensor, generator: torch.Generator) -> Tensor:
    """Add noise to states: a little to the root, and more to the joints."""
    positions = state.shape[1] - model.nv
    free = has_free_root(model)
    sizes = torch.cat([torch.full((positions,), 0.1), torch.full((model.nv,), 1.2)])
    sizes[: 5 if free else 2], sizes[0] = 0.05, 0.02
    sizes[positions : positions + (3 if free else 2)] = 0.3
    state = state + sizes * torch.randn(state.shape, generator=generator)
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

    `outcome` gives the velocities that controls lead to, which contacts apart is a linear map. The
    result also corrects each copy's `error` [copies, N, state].
    """
    reach = torch.tensor(model.actuator_ctrlrange[:, 1]).float()
    pushes = torch.cat([torch.zeros(1, model.nu), PROBE * reach.diag()])
    coasting, *pushed = (outcome(push.expand(len(wanted), -1)) for push in pushes)
    effects = (torch.stack(pushed, dim=1) - coasting[:, None]).nan_to_num(0, 0, 0) / PROBE
    gram = effects @ effects.mT + RIDGE * torch.eye(model.nu)
    inverse = torch.linalg.solve(gram.double(), effects.double()).float()  # [N, actuators, nv]
    joints = model.actuator_trnid[:, 0]
    angles = model.jnt_qposadr[joints] - model.nq - model.nv  # counted from the state's end
    change = (wanted - coasting).nan_to_num(0, 0, 0).repeat(len(error), 1, 1)
    speeds = model.jnt_dofadr[joints]
    change[..., speeds] -= (
        SPEED_GAIN * error[..., speeds - model.nv] + ANGLE_GAIN / dt * error[..., angles]
    )
    return reach * (inverse @ change[..., None])[..., 0].clamp(-1, 1)
