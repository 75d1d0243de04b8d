"""Functions of the state that policies and discriminators see."""

from magail import _moved

_moved.restore(__name__)
