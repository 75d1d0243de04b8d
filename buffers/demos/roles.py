"""The names that people give to states, actions, rewards and episode ends.

A role is what an array means, whatever its name: one of the keys of `ALIASES`.
"""

from magail.base.errors import InputError

from .values import Arrays, Raw

STATES = ("state", "states", "obs", "observation", "observations")
ALIASES = {
    "state": STATES,
    "next_state": tuple(f"next_{name}" for name in STATES),
    "action": ("action", "actions", "acts"),
    "reward": ("reward", "rewards", "rews"),
    "done": ("done", "dones", "terminal", "terminals", "terminated", "terminations"),
    "timeout": ("timeout", "timeouts", "truncated", "truncations"),
    "start": ("episode_start", "episode_starts"),
    "episode": ("episode", "episodes", "episode_id", "episode_ids"),
}
ROLES = {alias: role for role, aliases in ALIASES.items() for alias in aliases}
# These count only where a role has none of the names above.
SHORT_NAMES = {
    **dict.fromkeys(("acs", "ac", "act"), "action"),
    "ob": "state",
    "rew": "reward",
    **dict.fromkeys(("next_ob", "obs2", "obs_next", "new_obs"), "next_state"),
}
VECTORS = ("state", "next_state", "action")  # the roles with several values a step
# The roles that mark the end of every episode. `done` may leave out those at a time limit.
BOUNDARIES = frozenset(("start", "episode", "timeout"))


def spelled_plainly(key: object) -> str:
    """A key as the tables of names spell it."""
    return str(key).strip().lower()


def has_role(key: object) -> bool:
    """Whether it is a name of states, actions, rewards or episode ends."""
    plain = spelled_plainly(key)
    return plain in ROLES or plain in SHORT_NAMES


def by_role(arrays: Arrays, name: str) -> dict[str, str]:
    """The key of each role that the arrays have. `name` names them in an error."""
    keys: dict[str, str] = {}
    for known in (ROLES, SHORT_NAMES):
        found: dict[str, str] = {}
        for key in arrays:
            role = known.get(spelled_plainly(key))
            if role is None or role in keys or arrays[key] is None:
                continue
            if role in found:
                raise InputError(f"{name} has both {found[role]} and {key}. Keep one of them.")
            found[role] = key
        keys.update(found)
    return keys


def with_usual_names(arrays: Arrays, name: str) -> dict[str, Raw]:
    """Only the arrays that have a role, each under the role's first name."""
    return {ALIASES[role][0]: arrays[key] for role, key in by_role(arrays, name).items()}
