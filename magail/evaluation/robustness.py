"""`eval --robustness`: how a policy fares when its MuJoCo env is not the one that it knows."""

import copy
import functools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np

from magail.base.errors import InputError
from magail.base.text import keyed
from magail.envs.protocol import ObsPart
from magail.envs.source import Env, EnvSource
from magail.evaluation.episodes import Episode
from magail.evaluation.metrics import summary

UNITS = {"push": "N", "mass": "times", "friction": "times", "noise": "deviations", "delay": "steps"}
UNCHANGED = {"push": 0, "mass": 1, "friction": 1, "noise": 0, "delay": 0}
AMOUNTS = {
    "mass": (0.8, 0.9, 1.1, 1.2),
    "friction": (0.25, 0.5, 2.0),
    "noise": (0.05, 0.1, 0.2),
    "delay": (1, 2, 3),
}
PUSH_WEIGHTS = (1 / 8, 1 / 4, 3 / 8, 3 / 4)  # the default pushes, as shares of the body's weight
PUSH_SECONDS, FIRST_PUSH, PUSH_EVERY = 0.1, 1.0, 4.0
MOST_AMOUNTS, LARGEST = 100, 1e5
SCALED = {"mass": ("body_mass", "body_inertia"), "friction": ("geom_friction", "pair_friction")}
Play = Callable[[Callable[[Env], Env]], list[Episode]]


def conditions(source: EnvSource, wanted: Any) -> dict[str, list[float]]:
    """The amounts of each kind to try: the usual ones, or those of the mapping `wanted`."""
    if not source.is_mujoco:
        raise InputError(f"--robustness is for MuJoCo envs, and {source.name} is not one.")
    if not isinstance(wanted, Mapping):
        weight = 9.81 * source.model.body_subtreemass[_pushed_link(source.model)]
        pushes = [float(f"{share * weight:.2g}") for share in PUSH_WEIGHTS]
        wanted = {"push": pushes} | AMOUNTS
    found = {}
    for kind, given in keyed(wanted, UNITS, "--robustness").items():
        amounts = list(given) if isinstance(given, list | tuple) else [given]
        numbers = all(isinstance(x, int | float) and not isinstance(x, bool) for x in amounts)
        least = 1e-3 if kind == "mass" else 0
        if not (numbers and all(least <= x <= LARGEST for x in amounts)):
            raise InputError(
                f"--robustness: {kind} takes numbers from {least:g} to {LARGEST:,.0f}."
            )
        if kind == "delay" and any(x % 1 for x in amounts):
            raise InputError("--robustness: delay counts whole steps.")
        if len(amounts) > MOST_AMOUNTS:
            raise InputError(f"--robustness: {kind} takes {MOST_AMOUNTS} amounts or fewer.")
        found[kind] = [float(amount) for amount in amounts]
    return found


def robustness_rows(
    source: EnvSource, play: Play, tried: Mapping[str, list[float]], usual: list[Episode] | None
) -> Iterator[dict[str, Any]]:
    """A row for the unchanged env, whose episodes may be given, then one for each amount."""
    usual = usual or play(lambda env: env)
    spread = np.concatenate([np.stack(episode.obs) for episode in usual]).std(axis=0)
    yield _row("none", 0.0, usual)
    for kind, amounts in tried.items():
        for amount in amounts:
            change = _wrapper(source, kind, amount, spread)
            yield _row(kind, amount, play(change))


def _row(kind: str, amount: float, played: list[Episode]) -> dict[str, Any]:
    result = summary(played)
    row = {"change": kind, "amount": amount, "unit": UNITS.get(kind, "")}
    row["survival"] = 1 - result["fall_rate"]
    return row | {key: result[key] for key in ("return_mean", "success_rate") if key in result}


def _wrapper(source: EnvSource, kind: str, amount: float, spread: Any) -> Callable[[Env], Env]:
    if kind in SCALED:
        return functools.partial(Rescaled, usual=copy.copy(source.model), kind=kind, factor=amount)
    if kind == "noise":
        return functools.partial(Noisy, parts=source.spec.obs_parts, spread=amount * spread)
    if kind == "push":
        return functools.partial(Pushed, force=amount)
    return functools.partial(Delayed, steps=int(amount))


def _pushed_link(model: mujoco.MjModel) -> int:
    """The root of the heaviest tree that can move."""
    moving = np.unique(model.body_rootid[model.jnt_bodyid])
    root = moving[model.body_subtreemass[moving].argmax()]
    return int(next(body for body in model.jnt_bodyid if model.body_rootid[body] == root))


class Changed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Has random numbers of its own, so that each episode starts as it does unchanged."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        simulation: Any = env.unwrapped
        self.model, self.data = simulation.model, simulation.data

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.random = np.random.default_rng(seed).spawn(1)[0]
        return self.env.reset(seed=seed, options=options)


class Rescaled(Changed):
    """Envs may share a model, so it is set from the `usual` one, and put back on closing."""

    def __init__(self, env: Env, usual: mujoco.MjModel, kind: str, factor: float) -> None:
        super().__init__(env)
        self.usual, self.fields = usual, SCALED[kind]
        self._scale(factor)

    def _scale(self, factor: float) -> None:
        for name in self.fields:
            getattr(self.model, name)[:] = factor * getattr(self.usual, name)
        mujoco.mj_setConst(self.model, mujoco.MjData(self.model))

    def close(self) -> None:
        self._scale(1)
        super().close()


class Pushed(Changed):
    """A level force on the root, each time from a side along which the root can move."""

    def __init__(self, env: Env, force: float) -> None:
        super().__init__(env)
        self.force, self.link = force, _pushed_link(self.model)
        self.dt = getattr(env.unwrapped, "dt", self.model.opt.timestep)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.steps, self.pushes, self.began, self.direction = 0, 0, 0, np.zeros(3)
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self.steps * self.dt >= FIRST_PUSH + self.pushes * PUSH_EVERY - 1e-9:
            self.pushes, self.began, self.direction = self.pushes + 1, self.steps, self._direction()
        since = (self.steps - self.began) * self.dt
        # The last step of a push gets the share of the force that makes up its impulse.
        share = np.clip((PUSH_SECONDS - since) / self.dt, 0, 1)
        self.data.xfrc_applied[self.link, :3] = share * self.force * self.direction
        self.steps += 1
        return self.env.step(action)

    def _direction(self) -> np.ndarray:
        moves = np.zeros((3, self.model.nv))
        mujoco.mj_jacBodyCom(self.model, self.data, moves, None, self.link)
        free = np.abs(moves).max(axis=1) > 1e-9
        direction = self.random.normal(size=3) * (free & [True, True, False])
        return direction / (np.linalg.norm(direction) or 1)


class Noisy(Changed):
    """Gaussian noise, with the deviation `spread` [width] on the flat observation's columns."""

    def __init__(self, env: Env, parts: tuple[ObsPart, ...], spread: np.ndarray) -> None:
        super().__init__(env)
        ends = np.cumsum([part.classes or math.prod(part.shape) for part in parts])
        pieces = zip(parts, np.split(spread, ends[:-1]), strict=True)
        self.spreads = {p.key: own.reshape(p.shape) for p, own in pieces if not p.classes}

    def _noisy(self, obs: Any, key: tuple[str, ...] = ()) -> Any:
        if isinstance(obs, dict):
            return {name: self._noisy(leaf, (*key, name)) for name, leaf in obs.items()}
        return self.random.normal(obs, self.spreads[key]) if key in self.spreads else obs

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        obs, info = super().reset(seed=seed, options=options)
        return self._noisy(obs), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._noisy(obs), reward, terminated, truncated, info


class Delayed(Changed):
    """Each action takes effect that many steps late. The first stands in until then."""

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env)
        self.waiting: deque[Any] = deque(maxlen=steps + 1)
        # A robot's controller knows its last action at once, so there it is the servos that wait.
        self.task = (
            getattr(env.unwrapped, "task", None) if hasattr(env.unwrapped, "robot") else None
        )
        if self.task is not None:
            step = self.task.physics.step
            self.task.physics.step = lambda ctrl, substeps: step(self._late(ctrl), substeps)

    def _late(self, action: Any) -> Any:
        self.waiting.append(copy.deepcopy(action))
        return self.waiting[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.waiting.clear()
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self.env.step(action if self.task else self._late(action))
