"""From `--expert` to the demonstrations of each team of a multi-agent env."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from magail.base.errors import InputError, each_usable, suggest
from magail.buffers import Demonstrations, fit
from magail.buffers.demos.demonstrations import Track, join
from magail.buffers.formats.demos import IN_MEMORY
from magail.buffers.formats.detect import Entry, Source, expand, path_of
from magail.config.run import RunConfig
from magail.envs.teams.roster import Roster, stem
from magail.envs.teams.source import CrowdSource, TeamSource
from magail.experts.crowds import crowd_of, crowd_steps
from magail.experts.records import Record, as_recorded
from magail.experts.team_files import tracks_in
from magail.experts.trained import RATE_KEY

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv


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
    sources: list[Source],
    env: TeamSource,
    run: RunConfig,
    use_actions: bool = False,
    earlier: Sequence[Record] = (),
    actions_if_any: bool = False,
) -> tuple[TeamSource, TeamExpert]:
    """The env, as it was given, and its teams' data.

    The arguments are as for `load_expert`. With `actions_if_any`, the actions are kept if every
    track of every agent has usable ones.
    """
    if not sources:
        raise InputError(
            f"No demonstrations ship for {env.name}. Pass yours as --expert, or train on its "
            "reward with --algo ppo."
        )
    notes: list[str] = []
    legacy = any(RATE_KEY not in record for record in earlier)

    def read(entry: Entry) -> _Recording:
        return _read_recording(entry.source, env, run, use_actions, actions_if_any, legacy, notes)

    recordings, refusals = each_usable(expand(sources, notes), read, run.skip_bad)
    notes += [f"skipped a file: {refusal}" for refusal in refusals]
    recordings = _with_all_actions_or_none(recordings, notes)
    recordings, files = as_recorded(recordings, earlier)
    if not legacy:
        files = [record | {RATE_KEY: repr(run.clip_fps)} for record in files]
    episodes = [episode for _, recording in recordings for episode in recording.episodes]
    if run.expert_episodes > len(episodes):
        raise InputError(
            f"--expert-episodes is {run.expert_episodes}, but there are {len(episodes)}."
        )
    if run.expert_episodes:
        episodes = episodes[: run.expert_episodes]

    names = ", ".join(file["name"] for file in files)
    data = [_of_team(episodes, index, env, names) for index in range(len(env.roster))]
    joint = None
    if run.central_disc:
        joint = _of_all_agents(episodes, env.roster, names)
    return_mean = None
    if all(demos.returns for demos in data):
        return_mean = fmean(value for demos in data for value in demos.returns)
    teams = zip(env.roster, data, strict=True)
    return_by_team = {team.name: fmean(demos.returns) for team, demos in teams if demos.returns}
    return env, TeamExpert(data, files, tuple(notes), return_mean, joint, return_by_team)


def load_crowd(
    sources: list[Source],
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
    if not sources:
        raise InputError(f"No demonstrations ship for {env.name}. Pass yours as --expert.")
    notes: list[str] = []
    env, files = crowd_of(sources, env, run, earlier, earlier_fps, notes)
    steps = crowd_steps(env.required_scene(), use_actions)
    return env, TeamExpert([steps], files, tuple(notes), None)


def crowd_env(*files: Path | str, clip_fps: float = 0.0, **options: object) -> "ParallelEnv":
    """Make the Crowd env from recorded pedestrian tracks, as a PettingZoo `ParallelEnv`.

    Args:
        files: Tables with the columns frame, id, x and y.
        clip_fps: The frame rate of tables that state none.
        options: The Crowd env's keyword arguments, `replay` and `scale`.
    """
    env, _ = load_crowd(list(files), CrowdSource(options), RunConfig(clip_fps=clip_fps))
    return env.parallel()


class _TeamTrack(NamedTuple):
    team: int  # its index in the roster
    track: Track


Episode = list[_TeamTrack]


@dataclass(frozen=True)
class _Recording:
    """The episodes of one file."""

    episodes: list[Episode]

    def arrays(self) -> list[Tensor | None]:
        """The numbers by whose hash the file is known."""
        arrays: list[Tensor | None] = []
        for steps in self.steps():
            arrays += [steps.state, steps.next_state, steps.action, steps.terminated]
        return arrays

    def steps(self) -> list[Demonstrations]:
        """Those of each track."""
        return [track.steps for episode in self.episodes for _, track in episode]

    def without_actions(self) -> "_Recording":
        """The same tracks, of states alone."""

        def stripped(track: Track) -> Track:
            return dataclasses.replace(track, steps=dataclasses.replace(track.steps, action=None))

        episodes = []
        for episode in self.episodes:
            episodes.append([_TeamTrack(team, stripped(track)) for team, track in episode])
        return _Recording(episodes)


def _with_all_actions_or_none(
    recordings: list[tuple[Entry, _Recording]], notes: list[str]
) -> list[tuple[Entry, _Recording]]:
    """The recordings, without any actions unless every track has some."""
    tracks = [steps for _, recording in recordings for steps in recording.steps()]
    lacking = [steps.name for steps in tracks if steps.action is None]
    if len(lacking) in (0, len(tracks)):
        return recordings
    notes.append(f"ignored the actions of every agent, as {lacking[0]} has no usable ones.")
    return [(entry, recording.without_actions()) for entry, recording in recordings]


def _read_recording(
    source: Source,
    env: TeamSource,
    run: RunConfig,
    use_actions: bool,
    actions_if_any: bool,
    legacy: bool,
    notes: list[str],
) -> _Recording:
    """One file's tracks, each fitted to its team."""
    name = IN_MEMORY
    if path_of(source) is not None:
        name = str(source)
    tracks, own_notes = tracks_in(source, name, env, legacy)
    notes += own_notes
    action_units = run.expert_actions
    if action_units == "auto":  # a short track cannot show that its actions are scaled
        action_units = "env"

    episodes: dict[int, Episode] = {}
    repairs: dict[str, str] = {}  # one note of each kind, by its verb
    for track in tracks:
        index = _team_of(track, env, name)
        team = env.roster[index]
        spec = dataclasses.replace(team.spec, id=f"the team {team.name} of {env.name}")
        steps = fit(
            track.steps,
            spec,
            use_actions=use_actions,
            actions_if_any=actions_if_any,
            action_units=action_units,
        )
        for note in steps.notes:
            verb = note.rpartition(": ")[2].split()[0]
            repairs.setdefault(verb, note)
        fitted = _TeamTrack(index, dataclasses.replace(track, steps=steps))
        episodes.setdefault(track.episode, []).append(fitted)
    notes += repairs.values()
    return _Recording(list(episodes.values()))


def _team_of(track: Track, env: TeamSource, name: str) -> int:
    """The index of a track's team, by its agent's name and the width of its observations."""
    roster = env.roster
    agent = track.agent
    width = track.steps.width
    known = [one for team in roster for one in team.agents]
    # Unless the env lists all its agents, one with a new number is of a known kind.
    may_be_new = not env.has_joint_state() and stem(agent) in map(stem, known)
    if agent and agent not in known and not may_be_new:
        raise InputError(
            f"{name} has the agent {agent}, and {env.name} has not.{suggest(agent, known)} Its "
            f"agents are {', '.join(known[:12])}. Check --env and --env-kwargs."
        )
    teams: Sequence[int] = range(len(roster))
    if agent:
        teams = roster.candidates(agent)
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
    """The steps of one team's agents, each track as an episode. `names` are the files'."""
    parts = [track.steps for episode in episodes for team, track in episode if team == index]
    if not parts:
        team = env.roster[index]
        raise InputError(
            f"{names} has no steps of {', '.join(team.agents[:5])}, and so nothing for the team "
            f"{team.name} to imitate. Record every kind of agent."
        )
    return _joined(parts, names)


def _of_all_agents(episodes: list[Episode], roster: Roster, names: str) -> Demonstrations:
    """Joint steps, with the agents' states and actions side by side in the roster's order."""
    agents = [agent for team in roster for agent in team.agents]
    parts = []
    for number, episode in enumerate(episodes):
        by_agent = {track.agent: track.steps for _, track in episode}
        longest = max(map(len, by_agent.values()))
        for agent in agents:
            count = len(by_agent.get(agent, ()))
            if count != longest:
                raise InputError(
                    "--central-disc needs every agent, by name, at every step, but episode "
                    f"{number} of {names} has {count} of {longest} steps of {agent}. Leave it out, "
                    "and each team has its own discriminator."
                )
        parts.append(_side_by_side([by_agent[agent] for agent in agents]))
    return _joined(parts, names)


def _side_by_side(tracks: list[Demonstrations]) -> Demonstrations:
    """Tracks of equal length as one. Its rewards and its end are the first's."""
    actions = [track.action for track in tracks if track.action is not None]
    return dataclasses.replace(
        tracks[0],
        state=torch.cat([track.state for track in tracks], dim=1),
        next_state=torch.cat([track.next_state for track in tracks], dim=1),
        action=torch.cat(actions, dim=1) if actions else None,
    )


def _joined(parts: list[Demonstrations], name: str) -> Demonstrations:
    """Without the parts' notes, as those are given once for each file."""
    return dataclasses.replace(join(parts), name=name, notes=())
