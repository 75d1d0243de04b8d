"""From what the user gave as `--env` to its plain and batched forms."""

import contextlib
import dataclasses
import functools
import inspect
import reprlib
from collections.abc import Callable
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from magail.base.cores import usable_cores
from magail.base.errors import InputError, first_line, suggest
from magail.base.plugins import import_module, qualified_name

from .body.file import STRICT_REVISION
from .body.kinematics import has_free_root
from .body.rig import Rig
from .body.robot import Robot
from .body.servos import Character
from .features.reference import Reference
from .gym.batch import GymBatch
from .gym.masks import MaskInInfo
from .gym.pool import Sharing
from .gym.spaces import describe, flatten
from .physics.cpu import CpuPhysics
from .physics.engine import Physics, quiet_mujoco
from .physics.warp import WarpPhysics
from .protocol import BatchedEnv, EnvSpec, Range
from .tasks.registry import EnvKwargs, task_factory
from .tasks.rules import BODIES, LocomotionRules

Env = gymnasium.Env[Any, Any]
EnvLike = str | Callable[..., Env]

CROWD = "Crowd-v0"
MOST_FLOOR_AXES = 2  # the leading columns of `qpos` that an observation may leave out


class SeveralAgents(InputError):
    """The env is PettingZoo's, where one of Gymnasium was expected."""


class EnvSource:
    """Makes copies of one env: a short name, a Gymnasium id, `module:Id` or a factory.

    Attributes:
        name: Its full id, or the factory's `module:name`.
        sharing: Whether its copies can be sent to other processes, as far as is known.
        task: What makes its batched form. Without one, the attributes below are None too.
        body: The rules of a stock locomotion env.
        character: The body of a Character env.
        robot: The body of Robot.
        reference: The clips that it tracks.
        speeds: The least and the greatest speed that a steered body is commanded, in m/s.
    """

    body: LocomotionRules | None = None
    character: Character | None = None
    robot: Robot | None = None
    reference: Reference | None = None
    speeds: Range | None = None

    def __init__(self, env: EnvLike, kwargs: EnvKwargs | None = None) -> None:
        self.kwargs = kwargs or {}
        self.name, self._factory = _resolve(env)
        self.sharing = Sharing(self.name)
        self._state_dim = 0  # see `narrowed`
        self.task = task_factory(self.name, self.kwargs)
        if self.task is not None:
            self.body = self.task.rules
            self.character = self.task.character
            self.robot = self.task.robot
            self.reference = self.task.reference
            self.speeds = self.task.speeds

    @property
    def own_body(self) -> Character | Robot | None:
        """The character or the robot."""
        return self.character or self.robot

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

    def with_kwargs(self, **more: object) -> "EnvSource":
        """The same env, with `more` laid over its keyword arguments."""
        kwargs = dict(self.kwargs)
        if self.robot:  # which is slow to build again
            kwargs["body"] = self.robot
        return EnvSource(self._factory or self.name, kwargs | more)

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
            for floor_axes in range(MOST_FLOOR_AXES + 1):
                state = np.concatenate([data.qpos[floor_axes:], data.qvel])
                if len(state) <= len(obs) and np.allclose(state, obs[: len(state)]):
                    return len(state)
        return 0

    @property
    def has_factory(self) -> bool:
        """Whether a function or a class makes it, and not Gymnasium's registry."""
        return self._factory is not None

    def plain(self, episode_steps: int = 0) -> Env:
        """The Gymnasium env, with another time limit if `episode_steps` is set."""
        env = self.made(episode_steps)
        if isinstance(env, gymnasium.Env):
            return MaskInInfo(env) if env.has_wrapper_attr("action_masks") else env
        if any(base.__module__.startswith("pettingzoo.") for base in type(env).__mro__):
            env.close()
            raise SeveralAgents(f"{self.name} has several agents, and this needs an env of one.")
        raise InputError(
            f"{self.name} returned {type(env).__name__}, not a Gymnasium or PettingZoo env."
        )

    def made(self, episode_steps: int = 0, **more: object) -> Any:
        """Whatever its name or its factory gives, the latter with `more` keywords."""
        try:
            if self._factory is None:
                return self._from_registry(episode_steps)
            return self._factory(**self.kwargs | more)
        except (gymnasium.error.Error, ImportError, OSError, TypeError, ValueError) as error:
            raise self._cannot_be_made(error, self.kwargs | more) from error

    def _from_registry(self, episode_steps: int) -> Env:
        if self.own_body and self.reference and not episode_steps:
            episode_steps = int(self.reference.played_steps(self.own_body.dt).max()) + 1
        kwargs = dict(self.kwargs)
        if self.own_body:
            kwargs["body"] = self.own_body
        with quiet_mujoco() if self.name in BODIES else contextlib.nullcontext():
            return gymnasium.make(self.name.split(":")[-1], episode_steps or None, **kwargs)

    def _cannot_be_made(self, error: BaseException, kwargs: EnvKwargs) -> InputError:
        # Gymnasium raises a TypeError of the env's anew, with all its keywords in the message.
        raised_anew = self._factory is None and isinstance(error, TypeError)
        if raised_anew and isinstance(error.__context__, TypeError):
            error = error.__context__
        typed = {key: value for key, value in kwargs.items() if key not in ("body", "reference")}
        given = f" with --env-kwargs {reprlib.repr(typed)}" if typed else ""
        return InputError(f"{self.name} cannot be made{given}: {first_line(error)}.")

    @functools.cached_property
    def spec(self) -> EnvSpec:
        """Its sizes and units."""
        with self.plain() as env:
            spec = describe(self.name, env)
        if self.task is not None:
            return self.task.complete(spec, self.model)
        if 0 < self._state_dim < spec.state_dim:
            widths = (self._state_dim, spec.state_dim)
            return dataclasses.replace(spec, state_dim=self._state_dim, known_widths=widths)
        return spec

    @functools.cached_property
    def rig(self) -> Rig | None:
        """The body, if motion clips can be played on it."""
        if self.own_body:
            return self.own_body.rig
        if self.body and has_free_root(self.model):
            # No model stores a stock env's body, so it keeps the rules that they learned with.
            return Rig(self.model, self.name, revision=STRICT_REVISION)
        return None

    @functools.cached_property
    def _mujoco_model(self) -> mujoco.MjModel | None:
        with self.plain() as env:
            model = getattr(env.unwrapped, "model", None)
        return model if isinstance(model, mujoco.MjModel) else None

    @functools.cached_property
    def is_mujoco(self) -> bool:
        """Whether the plain env has a MuJoCo model."""
        return self._mujoco_model is not None

    @property
    def can_be_filmed(self) -> bool:
        """Whether `eval --video` works: we draw a MuJoCo model, and any other env draws itself."""
        if self.is_mujoco:
            return True
        if self._factory is not None and not _takes_render_mode(self._factory):
            return False
        with contextlib.closing(self.made()) as env:
            return "rgb_array" in getattr(env, "metadata", {}).get("render_modes", ())

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """The plain env's."""
        if self._mujoco_model is None:
            raise InputError(f"{self.name} is not a MuJoCo env, so it has no body to move.")
        return self._mujoco_model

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
            return GymBatch(
                functools.partial(self.plain, episode_steps),
                self.spec,
                num_envs,
                seed=seed,
                device=device,
                sharing=self.sharing,
                threads=threads or usable_cores(),
            )
        model = self.task.training_model(self.model, self.spec.dt, physics)
        if physics == "warp":
            engine: Physics = WarpPhysics(model, num_envs, device, warp_contacts, deterministic)
        else:
            engine = CpuPhysics(model, num_envs, threads)
        plain = self.model if physics == "fast" else None
        horizon = episode_steps or self.spec.horizon
        return self.task.build(self.spec, engine, plain, horizon=horizon, seed=seed, device=device)


def env_name(env: EnvLike) -> str:
    """The full id of a short name, or the `module:name` of a factory."""
    return _resolve(env)[0]


def _takes_render_mode(factory: Callable[..., Env]) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    return any(one.name == "render_mode" or one.kind is one.VAR_KEYWORD for one in parameters)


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
    factory = getattr(import_module(module, "--env"), name, None)
    if callable(factory):
        return env, factory
    return f"{module}:{_registered(name)}", None


def _registered(name: str) -> str:
    by_lower = {known.lower(): known for known in gymnasium.registry}
    if name.lower() in by_lower:
        return by_lower[name.lower()]
    families = {_unversioned(known).lower(): known for known in gymnasium.registry}
    if name.lower() in families:
        namespace, family, _ = parse_env_id(families[name.lower()])
        return get_env_id(namespace, family, find_highest_version(namespace, family))
    names = set(gymnasium.registry)
    if "-v" not in name:
        names = set(map(_unversioned, names))
    raise InputError(
        f"--env {name} is not a known env.{suggest(name, {*names, 'Crowd'})} "
        "For one of your own, pass module:Id or module:factory."
    )


def _unversioned(env_id: str) -> str:
    return env_id.rsplit("-v", 1)[0]
