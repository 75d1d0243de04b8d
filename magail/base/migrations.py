"""What earlier releases stored, in today's terms. No torch here."""

from collections.abc import Mapping

from magail.base.text import Keyed

# How every run learned before these options existed. A preset must not change that.
BEFORE: Keyed = {
    "optimizer": "adam",
    "disc_optimizer": "same",
    "hold_actions": 1,
    "disc_speed_gain": 1.0,
    "rehearse_coef": 0,
    "std_floor": 0,
    "refine_from": 0,
    "fall_penalty": 0,
    "push_speed": 0,
    "start_noise": 0,
    "trial_episodes": 0,
    "patience": 0,
    "speed_error_coef": 0,
    "cadence_coef": 0,
}
# And until model version 4.
BEFORE_4: Keyed = {
    "absorbing_hidden": 0,
    "critic_weight_decay": 0,
    "kl_half_life": 0,
    "may_skip_moves": False,
    "opening_start_prob": 0,
    "random_guesses": 0,
    "random_softness": 0,
    "standing_ends": False,
}
# ICCGAN did not read these, and learned as it now does with these values.
ICCGAN_BEFORE: Keyed = {
    "disc_coef": 1.0,
    "disc_logit_reg": 0.0,
    "disc_weight_decay": 0.0,
    "disc_score_reg": 0.0,
    "disc_penalty_half_life": 0,
    "replay_size": 0,
    "use_gail_norm": True,
    "overlap_disc": False,
}
# A config file with all of these is one that a run wrote, as nobody would type them all.
WRITTEN_BY_RUNS = {"algo", "env_kwargs", "lr_actor_max", "disc_score_reg", "save_seconds", "quiet"}
# A run that was given one of our env classes stored it as `module:Class`.
MOVED_ENV_MODULES = {
    "magail.envs.character_env": "magail.envs.gym.character",
    "magail.envs.direction": "magail.envs.gym.direction",
}


def current_env_name(name: str) -> str:
    """Today's spelling of a stored env name."""
    module, colon, attribute = name.partition(":")
    return MOVED_ENV_MODULES.get(module, module) + colon + attribute


def upgrade_model(model: Keyed) -> None:
    """Bring a model or a checkpoint of any earlier version up to date, in place."""
    if model["version"] < 3 and isinstance(model.get("config"), dict):
        is_iccgan = "0.encoder.gru.weight_ih_l0" in model.get("disc", ())
        model["config"] = upgraded(model["config"], is_iccgan)
    if model["version"] < 4 and isinstance(model.get("config"), dict):
        model["config"] = BEFORE_4 | model["config"]
        _add_labellers(model)
    rename_env(model)


def _add_labellers(checkpoint: Keyed) -> None:
    """Give each learner that clones a labeller that knows nothing, so that its labels stay."""
    for rank in (checkpoint, *checkpoint.get("other_ranks", ())):
        progress = rank.get("progress", {})
        for name in [name for name in progress if name.startswith("rehearsal")]:
            progress[name.replace("rehearsal", "rehearsal labeller", 1)] = {}


def rename_env(model: Keyed) -> None:
    """Rewrite the env's name wherever a model or checkpoint stores it."""
    places = [(model, "env_id"), (model.get("config"), "env"), (model.get("spec"), "id")]
    for holder, key in places:
        if isinstance(holder, dict) and isinstance(holder.get(key), str):
            holder[key] = current_env_name(holder[key])


def upgraded(options: Mapping[str, object], iccgan: bool) -> Keyed:
    """Today's options for those of a model of version 1 or 2, or of its run's config file."""
    current = {**BEFORE, **options}
    if iccgan:
        current.update(ICCGAN_BEFORE)
    return current


def options_of_its_release(options: Mapping[str, object]) -> Keyed:
    """What to add to a config file that an old run wrote, so that it still describes that run.

    That is nothing for a file that a user wrote, or a run since model version 4.
    """
    if not options.keys() >= WRITTEN_BY_RUNS:
        return {}
    current = {**BEFORE_4, **options}
    if "optimizer" not in options:
        current = upgraded(current, iccgan=str(options["algo"]).lower().endswith("iccgan"))
    return {name: value for name, value in current.items() if options.get(name) != value}
