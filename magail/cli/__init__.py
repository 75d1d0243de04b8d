"""The command line."""

from .commands import COMMANDS, main

__all__ = ["COMMANDS", "main"]
