"""Whether a run needs absorbing states, where its user has not said."""

import dataclasses

from magail.algo.magail import OBJECTIVES
from magail.base.errors import InputError
from magail.evaluation.metrics.endings import MOSTLY
from magail.training.settings import Settings


def with_needed_absorbing(settings: Settings) -> Settings:
    """With absorbing states and a note on them, if the objective or the loaded data needs them."""
    config = settings.config
    disc = config.disc
    decided = disc.absorbing or settings.resumes or "absorbing" in settings.chosen
    decided = decided or config.run.preset == "paper"
    if decided or "absorbing" not in settings.method.options or not disc.imitation_weight:
        return settings
    scenario = settings.scenario
    # Where the expert never terminates, a policy's ending would be worth nothing, as it is without.
    terminating = max((data.terminating_share for data in scenario.expert_sets), default=0.0)
    expert_terminates = terminating >= MOSTLY if config.run.central_disc else terminating > 0
    if disc.objective in OBJECTIVES and OBJECTIVES[disc.objective].signed:
        reason = f"the reward of --objective {disc.objective} can be negative and pay for falling"
    elif expert_terminates and scenario.may_end_well:
        reason = "demonstrations end by terminating, which a positive reward would put off"
    else:
        return settings
    if config.run.central_disc:
        raise InputError(
            f"This run needs absorbing states, as {reason}, and --central-disc has none. Leave "
            "it out, or pass --no-absorbing if episodes never terminate."
        )
    return dataclasses.replace(
        settings,
        config=dataclasses.replace(config, disc=dataclasses.replace(disc, absorbing=True)),
        scenario=scenario.noting(f"absorbing states are on, as {reason}."),
    )
