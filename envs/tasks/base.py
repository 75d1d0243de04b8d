"""What every batched MuJoCo task shares: the step, the reset and the saved state."""

import abc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from ..body.kinematics import SLIDE
from ..body.rig import Rig
from ..features.cadence import Cadence, StepCounter
from ..physics.cpu import CpuPhysics
from ..physics.engine import Physics, Varied
from ..protocol import EnvSpec, Stage, Step
from .goals import Goal
from .randomise import Pushes, Randomisation, Randomiser, StartNoise, delayed, uniform


@dataclass(frozen=True)
class Outcome:
    """What a step did, for the terms of the task's reward."""

    before: Tensor  # [N, 1 or 2], the tracked point on the floor
    after: Tensor
    dt: float
    ctrl: Tensor
    fallen: Tensor


RewardFunction = Callable[[Outcome], Tensor]
# The most that --sensor-noise 1 adds: rad or m, and those a second.
POSITION_NOISE, SPEED_NOISE = 0.01, 0.5
LAST = ("_last_action", "last_ctrl", "_pace")
PACE_SECONDS = 0.25  # a gait sways, so a speed's error is that of the velocity over about so long
FREE_RANGE = 0.98  # of a joint's range: beyond it, --joint-limit-coef applies


class Task(abc.ABC):
    """A subclass describes the body, and plugs in its goal, reward terms and randomisers.

    A step takes `dt` seconds, and an episode `horizon` steps at most. `stance` is the `qpos` of an
    ordinary reset, and a state leaves out its first `hidden` columns.
    """

    spec: EnvSpec
    goal: Goal | None = None
    reward_terms: Sequence[RewardFunction] = ()  # which are added up
    randomisers: Sequence[Randomiser] = ()  # of each ordinary reset
    # More randomisers of those resets, and of each step. They rest while actions are held.
    start_disturbances: Sequence[Randomiser] = ()
    step_disturbances: Sequence[Randomiser] = ()
    # What replaces the model's integrator and its time step while actions are "held", or "refined".
    integrators: Mapping[str, tuple[int, float]] = {}
    randomisation = Randomisation()
    _gait: tuple[Cadence, StepCounter] | None = None
    CARRIED: tuple[str, ...] = ()  # more tensors that a checkpoint keeps

    def __init__(
        self,
        physics: Physics,
        dt: float,
        stance: Any,
        hidden: int,
        *,
        horizon: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.physics, self.dt, self.horizon, self.device = physics, dt, horizon, device
        self.num_envs, self.seconds_simulating = len(physics.qpos), 0.0
        self.substeps = round(dt / physics.model.opt.timestep)
        self.asynchronous, self.check = physics.asynchronous, physics.check
        self.generator = torch.Generator(physics.qpos.device).manual_seed(seed)
        self.age = physics.qpos.new_zeros(self.num_envs, dtype=torch.long)
        self._stance, self._hidden = physics.qpos.new_tensor(stance), hidden
        self.position, self._held, self._refined = self._tracked_point(), 1, False
        model, constant = physics.model, physics.qpos.new_tensor
        self._zeros = torch.zeros_like(physics.qpos)  # the encoders' errors
        limited = (model.jnt_limited > 0) & (model.jnt_type >= SLIDE)
        self._limited = constant(model.jnt_qposadr[limited], dtype=torch.long)
        low, high = constant(model.jnt_range[limited]).T
        self._free = (high + low) / 2, FREE_RANGE * (high - low) / 2  # middle, and half the width
        self._pace = torch.zeros_like(self.position)
        self._last_action = self.last_ctrl = torch.zeros_like(physics.qpos[:, :1])

    @abc.abstractmethod
    def observe(self) -> tuple[Tensor, Tensor]:
        """The observations and the states, on `device`."""

    @abc.abstractmethod
    def _fallen(self) -> Tensor: ...

    def _control(self, action: Tensor) -> Tensor:
        return action

    def _tracked_point(self) -> Tensor:
        return self.physics.qpos[:, : self._hidden].clone()

    def _advance(self) -> None:  # noqa: B027
        """Called after the physics has stepped, and before anything is read."""

    def _out_of_time(self) -> Tensor:
        return self.age >= self.horizon

    def randomise(self, randomisation: Randomisation, seed: int) -> None:
        """Call it once, before the first reset. The same `seed` gives the same simulations."""
        self.randomisation, qpos, model = randomisation, self.physics.qpos, self.physics.model
        generator = torch.Generator(qpos.device).manual_seed(seed + 1)
        randomisation.vary_models(cast(Varied, self.physics), generator)
        angles = model.jnt_qposadr[(model.jnt_type > SLIDE) & (model.jnt_bodyid > 1)].tolist()
        self._zeros[:, angles] = uniform(
            qpos[:, angles], randomisation.random_joint_zero, generator
        )
        self._delay = uniform(qpos[:, :1], randomisation.action_delay, generator).abs()

    def keep_cadence(self, cadence: Cadence, rig: Rig) -> None:
        """What `cadence_coef` holds the steps to. Call it before the first reset."""
        self._gait = cadence, StepCounter(rig, self.physics.qpos, cadence.feet)

    def _sensed(self, state: Tensor) -> Tensor:
        """A state as the policy sees it."""
        noise, positions = self.randomisation.sensor_noise, len(self._stance) - self._hidden
        if not (noise or self.randomisation.random_joint_zero):
            return state
        errors = [
            uniform(self._zeros, noise * POSITION_NOISE, self.generator).add_(self._zeros),
            uniform(self.physics.qvel, noise * SPEED_NOISE, self.generator),
        ]
        return state + torch.cat([errors[0][:, -positions:], errors[1]], dim=1).to(state)

    def _penalty(self, action: Tensor, step: Outcome) -> Tensor | None:
        options, terms = self.randomisation, []
        if options.action_rate_coef or options.joint_limit_coef:
            change = (action - self._last_action).square().mean(dim=1) * (self.age > 0)
            middle, half = self._free
            beyond = ((self.physics.qpos[:, self._limited] - middle).abs() - half).relu().sum(dim=1)
            terms.append(options.action_rate_coef * change + options.joint_limit_coef * beyond)
        if options.speed_error_coef and self.goal:
            velocity = (step.after - step.before).nan_to_num() / step.dt
            self._pace = self._pace.lerp(velocity, min(step.dt / PACE_SECONDS, 1))
            # Bounded, or a body that is far off would rather fall.
            terms.append(options.speed_error_coef * self.goal.velocity_error(self._pace).tanh())
        if self._gait:
            cadence, counter = self._gait
            seconds, speed = counter.advance(self.physics.qpos.nan_to_num(), step.dt)
            # Paid when a footstep ends, for all of its time.
            terms.append(options.cadence_coef * cadence.haste(seconds, speed) * seconds / step.dt)
        return sum(terms[1:], terms[0]) if terms else None

    def _as_it_arrives(self, ctrl: Tensor) -> Tensor:
        if not self.randomisation.action_delay:
            return ctrl
        late = self._delay * (self.age > 0)[:, None] * self.substeps / (self._held * self.dt)
        return delayed(ctrl, self.last_ctrl, late, self.substeps)

    def set_stage(self, stage: Stage) -> None:
        """Step as `stage` says from now on."""
        if stage.action_repeat != self._held:
            self.hold(stage.action_repeat)
        self.disturb(stage.push_speed, stage.start_noise)
        if stage.refined_physics:
            self.refine_physics()

    def disturb(self, push_speed: float, start_noise: float) -> None:
        """Teach the policy to recover, with pushes of up to so many m/s and noise in radians."""
        self.step_disturbances = [Pushes(push_speed, self._hidden, self.dt)] if push_speed else []
        self.start_disturbances = [StartNoise(start_noise)] if start_noise else []

    def _unless_held(self, disturbances: Sequence[Randomiser]) -> Sequence[Randomiser]:
        return disturbances if self._held == 1 else ()

    def hold(self, steps: int) -> None:
        """Falls are then noticed, and rewards measured, only at the end of those steps."""
        self._held = steps
        self._choose_integrator()

    def refine_physics(self) -> None:
        """From now on, step nearly as the plain env does."""
        if not self._refined:
            self._refined = True
            self._choose_integrator()

    def _choose_integrator(self) -> None:
        option, seconds = self.physics.model.opt, self._held * self.dt
        own = (int(option.integrator), float(option.timestep))
        stage = "refined" if self._refined else "held" if self._held > 1 else ""
        integrator, timestep = self.integrators.get(stage, own)
        self.substeps = max(round(seconds / timestep), 1)
        if self.integrators:
            timestep = seconds / self.substeps if stage in self.integrators else timestep
            cast(CpuPhysics, self.physics).set_integrator(integrator, timestep)

    def _starts(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` of an ordinary reset, before its noise."""
        return self._stance.repeat(self.num_envs, 1), torch.zeros_like(self.physics.qvel)

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        physics, mask = self.physics, mask.to(self.age.device)
        if state is None:
            qpos, qvel = self._starts(mask)
            for randomise in (*self.randomisers, *self._unless_held(self.start_disturbances)):
                randomise(qpos, qvel, self.generator)
        else:
            full = torch.nn.functional.pad(state.to(physics.qpos), (self._hidden, 0))
            qpos, qvel = full.tensor_split([len(self._stance)], dim=1)
        physics.set_state(mask, qpos, qvel)
        self.position = torch.where(mask[:, None], self._tracked_point(), self.position)
        if self.goal:
            self.goal.restart(mask, self.position)
            velocity = physics.qvel[:, : self._hidden]
            self._pace = torch.where(mask[:, None], velocity, self._pace)
            if state is not None and self.randomisation.speed_error_coef:  # or it would pay at once
                self.goal.keep(mask, velocity)
        if self._gait:
            self._gait[1].restart(mask, physics.qpos)
        self.age = self.age * ~mask
        return self.observe()

    def _push(self) -> Tensor | None:
        """Returns which simulations were pushed."""
        if not (disturbances := self._unless_held(self.step_disturbances)):
            return None
        before = self.physics.qvel.clone()
        for randomise in disturbances:
            randomise(self.physics.qpos, self.physics.qvel, self.generator)
        return (self.physics.qvel != before).any(dim=1).to(self.device)

    def step(self, action: Tensor) -> Step:
        action, pushed = action.to(self.physics.qpos), self._push()
        ctrl, started = self._control(action), time.perf_counter()
        diverged = self.physics.step(self._as_it_arrives(ctrl), self.substeps)
        self.seconds_simulating += time.perf_counter() - started
        self._advance()
        dt = self._held * self.dt
        outcome = Outcome(self.position, self._tracked_point(), dt, ctrl, self._fallen())
        reward = torch.stack([term(outcome) for term in self.reward_terms], dim=1)
        penalty = self._penalty(action, outcome)
        self._last_action, self.last_ctrl = action, ctrl
        self.position, self.age = outcome.after, self.age + self._held
        if self.goal:
            self.goal.advance(self.position, dt)
        return Step(
            *self.observe(),
            reward=(self._held * reward.sum(dim=1, keepdim=True)).to(self.device, torch.float32),
            terminated=outcome.fallen.to(self.device),
            truncated=self._out_of_time().to(self.device),
            diverged=diverged.to(self.device),
            penalty=None if penalty is None else penalty.to(self.device, torch.float32),
            pushed=pushed,
        )

    def _goal_reward(self, outcome: Outcome) -> Tensor:
        assert self.goal is not None
        return self.goal.reward(outcome.before, outcome.after, outcome.dt)

    def state_dict(self) -> dict[str, Any]:
        saved = {"physics": self.physics.snapshot(), "generator": self.generator.get_state()}
        goal = self.goal and self.goal.values.clone()
        saved |= {name: getattr(self, name).clone() for name in (*self.CARRIED, *LAST)}
        saved |= {"footsteps": self._gait[1].values.clone()} if self._gait else {}
        return saved | {"position": self.position.clone(), "age": self.age, "goal": goal}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        # A GPU's generator has another state than the CPU's.
        same_device = saved["generator"].shape == self.generator.get_state().shape
        if not (same_device and self.physics.restore(saved["physics"])):
            return False
        self.generator.set_state(saved["generator"])
        # Version 2 has no position of a character, and calls HumanoidDirection's goal a direction.
        self.position = saved.get("position", self._tracked_point()).to(self.position)
        self.age = saved["age"].to(self.age)
        for name in saved.keys() & {*self.CARRIED, *LAST}:
            setattr(self, name, saved[name].to(self.age.device))
        if self._gait and "footsteps" in saved:
            self._gait[1].values = saved["footsteps"].to(self.position)
        if self.goal:
            self.goal.values = saved.get("direction", saved.get("goal", 0)).to(self.goal.values)
        return True

    def close(self) -> None:  # noqa: B027
        """Nothing to release: the thread pool ends with the object."""
