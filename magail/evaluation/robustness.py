"""`eval --robustness`: how a policy fares when its MuJoCo env is not the one that it knows."""

import copy
import functools
import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat

import gymnasium
import mujoco
import numpy as np
import torch

from magail.base.errors import InputError
from magail.base.text import keyed
from magail.envs.gym.robot import RobotEnv
from magail.envs.protocol import ObsPart
from magail.envs.source import Env, EnvSource
from magail.evaluation.metrics.returns import Scores, summary
from magail.evaluation.rollout.gym import Wrap
from magail.evaluation.trajectory import Trajectory

UNITS = {"push": "N", "mass": "times", "friction": "times", "noise": "deviations", "delay": "steps"}
UNCHANGED = {"push": 0, "mass": 1, "friction": 1, "noise": 0, "delay": 0}
AMOUNTS = {
    "mass": (0.8, 0.9, 1.1, 1.2),
    "friction": (0.25, 0.5, 2.0),
    "noise": (0.05, 0.1, 0.2),
    "delay": (1, 2, 3),
}
GRAVITY = 9.81
PUSH_WEIGHTS = (1 / 8, 1 / 4, 3 / 8, 3 / 4)  # the default pushes, as shares of the body's weight
PUSH_SECONDS = 0.1
FIRST_PUSH = 1.0  # seconds into an episode
PUSH_EVERY = 4.0  # seconds
MOST_AMOUNTS = 100
LARGEST = 1e5
LEAST_MASS = 1e-3
SCALED = {"mass": ("body_mass", "body_inertia"), "friction": ("geom_friction", "pair_friction")}

Info = dict[str, Any]
StepResult = tuple[object, SupportsFloat, bool, bool, Info]


def conditions(source: EnvSource, wanted: object) -> dict[str, list[float]]:
    """The amounts of each kind to try: the usual ones, or those of the mapping `wanted`."""
    if not source.is_mujoco:
        raise InputError(f"--robustness is for MuJoCo envs, and {source.name} is not one.")
    if not isinstance(wanted, Mapping):
        weight = GRAVITY * source.model.body_subtreemass[_pushed_link(source.model)]
        pushes = [float(f"{share * weight:.2g}") for share in PUSH_WEIGHTS]
        wanted = {"push": pushes} | AMOUNTS
    given = keyed(wanted, UNITS, "--robustness")
    return {kind: _checked_amounts(kind, amounts) for kind, amounts in given.items()}


def _checked_amounts(kind: str, given: object) -> list[float]:
    amounts: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    least = LEAST_MASS if kind == "mass" else 0
    for amount in amounts:
        is_number = isinstance(amount, int | float) and not isinstance(amount, bool)
        if not (is_number and least <= amount <= LARGEST):
            raise InputError(
                f"--robustness: {kind} takes numbers from {least:g} to {LARGEST:,.0f}."
            )
    if kind == "delay" and any(amount % 1 for amount in amounts):
        raise InputError("--robustness: delay counts whole steps.")
    if len(amounts) > MOST_AMOUNTS:
        raise InputError(f"--robustness: {kind} takes {MOST_AMOUNTS} amounts or fewer.")
    return [float(amount) for amount in amounts]


def robustness_rows(
    source: EnvSource,
    play: Callable[[Wrap], list[Trajectory]],
    tried: Mapping[str, list[float]],
    usual: list[Trajectory],
) -> list[Scores]:
    """A row for the unchanged env, then one for each amount.

    Args:
        play: Plays the same seeds in the env as its argument changes it.
        tried: As `conditions` gives it.
        usual: What `play` gives in the unchanged env.
    """
    obs_std = torch.cat([trajectory.obs for trajectory in usual]).numpy().std(axis=0)
    rows = [_row("none", 0.0, usual)]
    for kind, amounts in tried.items():
        for amount in amounts:
            rows.append(_row(kind, amount, play(_change(source, kind, amount, obs_std))))
    return rows


def _row(kind: str, amount: float, played: list[Trajectory]) -> Scores:
    scores = summary(played)
    row = {"change": kind, "amount": amount, "unit": UNITS.get(kind, "")}
    row["survival"] = 1 - scores["fall_rate"]
    return row | {key: scores[key] for key in ("return_mean", "success_rate") if key in scores}


def _change(source: EnvSource, kind: str, amount: float, obs_std: np.ndarray) -> Wrap:
    if kind in SCALED:
        return functools.partial(Rescaled, usual=copy.copy(source.model), kind=kind, factor=amount)
    if kind == "noise":
        return functools.partial(Noisy, parts=source.spec.obs_parts, std=amount * obs_std)
    if kind == "push":
        return functools.partial(Pushed, force=amount)
    return functools.partial(_delayed, steps=int(amount))


def _delayed(env: Env, steps: int) -> Env:
    # A robot's controller knows its last action at once, so there it is the servos that wait.
    if isinstance(env.unwrapped, RobotEnv):
        env.unwrapped.delay_servos(steps)
        return env
    return Delayed(env, steps)


def _pushed_link(model: mujoco.MjModel) -> int:
    """The root of the heaviest tree that can move."""
    moving = np.unique(model.body_rootid[model.jnt_bodyid])
    root = moving[model.body_subtreemass[moving].argmax()]
    return int(next(body for body in model.jnt_bodyid if model.body_rootid[body] == root))


class Changed(gymnasium.Wrapper[object, object, object, object]):
    """Has random numbers of its own, so that each episode starts as it does unchanged."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.model = env.unwrapped.get_wrapper_attr("model")
        self.data = env.unwrapped.get_wrapper_attr("data")

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        self.random = np.random.default_rng(seed).spawn(1)[0]
        return self.env.reset(seed=seed, options=options)


class Rescaled(Changed):
    """Multiplies the masses or the friction by a `factor`.

    Envs may share a model, so it is set from the `usual` one, and put back on closing.
    """

    def __init__(self, env: Env, usual: mujoco.MjModel, kind: str, factor: float) -> None:
        super().__init__(env)
        self.usual = usual
        self.fields = SCALED[kind]
        self._scale(factor)

    def _scale(self, factor: float) -> None:
        for name in self.fields:
            getattr(self.model, name)[:] = factor * getattr(self.usual, name)
        mujoco.mj_setConst(self.model, mujoco.MjData(self.model))

    def close(self) -> None:
        self._scale(1)
        super().close()


class Pushed(Changed):
    """A level `force` in newtons on the root, each time from a side along which that can move."""

    def __init__(self, env: Env, force: float) -> None:
        super().__init__(env)
        self.force = force
        self.link = _pushed_link(self.model)
        self.dt = getattr(env.unwrapped, "dt", self.model.opt.timestep)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        self.steps = 0
        self.pushes = 0
        self.push_began = 0
        self.direction = np.zeros(3)
        return super().reset(seed=seed, options=options)

    def step(self, action: object) -> StepResult:
        if self.steps * self.dt >= FIRST_PUSH + self.pushes * PUSH_EVERY - 1e-9:
            self.pushes += 1
            self.push_began = self.steps
            self.direction = self._draw_direction()
        since = (self.steps - self.push_began) * self.dt
        # The last step of a push gets the share of the force that makes up its impulse.
        share = np.clip((PUSH_SECONDS - since) / self.dt, 0, 1)
        self.data.xfrc_applied[self.link, :3] = share * self.force * self.direction
        self.steps += 1
        return self.env.step(action)

    def _draw_direction(self) -> np.ndarray:
        jacobian = np.zeros((3, self.model.nv))
        mujoco.mj_jacBodyCom(self.model, self.data, jacobian, None, self.link)
        free = np.abs(jacobian).max(axis=1) > 1e-9
        direction = self.random.normal(size=3) * (free & [True, True, False])
        return direction / (np.linalg.norm(direction) or 1)


class Noisy(Changed):
    """Gaussian noise, with the standard deviation `std` [width] on a flat observation's columns."""

    def __init__(self, env: Env, parts: tuple[ObsPart, ...], std: np.ndarray) -> None:
        super().__init__(env)
        ends = np.cumsum([part.classes or math.prod(part.shape) for part in parts])
        self.stds = {}
        for part, columns in zip(parts, np.split(std, ends[:-1]), strict=True):
            if not part.classes:
                self.stds[part.key] = columns.reshape(part.shape)

    def _noisy(self, obs: object, key: tuple[str, ...] = ()) -> object:
        if isinstance(obs, dict):
            return {name: self._noisy(leaf, (*key, name)) for name, leaf in obs.items()}
        if key in self.stds:
            return self.random.normal(np.asarray(obs), self.stds[key])
        return obs

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        obs, info = super().reset(seed=seed, options=options)
        return self._noisy(obs), info

    def step(self, action: object) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._noisy(obs), reward, terminated, truncated, info


class Delayed(Changed):
    """Each action takes effect that many `steps` late. The first stands in until then."""

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env)
        self.waiting: deque[object] = deque(maxlen=steps + 1)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        self.waiting.clear()
        return super().reset(seed=seed, options=options)

    def step(self, action: object) -> StepResult:
        self.waiting.append(copy.deepcopy(action))
        return self.env.step(self.waiting[0])
