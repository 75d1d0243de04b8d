from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from support import ROOT, TINY, log_of

import magail
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.library import MotionLibrary
from magail.envs import EnvSource
from magail.envs.body import kinematics
from magail.envs.features.style import StyleFeatures
from magail.evaluation.metrics import motion as motion_metrics

EVERY_JOINT = """<mujoco><worldbody><body pos="0 0 1"><freejoint/><geom size="1"/>
<body pos="1 0 0" euler="10 20 30"><joint type="ball" pos="0 .1 0"/><geom size="1"/>
<body pos="0 1 0"><joint type="slide" axis="1 1 0" ref=".2"/>
<joint axis="1 2 3" pos=".1 0 0" ref="20"/>
<geom size="1"/></body></body></body></worldbody></mujoco>"""


def seeded():
    return torch.Generator().manual_seed(0)


def glide(rig, seconds=1.0, fps=30, speed=1.0, turn=0.0, rate=1.0, loop=False, height=1.3):
    """The body glides along an arc while its right hip swings once a second, times `rate`."""
    t = np.arange(round(seconds * fps) + 1) / fps
    qpos = np.tile(rig.model.qpos0, (len(t), 1))
    path = speed * (np.exp(1j * turn * t) - 1) / (1j * turn) if turn else speed * t + 0j
    qpos[:, :3] = np.stack([path.real, path.imag, height + 0 * t], axis=1)
    qpos[:, 3], qpos[:, 6] = np.cos(turn * t / 2), np.sin(turn * t / 2)
    qpos[:, 12] = -0.5 + 0.5 * np.sin(2 * np.pi * rate * t)
    return Clip("glide", qpos, None, fps, loop).fitted(rig)


def test_forward_kinematics_is_mujocos(humanoid):
    for model in (humanoid.model, mujoco.MjModel.from_xml_string(EVERY_JOINT)):
        data = mujoco.MjData(model)
        data.qpos[:] = np.random.default_rng(0).normal(size=model.nq)
        pose = kinematics.forward(model, torch.tensor(data.qpos))
        mujoco.mj_kinematics(model, data)
        np.testing.assert_allclose(torch.stack(pose.position), data.xpos, atol=1e-9)
        np.testing.assert_allclose(torch.stack(pose.rotation).flatten(1), data.xmat, atol=1e-9)


def test_features_and_the_policys_view_ignore_heading(humanoid):
    rng = np.random.default_rng(0)
    obs, lean = rng.normal(size=(20, 47)), Rotation.random(20, rng)
    turn = Rotation.from_euler("z", rng.uniform(-3, 3, (20, 1)))
    turned = obs.copy()
    obs[:, 1:5], turned[:, 1:5] = (
        lean.as_quat(scalar_first=True),
        -(turn * lean).as_quat(scalar_first=True),
    )
    turned[:, 22:25] = turn.apply(obs[:, 22:25])
    turned[:, 45:] = turn.apply(np.pad(obs[:, 45:], ((0, 0), (0, 1))))[:, :2]
    features, view = (
        StyleFeatures(humanoid.rig),
        magail.PPO(EnvSource("HumanoidDirection").spec).actor.frame_features,
    )
    obs, turned = torch.tensor(obs), torch.tensor(turned)
    torch.testing.assert_close(features(turned[:, :45]), features(obs[:, :45]))
    torch.testing.assert_close(view(turned), view(obs))
    assert features(obs[:, :45]).shape == (20, 45 + 12) and (features(obs[:, :45])[:, 1] >= 0).all()


@pytest.mark.parametrize("fps", [24, 120])
def test_windows_are_one_control_step_apart_and_inside_their_clip(humanoid, fps):
    library = MotionLibrary([glide(humanoid.rig, 0.5, fps, speed=2.0)], humanoid.rig, 0.015)
    qpos, qvel = library.sample_windows(300, 5, seeded())
    torch.testing.assert_close(qpos[..., 0], 0.03 * torch.arange(5.0).double().expand(300, 5))
    torch.testing.assert_close(qvel[..., 0], torch.full((300, 5), 2.0).double())
    with pytest.raises(magail.InputError, match="glide is too short"):
        library.sample_windows(1, 40, seeded())


@pytest.mark.parametrize("turn", [0.0, 0.8])
def test_a_loop_goes_on_without_drift(humanoid, turn):
    looped, long = (
        glide(humanoid.rig, seconds, turn=turn, loop=seconds == 1) for seconds in (1, 50)
    )
    library = MotionLibrary([looped, long], humanoid.rig, 0.015)
    times = torch.linspace(0.5, 49, 200)
    for ours, wanted in zip(
        library.at(torch.tensor(0), times), library.at(torch.tensor(1), times), strict=True
    ):
        torch.testing.assert_close(ours, wanted, atol=1e-6, rtol=0)


def test_a_clip_list_sets_how_often_each_clip_is_drawn(humanoid):
    Path("set").mkdir()
    for name, seconds, height in (("a", 1, 1.1), ("b", 3, 1.2), ("c", 2, 1.3), ("d", 2, 1.4)):
        glide(humanoid.rig, seconds, height=height).save(Path(f"set/{name}.npz"))
    entries = [
        "{file: a.npz, weight: null}",
        "{file: b.npz, weight: -1}",
        "{File: c.npz, Weight: 2e0}",
        "{file: d.npz, weight: 0}",
    ]
    Path("set/list.yaml").write_text(f"motions: [{', '.join(entries)}]")
    library = magail.Trainer("HumanoidDirection", "set/list.yaml", "amp", **TINY).expert.data
    drawn = (library.sample_states(4000, seeded())[:, 0] * 10).round().long().bincount(
        minlength=15
    )[11:] / 4000
    assert drawn.tolist() == pytest.approx([0.125, 0.375, 0.5, 0], abs=0.03)


def test_playback_speed_scales_steps_and_velocities_alike(humanoid):
    glide(humanoid.rig).save(Path("a.npz"))
    library = magail.Trainer(
        "HumanoidDirection", "a.npz", "amp", playback_speed=2, **TINY
    ).expert.data
    qpos, qvel = library.sample_windows(9, 2, seeded())
    assert qpos[:, 1, 0].tolist() == pytest.approx([0.03] * 9) and qvel[
        :, 0, 0
    ].tolist() == pytest.approx([2] * 9)


def test_a_mirror_image_swaps_the_sides_in_mujoco(humanoid):
    model, rng = humanoid.model, np.random.default_rng(0)
    state = torch.tensor(rng.normal(size=24)), torch.tensor(rng.normal(size=23))
    places = []
    for qpos, qvel in (state, humanoid.rig.mirror(*state)):
        data = mujoco.MjData(model)
        data.qpos[:], data.qvel[:] = qpos, qvel
        mujoco.mj_normalizeQuat(model, data.qpos)
        mujoco.mj_integratePos(model, data.qpos, data.qvel, 0.3)
        mujoco.mj_kinematics(model, data)
        places.append(data)
    for name, twin in (("left_hand", "right_hand"), ("right_foot", "left_foot"), ("head", "head")):
        np.testing.assert_allclose(
            places[1].geom(twin).xpos, places[0].geom(name).xpos * (1, -1, 1), atol=1e-9
        )
    both = MotionLibrary([glide(humanoid.rig)], humanoid.rig, 0.015, mirror=True).sample_states(
        1000, seeded()
    )
    assert float((both[:, 10] != 0).float().mean()) == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
def test_recorded_demonstrations_serve_as_clips():
    expert = ROOT / "buffers/expert.pth"
    library = magail.Trainer(
        "HumanoidDirection", expert, "amp", expert_episodes=1, **TINY
    ).expert.data
    # From the second frame on, as a reset leaves the first quaternion unnormalised.
    qpos, qvel = library.at(torch.tensor(0), 0.015 * torch.arange(1, 1000).double())
    torch.testing.assert_close(
        torch.cat([qpos[:, 2:], qvel], 1).float(), magail.read_demonstrations(expert).state[1:1000]
    )


def test_amp_needs_no_data_and_logs_its_tags(cli):
    unpenalised = {"speed_error_coef": 0, "cadence_coef": 0, "fall_penalty": 0}
    run = magail.train("HumanoidDirection", algo="amp", steps=1, **TINY | unpenalised)
    (row,) = log_of(run.folder)
    assert all(
        row[f"amp/{tag}"]
        for tag in ("loss", "disc_acc", "real_score", "fake_score", "real_reward", "fake_reward")
    )
    task, style_reward, total = (float(row[f"Reward/rewards{end}"]) for end in ("_t", "_i", ""))
    assert (
        0 <= task <= 1
        and 0 <= style_reward <= 1
        and total == pytest.approx(0.5 * task + 0.5 * style_reward)
    )
    report = cli("eval", "--model", run.model, "--episodes", 1, "--json")
    assert {
        "pose_error",
        "pose_error_standing",
        "foot_sliding",
        "jerk",
        "goal_reward",
    } <= report.keys()


def test_pose_error_forgives_place_heading_and_tempo_within_limits(humanoid):
    rig = humanoid.rig
    library = MotionLibrary([glide(rig, loop=True)], rig, 0.015)

    def error(**changes):
        return motion_metrics.pose_error(
            [torch.tensor(glide(rig, 4.2, 1 / 0.015, **changes).qpos)], library
        )

    assert max(error(speed=3, turn=1), error(rate=0.6), error(rate=1.8)) < 0.003
    assert min(error(rate=0.15), error(rate=4)) > 0.008


def test_pose_error_is_the_mean_distance_of_the_links(humanoid):
    rig = humanoid.rig
    still = glide(rig, 3, rate=0)
    bent = still.qpos.copy()
    bent[:, 13] = -np.pi / 3  # the right knee: the foot's link lies 0.47 m from it, the shin's 0.02
    found = motion_metrics.pose_error([torch.tensor(bent)], MotionLibrary([still], rig, 0.015))
    assert found == pytest.approx((0.47 + 0.02) / 12, abs=5e-4)


def test_sliding_and_jerk_of_known_motions(humanoid):
    rig, t = humanoid.rig, torch.arange(50).double() * 0.015
    qpos = torch.tensor(rig.model.qpos0).repeat(50, 1)
    qpos[:, 2] -= rig.lowest(qpos)
    qpos[:, 0] = 0.7 * t
    assert motion_metrics.foot_sliding([qpos], rig, 0.015) == pytest.approx(0.7)
    qpos[:, 2] += 1 + t**3
    assert motion_metrics.foot_sliding([qpos], rig, 0.015) == 0
    assert motion_metrics.jerk([qpos], rig, 0.015) == pytest.approx(6)


@pytest.mark.slow
def test_the_preset_speeds_up_captured_clips_unless_a_playback_speed_is_given():
    def duration(**options):
        trainer = magail.Trainer("HumanoidDirection", algo="amp", num_envs=1, **options)
        return trainer.expert.data.clips[0].duration

    assert [duration(), duration(playback_speed=1)] == pytest.approx([0.84 / 1.3, 0.84])


@pytest.mark.slow
def test_pure_imitation_is_not_held_to_the_commanded_speed():
    def penalty(**options):
        trainer = magail.Trainer("HumanoidDirection", algo="amp", num_envs=1, **options)
        return trainer.config.run.speed_error_coef

    assert penalty(task_weight=0) == 0 < penalty()
