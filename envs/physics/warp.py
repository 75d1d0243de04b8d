"""MuJoCo Warp as the physics of a batched task. Nothing here waits for the device but `check`."""

import copy
from collections.abc import Callable

import mujoco
import torch
from torch import Tensor

from magail.base.errors import InputError, TrainingError, first_line, require

SOLVER_ITERATIONS = 10
ROWS_A_CONTACT = 4  # constraint rows: the edges of a friction pyramid
BUFFERS = ("NEFC", "NJMAX_NNZ", "BROADPHASE", "NARROWPHASE", "CCD", "HFIELD")
DERIVED = ("body_subtreemass", "body_invweight0", "dof_invweight0")  # from the masses
ZEROED = ("qacc_warmstart", "act")  # at a reset
STATE = ("qpos", "qvel", *ZEROED)


class WarpPhysics:
    """`count` simulations in single precision, as `Varied` describes them.

    On a GPU, a step and a reset are each one CUDA graph.

    Args:
        contacts: How many each simulation has room for.
        deterministic: Whether Warp may use only kernels whose results repeat.
    """

    asynchronous = True
    threads = 0

    def __init__(
        self,
        model: mujoco.MjModel,
        count: int,
        device: torch.device,
        contacts: int = 32,
        deterministic: bool = False,
    ) -> None:
        wp = require("warp", "warp", "--physics warp")
        wp.config.log_level = wp.LOG_WARNING
        mjw = require("mujoco_warp", "warp", "--physics warp")
        self._wp = wp
        self._mjw = mjw
        self.model = copy.copy(model)
        self.contacts = contacts
        if model.opt.solver == mujoco.mjtSolver.mjSOL_PGS:  # which Warp lacks
            self.model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
            self.model.opt.iterations = SOLVER_ITERATIONS
            self.model.opt.ls_iterations = SOLVER_ITERATIONS
        wp.init()
        self._device = wp.device_from_torch(torch.empty(0, device=device).device)  # with its index
        with wp.ScopedDevice(self._device):
            try:
                self._model = mjw.put_model(self.model)
                rows = ROWS_A_CONTACT * contacts + model.njnt
                self._data = mjw.make_data(self.model, nworld=count, nconmax=contacts, njmax=rows)
            except (NotImplementedError, ValueError) as error:
                raise InputError(
                    f"MuJoCo Warp cannot run this model: {first_line(error)}. Use --physics fast."
                ) from error
        if deterministic:
            self._model.opt.deterministic = True
        self._model.opt.warn_overflow = False  # it would print at every step: `check` reports it
        self.qpos = self._view("qpos")
        self.qvel = self._view("qvel")
        self._ctrl = self._view("ctrl")
        self._flags = self._view("overflow")
        self._derived: dict[str, Tensor] = {}  # the fields that a task has asked for
        self._full = sum(int(mjw.OverflowType[name]) for name in BUFFERS)
        self._overflowed = torch.zeros(count, dtype=torch.bool, device=self.qpos.device)
        self._graphs: dict[object, object] = {}

    def _view(self, name: str) -> Tensor:
        return self._wp.to_torch(getattr(self._data, name))

    def field(self, name: str) -> Tensor:
        """A derived MjData field [N, ...]."""
        if name not in self._derived:
            self._derived[name] = self._view(name)
        return self._derived[name]

    def model_field(self, name: str) -> Tensor:
        """Warp reads row `world % rows` of such a field, and begins with one row."""
        array = getattr(self._model, name)
        if array.shape[0] != len(self.qpos):
            rows = self._wp.to_torch(array).repeat_interleave(len(self.qpos), dim=0)
            setattr(self._model, name, self._wp.clone(self._wp.from_torch(rows, array.dtype)))
            self._graphs.clear()
        return self._wp.to_torch(getattr(self._model, name))

    def model_changed(self) -> None:
        """Derive the constants that follow from the model's fields."""
        for name in DERIVED:
            self.model_field(name)
        with self._wp.ScopedDevice(self._device):
            self._mjw.set_const(self._model, self._data)

    def _launch(self, key: object, job: Callable[[], None]) -> None:
        wp = self._wp
        with wp.ScopedDevice(self._device):
            if not self._device.is_cuda:
                job()
            elif key in self._graphs:
                wp.capture_launch(self._graphs[key], wp.stream_from_torch(self.qpos.device))
            else:  # run once first, as a kernel cannot be compiled while it is captured
                torch.cuda.synchronize(self.qpos.device)
                job()
                wp.synchronize_device()
                with wp.ScopedCapture() as capture:
                    job()
                self._graphs[key] = capture.graph

    def step(self, ctrl: Tensor, substeps: int) -> Tensor:
        """Advance, and return which simulations diverged [N]."""
        controls = ctrl.unbind(dim=1) if ctrl.ndim == 3 else (ctrl,)
        repeats = substeps // len(controls)  # the substeps of each

        def advance() -> None:
            for _ in range(repeats):
                self._mjw.step(self._model, self._data)

        self._flags.zero_()
        for control in controls:
            self._ctrl.copy_(control)
            self._launch(repeats, advance)
        sound = torch.cat([self.qpos, self.qvel], dim=1).abs().amax(dim=1) < mujoco.mjMAXVAL
        diverged = ~sound | (self._flags & int(self._mjw.OverflowType.BADQACC) != 0)
        self._overflowed |= (self._flags & self._full != 0) & ~diverged
        return diverged

    def _derive(self) -> None:
        for stage in (self._mjw.kinematics, self._mjw.com_pos, self._mjw.com_vel):
            stage(self._model, self._data)

    def set_state(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Restart the simulations under `mask` [N]."""
        self.qpos.copy_(torch.where(mask[:, None], qpos, self.qpos))
        self.qvel.copy_(torch.where(mask[:, None], qvel, self.qvel))
        for name in ZEROED:
            self._view(name).masked_fill_(mask[:, None], 0)
        # Warp derives every world's fields. Those of the worlds that go on must stay a substep
        # behind, or a task that measures motion between steps would lose that substep's.
        before = [field.clone() for field in self._derived.values()]
        self._launch("derive", self._derive)
        for field, kept in zip(self._derived.values(), before, strict=True):
            restarted = mask.view(-1, *[1] * (field.ndim - 1))
            field.copy_(torch.where(restarted, field, kept))

    def check(self) -> None:
        """Raise an error if contacts were dropped. This waits for the device."""
        crowded = int(self._overflowed.sum())
        if crowded:
            raise TrainingError(
                f"MuJoCo Warp ran out of room for contacts in {crowded} simulations, and dropped "
                f"some. Raise --warp-contacts from {self.contacts}."
            )

    def snapshot(self) -> Tensor:
        """All that the simulations need to go on, on the CPU."""
        return torch.cat([self._view(name) for name in STATE], dim=1).cpu()

    def restore(self, snapshot: Tensor) -> bool:
        """Go on from a snapshot. False if it does not fit."""
        if snapshot.shape != self.snapshot().shape or snapshot.dtype != self.qpos.dtype:
            return False
        fields = [self._view(name) for name in STATE]
        columns = snapshot.split([field.shape[1] for field in fields], dim=1)
        for live, saved in zip(fields, columns, strict=True):
            live.copy_(saved)
        self._launch("derive", self._derive)
        return True
