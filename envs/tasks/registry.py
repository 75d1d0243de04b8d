"""The envs that have a batched form, by their Gymnasium id."""

import abc
import contextlib
import copy
import math
from dataclasses import replace
from typing import Any, Unpack

import mujoco
import numpy as np

from magail.base.errors import InputError

from ..body.cheap import cheap_model
from ..body.driven import DrivenBody
from ..body.file import read_body
from ..body.robot import CONTROL_RATE, Robot
from ..body.servos import Character
from ..features.layout import QPOS_FLOOR
from ..features.reference import Reference
from ..features.symmetry import Symmetry
from ..features.tracking_inputs import BalanceInputs, sees_balance, tracking_inputs
from ..physics.engine import Physics
from ..protocol import EnvSpec, Range
from .base import Task, TaskKeywords
from .character import LINK_VALUES, CharacterTask, character_of
from .commands import BRISK_SPEEDS, GOALS, CharacterCommand, Direction, Joystick
from .integrators import Integrator, Integrators
from .locomotion import Locomotion
from .robot import EPISODE_SECONDS, JoystickTask
from .rules import BODIES, LocomotionRules
from .tracking import CharacterTracking, RobotTracking, difference_sizes, privileged_mirror

EnvKwargs = dict[str, Any]  # what `--env-kwargs` holds, and a body or a reference

CHARACTER = "Character-v0"
ROBOT = "Robot-v0"
EULER = mujoco.mjtIntegrator.mjINT_EULER
ACTION_SCALE = 0.5  # radians of a character's joint target for one unit of the policy's output
CHARACTER_GOAL_DIM = 3


class TaskFactory(abc.ABC):
    """Makes an env's batched form. Each attribute is None where the env has no such thing."""

    rules: LocomotionRules | None = None  # of a stock env
    character: Character | None = None
    robot: Robot | None = None
    reference: Reference | None = None  # the clips that are tracked
    speeds: Range | None = None  # that a steered body is commanded, in m/s

    @abc.abstractmethod
    def complete(self, spec: EnvSpec, model: mujoco.MjModel) -> EnvSpec:
        """The plain env's `spec`, with what its spaces do not tell."""

    def training_model(self, model: mujoco.MjModel, dt: float, physics: str) -> mujoco.MjModel:
        """The plain env's model, as `--physics` simulates its steps of `dt` seconds."""
        return model

    @abc.abstractmethod
    def build(
        self,
        spec: EnvSpec,
        physics: Physics,
        plain: mujoco.MjModel | None,
        **keywords: Unpack[TaskKeywords],
    ) -> Task:
        """The task on `physics`. `plain` is the plain env's model if that physics is fast."""


def _with_state(spec: EnvSpec, model: mujoco.MjModel, floor_axes: int) -> EnvSpec:
    positions = model.nq - floor_axes
    return replace(spec, settable=True, position_dim=positions, state_dim=positions + model.nv)


class LocomotionFactory(TaskFactory):
    """For one of Gymnasium's own envs, or HumanoidDirection."""

    rules: LocomotionRules

    def __init__(self, rules: LocomotionRules) -> None:
        self.rules = rules
        if rules.steered:
            self.speeds = BRISK_SPEEDS

    def complete(self, spec: EnvSpec, model: mujoco.MjModel) -> EnvSpec:
        spec = _with_state(spec, model, self.rules.floor_axes)
        goal_dim = Direction.WIDTH if self.rules.steered else 0
        return replace(spec, goal_dim=goal_dim, known_widths=self.rules.known_widths)

    def training_model(self, model: mujoco.MjModel, dt: float, physics: str) -> mujoco.MjModel:
        model = copy.copy(model)
        if physics != "exact":
            model.opt.integrator = EULER
            model.opt.timestep = dt / self.rules.fast_substeps
        if physics == "fast" and model.opt.solver == mujoco.mjtSolver.mjSOL_PGS:
            # PGS takes longer to weigh a warm start than to do without, and to reach 1e-8.
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_WARMSTART)
            model.opt.tolerance = 1e-4
        return model

    def build(
        self,
        spec: EnvSpec,
        physics: Physics,
        plain: mujoco.MjModel | None,
        **keywords: Unpack[TaskKeywords],
    ) -> Task:
        task = Locomotion(spec, self.rules, physics, **keywords)
        if plain is not None:
            repeat_timestep = self.rules.repeat_timestep or physics.model.opt.timestep
            refined_timestep = self.rules.refined_timestep or plain.opt.timestep
            task.integrators = Integrators(
                repeated=Integrator(int(EULER), repeat_timestep),
                refined=Integrator(int(plain.opt.integrator), refined_timestep),
            )
        return task


class BodyFactory(TaskFactory):
    """For a character or a robot. With the keyword `reference`, it tracks that."""

    def __init__(self, body: DrivenBody, kwargs: EnvKwargs) -> None:
        self.own_body = body
        self.horizon = round(EPISODE_SECONDS / body.dt)
        if kwargs.get("reference") is not None:
            self.reference = Reference.of(kwargs["reference"])
            self.horizon = int(self.reference.played_steps(body.dt).max())

    @abc.abstractmethod
    def task(self, physics: Physics, **keywords: Unpack[TaskKeywords]) -> Task:
        """The task without its spec, as the plain env needs it to find that."""

    def _with_tracking(self, spec: EnvSpec, reference: Reference) -> EnvSpec:
        body = self.own_body
        difference = sum(difference_sizes(body).values())
        return replace(
            spec,
            action_scale=1.0,
            horizon=self.horizon,
            difference_dim=difference,
            privileged_dim=difference - 2 * len(body.joints),
            sensor_dim=tracking_inputs(body, reference).width,
        )

    def build(
        self,
        spec: EnvSpec,
        physics: Physics,
        plain: mujoco.MjModel | None,
        **keywords: Unpack[TaskKeywords],
    ) -> Task:
        task = self.task(physics, **keywords)
        task.spec = spec
        return task


class CharacterFactory(BodyFactory):
    """For a character that follows a command of the kind `goal`, tracks clips, or stays up."""

    character: Character

    def __init__(self, goal: type[CharacterCommand] | None, kwargs: EnvKwargs) -> None:
        self.character = character_of(kwargs.get("body"), kwargs.get("ground_links"))
        super().__init__(self.character, kwargs)
        self.goal = goal
        if goal:
            self.speeds = _speed_range(kwargs.get("speeds"), goal.SPEEDS)
        if goal and self.reference:
            raise InputError("A character with a goal cannot track a clip. Use --env Character.")

    def complete(self, spec: EnvSpec, model: mujoco.MjModel) -> EnvSpec:
        spec = _with_state(spec, model, QPOS_FLOOR.stop)
        if self.reference:  # its actor also sees what only a robot's critic does
            spec = self._with_tracking(spec, self.reference)
            return replace(spec, sensor_dim=spec.privileged_dim + spec.sensor_dim, privileged_dim=0)
        link_dim = LINK_VALUES * len(self.character.rig.bodies)
        with_links = spec.state_dim + link_dim
        return replace(
            spec,
            link_dim=link_dim,
            goal_dim=CHARACTER_GOAL_DIM if self.goal else 0,
            known_widths=(spec.state_dim, with_links, with_links + CHARACTER_GOAL_DIM),
            action_scale=ACTION_SCALE,
        )

    def task(self, physics: Physics, **keywords: Unpack[TaskKeywords]) -> Task:
        if self.reference:
            return CharacterTracking(self.character, physics, self.reference, **keywords)
        return CharacterTask(self.character, physics, self.goal, self.speeds, **keywords)


class RobotFactory(BodyFactory):
    """For a robot that tracks clips, or without them follows a joystick."""

    robot: Robot

    def __init__(self, kwargs: EnvKwargs) -> None:
        body = kwargs.get("body")
        if body is None:
            raise InputError("--env Robot needs a robot. Pass its MJCF or URDF as --body.")
        if not isinstance(body, Robot):
            body = Robot(read_body(body), kwargs.get("control_rate", CONTROL_RATE))
        super().__init__(body, kwargs)
        self.robot = body
        self.commands = command_limits(kwargs.get("commands"))

    def complete(self, spec: EnvSpec, model: mujoco.MjModel) -> EnvSpec:
        spec = _with_state(spec, model, QPOS_FLOOR.stop)
        if self.reference:
            return self._with_mirrors(self._with_tracking(spec, self.reference))
        return replace(
            spec,
            action_scale=1.0,
            horizon=self.horizon,
            # The gyro, gravity and the command, and each joint's angle, speed and last action.
            sensor_dim=9 + 3 * len(self.robot.joints),
            privileged_dim=JoystickTask.PRIVILEGED,
        )

    def _with_mirrors(self, spec: EnvSpec) -> EnvSpec:
        symmetry = Symmetry.of(self.robot) if sees_balance(self.robot) else None
        if symmetry is None:
            return spec
        return replace(
            spec,
            sensor_mirror=BalanceInputs.mirror(symmetry),
            privileged_mirror=privileged_mirror(symmetry),
            action_mirror=symmetry.joints,
        )

    def training_model(self, model: mujoco.MjModel, dt: float, physics: str) -> mujoco.MjModel:
        return cheap_model(model, dt) if physics == "fast" else model

    def task(self, physics: Physics, **keywords: Unpack[TaskKeywords]) -> Task:
        if self.reference:
            return RobotTracking(self.robot, physics, self.reference, **keywords)
        return JoystickTask(self.robot, physics, self.commands, **keywords)


def _speed_range(given: object, default: Range) -> Range:
    """The least and the greatest commanded speed, from one number or two."""
    if given is None:
        return default
    with contextlib.suppress(TypeError, ValueError):
        low, high = np.broadcast_to(np.asarray(given, float), 2).tolist()
        if 0 <= low <= high < math.inf and high > 0:
            return low, high
    raise InputError(f"speeds must be [least, greatest] in m/s, but got {given!r}.")


def command_limits(given: object) -> list[list[float]]:
    """A joystick's ranges [3, 2], from the env's keyword `commands`."""
    with contextlib.suppress(TypeError, ValueError):
        limits = np.array(Joystick.LIMITS if given is None else given, float)
        if limits.shape == (3, 2) and np.isfinite(limits).all() and (np.diff(limits) >= 0).all():
            return limits.tolist()
    raise InputError(
        "commands must be [least, greatest] of the forward, sideways and turning speeds, such as "
        f"[[0, 1.5], [-0.3, 0.3], [-1, 1]], but got {given!r}."
    )


def task_factory(name: str, kwargs: EnvKwargs) -> TaskFactory | None:
    """That of the env with this id, or None if it has no batched form.

    Keyword arguments make another env of a stock one, which has none.
    """
    if name in BODIES and not kwargs:
        return LocomotionFactory(BODIES[name])
    if name in GOALS:
        return CharacterFactory(GOALS[name], kwargs)
    if name == ROBOT:
        return RobotFactory(kwargs)
    return None
