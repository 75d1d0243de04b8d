"""A span of seconds after a clip's name."""

import shutil
from pathlib import Path

import mocap
import numpy as np
import pytest
import torch

import magail
from magail.base.errors import InputError
from magail.buffers.demos.arrays import from_episodes
from magail.buffers.formats.detect import expand, read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.motion.robot import RobotClip
from magail.buffers.motion.skeleton import Motion
from magail.config.run import read_config
from magail.experts.parts import _find


def read(name, fps=0.0):
    return read_any(name, JointMapping(fps=fps))


@pytest.fixture(autouse=True)
def walk(elsewhere):
    """61 frames at 30 a second, whose root is 100 cm further along z each second."""
    Path("walk.bvh").write_text(mocap.bvh())


@pytest.mark.parametrize(
    ("span", "start", "end"),
    [
        ("0.5-1.5", 0.5, 1.5),
        ("1-", 1, 2),
        ("0-.5", 0, 0.5),
        ("0.333-0.666", 1 / 3, 2 / 3),
        ("0.51-0.99", 16 / 30, 29 / 30),
        ("1-2.033", 1, 2),  # 61 frames over 30
    ],
)
def test_a_span_keeps_the_frames_within_it(span, start, end):
    motion = read(f"walk.bvh@{span}")
    assert motion.positions[[0, -1], 0, 2] == pytest.approx([100 * start, 100 * end], abs=1e-3)
    assert motion.duration == pytest.approx(end - start) and motion.fps == pytest.approx(30)
    np.testing.assert_array_equal(motion.bones[0].positions, motion.positions[:, 0])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("walk.bvh@1-2.1", "walk.bvh lasts 2 s, so the span 1-2.1 does not lie within it"),
        ("walk.bvh@2-", "lasts 2 s"),
        ("walk.bvh@30-45", "lasts 2 s"),
        ("walk.bvh@1-1.02", "fewer than 2 frames"),
        ("walk.bvh@1.5-1", "must end after it starts"),
        ("walk.bvh@1:2", "'1:2' is no span of walk.bvh"),
        ("walk.bvh@0,5-1", "is no span"),
        ("walk.bvh@-1", "is no span"),
        ("walk.bvh@", "is no span"),
        ("run.bvh@0-1", "does not exist"),
        ("clips@0-1", "and not a folder"),
        ("list.yaml@0-1", "and not a clip list"),
    ],
)
def test_a_bad_span_is_refused(cli, name, words):
    Path("clips").mkdir()
    Path("list.yaml").write_text("motions: [walk.bvh]")
    assert words in cli.refuses("inspect", name)


@pytest.mark.parametrize("name", ["walk.bvh@0-1", "take@0-1.bvh", "hero@walk.bvh"])
def test_a_file_whose_name_looks_like_a_span_is_read_whole(name):
    Path(name).write_text(mocap.bvh(seconds=3))
    assert read(name).duration == pytest.approx(3)
    assert read(f"{name}@1-").duration == pytest.approx(2)


def test_lists_and_configs_find_a_trimmed_clip_beside_them():
    Path("sub").mkdir()
    shutil.move("walk.bvh", "sub")
    Path("sub/list.yaml").write_text("motions: [walk.bvh@1-, {file: walk.bvh@0-0.5, weight: 2}]")
    listed = [(read(entry.source).frames, entry.weight) for entry in expand(["sub/list.yaml"])]
    assert listed == [(31, None), (16, 2)]
    Path("sub/run.yaml").write_text(
        "expert: walk.bvh@1-\ndiscriminators: {legs: {clips: [walk.bvh@0-0.5]}}"
    )
    config = read_config(Path("sub/run.yaml"))
    assert read(config["expert"][0]).frames == 31
    assert read(config["discriminators"]["legs"]["clips"][0]).frames == 16
    assert read(_find("walk.bvh@0-0.5", ["sub"], "legs")).frames == 16
    assert read(_find("walk.bvh", ["sub/walk.bvh@1-"], "legs")).frames == 31


@pytest.mark.parametrize(
    "file",
    [
        "motion/cmu/02_01.amc",
        "motion/deepmimic/humanoid3d_walk.txt",
        "motion/mimickit/humanoid_run.pkl",
        "robots/g1/clips/B_Fence1.csv",
        "robots/g1/clips/M_ShortMove14.npz",
        "robots/g1/clips/0807_yanjie_walk_010.pkl",
        "robots/a1/clips/trot0.txt",
    ],
)
def test_every_format_gives_the_same_frames_as_when_whole(data, file):
    whole = read(data / file, fps=60)
    part = read(data / f"{file}@{3 / whole.fps:.4f}-{12 / whole.fps:.4f}", fps=60)
    assert not part.loop
    if isinstance(whole, Motion):
        np.testing.assert_array_equal(part.positions, whole.positions[3:13])
    else:
        np.testing.assert_array_equal(part.qpos, whole.qpos[3:13])
    if isinstance(whole, RobotClip) and whole.layout.links:
        links = whole.layout.links.positions[3:13]
        np.testing.assert_array_equal(part.layout.links.positions, links)


def test_each_recorded_episode_is_trimmed(cli):
    episodes = [{"obs": np.arange(steps + 1.0)[:, None].repeat(3, 1)} for steps in (3, 20, 8)]
    from_episodes(episodes, "it").save("demos.pth")
    assert "how long a step is" in cli.refuses("inspect", "demos.pth@0.5-1")
    torch.save(torch.load("demos.pth") | {"dt": 0.1}, "demos.pth")
    demos = read("demos.pth@0.5-1")
    assert demos.state[:, 0].tolist() == [5, 6, 7, 8, 9, 5, 6, 7]
    assert demos.lengths == (5, 3) and demos.episode.tolist() == [0] * 5 + [1] * 3


@pytest.mark.slow
def test_a_run_keeps_to_its_spans(cli):
    Path("clips").mkdir()
    shutil.move("walk.bvh", "clips")
    spans = ["clips/walk.bvh@0-0.5", Path("clips/walk.bvh@0.5-1.5")]
    options = {"num_envs": 4, "steps": 64, "hidden": 16, "eval_episodes": 1, "confirm_episodes": 0}
    options |= {"threads": 1, "env": "Character", "algo": "track", "out": "run"}
    magail.train(expert=spans, **options)
    reference = torch.load("run/model.pth")["reference"]
    assert list(reference["names"]) == ["walk.bvh@0-0.5", "walk.bvh@0.5-1.5"]
    assert list(reference["lengths"]) == [16, 31]
    with pytest.raises(InputError, match="other demonstrations"):
        magail.train(expert=[spans[0], "clips/walk.bvh@0.5-2"], out="run", resume=True)
    magail.train(out="run", resume=True)
    # A folder is searched for the file, which is then trimmed as it was.
    magail.evaluate("run/model.pth", episodes=1, expert="clips", clip="walk@0.5-1.5")

    cli("retarget", *spans, "--env", "Character", "--out", "out")
    assert len(np.load("out/walk@0.5-1.5.npz")["qpos"]) == 61
