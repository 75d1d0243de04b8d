"""docs/reference/api.md: the public names, with their signatures and docstrings."""

import importlib
import inspect
from pathlib import Path

import magail
import magail.envs

from .docstrings import docstring_blocks, signature
from .markdown import anchor, fenced, joined, table

ROOT = Path(__file__).resolve().parents[2]
INTRODUCTION = """
# Python API

These are magail's public names. Import one from the module that its heading names, as in
`from magail.envs import Term`. Shapes are written in brackets: N counts envs, T the steps of a
rollout, B the samples of a batch, and K the rewards that have a critic head each.
"""
# Each section's names below `magail`, and of each class the members that are public.
SECTIONS: dict[str, dict[str, str]] = {
    "Commands as functions": {
        "train": "",
        "training.run.Result": "",
        "evaluate": "",
        "collect": "",
        "export": "",
        "sweep": "",
        "report": "",
    },
    "Policies and data": {
        "load_policy": "",
        "policy.Policy": "reset sample",
        "policy.TeamPolicy": "reset sample",
        "read_demonstrations": "",
        "buffers.Demonstrations": "sample save",
        "Transitions": "to",
        "crowd_env": "",
        "LearnedRewardWrapper": "",
    },
    "Your own training loop": {
        "Trainer": "policy notes iterate train train_gen train_disc evaluate save close",
        "Logger": "record dump accumulate_means",
    },
    "Methods": {
        "Learner": "iterate attach make_actor parts save_models load_models",
        "option": "",
        "PPO": "collect update update_ppo rewards actor_losses make_critic stage",
        "Stage": "",
        "MAGAIL": "features disc_loss make_disc update_disc rewards normalizer",
        "GAIL": "",
        "AIRL": "",
        "AMP": "",
        "DAC": "features disc_loss make_disc make_critic actor_losses update",
        "ICCGAN": "disc_loss rewards",
        "Track": "",
        "ADD": "",
        "BC": "",
    },
    "Networks": {
        "Actor": "use_trunk",
        "GAILDiscrim": "use_trunk normalize calculate_reward get_disc_logit_weights "
        "get_disc_weights",
        "Normalizer": "update normalize_torch",
    },
    "Envs and tasks": {
        "envs.EnvSpec": "",
        "envs.EnvSource": "",
        "envs.BatchedEnv": "reset step close",
        "envs.Step": "",
        "envs.Task": "add_reward add_penalty add_event",
        "envs.Term": "",
        "envs.Outcome": "",
        "envs.Event": "",
    },
    "Stable-Baselines3": {
        "sb3.MotionPrior": "update save load",
        "sb3.AMPWrapper": "",
        "sb3.AMPCallback": "",
    },
    "Errors": {"InputError": "", "TrainingError": ""},
}


def page() -> str:
    """The whole page. An export that `SECTIONS` lacks is shown at its end."""
    exported = [*magail.__all__, *(f"envs.{name}" for name in magail.envs.__all__)]
    listed = {name for names in SECTIONS.values() for name in names}
    others = {name: "" for name in exported if name not in listed}
    sections = SECTIONS | {"Other names": others} if others else SECTIONS
    contents = [
        [f"[{title}]({anchor(title)})", ", ".join(map(_link, names))]
        for title, names in sections.items()
    ]
    blocks = [INTRODUCTION, table(["Section", "Names"], contents)]
    for title, names in sections.items():
        blocks.append(f"## {title}")
        blocks += [_entry(name, members.split()) for name, members in names.items()]
    return joined(*blocks)


def _link(name: str) -> str:
    return f"[`{name.rpartition('.')[2]}`]({anchor(f'magail.{name}')})"


def _entry(name: str, members: list[str]) -> str:
    module, _, attribute = f"magail.{name}".rpartition(".")
    thing = getattr(importlib.import_module(module), attribute)
    file = Path(inspect.getfile(thing)).resolve().relative_to(ROOT).as_posix()
    blocks = [f"### `magail.{name}`", fenced("py", signature(thing)), *docstring_blocks(thing)]
    blocks.append(f"{_parent(thing)}Source: [{file}](../../{file}).")
    for member_name in members:
        member = getattr(thing, member_name)
        blocks += [f"#### `{attribute}.{member_name}`", fenced("py", signature(member))]
        blocks += docstring_blocks(member)
    return joined(*blocks)


def _parent(thing: object) -> str:
    """A sentence on the nearest base class that has an entry, if there is one."""
    for base in getattr(thing, "__mro__", ())[1:]:
        if base.__name__ in magail.__all__:
            inherited = "members" if "__init__" in vars(thing) else "arguments and the members"
            return f"It has the {inherited} of {_link(base.__name__)}. "
    return ""
