"""Records a scripted expert in PointMaze's U, and trains on it with and without --absorbing."""

import numpy as np

import magail

MAZE = {"env": "gymnasium_robotics:PointMaze_UMaze-v3", "env_kwargs": {"continuing_task": False}}
CELLS = np.array([(-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)])  # along the U


def expert(obs: dict[str, np.ndarray]) -> np.ndarray:
    place, velocity, goal = obs["achieved_goal"], obs["observation"][2:], obs["desired_goal"]
    here, there = (np.abs(CELLS - point).sum(axis=1).argmin() for point in (place, goal))
    towards = goal if here == there else CELLS[here + np.sign(there - here)]
    return np.clip(10 * (towards - place) - 2 * velocity, -1, 1)


if __name__ == "__main__":
    print("expert", magail.evaluate(expert, episodes=100, **MAZE)["success_rate"])
    magail.collect(expert, episodes=100, seed=1000, **MAZE).save("maze.pth")
    for absorbing in (False, True):
        options = {"absorbing": absorbing, "steps": "150k", "select": "last", "quiet": True}
        run = magail.train(expert="maze.pth", algo="gail", **options, **MAZE)
        scores = magail.evaluate(run.model, episodes=100, **MAZE)
        print("absorbing", absorbing, scores["success_rate"], scores["length_mean"])
