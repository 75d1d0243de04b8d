"""Trains six other makers' robots with no config. Runs are kept under --out.

A biped tracks ACCAD's walk, and a quadruped the Go2's trot. With --player, the exported policy is
also scored by that script, which is run as `PLAYER policy.onnx robot.xml --stand --episodes N` and
prints `success` as JSON. --retarget-only trains nothing, and reports on the retargeted clips.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import magail
from magail.tools.retarget import retarget_files

from .common import data_folder, hardware, print_table

WALK = "motion/accad/Male1_B3_Walk.bvh"
TROT = "robots/go2/clips/go2_trot.pkl"
ROBOTS = {
    "t1.urdf": WALK,
    "t1_legs_only.urdf": WALK,
    "op3.xml": WALK,
    "berkeley_lite.xml": WALK,
    "go1.xml": TROT,
    "anymal_c.xml": TROT,
}
LEAST_SUCCESS = 0.9
SPEED_MARGIN = 0.15  # of the reference's


def files_of(robot: str) -> tuple[Path, Path]:
    """Its body and its clip."""
    return data_folder() / "robots/others" / robot, data_folder() / ROBOTS[robot]


def retargeted(robot: str, out: Path) -> list[object]:
    body, clip = files_of(robot)
    (report,) = retarget_files([clip], out / f"{body.stem}.npz", str(body))
    metres = [f"{report[key]:.3f}" for key in ("error_m", "foot_sliding")]
    angles = [report.get(f"{key}_degrees") for key in ("trunk", "limb", "pelvis", "twist")]
    return [robot, *metres, *("" if angle is None else f"{angle:.0f}" for angle in angles)]


def trained(robot: str, seed: int, args: argparse.Namespace) -> list[object]:
    body, clip = files_of(robot)
    folder = args.out / f"{body.stem}-{seed}"
    run = magail.train(
        "Robot",
        algo="track",
        body=body,
        expert=[clip],
        steps=args.steps,
        seed=seed,
        out=folder,
        resume=True,
        threads=args.threads,
        config=args.config,
    )
    own = magail.evaluate(run.model, episodes=args.episodes, threads=args.threads)
    success = own["success_rate"]
    by_player = ""
    if args.player:
        files = [folder / "policy.onnx", folder / "robot.xml"]
        for file in files:
            magail.export(run.model, file)
        flags = ["--stand", "--episodes", str(args.episodes)]
        printed = subprocess.check_output([sys.executable, args.player, *files, *flags])
        success = json.loads(printed)["success"]
        by_player = f"{success:.2f}"
    keeps_pace = abs(own["speed_mean"] / own["clip_speed"] - 1) <= SPEED_MARGIN
    return [
        robot,
        seed,
        f"{own['steps'] / 1e6:.1f}M of {run.steps / 1e6:.1f}M",
        f"{own['success_rate']:.2f}",
        by_player,
        f"{own['link_error']:.3f} m",
        f"{own['speed_mean']:.2f} and {own['clip_speed']:.2f} m/s",
        "yes" if success >= LEAST_SUCCESS and keeps_pace else "no",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=list(ROBOTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--steps", default="2M")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--config", type=Path, help="Options of `train` for every run.")
    parser.add_argument("--player", type=Path)
    parser.add_argument("--retarget-only", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/bodies"))
    parser.add_argument("--threads", type=int, default=0)
    args = parser.parse_args()
    print(hardware())
    if args.retarget_only:
        header = ["Robot", "Error (m)", "Sliding (m/s)", "Trunk", "Limbs", "Pelvis", "Twist"]
        print_table(header, [retargeted(robot, args.out) for robot in args.robots])
        return
    rows = [trained(robot, seed, args) for robot in args.robots for seed in args.seeds]
    header = ["Robot", "Seed", "Selected at", "Success", "Player, from a stand", "Link error"]
    print_table([*header, "Speed, and the clip's", "Reached"], rows)


if __name__ == "__main__":
    main()
