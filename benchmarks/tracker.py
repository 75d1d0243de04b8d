"""Scores the G1's tracker on the clips of `magail data g1-moves-test`, which it has not seen.

curve   The falls a minute and the link error of each model, such as those that --keep-every kept.
pieces  The model is exported for each clip, and for a stand of 10 s, and scored by --player.
init    It is trained on three of the clips for 1M steps each, and then scored on the whole clip.
hour    How long the tracker's run takes to prepare an hour of robot clips, and its memory.

The player is as for benchmarks.robots, and also takes --pieces and --seed.
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import magail
from magail.envs.body.file import read_body
from magail.envs.body.robot import Robot
from magail.envs.source import EnvSource
from magail.envs.tasks.randomise import Randomisation
from magail.policy import Model
from magail.scenarios.base import ExpertFiles
from magail.scenarios.choice import scenario_of_model
from magail.tools.downloads import catalogue

from .common import data_folder, hardware, print_table
from .robots import DISTURBED, G1, score

CONFIG = Path("docs/examples/g1_tracker.yaml")
MOVES = "robots/g1/moves.tar.xz"
FPS = 60
TUNED = ("J_Dance18_TikTok", "M_Move20", "M_ShortMove12")
STRETCHES = 256  # that the curve plays, spread evenly over the clips
STRETCH_STEPS = 250


def unseen_clips(folder: Path) -> list[Path]:
    (files,) = catalogue()["g1-moves-test"]["sources"].values()
    clips = [folder / Path(file).name for file in files]
    with tarfile.open(data_folder() / MOVES) as archive:
        for member in archive:
            if (clip := folder / Path(member.name).name) in clips:
                clip.write_bytes(archive.extractfile(member).read())
    return sorted(clips)


def standing_clip(folder: Path, body: Path) -> Path:
    stance = Robot(read_body(body)).stance
    row = stance[[0, 1, 2, 4, 5, 6, 3, *range(7, len(stance))]]
    np.savetxt(folder / "stand.csv", np.tile(row, (10 * FPS + 1, 1)), delimiter=",")
    return folder / "stand.csv"


@torch.no_grad()
def falls_and_error(source: EnvSource, model: Model) -> tuple[float, float]:
    """A robot that falls is put back on the reference, and one at a clip's end goes to the next."""
    task = source.batched(STRETCHES, physics="exact", threads=1)
    task.randomise(Randomisation(may_skip_moves=True), seed=0)  # only a fall counts
    frames = len(task.reference.qpos)
    task.play_from(torch.arange(STRETCHES) * frames // STRETCHES)
    obs, _ = task.reset(torch.ones(STRETCHES, dtype=torch.bool))
    links = len(task.body.links)
    falls = 0
    errors = []
    for _ in range(STRETCH_STEPS):
        fell = task.step(model.actors[0](obs)).terminated
        falls += int(fell.sum())
        gaps = task.comparison.difference[:, : 3 * (links - 1)].unflatten(1, (-1, 3))
        errors.append(float(gaps.norm(dim=2).sum(dim=1).mean()) / links)
        ended = task.reference.is_last[task.frame]
        task.play_from((task.frame + ended) % frames)
        obs = task.reset(fell | ended)[0] if (fell | ended).any() else task.obs
    return falls / (STRETCHES * STRETCH_STEPS * task.dt / 60), float(np.mean(errors))


def curve(models: list[Path], body: Path, clips: list[Path]) -> None:
    loaded = sorted(map(Model, models), key=lambda model: model.saved["steps"])
    files = ExpertFiles(expert=clips, clip_fps=FPS)
    source = scenario_of_model(loaded[0], body=body).with_clips(files).source
    rows = []
    for model in loaded:
        falls, error = falls_and_error(source, model)
        rows.append([f"{model.saved['steps'] / 1e6:.0f}M", f"{falls:.2f}", f"{error:.4f} m"])
    print_table(["Steps", "Falls a minute", "Link error"], rows)


def pieces(model: Path, body: Path, clips: list[Path], args: argparse.Namespace) -> None:
    rows = []
    results = []
    for clip in clips:
        policy = clip.with_suffix(".onnx")
        magail.export(model, policy, body=body, expert=clip, clip_fps=FPS)
        command = [sys.executable, args.player, policy, body, "--pieces"]
        plain, *disturbed = [
            json.loads(subprocess.check_output([*command, *flags]))
            for flags in [[], *([*DISTURBED, "--seed", str(seed)] for seed in args.seeds)]
        ]
        shares = [one["success"] for one in disturbed]
        results.append([plain["episodes"], plain["success"], plain["error_m"], *shares])
        rows.append([clip.stem, plain["episodes"], *(f"{one:.3f}" for one in results[-1][1:])])
    counts, *columns = np.array(results).T
    means = [f"{np.average(column, weights=counts):.3f}" for column in columns]
    header = ["Clip", "Pieces", "Success", "Error", *(f"Disturbed, {seed}" for seed in args.seeds)]
    print_table(header, [*rows, ["All", int(counts.sum()), *means]])

    stand = standing_clip(clips[0].parent, body)
    magail.export(model, policy, body=body, expert=stand, clip_fps=FPS)
    scores = [score(args.player, policy, body, flags) for flags in ([], DISTURBED)]
    print("Standing still: {}; disturbed {}".format(*scores))


def init(model: Path, body: Path, clips: list[Path], args: argparse.Namespace) -> None:
    rows = []
    for clip in (clip for clip in clips if clip.stem in TUNED):
        options = {"env": "Robot", "body": body, "expert": clip, "clip_fps": FPS}
        folder = args.out / clip.stem
        run = magail.train(**options, init=model, steps="1M", out=folder, threads=args.threads)
        magail.export(run.model, policy := folder / "policy.onnx")
        scores = [score(args.player, policy, body, flags) for flags in ([], DISTURBED)]
        rows.append([clip.stem, *scores, f"{run.metrics['seconds']:.0f} s"])
    print_table(["Clip", "Success, error", "Disturbed", "Training"], rows)


def hour(body: Path, folder: Path, threads: int) -> None:
    """The clips of g1-moves are given over again, until they last for an hour without leads."""
    with tarfile.open(data_folder() / MOVES) as archive:
        members = [member for member in archive if member.name.endswith(".csv")]
        clips = [archive.extractfile(member).read() for member in members]
    folder.mkdir()
    frames = 0
    for number, clip in enumerate(itertools.cycle(clips)):
        (folder / f"{number}.csv").write_bytes(clip)
        frames += clip.count(b"\n")
        if frames >= 3600 * FPS:
            break
    del clips

    started = time.perf_counter()
    options = {"body": body, "expert": folder, "clip_fps": FPS, "threads": threads}
    with magail.Trainer(config=CONFIG, **options) as trainer:
        seconds = time.perf_counter() - started
        for _ in range(5):
            trainer.iterate()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print_table(
        ["Clips", "Prepared in", "Peak"], [[number + 1, f"{seconds:.0f} s", f"{peak:.2f} GB"]]
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=["curve", "pieces", "init", "hour"])
    parser.add_argument("models", nargs="*", type=Path, default=[Path("weights/g1_tracker.pth")])
    parser.add_argument("--body", type=Path, help="By default mjlab's model.")
    parser.add_argument("--player", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="Of the pushes.")
    parser.add_argument("--out", type=Path, default=Path("runs/tracker"))
    parser.add_argument("--threads", type=int, default=0)
    args = parser.parse_args()
    if args.case in ("pieces", "init") and not args.player:
        parser.error(f"{args.case} needs --player")
    print(hardware())
    body = args.body or data_folder() / G1
    with tempfile.TemporaryDirectory() as folder:
        clips = unseen_clips(Path(folder))
        if args.case == "curve":
            curve(args.models, body, clips)
        elif args.case == "hour":
            hour(body, Path(folder, "hour"), args.threads)
        else:
            {"pieces": pieces, "init": init}[args.case](args.models[0], body, clips, args)


if __name__ == "__main__":
    main()
