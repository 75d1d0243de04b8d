"""Any bytes give data or an InputError. MAGAIL_FUZZ=N tries N files a reader, for a long search."""

import contextlib
import io
import json
import os
import pickle
import re
import tracemalloc
from pathlib import Path

import mocap
import numpy as np
import pytest
import robots
from hypothesis import given, settings
from hypothesis import strategies as st

from magail import InputError
from magail.buffers.formats.detect import expand, read_any
from magail.buffers.formats.mapping import JointMapping
from magail.buffers.formats.pickles import load_pickle
from magail.buffers.formats.tracks import read_scene
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.robot import within_limits
from magail.buffers.retarget.sources import on_body
from magail.config.run import read_config
from magail.envs import EnvSource
from magail.envs.teams.scene import in_sequence, recorded
from magail.sweeping.grid import Grid

TROT = robots.xyzw(robots.trot(seconds=0.1)[0]).round(3)
POSE = [0.1, 0, 1, 0, *[1, 0, 0, 0] * 3, *[1, 0, 0, 0, 0.1, 1, 0, 0, 0, 1, 0, 0, 0, 0.1] * 2]
NPZ = io.BytesIO()
BODIES = {"body_pos_w": TROT[:, None, :3], "body_quat_w": TROT[:, None, 3:7]}
np.savez(NPZ, fps=50, joint_pos=TROT[:, 7:], **BODIES)
STEP = (np.zeros(3), np.ones(1), 0.5, np.zeros(3), False)
SAMPLES = {
    "a.bvh": mocap.bvh(seconds=0.1),
    "a.amc": mocap.AMC,
    "a.asf": mocap.ASF,
    "deepmimic.txt": json.dumps({"Loop": "wrap", "Frames": [POSE] * 3}),
    "table.csv": "Trial 1\nepisode;time;obs_0;obs_1;action;note\n"
    + "1;0,1;2,5;3;1;ok\n" * 2
    + "2;0;1;1;0;\n" * 2,
    "robot.csv": "\n".join(",".join(map(str, row)) for row in TROT),
    "dog.txt": json.dumps({"LoopMode": "Wrap", "FrameDuration": 0.02, "Frames": TROT.tolist()}),
    "mimickit.pkl": pickle.dumps(
        {"fps": 50, "loop_mode": 0, "frames": np.delete(TROT, 6, axis=1).tolist()}, 0
    ),
    "gmr.json": json.dumps(
        {
            "fps": 50,
            "root_pos": TROT[:, :3].tolist(),
            "root_rot": TROT[:, 3:7].tolist(),
            "dof_pos": TROT[:, 7:].tolist(),
        }
    ),
    "mjlab.npz": NPZ.getvalue(),
    "smpl.json": json.dumps({"poses": [[0.1] * 72] * 2, "trans": [[0, 1, 0]] * 2, "fps": 30}),
    "steps.pkl": pickle.dumps([STEP] * 3, 0),
    "list.yaml": "version: 1\nmotions:\n  - {file: a.bvh, weight: 2}\n  - a.bvh\n",
    "config.yaml": "out: a\nsteps: 2M\nhidden: [3, 4]\nenv_kwargs: {a: 1.5}\nexpert: [a.bvh]\n",
    "sweep.yaml": "seed: [0, 1]\nhidden: [[3], [4, 5]]\nexpert: '{env}'\ncases:\n- {env: [A, B]}\n",
    "agents.csv": "# fps: 20\nscene,episode,step,agent,x (cm),action\n"
    + "".join(f"a,1,{step},{who},{step}.5,1\n" for step in range(3) for who in "pq"),
    "tracks-timed.csv": "# unit: cm\n# scene frame time_ms id x y\n"
    + "".join(f"a\t{frame}\t{200 * frame}\tP1\t{25 * frame}\t0\n" for frame in range(5)),
    "padded.pkl": pickle.dumps({"obs": [[[0.5, 1]] * 3] * 2, "lengths": [3, 2]}, 0),
    "pair.pkl": pickle.dumps(([[0.5, 1]] * 3, [[1]] * 3), 2),
    "tracks.csv": "frame,id,x,y\n0,1,0,0\n10,1,0.5,0\n10,2,1,1\n20,2,1.5,1\n40,2,2.5,1\n",
}
WORDS = b'|0|-1|1e999|nan|1e30|{|}|[|]|[]|"|,|;|\n|\0|\xff|null|true|:|#|&a|*a|~'.split(b"|")
WORDS += [b"9" * 20, "\u00b2".encode()]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 10_000), st.integers(0, 3), st.sampled_from(WORDS) | st.binary(max_size=4)
    ),
    max_size=4,
)


@pytest.fixture(scope="module")
def dog(tmp_path_factory):
    path = tmp_path_factory.mktemp("dog") / "dog.xml"
    path.write_text(robots.mjcf())
    return EnvSource("Robot", {"body": path})


def read(name, dog):
    if name == "config.yaml":
        return read_config(Path(name))
    if name == "sweep.yaml":
        return Grid({}, None, name)
    if name.startswith("tracks"):
        return recorded(in_sequence([read_scene(Path(name))[0]]))
    for entry in expand([name.replace(".asf", ".amc")]):
        if isinstance(found := read_any(entry.source, JointMapping(fps=50), dog), Clip):
            within_limits(on_body(found, dog.rig), dog.robot)


def as_bytes(sample):
    return sample if isinstance(sample, bytes) else sample.encode()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=int(os.environ.get("MAGAIL_FUZZ", 60)))
@given(edits=EDITS, keep=st.just(1.0) | st.floats(0, 1))
@pytest.mark.slow
def test_any_bytes_give_data_or_a_message(dog, name, edits, keep):
    for other in ("a.amc", "a.asf", "a.bvh"):
        Path(other).write_bytes(as_bytes(SAMPLES[other]))
    tokens = re.findall(rb"(?s)[\w.+-]+|.", as_bytes(SAMPLES[name]))
    for place, count, new in edits:
        place %= len(tokens) + 1
        tokens[place : place + count] = [new]
    Path(name).write_bytes(b"".join(tokens[: round(keep * len(tokens))]))
    with contextlib.suppress(InputError):
        read(name, dog)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples_themselves_are_read(dog, name):
    for other, sample in SAMPLES.items():
        Path(other).write_bytes(as_bytes(sample))
    read(name, dog)


@pytest.mark.parametrize("opcode", [b"\x96", b"\x8e", b"\x8d", b"\x95", b"]r"])
def test_a_damaged_length_or_index_in_a_pickle_claims_no_memory(opcode):
    size = (1 << 26).to_bytes(4 if opcode == b"]r" else 8, "little")
    Path("a.pkl").write_bytes(b"\x80\x05" + opcode + size + b"\xff")
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        load_pickle(Path("a.pkl"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 22


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_come_back_from_every_pickle_protocol(protocol):
    Path("a.pkl").write_bytes(pickle.dumps({"a": TROT}, protocol))
    found = load_pickle(Path("a.pkl"))["a"]
    assert np.array_equal(found, TROT) and found.flags.writeable
