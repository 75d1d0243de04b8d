"""A clip's clock: what its file says, or else what the user gave. No rate is ever guessed."""

import dataclasses
import re
from dataclasses import dataclass

import numpy as np

from magail.base.errors import InputError

from ..demos.values import Arrays
from ..motion.clip import Clip
from ..motion.skeleton import Motion, check_size, frame_rate
from .mapping import JointMapping

# Keys as `plain_key` spells them, the surest first. These hold frames a second.
RATE_KEYS = (
    "mocapframerate",
    "fps",
    "framerate",
    "framespersecond",
    "motionfps",
    "frequency",
    "freq",
    "hz",
    "samplerate",
    "rate",
)
# These hold seconds a frame.
PERIOD_KEYS = ("frameduration", "frametime", "dt", "deltat", "timestep")
# CompositeMotion keeps seconds a frame under this name, and others frames a second.
EITHER_KEY = "samplingrate"
# These hold each frame's time, in so many seconds.
TIME_KEYS = {
    **dict.fromkeys(("time", "times", "t", "timestamp", "timestamps"), 1.0),
    **dict.fromkeys(("timems", "timestampms", "timestampsms"), 1e-3),
}

# All that models without a `clip_fps` in their records had read, and the rate that they assumed.
LEGACY_KEYS = ("mocapframerate", "fps", "frameduration", "samplingrate")
LEGACY_FPS = 30.0

UNEVEN = 0.4  # of a frame: a clock that strays farther from an even one was not merely rounded
USUAL_RATES = (
    "Unitree's LAFAN1 clips have 30, g1-moves 60, BeyondMimic's and mjlab's .npz 50, most of "
    "CMU's AMC files 120, and motion from a video has the video's."
)


@dataclass(frozen=True)
class Clock:
    """When a clip's frames are."""

    fps: float
    uneven_times: np.ndarray | None = None  # [frames], seconds from 0, if not 1 / `fps` apart
    notes: tuple[str, ...] = ()  # without the clip's name

    def times(self, frames: int) -> np.ndarray:
        """Each frame's seconds from the first."""
        if self.uneven_times is None:
            return np.arange(frames) / self.fps
        return self.uneven_times

    def notes_on(self, name: str) -> tuple[str, ...]:
        """The notes, each led by the clip's name."""
        return tuple(f"{name}: {note}" for note in self.notes)


def plain_key(key: object) -> str:
    """A name in lower case and without separators: `Frame_Rate` is `framerate`."""
    return re.sub(r"[\W_]+", "", str(key)).lower()


def given_clock(name: str, mapping: JointMapping, legacy_fps: float = LEGACY_FPS) -> Clock:
    """The clock of a file that has none of its own."""
    if mapping.fps:
        return Clock(mapping.fps)
    if mapping.legacy:
        note = f"plays at {legacy_fps:g} frames a second, as it did when this model was trained."
        return Clock(legacy_fps, notes=(note,))
    raise InputError(
        f"{name} does not state its frame rate, which decides how fast it plays. Pass the frames "
        f"a second as --clip-fps. {USUAL_RATES}"
    )


def with_rate_note(clip: Motion | Clip, mapping: JointMapping) -> Motion | Clip:
    """The clip, with a note if its own rate went before another that the user gave."""
    if not mapping.fps or np.isclose(clip.fps, mapping.fps, rtol=1e-3):
        return clip
    note = (
        f"plays at the {clip.fps:.4g} frames a second that it states. The {mapping.fps:g} of "
        "--clip-fps are for files that state none, and --playback-speed changes any clip's pace."
    )
    if isinstance(clip, Clip):
        return clip.noted(note)
    return dataclasses.replace(clip, notes=(*clip.notes, f"{clip.name}: {note}"))


def clock_of_times(seconds: np.ndarray, name: str) -> Clock | None:
    """The clock of frames at `seconds` [frames], or None if those only count the frames."""
    steps = np.diff(seconds)
    if not len(steps):
        return None
    if not (steps > 0).all():
        frame = int(np.argmin(steps > 0)) + 1
        raise InputError(
            f"{name}: its clock stands still or goes back at frame {frame} (counted from 0). Sort "
            "the frames by time, and keep one clip in a file."
        )
    if np.median(steps) >= 1:
        return None
    times = seconds - seconds[0]
    even_times = np.linspace(0, times[-1], len(times))
    stray = np.abs(times - even_times).max()
    if stray <= UNEVEN * even_times[1] and steps.max() < 1.9 * even_times[1]:
        return Clock(_tidied(times, stray))
    usual = np.median(steps)
    count = max(round(times[-1] / usual), 1)
    check_size(name, count, 1)
    fps = float(count / times[-1])
    note = f"its frames are up to {steps.max():.3g} s apart, so it was resampled to {fps:.4g} Hz."
    return Clock(fps, times, (note,))


def _tidied(times: np.ndarray, rounding: float) -> float:
    """The rate of evenly spaced times, as a whole number if their rounding allows that."""
    fps = float((len(times) - 1) / times[-1])
    whole = max(round(fps), 1)
    error = abs((len(times) - 1) / whole - times[-1])
    if error <= 2 * rounding + 1e-5:
        return float(whole)
    return fps


def _own_clock(content: Arrays, frames: int, name: str, mapping: JointMapping) -> Clock | None:
    keys = {plain_key(key): key for key in content}
    if mapping.legacy:
        keys = {plain: key for plain, key in keys.items() if plain in LEGACY_KEYS}
    for plain in (*RATE_KEYS, EITHER_KEY, *PERIOD_KEYS):
        if plain not in keys:
            continue
        value = content[keys[plain]]
        if value is None or (plain not in LEGACY_KEYS and np.size(value) != 1):
            continue
        if plain in RATE_KEYS:
            return Clock(frame_rate(value, name))
        number = frame_rate(value, name, f"a {keys[plain]}")
        if plain in PERIOD_KEYS or number < 1:
            return Clock(1 / number)
        return Clock(number)
    for plain, unit in TIME_KEYS.items():
        if plain in keys and np.shape(content[keys[plain]]) in ((frames,), (frames, 1)):
            seconds = np.asarray(content[keys[plain]], float).ravel() * unit
            return clock_of_times(seconds, name)
    return None


def clock_of(
    content: Arrays,
    frames: int,
    name: str,
    mapping: JointMapping,
    format_fps: float = 0.0,
) -> Clock:
    """The clock of a clip of named arrays.

    Args:
        frames: how many the clip has.
        format_fps: the rate that the format itself fixes, if any. The user's replaces it.
    """
    own = _own_clock(content, frames, name, mapping)
    if own is not None:
        return own
    if format_fps:
        return Clock(mapping.fps or format_fps)
    return given_clock(name, mapping)
