"""`eval` of an ONNX file: a robot's exported policy on any model of that robot."""

import itertools
import math
import os
from pathlib import Path

import mujoco
import numpy as np
import torch

from magail.base.errors import InputError
from magail.base.options import flag, read_value
from magail.base.text import Keyed, keyed
from magail.config.run import FIELDS
from magail.deployment.exported import ExportedPolicy
from magail.deployment.simulation import Simulation, Trial, robot_for
from magail.envs.body.file import read_body
from magail.envs.body.robot import CONTROL_RATE
from magail.envs.tasks.registry import command_limits
from magail.evaluation.metrics import control
from magail.evaluation.metrics.returns import Scores
from magail.viewer.ghost import beside, draw_ghost
from magail.viewer.playback import Spectacle
from magail.viewer.steering import draw_joystick, draw_push, moved_joystick
from magail.viewer.video import Video

# The keywords of `magail.evaluate` that mean something for such a file.
OPTIONS = ("episodes", "seed", "threads", "body", "env_kwargs", "stand", "push", "delay")
REWARD_KEYS = ("return_mean", "return_std", "goal_reward")  # a file has no reward
PUSH_SHOWN_SECONDS = 0.4


def is_exported(model: object) -> bool:
    """Whether `model` is the path of an ONNX file."""
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx"


class Sim2Sim:
    """An exported policy, ours or mjlab's, on the `body` among the keywords of `evaluate`."""

    def __init__(self, path: Path, options: Keyed) -> None:
        for key, value in options.items():
            if value and key not in OPTIONS:
                raise InputError(
                    f"{flag(key)} is for a trained model, and {path} is played from the file "
                    "alone. Leave it out."
                )
        policy = ExportedPolicy(path)
        if not options.get("body"):
            raise InputError(f"{path} does not hold its robot. Pass an MJCF or a URDF as --body.")
        known = ("control_rate", "commands")
        kwargs = keyed(options.get("env_kwargs") or {}, known, "--env-kwargs")
        stated_rate = 1 / policy.dt if policy.dt else CONTROL_RATE
        rate = read_value(FIELDS["control_rate"], kwargs.get("control_rate", stated_rate))
        trial = Trial(**{key: options[key] for key in vars(Trial()) if key in options})
        self.robot = robot_for(policy, read_body(options["body"]), rate)
        commands = command_limits(kwargs.get("commands", policy.commands))
        self.simulation = Simulation(policy, self.robot, commands, trial)

    def scores(self, seeds: range) -> Scores:
        """Those of a trained robot, but for its rewards."""
        robot = self.robot
        simulation = self.simulation
        played = [simulation.play(seed) for seed in seeds]
        scores = {"body": robot.name} | control.survival_summary(played, robot.dt)
        if simulation.reference:
            scores |= control.tracking_summary(played, robot, simulation.reference, count_root=True)
        else:
            scores |= control.joystick_summary(played, robot.dt, simulation.horizon)
        scores |= control.servo_summary(played, robot, robot.speed)
        if robot.model.actuator_ctrllimited.any():
            cuts = torch.cat([one.signals["cut"] for one in played])
            scores["targets_cut"] = float(cuts.any(dim=1).double().mean())
        held = [name for name in robot.joint_names if name not in simulation.policy.joint_names]
        if held:
            scores["held_joints"] = held
        return {key: value for key, value in scores.items() if key not in REWARD_KEYS}

    def render(self, seed: int, video: Video) -> None:
        """Film one episode at its true speed."""
        self._spectacle().record(self.simulation.states(seed), video)

    def view(self, seed: int) -> None:
        """Show episode after episode in a window, until that is closed."""
        endless = self.simulation.reference is None
        episodes = (self.simulation.states(number, endless) for number in itertools.count(seed))
        self._spectacle().view(itertools.chain.from_iterable(episodes), self._steer)

    def _spectacle(self) -> Spectacle:
        return Spectacle(self.robot.model, self.simulation.data, self.robot.dt, self._decorate)

    def _decorate(self, scene: mujoco.MjvScene) -> None:
        simulation = self.simulation
        qpos = simulation.data.qpos
        if simulation.wanted_pose is None:
            draw_joystick(scene, simulation.joystick.command[0].numpy(), qpos)
        else:
            draw_ghost(scene, self.robot.model, beside(simulation.wanted_pose, qpos))
        since_push = (simulation.step - simulation.pushed_at) * self.robot.dt
        if simulation.trial.push and since_push < PUSH_SHOWN_SECONDS:
            draw_push(scene, simulation.push, qpos)

    def _steer(self, key: int) -> None:
        joystick = self.simulation.joystick
        command = moved_joystick(joystick, key)
        if command is not None:
            joystick.values[0] = torch.from_numpy(np.append(command, math.inf))
