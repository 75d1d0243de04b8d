"""Where the modules and names of earlier releases are now. Nothing else holds an old name.

Paths here leave out the leading `magail.`.
"""

import functools
import importlib.util
import inspect
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Importing the old path gives the new module itself, so classes keep their identity.
MODULES = {
    "algo.distributions": "algo.networks.distributions",
    "algo.ranks": "algo.distributed",
    "algo.recurrent": "algo.networks.recurrent",
    "algo.rehearsal": "algo.warm_start",
    "arguments": "cli.arguments",
    "body_check": "diagnosis.check_body",
    "buffers.arrays": "buffers.demos.arrays",
    "buffers.demonstrations": "buffers.demos.demonstrations",
    "buffers.fitting": "buffers.demos.fitting",
    "buffers.motion.acclaim": "buffers.formats.acclaim",
    "buffers.motion.bvh": "buffers.formats.bvh",
    "buffers.motion.deepmimic": "buffers.formats.deepmimic",
    "buffers.motion.ik": "buffers.retarget.ik",
    "buffers.motion.landmarks": "buffers.retarget.landmarks",
    "buffers.motion.mapping": "buffers.formats.mapping",
    "buffers.motion.reading": "buffers.formats.clips",
    "buffers.motion.retargeting": "buffers.retarget.pipeline",
    "buffers.motion.targets": "buffers.retarget.targets",
    "buffers.reading": "buffers.formats.demos",
    "buffers.sources": "buffers.formats.detect",
    "composing": "experts.parts",
    "composition": "config.parts",
    "display": "viewer.opengl",
    "downloads": "tools.downloads",
    "envs.bodies": "envs.tasks.rules",
    "envs.body_file": "envs.body.file",
    "envs.character": "envs.body.servos",
    "envs.character_env": "envs.gym.character",
    "envs.character_task": "envs.tasks.character",
    "envs.direction": "envs.gym.direction",
    "envs.goals": "envs.tasks.goals",
    "envs.gym_batch": "envs.gym.batch",
    "envs.heading": "envs.features.heading",
    "envs.kinematics": "envs.body.kinematics",
    "envs.links": "envs.features.links",
    "envs.locomotion": "envs.tasks.locomotion",
    "envs.naming": "envs.body.roles",
    "envs.rig": "envs.body.rig",
    "envs.spaces": "envs.gym.spaces",
    "envs.warp_physics": "envs.physics.warp",
    "episodes": "evaluation.episodes",
    "errors": "base.errors",
    "expert": "experts.load",
    "exporting": "tools.exporting",
    "findings": "diagnosis.findings",
    "folder": "training.folder",
    "ghost": "viewer.ghost",
    "inspection": "tools.inspection",
    "lazy": "base.lazy",
    "logger": "training.logger",
    "metrics": "evaluation.metrics",
    "options": "base.options",
    "parallel": "training.parallel",
    "plugins": "base.plugins",
    "preflight": "diagnosis.check_data",
    "progress": "training.progress",
    "rates": "diagnosis.check_velocities",
    "retarget": "tools.retarget",
    "reward": "tools.reward_wrapper",
    "run": "training.run",
    "settings": "training.settings",
    "signs": "diagnosis.measurements",
    "steering": "viewer.steering",
    "storage": "base.storage",
    "style": "evaluation.motion_metrics",
    "text": "base.text",
    "trainer": "training.trainer",
    "video": "viewer.video",
    "watchdog": "training.watchdog",
    "watching": "viewer.playback",
}
# The modules that now hold names which this one once had.
SPLIT = {
    "algo.iccgan": "algo.windows",
    "algo.networks": "algo.networks.actor algo.networks.critic algo.networks.trunks",
    "config": "config.run",
    "config.parts": "buffers.motion.composition",
    "diagnosis": "diagnosis.rules",
    "diagnosis.measurements": "training.watchdog",
    "envs.features": "envs.features.style",
    "envs.gym.direction": "envs.tasks.locomotion envs.tasks.goals",
    "envs.source": "envs.tasks.registry",
    "envs.physics": "envs.physics.engine envs.physics.cpu",
    "evaluation": "evaluation.scoring",
    "training.folder": "base.storage",
}
# By module: the old name of a function, class, constant or `Class.member`, and its new one.
RENAMED = {
    "algo.collector": {"Collector.perceive": "stack_frames"},
    "algo.discriminator": {"GAILDiscrim.observe": "update_normalizer"},
    "algo.distributed": {
        "count": "world_size",
        "index": "rank",
        "on_this_machine": "local_rank_and_size",
        "share": "per_rank",
        "second_lane": "second_group",
        "add_up": "all_reduce",
        "from_first": "broadcast",
        "jointly": "fail_together",
    },
    "algo.magail": {"MAGAIL.seen": "state_features"},
    "algo.networks.actor": {
        "Actor.view": "frame_features",
        "Actor.perceive": "stack_frames",
        "Actor.observe": "update_normalizer",
        "Actor.encode": "network_input",
    },
    "algo.ppo": {"PPO.beside_actor": "overlapped_training", "PPO.lanes": "workers"},
    "algo.threads": {"Lanes": "WorkerPair"},
    "algo.warm_start": {"Follower": "WarmStartEnv"},
    "diagnosis.findings": {"Finding.giveaways": "largest_gaps"},
    "diagnosis.measurements": {
        "Signs": "measurements_of",
        "Measurements.giveaways": "largest_gaps",
    },
    "envs.gym.direction": {"DirectedLocomotion": "Locomotion"},
    "envs.tasks.character": {
        "JOSTLE": "PERTURBATION",
        "CharacterTask.jostled": "perturbed",
        "CharacterTask.following": "actions_between",
    },
    "training.parallel": {
        "own_config": "rank_config",
        "own_seed": "rank_seed",
        "start_alike": "broadcast_weights",
    },
}


def current_name(name: str) -> str:
    """Today's spelling of the `module:Class` that a stored run recorded."""
    module, colon, attribute = name.partition(":")
    new = MODULES.get(module.removeprefix("magail.")) if module.startswith("magail.") else None
    return f"magail.{new}{colon}{attribute}" if new else name


def restore(name: str) -> None:
    """Give a loaded module its old names. One that is still imported by its own path calls this."""
    module, key = sys.modules[name], name.removeprefix("magail.")
    renamed = RENAMED.get(key, {})

    earlier = vars(module).get("__getattr__")

    def find(old: str) -> Any:
        if (new := renamed.get(old, old)) in vars(module):
            return vars(module)[new]
        if current_name(f"{name}.{old}") != f"{name}.{old}":
            return importlib.import_module(f"{name}.{old}")
        # A submodule that is not loaded yet is looked for here too, and must load nothing else.
        for home in SPLIT.get(key, "").split() if not _is_submodule(module, old) else ():
            if hasattr(found := importlib.import_module(f"magail.{home}"), new):
                return getattr(found, new)
        if earlier is None:
            raise AttributeError(f"module {name!r} has no attribute {old!r}")
        return earlier(old)

    vars(module)["__getattr__"] = find
    for old, new in renamed.items():
        if "." in old:
            owner, member = old.split(".")
            _alias_member(vars(module)[owner], member, new)


def _is_submodule(module: ModuleType, name: str) -> bool:
    return name.startswith("__") or (
        hasattr(module, "__path__") and bool(importlib.util.find_spec(f"{module.__name__}.{name}"))
    )


def _alias_member(owner: Any, old: str, new: str) -> None:
    """The old name reads, writes and overrides the new member, and is a keyword if that is."""
    forward = property(lambda self: getattr(self, new), lambda self, to: setattr(self, new, to))
    setattr(owner, old, method if callable(method := vars(owner).get(new)) else forward)
    earlier = vars(owner).get("__init_subclass__")

    def on_subclass(cls: type, **options: Any) -> None:
        (earlier.__get__(None, cls) if earlier else super(owner, cls).__init_subclass__)(**options)
        for one, other in ((old, new), (new, old)):
            if one in vars(cls) and other not in vars(cls):
                setattr(cls, other, vars(cls)[one])

    owner.__init_subclass__ = classmethod(on_subclass)
    if new in inspect.signature(construct := owner.__init__).parameters:

        @functools.wraps(construct)
        def with_old_keyword(self: Any, *args: Any, **given: Any) -> None:
            if old in given:
                given[new] = given.pop(old)
            construct(self, *args, **given)

        owner.__init__ = with_old_keyword


class Finder:
    """For `sys.meta_path`."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if current_name(name) != name else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual empty module, which `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        new = sys.modules[module.__name__] = importlib.import_module(current_name(module.__name__))
        if "__getattr__" not in vars(new):
            restore(new.__name__)
