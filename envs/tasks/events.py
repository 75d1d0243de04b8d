"""What happens to the simulations by chance: once at startup, at each reset, or at each step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast, get_args

import mujoco
import torch
from torch import Tensor

from magail.base.errors import InputError

from ..physics.engine import Physics, Varied
from ..protocol import Stage

When = Literal["startup", "reset", "step"]

ROOT_COLUMNS = 3  # of `qpos`: a free root's position, or a planar root's position and angle
SPEED_A_RADIAN = 5.0  # of start noise: rad/s or m/s
PUSH_SECONDS = 1.0  # between pushes, on average


class Simulations(NamedTuple):
    """What an event changes in place.

    At a reset, `qpos` and `qvel` are the states that are about to be set, of which only the rows of
    the simulations that restart are used. At other times they are the live ones.
    """

    physics: Physics
    qpos: Tensor  # [N, nq]
    qvel: Tensor  # [N, nv]
    generator: torch.Generator  # draw from it, so that a run repeats and resumes exactly


@dataclass(frozen=True)
class Event:
    """A change to the simulations.

    Attributes:
        function: Makes the change, in all simulations at once.
        when: `startup` is once, as the event is added. `reset` is at every ordinary reset, and not
            at one to an expert's state. `step` is after an action is chosen, and before it acts.
    """

    function: Callable[[Simulations], object]
    when: When

    def __post_init__(self) -> None:
        if self.when not in get_args(When):
            raise InputError(f"An event happens at startup, reset or step, not at {self.when!r}.")


def uniform(like: Tensor, size: float, generator: torch.Generator) -> Tensor:
    """Random numbers from `-size` to `size`, with the shape, type and device of `like`."""
    return torch.empty_like(like).uniform_(-size, size, generator=generator)


# At a reset


@dataclass(frozen=True, eq=False)
class PositionNoise:
    """Moves those `columns` of `qpos` by up to `size` radians or metres."""

    columns: slice | Tensor
    size: float

    def __call__(self, sims: Simulations) -> None:
        sims.qpos[:, self.columns] += uniform(sims.qpos[:, self.columns], self.size, sims.generator)


@dataclass(frozen=True)
class VelocityNoise:
    """Adds up to `size` rad/s or m/s to all of `qvel`, or normal noise of that scale."""

    size: float
    normal: bool = False

    def __call__(self, sims: Simulations) -> None:
        if self.normal:
            noise = torch.empty_like(sims.qvel).normal_(0.0, self.size, generator=sims.generator)
        else:
            noise = uniform(sims.qvel, self.size, sims.generator)
        sims.qvel.add_(noise)


# At a step


@dataclass(frozen=True)
class Pushes:
    """Sudden changes of the root's velocity along the floor.

    Attributes:
        speed: The largest change along an axis, in m/s.
        axes: Those of the floor: 1 for a planar body, and else 2.
        dt: The seconds of a step.
    """

    speed: float
    axes: int
    dt: float

    def __call__(self, sims: Simulations) -> None:
        pushed = uniform(sims.qvel[:, :1], PUSH_SECONDS, sims.generator).abs() < self.dt
        change = uniform(sims.qvel[:, : self.axes], self.speed, sims.generator)
        sims.qvel[:, : self.axes] += pushed * change


def stage_events(stage: Stage, floor_axes: int, dt: float) -> list[Event]:
    """The disturbances that a stage of the curriculum asks for. See `Pushes` for the arguments."""
    if stage.action_repeat > 1:
        return []
    events = []
    if stage.start_noise:
        events.append(Event(PositionNoise(slice(ROOT_COLUMNS, None), stage.start_noise), "reset"))
        events.append(Event(VelocityNoise(SPEED_A_RADIAN * stage.start_noise), "reset"))
    if stage.push_speed:
        events.append(Event(Pushes(stage.push_speed, floor_axes, dt), "step"))
    return events


# At startup, each simulation gets a model of its own. A `spread` is the largest share by which a
# value then differs from the file's.


def vary_friction(sims: Simulations, spread: float) -> None:
    """Scale the sliding friction of every geom, as either of a contact's two may decide."""
    physics = cast(Varied, sims.physics)
    factors = _factors(sims, spread, 1)
    physics.model_field("geom_friction")[..., 0] *= factors
    # A <pair> ignores its geoms' friction, and has its own for each direction along the surface.
    if physics.model.npair:
        physics.model_field("pair_friction")[..., :2] *= factors[..., None]


def vary_softness(sims: Simulations, spread: float) -> None:
    """Scale how far every contact gives under a load, by a factor of up to `1 + spread` either way.

    In MuJoCo each point of contact is a spring of its own. So a sole of four spheres gives far more
    than one of seven capsules, and two models of one robot differ by that above all.
    """
    physics = cast(Varied, sims.physics)
    exponents = uniform(sims.qpos[:, :1], 1.0, sims.generator)[..., None]
    names = ["geom_solimp"]
    if physics.model.npair:
        names.append("pair_solimp")
    for name in names:
        impedance = physics.model_field(name)[..., :2]
        factors = (1 + spread) ** exponents
        # A contact gives in proportion to (1 - impedance) / impedance.
        impedance.copy_(impedance / (impedance + factors * (1 - impedance)))


def vary_gains(sims: Simulations, spread: float) -> None:
    """Scale each actuator's strength or stiffness, and apart from that its damping."""
    physics = cast(Varied, sims.physics)
    strength = _factors(sims, spread, physics.model.nactuator)
    damping = _factors(sims, spread, physics.model.nactuator)
    physics.model_field("actuator_gainprm")[..., 0] *= strength
    physics.model_field("actuator_biasprm")[..., 1] *= strength
    physics.model_field("actuator_biasprm")[..., 2] *= damping


def vary_masses(sims: Simulations, spread: float) -> None:
    """Scale each link's mass and inertia."""
    physics = cast(Varied, sims.physics)
    factors = _factors(sims, spread, physics.model.nbody)
    physics.model_field("body_mass").mul_(factors)
    physics.model_field("body_inertia").mul_(factors[..., None])
    physics.model_changed()


def shift_centre_of_mass(sims: Simulations, metres: float) -> None:
    """Move the centre of mass of the heaviest link by up to that far along each axis."""
    physics = cast(Varied, sims.physics)
    physics.model_field("body_ipos")[:, _heaviest(physics.model)] += _factors(sims, metres, 3) - 1
    physics.model_changed()


def _factors(sims: Simulations, spread: float, columns: int) -> Tensor:
    """[N, columns], within `spread` of 1."""
    return 1 + uniform(sims.qpos.new_empty(len(sims.qpos), columns), spread, sims.generator)


def _heaviest(model: mujoco.MjModel) -> int:
    """The heaviest link that can move, so none of the scenery."""
    moves = model.body_weldid > 0
    return int((model.body_mass * moves).argmax())
