"""How finely fast physics steps in each stage of a curriculum."""

from dataclasses import dataclass
from typing import NamedTuple, cast

from ..physics.cpu import CpuPhysics
from ..physics.engine import Physics
from ..protocol import Stage


class Integrator(NamedTuple):
    """A way of stepping."""

    kind: int  # an `mjtIntegrator`
    timestep: float  # seconds


@dataclass(frozen=True)
class Integrators:
    """What replaces a model's own integrator while actions repeat, and once physics is refined."""

    repeated: Integrator
    refined: Integrator

    def use(self, physics: Physics, stage: Stage, dt: float) -> int:
        """Set the stage's integrator. Returns the substeps of a step that takes `dt` seconds."""
        engine = cast(CpuPhysics, physics)
        if stage.refined_physics:
            kind, timestep = self.refined
        elif stage.action_repeat > 1:
            kind, timestep = self.repeated
        else:
            own = physics.model.opt
            engine.set_integrator(int(own.integrator), own.timestep)
            return count_substeps(dt, own.timestep)
        substeps = count_substeps(dt, timestep)
        engine.set_integrator(kind, dt / substeps)
        return substeps


def count_substeps(dt: float, timestep: float) -> int:
    """How many steps of about `timestep` seconds make up `dt` seconds."""
    return max(round(dt / timestep), 1)
