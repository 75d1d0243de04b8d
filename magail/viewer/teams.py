"""Watching several agents: a PettingZoo env as it draws itself, and a crowd from above."""

import colorsys
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from magail.base.errors import InputError, first_line
from magail.envs.teams.crowd import CLOSE
from magail.envs.teams.scene import DT, Scene, neighbours
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.evaluation.crowds import PlayedScene, play_scene
from magail.evaluation.teams import Acting, steps_of
from magail.viewer import video

TRAIL = 8  # steps
FINE = 2  # a crowd is drawn this many times as large, and shrunk
RADIUS, MARGIN = 0.2, 1.0  # metres


def record_teams(
    source: TeamSource, policy: Acting, path: Path, seed: int, seconds: float, width: int | None
) -> None:
    fps, size = video.frame_rate(path), video.frame_size(path, width)[0]
    count = max(round(seconds * fps), 1)
    if isinstance(source, CrowdSource):
        frames = _from_above(play_scene(source, policy), size, fps, seconds)
    else:
        frames = _as_drawn(source, policy, seed, size, fps)
    video.write_video(path, itertools.islice(frames, count))


def _as_drawn(
    source: TeamSource, policy: Acting, seed: int, width: int, fps: int
) -> Iterator[np.ndarray]:
    """Episode after episode, as they are often short."""
    with source.opened(render_mode="rgb_array") as env:
        repeats = max(round(fps / getattr(env, "metadata", {}).get("render_fps", 10)), 1)
        episodes = (steps_of(source, env, policy, one) for one in itertools.count(seed))
        for _ in itertools.chain.from_iterable(episodes):
            try:
                image = Image.fromarray(env.render())
            except (NotImplementedError, AttributeError, TypeError) as error:
                raise InputError(f"{source.name} cannot be drawn: {first_line(error)}.") from error
            height = round(width * image.height / image.width / 2) * 2
            yield from [np.asarray(image.convert("RGB").resize((width, height)))] * repeats


def view_teams(source: TeamSource, policy: Acting, seed: int) -> None:
    """In the env's own window, until Ctrl-C."""
    if isinstance(source, CrowdSource):
        raise InputError("A Crowd has no window. Use --video FILE instead.")
    with source.opened(render_mode="human") as env:
        for episode in itertools.count(seed):
            for _ in steps_of(source, env, policy, episode):
                pass


def _from_above(played: PlayedScene, width: int, fps: int, seconds: float) -> Iterator[np.ndarray]:
    """The policy beside the recording, over the scene's busiest stretch of that length."""
    scene, steps = played.scene, min(int(np.ceil(seconds / DT)), played.scene.steps - 1)
    first = int(np.convolve(np.bincount(scene.time), np.ones(steps + 1), "valid").argmax())
    shown = scene.places[(scene.time >= first) & (scene.time <= first + steps)]
    low = complex(shown.real.min() - MARGIN, shown.imag.max() + MARGIN)  # the top left corner
    side = width // 2 * FINE
    scale = side / (max(np.ptp(shown.real), np.ptp(shown.imag)) + 2 * MARGIN)
    panels = {"policy": played.places, "recording": scene.places}
    close = {
        k: neighbours(v, scene.time, slice(None), 1)[0][:, 0] < CLOSE for k, v in panels.items()
    }
    for frame in range(round(steps * DT * fps)):
        image = Image.new("RGB", (2 * side, side // (2 * FINE) * 2 * FINE), "white")
        for left, (title, places) in zip((0, side), panels.items(), strict=True):
            panel = Image.new("RGB", (side - FINE, side), "#f4f4f0")
            pen, pixels = ImageDraw.Draw(panel), (places - low).conj() * scale
            _draw_people(pen, scene, pixels, close[title], first + frame / fps / DT, RADIUS * scale)
            pen.text((8, 6), title, "black", font_size=max(side // 20, 8))
            image.paste(panel, (left, 0))
        yield np.asarray(image.reduce(FINE))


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
        person, ahead = scene.person[row], row + (scene.left[row] > 0)
        place = pixels[row] + time % 1 * (pixels[ahead] - pixels[row])
        colour = tuple(
            round(255 * x) for x in colorsys.hsv_to_rgb(0.1 + person * 0.618 % 0.8, 0.7, 0.7)
        )
        trail = [*pixels[max(row - TRAIL, scene.firsts[person]) : row + 1], place]
        pen.line([(point.real, point.imag) for point in trail], colour, FINE)
        box = (place.real - radius, place.imag - radius, place.real + radius, place.imag + radius)
        pen.ellipse(box, colour, "red" if close[row] else None, 2 * FINE)
