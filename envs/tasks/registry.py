"""The envs that have a batched form, by their Gymnasium id."""

import abc
import contextlib
import copy
from collections.abc import Callable
from typing import Any, Protocol

import mujoco
import numpy as np

from magail.base.errors import InputError

from ..body.cheap import cheap_model
from ..body.driven import DrivenBody
from ..body.file import read_body
from ..body.robot import CONTROL_RATE, Robot
from ..features.reference import Reference, TrackingInputs
from ..physics.engine import Physics
from ..protocol import EnvSpec
from .base import Task
from .character import LINK_VALUES, CharacterTask, character_of, speed_range
from .goals import BRISK_SPEEDS, GOALS, Heading, Joystick
from .locomotion import Locomotion
from .robot import EPISODE_SECONDS, JoystickTask
from .rules import BODIES
from .tracking import CharacterTracking, RobotTracking, difference_sizes

CHARACTER, ROBOT = "Character-v0", "Robot-v0"
EULER = mujoco.mjtIntegrator.mjINT_EULER
ACTION_SCALE = 0.5  # radians of a character's joint target for one unit of the policy's output


class TaskFactory(Protocol):
    def layout(self, model: mujoco.MjModel) -> dict[str, Any]:
        """The fields of `EnvSpec` that the plain env's spaces do not tell."""

    def training_model(self, model: mujoco.MjModel, dt: float, physics: str) -> mujoco.MjModel:
        """The plain env's model, as `--physics` simulates it."""

    def build(self, spec: EnvSpec, physics: Physics, plain: Any, **options: Any) -> Task:
        """`plain` is the plain env's model if the physics is fast, and else None."""


class LocomotionFactory:
    def __init__(self, name: str) -> None:
        self.body = BODIES[name]
        self.speeds = BRISK_SPEEDS if self.body.steered else None

    def layout(self, model: mujoco.MjModel) -> dict[str, Any]:
        body = self.body
        sizes = {"position_dim": model.nq - body.hidden, "goal_dim": 2 * body.steered}
        return sizes | {"known_widths": body.known_widths}

    def training_model(self, model: mujoco.MjModel, dt: float, physics: str) -> mujoco.MjModel:
        model = copy.copy(model)
        if physics != "exact":
            model.opt.integrator = EULER
            model.opt.timestep = dt / self.body.fast_substeps
        if physics == "fast" and model.opt.solver == mujoco.mjtSolver.mjSOL_PGS:
            # PGS takes longer to weigh a warm start than to do without, and to reach 1e-8.
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_WARMSTART)
            model.opt.tolerance = 1e-4
        return model

    def build(self, spec: EnvSpec, physics: Physics, plain: Any, **options: Any) -> Task:
        task = Locomotion(spec, self.body, physics, **options)
        if plain is not None:
            body, option = self.body, plain.opt
            held = (int(EULER), body.held_timestep or physics.model.opt.timestep)
            refined = (int(option.integrator), body.refined_timestep or option.timestep)
            task.integrators = {"held": held, "refined": refined}
        return task


class BodyFactory(abc.ABC):
    """For a character or a robot. With the keyword `reference`, it tracks that."""

    def __init__(self, body: DrivenBody, kwargs: dict[str, Any]) -> None:
        given, self.own_body = kwargs.get("reference"), body
        self.reference = reference = None if given is None else Reference.of(given)
        self.horizon = max(reference.lengths) - 1 if reference else round(EPISODE_SECONDS / body.dt)

    @abc.abstractmethod
    def task(self, physics: Physics, **options: Any) -> Task: ...

    def tracking_layout(self, reference: Reference) -> dict[str, Any]:
        body = self.own_body
        difference = sum(difference_sizes(body).values())
        return {
            "position_dim": body.model.nq - 2,
            "action_scale": 1.0,
            "horizon": self.horizon,
            "difference_dim": difference,
            "privileged_dim": difference - 2 * len(body.joints),
            "sensor_dim": TrackingInputs(body, reference).width,
        }

    def training_model(self, model: mujoco.MjModel, dt: float, physics: str) -> mujoco.MjModel:
        return model

    def build(self, spec: EnvSpec, physics: Physics, plain: Any, **options: Any) -> Task:
        task = self.task(physics, **options)
        task.spec = spec
        return task


class CharacterFactory(BodyFactory):
    def __init__(self, goal: type[Heading] | None, kwargs: dict[str, Any]) -> None:
        self.character = character_of(kwargs.get("body"), kwargs.get("ground_links"))
        super().__init__(self.character, kwargs)
        self.goal = goal
        self.speeds = (speed_range(kwargs.get("speeds")) or self.goal.SPEEDS) if self.goal else None
        if self.goal and self.reference:
            raise InputError("A character with a goal cannot track a clip. Use --env Character.")

    def layout(self, model: mujoco.MjModel) -> dict[str, Any]:
        if self.reference:
            sizes = self.tracking_layout(self.reference)
            seen = sizes.pop("privileged_dim") + sizes["sensor_dim"]
            return sizes | {"sensor_dim": seen}
        positions, links = model.nq - 2, LINK_VALUES * len(self.character.rig.bodies)
        state, goal = positions + model.nv, 3 if self.goal else 0
        sizes = {"position_dim": positions, "link_dim": links, "goal_dim": goal}
        widths = (state, state + links, state + links + 3)
        return sizes | {"known_widths": widths, "action_scale": ACTION_SCALE}

    def task(self, physics: Physics, **options: Any) -> Task:
        if self.reference:
            return CharacterTracking(self.character, physics, self.reference, **options)
        return CharacterTask(self.character, physics, self.goal, self.speeds, **options)


class RobotFactory(BodyFactory):
    """Without a reference, it follows a joystick."""

    def __init__(self, name: str, kwargs: dict[str, Any]) -> None:
        body, rate = kwargs.get("body"), kwargs.get("control_rate", CONTROL_RATE)
        if body is None:
            raise InputError("--env Robot needs a robot. Pass its MJCF or URDF as --body.")
        self.robot = body if isinstance(body, Robot) else Robot(read_body(body), rate)
        super().__init__(self.robot, kwargs)
        self.commands = _command_limits(kwargs.get("commands"))

    def layout(self, model: mujoco.MjModel) -> dict[str, Any]:
        if self.reference:
            return self.tracking_layout(self.reference)
        sizes = {"position_dim": model.nq - 2, "action_scale": 1.0, "horizon": self.horizon}
        sensors = 9 + 3 * len(self.robot.joints)
        return sizes | {"sensor_dim": sensors, "privileged_dim": JoystickTask.PRIVILEGED}

    def training_model(self, model: mujoco.MjModel, dt: float, physics: str) -> mujoco.MjModel:
        return cheap_model(model, dt) if physics == "fast" else model

    def task(self, physics: Physics, **options: Any) -> Task:
        if self.reference:
            return RobotTracking(self.robot, physics, self.reference, **options)
        return JoystickTask(self.robot, physics, self.commands, **options)


def _command_limits(given: Any) -> list[list[float]]:
    with contextlib.suppress(TypeError, ValueError):
        limits = np.array(Joystick.LIMITS if given is None else given, float)
        if limits.shape == (3, 2) and np.isfinite(limits).all() and (np.diff(limits) >= 0).all():
            return limits.tolist()
    raise InputError(
        "commands must be [least, greatest] of the forward, sideways and turning speeds, such as "
        f"[[0, 1.5], [-0.3, 0.3], [-1, 1]], but got {given!r}."
    )


# Given the id and the keyword arguments, which make another env of a stock one.
TASKS: dict[str, Callable[[str, dict[str, Any]], TaskFactory | None]] = {
    **dict.fromkeys(BODIES, lambda name, kwargs: None if kwargs else LocomotionFactory(name)),
    **dict.fromkeys(GOALS, lambda name, kwargs: CharacterFactory(GOALS[name], kwargs)),
    ROBOT: RobotFactory,
}
