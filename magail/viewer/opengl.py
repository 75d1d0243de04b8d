"""Choosing an OpenGL back end. MuJoCo fixes one on import, so it is not imported here."""

import ctypes.util
import os
import sys
from pathlib import Path

from magail.base.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".gif")


def _has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def prepare_video(path: Path) -> None:
    """Check a video's name, and let MuJoCo render without a screen. Call before importing it."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise InputError(f"--video {path} must end in {' or '.join(VIDEO_SUFFIXES)}.")
    if "MUJOCO_GL" in os.environ or _has_screen():
        return
    if not ctypes.util.find_library("EGL"):
        raise InputError(
            "--video needs EGL to render without a screen. On Debian or Ubuntu, run: "
            "apt install libegl1 libgl1-mesa-dri"
        )
    os.environ["MUJOCO_GL"] = "egl"


def require_window() -> None:
    """Refuse `--view` on a machine without a screen."""
    if not _has_screen():
        raise InputError("--view needs a screen, and DISPLAY is not set. Use --video FILE instead.")
