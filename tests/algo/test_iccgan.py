"""ICCGAN, compositions and policies with a history."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, TINY, TINY_FLAGS, log_of, same_weights

import magail
from magail.algo.config import DiscConfig
from magail.algo.iccgan import WindowDiscrim, as_windows
from magail.buffers.motion.clip import Clip
from magail.envs import EnvSource
from magail.envs.features.heading import turn_quat, turn_vector
from magail.envs.features.links import LinkGroup
from magail.viewer.ghost import Ghost

SMALL = TINY | {"disc_gru": 8}
ARMS = {
    "clips": "clips/arms.npz",
    "key_links": ["*arm", "*hand"],
    "parent_link": "torso",
    "ob_horizon": 3,
}
LEGS = {"clips": "clips/legs.npz", "key_links": ["pelvis", "*thigh", "*shin", "*foot"], "weight": 3}
TRAIN = ["train", "--steps", 1, "--out", "run", *TINY_FLAGS]


@pytest.fixture(scope="module")
def source():
    return EnvSource("Character")


@pytest.fixture(autouse=True)
def clips(source, elsewhere):
    """The arms' clip bends an elbow. The legs' glides at 1 m/s, and swings a hip."""
    time = np.linspace(0, 1, 31)
    for name, joint in (("arms", "left_elbow"), ("legs", "left_hip_y")):
        qpos = np.tile(source.character.stance, (31, 1))
        qpos[:, source.model.joint(joint).qposadr[0]] = -0.2 - 0.6 * time
        qpos[:, 0] = time * (name == "legs")
        Clip(name, qpos, None, 30).fitted(source.rig).save(Path(f"clips/{name}.npz"))


def learner(env="CharacterHeading", parts=None, **options):
    parts = parts or {"arms": ARMS, "legs": LEGS}
    return magail.Trainer(env, algo="iccgan", discriminators=parts, **SMALL | options).algo


def test_the_hinge_loss_and_reward_by_hand():
    disc = learner().disc[0]
    fake = torch.tensor([[-2.0, 0.5]])
    real = torch.tensor([[3.0, 0.0]])
    assert float(disc.objective.loss(fake, real)) == (0 + 1) / 2 + (0 + 1.5) / 2
    disc.linear.weight.data.zero_()
    disc.linear.bias.data = fake[0].repeat(16)
    windows = torch.zeros(1, 3, disc.normalizer.size)
    assert disc.reward(windows, torch.tensor([3])).tolist() == [(-1 + 0.5) / 2]


def test_frames_before_the_valid_ones_change_no_score_or_penalty():
    disc, lengths = WindowDiscrim(4, DiscConfig(disc_gru=8, disc_hidden=(8,))), torch.tensor([2, 5])
    windows = torch.randn(2, 5, 4)
    other = torch.cat([torch.randn(2, 3, 4), windows[:, 3:]], dim=1)
    one, two = disc(windows, lengths), disc(other, lengths)
    assert one.shape == (2, 32) and torch.equal(one[0], two[0]) and not torch.equal(one[1], two[1])
    assert torch.allclose(one[0], disc(windows[:1, 3:], lengths[:1])[0], atol=1e-6)


def test_the_penalty_is_of_the_slope_at_the_blend():
    disc, length = (
        WindowDiscrim(2, DiscConfig(disc_gru=4, disc_hidden=(4,))).double(),
        torch.tensor([3]),
    )
    real, fake = torch.randn(2, 1, 3, 2).double()
    blend, nudges = 0.75 * real + 0.25 * fake, 1e-6 * torch.eye(6).double().view(6, 1, 3, 2)
    slope = torch.stack(
        [(disc(blend + n, length) - disc(blend - n, length)).sum() / 2e-6 for n in nudges]
    )
    penalty = disc.penalty(real, fake, length, torch.tensor([0.25]).double())
    assert penalty.item() == pytest.approx((slope.norm().item() - 1) ** 2, rel=1e-4)


def test_window_features_are_the_links_in_the_last_heading_frame(source):
    part = learner().buffer_exp.parts[1]
    states = part.sample(3, 5, torch.Generator())
    seen = part.group.window(part.group.frames(states), 1 / 30)
    assert seen[0, :, 0].tolist() == pytest.approx(
        [-4 / 30, -3 / 30, -2 / 30, -1 / 30, 0], abs=1e-5
    )
    angle = torch.tensor(2.5).expand(3, 5)
    states[..., 1:5], states[..., 33:36] = (
        turn_quat(states[..., 1:5], angle),
        turn_vector(states[..., 33:36], angle),
    )
    assert torch.allclose(part.group.window(part.group.frames(states), 1 / 30), seen, atol=1e-5)


def test_a_group_with_a_parent_sees_nothing_below_it(source):
    group = LinkGroup(source.rig, ["left_hand"], "torso")
    qpos = torch.tensor(source.character.stance).repeat(2, 1)
    qpos[1, :10] = torch.tensor([3, 1, 2, 0.5, 0.5, 0.5, 0.5, 0.3, 0.2, 0.1])
    assert group.positions(qpos).flatten().tolist() == pytest.approx(
        [0, 0.185, 0.25 - 0.54] * 2, abs=1e-6
    )


def test_windows_cross_rollouts_but_never_a_reset():
    algo, states, ends = learner(episode_steps=9, rollout_steps=2), [], []
    part, checked = algo.buffer_exp.parts[1], set()
    for _ in range(10):
        algo.collect()
        flat = as_windows(algo.part_rewards[1].rows, part)
        windows, lengths = (each.unflatten(0, (2, 4)) for each in flat)
        for t in range(2):
            states.append(algo.buffer.state[t, 0].clone())
            own = torch.stack([*states[-4:], algo.buffer.next_state[t, 0]])
            assert lengths[t, 0] == len(own)
            expected = part.group.window(part.group.frames(own[None]), 1 / 30)[0]
            assert torch.allclose(windows[t, 0, -len(own) :], expected, atol=1e-5)
            checked.add(len(own))
            if algo.buffer.terminated[t, 0] or algo.buffer.truncated[t, 0]:
                ends.append(t), states.clear()
    assert checked == {2, 3, 4, 5} and len(ends) >= 2


def test_a_fall_sets_every_reward_and_each_head_has_its_weight():
    algo = learner(terminate_reward=-25, rollout_steps=60)
    algo.collect()
    rewards, fell = algo.rewards()[0], algo.buffer.terminated
    assert fell.any() and (rewards[fell] == -25).all() and rewards[~fell].abs().max() <= 1
    assert torch.equal(rewards[~fell][:, 2], algo.buffer.task_reward[~fell][:, 0])
    assert algo.advantage_weights()[0, 0].tolist() == [0.125, 0.375, 0.5]
    summed = learner(terminate_reward=-25, rollout_steps=60, critic_heads=False)
    summed.collect()
    assert (algo.critic.linear.out_features, summed.critic.linear.out_features) == (3, 1)
    assert (summed.rewards()[0][summed.buffer.terminated] == -25).all()


def test_scaling_one_heads_reward_leaves_the_actors_update_alone():
    def updated(scale):
        algo = learner(optimizer="adam")  # SOAP would magnify the rounding
        algo.collect()
        algo.critic.linear.weight.data.zero_(), algo.critic.linear.bias.data.zero_()
        algo.update_ppo(algo.rewards()[0] * torch.tensor([scale, 1, 1]))
        return algo.actor.linear.weight

    assert torch.allclose(updated(1), updated(1000), atol=1e-6)


def test_the_commanded_speed_chooses_the_discriminator():
    parts = {"slow": LEGS | {"commanded_speed": [0, 1]}, "fast": LEGS | {"commanded_speed": [1, 9]}}
    algo = learner(parts=parts, num_envs=16)
    algo.collect()
    fast = algo.buffer.goal[..., 2] > 1
    assert fast.any() and not fast.all()
    assert torch.equal(algo.shares(), torch.stack([~fast, fast], dim=-1).float())


def test_starts_and_the_ghost_take_arms_and_legs_from_their_own_clips(source):
    motion = learner().buffer_exp
    elbow, hip = (source.model.joint(name).qposadr[0] for name in ("left_elbow", "left_hip_y"))
    states = motion.sample_states(200, torch.Generator())
    assert (states[:, [elbow - 2, hip - 2]] <= -0.2).all() and (states[:, 33] > 0.99).all()
    assert abs(np.corrcoef(states[:, elbow - 2], states[:, hip - 2])[0, 1]) < 0.3
    qpos = source.character.stance.copy()
    qpos[[elbow, hip]] = (-0.7, -0.3)
    assert Ghost(motion).follow(qpos)[[elbow, hip]] == pytest.approx([-0.7, -0.3], abs=0.02)


def test_each_window_has_a_playback_speed_within_the_range():
    part = learner(parts={"legs": LEGS | {"playback_speed": [0.5, 2]}}).buffer_exp.parts[0]
    speeds = part.sample(300, 5, torch.Generator())[..., 33]
    assert (
        0.5 <= speeds.min() < 0.55 and 1.95 < speeds.max() <= 2 and speeds.std(dim=1).max() < 1e-5
    )


@pytest.mark.slow
def test_a_composition_logs_resumes_exactly_and_is_scored_by_group(cli):
    options = SMALL | {"env": "CharacterTarget", "discriminators": {"arms": ARMS, "legs": LEGS}}
    options |= {"history": 3, "gru": 8, "observe": "links", "episode_steps": 12, "rehearse": 64}
    magail.train(out="whole", steps=192, **options)
    magail.train(out="halves", steps=64, **options)
    cli("train", "--out", "halves", "--resume", "--steps", 192)
    assert same_weights("whole/last.pth", "halves/last.pth")
    assert {"score_real/arms", "score_fake/legs", "train/lifetime", "train/task_reward_0"} <= set(
        log_of("whole")[0]
    )
    assert b"clips/" not in Path("whole/model.pth").read_bytes()
    shutil.move("clips", "moved")
    result = cli("eval", "--model", "whole", "--episodes", 1, "--expert", "moved", "--json")
    assert set(result["pose_error"]) == {"arms", "legs"} and 0 <= result["goal_reward"] <= 1
    assert "pose_error" not in cli("eval", "--model", "whole", "--episodes", 1, "--json")
    assert "discriminator legs" in cli.refuses(
        "eval", "--model", "whole", "--expert", "moved/arms.npz"
    )


def test_a_policy_with_a_history_remembers_until_it_is_reset():
    policy = magail.Trainer("Hopper", algo="ppo", history=3, gru=8, **TINY).policy
    obs = np.random.default_rng(0).normal(size=(5, 2, 11))
    together = np.array([policy(rows) for rows in obs])
    policy.reset([True, False])
    again = policy(obs[0])
    assert np.array_equal(again[0], together[0, 0]) and not np.allclose(
        again[1], together[0, 1], atol=1e-7
    )
    policy.reset()
    assert np.array([policy(row) for row in obs[:, 1]]) == pytest.approx(together[:, 1], abs=1e-7)
    policy.reset()
    assert [policy(row) for row in obs[2:, 1]][-1] == pytest.approx(together[-1, 1], abs=1e-7)


def test_the_rollout_sees_what_a_loaded_policy_would():
    trainer = magail.Trainer("Hopper", algo="ppo", history=3, **TINY | {"episode_steps": 6})
    algo, memory = trainer.algo, None
    algo.collect()
    for t in range(16):
        memory = algo.actor.stack_frames(algo.buffer.state[t], memory)
        assert torch.equal(memory, algo.buffer.obs[t])
        memory = memory * ~(algo.buffer.terminated | algo.buffer.truncated)[t, :, None]


@pytest.mark.slow
def test_rehearsal_teaches_the_clips_targets(source):
    options = SMALL | {"num_envs": 32, "hidden": 64, "rehearse": 8192}
    algo = magail.Trainer("Character", "clips/arms.npz", "iccgan", **options).algo
    algo.collect()
    elbow, states = (
        source.model.joint("left_elbow"),
        algo.buffer_exp.sample_states(50, torch.Generator()),
    )
    targets = algo.policy(states)[:, elbow.id - 1]
    assert (targets - states[:, elbow.qposadr[0] - 2]).abs().mean() < 0.15 < targets.abs().mean()


def test_the_published_preset_has_the_papers_sizes():
    trainer = magail.Trainer("CharacterTarget", algo="iccgan", preset="published", num_envs=2)
    actor, disc = trainer.algo.actor, trainer.algo.disc[0]
    assert (actor.history, actor.frame, actor.gru, actor.hidden) == (4, 195, 256, (1024, 512))
    assert (disc.encoder.gru.hidden_size, trainer.config.disc.terminate_reward) == (256, -25)


@pytest.mark.parametrize(
    "example",
    sorted(set((ROOT / "docs/examples").glob("*.yaml")) - {ROOT / "docs/examples/g1_tracker.yaml"}),
    ids=lambda p: p.stem,
)
@pytest.mark.slow
def test_the_examples_train(cli, data, example):
    clips = data / "motion" / ("deepmimic/humanoid3d_run.txt" if example.stem == "steer" else "")
    assert "warning" not in cli.run([*TRAIN, "--config", example, "--expert", clips])[2]
    assert Path("run/model.pth").exists()


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("key_links: [left_hnad]", "Did you mean left_hand"),
        ("parent_link: tosro", "Did you mean torso"),
        ("key_links: []", "is empty"),
        ("key_links: torso, parent_link: torso", "is empty"),
        ("weight: -1", "weight must be"),
        ("weight: 0", "weight must be"),
        ("weight: .nan", "weight must be"),
        ("ob_horizon: 1", "ob_horizon must be"),
        ("ob_horizon: 40", "too short"),
        ("playback_speed: [2, 1]", "[least, greatest]"),
        ("commanded_speed: [0, 1]", "No discriminator counts just above 1 m/s"),
        ("commanded_speed: [3, 4]", "would never count"),
        ("clips: nowhere.bvh", "does not exist"),
        ("key_link: head", "Did you mean key_links"),
    ],
)
def test_a_bad_composition_is_refused_before_training(cli, part, message):
    Path("c.yaml").write_text(
        f"env: CharacterHeading\nexpert: clips/legs.npz\ndiscriminators: {{top: {{{part}}}}}"
    )
    assert message in cli.refuses(*TRAIN, "--config", "c.yaml")
    assert not Path("run").exists()
