"""From `--algo` to a class, and the options that a user's class declares."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from magail import algo
from magail.base.errors import InputError, suggest
from magail.base.options import Option
from magail.base.plugins import import_module

if TYPE_CHECKING:
    from magail.algo.learner import Learner

CLASS_NAMES = ("PPO", "MAGAIL", "GAIL", "AIRL", "DAC", "BC", "AMP", "ICCGAN", "Track", "ADD")
METHODS = {name.lower(): name for name in CLASS_NAMES}
# These are no options, but keys, keywords or flags beside them.
RESERVED_NAMES = ("config", "version", "callback", "dry_run", "help_all")


def method_of(name: object) -> "type[Learner]":
    """The class of a method, from one of `METHODS`, a `module:Class` or the class itself."""
    from magail.algo.learner import Learner  # here, so that `--help` needs no torch

    found = _look_up(name) if isinstance(name, str) else name
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise InputError(f"--algo {name} is not a subclass of magail.MAGAIL, PPO or Learner.")
    return found


def _look_up(name: str) -> object:
    if ":" in name:
        module, attribute = name.strip().split(":", 1)
        return getattr(import_module(module, "--algo"), attribute, None)
    if name.lower() not in METHODS:
        raise InputError(
            f"--algo {name} is not a method.{suggest(name, METHODS)} "
            f"Choose from {', '.join(METHODS)} or module:Class."
        )
    return getattr(algo, METHODS[name.lower()])  # which imports its module


def declared_by(methods: Iterable[object], taken: Iterable[str]) -> dict[str, Option]:
    """The options that users' classes among `methods` declare. None may have a `taken` name."""
    declared: dict[str, Option] = {}
    for method in methods:
        if isinstance(method, type) or (isinstance(method, str) and ":" in method):
            declared.update(method_of(method).declared)
    unavailable = {*taken, *RESERVED_NAMES}
    for name in declared:
        if name in unavailable:
            raise InputError(
                f"Your method declares {name}, which is an option of magail already. Rename it, "
                "or give ours another value in the class's `defaults`."
            )
        if name != name.lower():
            raise InputError(f"Your method declares {name}. Name an option in lower case.")
    return declared
