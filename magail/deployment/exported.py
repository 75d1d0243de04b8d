"""Reading a robot's policy from a file of the BeyondMimic and mjlab convention, whoever made it."""

import json
from pathlib import Path

import numpy as np

from magail.base import limits, storage
from magail.base.errors import InputError, require
from magail.deployment.graph import FORMAT_VERSION
from magail.deployment.tables import TABLES

Frame = dict[str, np.ndarray]  # one row of each of `TABLES`


class ExportedPolicy:
    """The graph, and what its metadata says. Each array has an entry for each of `joint_names`.

    Attributes:
        terms: The names of the parts of `obs`, in their order.
        frames: The reference, which is empty for a policy that follows a joystick.
        dt: The seconds between its actions, or None if the file does not say.
        commands: The ranges of a joystick that it was trained on, likewise.
    """

    def __init__(self, path: Path) -> None:
        runtime = require("onnxruntime", "export", "Playing an ONNX file")
        self.path = path
        storage.read_head(path)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        with storage.reading(path, "an ONNX file"):
            self._session = runtime.InferenceSession(str(path), options)
        self._metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.joint_names = self._names("joint_names")
        self.terms = self._names("observation_names")
        self.stiffness = self._per_joint("joint_stiffness")
        self.damping = self._per_joint("joint_damping")
        self.default = self._per_joint("default_joint_pos")
        self.scale = self._per_joint("action_scale")
        with storage.reading(path, "a robot's policy"):
            self._check_version()
            self.dt: float | None = json.loads(self._metadata.get("dt", "null"))
            self.commands: object = json.loads(self._metadata.get("commands", "null"))

        self._inputs = {one.name: one.shape for one in self._session.get_inputs()}
        self._check_graph()
        self.width: int = self._inputs["obs"][-1]
        self.frames: list[Frame] = []
        if "time_step" in self._inputs:
            self.link_names = self._names("body_names")
            (self.anchor_name, *_) = self._names("anchor_body_name")
            with storage.reading(path, "a tracking policy"):
                self.anchor = self.link_names.index(self.anchor_name)
                self.frames = self._read_frames()

    def __call__(self, obs: np.ndarray, time_step: int) -> np.ndarray:
        """The action [joints]. A policy that follows a joystick takes no `time_step`."""
        return self._run(["actions"], obs, time_step)[0]

    def _run(self, outputs: list[str], obs: np.ndarray, time_step: int) -> list[np.ndarray]:
        given = {"obs": obs[None], "time_step": np.array([[time_step]])}
        inputs = {name: given[name].astype(np.float32) for name in self._inputs}
        return [output[0] for output in self._session.run(outputs, inputs)]

    def _names(self, key: str) -> list[str]:
        if not self._metadata.get(key):
            raise InputError(
                f"{self.path} has no `{key}` in its metadata, so it is not a robot's policy as "
                "magail and mjlab export one. To score any other policy, pass its model.pth."
            )
        return self._metadata[key].split(",")

    def _per_joint(self, key: str) -> np.ndarray:
        """[joints]. mjlab writes one number where all joints have the same."""
        entries = self._names(key)
        with storage.reading(self.path, f"a robot's policy with `{key}` for each joint"):
            values = np.asarray_chkfinite(entries, float)
            return np.broadcast_to(values, len(self.joint_names))

    def _check_version(self) -> None:
        is_ours = self._metadata.get("format", "").startswith("magail-")
        if is_ours and int(self._metadata["version"]) > FORMAT_VERSION:
            raise InputError(f"{self.path} was exported by a newer magail. Upgrade to play it.")

    def _check_graph(self) -> None:
        outputs = {one.name: one.shape for one in self._session.get_outputs()}
        if self._inputs.keys() - {"time_step"} != {"obs"} or "actions" not in outputs:
            raise InputError(
                f"{self.path} takes {', '.join(self._inputs)} and gives {', '.join(outputs)}. Only "
                "a policy from `obs`, and perhaps `time_step`, to `actions` can be played."
            )
        if outputs["actions"][-1] != len(self.joint_names):
            raise InputError(
                f"{self.path} gives {outputs['actions'][-1]} actions for {len(self.joint_names)} "
                "joints, and does not say which joints it drives. Export it with all of them."
            )
        if "time_step" not in self._inputs and "motion" in self._metadata.get("command_names", ""):
            raise InputError(
                f"{self.path} tracks a motion that it does not hold, as a file for Unitree's "
                "controller does. Play the file that is exported without --controller."
            )

    def _read_frames(self) -> list[Frame]:
        """The file does not give their number, but repeats its last for every later step."""

        def frame(step: int) -> list[np.ndarray]:
            return self._run(list(TABLES), np.zeros(self.width), step)

        def is_last(rows: list[np.ndarray]) -> bool:
            return all(map(np.array_equal, rows, last))

        last = frame(limits.FRAMES)
        frames = []
        for step in range(limits.FRAMES):
            rows = frame(step)
            frames.append(dict(zip(TABLES, rows, strict=True)))
            if not all(np.isfinite(row).all() for row in rows):
                raise ValueError(f"frame {step} is not finite")
            # A motion may also pass through its last pose, or begin in it.
            later = (step + 2**power for power in range(limits.FRAMES.bit_length()))
            if is_last(rows) and all(is_last(frame(other)) for other in later):
                break
        return frames
