"""From tables of people's tracks to a crowd's scene, and to that scene's steps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from magail.base import storage
from magail.base.errors import InputError, each_usable
from magail.base.spans import refuse_span
from magail.buffers import Demonstrations
from magail.buffers.formats.detect import Entry, Source, expand, path_of
from magail.buffers.formats.tracks import read_scene
from magail.config.run import RunConfig
from magail.envs.teams.scene import Scene, recorded
from magail.envs.teams.source import CrowdSource
from magail.experts.records import Record, as_recorded


def crowd_of(
    sources: list[Source],
    env: CrowdSource,
    run: RunConfig,
    earlier: Sequence[Record],
    earlier_fps: float,
    notes: list[str],
) -> tuple[CrowdSource, list[Record]]:
    """The crowd that is made of those tracks, and the records of their files.

    The arguments are those of `load_crowd`. `notes` gains what the user should know.
    """
    if run.expert_episodes:
        raise InputError("--expert-episodes does not count scenes. List those that you want.")
    if any(path_of(source) is None for source in sources):
        raise InputError("A Crowd's tracks must be files of frame, id, x and y. Pass their paths.")
    entries = expand(sources, notes)
    paths = [Path(entry.source) for entry in entries]
    earlier_hashes = sorted(record["sha256"] for record in earlier)
    hashes = {path: storage.sha256(path) for path in paths if earlier and path.is_file()}
    if env.scene is not None and sorted(hashes.get(path, "") for path in paths) == earlier_hashes:
        return env.with_scenes([env.scene]), list(earlier)

    def read(entry: Entry) -> Scene:
        path = Path(entry.source)
        refuse_span(path, "a crowd's tracks. Leave the span out")
        fps = run.clip_fps
        if not fps and hashes.get(path) in earlier_hashes:
            fps = earlier_fps
        scene, own_notes = read_scene(path, fps, env.scale)
        notes.extend(own_notes)
        return scene

    scenes, refusals = each_usable(entries, read, run.skip_bad)
    notes.extend(f"skipped a file: {refusal}" for refusal in refusals)
    scenes, files = as_recorded(scenes, earlier)
    return env.with_scenes([scene for _, scene in scenes]), files


def crowd_steps(scene: Scene, use_actions: bool) -> Demonstrations:
    """Each person's track as an episode, in the terms of the Crowd env."""
    obs, actions, _ = recorded(scene)
    rows = np.flatnonzero(scene.left > 0)
    return Demonstrations(
        state=torch.from_numpy(obs[rows]),
        next_state=torch.from_numpy(obs[rows + 1]),
        terminated=torch.from_numpy(scene.left[rows] == 1),
        episode=torch.from_numpy(scene.person[rows]),
        time=torch.from_numpy(rows - scene.firsts[scene.person[rows]]),
        lengths=tuple((scene.lengths - 1).tolist()),
        action=torch.from_numpy(actions[rows]) if use_actions else None,
        name=scene.name,
    )
