"""A folder or a list gives exactly the user's data."""

import json
import zipfile
from pathlib import Path

import mocap
import numpy as np
import pytest

from magail import InputError
from magail.buffers.formats.detect import expand, read_any
from magail.buffers.formats.mapping import JointMapping

WALK = mocap.bvh(seconds=0.3)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(name):
    return read_any(name, JointMapping())


def test_data_is_told_by_content_and_every_other_file_is_named_once():
    data = ["notice_board_walk.bvh", "License_plate.bvh", "__walk.bvh", "deep/readme_walk.txt"]
    others = dict.fromkeys(["run.bvh.bak", "run.bvh~", "a.previous-1.bvh", "._a.bvh"], WALK)
    others |= {"a.bvh:Zone.Identifier": "[ZoneTransfer]\nZoneId=3", "LICENSE": "MIT, 2024"}
    others |= {"notes.txt": "Take 2\n1. walk\n2. run\n", "a.fbx": b"Kaydara\0", "about.json": "{}"}
    write({f"in/{name}": text for name, text in (dict.fromkeys(data, WALK) | others).items()})
    Path("in/deep/loop").symlink_to("..")
    notes = []
    assert {str(entry.source) for entry in expand(["in"], notes)} == {f"in/{name}" for name in data}
    named = [name for note in notes for name in note.rsplit(": ", 1)[1][:-1].split(", ")]
    assert sorted(named) == sorted([*others, "deep/loop"])


def test_our_own_backups_never_become_training_data(cli):
    write({"walk.bvh": WALK})
    for _ in range(2):
        cli("retarget", "walk.bvh", "--out", "made")
    report = cli("inspect", "made", "--json")
    assert report["clips"] == 1 and "walk.previous-1.npz" in report["notes"][0]


def test_a_macs_shadow_of_a_skeleton_is_no_skeleton():
    write({"walk.amc": mocap.AMC, "skel.asf": mocap.ASF, "._skel.asf": b"\0\5"})
    assert read("walk.amc").frames == 2


@pytest.mark.parametrize(
    "text",
    [
        '{"version": 1, "motions": [{"file": "../../data/walk.bvh"}]}',
        "{motions: [{file: ../../data/walk.bvh}]}",
        "# notes\n" * 10_000 + "motions: [../../data/walk.bvh]",
        '{"Motions": [{"Weight": 1, "File": "data/walk.bvh"}]}',
    ],
    ids=range(4),
)
def test_a_clip_list_is_known_in_any_style_and_from_its_repositorys_root(text):
    write({"data/walk.bvh": WALK, "data/lists/all.txt": text})
    (entry,) = expand(["data/lists/all.txt"])
    assert entry.source.resolve() == Path("data/walk.bvh").resolve()


def test_a_file_of_another_kind_is_named_for_what_it_is():
    write(
        {
            "a.bvh": WALK[WALK.index("MOTION") :],
            "b.txt": WALK[WALK.index("MOTION") :],
            "a.fbx": "; FBX 7",
        }
    )
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("walk.bvh", WALK)
    said = {"a.bvh": "hierarchy", "b.txt": "hierarchy", "a.fbx": "as BVH"}
    for name, words in (said | {"a.zip": "Unpack it"}).items():
        with pytest.raises(InputError, match=words):
            read(name)


def test_an_amc_plays_at_its_own_rate():
    write({"a.amc": ":SAMPLES-PER-SECOND 30\n" + mocap.AMC_WITHOUT_RATE, "a.asf": mocap.ASF})
    assert read("a.amc").fps == pytest.approx(30)


def test_a_loop_is_read_however_it_is_spelled_or_is_refused():
    pose = [0.1, 0, 1, 0, *[1, 0, 0, 0] * 3, *[1, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0] * 2]

    def loops(**entries):
        write({"a.txt": json.dumps(entries | {"Frames": [pose] * 2})})
        return read("a.txt").loop

    assert loops(Loop="wrap ") and loops(loop="WRAP") and not loops(Loop="none") and not loops()
    with pytest.raises(InputError, match="'pingpong' for Loop"):
        loops(Loop="pingpong")


@pytest.mark.parametrize(
    ("shape", "words"), [((40, 263), "HumanML3D"), ((40, 22, 3), "3-D points")]
)
def test_motion_without_a_skeleton_is_named_with_a_way_to_convert_it(cli, shape, words):
    np.save("a.npy", np.random.default_rng(0).normal(size=shape))
    for command in (["train", "--algo", "iccgan", "--expert"], ["retarget", "--out", "a.npz"]):
        message = cli.refuses(*command, "a.npy")
        assert words in message and "joints2bvh" in message
