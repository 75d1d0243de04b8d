"""Learning: PPO and the methods built on it."""

from magail.base.lazy import exports

_METHODS = ("ADD", "AIRL", "AMP", "BC", "DAC", "GAIL", "ICCGAN", "MAGAIL", "PPO", "Track")
_HOMES = {name: f".{name.lower()}" for name in _METHODS}
_HOMES |= {"PPOConfig": ".config", "DiscConfig": ".config"}
_HOMES |= {"GAILDiscrim": ".magail", "Normalizer": ".normalizer"}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
