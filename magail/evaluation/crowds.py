"""Playing a whole scene with a crowd's policy, and comparing that with the recording."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from magail.algo.threads import torch_threads
from magail.envs.teams.crowd import CLOSE, Crowd, collision_penalty
from magail.envs.teams.scene import Scene, neighbours
from magail.envs.teams.source import CrowdSource
from magail.evaluation.teams import Acting
from magail.policy import TeamPolicy

ARRIVED = 0.75  # metres from the goal
# What selection adds to the displacement error, in metres, for each of these rates.
CLOSE_COST, MISSED_COST = 50.0, 5.0


@dataclass(frozen=True)
class PlayedScene:
    scene: Scene
    places: np.ndarray  # for each of its rows
    controlled: np.ndarray  # whether that row's person was
    seen: torch.Tensor  # what the policy saw


def play_scene(source: CrowdSource, policy: Acting) -> PlayedScene:
    scene = source.the_scene()
    crowd, places = Crowd(scene, scene.most_at_once, source.replay, copies=1), scene.places.copy()
    seen = []
    with torch_threads(1), torch.no_grad():
        for _ in range(scene.steps - 1):
            slots, actions = np.flatnonzero(crowd.row >= 0), np.zeros((len(crowd.row), 2), "f")
            seen.append(obs := crowd.observe()[0].numpy()[slots])
            if len(slots) and isinstance(policy, TeamPolicy):
                actions[slots] = policy.members[0].act(obs)
            elif len(slots):
                names = [f"person_{scene.people[i]}" for i in scene.person[crowd.row[slots]]]
                answer = policy(dict(zip(names, obs, strict=True)))
                actions[slots] = [answer[name] for name in names]
            crowd.step([torch.from_numpy(actions)])
            rows, reached = crowd.moved
            places[rows] = reached
    controlled = np.isin(scene.people, crowd.controlled())[scene.person]
    return PlayedScene(scene, places, controlled, torch.from_numpy(np.concatenate(seen)))


def crowd_summary(played: PlayedScene) -> dict[str, Any]:
    """Over the rows of the people who were controlled. docs/teams.md defines these."""
    scene, own = played.scene, played.controlled
    ours, theirs = (
        neighbours(p, scene.time, own, 1)[0][:, 0] for p in (played.places, scene.places)
    )
    errors, last = np.abs(played.places - scene.places)[own], scene.left[own] == 0
    people, moved = int(last.sum()), (np.arange(len(own)) != scene.firsts[scene.person])[own]
    return {
        "scene": scene.name,
        "agents": people,
        "return_mean": float(collision_penalty(ours)[moved].sum()) / people,
        "length_mean": float(moved.sum()) / people,
        "close_rate": float(np.mean(ours < CLOSE)),
        "recorded_close_rate": float(np.mean(theirs < CLOSE)),
        "arrival_rate": float(np.mean(errors[last] < ARRIVED)),
        "displacement_error": float(errors.mean()),
    }


def crowd_distance(scores: dict[str, Any]) -> float:
    """How unlike the recording it is, for choosing a model."""
    closer = max(scores["close_rate"] - scores["recorded_close_rate"], 0)
    missed = 1 - scores["arrival_rate"]
    return scores["displacement_error"] + CLOSE_COST * closer + MISSED_COST * missed
