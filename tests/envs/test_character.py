"""The character envs, and bodies of the user's own."""

import shutil
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from support import ROOT, TINY_FLAGS

import magail
from magail.buffers.motion.clip import Clip
from magail.envs import EnvSource
from magail.envs.features.heading import turn_quat, turn_vector
from magail.viewer import steering

NAMES = ["Character-v0", "CharacterHeading-v0", "CharacterTarget-v0"]
OWN_XML = (ROOT / "envs/assets/character.xml").read_text()
TRAIN = ["train", "--steps", 1, "--out", "run", *TINY_FLAGS]
HOPPING_POT = """<mujoco><asset><mesh name="pot" file="meshes/pot.obj" scale=".2 .2 .2"/></asset>
<worldbody><body name="pot" pos="0 0 3"><freejoint/><geom type="mesh" mesh="pot"/>
<body name="paw" pos="0 0 -.3"><joint name="hip" type="ball"/>
<geom type="box" size=".3 .3 .02"/></body>
</body></worldbody><actuator><motor joint="hip" gear="1 0 0"/></actuator></mujoco>"""


def stance_action(env):
    character = env.unwrapped.character
    return character.stance[character.model.jnt_qposadr[character.joints]].astype(np.float32)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", NAMES)
def test_gymnasiums_checker_passes(name):
    env = gymnasium.make(name).unwrapped
    check_env(env, skip_render_check=True)
    assert (env.model.nbody - 1, env.model.nu, env.dt) == (15, 28, 1 / 30)


@pytest.mark.parametrize("name", NAMES)
def test_the_batched_env_follows_the_plain_one(name):
    source = EnvSource(name)
    plain, batched = source.plain(), source.batched(2, threads=1)
    obs, _ = plain.reset(seed=0)
    state = torch.tensor(obs[: source.spec.state_dim])
    plain.reset(seed=0, options={"state": state})
    batched.reset(torch.ones(2, dtype=torch.bool), state.repeat(2, 1))
    if batched.goal:
        batched.goal.values[:] = plain.unwrapped.task.goal.values
    for action in torch.randn(60, 28, generator=torch.Generator().manual_seed(0)) * 0.2:
        obs, reward, fell, _, _ = plain.step(action.numpy())
        step = batched.step(action.repeat(2, 1))
        assert step.next_obs[1].numpy() == pytest.approx(obs, abs=1e-4)
        assert (float(step.reward[1]), bool(step.terminated[1])) == pytest.approx(
            (reward, fell), abs=1e-4
        )
        if fell:
            break
    assert fell


def test_link_states_are_mujocos_and_ignore_heading():
    env = gymnasium.make("Character-v0").unwrapped
    state = torch.tensor(env.reset(seed=0)[0][:67]).double()
    state[33:] = torch.randn(34, generator=torch.Generator().manual_seed(0))
    links = env.reset(options={"state": state})[0][67:].reshape(15, 13)
    hand, twist = env.model.body("left_hand").id, np.zeros(6)
    mujoco.mj_objectVelocity(env.model, env.data, mujoco.mjtObj.mjOBJ_XBODY, hand, twist, 0)
    expected = [*env.data.xpos[hand], *env.data.xquat[hand], *twist[3:], *twist[:3]]
    assert links[hand - 1] == pytest.approx(expected, abs=1e-5)
    angle = torch.tensor(2.0).double()
    state[1:5], state[33:36] = turn_quat(state[1:5], angle), turn_vector(state[33:36], angle)
    assert env.reset(options={"state": state})[0][67:] == pytest.approx(links.ravel(), abs=1e-5)


def test_a_fall_is_a_forbidden_link_on_the_floor():
    def kneel(**kwargs):
        env = gymnasium.make("Character-v0", **kwargs)
        env.reset(seed=0)
        body, action = env.unwrapped, stance_action(env)
        action[[body.model.joint(f"{side}_knee").id - 1 for side in ("left", "right")]] = 2.2
        for _ in range(90):
            if env.step(action)[2]:
                mujoco.mj_step(body.model, body.data, 2)
                geoms = body.data.contact.geom.ravel()
                return {body.model.body(link).name for link in body.model.geom_bodyid[geoms]}
        return None

    assert kneel() - {"world", "left_foot", "right_foot"}
    assert kneel(ground_links=["*"]) is None


def test_no_substep_passes_a_torque_limit():
    env = gymnasium.make("Character-v0", ground_links=["*"]).unwrapped
    model, data, random, shares = env.model, env.data, np.random.default_rng(0), []
    limits = mujoco.MjModel.from_xml_string(OWN_XML).jnt_actfrcrange[1:, 1]
    env.reset(seed=0)
    for _ in range(20):
        env.step(random.uniform(-2, 2, model.nu))
        for _ in range(4):  # with the targets that the env has set
            mujoco.mj_step(model, data)
            shares.append((data.qfrc_actuator + data.qfrc_passive)[6:] / limits)
    assert np.abs(shares).max() == pytest.approx(1)


def test_servos_reach_their_targets():
    env = gymnasium.make("Character-v0")
    env.reset(seed=0)
    body, action = env.unwrapped, stance_action(env)
    elbow = body.model.joint("left_elbow")
    action[elbow.id - 1] = -1.5
    for _ in range(15):
        env.step(action)
    assert body.data.qpos[elbow.qposadr[0]] == pytest.approx(-1.5, abs=0.05)


def test_the_heading_changes_during_an_episode_and_is_paid_by_velocity():
    env = gymnasium.make("CharacterHeading-v0", speeds=[2, 3], ground_links=["*"])
    goals = [env.reset(seed=0)[0][-3:]]
    for _ in range(299):
        before = env.unwrapped.data.qpos[:2].copy()
        obs, reward, *_ = env.step(stance_action(env))
        velocity, (*direction, speed) = (env.unwrapped.data.qpos[:2] - before) * 30, goals[-1]
        error = np.square(velocity - speed * np.array(direction)).sum()
        assert reward == pytest.approx(np.exp(-3 * error / speed**2), abs=1e-5)
        goals.append(obs[-3:])
    distinct = np.unique(goals, axis=0)
    assert 2 <= len(distinct) <= 4 and ((distinct[:, 2] >= 2) & (distinct[:, 2] <= 3)).all()


def test_a_reached_target_pays_1_and_then_moves_unless_it_was_set():
    env = gymnasium.make("CharacterTarget-v0", ground_links=["*"]).unwrapped
    for held in (True, False):
        env.reset(seed=0)
        assert env.set_target((0.2, 0))[-3:] == pytest.approx([1, 0, 0.2])
        if not held:
            env.task.goal.values[0, 3] = 9
        rewards = [env.step(stance_action(env))[1] for _ in range(20)]
        assert rewards[0] == 1 and (rewards[-1] == 1) == held


def test_the_arrow_keys_change_the_goal():
    heading, target = (gymnasium.make(name).unwrapped for name in NAMES[1:])
    for env in (heading, target):
        env.reset(seed=0)
    heading.set_direction((1, 0)), heading.set_speed(1), target.set_target((3, 0))
    for key in [steering.LEFT] * 5 + [steering.RIGHT, steering.UP, 65]:
        steering.steer(heading, key), steering.steer(target, key)
    assert [*heading.direction, heading.speed] == pytest.approx([0, 1, 1.2])
    assert target.target == pytest.approx([0, 4], abs=1e-6)


@pytest.mark.slow
def test_a_model_embeds_its_body_with_meshes_and_ball_joints(cli):
    Path("body/meshes").mkdir(parents=True)
    Path("body/pot.xml").write_text(HOPPING_POT)
    Path("body/meshes/pot.obj").write_text(
        "v 1 0 0\nv -1 1 0\nv -1 -1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
    )
    Path("body/pot.yaml").write_text(
        "mjcf: pot.xml\nstiffness: {'hip_*': 300, hip_z: 40}\ndamping: 9"
    )
    cli(*TRAIN, "--algo", "ppo", "--body", "body/pot.yaml")
    assert "another body" in cli.refuses(*TRAIN, "--resume", "--body", "body/pot.xml")
    shutil.rmtree("body")
    assert "resumed at step 64" in cli("train", "--out", "run", "--resume", "--steps", 100)
    assert cli("eval", "--model", "run", "--episodes", 1, "--json")["length_mean"] > 10
    character = magail.policy.Model("run").source().character
    assert character.stiffness.tolist() == [300, 300, 40] and character.model.nmesh == 1
    assert character.stance[2] == pytest.approx(0.32)


@pytest.mark.slow
def test_mimickits_humanoid_trains_as_it_is(cli, data):
    folder = data / "motion/mimickit"
    cli(
        *TRAIN,
        "--env",
        folder / "humanoid.xml",
        "--algo",
        "iccgan",
        "--expert",
        folder / "humanoid_run.pkl",
    )
    character = magail.policy.Model("run").source().character
    knee = character.model.joint("left_knee").id - 1
    assert [
        gains[knee] for gains in (character.stiffness, character.damping, character.torque)
    ] == [500, 50, 150]
    assert [character.model.body(link).name for link in character.ground] == [
        "right_foot",
        "left_foot",
    ]
    assert (
        "body"
        in cli("eval", "--model", "run", "--episodes", 1, "--expert", folder, "--json")[
            "pose_error"
        ]
    )


def test_a_body_without_gains_gets_some_that_hold_it_up(cli):
    xml = Path(gymnasium.__file__).parent / "envs/mujoco/assets/humanoid.xml"
    cli(*TRAIN, "--body", xml, "--algo", "amp")
    assert magail.policy.Model("run").source().character.stiffness.max() > 200


@pytest.mark.parametrize(
    ("xml", "config", "message"),
    [
        (OWN_XML[:900], "", "does not compile"),
        (OWN_XML.replace('<freejoint name="root"/>', ""), "", "no free root"),
        (OWN_XML.split("<actuator>")[0] + "</mujoco>", "", "no actuators"),
        (OWN_XML, "stiffness: 1e6\ndamping: 0.01\ntorque: 1e9", "not stable under PD control"),
        (OWN_XML, "stiffness: 2\ndamping: 0.2", "gives way"),
        (OWN_XML, "stiffness: {left_kne: 100}", "Did you mean left_knee"),
        (OWN_XML, "damping: -1", "damping must be a number above 0"),
        (OWN_XML, "physics_rate: 100", "multiple of 30"),
        (OWN_XML, "ground_links: [left_fot]", "Did you mean left_foot"),
        (OWN_XML, "ground_links: [left_foot]", "right_foot touches the floor"),
        (OWN_XML, "ground_links: []", "ground_links is empty"),
    ],
    ids=lambda value: value[:20] if "<" not in value else "",
)
def test_a_bad_body_is_refused_before_training(cli, xml, config, message):
    Path("b.xml").write_text(xml)
    Path("b.yaml").write_text(f"mjcf: b.xml\n{config}")
    assert message in cli.refuses(*TRAIN, "--algo", "ppo", "--body", "b.yaml")
    assert not Path("run").exists()


@pytest.mark.slow
def test_the_links_that_may_touch_the_floor_follow_from_the_clip_unless_they_are_named(cli):
    lying = np.tile(EnvSource("Character").character.stance, (30, 1))
    lying[:, 2:7] = (0.09, 0.5**0.5, 0, 0.5**0.5, 0)
    Clip("", lying, np.zeros((30, 34)), 30).save(Path("lying.npz"))
    Clip("", lying[:, :24], np.zeros((30, 23)), 30).save(Path("other.npz"))
    lie = [*TRAIN, "--algo", "iccgan", "--expert", "lying.npz"]
    message = cli.refuses(*lie, "--env-kwargs", '{"ground_links": "*foot"}')
    assert "would count as a fall" in message and "torso" in message
    assert "another skeleton" in cli.refuses(*TRAIN, "--algo", "iccgan", "--expert", "other.npz")
    assert "torso" in cli(*lie).split("so that is no fall")[0]
    assert "resumed" in cli(*lie, "--resume")
    scores = cli("eval", "--model", "run", "--expert", "lying.npz", "--episodes", 1, "--json")
    assert scores["length_mean"] > 30


@pytest.mark.slow
def test_a_characters_recordings_serve_as_clips(cli):
    cli(
        "collect",
        "--model",
        ROOT / "weights/character_composite.pth",
        "--episodes",
        1,
        "--out",
        "d.pth",
    )
    assert cli.run([*TRAIN, "--algo", "iccgan", "--expert", "d.pth"])[::2] == (0, "")


def test_an_mjcf_may_have_any_ending():
    Path("BODY.XML").write_text(OWN_XML)
    assert EnvSource("Character", {"body": "BODY.XML"}).model.nu == 28


@pytest.mark.slow
def test_the_shipped_characters_walk_from_standing():
    walk, composite = (
        magail.evaluate(ROOT / f"weights/character_{name}.pth", episodes=3)
        for name in ("walk", "composite")
    )
    assert walk["fall_rate"] == composite["fall_rate"] == 0
    assert walk["speed_mean"] > 0.8 and composite["goal_reward"] > 0.6
