"""What every method has: an actor, counters, and a state that can be saved."""

import abc
import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, astuple, dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor

from magail.base import storage
from magail.base.errors import InputError
from magail.base.migrations import upgrade_model
from magail.base.options import declared_options
from magail.buffers.demos.symmetric import Entities
from magail.envs.protocol import BatchedEnv, EnvSpec, Stage

from .config import DISC_OPTIONS, PPO_OPTIONS, DiscConfig, PPOConfig
from .networks.actor import Actor
from .optimizer import Optimizer
from .soap import Soap, same_kind
from .threads import WorkerPair

Metrics = dict[str, float]  # what is logged, by tag
Losses = dict[str, Tensor]  # scalars by name, which may still be on a GPU
StateDict = dict[str, Any]  # tensors and plain values, as a checkpoint holds them
Part = torch.nn.Module | torch.optim.Optimizer
OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Optimizer, "soap": Soap}


class Stateful(Protocol):
    """Anything that a checkpoint holds."""

    def state_dict(self) -> StateDict: ...

    def load_state_dict(self, saved: StateDict) -> object: ...


def mean_metrics(rows: Sequence[Mapping[str, Tensor | float]]) -> Metrics:
    """Average the tensors or numbers of several optimiser steps, by key."""
    columns: dict[str, list[Tensor]] = {}
    for row in rows:
        for key, value in row.items():
            columns.setdefault(key, []).append(torch.as_tensor(value))
    return {key: float(torch.stack(ones).detach().float().mean()) for key, ones in columns.items()}


def stored_blocks(saved: Mapping[str, Any]) -> list[Entities]:
    """The interchangeable blocks of a saved actor's input."""
    return [Entities(*one) for one in saved.get("blocks", ())]


def read_model(path: Path) -> StateDict:
    """Load a checkpoint, or say what the file is instead."""
    if path.is_dir() and (path / "model.pth").exists():
        path = path / "model.pth"
    saved = storage.load_torch(path)
    if isinstance(saved, dict) and saved.get("format") == storage.MODEL:
        storage.check_version(path, storage.MODEL, saved.get("version"))
        upgrade_model(saved)
        return saved
    if isinstance(saved, dict) and "state" in saved:
        raise InputError(f"{path} holds demonstrations, not a model. Pass it as --expert.")
    raise InputError(f"{path} is not a magail model. Pass a run's model.pth or last.pth.")


@dataclass(frozen=True)
class Inputs:
    """What a run builds its method from."""

    expert: Any  # the data in the form that `expert_kind` asks for, or None if the run has none
    spec: EnvSpec
    config: PPOConfig
    device: str
    disc_config: DiscConfig
    rig: Any  # the body, if clips can be played on it


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a run lends its method once that is built. See the attributes of `Learner`."""

    expert: Any
    env: BatchedEnv | None
    make_env: Callable[[], Any]
    workers: WorkerPair


@dataclass(frozen=True)
class _OwnOption:
    """Stands in a class for an option that it declared, and gives an instance its run's value."""

    field: Field[Any]

    def __get__(self, learner: "Learner | None", owner: type) -> Any:
        values = learner.config.method_options if learner else {}
        return values.get(self.field.name, self.field.default)


def _declared_by(owner: type) -> dict[str, Field[Any]]:
    declared = {}
    for base in reversed(owner.__mro__):
        for name, member in vars(base).items():
            if isinstance(member, _OwnOption):
                declared[name] = member.field
    return declared


class Learner(abc.ABC):
    """The base of every method. A subclass tells a run what it needs by its class attributes.

    A subclass declares an option of its own as `name: float = option(...)`, and reads `self.name`.

    Args:
        spec: The env's sizes and units.
        config: The options of the networks and of their updates.
        device: Where the networks run.

    Attributes:
        defaults: Set in a subclass, it gives options other defaults, by their names.
        needs_actions: Set in a subclass, it makes a run refuse data that has no actions.
        uses_env: Set in a subclass, it makes a run give it a batched `env`.
        expert: The expert's data, from the first update on.
        env: The batched env, if the class sets `uses_env`.
        make_env: A function that makes a new plain Gymnasium env.
    """

    preset_sections = ""  # of the preset files, in the order that they apply, parted by spaces
    defaults: ClassVar[dict[str, Any]] = {}  # where they are not those of the config classes
    options: ClassVar[frozenset[str]] = PPO_OPTIONS | DISC_OPTIONS  # the ones that it reads
    expert_kind = "none"  # or "steps", "motion" clips, or clips by body "parts"
    needs_actions = False  # of the expert
    takes_actions = False  # of the expert, where the data has them
    acts_on_expert_states = False  # which have no goal, links or history
    uses_env = False  # if so, it is given a batched one
    uses_task_reward = False
    own_aids: ClassVar[tuple[str, ...]] = ()  # what it adds to its paper whatever the options are
    declared: ClassVar[dict[str, Field[Any]]] = {}  # its own options, and its bases'

    # `connect` sets these before the first update, unless the subclass has.
    expert: Any = None  # the data
    env: BatchedEnv | None = None
    make_env: Callable[[], Any] | None = None  # makes a plain Gymnasium env
    workers = WorkerPair()  # the threads that an update may use

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        inherited = _declared_by(cls)
        for name in inherited.keys() & vars(cls).keys():
            default = vars(cls)[name]
            if not isinstance(default, Field):  # the subclass only gives it another default
                field = copy.copy(inherited[name])
                field.default = default
                setattr(cls, name, _OwnOption(field))
        for name, field in declared_options(cls).items():
            setattr(cls, name, _OwnOption(field))
        cls.declared = _declared_by(cls)

    def __init__(
        self, spec: EnvSpec, config: PPOConfig | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.spec = spec
        self.config = config or PPOConfig()
        self.device = torch.device(device)
        self.generator = torch.Generator().manual_seed(self.config.seed)
        self.steps = 0
        self.updates = 0
        self.histograms: dict[str, Tensor] = {}
        with self.seeded():
            self.actor = self.make_actor().to(self.device)
        # The running average of the actor's weights, which is what is evaluated and shipped.
        self.policy = copy.deepcopy(self.actor).requires_grad_(False).eval()
        self.optim_actor = self.make_optimizer(self.actor.parameters(), self.config.lr_actor)

    def connect(self, resources: Resources) -> None:
        """Take what the run lends."""
        self.workers = resources.workers
        if self.expert is None:
            self.expert = resources.expert
        if self.env is None:
            self.env = resources.env
        if self.make_env is None:
            self.make_env = resources.make_env

    @property
    def members(self) -> "list[Learner]":
        """The learners that have an actor: this one, or one for each team."""
        return [self]

    @property
    def current_stage(self) -> Stage:
        """The curriculum's stage in the latest rollout."""
        return Stage()

    @property
    def action_repeat(self) -> int:
        """The env steps that each action of the latest rollout lasted."""
        return self.current_stage.action_repeat

    @property
    def has_own_actor(self) -> bool:
        """Whether a subclass builds the actor, so that a model needs that class to load."""
        return type(self).make_actor is not Learner.make_actor

    def make_actor(self) -> Actor:
        """Build the actor. Override it for a network of your own.

        It also rebuilds a saved policy, so it may read only `spec`, `config` and declared options.
        """
        return Actor.of(self.spec, self.config)

    @classmethod
    def actor_for(cls, spec: EnvSpec, config: PPOConfig) -> Actor:
        """`make_actor` without the rest of a learner."""
        bare = cls.__new__(cls)
        bare.spec = spec
        bare.config = config
        return bare.make_actor()

    def attach(self, env: BatchedEnv, starts: Any = None) -> None:
        """Train in `env`."""
        self.env = env

    def inherit(self, saved: StateDict) -> None:  # noqa: B027
        """For `--init`: take whatever else than the actor is of use from that model."""

    def make_optimizer(self, weights: Iterable[Any], lr: float) -> Optimizer:
        """The optimiser that the options name, with their gradient clip."""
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

    def descend_actor(self, losses: Losses) -> Losses:
        """One step of the actor on the sum of named losses. Returns what to log."""
        first, *others = losses.values()
        total = sum(others, first)
        self.optim_actor.descend(total)
        return {f"Loss/{name}": loss.detach() for name, loss in ({"actor": total} | losses).items()}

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

    def use_blocks(self, blocks: Sequence[Entities]) -> None:
        """Begin again with `Actor.use_blocks`, unless those are the actor's already."""
        if tuple(blocks) == self.actor.blocks:
            return
        for actor in (self.actor, self.policy):
            with self.seeded():
                actor.use_blocks(blocks)
            actor.to(self.device)
        self.policy.requires_grad_(False).load_state_dict(self.actor.state_dict())
        self.optim_actor = self.make_optimizer(self.actor.parameters(), self.config.lr_actor)

    def parts(self) -> dict[str, Part]:
        """The networks and optimisers, under their checkpoint keys. Subclasses add theirs."""
        return {"actor": self.actor, "policy": self.policy, "optim_actor": self.optim_actor}

    def state_dict(self) -> StateDict:
        return {name: part.state_dict() for name, part in self.parts().items()} | {
            "spec": self.spec.to_dict(),
            "config": dict(vars(self.config)),
            "steps": self.steps,
            "updates": self.updates,
            "generator": self.generator.get_state(),
            "activations": self.policy.activations(),
            "blocks": [astuple(one) for one in self.policy.blocks],
            "probe": self.policy.probe(),
            "own_actor": self.has_own_actor,
        }

    def load_state_dict(self, saved: StateDict, load_optimizer: bool = True) -> None:
        self.use_blocks(stored_blocks(saved))
        for name, part in self.parts().items():
            if isinstance(part, torch.optim.Optimizer):
                if load_optimizer and same_kind(part, saved[name]):
                    part.load_state_dict(saved[name])
            else:
                part.load_state_dict(saved[name])
        self.steps = saved["steps"]
        self.updates = saved["updates"]
        self.generator.set_state(saved["generator"])

    def save_models(self, folder: Path | str) -> Path:
        """Write `model.pth` into `folder`, and return its path."""
        path = Path(folder) / "model.pth"
        storage.save(path, storage.MODEL, self.state_dict())
        return path

    def load_models(self, file: Path | str, load_optimizer: bool = True) -> None:
        """Take the networks, the counters and perhaps the optimisers from a model file."""
        saved = read_model(Path(file))
        try:
            self.load_state_dict(saved, load_optimizer)
        except (KeyError, RuntimeError) as error:
            raise InputError(
                f"{file} does not fit this {type(self).__name__}: it comes from another method, "
                f"env or network size ({str(error).strip().splitlines()[-1].strip()})."
            ) from error

    def resume_state(self) -> dict[str, Stateful]:
        """The bulky parts that resuming needs and a model does not, under their checkpoint keys."""
        return {}
