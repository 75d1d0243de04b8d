"""A crowd's played scene, compared with its recording. docs/crowds.md defines the figures."""

from collections.abc import Mapping

import numpy as np

from magail.envs.teams.crowd import CLOSE, collision_penalty
from magail.envs.teams.scene import Scene, neighbours
from magail.evaluation.metrics.returns import Scores
from magail.evaluation.trajectory import Episode

ARRIVED = 0.75  # metres from the goal
# What selection adds to the displacement error, in metres, for each of these rates.
CLOSE_COST = 50.0
MISSED_COST = 5.0


def played_positions(scene: Scene, episode: Episode) -> np.ndarray:
    """Where everyone was, for each row of the scene. Those who replayed were where it has them."""
    positions = scene.positions.copy()
    for name, first in zip(scene.people, scene.firsts, strict=True):
        if name in episode:
            reached = episode[name].signals["position"].numpy()
            positions[first + 1 : first + 1 + len(reached)] = reached
    return positions


def nearest_distances(scene: Scene, positions: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """For those `rows` of the scene, the metres to the nearest other person."""
    return np.asarray(neighbours(positions, scene.time, rows, 1)[0][:, 0])


def crowd_summary(scene: Scene, episode: Episode) -> Scores:
    """The scores over the rows of the people who were controlled."""
    controlled = np.isin(scene.people, list(episode))[scene.person]
    positions = played_positions(scene, episode)
    nearest = nearest_distances(scene, positions, controlled)
    recorded_nearest = nearest_distances(scene, scene.positions, controlled)
    errors = np.abs(positions - scene.positions)[controlled]
    is_last = scene.left[controlled] == 0
    has_moved = (np.arange(len(positions)) != scene.firsts[scene.person])[controlled]
    people = int(is_last.sum())
    return {
        "scene": scene.name,
        "agents": people,
        "return_mean": float(collision_penalty(nearest)[has_moved].sum()) / people,
        "length_mean": float(has_moved.sum()) / people,
        "close_rate": float(np.mean(nearest < CLOSE)),
        "recorded_close_rate": float(np.mean(recorded_nearest < CLOSE)),
        "arrival_rate": float(np.mean(errors[is_last] < ARRIVED)),
        "displacement_error": float(errors.mean()),
    }


def crowd_distance(scores: Mapping[str, float]) -> float:
    """How unlike the recording a `crowd_summary` is, in metres, for choosing a model."""
    closer = max(scores["close_rate"] - scores["recorded_close_rate"], 0)
    missed = 1 - scores["arrival_rate"]
    return scores["displacement_error"] + CLOSE_COST * closer + MISSED_COST * missed
