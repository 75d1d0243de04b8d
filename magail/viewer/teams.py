"""Watching several agents, as their PettingZoo env draws them."""

import itertools
from collections.abc import Iterator

import numpy as np
from PIL import Image

from magail.base.errors import InputError, first_line
from magail.envs.teams.source import TeamSource
from magail.evaluation.rollout.teams import LiveTeamEpisode
from magail.policy import TeamPolicy
from magail.viewer.video import Video

DEFAULT_FPS = 10  # of an env that does not say


def record_teams(source: TeamSource, policy: TeamPolicy, seed: int, video: Video) -> None:
    """Film episode after episode, as they are often short."""
    video.write(_frames(source, policy, seed, video))


def _frames(
    source: TeamSource, policy: TeamPolicy, seed: int, video: Video
) -> Iterator[np.ndarray]:
    width, _ = video.size
    with source.opened(render_mode="rgb_array") as env:
        own_fps = getattr(env, "metadata", {}).get("render_fps", DEFAULT_FPS)
        repeats = max(round(video.fps / own_fps), 1)
        for episode_seed in itertools.count(seed):
            for _ in LiveTeamEpisode(source, env, policy, episode_seed).states():
                try:
                    image = Image.fromarray(env.render())
                except (NotImplementedError, AttributeError, TypeError) as error:
                    cause = first_line(error)
                    raise InputError(f"{source.name} cannot be drawn: {cause}.") from error
                height = round(width * image.height / image.width / 2) * 2
                frame = np.asarray(image.convert("RGB").resize((width, height)))
                yield from itertools.repeat(frame, repeats)


def view_teams(source: TeamSource, policy: TeamPolicy, seed: int) -> None:
    """Play in the env's own window, until Ctrl-C."""
    with source.opened(render_mode="human") as env:
        for episode_seed in itertools.count(seed):
            LiveTeamEpisode(source, env, policy, episode_seed).play()
