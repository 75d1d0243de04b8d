"""What a batched task needs from a physics engine."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

import mujoco
from torch import Tensor


@contextlib.contextmanager
def quiet_mujoco() -> Iterator[None]:
    """Inside, MuJoCo neither prints its warnings nor leaves MUJOCO_LOG.TXT behind."""
    before = mujoco.MjLogConfig.get()
    muted = mujoco.MjLogConfig.get()
    muted.logto_console = False
    muted.logto_file = False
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
    threads: int  # of the processor, that it was given. With 0, all

    def field(self, name: str) -> Tensor:
        """A derived MjData field. Ask for it once before the step that should fill it.

        After `step` it lags the state by one substep, as it does after `mj_step`.
        """

    def step(self, ctrl: Tensor, substeps: int) -> Tensor:
        """Advance, and return which simulations diverged [N].

        `ctrl` is [N, nu], or [N, substeps, nu] for one of its own in each substep.
        """

    def set_state(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Restart the simulations under `mask` [N] from their rows of `qpos` and `qvel`.

        The other simulations stay as they are, and so do their derived fields.
        """

    def check(self) -> None:
        """Raise what went wrong in the steps so far. Called once a rollout."""

    def snapshot(self) -> Tensor:
        """All that the simulations need to go on exactly, on the CPU."""

    def restore(self, snapshot: Tensor) -> bool:
        """False if the snapshot is of another engine, MuJoCo version or number of simulations."""


class Varied(Physics, Protocol):
    """Its simulations may differ in their models."""

    def model_field(self, name: str) -> Tensor:
        """An MjModel field with a live row for each simulation [N, ...]."""

    def model_changed(self) -> None:
        """Derive the constants that follow from what was written to those."""
