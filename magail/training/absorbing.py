"""Whether a run needs absorbing states, where its user has not said."""

import dataclasses
from collections.abc import Sequence

from magail.algo.magail import OBJECTIVES
from magail.base.errors import InputError
from magail.config.run import Config
from magail.evaluation.endings import MOSTLY
from magail.experts.load import ExpertSet
from magail.training.settings import Settings


def with_needed_absorbing(
    config: Config, settings: Settings, experts: Sequence[ExpertSet]
) -> tuple[Config, list[str]]:
    """The config with absorbing states on if the objective or the data needs them, and a note."""
    disc = config.disc
    decided = disc.absorbing or settings.resumes or "absorbing" in settings.chosen
    if decided or "absorbing" not in settings.method.options or not disc.imitation_weight:
        return config, []
    if disc.objective in OBJECTIVES and OBJECTIVES[disc.objective].signed:
        reason = f"the reward of --objective {disc.objective} can be negative and pay for falling"
    elif any(data.terminating_share >= MOSTLY for data in experts):
        reason = "the demonstrations end by terminating, which a positive reward would put off"
    else:
        return config, []
    if config.run.central_disc:
        raise InputError(
            f"This run needs absorbing states, as {reason}, and --central-disc has none. Leave "
            "it out, or pass --no-absorbing if episodes never terminate."
        )
    absorbing = dataclasses.replace(config, disc=dataclasses.replace(disc, absorbing=True))
    return absorbing, [f"absorbing states are on, as {reason}."]
