"""Learning: PPO and the methods built on it."""

from magail.base.lazy import exports

_HOMES = {name: f".{name.lower()}" for name in ("AIRL", "AMP", "BC", "GAIL", "ICCGAN", "MAGAIL")}
_HOMES |= {"PPO": ".ppo", "PPOConfig": ".config", "DiscConfig": ".config"}
_HOMES |= {"GAILDiscrim": ".discriminator", "Normalizer": ".normalizer"}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
