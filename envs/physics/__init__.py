"""Engines that step many simulations of one model."""

from magail import _moved

_moved.restore(__name__)
