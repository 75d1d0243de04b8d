"""What the learners know of an environment."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from magail.base.errors import InputError

StateDict = dict[str, Any]  # tensors and plain values, as a model or a checkpoint holds them
Range = tuple[float, float]  # the least and the greatest
# For each column of a mirror image, the column of the original that it is, and the sign it gets.
Mirror = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class ObsPart:
    """One array of an observation. A Box observation has one part, a Dict one for each leaf."""

    key: tuple[str, ...]
    shape: tuple[int, ...]
    classes: int = 0  # a Discrete leaf, one-hot encoded
    start: int = 0  # its first value


@dataclass(frozen=True, kw_only=True)
class ObsGroups:
    """Named columns of a flat observation, as in `obs[..., groups.goal]`.

    A group that an env lacks is an empty slice. `actor` and `goal` count from the end, so they also
    fit a plain env's observation, which may have more columns after the state.
    """

    state: slice  # what a discriminator's features are made from
    actor: slice  # a robot's or a tracker's sensors, and in other envs the state
    critic: slice  # what only a simulator knows: the critic sees it besides the actor's input
    goal: slice  # a direction in the world's frame, and in some envs a speed or a distance
    links: slice  # each link's state, of a character
    difference: slice  # the reference less the body, in tracking


@dataclass(frozen=True)
class EnvSpec:
    """An env's sizes and units. A model stores it, so a policy loads without its env."""

    id: str
    state_dim: int  # the leading observation columns: what features are made from
    obs_parts: tuple[ObsPart, ...]  # the plain env's observation
    action_low: tuple[float, ...] = ()  # empty for discrete actions
    action_high: tuple[float, ...] = ()
    action_shape: tuple[int, ...] = ()
    action_count: int = 0  # of discrete choices; 0 for continuous actions
    action_start: int = 0
    goal_dim: int = 0  # the trailing observation columns: a direction, and for some a number
    dt: float = 0.0  # seconds a step; 0 if unknown
    horizon: int = 0  # the plain env's time limit in steps; 0 if none
    settable: bool = False  # whether `reset` takes states
    known_widths: tuple[int, ...] = ()  # of observations, in any version, that open with the state
    position_dim: int = 0  # the state's columns before its velocities, where that is known
    link_dim: int = 0  # the columns after the state that hold a character's link states
    action_scale: float = 0.0  # env units for one of the policy's; 0 scales by the bounds
    sensor_dim: int = 0  # the trailing observation columns, which are all that a robot's actor sees
    privileged_dim: int = 0  # the columns after the state that its critic sees too
    difference_dim: int = 0  # the columns after the state that hold the reference less the robot
    action_counts: tuple[int, ...] = ()  # the choices of each part of a MultiDiscrete action
    action_starts: tuple[int, ...] = ()
    action_dtype: str = "int64"
    # Where left and right are alike: the mirrors of the sensors, the critic's columns and actions.
    sensor_mirror: Mirror = ()
    privileged_mirror: Mirror = ()
    action_mirror: Mirror = ()

    @property
    def acts_on_state(self) -> bool:
        """Whether a state is all that a policy needs, so that it can act in the expert's."""
        return not (self.goal_dim or self.sensor_dim)

    @property
    def groups(self) -> ObsGroups:
        """Where each part of an observation lies."""
        state = slice(0, self.state_dim)

        def after_state(width: int) -> slice:
            return slice(self.state_dim, self.state_dim + width)

        return ObsGroups(
            state=state,
            actor=_last_columns(self.sensor_dim) if self.sensor_dim else state,
            critic=after_state(self.privileged_dim),
            goal=_last_columns(self.goal_dim),
            links=after_state(self.link_dim),
            difference=after_state(self.difference_dim),
        )

    @property
    def turns(self) -> bool:
        """Whether the body is free to face any way, so that its heading means nothing."""
        return bool(self.goal_dim or self.link_dim or self.sensor_dim)

    @property
    def choices(self) -> tuple[int, ...]:
        """How many each column of a discrete action has."""
        return (self.action_count,) if self.action_count else self.action_counts

    @property
    def first_choices(self) -> tuple[int, ...]:
        """The env's value for index 0 in each column of an action."""
        return self.action_starts or (self.action_start,) * self.action_dim

    @property
    def discrete(self) -> bool:
        """Whether actions are choices, and not numbers."""
        return bool(self.choices)

    @property
    def action_dim(self) -> int:
        """Columns of an action tensor. Those of a discrete action hold indices."""
        return len(self.choices or self.action_low)

    def check_same_spaces(self, other: "EnvSpec", name: str) -> None:
        """Refuse the file `name`, made for `other`, if it cannot work in this env."""
        same_actions = self.action_dim == other.action_dim and self.choices == other.choices
        if same_actions and self.obs_parts == other.obs_parts:
            return
        if self.id == other.id:
            raise InputError(
                f"{name} was trained in {self.id} with other observations or actions than it has "
                "now. Leave out the --env-kwargs or the --body that change them."
            )
        raise InputError(
            f"{name} was trained in {other.id}, whose observations or actions differ from "
            f"those of {self.id}. Use it in its own env."
        )

    def to_dict(self) -> StateDict:
        """The plain values that a model stores."""
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, stored: StateDict) -> "EnvSpec":
        """The reverse of `to_dict`."""
        parts = tuple(ObsPart(**part) for part in stored["obs_parts"])
        return dataclasses.replace(cls(**stored), obs_parts=parts)


def _last_columns(width: int) -> slice:
    return slice(-width, None) if width else slice(0, 0)


@dataclass(frozen=True)
class Step:
    """What one step of N simulations gives."""

    next_obs: Tensor  # [N, state + links + goal], before any reset
    next_state: Tensor  # [N, state]
    reward: Tensor  # [N, task terms]
    terminated: Tensor  # [N], fell: no value beyond this step
    truncated: Tensor  # [N], out of time: bootstrap from next_obs
    diverged: Tensor  # [N], the simulation blew up: the other fields mean nothing
    penalty: Tensor | None = None  # [N], taken from whatever reward the method learns from
    success: Tensor | None = None  # [N], in an env that says when its goal is reached
    idle: Tensor | None = None  # [N], among several agents: no one acted in this row
    pushed: Tensor | None = None  # [N], by chance, after the action was chosen


@dataclass(frozen=True, kw_only=True)
class Stage:
    """What a curriculum asks of training for the next rollout.

    Pushes and start noise rest while `action_repeat` is more than 1.
    """

    action_repeat: int = 1  # the env steps that each action lasts, and is paid for
    refined_physics: bool = False  # whether fast physics steps nearly as the plain env does
    push_speed: float = 0.0  # the largest velocity change of a random push, in m/s
    start_noise: float = 0.0  # more noise on the joints of an ordinary reset, in radians
    fall_penalty: float = 0.0  # taken from the reward of a step that terminates


class BatchedEnv(Protocol):
    """N simulations as tensors. `step` never resets: the caller does, with `reset`.

    The other protocols of its module declare what an env may do besides.
    """

    spec: EnvSpec
    num_envs: int
    seconds_simulating: float

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Start new episodes where `mask` [N] is set, from `state` [N, state] if given.

        Returns the observation and the state of all N simulations.
        """

    def step(self, action: Tensor) -> Step:
        """Apply `action` [N, action], in the env's units."""

    def state_dict(self) -> StateDict: ...

    def load_state_dict(self, saved: StateDict) -> bool:
        """Restore the simulations. False means that the episodes could not be, and need a reset."""

    def close(self) -> None:
        """Release the simulations."""


class TeamBatch(Protocol):
    """Copies of an env with several agents, as rows for each team. It begins episodes by itself."""

    specs: list[EnvSpec]  # of each team's agents
    slots: Sequence[int]  # each team's rows in one env
    device: torch.device
    steps: int  # so far, as the run counts them
    seconds_simulating: float

    def observe(self, team: int) -> tuple[Tensor, Tensor]:
        """The observation and the state of whoever is in each row now."""

    def legal_actions(self, team: int) -> Tensor | None:
        """As for `Masking`, of that team's rows."""

    def step(self, actions: Sequence[Tensor]) -> list[Step]:
        """What became of the agents that acted. A row that ended may already hold another."""

    def state_dict(self) -> StateDict: ...

    def load_state_dict(self, saved: StateDict) -> bool: ...

    def close(self) -> None:
        """Release the envs."""


@runtime_checkable
class Masking(Protocol):
    """A batched env that may forbid some of its discrete actions."""

    def legal_actions(self) -> Tensor | None:
        """Booleans [N, choices] for the next step, or None if every action is allowed."""


@runtime_checkable
class Staged(Protocol):
    """A batched env that follows a curriculum."""

    def set_stage(self, stage: Stage) -> None:
        """Step as `stage` says from now on."""


@runtime_checkable
class Itemised(Protocol):
    """A batched env whose reward and penalty are sums of named terms."""

    def term_means(self) -> dict[str, float]:
        """Each term's mean a step since the last call, by its tag in the log.

        It is called once a rollout, as it may wait for the device.
        """


@runtime_checkable
class Accelerated(Protocol):
    """A batched env whose physics may run on a GPU."""

    asynchronous: bool  # whether reading one of its tensors would wait for the device

    def check(self) -> None:
        """Raise any error of the steps so far. It is called once a rollout, as it may wait."""


@runtime_checkable
class Invertible(BatchedEnv, Protocol):
    """A batched env that can tell which actions lead from one state to another."""

    cloning_noise: float  # on the actor's normalised inputs, while it clones those actions

    def perturbed(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """States as far from the given ones as the actions between those can correct."""

    def actions_between(self, state: Tensor, next_state: Tensor) -> Tensor:
        """The actions [B, action] that lead from the one to the other."""


@runtime_checkable
class Teaching(Protocol):
    """A batch of teams that can make up its own examples of how to act."""

    def examples(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Observations [count, obs], and the actions to take there."""
