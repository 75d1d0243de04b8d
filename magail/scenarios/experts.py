"""Which data is one agent's expert, and how it is read: for a run, and for a trained model."""

import contextlib
import functools

from magail.base.errors import InputError
from magail.envs.source import EnvSource
from magail.experts.load import ExpertData, load_expert
from magail.experts.parts import load_composition, recorded_composition
from magail.experts.records import same_data, training_data
from magail.experts.reference import check_room
from magail.experts.trained import TrainedOn
from magail.policy import Model
from magail.scenarios.base import ExpertFiles, RunPlan


def expert_of_run(source: EnvSource, plan: RunPlan, reserved_bytes: float) -> ExpertData | None:
    """The run's data in the form that its method learns from, or None if it needs none.

    Args:
        reserved_bytes: The memory that the rest of the run will take.
    """
    kind = plan.method.expert_kind
    run = plan.config.run
    if kind == "none" and not (plan.expert or plan.config.ppo.expert_start_prob):
        return None
    if kind == "parts":
        return load_composition(plan.expert, source, run, recorded=plan.recorded)

    check_clips = None
    if kind == "reference":
        if not plan.expert:
            raise InputError(f"--algo {run.algo} needs a clip to track. Pass it as --expert.")
        check_clips = functools.partial(check_room, env=source, run=run, other_bytes=reserved_bytes)
    return load_expert(
        plan.expert,
        source,
        run,
        use_actions=plan.method.needs_actions,
        as_motion=kind in ("motion", "reference"),
        earlier=plan.recorded,
        check_clips=check_clips,
        actions_if_any=plan.takes_actions,
    )


def expert_of_model(
    source: EnvSource, model: Model | None, files: ExpertFiles, packaged: bool
) -> ExpertData | None:
    """The model's own data if the files hold that, read as it was then, or else the files.

    Args:
        packaged: Whether to look for the model's data among that which ships, too.
    """
    run = files.options()
    if model is None:
        return load_expert(files.sources, source, run) if files.sources else None
    recorded = model.saved.get("data", [])
    if any("part" in file for file in recorded):
        return recorded_composition(files.sources, source, run, model.saved)
    sources = training_data(files.sources, recorded)
    if sources:
        return load_expert(sources, source, run, trained_on=TrainedOn.of(model.saved))
    if packaged and [file["name"] for file in recorded] == ["expert.pth"]:
        with contextlib.suppress(InputError):
            found = load_expert([], source, run)
            if same_data(found.files, recorded):
                return found
    return None
