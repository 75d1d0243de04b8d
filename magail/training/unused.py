"""The options that cannot act in a run, by its env, its data or its other options.

Those that a method never reads are `unread_options`, and those that would mislead are refused.
"""

from collections.abc import Iterator
from typing import NamedTuple

from magail.algo.learner import Learner
from magail.base.options import flag
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.transitions import Episodic
from magail.config.run import Config
from magail.envs.protocol import BatchedEnv, Invertible, Teaching, TeamBatch
from magail.envs.tasks.base import Task
from magail.envs.teams.source import CrowdSource
from magail.training.settings import Settings, unread_options

OF_CLIPS = ("mirror", "playback_speed", "capture_speed", "vary_speed", "mapping")
OF_DATA = ("expert_episodes", "expert_actions", "clip_fps", "skip_bad", "symmetries", *OF_CLIPS)
OF_PUSHES = ("push_speed", "start_noise", "excuse_pushes")
OF_PRETRAINING = ("rehearse", "rehearse_coef", "rehearse_half_life")
OF_CONTINUOUS_ACTIONS = ("log_std", "std_half_life", "std_floor", "bounds_coef", "effort_coef")

# Each of these options only adjusts another, and does nothing while that has the value given.
ADJUSTS: dict[str, list[tuple[str, object]]] = {
    "hold_actions": [("hold_until", 0)],
    "hold_until": [("hold_actions", 1)],
    "opening_start_prob": [("expert_start_prob", 0)],
    "rehearse_coef": [("rehearse", 0)],
    "rehearse_half_life": [("rehearse", 0), ("rehearse_coef", 0)],
    "std_floor": [("std_half_life", 0)],
    "excuse_pushes": [("push_speed", 0)],
    "kl_half_life": [("kl_target", 0)],
    "lr_actor_max": [("kl_target", 0)],
    "disc_penalty_half_life": [("disc_grad_penalty", 0)],
    "disc_penalty_min": [("disc_grad_penalty", 0), ("disc_penalty_half_life", 0)],
    "absorbing_hidden": [("absorbing", False)],
    "balance_rewards": [("task_weight", 0)],
    "trial_steps": [("trial_episodes", 0)],
}


class _Gap(NamedTuple):
    """Options that cannot act, and why not."""

    options: tuple[str, ...]
    reason: str


def unused_options(
    settings: Settings, learner: Learner, env: BatchedEnv | TeamBatch | None
) -> dict[str, str]:
    """The reason for each option that the method reads, and that can have no effect all the same.

    Args:
        settings: With the data read.
        env: The one that the `learner` trains in.
    """
    gaps = [*_of_env(settings, learner, env), *_of_data(settings), *_of_options(settings)]
    unread = unread_options(settings.method)
    reasons: dict[str, str] = {}
    for options, reason in gaps:
        for option in options:
            if option not in unread:
                reasons.setdefault(option, reason)
    return reasons


def warnings_on(unused: dict[str, str], settings: Settings) -> list[str]:
    """One for each `unused` option that the user set. Turning something off needs none."""
    values = settings.config.flat()
    defaults = Config.of({}).flat()
    return [
        f"{flag(option)} has no effect, as {unused[option]}."
        for option in settings.changed
        if option in unused and values[option] != defaults[option]
    ]


def _of_env(
    settings: Settings, learner: Learner, env: BatchedEnv | TeamBatch | None
) -> Iterator[_Gap]:
    source = settings.source
    name = source.name
    if not source.spec.settable:
        reason = f"only the batched MuJoCo envs can be disturbed, and {name} is not one"
        yield _Gap((*OF_PUSHES, "trial_episodes", "trial_steps"), reason)
    if not (isinstance(env, Task) and env.integrators):
        yield _Gap(("refine_from",), f"this run of {name} has only one kind of physics")
    if settings.config.run.physics != "warp":
        yield _Gap(("warp_contacts",), "it is for --physics warp")
    if not (learner.spec.acts_on_state or isinstance(env, Invertible | Teaching)):
        yield _Gap(OF_PRETRAINING, f"the expert's states lack the goal of {name}")
    if all(member.spec.discrete for member in learner.members):
        yield _Gap(OF_CONTINUOUS_ACTIONS, f"the actions of {name} are discrete")
    if not settings.scenario.has_independent_episodes:
        yield _Gap(("confirm_episodes",), f"an evaluation of {name} is played in one go")
    if not source.spec.difference_dim:
        yield _Gap(("may_skip_moves",), "this run tracks no clip")
    if source.plays_batched:
        yield _Gap(("trial_steps",), f"the stress episodes of {name} are whole ones")
    if isinstance(source, CrowdSource):
        yield _Gap(("eval_episodes", "max_agents"), "a crowd plays its whole scene")


def _of_data(settings: Settings) -> Iterator[_Gap]:
    method = settings.method
    sets = settings.scenario.expert_sets
    if not sets:
        yield _Gap((*OF_DATA, *OF_PRETRAINING), "this run has no expert")
        return
    ignores_actions = settings.config.run.expert_actions == "ignore"
    if not (method.needs_actions or settings.takes_actions or ignores_actions):
        yield _Gap(("expert_actions",), f"{settings.config.run.algo} learns from states alone")
    data = sets[0]
    if not isinstance(data, Episodic):
        yield _Gap(("opening_start_prob",), "it is for recorded episodes")
    if isinstance(settings.source, CrowdSource):
        yield _Gap(OF_CLIPS, "it is for motion clips, and a crowd has tracks")
    elif not isinstance(data, MotionLibrary | Composition):
        reason = "it is for motion clips, and this run's expert is recorded episodes"
        yield _Gap((*OF_CLIPS, "clip_fps"), reason)
    elif not _has_retargeted_clip(data):
        yield _Gap(("capture_speed",), "none of the clips was retargeted")


def _has_retargeted_clip(data: MotionLibrary | Composition) -> bool:
    if isinstance(data, Composition):
        return any(_has_retargeted_clip(part.library) for part in data.parts)
    return any(clip.error for clip in data.clips)


def _of_options(settings: Settings) -> Iterator[_Gap]:
    if ":" in settings.config.run.algo:  # a user's method may give an option a use of its own
        return
    values = settings.config.flat()
    for option, others in ADJUSTS.items():
        for other, off in others:
            if values[other] == off and other not in unread_options(settings.method):
                yield _Gap((option,), f"{flag(other)} is {off}")
    if "task_weight" in settings.method.options and not values["task_weight"]:
        yield _Gap(("reward",), "--task-weight is 0")
