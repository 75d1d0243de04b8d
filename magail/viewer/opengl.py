"""Choosing an OpenGL back end. MuJoCo picks one on import, so it is imported late here."""

import ctypes.util
import importlib
import os
import sys
from pathlib import Path

from magail.base.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".gif")
NEED_NO_SCREEN = ("egl", "osmesa")
TURNED_OFF = ("disable", "disabled", "off", "false", "0")  # the values of MUJOCO_GL that say so


def _has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def prepare_video(path: Path) -> None:
    """Check a video's name and that it could be rendered, before any slow work."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise InputError(f"--video {path} must end in {' or '.join(VIDEO_SUFFIXES)}.")
    _choose_back_end()


def _choose_back_end() -> None:
    """EGL, where there is no screen and the user has chosen none."""
    if os.environ.get("MUJOCO_GL") or _has_screen():
        return
    if not ctypes.util.find_library("EGL"):
        raise InputError(
            "--video needs EGL to render without a screen. On Debian or Ubuntu, run: "
            "apt install libegl1 libgl1-mesa-dri"
        )
    os.environ["MUJOCO_GL"] = "egl"


def prepare_renderer() -> None:
    """Give `mujoco.Renderer` a back end that works here, however long ago MuJoCo was imported.

    With one that does not, MuJoCo aborts the process.
    """
    _choose_back_end()
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    if chosen in TURNED_OFF or not (_has_screen() or chosen in NEED_NO_SCREEN):
        raise InputError(f"MUJOCO_GL is {chosen}, which cannot draw a video")
    # This module reads MUJOCO_GL as it loads, and each new renderer takes its `GLContext`.
    importlib.reload(importlib.import_module("mujoco.rendering.classic.gl_context"))


def require_window() -> None:
    """Refuse `--view` on a machine without a screen."""
    if not _has_screen():
        raise InputError("--view needs a screen, and DISPLAY is not set. Use --video FILE instead.")
