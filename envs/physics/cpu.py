"""MuJoCo's own engine, for many simulations or for one."""

import mujoco
import numpy as np
import torch
from mujoco import batch
from torch import Tensor

from .engine import quiet_mujoco

BLOWN_UP = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
    int(mujoco.mjtWarning.mjWARN_BADCTRL),
]
COUNT = 1  # the column of a batch's warnings that counts them


class CpuPhysics:
    """`count` simulations on `mujoco.batch`, as `Varied` describes them.

    Results do not depend on the number of `threads`.
    """

    asynchronous = False

    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        self.model = model
        self.threads = threads
        self._batch = batch.Batch(model, count, threads)
        self.qpos = torch.from_numpy(self._batch.bind("qpos"))
        self.qvel = torch.from_numpy(self._batch.bind("qvel"))
        self._ctrl = torch.from_numpy(self._batch.bind("ctrl"))

    def field(self, name: str) -> Tensor:
        """A derived MjData field [N, ...]."""
        return torch.from_numpy(self._batch.bind(name).copy())

    def set_integrator(self, integrator: int, timestep: float) -> None:
        """Step with this `mjtIntegrator` and these seconds from now on. `model` keeps its own."""
        self._batch.expand("opt.integrator")[:] = integrator
        self._batch.expand("opt.timestep")[:] = timestep

    def model_field(self, name: str) -> Tensor:
        """An MjModel field with a live row for each simulation."""
        return torch.from_numpy(self._batch.expand(name))

    def model_changed(self) -> None:
        """Derive the constants that follow from the model's fields."""
        self._batch.set_const()

    def step(self, ctrl: Tensor, substeps: int) -> Tensor:
        """Advance, and return which simulations diverged [N]."""
        failed = np.zeros(self._batch.nsim, bool)
        warnings = self._batch.warning[:, :, COUNT]
        warned_before = warnings.copy()
        try:
            with quiet_mujoco():  # divergence is counted, and the log has the count
                if ctrl.ndim == 3:
                    self._batch.rollout(substeps, ctrl.contiguous().numpy())
                else:
                    self._ctrl.copy_(ctrl)
                    self._batch.step(nstep=substeps)
        except batch.SimulationError as error:
            failed[error.ids] = True
        # MuJoCo answers a NaN by restarting from a healthy pose: only its counters tell.
        failed |= warnings[:, BLOWN_UP].any(axis=1)
        if ctrl.ndim == 3:  # `rollout` stops a simulation at any warning, short of its last substep
            failed |= (warnings > warned_before).any(axis=1)
        # It also looks only before each substep, so the last one's result is still unchecked.
        failed |= ~(np.abs(self.qvel.numpy()).max(axis=1) < mujoco.mjMAXVAL)
        return torch.from_numpy(failed)

    def set_state(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Restart the simulations under `mask` [N]."""
        ids = np.flatnonzero(mask.numpy())
        self._batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.qpos.numpy()[ids] = qpos.numpy()[ids]
        self.qvel.numpy()[ids] = qvel.numpy()[ids]
        self._batch.forward(ids, stage=mujoco.mjtStage.mjSTAGE_VEL)

    def check(self) -> None:
        """`step` has reported all."""

    def snapshot(self) -> Tensor:
        """All that the simulations need to go on, on the CPU."""
        return torch.from_numpy(self._batch.state.copy())

    def restore(self, snapshot: Tensor) -> bool:
        """Go on from a snapshot. False if it does not fit."""
        if snapshot.shape != self._batch.state.shape:
            return False
        self._batch.state[:] = snapshot.numpy()
        return True


class SinglePhysics:
    """One ordinary `MjData`, for a plain Gymnasium env, as `Physics` describes it."""

    asynchronous = False
    threads = 1

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.qpos = self.field("qpos")
        self.qvel = self.field("qvel")

    def field(self, name: str) -> Tensor:
        """A derived MjData field [N, ...]."""
        return torch.from_numpy(getattr(self.data, name))[None]

    def step(self, ctrl: Tensor, substeps: int) -> Tensor:
        """Advance, and return which simulations diverged [N]."""
        for control in np.broadcast_to(ctrl[0].numpy(), (substeps, self.model.nu)):
            self.data.ctrl[:] = control
            mujoco.mj_step(self.model, self.data)
        return torch.tensor([self.data.warning.number[BLOWN_UP].any()])

    def set_state(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Restart the simulations under `mask` [N]."""
        if mask[0]:
            mujoco.mj_resetData(self.model, self.data)
            self.qpos[:] = qpos
            self.qvel[:] = qvel
            mujoco.mj_forward(self.model, self.data)

    def check(self) -> None:
        """`step` has reported all."""

    def snapshot(self) -> Tensor:
        """All that the simulations need to go on, on the CPU."""
        return torch.cat([self.qpos, self.qvel], dim=1)

    def restore(self, snapshot: Tensor) -> bool:
        """Go on from a snapshot. False if it does not fit."""
        self.set_state(torch.ones(1), *snapshot.tensor_split([self.model.nq], dim=1))
        return True
