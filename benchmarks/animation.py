"""Tracks a BVH walk with the character, and compares the motion on its skeleton with the clip."""

import argparse
from pathlib import Path

import numpy as np

import magail
from magail.buffers.formats.bvh import read_bvh
from magail.tools.collecting import collect_file
from magail.tools.retarget import retarget_files

from .common import data_folder, print_table

ENDS = ("LeftHand", "RightHand", "LeftFoot", "RightFoot")


def about_the_root(path: Path) -> np.ndarray:
    """The hands' and feet's positions [frames, ends, 3] less the root's, in the file's units."""
    motion = read_bvh(path.read_text("utf-8"), str(path))
    ends = [motion.joints.index(name) for name in ENDS]
    return motion.positions[:, ends] - motion.positions[:, :1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/animation"))
    out = parser.parse_args().out
    walk = data_folder() / "motion/accad/Male1_B3_Walk.bvh"
    model = out / "model.pth"
    if not model.exists():
        magail.train(env="Character", algo="track", expert=walk, steps="1.6M", threads=1, out=out)
    retarget_files([walk], out / "retargeted.bvh", "Character", skeleton=walk)
    collect_file(model, out / "tracked.bvh", skeleton=walk)
    rows = []
    for name in ("retargeted", "tracked"):
        gaps = np.linalg.norm(about_the_root(out / f"{name}.bvh") - about_the_root(walk), axis=2)
        rows.append([name, *(f"{end.mean():.1f}, {end.max():.1f}" for end in gaps.T)])
    print_table(["Mean and worst (cm)", *ENDS], rows)


if __name__ == "__main__":
    main()
