"""What makes training differ from the plain env, so that a policy also works beyond it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np

from ..body.robot import Robot
from ..physics.engine import Physics, Varied
from . import events, penalties
from .commands import Command, VelocityCommand
from .events import Event, Simulations, uniform
from .rewards import Term

FRICTION_SHARE = 0.03  # of a servo's damping: the guess at the viscous friction of its joint


@dataclass(frozen=True, kw_only=True)
class Randomisation:
    """A run's options of the same names, and the events and terms that they stand for."""

    random_friction: float = 0.0
    random_softness: float = 0.0
    random_mass: float = 0.0
    random_com: float = 0.0
    random_gains: float = 0.0
    random_guesses: float = 0.0
    random_joint_zero: float = 0.0
    sensor_noise: float = 0.0
    action_delay: float = 0.0
    may_skip_moves: bool = False
    action_rate_coef: float = 0.0
    joint_limit_coef: float = 0.0
    speed_error_coef: float = 0.0
    cadence_coef: float = 0.0
    reward_weights: Mapping[str, object] = field(default_factory=dict)

    def model_events(self) -> list[Event]:
        """The startup events that give each simulation a model of its own."""
        functions = []
        if self.random_friction:
            functions.append(partial(events.vary_friction, spread=self.random_friction))
        if self.random_gains:
            functions.append(partial(events.vary_gains, spread=self.random_gains))
        if self.random_mass:
            functions.append(partial(events.vary_masses, spread=self.random_mass))
        if self.random_com:
            functions.append(partial(events.shift_centre_of_mass, metres=self.random_com))
        if self.random_softness:
            functions.append(partial(events.vary_softness, spread=self.random_softness))
        return [Event(function, "startup") for function in functions]

    def penalty_terms(self, physics: Physics, command: Command | None) -> list[Term]:
        """Those of a task with that command. The cadence's needs clips, and is added later."""
        terms = [
            Term("action_rate", penalties.action_rate, self.action_rate_coef),
            Term("joint_limit", penalties.JointLimit(physics), self.joint_limit_coef),
        ]
        if isinstance(command, VelocityCommand):
            speed_error = penalties.SpeedError(command, physics)
            terms.append(Term("speed_error", speed_error, self.speed_error_coef))
        return terms


def vary_guesses(sims: Simulations, robot: Robot, factor: float) -> None:
    """The startup event for what a robot's file leaves out, which may be `factor` times off.

    That is the armature of the joints that are `guessed`, and their friction if they have none.
    """
    physics = cast(Varied, sims.physics)
    model = robot.model
    dofs = robot.speeds[robot.guessed]
    is_smooth = (model.dof_damping[dofs] == 0) & (model.dof_frictionloss[dofs] == 0)
    friction = sims.qvel.new_tensor(FRICTION_SHARE * robot.damping[robot.guessed] * is_smooth)
    columns = dofs.tolist()
    for_armature, for_friction = (
        uniform(sims.qvel[:, columns], np.log(factor), sims.generator).exp() for _ in range(2)
    )
    physics.model_field("dof_armature")[:, columns] *= for_armature
    physics.model_field("dof_damping")[:, columns] += friction * for_friction
    physics.model_changed()
