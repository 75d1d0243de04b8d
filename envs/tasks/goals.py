"""The commands, for the modules that still import them from here."""

from .commands import GOALS, Heading

__all__ = ["GOALS", "Heading"]
