"""`actions_if_any`: a method takes the expert's actions where all of the data has usable ones."""

import numpy as np
import pytest
import torch

import magail
from magail.base.errors import InputError
from magail.buffers.motion.library import MotionLibrary
from magail.buffers.motion.walk import walk_cycle
from magail.config.run import RunConfig
from magail.envs.source import EnvSource
from magail.envs.teams.source import TeamSource
from magail.experts.load import load_expert
from magail.experts.teams import load_teams


def recording(folder, name, width, actions=None):
    arrays = {"obs": np.linspace(0, 1, 4 * width).reshape(4, width)}
    if actions is not None:
        arrays["acts"] = np.array(actions, np.float32)
    path = folder / f"{name}.npz"
    np.savez(path, **arrays)
    return path


def load(paths, env, **options):
    return load_expert(paths, EnvSource(env), RunConfig(), **options)


def test_actions_are_kept_and_checked_if_every_file_has_them(tmp_path):
    first = recording(tmp_path, "first", 3, [0.5, -1.5, 3.0])
    second = recording(tmp_path, "second", 3, [1.5, 0.0, 0.25])
    expert = load([first, second], "Pendulum-v1", actions_if_any=True)
    assert expert.data.action.flatten().tolist() == [0.5, -1.5, 2.0, 1.5, 0.0, 0.25]
    assert expert.notes == (f"{first}: clipped 33.3% of its action values to the env's bounds.",)
    assert load([first, second], "Pendulum-v1").data.action is None


def test_data_without_actions_loads_without_a_note(tmp_path):
    expert = load([recording(tmp_path, "bare", 3)], "Pendulum-v1", actions_if_any=True)
    assert expert.data.action is None
    assert expert.notes == ()


def test_one_file_without_actions_leaves_the_states_of_all(tmp_path):
    full = recording(tmp_path, "full", 3, [0.5, -1.5, 0.0])
    bare = recording(tmp_path, "bare", 3)
    expert = load([full, bare], "Pendulum-v1", actions_if_any=True)
    plain = load([full, bare], "Pendulum-v1")
    assert expert.data.action is None
    assert torch.equal(expert.data.state, plain.data.state)
    assert expert.files == plain.files
    assert expert.notes == (f"{full}: ignored its actions, as {bare} has no usable ones.",)


def test_unusable_actions_are_dropped_with_the_reason_unless_they_are_required(tmp_path):
    path = recording(tmp_path, "odd", 4, [0, 1, 7])
    expert = load([path], "CartPole-v1", actions_if_any=True)
    assert expert.data.action is None
    assert len(expert.data) == 3
    (note,) = expert.notes
    assert "ignored its actions" in note
    assert "the action 7 in row 2" in note
    with pytest.raises(InputError, match="the action 7 in row 2"):
        load([path], "CartPole-v1", actions_if_any=True, use_actions=True)


def test_actions_of_another_env_are_still_refused(tmp_path):
    path = recording(tmp_path, "other", 3, np.full((3, 2), 0.5))
    with pytest.raises(InputError, match="2 values an action"):
        load([path], "Pendulum-v1", actions_if_any=True)


def test_motion_clips_are_left_alone():
    expert = load([walk_cycle()], "Humanoid-v5", actions_if_any=True)
    assert isinstance(expert.data, MotionLibrary)
    assert not any("actions" in note for note in expert.notes)


def test_teams_keep_their_actions_only_if_every_agent_has_them():
    pytest.importorskip("mpe2")
    env = TeamSource("mpe2.simple_spread_v4:parallel_env", {"N": 2})
    obs = np.linspace(0, 1, 3 * 12).reshape(3, 12)
    both = {"agent_0": {"obs": obs, "acts": [1, 2]}, "agent_1": {"obs": obs, "acts": [3, 4]}}
    run = RunConfig(central_disc=True)
    _, expert = load_teams([[both]], env, run, actions_if_any=True)
    assert expert.data[0].action.flatten().tolist() == [1, 2, 3, 4]
    assert expert.joint.action.tolist() == [[1, 3], [2, 4]]

    one = both | {"agent_1": {"obs": obs}}
    _, expert = load_teams([[one]], env, run, actions_if_any=True)
    assert expert.data[0].action is None
    assert expert.joint.action is None
    (note,) = expert.notes
    assert "agent agent_1 has no usable ones" in note


def test_a_crowd_has_the_actions_that_follow_from_its_positions(tmp_path):
    path = tmp_path / "tracks.csv"
    path.write_text("frame,id,x,y\n" + "".join(f"{10 * i},1,{0.5 * i},0\n" for i in range(6)))
    options = {"num_envs": 2, "clip_fps": 25}
    trainers = [magail.Trainer("Crowd", path, algo, **options) for algo in ("dac", "gail")]
    optional, required = (trainer.expert.data[0].action for trainer in trainers)
    assert torch.equal(optional, required)
