"""A run's options, its presets and its config files."""

from magail import _moved

_moved.restore(__name__)
