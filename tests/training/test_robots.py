"""From a robot's file and a clip to an exported policy."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import robots
import torch
import yaml
from support import ROOT, TINY, TINY_FLAGS, same_weights

import magail
from magail.envs.features.dynamics import foot_heights

DOG = {"body": "dog.xml", "trial_episodes": 0, "minibatch_size": 32} | TINY
BARE = DOG | {"standing_ends": False}  # the clips alone, whose episodes are short
TRACK = ["train", "--env", "Robot", "--body", "dog.xml", "--steps", 1, *TINY_FLAGS]


@pytest.fixture(autouse=True)
def files():
    Path("dog.xml").write_text(robots.mjcf())
    Path("clips").mkdir()
    robots.write_mimickit("clips/trot.pkl", robots.trot()[0])
    robots.write_mimickit("clips/amble.pkl", robots.trot(seconds=0.6, speed=0.2)[0])


@pytest.mark.parametrize("algo", ["track", "add", "amp"])
@pytest.mark.slow
def test_a_resumed_run_ends_as_one_left_alone(algo):
    for out, counts in (("whole", [192]), ("parts", [64, 192])):
        for steps in counts:
            magail.train("Robot", "clips/trot.pkl", algo, out=out, resume=True, steps=steps, **DOG)
    assert same_weights("whole/last.pth", "parts/last.pth", ("actor", "critic"))


@pytest.mark.parametrize("algo", ["track", "add"])
@pytest.mark.slow
def test_tracking_is_learned(algo):
    options = {"body": "dog.xml", "num_envs": 64, "minibatch_size": 256, "hidden": 32, "threads": 1}
    options |= {"rollout_steps": 16, "standing_ends": False}
    options |= {"gamma": 0.8, "push_speed": 0, "policy_average": 0.5, "trial_episodes": 0}
    # The reference's own actions nearly suffice, so the policy begins with a fault.
    with magail.Trainer("Robot", "clips/trot.pkl", algo, **options) as trainer:
        for actor in (trainer.algo.actor, trainer.algo.policy):
            actor.linear.bias.data[::3] = 1.5
        before = trainer.evaluate()
        trainer.train(60_000)
        after = trainer.evaluate()
    assert after["Eval/fall_rate"] == 0
    assert after["Eval/link_error"] < 0.7 * before["Eval/link_error"]


@pytest.mark.slow
def test_a_folder_is_one_policy_and_each_clip_is_scored(cli):
    cli(*TRACK, "--expert", "clips", "--no-standing-ends", "--out", "run")
    shutil.rmtree("clips"), Path("dog.xml").unlink()  # the model holds both
    scores = cli("eval", "--model", "run", "--episodes", 2, "--json")
    assert list(scores["link_error_by_clip"]) == ["amble.pkl", "trot.pkl"]
    one = cli("eval", "--model", "run", "--episodes", 1, "--clip", "trot", "--json")
    assert one["clip_speed"] == pytest.approx(0.4, abs=1e-3)
    assert {"success_rate", "link_error", "drift", "peak_torque", "action_rate"} < one.keys()
    assert "--clip: amble, trot" in cli.refuses("export", "--model", "run")
    assert cli("collect", "--model", "run", "--episodes", 1, "--out", "d.pth")
    assert cli("report", "run", "--episodes", 1, "--no-video")


def test_eval_says_in_which_second_of_which_clip_episodes_fail():
    qpos = robots.trot(seconds=4.0, speed=0.0)[0]
    qpos[:] = qpos[0]
    robots.write_mimickit("clips/amble.pkl", qpos)
    seconds = np.linspace(0, 4, len(qpos))
    qpos[:, 2] += 0.5 * np.clip(seconds - 2, 0, 1) ** 2  # it floats off, 0.25 m high at 2.7 s
    robots.write_mimickit("clips/trot.pkl", qpos)
    with magail.Trainer("Robot", "clips", **BARE) as trainer:
        trainer.save("model.pth")
    scores = magail.evaluate("model.pth", episodes=4)
    # Put back on the reference, it falls out of the air again.
    assert scores["failures"] == [
        {"clip": "trot.pkl", "second": second, "cause": "fall", "episodes": 2} for second in (2, 3)
    ]
    assert scores["fall_rate"] == scores["success_rate"] == 0.5
    assert scores["failures_a_minute"] == pytest.approx(4 / (4 * 4 / 60))
    assert "failures" not in magail.evaluate("model.pth", episodes=1, clip="amble")


@pytest.mark.parametrize("standing_ends", [False, True])
def test_a_skipped_move_is_no_fall_and_is_listed_at_the_clips_own_second(standing_ends):
    qpos = robots.trot(seconds=4.0, speed=0.0)[0]
    qpos[:] = qpos[0]
    seconds = np.linspace(0, 4, len(qpos))
    heading = np.interp(seconds, [2, 2.5, 3, 3.5], [0, 1.6, 1.6, 0])  # with its legs still
    qpos[:, 3] = np.cos(heading / 2)
    qpos[:, 6] = np.sin(heading / 2)
    robots.write_mimickit("turn.pkl", qpos)
    with magail.Trainer("Robot", "turn.pkl", **BARE | {"standing_ends": standing_ends}) as trainer:
        trainer.save("model.pth")
    scores = magail.evaluate("model.pth", episodes=2)
    assert scores["success_rate"] == scores["fall_rate"] == 0
    assert scores["failures"] == [
        {"clip": "turn.pkl", "second": 2, "cause": "skipped move", "episodes": 2}
    ]


def test_a_shipped_robot_model_asks_for_its_robot(cli):
    refusal = cli.refuses("eval", "--model", ROOT / "weights/g1_tracker.pth")
    assert "does not hold its robot. Pass that as --body" in refusal


def test_a_run_on_a_data_set_is_validated_on_excerpts_and_eval_plays_every_clip(monkeypatch):
    monkeypatch.setattr("magail.scenarios.body.DATA_SET_SECONDS", 1.0)
    monkeypatch.setattr("magail.scenarios.body.EXCERPT_SECONDS", 0.2)
    with magail.Trainer("Robot", "clips", **BARE) as trainer:
        assert trainer.evaluate()["Eval/length"] == 9
        excerpts = trainer.source.reference.excerpts(3, 40)
        model = trainer.save("run")
    assert excerpts.names == ("0-amble.pkl", "1-trot.pkl", "2-trot.pkl")
    assert excerpts.lengths == (31, 40, 40)
    assert excerpts.qpos[[31, -1], 0].tolist() == pytest.approx([0, 0.4], abs=1e-3)
    scores = magail.evaluate(model, expert="clips", episodes=1)
    assert list(scores["success_by_clip"]) == ["amble.pkl", "trot.pkl"]


def test_a_model_does_not_hold_a_data_set_and_tracks_the_clips_that_it_is_given(cli, monkeypatch):
    monkeypatch.setattr("magail.scenarios.body.DATA_SET_SECONDS", 1.5)
    for steps in (64, 128):
        magail.train("Robot", "clips", out="run", resume=True, steps=steps, **BARE)
    assert not any("reference" in torch.load(f"run/{name}.pth") for name in ("model", "last"))
    assert "Pass those to track as --expert" in cli.refuses("eval", "--model", "run")
    robots.write_mimickit("new.pkl", robots.trot(speed=0.3)[0])
    scores = magail.evaluate("run", expert="new.pkl", episodes=1)
    assert scores["clip_speed"] == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(
    "before, after, words",
    [
        ('kp="40"', 'kp="100"', "the stiffness of its FL_hip is 100, and not 40"),
        ("0.8 -1.6", "0.6 -1.2", "the default angle of its FL_calf is -1.2, and not -1.6"),
        ("_", "_leg_", "it has the joint FL_leg_hip in the place of FL_hip"),
        ('<position joint="RR_hip" kp="40" kv="1.5" forcerange="-30 30"/>', "", "drives 11 joints"),
    ],
)
def test_a_body_that_is_not_the_models_is_refused_by_name(cli, before, after, words):
    with magail.Trainer("Robot", "clips/trot.pkl", **BARE) as trainer:
        model = trainer.save("run")
    Path("cat.xml").write_text(robots.mjcf().replace(before, after))
    init = ["train", "--env", "Robot", "--expert", "clips", "--init"]
    for command in (["eval", "--model"], ["export", "--model"], init):
        refusal = cli.refuses(*command, model, "--body", "cat.xml")
        assert "is for the robot of dog.xml, and cat.xml is another" in refusal
        assert words in refusal


def test_init_takes_a_trackers_critic_too_but_not_one_that_a_discriminator_paid():
    for algo, is_taken in (("track", True), ("add", False)):
        run = magail.train("Robot", "clips/trot.pkl", algo, out=algo, steps=64, **BARE)
        with magail.Trainer("Robot", "clips/amble.pkl", init=run.model, **BARE) as trainer:
            own = trainer.algo.critic.linear.weight
        assert torch.equal(own, torch.load(run.model)["critic"]["linear.weight"]) == is_taken


def test_a_trackers_critic_has_weight_decay_and_its_actor_none():
    algo = magail.Trainer("Robot", "clips", **BARE).algo
    assert (algo.optim_critic.decay, algo.optim_actor.decay) == (0.1, 0)


def test_the_critic_sees_what_the_actor_does_not():
    algo = magail.Trainer("Robot", "clips", **DOG).algo
    algo.collect()
    obs = algo.buffer.obs[0]
    moved = obs.clone()
    moved[:, : -algo.spec.sensor_dim] += 1
    assert torch.equal(algo.actor(obs), algo.actor(moved))
    values = [
        algo.critic(algo.critic.network_input(algo.actor.network_input(o), o)) for o in (obs, moved)
    ]
    assert not torch.allclose(*values)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "needs a clip to track"),
        (["--expert", "clips", "--algo", "iccgan"], "cannot drive a Robot"),
        (["--expert", "clips", "--history", 3], "no --history"),
        (["--expert", "clips", "--action-delay", 0.5], "one step at most"),
    ],
)
def test_options_that_cannot_work_are_refused(cli, flags, words):
    assert words in cli.refuses(*TRACK, *flags)


@pytest.mark.slow
def test_the_shipped_spin_kick_succeeds(cli, data):
    g1, model = data / "robots/g1", ROOT / "weights/g1_spinkick.pth"
    given = ["--body", g1 / "g1_primitives.xml", "--expert", g1 / "clips/g1_spinkick.pkl"]
    assert "trained on g1_spinkick.pkl" in cli.refuses("eval", "--model", model, *given[:2])
    scores = cli("eval", "--model", model, *given, "--episodes", 2, "--json")
    assert scores["success_rate"] == 1 and scores["link_error"] < 0.045


@pytest.mark.slow
def test_the_shipped_tracker_follows_a_clip_that_it_has_not_seen_and_no_dogs(cli, data):
    g1 = data / "robots/g1"
    given = ["eval", "--model", ROOT / "weights/g1_tracker.pth", "--body", g1 / "g1_primitives.xml"]
    clip = g1 / "clips/g1_walk.pkl"
    scores = cli(*given, "--expert", clip, "--episodes", 2, "--json")
    assert scores["success_rate"] == 1 and scores["link_error"] < 0.05
    assert "trot.pkl" in cli.refuses(*given, "--expert", "clips/trot.pkl")
    assert "dog.xml is another" in cli.refuses(*given[:-1], "dog.xml", "--expert", clip)


def test_a_policy_that_always_falls_does_not_gain_by_having_no_trials():
    with magail.Trainer("Robot", "clips/trot.pkl", **DOG | {"trial_episodes": 2}) as trainer:
        trainer.algo.policy.linear.bias.data[:] = 8
        metrics = trainer.evaluate(lambda _: True)
    assert metrics["Eval/fall_rate"] == metrics["Eval/trial_fall_rate"] == 1
    assert metrics["Eval/trial_return"] == 0 < metrics["Eval/return"]


@pytest.mark.slow
def test_a_joystick_gets_the_gait_at_lower_speeds_too():
    robots.write_mimickit("fast.pkl", robots.trot(speed=0.8)[0], loop=True)
    trainer = magail.Trainer("Robot", "fast.pkl", "amp", **DOG)
    clips, rig = trainer.algo.expert.clips, trainer.source.rig
    assert [clip.qvel[:, 0].mean() for clip in clips] == pytest.approx([0.8, 0.6, 0.4, 0.2])
    assert all(rig.lowest(torch.tensor(clip.qpos)).abs().max() < 1e-3 for clip in clips)
    assert any("shorter strides" in note for note in trainer.notes)
    assert len(magail.Trainer("Robot", "fast.pkl", "track", **DOG).expert.data.clips) == 1


def test_a_shorter_stride_still_lifts_and_plants_every_foot_of_a_trunk_that_leans():
    qpos = robots.trot(speed=0.8, lift=0.06)[0]
    qpos[:, 3:7] = [np.cos(0.02), 0, np.sin(0.02), 0]
    robots.write_mimickit("leaning.pkl", qpos, loop=True)
    with magail.Trainer("Robot", "leaning.pkl", "amp", **DOG | {"rehearse": 0}) as trainer:
        robot = trainer.source.robot
        given, *_, slowest = trainer.algo.expert.clips
    lifts = foot_heights(robot, given.qpos).clip(min=0)
    assert lifts.max(axis=0).min() > 0.04
    assert foot_heights(robot, slowest.qpos) == pytest.approx(lifts / 2, abs=1e-3)
    assert slowest.qpos[:, 5] == pytest.approx(given.qpos[:, 5] / 4, abs=1e-4)


@pytest.mark.slow
def test_an_action_counts_for_less_on_a_tail_and_the_exported_file_agrees():
    pytest.importorskip("onnxruntime")
    tail = '<body pos="-0.25 0 0"><joint name="tail" range="-1 1"/><geom size="0.03"/></body>'
    text = robots.mjcf(root=f"<freejoint/>{tail}").replace("0.3 1 0 0 0", "0.3 1 0 0 0 0")
    servo = '<position joint="tail" kp="5" kv="0.1" forcerange="-3 3"/>'
    Path("dog.xml").write_text(text.replace("<actuator>", f"<actuator>{servo}"))
    robots.write_mimickit("tail.pkl", np.insert(robots.trot()[0], 7, 0, axis=1))
    with magail.Trainer("Robot", "tail.pkl", **DOG) as trainer:
        env = trainer.source.batched(1, threads=1)
        env.reset(torch.ones(1, dtype=torch.bool))
        prior = env.base_action
        env.step(torch.ones(1, 13))
        assert (env.last - prior)[0].tolist() == pytest.approx([0.6] + [1] * 12, abs=1e-5)
        trainer.algo.policy.linear.bias[0] = 1
        magail.export(trainer.save("run"), "dog.onnx")  # which compares the file with the env


def test_a_small_robot_is_disturbed_less_and_no_less_again_when_it_resumes(monkeypatch):
    monkeypatch.setattr(robots, "BONE", 0.1)
    monkeypatch.setattr(robots, "HEIGHT", 0.16)
    Path("dog.xml").write_text(robots.mjcf())
    robots.write_mimickit("trot.pkl", robots.trot(speed=0.1, lift=0.02)[0])
    for steps in (64, 128):
        run = magail.train("Robot", "trot.pkl", out="run", resume=True, steps=steps, **BARE)
        config = yaml.safe_load((run.folder / "config.yaml").read_text())
        assert config["push_speed"] == pytest.approx(0.4 * 0.5**0.5, abs=0.01)
        assert config["random_com"] == pytest.approx(0.02 * 0.5, abs=0.001)
