"""A reward term of one's own: a robot is also paid for keeping its trunk level."""

from torch import Tensor

import magail
from magail.buffers.transitions import Expert
from magail.envs import Outcome, Task, Term

TILT_WIDTH = 0.1  # radians, at which the term has fallen to 1/e


def level(step: Outcome) -> Tensor:
    """From 0 to 1 for each simulation [N]."""
    _, x, y, _ = step.physics.qpos[:, 3:7].unbind(dim=1)  # the root's quaternion
    squared_tilt = 4 * (x.square() + y.square())  # nearly, in radians
    return (-squared_tilt / TILT_WIDTH**2).exp()


class LevelTrunk(magail.AMP):
    def attach(self, env: Task, starts: Expert | None = None) -> None:
        env.add_reward(Term("level", level, weight=0.2))
        super().attach(env, starts)
