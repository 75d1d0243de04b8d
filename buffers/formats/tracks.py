"""Tables of frame, id, x and y, as pedestrian and drone data sets give them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from magail.base import limits
from magail.base.errors import InputError
from magail.envs.teams.scene import DT, TOP_SPEED, Scene

from .demos import is_table
from .table import Table, read_table

HEADINGS = {
    "frame": r"frame(id|no|nr|num|number|index)?|f",
    "id": r"(track|ped|pedestrian|person|agent|object|obj|vehicle)(id|no|nr)?|id",
    "x": r"(pos|position|local|world|center|centre|p)?x(center|centre|pos|est|m|coord)?",
    "y": r"(pos|position|local|world|center|centre|p)?y(center|centre|pos|est|m|coord)?",
}
CLOCK = r"t|time|timestamp|seconds|times"  # in place of a frame
LONGEST_GAP = 2.0  # seconds that are filled in. A longer gap splits its track.
SLOWEST, FASTEST = 0.25, 5.0  # m/s: between these lies what the quicker tenth of steps exceed


def read_scene(path: Path, fps: float = 0.0, scale: float = 1.0) -> tuple[Scene, list[str]]:
    """The tracks at `DT` seconds a step, and notes. `scale` is the metres in one unit."""
    if not is_table(path):
        raise InputError(
            f"{path} is not a text table of frame, id, x and y. Save the tracks as one."
        )
    table, notes = read_table(path), list[str]()
    columns, in_seconds = _named(table) if table.header else (_unnamed(table, notes), False)
    frame, person, x, y = table.values[:, columns].T
    limits.check(path, np.abs(table.values[:, columns]).max(), 2.0**53, "as a value", "Mend it.")
    order = np.lexsort((frame, person))
    frame, person, place = frame[order], person[order], scale * (x + 1j * y)[order]
    lines = np.array(table.lines)[order]
    again = np.append(False, (np.diff(person) == 0) & (np.diff(frame) == 0))
    for row in np.flatnonzero(again & (np.abs(place - np.roll(place, 1)) > 1e-6))[:1]:
        raise InputError(
            f"{path} has the agent {_id(person[row])} in two places at frame {frame[row]:g}, on "
            f"lines {lines[row - 1]} and {lines[row]}. Keep one, or put each scene in its own file."
        )
    if again.any():
        notes.append(
            f"dropped {again.sum()} repeated rows, first of the agent {_id(person[again][0])}."
        )
    frame, person, place = frame[~again], person[~again], place[~again]
    if not (within := np.diff(person) == 0).any():
        raise InputError(f"{path} has no agent in two frames. Check which column holds the id.")
    stride = float(np.median(np.diff(frame)[within]))
    seconds = (frame - frame.min()) * (1 if in_seconds else 1 / fps if fps else DT / stride)
    _check_speeds(path, seconds, place, within, bool(fps or in_seconds), stride)
    if not (fps or in_seconds):
        notes.append(f"took {stride:g} frames to last {DT} s. If they do not, pass --clip-fps.")
    limits.check(path, seconds.max() / DT, limits.SCENE_ROWS, "steps")
    longest = max(LONGEST_GAP, 1.5 * np.median(np.diff(seconds)[within]))
    tracks = list(_resampled(person, seconds, place, longest, notes))
    if not tracks:
        raise InputError(f"{path} has no track that lasts {DT} s. Check --clip-fps.")
    names, entries, places = zip(*tracks, strict=True)
    lengths = np.array(list(map(len, places)))
    limits.check(path, lengths.sum(), limits.SCENE_ROWS, "rows")
    scene = Scene(path.name, names, np.array(entries), lengths, np.concatenate(places))
    if (fast := np.abs(scene.velocities) > TOP_SPEED).any():
        first = scene.people[scene.person[fast.argmax()]]
        notes.append(f"has {fast.sum()} steps above an agent's {TOP_SPEED} m/s, first of {first}.")
    return scene, [f"{path}: {note}" for note in notes]


def _id(number: float) -> str:
    return f"{number:.15g}"


def _named(table: Table) -> tuple[list[int], bool]:
    """The four columns, and whether the first holds seconds."""
    names = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", one).lower() for one in table.header]

    def matching(pattern: str) -> list[int]:
        return [column for column, name in enumerate(names) if re.fullmatch(pattern, name)]

    found = {what: matching(pattern) for what, pattern in HEADINGS.items()}
    clock = [] if found["frame"] else matching(CLOCK)
    found["frame"] += clock
    if not any(found.values()) and len(names) == 4 and all(map(str.isdigit, names)):
        return [0, 1, 2, 3], False
    for what, columns in found.items():
        if len(columns) != 1:
            headings = [table.header[column] for column in columns] or table.header[:12]
            raise InputError(
                f"{table.name} has {'more than one' if columns else 'no'} {what} column among "
                f"{', '.join(headings)}. Name one each frame, id, x and y."
            )
        if table.roles[columns[0]] == "text":
            raise InputError(f"{table.name} has text in its {what} column. Write numbers there.")
    # Whole numbers under `time` may as well be frames.
    in_seconds = bool(clock) and bool((table.values[:, clock[0]] % 1).any())
    return [columns[0] for columns in found.values()], in_seconds


def _unnamed(table: Table, notes: list[str]) -> list[int]:
    values = table.values
    if values.shape[1] == 8 and not values[:, [3, 6]].any():  # ETH's obsmat: x, z, y, then speeds
        return [0, 1, 2, 4]
    if values.shape[1] != 4:
        raise InputError(
            f"{table.name} has {values.shape[1]} columns and no header. Keep only frame, id, x "
            "and y, or name those in a header."
        )

    def usual_move(time: int, who: int) -> float:
        rows = values[np.lexsort((values[:, time], values[:, who]))]
        moves = np.hypot(*np.diff(rows[:, 2:], axis=0).T)[np.diff(rows[:, who]) == 0]
        return float(np.mean(moves)) if len(moves) else np.inf

    if 2 * usual_move(1, 0) < usual_move(0, 1):
        notes.append("read its columns as id, frame, x, y, as only so do they make tracks.")
        return [1, 0, 2, 3]
    return [0, 1, 2, 3]


def _check_speeds(
    path: Path,
    seconds: np.ndarray,
    place: np.ndarray,
    within: np.ndarray,
    timed: bool,
    stride: float,
) -> None:
    speed = np.quantile(np.abs(np.diff(place))[within] / np.diff(seconds)[within], 0.9)
    span = f"x spans {place.real.min():.4g} to {place.real.max():.4g}"
    if not speed <= FASTEST:
        raise InputError(
            f"{path} looks like pixels, not metres: {span}, and people would move at {speed:.3g} "
            """m/s. Give the metres in a unit, as in --env-kwargs '{"scale": 0.03}', """
            "or the frames a second as --clip-fps."
        )
    if speed < SLOWEST and not timed:
        raise InputError(
            f"{path} does not say its frame rate, and if {stride:g} frames lasted {DT} s, people "
            f"would walk at {speed:.2g} m/s. Pass the frames a second as --clip-fps."
        )


def _resampled(
    person: np.ndarray, seconds: np.ndarray, place: np.ndarray, longest: float, notes: list[str]
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Each track's name, its first step, and its places."""
    apart, same = np.diff(seconds), np.diff(person) == 0
    split = same & (apart > longest + 1e-6)
    filled = same & ~split & (apart > 1.5 * np.median(apart[same]))
    for gaps, what in ((filled, "filled in {} gaps"), (split, "split tracks at {} long gaps")):
        if gaps.any():
            notes.append(
                f"{what.format(gaps.sum())}, first of the agent {_id(person[1:][gaps][0])}."
            )
    short, parts = [], dict[str, int]()
    for rows in np.split(np.arange(len(person)), np.flatnonzero(~same | split) + 1):
        first, last = seconds[rows[[0, -1]]] / DT
        steps, name = np.arange(np.ceil(first - 1e-6), last + 1e-6), _id(person[rows[0]])
        if len(steps) < 2:
            short.append(name)
            continue
        parts[name] = parts.get(name, 0) + 1
        suffix = f"_part_{parts[name]}" * (parts[name] > 1)
        yield name + suffix, int(steps[0]), np.interp(steps * DT, seconds[rows], place[rows])
    if short:
        notes.append(f"passed over {len(short)} tracks shorter than a step, first of {short[0]}.")
