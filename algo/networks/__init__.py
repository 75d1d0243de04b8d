"""The actor, the critic and their parts."""

from magail import _moved

_moved.restore(__name__)
