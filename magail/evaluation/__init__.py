"""Playing a policy in the plain env, and measuring it."""

from magail import _moved

_moved.restore(__name__)
