"""Flat states for an env with Dict observations."""

import functools
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from magail import InputError, read_demonstrations
from magail.buffers.formats.entries import in_env_order
from magail.envs import EnvSource


class Walker(gymnasium.Env):
    """As dm_control's through shimmy: its dicts have another order than its sorted space."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(
        {"orientations": spaces.Box(-9, 9, (2,)), "height": spaces.Box(-9, 9, (1,))}
    )

    def __init__(self, heights=(1.3, 1.3)):
        self.heights = heights

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        orientations = self.np_random.uniform(-1, 1, 2).astype("f")
        height = self.np_random.uniform(*self.heights, 1).astype("f")
        return {"orientations": orientations, "height": height}, {}


SORTED = np.array([[1.3, 0.5, -0.25], [1.25, 0.75, 0]], "f")
OWN = SORTED[:, [1, 2, 0]]
ALIKE = functools.partial(Walker, (-1, 1))


@pytest.mark.parametrize("states", [SORTED, OWN])
def test_the_first_state_tells_the_order(states):
    demos = in_env_order(read_demonstrations(states), EnvSource(Walker))
    assert [*demos.state.tolist(), *demos.next_state.tolist()] == SORTED.tolist()


def test_where_it_does_not_tell_both_orders_are_named():
    demos = read_demonstrations(OWN / 2)
    with pytest.raises(InputError, match=r"\(height, orientations\) or as \(orientations, height"):
        in_env_order(demos, EnvSource(ALIKE))


def test_headings_tell_it():
    Path("t.csv").write_text("orientations_1,Height,orientations_0\n0.25,0.5,0.75\n0,0,0\n")
    demos = in_env_order(read_demonstrations("t.csv"), EnvSource(ALIKE))
    assert demos.state.tolist() == [[0.5, 0.75, 0.25]]
