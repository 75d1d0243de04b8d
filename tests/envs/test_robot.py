from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
import robots
import torch

from magail import InputError
from magail.envs import EnvSource
from magail.envs.body.cheap import cheap_model
from magail.envs.body.file import read_body
from magail.envs.body.robot import Robot
from magail.envs.features.cadence import Cadence
from magail.envs.features.dynamics import dynamics_of
from magail.envs.features.reference import Reference
from magail.envs.tasks.footwork import Footwork
from magail.envs.tasks.hardware import delayed
from magail.envs.tasks.randomise import Randomisation

EVERY = torch.ones(8, dtype=torch.bool)


def source_of(text=None, name="dog.xml", **kwargs):
    Path(name).write_text(text or robots.mjcf())
    return EnvSource("Robot", {"body": name} | kwargs)


def tracking(qpos=None):
    qpos = torch.tensor(robots.trot()[0] if qpos is None else qpos).float()
    qvel = torch.gradient(qpos, spacing=0.02, dim=0)[0][:, [0, 1, 2, *range(4, 19)]]
    return source_of(reference=Reference(("trot",), (len(qpos),), (1.0,), qpos, qvel))


def assert_steps_as_its_file(source, path):
    model, random = mujoco.MjModel.from_xml_path(str(path)), np.random.default_rng(0)
    data, robot = mujoco.MjData(model), source.robot
    with source.plain() as env:
        env.reset(seed=0)
        data.qpos[:] = env.unwrapped.data.qpos
        for action in random.normal(size=(10, model.nu)) * 3:  # enough to reach the torque limits
            env.step(action)
            data.ctrl[:] = robot.default + robot.scale * action
            mujoco.mj_step(model, data, round(robot.dt / model.opt.timestep))
        np.testing.assert_allclose(env.unwrapped.data.qpos, data.qpos, atol=1e-3)
    assert not any("chose" in note for note in robot.notes)


@pytest.mark.parametrize("rate", [50, 100])
def test_a_robot_steps_as_plain_mujoco_steps_its_file(rate):
    assert_steps_as_its_file(source_of(control_rate=rate), "dog.xml")


@pytest.mark.parametrize("path", ["g1/g1_primitives.xml", "go2/go2_primitives.xml"])
def test_so_do_real_robots(data, path):
    path = data / "robots" / path
    assert_steps_as_its_file(EnvSource("Robot", {"body": path}), path)


def test_the_g1_is_compared_on_beyondmimics_links_and_keeps_two_capsules_a_foot(data):
    robot = EnvSource("Robot", {"body": data / "robots/g1/g1_primitives.xml"}).robot
    parts = ("hip_roll", "knee", "ankle_roll", "shoulder_roll", "elbow", "wrist_yaw")
    wanted = {f"{side}_{part}_link" for side in ("left", "right") for part in parts}
    assert {robot.model.body(link).name for link in robot.links} == wanted | {
        "pelvis",
        "torso_link",
    }
    cheap = cheap_model(robot.model, robot.dt)
    assert cheap.geom_contype[cheap.geom_bodyid == robot.feet[0]].sum() == 2
    assert (cheap.opt.timestep, robot.model.opt.timestep) == (0.01, 0.005)
    assert np.array_equal(cheap.actuator_biasprm, robot.model.actuator_biasprm)


def test_an_ankles_small_link_is_no_foot():
    ankle = (
        '<body pos="0 0 -0.19"><geom size="0.02" pos="0 0 -0.004"/>'
        '<body name="{}"><geom size="0.02" pos="0 0 -0.01"/></body></body>'
    )
    text = robots.mjcf().replace('<geom size="0.02" pos="0 0 -0.2"/>', ankle)
    Path("dog.xml").write_text(text.format(*"abcd"))
    robot = EnvSource("Robot", {"body": "dog.xml"}).robot
    assert [robot.model.body(foot).name for foot in robot.feet] == list("abcd")


def test_missing_gains_follow_from_the_armature_and_are_printed():
    robot = source_of(robots.mjcf(actuator='<motor joint="{}" gear="2" ctrlrange="-10 10"/>')).robot
    assert robot.stiffness == pytest.approx([0.01 * (20 * np.pi) ** 2] * 12)
    assert robot.damping == pytest.approx([4 * 0.01 * 20 * np.pi] * 12)
    assert robot.model.actuator_forcerange.tolist() == [[-20, 20]] * 12
    assert "stiffness 39.48" in robot.notes[0] and "RR_calf" in robot.notes[0]


def test_a_urdf_floats_and_takes_its_configs_gains():
    Path("dog.urdf").write_text(robots.urdf())
    config = "urdf: dog.urdf\nstiffness: {'*calf': 50}\npose: {'*thigh': 0.8, '*calf': -1.6}"
    robot = source_of(config, "dog.yaml").robot
    assert robot.model.nq == 19 and robot.joint_names == robots.NAMES
    assert robot.stiffness[2] == 50 and set(robot.torque) == {40} and set(robot.speed) == {21}
    assert robot.stance[2] == pytest.approx(0.4 * np.cos(0.8) + robots.FOOT)
    assert "trunk.dae" in robot.notes[0]


WELDED = '<link name="world"/><joint name="weld" type="fixed">'
WELDED += '<parent link="world"/><child link="trunk"/></joint>'


@pytest.mark.parametrize(
    ("name", "text", "rate", "words"),
    [
        ("a.xml", robots.mjcf(root=""), 50, "fixed base. Give its first <body> a <freejoint/>"),
        ("a.urdf", robots.urdf(more=WELDED), 50, "fixed base: the joint weld"),
        (
            "a.urdf",
            robots.urdf('<mesh filename="hull.stl"/>'),
            50,
            "link trunk needs the mesh hull",
        ),
        ("a.xml", robots.mjcf(), 60, "does not divide the 200 .* Use 66.6667 or 50"),
    ],
    ids=range(4),
)
def test_a_robot_that_cannot_be_simulated_is_refused_in_its_formats_terms(name, text, rate, words):
    with pytest.raises(InputError, match=words):
        source_of(text, name, control_rate=rate)


def test_a_urdfs_package_paths_are_found_above_it():
    Path("dog/meshes").mkdir(parents=True), Path("dog/urdf").mkdir()
    corners = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    Path("dog/meshes/hull.obj").write_text(corners)
    text = robots.urdf('<mesh filename="package://dog_description/meshes/hull.obj"/>')
    assert source_of(text, "dog/urdf/dog.urdf").model.nmesh == 1


@pytest.mark.parametrize("make", [source_of, tracking])
def test_the_actor_sees_neither_place_nor_height_nor_velocity(make):
    source = make()
    env, seen = source.batched(8, physics="exact", threads=1), source.spec.sensor_dim
    before = env.reset(EVERY)[0]
    env.physics.qpos[:, :3] += 0.1
    env.physics.qvel[:, :3] += 1
    if make is source_of:
        env._advance()
    else:
        env._comparison = None
    after = env.observe()[0]
    assert torch.equal(before[:, -seen:], after[:, -seen:])
    privileged = slice(source.spec.state_dim, source.spec.state_dim + source.spec.privileged_dim)
    assert not torch.allclose(before[:, privileged], after[:, privileged])


def test_tracking_pays_most_on_the_reference_and_fails_far_from_it():
    env = tracking().batched(8, physics="exact", threads=1)
    env.play_from_first_frames(torch.zeros(8, dtype=torch.long))
    env.reset(EVERY)
    env.physics.qpos[7, 2] += 0.3
    step = env.step(torch.arange(8.0)[:, None].expand(8, 12))
    assert step.reward[0] > 0.8 and (step.reward[:7, 0].diff() < 0).all()
    assert step.terminated.tolist() == [False] * 7 + [True]


def start_shares(seconds, failures, visits):
    """Of the starts that lie up to 1.8 s before each second that has `failures`."""
    env = tracking(robots.trot(seconds=seconds)[0]).batched(8, threads=1)
    env.sampler.failures[list(failures)] = torch.tensor([*failures.values()]).float()
    env.sampler.visits[list(failures)] = torch.tensor(visits).float()
    times = env.sampler.draw(4000, env.generator) * env.dt
    return [
        float(((times > second - 1.4) & (times < second + 0.5)).float().mean())
        for second in failures
    ]


def test_episodes_start_more_often_just_before_where_they_fail():
    assert start_shares(10, {6: 1000}, [0]) == pytest.approx([0.45 + 0.51 * 0.19], abs=0.03)


def test_a_second_draws_starts_by_its_failures_a_visit_and_not_by_their_number():
    rare, frequent = start_shares(10, {3: 1000, 8: 1000}, [400_000, 100_000])
    assert (rare, frequent) == pytest.approx((0.09 + 0.1, 0.36 + 0.1), abs=0.03)


def test_a_second_that_no_policy_can_do_draws_no_more_starts_than_a_hard_one():
    hard, impossible = start_shares(10, {3: 1000, 8: 20_000}, [50_000, 50_000])
    assert impossible == pytest.approx(hard, abs=0.03)


def test_failures_that_an_earlier_checkpoint_counted_by_the_frame_are_kept():
    sampler = tracking(robots.trot(seconds=3)[0]).batched(8, threads=1).sampler
    sampler.load_state_dict({"failures": torch.ones(151)})
    assert sampler.failures.tolist() == [50, 50, 50, 1]
    assert sampler.visits.tolist() == [0] * 4


def test_a_delayed_action_arrives_in_its_substep():
    controls = delayed(torch.ones(2, 1), torch.zeros(2, 1), torch.tensor([[0.0], [1.5]]), 4)
    assert controls[..., 0].tolist() == [[1, 1, 1, 1], [0, 0.5, 1, 1]]


RANDOMISERS = {"random_friction": 0.9, "random_mass": 0.3, "random_com": 0.05, "random_gains": 0.3}
RANDOMISERS |= {"random_joint_zero": 0.05, "sensor_noise": 1, "action_delay": 0.008}


@pytest.mark.parametrize("option", RANDOMISERS)
@pytest.mark.parametrize("name", ["Robot", "Character", "Hopper"])
def test_each_randomiser_makes_like_simulations_differ(name, option):
    source = source_of() if name == "Robot" else EnvSource(name)

    def spread(randomisation):
        env, generator = source.batched(8, threads=1), torch.Generator().manual_seed(0)
        env.randomise(randomisation, 0)
        env.reset(EVERY, env.reset(EVERY)[1][:1].expand(8, -1))
        for _ in range(25):
            obs = env.step(
                torch.randn(1, source.spec.action_dim, generator=generator).expand(8, -1)
            ).next_obs
        return float(obs[:, : -3 if name == "Robot" else None].std(dim=0).max())

    assert spread(Randomisation()) < 1e-5 < spread(Randomisation(**{option: RANDOMISERS[option]}))


def test_jerky_actions_and_joints_at_their_limits_cost():
    env = source_of().batched(8, threads=1)
    weights = {"shuffling": 0}
    env.randomise(Randomisation(action_rate_coef=2, joint_limit_coef=1, reward_weights=weights), 0)
    env.reset(EVERY)
    assert not env.step(torch.zeros(8, 12)).penalty.any()
    env.physics.qpos[0, 7] = 0.9
    penalty = env.step(torch.full((8, 12), 0.5)).penalty
    beyond = float(env.physics.qpos[0, 7] - 0.98 * env.physics.model.jnt_range[1, 1])
    assert beyond > 0.01 and penalty.tolist() == pytest.approx([0.5 + beyond] + [0.5] * 7)


def test_a_held_command_is_seen_and_outlasts_the_time_limit():
    source_of()
    with gymnasium.make("Robot-v0", body="dog.xml").unwrapped as env:
        env.reset(seed=0)
        assert env.set_command((0.5, 0, -1))[-3:].tolist() == [0.5, 0, -1]
        env.task.age += 10_000
        obs, _, _, truncated, _ = env.step(np.zeros(12))
        assert obs[-3:].tolist() == [0.5, 0, -1] and not truncated


def test_the_references_own_targets_carry_the_robots_weight():
    standing = robots.trot()[0][:1].repeat(60, axis=0)
    source = tracking(standing)
    with source.plain() as env:
        env.reset(seed=0)
        for _ in range(50):
            env.step(np.zeros(12))
        held = env.unwrapped.data.qpos[2]
    model = mujoco.MjModel.from_xml_path("dog.xml")
    data = mujoco.MjData(model)
    data.qpos[:], data.ctrl[:] = standing[0], standing[0, 7:]
    mujoco.mj_step(model, data, 200)
    assert abs(held - robots.HEIGHT) < (robots.HEIGHT - data.qpos[2]) / 3


def test_rehearsed_actions_carry_the_robots_weight():
    env = source_of().batched(8, physics="exact", threads=1)
    standing = torch.tensor(robots.trot()[0][0, 2:])
    state = torch.nn.functional.pad(standing, (0, 18)).expand(8, -1)
    actions = env.actions_between(state, state)
    env.reset(EVERY, state)
    for _ in range(50):
        env.step(actions)
    assert float(env.physics.qpos[0, 2]) == pytest.approx(robots.HEIGHT, abs=0.005)


def test_a_quadrupeds_steps_are_those_of_its_front_feet():
    robot, path = source_of().robot, torch.tensor(robots.trot(seconds=4, period=0.4)[0])
    assert [robot.model.body(foot.body).name for foot in robot.front_feet] == ["FL_calf", "FR_calf"]
    cadence = Cadence.of([path], robot.rig, robot.dt, robot.front_feet)
    assert float(cadence.at(torch.tensor(0.4))) == pytest.approx(5)


def test_a_foot_that_a_clip_drags_is_lifted_and_a_planted_one_is_not():
    dragging = robots.trot(speed=0.6, lift=0)[0]
    source = tracking(dragging)
    robot, reference = source.robot, source.reference
    lifted = reference.qpos.double()
    lift = dynamics_of(robot, lifted, reference.qvel.double()).lift
    lifted[:, robot.angles] += torch.from_numpy(lift)
    heights, links = robot.rig.heights(lifted)
    front_left = heights[:, links == robot.feet[0]][:, 0]  # it swings in frames 25 to 37
    assert front_left[26:32].min() > 0.01 and front_left[42:45].abs().max() < 0.004


def test_footwork_pays_for_the_clips_steps_and_not_for_shuffling_or_dragging():
    qpos, toes = robots.trot(speed=0.8)
    source, frames = tracking(qpos), torch.arange(27, 36)
    footwork = Footwork(source.robot, source.reference, torch.device("cpu"))
    feet = torch.tensor(qpos[:, None, :3] + toes).float()
    env = source.batched(8, threads=1)
    env.events.clear()
    env.reset(EVERY)
    assert torch.allclose(footwork.feet.positions(env.physics), feet[env.frame], atol=1e-3)

    def paid(feet, heading=0.0):
        turn = torch.full((len(frames), 1), heading)
        return float(footwork(feet[frames - 1], feet[frames], frames, turn).mean())

    raised = feet + torch.tensor([0, 0, 0.2])
    assert paid(feet) > 0.9
    assert paid(raised) == pytest.approx(1)
    assert paid(raised * torch.tensor([-1, -1, 1]), np.pi) == pytest.approx(1)
    assert paid(raised * torch.tensor([0, 0, 1])) < 0.8
    assert paid(feet * torch.tensor([1, 1, 0])) < 0.6


@pytest.mark.parametrize(
    ("command", "legs", "cost"), [(1, 0, 1), (1, 1, 0.5), (1, 2, 0), (1, 3, 0), (0.15, 0, 0.5)]
)
def test_a_joystick_that_says_go_charges_until_half_of_the_feet_are_raised(command, legs, cost):
    source = source_of()
    env = source.batched(8, threads=1)
    state = torch.zeros(8, source.spec.state_dim)
    state[:, :17] = torch.tensor(source.robot.stance[2:])
    for leg in range(legs):
        state[:, 6 + 3 * leg : 8 + 3 * leg] = torch.tensor([1.3, -2.6])
    env.reset(EVERY, state)
    env.goal.command[:] = torch.tensor([command, 0, 0])
    env.step(torch.zeros(8, 12))
    assert env.term_means()["PenaltyTerm/shuffling"] == pytest.approx(0.15 * cost, abs=0.01)


@pytest.mark.parametrize(
    ("gait", "feet"), [({}, 2), ({"crawl": True}, 1), ({"crawl": True, "speed": 0}, 2)]
)
def test_a_crawl_asks_for_only_one_raised_foot(gait, feet):
    shuffling = source_of().batched(1, threads=1).shuffling
    shuffling.follow_gait([torch.tensor(robots.trot(seconds=4, period=1, **gait)[0])])
    assert shuffling.swinging == feet


@pytest.mark.parametrize(
    ("stiffness", "revision", "radians"), [(20, 5, 0.375), (150, 5, 0.25), (150, 4, 0.05)]
)
def test_an_action_moves_a_stiff_leg_far_but_not_a_stored_one(stiffness, revision, radians):
    Path("dog.xml").write_text(robots.mjcf().replace('kp="40"', f'kp="{stiffness}"'))
    assert Robot(read_body("dog.xml", revision)).scale == pytest.approx([radians] * 12)


def test_the_cheap_model_lets_the_solver_of_elliptic_cones_converge():
    text = robots.mjcf().replace("<option ", '<option cone="elliptic" impratio="100" ')
    model = source_of(text).robot.model
    option = cheap_model(model, 0.02).opt
    assert (option.solver, option.iterations) == (model.opt.solver, model.opt.iterations)
