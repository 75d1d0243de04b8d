"""Where the feet and the centre of mass go, along the floor, as a robot steps off from rest.

The robot is taken for a linear inverted pendulum. For given times of the steps, all paths then
follow from one least-squares problem, and so does the place where the robot must stand at first.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import spsolve

from magail.envs.features.dynamics import GRAVITY

STEP_TIME = 1.4  # of the pendulum's time constant
SWING_SHARE = 0.75  # of a step. For the rest, all feet are on the floor.
ACCELERATION = 0.15 * GRAVITY
LAST_STEP_SHARES = (0.25, 0.5, 0.75, 1.0)  # as a clip may begin at any point of a swing
LONGEST_STEP = 1.2  # of the height of the centre of mass
SOLE_REACH = 0.12  # of that height: how far the centre of pressure can be from the middle of a sole

# The error of each kind that costs 1 in a frame, in heights of the centre of mass.
BALANCE_ERROR = 0.03  # of the centre of pressure, from the feet that bear
SHARED_BALANCE_ERROR = 0.1  # likewise while all feet are down, and can shift it between them
POSTURE_ERROR = 0.25  # of a foot, from where it stands under the robot at rest
SWING_ERROR = 0.7  # a foot's acceleration, times the square of the time constant
SLIP_ERROR = 0.006  # a planted foot's velocity, times the time constant
PACE_ERROR = 0.05  # likewise, of the body's mean velocity against one that grows evenly
ARRIVAL_ERROR = 0.05  # likewise, of a foot's velocity as the clip begins
EXACT = 1e-4
STEP_COST = 15.0


@dataclass(frozen=True, kw_only=True)
class Arrival:
    """The state in which a clip begins. Points are the centre of mass, and then each foot."""

    positions: np.ndarray  # [1 + feet, 2], on the floor
    velocities: np.ndarray  # [1 + feet, 2]
    standing: np.ndarray  # [feet, 2]: the feet about the centre of mass, in the default pose
    groups: np.ndarray  # [feet], 0 or 1: the feet of one group step together
    raised: np.ndarray  # [feet]: whether each is clear of the floor
    swinging: np.ndarray  # [feet]: whether each is raised, or moves
    height: float  # of the centre of mass in the default pose, in metres
    least_seconds: float  # that the rest of the body needs to take its pose
    spare_steps: int  # that are taken beyond those which the plan needs

    @property
    def time_constant(self) -> float:
        """Of the pendulum, in seconds."""
        return math.sqrt(self.height / GRAVITY)


class Footsteps(NamedTuple):
    """A plan whose first frame is at rest, and whose last frame is the arrival."""

    paths: np.ndarray  # [frames, 1 + feet, 2]
    swings: np.ndarray  # [frames, feet]: how far through its swing a foot is, and 0 on the floor
    cost: float


def plan_footsteps(arrival: Arrival, dt: float) -> Footsteps:
    """The cheapest of a few timings, among them that with no step at all."""
    speed = float(np.linalg.norm(arrival.velocities[0]))
    step_seconds = STEP_TIME * arrival.time_constant
    if speed * step_seconds > LONGEST_STEP * arrival.height:
        step_seconds = LONGEST_STEP * arrival.height / speed
    fewest = max(math.ceil(speed / ACCELERATION / step_seconds) + 1, 2) + arrival.spare_steps
    plans = []
    for count, last_group, share in _timings(arrival, fewest):
        swings = _swings(arrival, count, last_group, share, step_seconds / dt, dt)
        paths, cost = _solve(arrival, swings, dt)
        plans.append(Footsteps(paths, swings, cost + STEP_COST * count))
    return min(plans, key=lambda plan: plan.cost)


def _timings(arrival: Arrival, fewest: int) -> Iterator[tuple[int, int, float]]:
    """The number of steps, the group that steps last, and the share of a step that it has."""
    if not (arrival.swinging.any() or arrival.spare_steps):
        yield 0, 0, 1.0
    for group in np.unique(arrival.groups[arrival.raised]).tolist() or [0, 1]:
        shares = LAST_STEP_SHARES if arrival.swinging[arrival.groups == group].any() else [1.0]
        yield from itertools.product([fewest, fewest + 1], [group], shares)


def _swings(
    arrival: Arrival, steps: int, last_group: int, last_share: float, step_frames: float, dt: float
) -> np.ndarray:
    """`Footsteps.swings`, if the two groups take turns and the last step has that share."""
    step = max(round(step_frames), 4)
    last_step = max(round(last_share * step), 3)
    # The time of one more step goes before them, in which the robot shifts its weight.
    frames = max(steps * step + last_step, round(arrival.least_seconds / dt)) + 1
    swings = np.zeros((frames, len(arrival.groups)))
    for back in range(steps):
        start = frames - last_step - back * step
        for foot in np.flatnonzero(arrival.groups == (last_group + back) % 2):
            length = round(SWING_SHARE * step)
            if back == 0:
                length = last_step if arrival.swinging[foot] else round(SWING_SHARE * last_step)
            swings[start : start + length, foot] = np.arange(1, length + 1) / length
    return swings


def _lean(arrival: Arrival) -> np.ndarray:
    """How far [2] the centre of pressure ends from the soles' middle, as a clip on its toes has it.

    With the pressure in the middle, only long and quick steps would lead to such a pose.
    """
    if arrival.raised.any():
        return np.zeros(2)
    lean = arrival.positions[0] - arrival.positions[1:].mean(axis=0)
    reach = SOLE_REACH * arrival.height
    return lean * reach / max(float(np.linalg.norm(lean)), reach)


def _solve(arrival: Arrival, swings: np.ndarray, dt: float) -> tuple[np.ndarray, float]:
    """`Footsteps.paths`, and their cost."""
    frames, feet = swings.shape
    pace = arrival.time_constant / dt  # makes velocities and accelerations lengths
    position = sparse.eye_array(frames, format="csr")
    velocity = pace * (position[1:] - position[:-1])
    acceleration = pace * (velocity[1:] - velocity[:-1])
    planted = swings == 0
    loads = gaussian_filter1d(planted.astype(float), 0.1 * pace, axis=0, mode="nearest") + 1e-6
    loads /= loads.sum(axis=1, keepdims=True)

    rows = []
    targets = []

    def of(point: int, operator: sparse.csr_array) -> sparse.csr_array:
        """That operator on one point's path, as rows over all paths."""
        shape = (operator.shape[0], (1 + feet) * frames)
        columns = operator.indices + point * frames
        return sparse.csr_array((operator.data, columns, operator.indptr), shape=shape)

    def ask(row: sparse.csr_array, target: ArrayLike, error: ArrayLike) -> None:
        weight = 1 / (np.reshape(error, (-1, 1)) * arrival.height)
        rows.append(row.multiply(weight).tocsr())
        targets.append(weight * np.broadcast_to(target, (row.shape[0], 2)))

    final_velocities = arrival.time_constant * arrival.velocities
    pressure = of(0, position[1:-1] - acceleration)
    for foot in range(feet):
        point = 1 + foot
        pressure -= of(point, position[1:-1].multiply(loads[1:-1, foot, None]).tocsr())
        about_centre = of(point, position) - of(0, position)
        ask(about_centre[:1], arrival.standing[foot], EXACT)
        ask(about_centre, arrival.standing[foot], POSTURE_ERROR)
        ask(of(point, velocity[planted[1:, foot]]), 0.0, SLIP_ERROR)
        ask(of(point, acceleration), 0.0, SWING_ERROR)
        ask(of(point, position[-1:]), arrival.positions[point], EXACT)
        ask(of(point, velocity[-1:]), final_velocities[point], ARRIVAL_ERROR)
    balance_errors = np.where(planted[1:-1].all(axis=1), SHARED_BALANCE_ERROR, BALANCE_ERROR)
    ask(pressure, np.linspace(0, _lean(arrival), frames - 2), balance_errors)
    # Over two steps, so that the sway from foot to foot is free.
    stride = min(round(2 * STEP_TIME * pace), frames - 1)
    mean_velocity = pace / stride * (position[stride:] - position[:-stride])
    shares = (np.arange(frames - stride) + stride / 2) / (frames - 1)
    ask(of(0, mean_velocity), shares[:, None] * final_velocities[0], PACE_ERROR)
    ask(of(0, velocity[:1]), 0.0, EXACT)
    ask(of(0, position[-1:]), arrival.positions[0], EXACT)
    ask(of(0, velocity[-1:]), final_velocities[0], EXACT)

    matrix = sparse.vstack(rows, format="csr")
    target = np.concatenate(targets)
    solution = spsolve((matrix.T @ matrix).tocsc(), matrix.T @ target)
    cost = float(np.square(matrix @ solution - target).sum())
    return solution.reshape(1 + feet, frames, 2).swapaxes(0, 1), cost
