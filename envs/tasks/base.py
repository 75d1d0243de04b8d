"""What every batched MuJoCo task shares: the step, the reset and the saved state."""

import abc
import time
from collections.abc import Mapping
from typing import ClassVar, TypedDict

import numpy as np
import torch
from torch import Tensor

from .. import interactions
from ..body.rig import Rig
from ..features.cadence import Cadence
from ..physics.engine import Physics
from ..protocol import EnvSpec, Stage, StateDict, Step
from .commands import Command
from .events import Event, Simulations, When, stage_events
from .hardware import ActionDelay, Sensors, StepDelay
from .integrators import Integrators, count_substeps
from .penalties import QuickSteps
from .randomise import Randomisation
from .rewards import Outcome, Rewards, Term


class TaskKeywords(TypedDict):
    """The arguments that every kind of task passes on to `Task`."""

    horizon: int
    seed: int
    device: torch.device


class Task(abc.ABC):
    """N simulations of a body. A subclass observes it, and declares its command, terms and events.

    Args:
        dt: The seconds of a step.
        stance: The `qpos` of an ordinary reset, before its events.
        floor_axes: The leading columns of `qpos`, which hold the root's position on the floor, and
            which a state leaves out.
        horizon: The most steps of an episode.
        device: Where observations and rewards go.
    """

    # The tensors that a checkpoint holds: the key of each, and its attribute.
    STATE_KEYS: ClassVar[dict[str, str]] = {
        "position": "position",
        "age": "age",
        "_last_action": "previous_action",
        "last_ctrl": "last_ctrl",
    }

    spec: EnvSpec
    goal: Command | None = None
    integrators: Integrators | None = None  # of fast physics, where the stage changes them

    def __init__(
        self,
        physics: Physics,
        dt: float,
        stance: np.ndarray,
        floor_axes: int,
        *,
        horizon: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.physics = physics
        self.dt = dt
        self.stance = physics.qpos.new_tensor(stance)
        self.floor_axes = floor_axes
        self.horizon = horizon
        self.device = device
        self.num_envs = len(physics.qpos)
        self.asynchronous = physics.asynchronous
        self.substeps = count_substeps(dt, physics.model.opt.timestep)
        self.seconds_simulating = 0.0
        self.generator = torch.Generator(physics.qpos.device).manual_seed(seed)
        self._startup_generator = torch.Generator(physics.qpos.device).manual_seed(seed + 1)

        self.rewards = Rewards(physics.qpos.device)
        self.events: list[Event] = []
        self.stage = Stage()
        self._stage_events: list[Event] = []
        self.randomisation = Randomisation()
        self._pending_weights: Mapping[str, object] = {}
        self.sensors = Sensors(physics)
        self.delay: ActionDelay | StepDelay = ActionDelay(physics)

        self.age = physics.qpos.new_zeros(self.num_envs, dtype=torch.long)  # in env steps
        self.position = self._tracked_point()
        self.previous_action = torch.zeros_like(physics.qpos[:, :1])
        self.last_ctrl = torch.zeros_like(physics.qpos[:, :1])

    # What a subclass says of its body

    @abc.abstractmethod
    def observe(self) -> tuple[Tensor, Tensor]:
        """The observations [N, obs] and the states [N, state], on `device`."""

    @abc.abstractmethod
    def _fallen(self) -> Tensor:
        """Which episodes [N] the step has ended."""

    def _control(self, action: Tensor) -> Tensor:
        """The actuators' controls [N, nu] for an action."""
        return action

    def _tracked_point(self) -> Tensor:
        """Where the body is on the floor [N, floor axes]."""
        return self.physics.qpos[:, : self.floor_axes].clone()

    def _starts(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` of an ordinary reset, before its events."""
        return self.stance.repeat(self.num_envs, 1), torch.zeros_like(self.physics.qvel)

    def _advance(self) -> None:  # noqa: B027
        """Called after the physics has stepped, and before anything is read."""

    def _out_of_time(self) -> Tensor:
        return self.age >= self.horizon

    # Declaring terms and events, which is done before the first reset

    def add_reward(self, term: Term) -> None:
        """Add a term to the task's reward."""
        self.rewards.add(term, to=self.rewards.reward)

    def add_penalty(self, term: Term) -> None:
        """Add a term that is taken from whatever reward the method learns from."""
        self.rewards.add(term, to=self.rewards.penalty)

    def add_event(self, event: Event) -> None:
        """Add an event after those that there are. One of startup happens now."""
        if event.when == "startup":
            physics = self.physics
            event.function(
                Simulations(physics, physics.qpos, physics.qvel, self._startup_generator)
            )
        else:
            self.events.append(event)

    def randomise(self, options: Randomisation, seed: int) -> None:
        """Add what a run's options ask for, once. The same `seed` gives the same simulations."""
        self.randomisation = options
        self.sensors = Sensors(self.physics, options.sensor_noise, options.random_joint_zero)
        self.delay = ActionDelay(self.physics, options.action_delay)
        self._startup_generator.manual_seed(seed + 1)
        for event in options.model_events():
            self.add_event(event)
        self.add_event(Event(self.sensors.draw_offsets, "startup"))
        self.add_event(Event(self.delay.draw_seconds, "startup"))
        for term in options.penalty_terms(self.physics, self.goal):
            self.add_penalty(term)
        # They may name terms that are yet to be added, so they wait for the first reset.
        self._pending_weights = options.reward_weights

    def add_cadence_penalty(self, cadence: Cadence, rig: Rig) -> None:
        """Add the penalty on steps that are quicker than `cadence`. It follows `randomise`."""
        quick_steps = QuickSteps(cadence, rig, self.physics)
        self.add_penalty(Term("cadence", quick_steps, self.randomisation.cadence_coef))

    def set_stage(self, stage: Stage) -> None:
        """Step as `stage` says from now on.

        While an action repeats, falls are noticed and rewards measured only when it ends.
        """
        self.stage = stage
        self._stage_events = stage_events(stage, self.floor_axes, self.dt)
        dt = stage.action_repeat * self.dt
        if self.integrators:
            self.substeps = self.integrators.use(self.physics, stage, dt)
        else:
            self.substeps = count_substeps(dt, self.physics.model.opt.timestep)

    def _events_at(self, when: When) -> list[Event]:
        return [event for event in (*self.events, *self._stage_events) if event.when == when]

    # Resetting and stepping, as `BatchedEnv` describes them

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Start new episodes under `mask` [N], from `state` [N, state] if it is given."""
        if self._pending_weights:
            self.rewards.reweight(self._pending_weights)
            self._pending_weights = {}
        physics = self.physics
        mask = mask.to(self.age.device)
        if state is None:
            qpos, qvel = self._starts(mask)
            for event in self._events_at("reset"):
                event.function(Simulations(physics, qpos, qvel, self.generator))
        else:
            at_origin = torch.nn.functional.pad(state.to(physics.qpos), (self.floor_axes, 0))
            qpos, qvel = at_origin.tensor_split([len(self.stance)], dim=1)
        physics.set_state(mask, qpos, qvel)

        self.position = torch.where(mask[:, None], self._tracked_point(), self.position)
        self.age = self.age * ~mask
        if self.goal:
            self.goal.restart(mask, self.position)
        for function in self.rewards.remembering:
            function.restart(mask, physics, from_state=state is not None)
        return self._observe_restarted(mask)

    def _observe_restarted(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """As `observe`, when only the simulations under `mask` [N] have changed."""
        return self.observe()

    def step(self, action: Tensor) -> Step:
        """Apply `action` [N, action] for as many env steps as the stage repeats it."""
        repeat = self.stage.action_repeat
        dt = repeat * self.dt
        action = action.to(self.physics.qpos)
        pushed = self._run_step_events()
        ctrl = self._control(action)

        started = time.perf_counter()
        arriving = self.delay(ctrl, self.last_ctrl, self.age, self.substeps, dt)
        diverged = self.physics.step(arriving, self.substeps)
        self.seconds_simulating += time.perf_counter() - started
        interactions.count(repeat * self.num_envs)
        self._advance()

        outcome = Outcome(
            physics=self.physics,
            action=action,
            previous_action=self.previous_action,
            ctrl=ctrl,
            before=self.position,
            after=self._tracked_point(),
            dt=dt,
            age=self.age,
            fallen=self._fallen(),
        )
        reward, penalty = self.rewards(outcome, diverged)
        if penalty is not None:
            penalty = penalty.to(self.device, torch.float32)

        self.previous_action = action
        self.last_ctrl = ctrl
        self.position = outcome.after
        self.age = self.age + repeat
        if self.goal:
            self.goal.advance(self.position, dt)
        return Step(
            *self.observe(),
            reward=(repeat * reward[:, None]).to(self.device, torch.float32),
            terminated=outcome.fallen.to(self.device),
            truncated=self._out_of_time().to(self.device),
            diverged=diverged.to(self.device),
            penalty=penalty,
            pushed=pushed,
        )

    def _run_step_events(self) -> Tensor | None:
        """Returns the simulations [N] whose velocity they changed, or None if there is no event."""
        events = self._events_at("step")
        if not events:
            return None
        physics = self.physics
        before = physics.qvel.clone()
        for event in events:
            event.function(Simulations(physics, physics.qpos, physics.qvel, self.generator))
        return (physics.qvel != before).any(dim=1).to(self.device)

    def term_means(self) -> dict[str, float]:
        """Each term's weighted mean a step since the last call, by its tag in the log."""
        return self.rewards.log.means()

    def check(self) -> None:
        """Raise any error of the steps so far."""
        self.physics.check()

    # Saving

    def state_dict(self) -> StateDict:
        saved = {key: getattr(self, name).clone() for key, name in self.STATE_KEYS.items()}
        saved["physics"] = self.physics.snapshot()
        saved["generator"] = self.generator.get_state()
        saved["goal"] = self.goal.values.clone() if self.goal else None
        for function in self.rewards.remembering:
            saved[function.key] = function.values.clone()
        return saved

    def load_state_dict(self, saved: StateDict) -> bool:
        # A GPU's generator has another state than the CPU's.
        same_device = saved["generator"].shape == self.generator.get_state().shape
        if not (same_device and self.physics.restore(saved["physics"])):
            return False
        self.generator.set_state(saved["generator"])
        # Version 2 lacks some keys, such as a character's position.
        self.position = self._tracked_point()
        for key in self.STATE_KEYS.keys() & saved.keys():
            setattr(self, self.STATE_KEYS[key], saved[key].to(self.age.device))
        for function in self.rewards.remembering:
            function.values = saved.get(function.key, function.values).to(function.values)
        if self.goal:
            key = "direction" if "direction" in saved else "goal"  # version 2's HumanoidDirection
            self.goal.values = saved[key].to(self.goal.values)
        return True

    def close(self) -> None:  # noqa: B027
        """Nothing to release: the thread pool ends with the object."""
