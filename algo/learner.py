"""What every method has: an actor, counters, and a state that can be saved."""

import abc
import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, astuple, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from magail.base import storage
from magail.base.errors import InputError
from magail.base.migrations import rename_env, upgraded
from magail.base.options import declared_options
from magail.buffers.demos.symmetric import Blocks
from magail.envs.protocol import BatchedEnv, EnvSpec

from .config import DISC_OPTIONS, PPO_OPTIONS, DiscConfig, PPOConfig
from .networks.actor import Actor
from .optimizer import Optimizer
from .soap import Soap, same_kind

Metrics = dict[str, float]
OPTIMIZERS = {"adam": Optimizer, "soap": Soap}


def mean_metrics(rows: list[dict[str, Any]]) -> Metrics:
    """Average the tensors or numbers of several optimiser steps, by key."""
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {key: [torch.as_tensor(row[key]) for row in rows if key in row] for key in keys}
    return {key: float(torch.stack(ones).detach().float().mean()) for key, ones in columns.items()}


def stored_blocks(saved: Mapping[str, Any]) -> list[Blocks]:
    return [Blocks(*one) for one in saved.get("blocks", ())]


def read_model(path: Path) -> dict[str, Any]:
    """Load a checkpoint, or say what the file is instead."""
    if path.is_dir() and (path / "model.pth").exists():
        path = path / "model.pth"
    saved = storage.load_torch(path)
    if isinstance(saved, dict) and saved.get("format") == storage.MODEL:
        storage.check_version(path, storage.MODEL, saved.get("version"))
        if saved["version"] < 3 and isinstance(saved.get("config"), dict):
            iccgan = "0.encoder.gru.weight_ih_l0" in saved.get("disc", ())
            saved["config"] = upgraded(saved["config"], iccgan)
        rename_env(saved)
        return saved
    if isinstance(saved, dict) and "state" in saved:
        raise InputError(f"{path} holds demonstrations, not a model. Pass it as --expert.")
    raise InputError(f"{path} is not a magail model. Pass a run's model.pth or last.pth.")


@dataclass(frozen=True)
class Inputs:
    expert: Any  # None if the run has no data
    spec: EnvSpec
    config: PPOConfig
    device: str
    disc_config: DiscConfig
    rig: Any  # the body, if clips can be played on it


@dataclass(frozen=True)
class _OwnOption:
    """Stands in a class for an option that it declared, and gives an instance its run's value."""

    field: Field[Any]

    def __get__(self, learner: "Learner | None", owner: type) -> Any:
        values = learner.config.method_options if learner else {}
        return values.get(self.field.name, self.field.default)


def _declared_by(owner: type) -> dict[str, Field[Any]]:
    members = (item for base in owner.__mro__[::-1] for item in vars(base).items())
    return {name: one.field for name, one in members if isinstance(one, _OwnOption)}


class Learner(abc.ABC):
    """The base of every method. Its class attributes are all that the application knows of one.

    `spec` describes the env, `config` holds the options, and `device` is where the networks run.
    A subclass declares an option of its own as `name: float = option(...)`, and reads `self.name`.
    """

    preset_sections = ""  # of presets.yaml, in the order that they apply, with spaces between
    defaults: ClassVar[dict[str, Any]] = {}  # where they are not those of the config classes
    options: ClassVar[frozenset[str]] = PPO_OPTIONS | DISC_OPTIONS  # the ones that it reads
    expert_kind = "none"  # or "steps", "motion" clips, or clips by body "parts"
    needs_actions = False  # of the expert
    acts_on_expert_states = False  # which have no goal, links or history
    uses_env = False  # if so, it is given a batched one
    uses_task_reward = False
    reward_terms: Sequence[Any] = ()  # its learned rewards
    declared: ClassVar[dict[str, Field[Any]]] = {}  # its own options, and its bases'
    # A run sets these before the first update, unless the subclass has.
    expert: Any  # the data, or None
    env: BatchedEnv | None
    make_env: Callable[[], Any]  # a plain Gymnasium env

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        inherited = _declared_by(cls)
        for name in inherited.keys() & vars(cls).keys():
            if not isinstance(default := vars(cls)[name], Field):  # only another default
                (field := copy.copy(inherited[name])).default = default
                setattr(cls, name, _OwnOption(field))
        for name, field in declared_options(cls).items():
            setattr(cls, name, _OwnOption(field))
        cls.declared = _declared_by(cls)

    def __init__(
        self, spec: EnvSpec, config: PPOConfig | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.spec, self.config, self.device = spec, config or PPOConfig(), torch.device(device)
        self.generator = torch.Generator().manual_seed(self.config.seed)
        self.steps = self.updates = 0
        self.histograms: dict[str, Tensor] = {}
        with self.seeded():
            self.actor = self.make_actor().to(self.device)
        self.policy = copy.deepcopy(self.actor).requires_grad_(False).eval()  # the running average
        self.optim_actor = self.make_optimizer(self.actor.parameters(), self.config.lr_actor)

    def make_actor(self) -> Actor:
        """It also rebuilds a saved policy, so it may read only `spec`, `config` and options."""
        return Actor.of(self.spec, self.config)

    @classmethod
    def actor_for(cls, spec: EnvSpec, config: PPOConfig) -> Actor:
        """`make_actor` without the rest of a learner."""
        bare = cls.__new__(cls)
        bare.spec, bare.config = spec, config
        return bare.make_actor()

    def attach(self, env: BatchedEnv, starts: Any = None) -> None:
        """Train in `env`."""
        self.env = env

    def make_optimizer(self, weights: Iterable[Any], lr: float) -> Optimizer:
        return OPTIMIZERS[self.config.optimizer](weights, lr, self.config.max_grad_norm)

    @classmethod
    def build(cls, inputs: Inputs) -> Self:
        """The method, from all that a run has to offer."""
        return cls(inputs.spec, inputs.config, inputs.device)

    @classmethod  # noqa: B027
    def check(cls, spec: EnvSpec, disc: DiscConfig, given: Mapping[str, Any]) -> None:
        """Raise InputError if it could not learn with these options. The user set those `given`."""

    @abc.abstractmethod
    def iterate(self) -> Metrics:
        """Gather what one update needs, and make it."""

    @contextlib.contextmanager
    def seeded(self) -> Iterator[None]:
        """Inside, new layers take their weights from this learner's seed."""
        with torch.random.fork_rng(devices=[]):
            seed = int(torch.randint(2**62, (), generator=self.generator))
            torch.default_generator.manual_seed(seed)
            yield

    @torch.no_grad()
    def finish_update(self) -> None:
        """Count an update, and move the averaged policy towards the actor."""
        decay = min(self.config.policy_average, self.updates / (self.updates + 10))
        self.updates += 1
        live = self.actor.state_dict()
        for name, averaged in self.policy.state_dict().items():
            if averaged.is_floating_point():
                averaged.lerp_(live[name], 1 - decay)
            else:
                averaged.copy_(live[name])

    def mirror_actor(self) -> None:
        """Give the averaged policy the actor's layers, if a subclass has changed only those."""
        if repr(self.actor) != repr(self.policy) or type(self.actor) is not type(self.policy):
            self.policy = copy.deepcopy(self.actor).requires_grad_(False).eval()

    def use_blocks(self, blocks: Sequence[Blocks]) -> None:
        """Begin again with `Actor.use_blocks`, unless those are the actor's already."""
        if tuple(blocks) == self.actor.blocks:
            return
        for actor in (self.actor, self.policy):
            with self.seeded():
                actor.use_blocks(blocks)
            actor.to(self.device)
        self.policy.requires_grad_(False).load_state_dict(self.actor.state_dict())
        self.optim_actor = self.make_optimizer(self.actor.parameters(), self.config.lr_actor)

    def parts(self) -> dict[str, Any]:
        """The networks and optimisers, under their checkpoint keys. Subclasses add theirs."""
        return {"actor": self.actor, "policy": self.policy, "optim_actor": self.optim_actor}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()} | {
            "spec": self.spec.to_dict(),
            "config": dict(vars(self.config)),
            "steps": self.steps,
            "updates": self.updates,
            "generator": self.generator.get_state(),
            "activations": self.policy.activations(),
            "blocks": [astuple(one) for one in self.policy.blocks],
            "probe": self.policy.probe(),
            "own_actor": type(self).make_actor is not Learner.make_actor,
        }

    def load_state_dict(self, saved: dict[str, Any], load_optimizer: bool = True) -> None:
        self.use_blocks(stored_blocks(saved))
        for name, part in self.parts().items():
            if not isinstance(part, torch.optim.Optimizer) or (
                load_optimizer and same_kind(part, saved[name])
            ):
                part.load_state_dict(saved[name])
        self.steps, self.updates = saved["steps"], saved["updates"]
        self.generator.set_state(saved["generator"])

    def save_models(self, folder: Path | str) -> Path:
        """Write `model.pth` into `folder`, and return its path."""
        path = Path(folder) / "model.pth"
        storage.save(path, storage.MODEL, self.state_dict())
        return path

    def load_models(self, file: Path | str, load_optimizer: bool = True) -> None:
        saved = read_model(Path(file))
        try:
            self.load_state_dict(saved, load_optimizer)
        except (KeyError, RuntimeError) as error:
            raise InputError(
                f"{file} does not fit this {type(self).__name__}: it comes from another method, "
                f"env or network size ({str(error).strip().splitlines()[-1].strip()})."
            ) from error

    def progress(self) -> dict[str, Any]:
        """The bulky parts that resuming needs and a model does not, under their checkpoint keys."""
        return {}
