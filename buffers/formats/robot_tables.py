"""A robot's clip in a table: the root's position and rotation, then a column for each joint."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from magail.base import units
from magail.base.errors import InputError

from ..motion.names import numbered_order
from ..motion.robot import Layout, RobotClip
from .mapping import JointMapping
from .rates import Clock, clock_of_times, given_clock, plain_key
from .robots import XYZW_TO_WXYZ, robot_clip, unit_error
from .steps import state_columns
from .table import Column, Table

# Headings as `plain_key` spells them. Each pattern captures the axis.
ROOT = r"(?:root|(?:floating)?base|pelvis|trunk|body)?(?:link|joint)?"
POSITION = re.compile(ROOT + r"(?:p|pos|position|t|trans|translate|translation)?([xyz])")
QUATERNION = re.compile(ROOT + r"(?:q|quat|quaternion|r|rot|rotation|ori|orientation)([xyzw])")
EULER = re.compile(ROOT + r"(?:euler|rot|rotation|orientation)?(roll|pitch|yaw)")
EULER_AXES = ("roll", "pitch", "yaw")
FRAME_HEADINGS = ("frame", "frameid", "frameidx", "frameindex", "framenumber")
UNIT_TOLERANCE = 0.02  # of a quaternion's length


@dataclass(frozen=True)
class ClipColumns:
    """Which of a table's columns are a clip."""

    position: Sequence[Column]
    rotation: Sequence[Column]  # x, y, z and w; or roll, pitch and yaw
    joints: Sequence[Column]
    root_is_named: bool = False
    counter: Column | None = None  # before the others, in a table without a header

    @property
    def has_quaternion(self) -> bool:
        """Whether the rotation is a quaternion, and not Euler angles."""
        return len(self.rotation) == 4


def _named(
    columns: Sequence[Column], pattern: re.Pattern[str], axes: Sequence[str]
) -> list[Column]:
    """The first column for each axis, or none unless all are there."""
    found: dict[str, Column] = {}
    for column in columns:
        match = pattern.fullmatch(plain_key(column.name))
        if match:
            found.setdefault(match[1], column)
    if not found.keys() >= set(axes):
        return []
    return [found[axis] for axis in axes]


def _unit_error(columns: Sequence[Column]) -> float:
    try:
        return unit_error(np.column_stack([column.numbers() for column in columns]))
    except InputError:  # reading the table as demonstrations will name the cell
        return np.inf


def _by_position(columns: Sequence[Column]) -> ClipColumns | None:
    """A position, a unit quaternion and angles, perhaps after the frame's number or time."""
    if len(columns) < 8:
        return None
    plain_error = _unit_error(columns[3:7])
    shifted_error = _unit_error(columns[4:8])
    if shifted_error <= UNIT_TOLERANCE:
        steps = np.diff(columns[0].numbers())
        counts_frames = (steps >= 1).all() and (steps == steps.round()).all()
        if counts_frames or ((steps > 0).all() and shifted_error < plain_error / 10):
            return ClipColumns(columns[1:4], columns[4:8], columns[8:], counter=columns[0])
    if plain_error <= UNIT_TOLERANCE:
        return ClipColumns(columns[:3], columns[3:7], columns[7:])
    return None


def _may_be_a_position(column: Column) -> bool:
    """Speeds and torques may have the joints' names too, and differ in their unit alone."""
    is_known = units.size_of(column.unit) is not None and column.unit not in ("", "-", "1")
    return not is_known or any(units.measures(column.unit, si) for si in ("m", "rad"))


def clip_columns(table: Table, mapping: JointMapping) -> ClipColumns | None:
    """The columns of the robot clip that a table may be: by their names, or else their order."""
    columns = list(filter(_may_be_a_position, state_columns(table)))
    position = _named(columns, POSITION, "xyz")
    rotation = _named(columns, QUATERNION, "xyzw") or _named(columns, EULER, EULER_AXES)
    if position and rotation and not mapping.legacy:
        root = {id(column) for column in (*position, *rotation)}
        joints = [column for column in columns if id(column) not in root]
        if not joints:
            return None
        return ClipColumns(position, rotation, joints, root_is_named=True)
    order = numbered_order([column.name for column in columns])
    if order is not None and len(order) == len(columns):
        columns = [columns[place] for place in order]
    return _by_position(columns)


def _frame_numbers(table: Table, found: ClipColumns) -> np.ndarray | None:
    """Counted in the usual step between two rows, if the table has rising whole numbers."""
    named = (column for column in table.columns if plain_key(column.name) in FRAME_HEADINGS)
    counter = found.counter or next(named, None)
    if counter is None or len(table) < 2:
        return None
    try:
        numbers = counter.numbers()
    except InputError:
        return None
    steps = np.diff(numbers)
    if not ((steps >= 1).all() and (steps == steps.round()).all()):
        return None
    return numbers / steps.min()


def _clock(table: Table, found: ClipColumns, mapping: JointMapping) -> Clock:
    if mapping.legacy:
        return given_clock(table.name, mapping)
    seconds = table.seconds()
    if seconds is not None:
        own = clock_of_times(seconds, table.name)
        if own is not None:
            return own
    given = given_clock(table.name, mapping)
    frames = _frame_numbers(table, found)
    if frames is None or np.diff(frames).max() == 1:
        return given
    return clock_of_times(frames / given.fps, table.name) or given


def _joint_values(column: Column) -> np.ndarray:
    """Radians, or metres for a joint that slides."""
    if units.measures(column.unit, "m"):
        return column.numbers_in("m")
    return column.numbers_in("rad")


def read_robot_table(table: Table, found: ClipColumns, mapping: JointMapping) -> RobotClip:
    """The clip in those columns, in metres and radians."""
    position = np.column_stack([column.numbers_in("m") for column in found.position])
    if found.has_quaternion:
        quats = np.column_stack([column.numbers() for column in found.rotation])
    else:
        angles = np.column_stack([column.numbers_in("rad") for column in found.rotation])
        quats = Rotation.from_euler("xyz", angles).as_quat()
    names = tuple(column.name for column in found.joints)
    if mapping.legacy or not any(names):
        names = ()
    joints = np.zeros((len(table), len(found.joints)))
    unreadable = {}
    for index, column in enumerate(found.joints):
        try:
            joints[:, index] = _joint_values(column)
        except InputError as error:
            if not names:
                raise
            unreadable[index] = str(error)
    parts = {"the root": np.hstack([position, quats[:, XYZW_TO_WXYZ]]), "the joints": joints}
    layout = Layout(names, quaternion_is_named=found.root_is_named, unreadable=unreadable)
    clip = robot_clip(table.name, "robot CSV", parts, _clock(table, found, mapping), layout)
    if found.counter is None:
        return clip
    note = "took its first column to count the frames."
    return dataclasses.replace(clip, notes=(*clip.notes, note))
