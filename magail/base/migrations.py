"""What earlier releases stored, in today's terms. No torch here."""

from typing import Any

# How every run learned before these options existed. A preset must not change that.
BEFORE: dict[str, Any] = {"optimizer": "adam", "disc_optimizer": "same", "hold_actions": 1}
BEFORE |= {"disc_speed_gain": 1.0}
BEFORE |= dict.fromkeys(("rehearse_coef", "std_floor", "refine_from", "fall_penalty"), 0)
BEFORE |= dict.fromkeys(("push_speed", "start_noise", "trial_episodes", "patience"), 0)
BEFORE |= dict.fromkeys(("speed_error_coef", "cadence_coef"), 0)
# ICCGAN did not read these, and learned as it now does with these values.
ICCGAN_BEFORE: dict[str, Any] = {"disc_coef": 1.0, "disc_logit_reg": 0.0, "disc_weight_decay": 0.0}
ICCGAN_BEFORE |= {"disc_score_reg": 0.0, "disc_penalty_half_life": 0, "replay_size": 0}
ICCGAN_BEFORE |= {"use_gail_norm": True, "overlap_disc": False}
# A run that was given one of our env classes stored it as `module:Class`.
MOVED_ENV_MODULES = {
    "magail.envs.character_env": "magail.envs.gym.character",
    "magail.envs.direction": "magail.envs.gym.direction",
}


def current_env_name(name: str) -> str:
    """Today's spelling of a stored env name."""
    module, colon, attribute = name.partition(":")
    return MOVED_ENV_MODULES.get(module, module) + colon + attribute


def rename_env(model: dict[str, Any]) -> None:
    """Rewrite the env's name wherever a model or checkpoint stores it."""
    places = [(model, "env_id"), (model.get("config"), "env"), (model.get("spec"), "id")]
    for holder, key in places:
        if isinstance(holder, dict) and isinstance(holder.get(key), str):
            holder[key] = current_env_name(holder[key])


def upgraded(options: dict[str, Any], iccgan: bool) -> dict[str, Any]:
    """From all the options of a model of version 1 or 2, or of its run's config file."""
    return BEFORE | options | (ICCGAN_BEFORE if iccgan else {})
