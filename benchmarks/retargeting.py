"""Retargets every clip under MAGAIL_DATA/motion onto the humanoid, with no cache."""

import time
from statistics import fmean

import torch

from magail import InputError
from magail.buffers.formats.detect import expand, read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.retarget import ik  # noqa: F401  (its import is no part of a clip's time)
from magail.buffers.retarget.pipeline import retarget
from magail.envs import EnvSource
from magail.tools.retarget import measure

from .common import data_folder, hardware, print_table


def main() -> None:
    torch.set_num_threads(1)
    rig = EnvSource("HumanoidDirection").rig
    rows = []
    for folder in sorted((data_folder() / "motion").glob("*/")):
        clips = []
        for entry in expand([folder]):
            started = time.perf_counter()
            try:
                clip = retarget(read_any(entry.source, JointMapping()), rig, JointMapping()).clip
            except InputError as error:
                print(f"refused: {error}")
                continue
            clips.append(
                {"share": (time.perf_counter() - started) / clip.duration} | measure(clip, rig)
            )
        column = {key: [clip[key] for clip in clips] for key in clips[0]}
        rows.append(
            [
                folder.name,
                len(clips),
                f"{max(column['share']):.2f}",
                f"{fmean(column['error_m']):.3f}, {max(column['error_m']):.3f}",
                f"{max(column['under_floor_m']):.3f}",
                f"{fmean(column['foot_sliding']):.2f}",
            ]
        )
    print(hardware())
    header = ["Folder", "Clips", "Worst time / duration", "Error, mean and worst (m)"]
    print_table([*header, "Deepest under the floor (m)", "Sliding (m/s)"], rows)


if __name__ == "__main__":
    main()
