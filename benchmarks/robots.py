"""Trains the G1 and the Go2, and prints a table row for each run. Runs are kept under --out.

With --player, a tracking policy is also exported and scored by that script, which is run as
`PLAYER policy.onnx robot.xml [--stand] [--same-frame] [--push M/S --delay SECONDS]` and prints
`success` and `error_m` as JSON. It also plays the kick on three models of the G1.
`speed` needs a quiet machine.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import magail
from magail.envs.body.file import read_body
from magail.envs.body.robot import Robot
from magail.envs.features.dynamics import foot_heights
from magail.evaluation.rollout.batched import play_body
from magail.policy import Model
from magail.tools.downloads import catalogue

from .common import data_folder, hardware, print_table

G1, GO2 = "robots/g1/g1_primitives.xml", "robots/go2/go2_primitives.xml"
URDF = "robots/g1/with_meshes/g1_29dof_rev_1_0.urdf"
WALK, KICK = "robots/g1/clips/g1_walk.pkl", "robots/g1/clips/g1_spinkick.pkl"
KARATE = "robots/g1/clips/M_ShortMove14.npz"
FENCE = {"expert": ["robots/g1/clips/B_Fence1.csv"], "clip_fps": 50}
CASES: dict[str, dict[str, Any]] = {
    "kick": {"expert": [KICK]},
    "kick-urdf": {"expert": [KICK]},
    "walk": {"expert": [WALK], "steps": "2M"},
    "karate": {"expert": [KARATE]},
    "fence": FENCE | {"steps": "10M"},
    "fence-init": FENCE | {"init": "weights/g1_tracker.pth", "steps": "2M"},
    "cartwheel": {"expert": ["robots/g1/clips/g1_cartwheel.pkl"], "steps": "7M"},
    "add": {"expert": [KICK], "algo": "add", "steps": "4M"},
    "three": {"expert": [WALK, KICK, KARATE], "steps": "15M"},
    "human": {"expert": ["motion/accad/Male1_B3_Walk.bvh"], "steps": "2M"},
    "go2": {"expert": ["robots/go2/clips/go2_trot.pkl"], "algo": "amp", "body": GO2},
    "a1": {"expert": ["robots/a1/clips/trot0.txt"], "algo": "amp", "body": "robots/a1/a1.urdf"},
}
SHOWN = ("success_rate", "link_error", "speed_mean", "clip_speed", "speed_error", "turn_error")
ON_FLOOR = 0.003  # metres
DISTURBED = ["--push", "0.4", "--delay", "0.01"]
STAND = ["--stand", "--episodes", "1"]  # which has no noise, so that all episodes are the same
TRIALS = [[], STAND, [*STAND, "--same-frame"], DISTURBED]


def options_of(case: str) -> dict[str, Any]:
    options, data = {"env": "Robot", "algo": "track", "body": G1} | CASES[case], data_folder()
    return options | {
        "body": data / options["body"],
        "expert": [data / f for f in options["expert"]],
    }


def urdf_config(folder: Path) -> Path:
    """Write the body config of `magail data g1`, which names Unitree's URDF."""
    config = catalogue()["g1"]["configs"]["g1.yaml"] | {"urdf": str(data_folder() / URDF)}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "g1.yaml").write_text(json.dumps(config))
    return folder / "g1.yaml"


def score(player: Path, policy: Path, body: Path, flags: list[str]) -> str:
    scores = json.loads(subprocess.check_output([sys.executable, player, policy, body, *flags]))
    return f"{scores['success']:.2f}, {scores['error_m']:.4f} m"


def played(player: Path, policy: Path, body: Path) -> str:
    scores = [score(player, policy, body, flags) for flags in ([], STAND, DISTURBED)]
    return "{}; from a stand {}; disturbed {}".format(*scores)


def on_three_bodies(player: Path, model: Path, policy: Path) -> None:
    """A G1's policy on mjlab's model, on Unitree's URDF, and with a `ctrlrange`."""
    data = data_folder()
    folder = policy.parent
    magail.export(model, folder / "urdf.xml", body=urdf_config(folder))
    limited = (data / G1).read_text().replace("<position ", '<position inheritrange="1" ')
    (folder / "ctrlrange.xml").write_text(limited)
    bodies = [data / G1, folder / "urdf.xml", folder / "ctrlrange.xml"]
    rows = [[body.name, *(score(player, policy, body, one) for one in TRIALS)] for body in bodies]
    print_table(["Body", *map(" ".join, TRIALS)], rows)


def gait(model: Path, speed: float) -> str:
    """How high the lowest step goes, and the times from a landing to the nearest of other feet."""
    stored = Model(model)
    source = stored.source(None, {"commands": [[speed, speed], [0, 0], [0, 0]]})
    robot = source.robot
    diagonal = []
    beside = []
    lifts = []
    for one in play_body(source, stored.policy.actor, episodes=8, seed=0, threads=1):
        heights = foot_heights(robot, one.qpos[1:].numpy())
        forward = one.signals["command"][:, 0].numpy()
        moving = (forward > 0) & (np.arange(len(heights)) * robot.dt > 1)
        lifts.append(heights[moving])
        down = heights.T < ON_FLOOR
        landings = [np.flatnonzero(foot & ~np.roll(foot, 1) & moving) for foot in down]
        for foot, own in enumerate(landings):  # FL, FR, RL, RR
            for lags, other in ((diagonal, landings[3 - foot]), (beside, landings[foot ^ 1])):
                lags += [abs(other - step).min(initial=len(heights)) * robot.dt for step in own]
    lift = np.quantile(np.concatenate(lifts), 0.95, axis=0).min()
    lags = f"diagonal {np.mean(diagonal):.3f} s, beside {np.mean(beside):.3f} s"
    return f"at {speed} m/s, lift {lift:.3f} m, {lags}"


def rows_of(case: str, seed: int, args: argparse.Namespace) -> list[list[object]]:
    options = options_of(case) | ({"steps": args.steps} if args.steps else {})
    folder = args.out / f"{case}-{seed}"
    if case == "kick-urdf":
        options["body"] = urdf_config(args.out)
    rows = []
    run = magail.train(**options, seed=seed, out=folder, resume=True, threads=args.threads)
    tracks = options["algo"] != "amp"
    for clip in [file.name for file in options["expert"]] if tracks else [None]:
        own, more = magail.evaluate(run.model, clip=clip, threads=args.threads), ""
        if args.player and tracks:
            magail.export(run.model, policy := folder / "policy.onnx", clip=clip)
            if case.startswith("kick"):
                on_three_bodies(args.player, run.model, policy)
            else:
                more = played(args.player, policy, options["body"])
        elif not tracks:
            more = "; ".join(gait(run.model, speed) for speed in (0.25, 0.5, 1.0, 1.5))
        scores = ", ".join(f"{key} {own[key]:.3f}" for key in SHOWN if key in own)
        steps = f"{own['steps'] / 1e6:.1f}M of {run.steps / 1e6:.1f}M"
        rows.append([case, clip or "", seed, steps, scores, more])
    return rows


def plain_rate(body: Path, episodes: int = 200) -> float:
    """Control steps a second of the unchanged model, as it stands with noise on its targets."""
    robot, random = Robot(read_body(body)), np.random.default_rng(0)
    model = mujoco.MjModel.from_xml_path(str(body))
    data, substeps = mujoco.MjData(model), round(robot.dt / model.opt.timestep)
    targets = robot.default + random.normal(0, 0.1, (episodes, 30, model.nu))
    started = time.perf_counter()
    for episode in targets:
        mujoco.mj_resetData(model, data)
        data.qpos[:] = robot.stance
        for data.ctrl[:] in episode:
            mujoco.mj_step(model, data, substeps)
    return targets[..., 0].size / (time.perf_counter() - started)


def speed(steps: str) -> None:
    options = options_of("kick")
    before = plain_rate(options["body"])
    with tempfile.TemporaryDirectory() as folder:
        run = magail.train(**options, steps=steps, out=folder, quiet=True)
    plain, ours = (before + plain_rate(options["body"])) / 2, run.steps / run.metrics["seconds"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    row = [f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:.2f}", f"{peak:.0f}"]
    print_table(["Training, steps/s", "Plain MuJoCo on one core", "Ratio", "Peak MB"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="+", choices=[*CASES, "speed"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--steps", help="By default each case's own.")
    parser.add_argument("--player", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/robots"))
    parser.add_argument("--threads", type=int, default=0)
    args = parser.parse_args()
    print(hardware())
    if "speed" in args.cases:
        speed(args.steps or "1M")
    cases = [case for case in args.cases if case in CASES]
    if rows := [row for case in cases for seed in args.seeds for row in rows_of(case, seed, args)]:
        print_table(["Case", "Clip", "Seed", "Selected at", "eval", "Player, or gait"], rows)


if __name__ == "__main__":
    main()
