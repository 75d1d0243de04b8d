"""The aids: what a preset adds to a method as it was published, so that it learns sooner."""

from collections.abc import Mapping

from magail.base.text import Keyed

# By each aid's name, the values at which its options turn it off.
AIDS: dict[str, Keyed] = {
    "cloning": {"rehearse": 0},
    "action repeat": {"hold_actions": 1},
    "expert starts": {"expert_start_prob": 0},
    "SOAP": {"optimizer": "adam"},
    "pushes": {"push_speed": 0, "start_noise": 0},
    "a fall penalty": {"fall_penalty": 0},
    "a cap on the noise": {"std_half_life": 0},
    "weight averaging": {"policy_average": 0},
    "an effort penalty": {"effort_coef": 0},
    "gait penalties": {"cadence_coef": 0, "speed_error_coef": 0},
    "varied demonstrations": {
        "mirror": False,
        "vary_speed": False,
        "symmetries": False,
        "capture_speed": 1,
    },
    "absorbing states": {"absorbing": False},
    "a shrinking gradient penalty": {"disc_penalty_half_life": 0},
    "a magnified speed": {"disc_speed_gain": 1},
}


def aids_of(options: Mapping[str, object]) -> list[str]:
    """The names of the aids that a run with these options has."""
    return [
        name
        for name, off in AIDS.items()
        if any(options.get(key, value) != value for key, value in off.items())
    ]


def without_aids() -> Keyed:
    """The options that turn every aid off."""
    return {key: value for off in AIDS.values() for key, value in off.items()}
