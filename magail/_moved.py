"""Where the modules and names of earlier releases are now. Nothing else holds an old name.

Paths here leave out the leading `magail.`.
"""

import functools
import importlib
import inspect
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# By old and new package, the modules that moved. `old>new` is one that was renamed too.
MOVES = {
    ("", "base"): "errors lazy options plugins storage text",
    ("", "cli"): "arguments",
    ("", "config"): "composition>parts",
    ("", "diagnosis"): "body_check>check_body findings preflight>check_data "
    "rates>check_velocities signs>measurements",
    ("", "evaluation"): "episodes metrics style>motion_metrics",
    ("", "experts"): "composing>parts expert>load",
    ("", "tools"): "downloads exporting inspection retarget reward>reward_wrapper",
    ("", "training"): "folder logger parallel progress run settings trainer watchdog",
    ("", "viewer"): "display>opengl ghost steering video watching>playback",
    ("algo", "algo"): "ranks>distributed rehearsal>warm_start",
    ("algo", "algo.networks"): "distributions recurrent",
    ("buffers", "buffers.demos"): "arrays demonstrations fitting",
    ("buffers", "buffers.formats"): "reading>demos sources>detect",
    ("buffers.motion", "buffers.formats"): "acclaim bvh deepmimic mapping reading>clips",
    ("buffers.motion", "buffers.retarget"): "ik landmarks retargeting>pipeline targets",
    ("envs", "envs.body"): "body_file>file character>servos kinematics naming>roles rig",
    ("envs", "envs.features"): "heading links",
    ("envs", "envs.gym"): "character_env>character direction gym_batch>batch spaces",
    ("envs", "envs.physics"): "warp_physics>warp",
    ("envs", "envs.tasks"): "bodies>rules character_task>character goals locomotion",
}
# Importing the old path gives the new module itself, so classes keep their identity.
MODULES = {
    f"{before}.{move.split('>')[0]}".lstrip("."): f"{after}.{move.split('>')[-1]}"
    for (before, after), moves in MOVES.items()
    for move in moves.split()
}
# The modules that now hold names which this one once had.
SPLIT = {
    "algo.iccgan": "algo.windows",
    "algo.networks": "algo.networks.actor algo.networks.critic algo.networks.trunks",
    "buffers.formats.table": "buffers.formats.columns",
    "buffers.motion.clip": "buffers.formats.robots",
    "buffers.retarget.landmarks": "buffers.retarget.paths buffers.retarget.guesses",
    "config": "config.run",
    "config.parts": "buffers.motion.composition",
    "diagnosis": "diagnosis.rules",
    "diagnosis.measurements": "training.watchdog",
    "envs.body.rig": "envs.body.mjcf",
    "envs.body.servos": "envs.body.stance",
    "envs.features": "envs.features.style",
    "envs.gym.character": "envs.gym.body envs.tasks.character",
    "envs.gym.direction": "envs.tasks.locomotion envs.tasks.goals",
    "envs.source": "envs.tasks.registry",
    "envs.physics": "envs.physics.engine envs.physics.cpu",
    "evaluation": "evaluation.scoring evaluation.subject",
    "experts.load": "experts.records",
    "training.settings": "config.methods",
    "training.trainer": "training.judge",
    "training.folder": "base.storage",
}
# By module: `old>new` for a function, class or constant, and `Class.old>new` for a member.
RENAMED = {
    "algo.collector": "Collector.perceive>stack_frames",
    "algo.discriminator": "GAILDiscrim.observe>update_normalizer",
    "algo.distributed": "count>world_size index>rank on_this_machine>local_rank_and_size "
    "share>per_rank second_lane>second_group add_up>all_reduce "
    "from_first>broadcast jointly>fail_together",
    "algo.magail": "MAGAIL.seen>state_features",
    "algo.networks.actor": "Actor.view>frame_features Actor.perceive>stack_frames "
    "Actor.observe>update_normalizer Actor.encode>network_input",
    "algo.ppo": "PPO.beside_actor>overlapped_training PPO.lanes>workers",
    "algo.threads": "Lanes>WorkerPair",
    "algo.warm_start": "Follower>WarmStartEnv WarmStartEnv.jostled>perturbed "
    "WarmStartEnv.following>actions_between",
    "diagnosis.findings": "Finding.giveaways>largest_gaps",
    "diagnosis.measurements": "Signs>RunMeasurements Measurements.giveaways>largest_gaps",
    "envs.gym.direction": "DirectedLocomotion>Locomotion",
    "envs.tasks.character": "JOSTLE>PERTURBATION CharacterTask.jostled>perturbed "
    "CharacterTask.following>actions_between",
    "training.parallel": "own_config>rank_config own_seed>rank_seed start_alike>broadcast_weights",
}


def current_name(name: str) -> str:
    """Today's spelling of the `module:Class` that a stored run recorded."""
    module, colon, attribute = name.partition(":")
    new = MODULES.get(module.removeprefix("magail.")) if module.startswith("magail.") else None
    return f"magail.{new}{colon}{attribute}" if new else name


def restore(name: str) -> None:
    """Give a loaded module its old names. One that is still imported by its own path calls this."""
    module, key = sys.modules[name], name.removeprefix("magail.")
    renamed = dict(pair.split(">") for pair in RENAMED.get(key, "").split())

    earlier = vars(module).get("__getattr__")

    def find(old: str) -> Any:
        if (new := renamed.get(old, old)) in vars(module):
            return vars(module)[new]
        if current_name(f"{name}.{old}") != f"{name}.{old}":
            return importlib.import_module(f"{name}.{old}")
        # A submodule that is not loaded yet is looked for here too, and must load nothing else.
        lost = not old.startswith("__") and not _is_submodule(module, old)
        for home in SPLIT.get(key, "").split() if lost else ():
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
    return "__path__" in vars(module) and bool(find_spec(f"{module.__name__}.{name}"))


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
