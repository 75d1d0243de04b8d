"""The options of runs that earlier releases stored, in today's terms. No torch here."""

from typing import Any

# ICCGAN did not read these before version 3 of models, and learned as it does with these values.
ICCGAN_BEFORE: dict[str, Any] = {"disc_coef": 1.0, "disc_logit_reg": 0.0, "disc_weight_decay": 0.0}
ICCGAN_BEFORE |= {"disc_score_reg": 0.0, "disc_penalty_half_life": 0, "replay_size": 0}
ICCGAN_BEFORE |= {"use_gail_norm": True, "overlap_disc": False}


def upgraded(options: dict[str, Any], iccgan: bool) -> dict[str, Any]:
    """Options with which a run of model version 1 or 2 learns as it did."""
    return options | (ICCGAN_BEFORE if iccgan else {})
