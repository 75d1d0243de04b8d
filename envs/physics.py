"""What a batched task needs from a physics engine, and `mujoco.batch` providing it."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

import mujoco
import numpy as np
import torch
from mujoco import batch
from torch import Tensor

BLOWN_UP = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
    int(mujoco.mjtWarning.mjWARN_BADCTRL),
]


@contextlib.contextmanager
def quiet_mujoco() -> Iterator[None]:
    """Inside, MuJoCo neither prints its warnings nor leaves MUJOCO_LOG.TXT behind."""
    before, muted = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    muted.logto_console = muted.logto_file = False
    muted.set()
    try:
        yield
    finally:
        before.set()


class Physics(Protocol):
    """N simulations of one model."""

    model: mujoco.MjModel
    qpos: Tensor  # [N, nq], live
    qvel: Tensor  # [N, nv], live
    asynchronous: bool  # whether reading a result on the host would stall it

    def field(self, name: str) -> Tensor:
        """A derived MjData field. Ask for it once before the step that should fill it.

        After `step` it lags the state by one substep, as it does after `mj_step`.
        """

    def step(self, ctrl: Tensor, substeps: int) -> Tensor:
        """Advance, and return which simulations diverged [N]."""

    def set_state(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Restart the simulations under `mask` [N] from their rows of `qpos` and `qvel`."""

    def check(self) -> None:
        """Raise what went wrong in the steps so far. Called once a rollout."""

    def snapshot(self) -> Tensor: ...

    def restore(self, snapshot: Tensor) -> bool:
        """False if the snapshot is of another engine, MuJoCo version or number of simulations."""


class CpuPhysics:
    """`mujoco.batch`: results do not depend on the number of threads."""

    asynchronous = False

    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        self.model = model
        self._batch = batch.Batch(model, count, threads)
        self.qpos = torch.from_numpy(self._batch.bind("qpos"))
        self.qvel = torch.from_numpy(self._batch.bind("qvel"))
        self._ctrl = torch.from_numpy(self._batch.bind("ctrl"))

    def field(self, name: str) -> Tensor:
        return torch.from_numpy(self._batch.bind(name).copy())

    def step(self, ctrl: Tensor, substeps: int) -> Tensor:
        self._ctrl.copy_(ctrl)
        failed = np.zeros(self._batch.nsim, bool)
        try:
            with quiet_mujoco():  # divergence is counted, and the log has the count
                self._batch.step(nstep=substeps)
        except batch.SimulationError as error:
            failed[error.ids] = True
        # MuJoCo answers a NaN by restarting from a healthy pose: only its counters tell.
        failed |= self._batch.warning[:, BLOWN_UP, 1].any(axis=1)
        # It also looks only before each substep, so the last one's result is still unchecked.
        failed |= ~(np.abs(self.qvel.numpy()).max(axis=1) < mujoco.mjMAXVAL)
        return torch.from_numpy(failed)

    def set_state(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        ids = np.flatnonzero(mask.numpy())
        self._batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.qpos.numpy()[ids] = qpos.numpy()[ids]
        self.qvel.numpy()[ids] = qvel.numpy()[ids]
        self._batch.forward(ids, stage=mujoco.mjtStage.mjSTAGE_VEL)

    def check(self) -> None:
        """`step` has reported all."""

    def snapshot(self) -> Tensor:
        return torch.from_numpy(self._batch.state.copy())

    def restore(self, snapshot: Tensor) -> bool:
        if snapshot.shape != self._batch.state.shape:
            return False
        self._batch.state[:] = snapshot.numpy()
        return True


class SinglePhysics:
    """One ordinary `MjData`, for a plain Gymnasium env."""

    asynchronous = False

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.qpos, self.qvel = self.field("qpos"), self.field("qvel")

    def field(self, name: str) -> Tensor:
        return torch.from_numpy(getattr(self.data, name))[None]

    def step(self, ctrl: Tensor, substeps: int) -> Tensor:
        self.data.ctrl[:] = ctrl[0].numpy()
        mujoco.mj_step(self.model, self.data, substeps)
        return torch.tensor([self.data.warning.number[BLOWN_UP].any()])

    def set_state(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        if mask[0]:
            mujoco.mj_resetData(self.model, self.data)
            self.qpos[:], self.qvel[:] = qpos, qvel
            mujoco.mj_forward(self.model, self.data)

    def check(self) -> None:
        """`step` has reported all."""

    def snapshot(self) -> Tensor:
        return torch.cat([self.qpos, self.qvel], dim=1)

    def restore(self, snapshot: Tensor) -> bool:
        self.set_state(torch.ones(1), *snapshot.tensor_split([self.model.nq], dim=1))
        return True
