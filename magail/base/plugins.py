"""Finding the user's own envs and algorithms by `module:name`."""

import importlib
import os
import sys
from types import ModuleType

from magail.base.errors import InputError, first_line


def import_module(name: str, option: str) -> ModuleType:
    """Import the user's module, which the flag `option` names."""
    # The installed command, unlike `python train.py`, does not search the working folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(
            f"{option} names the module {name!r}, which cannot be imported: {first_line(error)}. "
            "Put it in the working folder or on PYTHONPATH."
        ) from error


def qualified_name(thing: object) -> str:
    """The `module:name` of a class or a function, or of an object's class."""
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}:{named.__qualname__}"
