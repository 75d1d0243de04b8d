"""The checks before training, and the diagnosis during it."""

from magail import _moved

_moved.restore(__name__)
