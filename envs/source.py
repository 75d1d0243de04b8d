"""From what the user gave as `--env` to its plain and batched forms."""

import contextlib
import dataclasses
import functools
import reprlib
from collections.abc import Callable
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch
from gymnasium.envs.registration import find_highest_version, parse_env_id

from magail.base.errors import InputError, first_line, suggest
from magail.base.plugins import import_module, qualified_name

from .body.kinematics import has_free_root
from .body.rig import Rig
from .body.robot import Robot
from .body.servos import Character
from .features.reference import Reference
from .gym.batch import GymBatch
from .gym.masks import MaskInInfo
from .gym.spaces import describe, flatten
from .physics.cpu import CpuPhysics
from .physics.engine import Physics, quiet_mujoco
from .physics.warp import WarpPhysics
from .protocol import BatchedEnv, EnvSpec
from .tasks.registry import TASKS
from .tasks.rules import BODIES, Body

Env = gymnasium.Env[Any, Any]
EnvLike = str | Callable[..., Env]

CROWD = "Crowd-v0"


class SeveralAgents(InputError):
    """The env is PettingZoo's, where one of Gymnasium was expected."""


class EnvSource:
    """Makes copies of one env: a short name, a Gymnasium id, `module:Id` or a factory."""

    def __init__(self, env: EnvLike, kwargs: dict[str, Any] | None = None) -> None:
        self.kwargs = kwargs or {}
        self.name, self._factory = _resolve(env)
        self.task = TASKS[self.name](self.name, self.kwargs) if self.name in TASKS else None
        self.body: Body | None = getattr(self.task, "body", None)  # the rules of a stock env
        self.character: Character | None = getattr(self.task, "character", None)
        self.robot: Robot | None = getattr(self.task, "robot", None)
        self.reference: Reference | None = getattr(self.task, "reference", None)
        self.own_body = self.character or self.robot
        self._state_dim = 0  # see `narrowed`

    @property
    def speeds(self) -> tuple[float, float] | None:
        """The least and the greatest speed that a steered body is commanded."""
        return getattr(self.task, "speeds", None)

    @property
    def plays_batched(self) -> bool:
        """Whether its policies are scored by `evaluation.batched`: a robot's, and a tracker."""
        return bool(self.robot or self.reference)

    @property
    def resumes_exactly(self) -> bool:
        """Whether a checkpoint can hold its episodes. A user's own env has no way to be saved."""
        return self.task is not None

    @property
    def preset_name(self) -> str:
        """Keyword arguments make another env of a stock one, which its preset may not suit."""
        return self.name if self.own_body or not self.kwargs else ""

    def with_kwargs(self, **more: Any) -> "EnvSource":
        built = {"body": self.robot} if self.robot else {}
        return EnvSource(self._factory or self.name, self.kwargs | built | more)

    def narrowed(self, width: int) -> "EnvSource":
        """An env with no batched form, whose state is only the first `width` observation columns.

        So Humanoid with keywords or wrappers takes the data and the models of the stock one.
        """
        if self.task is not None or width >= self.spec.state_dim:
            return self
        source = self.with_kwargs()
        source._state_dim = width
        return source

    def leading_state_width(self) -> int:
        """The columns of MuJoCo's positions and velocities that open the observation, or 0."""
        with self.plain() as env:
            data = getattr(env.unwrapped, "data", None)
            if not isinstance(data, mujoco.MjData):
                return 0
            obs = flatten(self.spec.obs_parts, env.reset(seed=0)[0])
            states = [np.concatenate([data.qpos[hidden:], data.qvel]) for hidden in range(3)]
        fits = (one for one in states if len(one) <= len(obs) and np.allclose(one, obs[: len(one)]))
        return len(next(fits, ()))

    @property
    def has_factory(self) -> bool:
        return self._factory is not None

    def plain(self, episode_steps: int = 0) -> Env:
        """The Gymnasium env, with another time limit if `episode_steps` is set."""
        if isinstance(env := self.made(episode_steps), gymnasium.Env):
            return MaskInInfo(env) if env.has_wrapper_attr("action_masks") else env
        if any(base.__module__.startswith("pettingzoo.") for base in type(env).__mro__):
            env.close()
            raise SeveralAgents(f"{self.name} has several agents, and this needs an env of one.")
        raise InputError(
            f"{self.name} returned {type(env).__name__}, not a Gymnasium or PettingZoo env."
        )

    def made(self, episode_steps: int = 0, **more: Any) -> Any:
        """Whatever its name or its factory gives, the latter with `more` keywords."""
        if self.reference and not episode_steps:
            episode_steps = max(self.reference.lengths)
        try:
            if self._factory is None:
                kwargs = self.kwargs | {"body": self.own_body} if self.own_body else self.kwargs
                with quiet_mujoco() if self.name in BODIES else contextlib.nullcontext():
                    return gymnasium.make(self.name.split(":")[-1], episode_steps or None, **kwargs)
            return self._factory(**self.kwargs | more)
        except (gymnasium.error.Error, ImportError, OSError, TypeError, ValueError) as error:
            typed = {
                k: v for k, v in (self.kwargs | more).items() if k not in ("body", "reference")
            }
            given = f" with --env-kwargs {reprlib.repr(typed)}" if typed else ""
            cause = first_line(error).split(" was raised from the environment creator")[0]
            raise InputError(f"{self.name} cannot be made{given}: {cause}.") from error

    @functools.cached_property
    def spec(self) -> EnvSpec:
        with self.plain() as env:
            spec = describe(self.name, env)
        if self.task is None and 0 < self._state_dim < spec.state_dim:
            widths = (self._state_dim, spec.state_dim)
            return dataclasses.replace(spec, state_dim=self._state_dim, known_widths=widths)
        if self.task is None:
            return spec
        spec = dataclasses.replace(spec, settable=True, **self.task.layout(self.model))
        return dataclasses.replace(spec, state_dim=spec.position_dim + self.model.nv)

    @functools.cached_property
    def rig(self) -> Rig | None:
        """The body, if motion clips can be played on it."""
        if self.own_body:
            return self.own_body.rig
        return Rig(self.model, self.name) if self.body and has_free_root(self.model) else None

    @functools.cached_property
    def is_mujoco(self) -> bool:
        with self.plain() as env:
            model = getattr(env.unwrapped, "model", None)
        return isinstance(model, mujoco.MjModel)

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        with self.plain() as env:
            model = getattr(env.unwrapped, "model", None)
        if not isinstance(model, mujoco.MjModel):
            raise InputError(f"{self.name} is not a MuJoCo env, so it has no body to move.")
        return model

    def batched(
        self,
        num_envs: int,
        *,
        physics: str = "fast",
        episode_steps: int = 0,
        seed: int = 0,
        threads: int = 0,
        device: torch.device | str = "cpu",
        warp_contacts: int = 32,
        deterministic: bool = False,
    ) -> BatchedEnv:
        """`num_envs` copies. The arguments are the options of the same names."""
        device = torch.device(device)
        if self.task is None:
            if physics == "warp":
                given = " with --env-kwargs" if self.kwargs else ""
                raise InputError(
                    f"--physics warp runs the batched MuJoCo envs, and {self.name}{given} is not "
                    "one. Leave it out."
                )
            return GymBatch(lambda: self.plain(episode_steps), self.spec, num_envs, seed, device)
        model = self.task.training_model(self.model, self.spec.dt, physics)
        if physics == "warp":
            engine: Physics = WarpPhysics(model, num_envs, device, warp_contacts, deterministic)
        else:
            engine = CpuPhysics(model, num_envs, threads)
        plain = self.model if physics == "fast" else None
        options = {"horizon": episode_steps or self.spec.horizon, "seed": seed, "device": device}
        return self.task.build(self.spec, engine, plain, **options)


def env_name(env: EnvLike) -> str:
    return _resolve(env)[0]


def _resolve(env: EnvLike) -> tuple[str, Callable[..., Env] | None]:
    """The env's full name, and its factory unless Gymnasium's registry has it."""
    if callable(env):
        return qualified_name(env), env
    if not isinstance(env, str):
        raise InputError(
            f"env must be a name or a function that makes one, not {type(env).__name__}: "
            "training needs many copies."
        )
    if env.lower() in ("crowd", CROWD.lower()):
        return CROWD, None
    if ":" not in env:
        return _registered(env), None
    module, name = env.split(":", 1)
    if callable(factory := getattr(import_module(module, "--env"), name, None)):
        return env, factory
    return f"{module}:{_registered(name)}", None


def _registered(name: str) -> str:
    by_lower = {known.lower(): known for known in gymnasium.registry}
    if name.lower() in by_lower:
        return by_lower[name.lower()]
    families = {known.rsplit("-v", 1)[0].lower(): known for known in gymnasium.registry}
    if name.lower() in families:
        namespace, family, _ = parse_env_id(families[name.lower()])
        prefix = f"{namespace}/" if namespace else ""
        return f"{prefix}{family}-v{find_highest_version(namespace, family)}"
    names = {known if "-v" in name else known.rsplit("-v", 1)[0] for known in gymnasium.registry}
    raise InputError(
        f"--env {name} is not a known env.{suggest(name, {*names, 'Crowd'})} "
        "For one of your own, pass module:Id or module:factory."
    )
