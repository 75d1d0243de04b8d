"""From `--expert` to each team's demonstrations, and to a crowd's scenes."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from magail.base import storage
from magail.base.errors import InputError, each_usable, suggest
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import Track, join
from magail.buffers.formats.detect import Entry, expand
from magail.buffers.formats.tracks import read_scene
from magail.config.run import RunConfig
from magail.envs.teams.roster import Roster, stem
from magail.envs.teams.scene import Scene, recorded
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.experts.records import Record, as_recorded
from magail.experts.team_files import tracks_in


@dataclass(frozen=True)
class TeamExpert:
    """The demonstrations of several agents, fitted to their teams."""

    data: list[Demonstrations]  # of each team
    files: list[Record]
    notes: tuple[str, ...]
    return_mean: float | None  # of an agent
    joint: Demonstrations | None = None  # of all agents as one, if that was asked for
    return_by_team: dict[str, float] = dataclasses.field(default_factory=dict)  # of an agent


def load_teams(
    sources: list[Any],
    env: TeamSource,
    run: RunConfig,
    use_actions: bool = False,
    earlier: Sequence[Record] = (),
) -> tuple[TeamSource, TeamExpert]:
    """The data, and the env. A crowd's is made of it."""
    if not sources:
        advice = "" if isinstance(env, CrowdSource) else ", or train on its reward with --algo ppo"
        raise InputError(f"No demonstrations ship for {env.name}. Pass yours as --expert{advice}.")
    if isinstance(env, CrowdSource):
        return load_crowd(sources, env, run, use_actions, earlier)
    notes: list[str] = []
    kept, refusals = each_usable(
        expand(sources, notes),
        lambda one: _recording(one.source, env, run, use_actions, notes),
        run.skip_bad,
    )
    notes += [f"skipped a file: {refusal}" for refusal in refusals]
    kept, files = as_recorded(kept, earlier)
    episodes = [episode for _, found in kept for episode in found.episodes]
    if run.expert_episodes > len(episodes):
        raise InputError(
            f"--expert-episodes is {run.expert_episodes}, but there are {len(episodes)}."
        )
    episodes, names = episodes[: run.expert_episodes or None], ", ".join(f["name"] for f in files)
    data = [_of_team(episodes, index, env, names) for index in range(len(env.roster))]
    returns = [value for demos in data for value in demos.returns]
    mean = fmean(returns) if all(demos.returns for demos in data) else None
    joint = _joint(episodes, env.roster, names) if run.central_disc else None
    teams = zip(env.roster, data, strict=True)
    by_team = {team.name: fmean(demos.returns) for team, demos in teams if demos.returns}
    return env, TeamExpert(data, files, tuple(notes), mean, joint, by_team)


def load_crowd(
    sources: list[Any],
    env: CrowdSource,
    run: RunConfig,
    use_actions: bool = False,
    earlier: Sequence[Record] = (),
    earlier_fps: float = 0.0,
) -> tuple[CrowdSource, TeamExpert]:
    """The crowd that is made of those tracks, and its steps.

    Args:
        earlier: The files that the scene which `env` holds was made of. Given just those again, it
            keeps that scene, so a run goes on as it began however its files would be read now.
        earlier_fps: The frames a second of those files, where `run` has no `clip_fps`.
    """
    if run.expert_episodes:
        raise InputError("--expert-episodes does not count scenes. List those that you want.")
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        raise InputError("A Crowd's tracks must be files of frame, id, x and y. Pass their paths.")
    notes: list[str] = []
    entries = expand(sources, notes)
    known = sorted(record["sha256"] for record in earlier)
    paths = [Path(entry.source) for entry in entries]
    hashes = {path: storage.sha256(path) for path in paths if known and path.is_file()}

    def read(entry: Entry) -> Scene:
        path = Path(entry.source)
        fps = run.clip_fps
        if not fps and hashes.get(path) in known:
            fps = earlier_fps
        scene, own = read_scene(path, fps, env.scale)
        notes.extend(own)
        return scene

    if env.scene is not None and sorted(hashes.get(path, "") for path in paths) == known:
        files = list(earlier)
        env = env.with_scenes([env.scene])
    else:
        kept, refusals = each_usable(entries, read, run.skip_bad)
        notes += [f"skipped a file: {refusal}" for refusal in refusals]
        kept, files = as_recorded(kept, earlier)
        env = env.with_scenes([scene for _, scene in kept])
    return env, TeamExpert([crowd_steps(env.the_scene(), use_actions)], files, tuple(notes), None)


def crowd_env(*files: Path | str, clip_fps: float = 0.0, **options: Any) -> Any:
    """Tables of frame, id, x and y as a PettingZoo `ParallelEnv`. Takes `replay` and `scale`."""
    run = RunConfig(clip_fps=clip_fps)
    return load_teams(list(files), CrowdSource(options), run)[0].parallel()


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


Episode = list[tuple[int, Track]]  # with each track's team


@dataclass(frozen=True)
class _Recording:
    episodes: list[Episode]

    def arrays(self) -> list[Any]:
        steps = [track.steps for episode in self.episodes for _, track in episode]
        return [array for s in steps for array in (s.state, s.next_state, s.action, s.terminated)]


def _recording(
    source: Any, env: TeamSource, run: RunConfig, use_actions: bool, notes: list[str]
) -> _Recording:
    """One file's tracks, each fitted to its team."""
    name = str(source) if isinstance(source, str | os.PathLike) else "the expert's arrays"
    tracks, own = tracks_in(source, name, env)
    notes += own
    roster = env.roster
    found: dict[int, Episode] = {}
    mended: dict[str, str] = {}  # one note of each kind
    for track in tracks:
        team = _team_of(track, env, name)
        spec = dataclasses.replace(
            roster[team].spec, id=f"the team {roster[team].name} of {env.name}"
        )
        steps = fit(track.steps, spec, use_actions=use_actions, action_units=_units(run))
        for note in steps.notes:
            mended.setdefault(note.rpartition(": ")[2].split()[0], note)
        found.setdefault(track.episode, []).append((team, dataclasses.replace(track, steps=steps)))
    notes += mended.values()
    return _Recording(list(found.values()))


def _units(run: RunConfig) -> str:
    """A short track cannot show that its actions are scaled, so that must be said."""
    return "env" if run.expert_actions == "auto" else run.expert_actions


def _team_of(track: Track, env: TeamSource, name: str) -> int:
    roster, agent, width = env.roster, track.agent, track.steps.width
    known = [one for team in roster for one in team.agents]
    listed = env.has_joint_state()
    if agent and agent not in known and (listed or stem(agent) not in map(stem, known)):
        raise InputError(
            f"{name} has the agent {agent}, and {env.name} has not.{suggest(agent, known)} Its "
            f"agents are {', '.join(known[:12])}. Check --env and --env-kwargs."
        )
    teams = roster.candidates(agent) if agent else range(len(roster))
    fitting = [team for team in teams if roster[team].spec.state_dim == width or track.steps.layout]
    if not fitting:
        widths = " or ".join(f"{roster[t].spec.state_dim} for {roster[t].name}" for t in teams)
        raise InputError(
            f"{track.steps.name} has {width} values an observation, but {env.name} has {widths}. "
            "Check --env and --env-kwargs."
        )
    if len(fitting) > 1:
        raise InputError(
            f"{track.steps.name} could be of the team {roster[fitting[0]].name} or "
            f"{roster[fitting[1]].name}. Save each episode as a dict by agent."
        )
    return fitting[0]


def _of_team(episodes: list[Episode], index: int, env: TeamSource, names: str) -> Demonstrations:
    parts = [track.steps for episode in episodes for team, track in episode if team == index]
    if not parts:
        team = env.roster[index]
        raise InputError(
            f"{names} has no steps of {', '.join(team.agents[:5])}, and so nothing for the team "
            f"{team.name} to imitate. Record every kind of agent."
        )
    return dataclasses.replace(join([dataclasses.replace(p, notes=()) for p in parts]), name=names)


def _joint(episodes: list[Episode], roster: Roster, names: str) -> Demonstrations:
    agents, parts = [agent for team in roster for agent in team.agents], []
    for number, episode in enumerate(episodes):
        steps = {track.agent: track.steps for _, track in episode}
        longest = max(map(len, steps.values()))
        for agent in (one for one in agents if len(steps.get(one, ())) != longest):
            raise InputError(
                f"--central-disc needs every agent, by name, at every step, but episode {number} "
                f"of {names} has {len(steps.get(agent, ()))} of {longest} steps of {agent}. Leave "
                "it out, and each team has its own discriminator."
            )
        first = steps[agents[0]]
        keys = ("state", "next_state", *["action"] * (first.action is not None))
        joined: Any = {k: torch.cat([getattr(steps[a], k) for a in agents], dim=1) for k in keys}
        parts.append(dataclasses.replace(first, notes=(), **joined))
    return dataclasses.replace(join(parts), name=names)
