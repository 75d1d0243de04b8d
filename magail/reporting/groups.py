"""Grouping the runs that differ only in their seed, and naming each group."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from magail.config.aids import aids_of
from magail.reporting.runs import Run
from magail.training.identity import MACHINE_OPTIONS

NAMED_FILES = 3  # of a run's data, in a label
Settings = dict[str, str]  # options and files, as a label shows them


@dataclass(frozen=True)
class Group:
    """The runs of one `Identity`, in the order of their seeds.

    Attributes:
        method: The algorithm, and the settings that set it apart. The groups that are one
            setting in several envs share it.
        number: The method's place among all, for its colour.
    """

    runs: list[Run]
    method: str
    number: int

    @property
    def env(self) -> str:
        """The name of the runs' env."""
        return self.runs[0].config["env"]

    @property
    def label(self) -> str:
        """What tells it from every other group."""
        return f"{self.env} {self.method}"

    @property
    def aids(self) -> list[str]:
        """What its runs add to their method as that was published."""
        first = self.runs[0]
        return first.saved.get("aids", aids_of(first.config))

    @property
    def counted(self) -> list[Run]:
        """The runs that statistics are taken over: the finished ones, one for each seed."""
        return [run for run in self.runs if not run.left_out]

    @property
    def example(self) -> Run:
        """The run whose video and states are shown."""
        return (self.counted or self.runs)[0]


def grouped(runs: Sequence[Run]) -> list[Group]:
    """Group `runs`, and set `left_out` on each that repeats a seed of its group.

    Presets differ between envs and algorithms, so a label names only what differs within a pair
    of them.
    """
    by_identity: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_identity[run.identity.digest()].append(run)
    file_labels = _file_labels(runs)
    members: list[tuple[Settings, list[Run]]] = []
    for same in by_identity.values():
        identity = same[0].identity
        settings = {name: _typed(value) for name, value in identity.options.items()}
        settings |= {name: file_labels[name, digest] for name, digest in identity.contents.items()}
        for machine, part in _by_machine(same):
            members.append((settings | machine, sorted(part, key=lambda run: run.seed)))

    differing = _differing([settings for settings, _ in members])
    numbers: dict[str, int] = {}
    groups = []
    for settings, same in members:
        algo = settings["algo"]
        named = [f"{name}={settings.get(name, 'none')}" for name in differing[algo]]
        method = " ".join([algo, *named])
        _leave_out_repeats(same)
        groups.append(Group(same, method, numbers.setdefault(method, len(numbers))))
    return groups


def _typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)


def _differing(every: Sequence[Settings]) -> dict[str, list[str]]:
    """For each algorithm, the settings in which two of its groups in one env differ."""
    firsts: dict[tuple[str, str], Settings] = {}
    names: dict[str, list[str]] = defaultdict(list)
    for settings in every:
        first = firsts.setdefault((settings["env"], settings["algo"]), settings)
        found = names[settings["algo"]]
        for name in first | settings:
            if settings.get(name) != first.get(name) and name not in found:
                found.append(name)
    order = list(dict.fromkeys(name for settings in every for name in settings))
    return {algo: sorted(found, key=order.index) for algo, found in names.items()}


def _by_machine(runs: Sequence[Run]) -> list[tuple[Settings, list[Run]]]:
    """Where one seed was run on other threads or devices, those are what is being compared."""
    firsts: dict[int, Run] = {}
    varied = set()
    for run in runs:
        if not run.left_out:
            first = firsts.setdefault(run.seed, run).config
            varied |= {name for name in MACHINE_OPTIONS if run.config.get(name) != first.get(name)}
    names = sorted(varied)
    parts: dict[tuple[str, ...], list[Run]] = defaultdict(list)
    for run in runs:
        parts[tuple(str(run.config.get(name)) for name in names)].append(run)
    return [(dict(zip(names, values, strict=True)), part) for values, part in parts.items()]


def _leave_out_repeats(runs: Sequence[Run]) -> None:
    """A seed that is run twice is no second sample, and would narrow the intervals."""
    firsts: dict[int, Run] = {}
    for run in runs:
        if not run.left_out and firsts.setdefault(run.seed, run) is not run:
            run.left_out = f"repeats seed {run.seed} of {firsts[run.seed].folder}"


def _file_labels(runs: Sequence[Run]) -> dict[tuple[str, str], str]:
    """A label for each option's each digest: the first of name, path and hash that is unique."""
    by_option: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in runs:
        for option, digest in run.identity.contents.items():
            by_option[option].setdefault(digest, run)
    labels: dict[tuple[str, str], str] = {}
    for option, users in by_option.items():
        for describe in (_name, _path, _name_and_hash):
            texts = {digest: describe(run, option) for digest, run in users.items()}
            if all(texts.values()) and len(set(texts.values())) == len(texts):
                break
        labels |= {(option, digest): text for digest, text in texts.items()}
    return labels


def _name(run: Run, option: str) -> str:
    if option != "data":
        return Path(run.paths.get(option, "")).name
    names = [file["name"] for file in run.saved["data"]]
    if len(names) > NAMED_FILES:
        return f"{names[0]} and {len(names) - 1} more"
    return ",".join(names)


def _path(run: Run, option: str) -> str:
    if option != "data":
        return run.paths.get(option, "")
    return run.paths.get("expert", "") if len(run.config.get("expert", ())) <= NAMED_FILES else ""


def _name_and_hash(run: Run, option: str) -> str:
    # It is hashed again, as a path stands in for the digest of a file that was not recorded.
    digest = hashlib.sha256(run.identity.contents[option].encode(errors="replace")).hexdigest()
    return f"{_name(run, option)} ({digest[:8]})".strip()
