"""Learning: PPO and the methods built on it."""

from magail.base.lazy import exports

_HOMES = {
    "AIRL": ".airl",
    "AMP": ".amp",
    "BC": ".bc",
    "GAIL": ".gail",
    "DiscConfig": ".config",
    "GAILDiscrim": ".discriminator",
    "ICCGAN": ".iccgan",
    "MAGAIL": ".magail",
    "Normalizer": ".normalizer",
    "PPO": ".ppo",
    "PPOConfig": ".config",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
