"""A crowd from above: the policy's beside the recording."""

import colorsys
import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from magail.envs.teams.crowd import CLOSE
from magail.envs.teams.scene import DT, Scene
from magail.evaluation.metrics.crowd import nearest_distances
from magail.viewer.video import Video

TRAIL = 8  # steps
OVERSAMPLING = 2  # it is drawn this many times as large, and shrunk
RADIUS = 0.2  # of a person, in metres
MARGIN = 1.0  # around the scene, in metres
FLOOR = "#f4f4f0"


def record_crowd(scene: Scene, positions: np.ndarray, video: Video) -> None:
    """Film the scene's busiest stretch.

    Args:
        positions: [rows of the scene], as x + iy in metres, where the policy led everyone.
    """
    video.write(_frames(scene, positions, video))


def _frames(scene: Scene, played: np.ndarray, video: Video) -> Iterator[np.ndarray]:
    steps = min(math.ceil(video.seconds / DT), scene.steps - 1)
    first = int(np.convolve(np.bincount(scene.time), np.ones(steps + 1), "valid").argmax())
    shown = scene.positions[(scene.time >= first) & (scene.time <= first + steps)]
    top_left = complex(shown.real.min() - MARGIN, shown.imag.max() + MARGIN)
    side = video.size[0] // 2 * OVERSAMPLING
    even_height = side // (2 * OVERSAMPLING) * 2 * OVERSAMPLING
    scale = side / (max(np.ptp(shown.real), np.ptp(shown.imag)) + 2 * MARGIN)

    panels = []
    for title, positions in (("policy", played), ("recording", scene.positions)):
        pixels = (positions - top_left).conj() * scale
        close = nearest_distances(scene, positions, slice(None)) < CLOSE
        panels.append((title, pixels, close))
    for frame in range(round(steps * DT * video.fps)):
        time = first + frame / video.fps / DT
        image = Image.new("RGB", (2 * side, even_height), "white")
        for index, (title, pixels, close) in enumerate(panels):
            panel = Image.new("RGB", (side - OVERSAMPLING, side), FLOOR)
            pen = ImageDraw.Draw(panel)
            _draw_people(pen, scene, pixels, close, time, RADIUS * scale)
            pen.text((8, 6), title, "black", font_size=max(side // 20, 8))
            image.paste(panel, (index * side, 0))
        yield np.asarray(image.reduce(OVERSAMPLING))


def _draw_people(
    pen: ImageDraw.ImageDraw,
    scene: Scene,
    pixels: np.ndarray,
    close: np.ndarray,
    time: float,
    radius: float,
) -> None:
    """Each has the same colour in both panels, and a red ring while too close to another."""
    for row in scene.rows_at(np.array([int(time)]))[0]:
        person = scene.person[row]
        next_row = row + 1 if scene.left[row] else row
        centre = pixels[row] + time % 1 * (pixels[next_row] - pixels[row])
        colour = _colour_of(person)
        trail = [*pixels[max(row - TRAIL, scene.firsts[person]) : row + 1], centre]
        pen.line([(point.real, point.imag) for point in trail], colour, OVERSAMPLING)
        box = (
            centre.real - radius,
            centre.imag - radius,
            centre.real + radius,
            centre.imag + radius,
        )
        pen.ellipse(box, colour, "red" if close[row] else None, 2 * OVERSAMPLING)


def _colour_of(person: int) -> tuple[int, ...]:
    hue = 0.1 + person * 0.618 % 0.8  # far from the last person's, and never red
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.7, 0.7))
