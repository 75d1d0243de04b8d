"""From `--algo` to a class, and the options that a user's class declares."""

from collections.abc import Iterable
from dataclasses import Field
from typing import TYPE_CHECKING, Any

from magail import algo
from magail.base.errors import InputError, suggest
from magail.base.plugins import import_module

if TYPE_CHECKING:
    from magail.algo.learner import Learner

NAMES = ("PPO", "MAGAIL", "GAIL", "AIRL", "BC", "AMP", "ICCGAN", "Track", "ADD")
METHODS = {name.lower(): name for name in NAMES}


def method_of(name: Any) -> "type[Learner]":
    """`name` is one of ours, `module:Class` or the class itself."""
    from magail.algo.learner import Learner  # here, so that `--help` needs no torch

    found = name
    if isinstance(name, str) and ":" in name:
        module, attribute = name.strip().split(":", 1)
        found = getattr(import_module(module, "--algo"), attribute, None)
    elif isinstance(name, str):
        if name.lower() not in METHODS:
            raise InputError(
                f"--algo {name} is not a method.{suggest(name, METHODS)} "
                f"Choose from {', '.join(METHODS)} or module:Class."
            )
        found = getattr(algo, METHODS[name.lower()])
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise InputError(f"--algo {name} is not a subclass of magail.MAGAIL, PPO or Learner.")
    return found


def declared_by(methods: Iterable[Any], taken: Iterable[str]) -> dict[str, Field[Any]]:
    """The options of those of `methods` that are users' classes. None may have a `taken` name."""
    own = [one for one in methods if isinstance(one, type) or (isinstance(one, str) and ":" in one)]
    fields = {name: field for one in own for name, field in method_of(one).declared.items()}
    for name in fields.keys() & {*taken, "config", "version", "callback"}:
        raise InputError(
            f"Your method declares {name}, which is an option of magail already. Rename it, or "
            "give ours another value in the class's `defaults`."
        )
    if other := [name for name in fields if name != name.lower()]:
        raise InputError(f"Your method declares {other[0]}. Name an option in lower case.")
    return fields
