"""What a run says of itself: before it trains, in a dry run, and when it has ended."""

import os
import textwrap
from collections.abc import Mapping
from pathlib import Path

from magail.algo import distributed
from magail.algo.learner import Metrics, StateDict
from magail.base.notes import listed, note_lines
from magail.base.options import as_words, flag
from magail.base.terminal import GAP, command_line
from magail.buffers import Demonstrations
from magail.buffers.motion.composition import Composition
from magail.config.run import TOPICS, RunConfig
from magail.envs.protocol import EnvSpec
from magail.experts.load import ExpertSet
from magail.training.origins import CONFIG_FILE, FLAG, IMPLIED, RESUMED, Resolved
from magail.training.progress import rounded
from magail.training.selection import Selection
from magail.training.settings import ENDLESS
from magail.training.trainer import Trainer

Options = Mapping[str, Resolved]

WIDTH = 100  # characters, at which a long list goes on in the next line
VALUE_WIDTH = 24  # of the column of values. A longer value pushes its origin aside.
NOTE_ROWS = 20  # of a table of notes, in a real run
# The options that the summary's other lines already show.
SUMMARISED = ("env", "algo", "expert", "steps", "minutes", "out", "resume")
KEPT_BY = {
    "return": "the policy with the highest return",
    "imitation": "the policy that is most like the expert",
    "success": "the policy with the highest success rate",
    "last": "the last policy",
}
# What the end of a run shows of its model's evaluation, as far as that has it.
FIGURES = {
    "Eval/success_rate": "success rate {}",
    "Eval/command_score": "command score {}",
    "Eval/arrival_rate": "arrival rate {}",
    "Eval/fall_rate": "fall rate {}",
    "Eval/speed": "speed {} m/s",
    "Eval/link_error": "link error {} m",
    "Eval/distance": "distance from the expert {}",
}


# Before training


def opening(trainer: Trainer, options: Options, criterion: str, folder: Path) -> list[str]:
    """The first lines of a run that selects its model by `criterion`."""
    return [
        f"training {_what(trainer)} in {folder}",
        *_overview(trainer, options, criterion),
        *note_lines(trainer.notes, NOTE_ROWS),
    ]


def preview(trainer: Trainer, options: Options, criterion: str) -> list[str]:
    """What a dry run prints: every option with its origin, and then how the run would open."""
    folder = trainer.config.run.out or "a new folder under runs/"
    return [
        *_option_table(options),
        f"this would train {_what(trainer)} in {folder}",
        *_overview(trainer, options, criterion),
        *note_lines(trainer.notes),
    ]


def _what(trainer: Trainer) -> str:
    run = trainer.config.run
    what = f"{run.algo} on {run.env}"
    if distributed.world_size() > 1:
        what += f" with {distributed.world_size()} ranks"
    return what


def _overview(trainer: Trainer, options: Options, criterion: str) -> list[str]:
    run = trainer.config.run
    facts = {
        "env": "; ".join(map(_spaces, trainer.scenario.specs)),
        "data": _data(trainer),
        "length": _length(run),
        "keeps": f"{KEPT_BY[criterion]}, from an evaluation every {run.eval_every:,} steps",
        "from flags": _options_from(FLAG, options),
        "from the config file": _options_from(CONFIG_FILE, options),
        "implied": _options_from(IMPLIED, options),
        "other options": _other_origins(options),
        "aids": ", ".join(trainer.aids) or "none",
    }
    return [line for name, fact in facts.items() if fact for line in _wrapped(f"{name}: {fact}")]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=GAP,
        subsequent_indent=2 * GAP,
        replace_whitespace=False,  # `printable` shows what is odd in a name
        break_long_words=False,
        break_on_hyphens=False,
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _spaces(spec: EnvSpec) -> str:
    if spec.choices:
        action = f"one of {' x '.join(map(str, spec.choices))} choices"
    else:
        action = _counted(spec.action_dim, "number")
    return f"a state is {_counted(spec.state_dim, 'number')}, and an action is {action}"


def _data(trainer: Trainer) -> str:
    expert = trainer.expert
    if expert is None:
        return "none"
    names = list(dict.fromkeys(file["name"] for file in expert.files))
    contents = "; ".join(map(_contents, trainer.scenario.expert_sets))
    if expert.return_mean is not None:
        contents += f", mean return {rounded(expert.return_mean)}"
    return f"{listed(names)} ({contents})"


def _contents(data: ExpertSet) -> str:
    if isinstance(data, Demonstrations):
        return f"{_counted(len(data.lengths), 'episode')}, {_counted(len(data), 'step')}"
    if isinstance(data, Composition):
        return "; ".join(f"{part.name}: {_contents(part.library)}" for part in data.parts)
    seconds = sum(clip.duration for clip in data.clips)
    return f"{_counted(len(data.clips), 'clip')}, {seconds:,.1f} s"


def why_it_ended(selection: Selection, steps: int) -> str:
    """For a run that `--patience` ended."""
    reason = f"has not improved since step {selection.improved[1]:,}"
    if selection.matches_expert:
        reason = "earns as much as the expert"
    ended = f"ended at step {steps:,}, as the selected policy {reason}."
    return f"{ended} To go on, resume with --steps."


def _length(run: RunConfig) -> str:
    limits = []
    if run.steps != ENDLESS:
        limits.append(_counted(run.steps, "step"))
    if run.minutes:
        limits.append(f"{run.minutes:g} min")
    if run.patience:
        limits.append(f"until {run.patience:,} steps bring no better policy")
    return ", or ".join(limits)


def _options_from(origin: str, options: Options) -> str:
    return listed(
        [
            f"{flag(name)}={_shown(name, option)}"
            for name, option in options.items()
            if option.origin == origin and name not in SUMMARISED
        ],
        most=8,
    )


def _other_origins(options: Options) -> str:
    origins = {option.origin for option in options.values()}
    if RESUMED in origins:
        return "those of the resumed run"
    return "from the presets, the method and the defaults (--dry-run lists them all)"


def _shown(name: str, option: Resolved) -> str:
    if name == "steps" and option.value == ENDLESS:
        return "no limit"
    return as_words(option.value)


def _option_table(options: Options) -> list[str]:
    topics = {title: list(topic.__dataclass_fields__) for title, topic in TOPICS.items()}
    ours = {name for names in topics.values() for name in names}
    topics["Your method"] = [name for name in options if name not in ours]
    flag_width = max(len(flag(name)) for name in options)
    lines = []
    for title, names in topics.items():
        rows = [
            [
                flag(name).ljust(flag_width),
                _shown(name, options[name]).ljust(VALUE_WIDTH),
                options[name].origin,
            ]
            for name in names
            if name in options
        ]
        if rows:
            lines += [title, *(GAP + GAP.join(row) for row in rows), ""]
    return lines


# After training


def steps_taken(trainer: Trainer) -> str:
    """The number of interactions that a paper would quote."""
    return f"the run took {trainer.total_steps:,} env steps in all, with its checks and evaluations"


def closing(trainer: Trainer, path: Path, model: StateDict) -> list[str]:
    """The last lines of a run, whose selected `model` is at `path`."""
    run = trainer.config.run
    lines = [f"the selected policy is {path}, from step {model['steps']:,}"]
    evaluation = model.get("evaluation", {})
    if "Eval/return" in evaluation:
        earned = f"return {rounded(evaluation['Eval/return'])}"
        if model.get("expert_return") is not None:
            earned += f" (the expert's is {rounded(model['expert_return'])})"
        figures = [
            text.format(rounded(evaluation[key]))
            for key, text in FIGURES.items()
            if key in evaluation
        ]
        results = [*_scores(evaluation), earned, *figures]
        lines += _wrapped(f"in its evaluation: {', '.join(results)}")
    if _can_be_imported(run):
        words = ["eval", "--model", _as_argument(path), *flags_to_import(run)]
        lines.append(f"score it on new episodes:  {command_line(*words)}")
        if trainer.source.can_be_filmed:
            video = _as_argument(path.with_name("video.mp4"))
            lines.append(f"watch it:  {command_line(*words, '--video', video)}")
    return lines


def _scores(evaluation: Metrics) -> list[str]:
    """The normalised score, or with several teams that of each."""
    if "Eval/score" in evaluation:
        return [f"score {evaluation['Eval/score']:.2f}"]
    return [
        f"score {value:.2f} for {tag.removeprefix('Team/').removesuffix('/Eval/score')}"
        for tag, value in evaluation.items()
        if tag.endswith("/Eval/score")
    ]


def how_to_resume(run: RunConfig, folder: Path) -> str:
    """A sentence that ends in the command which continues the run in `folder`."""
    if not _can_be_imported(run):
        return f"Continue with out={str(folder)!r} and resume=True."
    words = ["train", "--out", _as_argument(folder), "--resume", *flags_to_import(run)]
    return f"Continue with: {command_line(*words)}"


def flags_to_import(run: RunConfig) -> list[str]:
    """What a command must be told again, as a model never causes an import."""
    names = {"env": run.env, "algo": run.algo}
    return [f"--{key}={name}" for key, name in names.items() if ":" in name]


def _can_be_imported(run: RunConfig) -> bool:
    """Whether another process can find the env and the method: not in a script or a function."""
    return not any(name.startswith("__main__:") or "<" in name for name in (run.env, run.algo))


def _as_argument(path: Path) -> str:
    """So that it is taken neither for a flag nor for the home folder."""
    if str(path).startswith(("-", "~")):
        return os.path.join(os.curdir, path)
    return str(path)
