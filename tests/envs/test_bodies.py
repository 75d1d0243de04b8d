"""A body is what its MJCF says."""

import dataclasses
from pathlib import Path

import mujoco
import numpy as np
import pytest
from PIL import Image
from support import ROOT, TINY_FLAGS

from magail import InputError
from magail.envs.body.file import read_body
from magail.envs.body.servos import Character
from magail.envs.tasks.character import character_of

OWN = (ROOT / "envs/assets/character.xml").read_text()


def body(actuators):
    links = "".join(
        f'<body pos="{i / 5} 0 -0.2"><joint name="{name}" type="{kind}"/><geom size=".05"/></body>'
        for i, (name, kind) in enumerate(
            {"a": "hinge", "b": "hinge", "c": "hinge", "d": "ball"}.items()
        )
    )
    Path("b.xml").write_text(
        f'<mujoco><worldbody><body pos="0 0 1"><freejoint/><geom size=".1"/>{links}</body>'
        f"</worldbody><actuator>{actuators}</actuator></mujoco>"
    )
    return character_of("b.xml")


PID = '<pid joint="a" kp="900" kv="70" forcerange="-9 9"/>'
MOTORS = '<motor joint="b" ctrlrange="-20 20"/><motor joint="c" gear="3" ctrlrange="-10 10"/>'


def test_limits_follow_an_actuator_with_several_controls_or_outputs():
    character = body('<orientation joint="d" kp="800" kv="60" forcerange="0 5"/>' + PID + MOTORS)
    assert character.torque.tolist() == [9, 20, 30, 5, 5, 5]
    assert character.stiffness[[0, 3]].tolist() == [900, 800]


def test_a_dc_motors_limit_is_its_stall_torque():
    character = body('<dcmotor joint="a" motorconst="2" resistance="0.2" ctrlrange="-24 24"/>')
    assert character.torque.tolist() == pytest.approx([240])


def test_a_joints_actuators_add_up_with_their_armature_and_damping():
    servo = '<position joint="a" kp="100" gear="2" armature="0.5" damping="3"/>'
    character = body(servo + '<velocity joint="a" kv="20"/>')
    assert (character.stiffness[0], character.damping[0]) == (400, 32)
    assert character.model.dof_armature[6] == 2


def test_an_actuator_that_cannot_be_read_is_refused_by_name():
    with pytest.raises(InputError, match="biceps is a <muscle>"):
        body('<muscle name="biceps" joint="a" lengthrange="0.1 1"/>')


def test_a_stored_body_keeps_the_gains_that_its_policy_learned_with():
    stored = dataclasses.replace(body(PID + MOTORS).file, revision=1)
    assert Character(stored).torque.tolist() == [9, np.inf, 60]


def test_every_changed_gain_is_printed(cli):
    character = body('<position joint="a" kp="0.5"/><position joint="b" kp="900" kv="70"/>')
    changed = f"stiffness 0.5 -> {character.stiffness[0]:.3g}"
    assert changed in character.notes[0] and character.notes[0].endswith("for a.")
    assert "stiffness" not in character.notes[1] and "armature 0 -> " in character.notes[1]
    Path("own.xml").write_text(OWN)
    Path("own.yaml").write_text("mjcf: own.xml\nstiffness: {'neck*': 77}")
    assert "-> 77" in cli("train", "--body", "own.yaml", "--algo", "ppo", "--steps", 1, *TINY_FLAGS)


def with_part(part):
    return OWN.replace("<worldbody>", f"{part}<worldbody>", 1)


SIDES = " ".join(
    f'file{side}="sky.png"' for side in ("left", "right", "up", "down", "front", "back")
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml", with_part('<option><flag sleep="enable"/></option>')),
        ("a.xml", with_part(f'<asset><texture type="skybox" {SIDES}/></asset>')),
        ("a.xml", with_part('<asset><hfield name="h" file="sky.png" size="1 1 1 1"/></asset>')),
        ("a.xml", ('<?xml version="1.0" encoding="UTF-16"?>' + OWN).encode("utf-16")),
        ("SCENE.XML", '<mujoco><include file="part.xml"/></mujoco>'),
        (
            "a.xml",
            with_part(
                '<default><default class="k"><geom material="skin"/></default></default>'
            ).replace("<freejoint", '<geom class="k" size=".01 .01" mass="0"/><freejoint'),
        ),
    ],
    ids=range(6),
)
def test_a_file_loads_steps_and_needs_its_folder_no_more(cli, name, content):
    Path("in").mkdir()
    Image.new("RGB", (4, 4)).save("in/sky.png")
    Path("in/part.xml").write_text(OWN)
    Path("in", name).write_bytes(content if isinstance(content, bytes) else content.encode())
    cli("train", "--body", f"in/{name}", "--algo", "ppo", "--steps", 1, "--out", "run", *TINY_FLAGS)
    stored = read_body(f"in/{name}").to_dict()
    Path("in").rename("gone")
    assert isinstance(character_of(stored).model, mujoco.MjModel)


@pytest.mark.slow
def test_a_long_shin_is_no_foot(data):
    character = character_of(data / "robots/g1/with_meshes/g1_29dof_rev_1_0.xml")
    assert all("ankle" in character.model.body(link).name for link in character.ground)
