"""Tables of frame, id, x and y, as pedestrian and drone data sets give them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from magail.base import limits, units
from magail.base.errors import InputError
from magail.envs.teams.scene import DT, TOP_SPEED, Scene, in_sequence

from .columns import FRAME, SCENE, TIME
from .demos import is_table
from .table import EXACT, Column, Table, read_table

_WHO = "track|ped|pedestrian|pers|person|agent|object|obj|vehicle"
_AXIS = "(pos|position|local|world|center|centre|p)?{}(center|centre|pos|est|m|coord)?"
# For each thing, patterns of keys without their underscores. The first that matches counts.
HEADINGS = {
    "frame": ["frames?(id|no|nr|num|number|index|idx)?", "fr?", FRAME.pattern, TIME.pattern],
    "id": [f"({_WHO})(id|no|nr)", "id", f"({_WHO})(name)?", "name"],
    "x": ["x", _AXIS.format("x")],
    "y": ["y", _AXIS.format("y")],
}
SCENES = re.compile(rf"{SCENE.pattern}|(recording|case|episode|sequence|video|run|trial)(id)?")
LONGEST_GAP = 2.0  # seconds that are filled in. A longer gap splits its track.
# Bounds in m/s on the speed that the quickest tenth of steps exceed.
POSSIBLE_SPEEDS = (0.2, 5.0)  # by a rate that is stated
WALKING_SPEEDS = (0.8, 2.5)  # by one that is assumed


@dataclass(frozen=True)
class _Rows:
    """A table's rows, sorted by scene, agent and time. Each array is [rows]."""

    name: str  # of the file
    scene: np.ndarray
    person: np.ndarray  # an index into `people`
    people: list[str]
    tick: np.ndarray  # in frames or in seconds
    position: np.ndarray  # x + iy, in metres
    lines: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Rows":
        return _Rows(
            self.name,
            self.scene[rows],
            self.person[rows],
            self.people,
            self.tick[rows],
            self.position[rows],
            self.lines[rows],
        )

    def same_track(self, apart: int = 1) -> np.ndarray:
        """Whether each row and the one that many later are of one agent: [rows - apart]."""
        same_scene = self.scene[apart:] == self.scene[:-apart]
        return same_scene & (self.person[apart:] == self.person[:-apart])

    def first_of(self, pairs: np.ndarray) -> str:
        """The agent of the first pair of successive rows under that mask."""
        return self.people[self.person[pairs.argmax()]]


def read_scene(path: Path, fps: float = 0.0, scale: float = 1.0) -> tuple[Scene, list[str]]:
    """The tracks at `DT` seconds a step, and notes. Several scenes come one after another.

    Args:
        fps: The frames a second of a table that has no clock of its own, or 0.
        scale: The metres in one unit of a table that names no unit of length.
    """
    if not is_table(path):
        raise InputError(
            f"{path} is not a text table of frame, id, x and y. Save the tracks as one."
        )
    table = read_table(path, limits.SCENE_ROWS)
    notes: list[str] = []
    frame, person, x, y = _named(table) or _unnamed(table, notes)
    ticks, rate = _clock(table, frame, fps, notes)
    ids, people = person.labels(any_case=False)
    position = _metres(x, scale, notes) + 1j * _metres(y, scale, notes)
    rows = _Rows(table.name, _scenes(table), ids, people, ticks, position, table.lines)
    rows = _without_repeats(rows[np.lexsort((ticks, ids, rows.scene))], notes)
    if not rows.same_track().any():
        raise InputError(f"{path} has no agent in two frames. Check which column holds the id.")
    stride = float(np.median(np.diff(rows.tick)[rows.same_track()]))
    seconds_a_tick = DT / stride
    if rate:
        seconds_a_tick = 1 / rate
    _check_speed(rows, stride, seconds_a_tick, is_stated=bool(rate))
    if not rate:
        notes.append(f"took {stride:g} frames to last {DT} s. If they do not, pass --clip-fps.")
    scenes = _resampled_scenes(rows, seconds_a_tick, notes)
    scene = scenes[0]
    if len(scenes) > 1:
        notes.append(f"has {len(scenes)} scenes, which are played one after another.")
        joined = in_sequence(scenes)
        scene = Scene(path.name, joined.people, *joined.arrays())
    fast = np.abs(scene.velocities) > TOP_SPEED
    if fast.any():
        first = scene.people[scene.person[fast.argmax()]]
        notes.append(f"has {fast.sum()} steps above an agent's {TOP_SPEED} m/s, first of {first}.")
    return scene, [f"{path}: {note}" for note in dict.fromkeys(notes)]


def _matching(table: Table, pattern: str | re.Pattern[str]) -> list[Column]:
    return [c for c in table.columns if re.fullmatch(pattern, c.key.replace("_", ""))]


def _named(table: Table) -> list[Column]:
    """The columns of frame, id, x and y by their names, or none if the table names none."""
    found = {}
    for what, patterns in HEADINGS.items():
        matches = (_matching(table, pattern) for pattern in patterns)
        found[what] = next(filter(None, matches), [])
    is_numbered = all(column.key.isdigit() for column in table.columns)
    is_remark = table.preamble.header_line.lstrip().startswith("#")
    if not any(found.values()) and (is_numbered or is_remark or not table.has_header):
        return []
    if len(found["frame"]) > 1 and table.times() is not None:
        found["frame"] = found["frame"][:1]
    for what, columns in found.items():
        if len(columns) != 1:
            amount = "more than one" if columns else "no"
            headings = ", ".join(column.heading for column in columns or table.columns[:12])
            raise InputError(
                f"{table.name} has {amount} {what} column among {headings}. Name one each "
                "frame, id, x and y."
            )
    return [columns[0] for columns in found.values()]


def _unnamed(table: Table, notes: list[str]) -> list[Column]:
    """The columns of frame, id, x and y of a table without a header."""
    columns = table.columns
    if len(columns) == 8 and not table.values[:, [3, 6]].any():  # ETH's obsmat: x, z, y, speeds
        return [columns[index] for index in (0, 1, 2, 4)]
    if len(columns) != 4:
        raise InputError(
            f"{table.name} has {len(columns)} columns and no header. Keep only frame, id, x "
            "and y, or name those in a header."
        )
    first, second, x, y = columns
    position = _bounded(x, x.numbers()) + 1j * _bounded(y, y.numbers())

    def usual_move(frame: Column, person: Column) -> float:
        if frame.is_text:
            return np.inf
        ids = person.labels(any_case=False)[0]
        order = np.lexsort((frame.values, ids))
        moves = np.abs(np.diff(position[order]))[np.diff(ids[order]) == 0]
        if not len(moves):
            return np.inf
        return float(np.mean(moves))

    if 2 * usual_move(second, first) < usual_move(first, second):
        notes.append("read its columns as id, frame, x, y, as only so do they make tracks.")
        return [second, first, x, y]
    return [first, second, x, y]


def _bounded(column: Column, values: np.ndarray) -> np.ndarray:
    limits.check(column.table.name, np.abs(values).max(), EXACT, "as a value", "Mend it.")
    return values


def _metres(column: Column, scale: float, notes: list[str]) -> np.ndarray:
    unit = column.unit_of("m")
    name = column.table.name
    if unit.lower() in units.PIXELS and scale == 1:
        raise InputError(
            f"{name} has its positions in pixels ({unit}). Give the metres in one, as in "
            """--env-kwargs '{"scale": 0.03}'."""
        )
    if not unit or (scale != 1 and not units.measures(unit, "m")):
        return scale * _bounded(column, column.numbers())
    if scale != 1:
        notes.append(f"has its positions in {unit}, so scale does not apply to it.")
    elif units.size_of(unit) != 1:
        notes.append(f"converted its positions from {unit} to metres.")
    return _bounded(column, column.numbers_in("m"))


def _scenes(table: Table) -> np.ndarray:
    """The index [rows] of each row's scene."""
    scene = np.zeros(len(table), int)
    for column in _matching(table, SCENES):
        if not any(map(column.cell, range(len(table)))):
            continue
        indices, names = column.labels()
        if 2 * len(names) <= len(table):  # else it counts rows, as a sequence number does
            scene = np.unique(scene * len(names) + indices, return_inverse=True)[1]
    return scene


def _clock(table: Table, frame: Column, fps: float, notes: list[str]) -> tuple[np.ndarray, float]:
    """Each row's tick [rows], and the ticks a second, which are 0 if nothing states them."""
    seconds = table.times()
    has_frames = frame not in table.with_role("time")
    if seconds is None and not has_frames and frame.unit.lower() not in ("", *units.FRAMES):
        seconds = frame.numbers_in("s")
    if seconds is None:
        ticks = _bounded(frame, frame.numbers())
        own = table.preamble.rate
    else:
        ticks = _bounded(frame, seconds)
        if not has_frames:
            return ticks, 1.0
        own = _frames_a_second(frame, seconds)
        if own is None:
            return ticks, 1.0
        ticks = frame.numbers()
    if own and fps and abs(own / fps - 1) > 0.01:
        notes.append(f"has {own:g} frames a second by its own account, so --clip-fps is not used.")
    return ticks, own or fps


def _frames_a_second(frame: Column, seconds: np.ndarray) -> float | None:
    """The rate of frames that keep to the clock. They are then the better clock: never rounded."""
    frames = frame.values
    if not (np.abs(frames) < EXACT).all() or not np.ptp(frames) or not np.ptp(seconds):
        return None
    elapsed = seconds - seconds.min()
    step = elapsed.max() / np.ptp(frames)
    if np.abs(elapsed - step * (frames - frames.min())).max() < 0.01 * step:
        return float(f"{1 / step:.6g}")
    readings = np.unique(elapsed)
    if len(readings) < len(np.unique(frames)):  # the clock is coarser than the frames
        step, offset = np.polyfit(frames - frames.min(), elapsed, 1)
        errors = elapsed - offset - step * (frames - frames.min())
        if step > 0 and np.abs(errors).max() < np.diff(readings).min():
            return float(1 / step)
    return None


def _without_repeats(rows: _Rows, notes: list[str]) -> _Rows:
    again = rows.same_track() & (np.diff(rows.tick) == 0)
    moved = again & (np.abs(np.diff(rows.position)) > 1e-6)
    if moved.any():
        row = moved.argmax()
        raise InputError(
            f"{rows.name} has the agent {rows.first_of(moved)} in two places at frame "
            f"{rows.tick[row]:g}, on lines {rows.lines[row]} and {rows.lines[row + 1]}. Keep one, "
            "or tell scenes apart by a column named scene."
        )
    if again.any():
        first = rows.first_of(again)
        notes.append(f"dropped {again.sum()} repeated rows, first of the agent {first}.")
    return rows[np.append(True, ~again)]


def _brisk_speed(rows: _Rows, stride: float, seconds_a_tick: float) -> float:
    """What the quickest tenth of steps exceed, in m/s. A tracker's jitter between frames is not."""
    apart = int(np.clip(DT / (stride * seconds_a_tick), 1, len(rows.tick) - 1))
    if not rows.same_track(apart).any():
        apart = 1
    within = rows.same_track(apart)
    metres = np.abs(rows.position[apart:] - rows.position[:-apart])[within]
    seconds = (rows.tick[apart:] - rows.tick[:-apart])[within] * seconds_a_tick
    with np.errstate(all="ignore"):
        return float(np.quantile(metres / seconds, 0.9))


def _check_speed(rows: _Rows, stride: float, seconds_a_tick: float, is_stated: bool) -> None:
    speed = _brisk_speed(rows, stride, seconds_a_tick)
    span = f"x spans {rows.position.real.min():.4g} to {rows.position.real.max():.4g}"
    clock = "name the unit of its clock, as in time (ms), or give the frames a second as --clip-fps"
    if not speed <= POSSIBLE_SPEEDS[1]:
        raise InputError(
            f"{rows.name} looks like pixels or centimetres, not metres: {span}, and people would "
            f"move at {speed:.3g} m/s. Give the metres in a unit, as in --env-kwargs "
            f"""'{{"scale": 0.03}}'. If they are metres, {clock}."""
        )
    if not is_stated and not WALKING_SPEEDS[0] <= speed <= WALKING_SPEEDS[1]:
        raise InputError(
            f"{rows.name} does not say its frame rate, and if {stride:g} frames lasted {DT} s, "
            f"people would walk at {speed:.2g} m/s. Pass the frames a second as --clip-fps: ETH's "
            "and UCY's tables of four columns have 25."
        )
    if speed < POSSIBLE_SPEEDS[0]:
        raise InputError(
            f"{rows.name} has rows {stride * seconds_a_tick:.3g} s apart, so people would crawl at "
            f"{speed:.2g} m/s: {span}. Check the scale of its positions, and {clock}."
        )


def _resampled_scenes(rows: _Rows, seconds_a_tick: float, notes: list[str]) -> list[Scene]:
    same = rows.same_track()
    apart = np.diff(rows.tick) * seconds_a_tick
    usual = 1.5 * np.median(apart[same])
    split = same & (apart > max(LONGEST_GAP, usual) + 1e-6)
    filled = same & ~split & (apart > usual)
    for gaps, what in ((filled, "filled in {} gaps"), (split, "split tracks at {} long gaps")):
        if gaps.any():
            notes.append(f"{what.format(gaps.sum())}, first of the agent {rows.first_of(gaps)}.")
    limits.check(rows.name, apart[same & ~split].sum() / DT, limits.SCENE_ROWS, "rows")
    begins = np.append(True, ~same | split)
    scenes = []
    short: list[str] = []
    for own in np.split(np.arange(len(begins)), np.flatnonzero(np.diff(rows.scene)) + 1):
        tracks = list(_resampled_tracks(rows[own], begins[own], seconds_a_tick, short))
        if tracks:
            names, entries, positions = zip(*tracks, strict=True)
            lengths = np.array(list(map(len, positions)))
            name = Path(rows.name).name
            scenes.append(Scene(name, names, np.array(entries), lengths, np.concatenate(positions)))
    if not scenes:
        raise InputError(f"{rows.name} has no track that lasts {DT} s. Check --clip-fps.")
    if short:
        notes.append(f"passed over {len(short)} tracks shorter than a step, first of {short[0]}.")
    return scenes


def _resampled_tracks(
    rows: _Rows, begins: np.ndarray, seconds_a_tick: float, short: list[str]
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Each track of one scene: its name, its first step and its positions.

    Args:
        begins: [rows], whether a row is the first of a track.
        short: Gains the names of the tracks that last less than a step.
    """
    seconds = (rows.tick - rows.tick.min()) * seconds_a_tick
    limits.check(rows.name, seconds.max() / DT, limits.SCENE_ROWS, "steps")
    parts: dict[str, int] = {}
    for own in np.split(np.arange(len(seconds)), np.flatnonzero(begins)[1:]):
        name = rows.people[rows.person[own[0]]]
        first, last = seconds[own[[0, -1]]] / DT
        steps = np.arange(np.ceil(first - 1e-6), last + 1e-6)
        if len(steps) < 2:
            short.append(name)
            continue
        parts[name] = parts.get(name, 0) + 1
        if parts[name] > 1:
            name = f"{name}_part_{parts[name]}"
        yield name, int(steps[0]), np.interp(steps * DT, seconds[own], rows.position[own])
