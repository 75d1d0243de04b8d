"""PettingZoo envs, from their demonstrations to an exported policy."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from agents import Mixed, Relay, mixed_expert
from support import TINY, TINY_FLAGS, same_weights

import magail
from magail.algo.multi_agent.symmetry import symmetries
from magail.algo.networks.trunks import BlockTrunk
from magail.buffers.demos.demonstrations import Demonstrations
from magail.buffers.demos.symmetric import Entities, SymmetricDemonstrations
from magail.envs.protocol import EnvSpec

MIXED = ["train", "--env", "agents:Mixed", *TINY_FLAGS, "--steps", 1]
QUICK = {"hidden": 32, "disc_hidden": 32, "num_envs": 16, "rollout_steps": 15, "threads": 1}
QUICK |= {"minibatch_size": 128, "batch_size": 128, "lr_disc": 3e-3, "eval_episodes": 5}


@pytest.fixture
def demos():
    return magail.collect(mixed_expert, env=Mixed, episodes=10)


@pytest.mark.parametrize("listed", [True, False])
def test_no_transition_spans_two_agents_and_each_ends_alone(listed):
    trainer = magail.Trainer(Relay, algo="ppo", env_kwargs={"listed": listed}, **TINY)
    trainer.algo.collect()
    buffer = trainer.algo.members[0].buffer
    valid = buffer.valid
    (who, age, _), (same, older, echo) = buffer.state[valid].T, buffer.next_state[valid].T
    assert torch.equal(who, same) and torch.equal(age + 1, older)
    assert torch.equal(echo, buffer.action[valid][:, 0])
    assert torch.equal(buffer.task_reward[valid][:, 0], who)
    assert torch.equal(buffer.terminated[valid], (older == 3) & (who % 2 == 0))
    assert torch.equal(buffer.truncated[valid], (older == 3) & (who % 2 == 1))
    # An episode of 9 steps has 12 of agents, and the next one's first 7 have 10.
    assert (int(valid.sum()), trainer.algo.steps) == (4 * 22, 4 * 16)
    metrics = trainer.iterate()
    assert (metrics["Episode/length"], metrics["Episode/diverged"]) == (3, 0)


def test_eval_is_by_agent_and_in_all():
    scores = magail.evaluate(lambda obs: dict.fromkeys(obs, 0), env=Relay, episodes=2)
    assert scores["return_by_agent"] == {f"runner_{i}": 3 * i for i in range(4)}
    assert (scores["return_mean"], scores["return_total"], scores["fall_rate"]) == (4.5, 18, 0.5)


def test_like_agents_share_a_policy_unless_told_otherwise(cli):
    def teams(**options):
        roster = magail.Trainer(Mixed, algo="ppo", **TINY, **options).source.roster
        return {team.name: list(team.agents) for team in roster}

    assert teams() == {"mover": ["mover_0", "mover_1"], "caller": ["caller"]}
    assert list(teams(share_policy=False)) == ["mover_0", "caller", "mover_1"]
    assert list(teams(teams={"left": "*_0"})) == ["left", "caller", "mover"]
    assert "cannot share" in cli.refuses(*MIXED, "--algo", "ppo", "--teams", '{"all": "*"}')
    assert "mean caller?" in cli.refuses(*MIXED, "--algo", "ppo", "--teams", '{"a": ["calle"]}')


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "gail", "steps": 7000, "rehearse": 0},
        {
            "algo": "gail",
            "steps": 9000,
            "rehearse": 0,
            "central_disc": True,
            "central_critic": True,
        },
        {"algo": "bc", "steps": 9000, "lr_actor": 0.01},
    ],
    ids=["by team", "central", "cloned"],
)
@pytest.mark.slow
def test_unlike_teams_learn_together(demos, options):
    run = magail.train(Mixed, demos, **QUICK | options)
    scores = magail.evaluate(run.model, env=Mixed, episodes=5)
    assert scores["score"] > 0.7 and scores["return_by_team"]["caller"] > 12


@pytest.mark.slow
def test_actions_are_inferred_from_states_alone(demos, monkeypatch):
    monkeypatch.setattr("magail.algo.pretrain.inverse_dynamics.WARMUP_UPDATES", 150)
    monkeypatch.setattr("magail.algo.pretrain.cloning.EPOCHS", 32)
    states = [{agent: own["obs"] for agent, own in one.items()} for one in demos.episodes]
    run = magail.train(Mixed, states, task_weight=0, steps=1, rehearse=4000, **QUICK)
    assert magail.evaluate(run.model, env=Mixed, episodes=5)["return_by_team"]["mover"] > -7.5


def test_each_layout_gives_the_same_steps(demos):
    def steps(content):
        Path("team.pkl").write_bytes(pickle.dumps(content))
        return [one.transitions for one in magail.Trainer(Mixed, "team.pkl", "bc").expert.data]

    episodes, keys = demos.episodes, ("obs", "acts")
    by_key = [{k: {agent: own[k] for agent, own in one.items()} for k in keys} for one in episodes]
    by_step = [
        {
            k: [dict(zip(c, row, strict=True)) for row in zip(*c.values(), strict=True)]
            for k, c in one.items()
        }
        for one in by_key
    ]
    tracks = [{k: own[k] for k in keys} for one in episodes for own in one.values()]
    wanted = steps(episodes)
    assert [len(team) for team in wanted] == [300, 150] and wanted[1].action.max() == 2
    for layout in (by_key, by_step, tracks):
        for ours, theirs in zip(steps(layout), wanted, strict=True):
            assert torch.equal(ours.next_state, theirs.next_state)
            assert torch.equal(ours.action, theirs.action)


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        (lambda one: one.update(mover_7=one["mover_0"]), [], "has the agent mover_7"),
        (lambda one: one.pop("caller"), [], "no steps of caller"),
        (lambda one: one.update(caller=one["mover_0"]), [], "agent caller has 1 values"),
        (lambda one: one["caller"].pop("acts"), ["--algo", "gail"], "caller has no actions"),
        (lambda one: one.pop("mover_1"), ["--central-disc"], "0 of 15 steps of mover_1"),
        (len, ["--history", 2], "cannot be used with several agents"),
        (len, ["--central-disc", "--algo", "airl"], "is for magail, gail and amp"),
    ],
)
def test_what_does_not_fit_is_refused_by_agent(cli, demos, change, flags, words):
    list(map(change, demos.episodes))
    demos.save("team.pkl")
    assert words in cli.refuses(*MIXED, "--expert", "team.pkl", *flags)


def test_an_aec_env_is_made_parallel_or_refused(cli):
    spread = pytest.importorskip("mpe2.simple_spread_v4")

    def in_turns():
        env = spread.env()
        env.metadata = {}
        return env

    assert "made parallel" in magail.Trainer(spread.env, algo="ppo", **TINY).notes[0]
    with pytest.raises(magail.InputError, match="cannot be made parallel"):
        magail.Trainer(in_turns, algo="ppo")
    assert "several agents, not Hopper" in cli.refuses("train", "--env", "Hopper", "--central-disc")


def test_too_many_agents_at_once_are_named():
    trainer = magail.Trainer(Relay, algo="ppo", max_agents=1, **TINY)
    with pytest.raises(magail.InputError, match="with runner_1. Raise --max-agents"):
        trainer.iterate()


def test_the_check_names_the_team(demos):
    for episode in demos.episodes:
        episode["caller"]["obs"] *= 7
    (finding,) = magail.Trainer(Mixed, demos, **TINY).findings
    assert finding.kind == "out-of-range" and finding.evidence.startswith("Team caller")


@pytest.mark.parametrize("flags", [["--algo", "airl"], ["--central-disc", "--central-critic"]])
@pytest.mark.slow
def test_a_run_resumes_and_starts_another(cli, demos, flags):
    demos.save("team.pth")
    command = [*MIXED, "--expert", "team.pth", *flags]
    cli(*command, "--out", "run")
    assert "resumed at step 64" in cli(*command, "--out", "run", "--resume", "--steps", 128)
    assert torch.load("run/last.pth")["steps"] == 128
    cli(*command, "--out", "next", "--init", "run", "--lr-actor", 1e-9, "--kl-target", 0)
    weights = [
        torch.load(f"{run}/model.pth")["policy"]["1.linear.weight"] for run in ("run", "next")
    ]
    assert torch.allclose(*weights, atol=1e-6) and not same_weights(
        "run/last.pth", "next/last.pth", ["policy"]
    )


@pytest.mark.slow
def test_a_model_is_loaded_collected_reported_and_exported(cli, demos):
    demos.save("team.pkl")
    cli(*MIXED, "--expert", "team.pkl", "--out", "run")
    env, obs = ["--env", "agents:Mixed"], Mixed().reset(seed=0)[0]
    actions = magail.load_policy("run")(obs)
    assert all(Mixed().action_space(agent).contains(actions[agent]) for agent in obs)
    assert cli("collect", "--model", "run", *env, "--out", "own.pkl", "--episodes", 2)
    assert cli("inspect", "own.pkl", *env, "--json")["tracks"] == {"mover": 4, "caller": 2}
    assert "is for several agents" in cli.refuses("eval", "--model", "run", "--env", "Hopper")
    assert "is of several agents" in cli.refuses("train", "--expert", "own.pkl")
    runtime = pytest.importorskip("onnxruntime")
    cli("report", "run", *env, "--episodes", 1, "--csv")
    assert "return_by_team/caller" in Path("report.csv").read_text()
    cli("export", "--model", "run", *env)
    session = runtime.InferenceSession("policy.onnx")
    given = {
        "obs_mover": np.stack([obs["mover_0"], obs["mover_1"]]),
        "obs_caller": obs["caller"][None],
    }
    movers, caller = session.run(["action_mover", "action_caller"], given)
    assert movers[1] == pytest.approx(actions["mover_1"], abs=1e-6) and caller == actions["caller"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["teams"])[1]["agents"] == [
        "caller"
    ]


@pytest.mark.parametrize(
    ("choice", "blocks", "mirrors"),
    [
        ("nearest", (Entities(0, 2, 3),), ["-x", "-y", "x and y swapped"]),
        ("rightmost", (Entities(0, 2, 3),), ["-y"]),
        ("weighted", (), []),
    ],
)
def test_symmetries_are_found_only_where_the_expert_has_them(choice, blocks, mirrors):
    def expert(state):
        marks = state.view(-1, 3, 2)
        weights = {
            "nearest": torch.eye(3)[marks.norm(dim=2).argmin(dim=1)],
            "rightmost": torch.eye(3)[marks[..., 0].argmax(dim=1)],
            "weighted": torch.tensor([[1.0, -2, 3]]),
        }
        return 5 + (weights[choice][..., None] * marks).sum(dim=1).flip(1)

    random, rows = torch.Generator().manual_seed(0), torch.arange(4000)
    state = 2 * torch.rand(4000, 6, generator=random) - 1
    steps = (state, state, rows < 0, rows // 100, rows % 100, (100,) * 40)
    spec = EnvSpec("Marks", 6, (), (0.0, 0.0), (10.0, 10.0))
    found = symmetries(Demonstrations(*steps, action=expert(state)), spec)
    assert (found[0], [one.name for one in found[1]]) == (blocks, mirrors)
    varied = SymmetricDemonstrations(*steps, action=expert(state), blocks=blocks, mirrors=found[1])
    drawn = varied.sample(100, random)
    assert torch.allclose(drawn.action, expert(drawn.state))


def test_shuffled_steps_keep_their_blocks_whole_and_alike_in_both_states():
    state = torch.arange(8.0).repeat(5, 1)
    steps = (state, state + 10, torch.zeros(5, dtype=bool), torch.zeros(5), torch.arange(5), (5,))
    demos = SymmetricDemonstrations(*steps, blocks=(Entities(1, 2, 3),))
    drawn = demos.sample(200, torch.Generator().manual_seed(0))
    assert torch.equal(drawn.state + 10, drawn.next_state)
    assert set(map(tuple, drawn.state.tolist())) == {
        (0, *a, *b, *c, 7) for a, b, c in itertools.permutations([(1, 2), (3, 4), (5, 6)])
    }


@pytest.mark.parametrize("blocks", [[Entities(1, 2, 3)], [Entities(1, 2, 3), Entities(7, 1, 2)]])
def test_an_actor_of_blocks_acts_alike_in_any_order_of_them(blocks):
    trunk, rows = BlockTrunk(9, blocks, (16, 8)), torch.randn(5, 4, 9)
    order = [0, 5, 6, 3, 4, 1, 2, *([8, 7] if blocks[1:] else [7, 8])]
    assert torch.allclose(trunk(rows), trunk(rows[..., order]), atol=1e-6)
    assert not torch.allclose(trunk(rows), trunk(rows[..., [0, 2, 1, *range(3, 9)]]), atol=1e-4)


@pytest.mark.slow
def test_an_actor_of_blocks_is_resumed_loaded_exported_and_started_from(
    demos, tmp_path, monkeypatch
):
    blocks, options = (Entities(0, 1, 2),), TINY | {"env": Mixed, "expert": demos, "algo": "gail"}
    with monkeypatch.context() as patch:
        found = iter([((), ()), (blocks, ())])
        patch.setattr("magail.scenarios.team.symmetries", lambda *_: next(found))
        magail.train(**options | {"steps": 1, "out": tmp_path / "a"})
    resumed = magail.train(**options | {"steps": 200, "out": tmp_path / "a", "resume": True})
    started = magail.train(**options | {"steps": 1, "out": tmp_path / "b", "init": resumed.model})
    for run in (resumed, started):
        policy = magail.load_policy(run.model)
        assert [member.actor.blocks for member in policy.members] == [(), blocks]
    obs, _ = Mixed().reset(seed=0)
    magail.export(run.model, file := tmp_path / "b.onnx", env=Mixed)
    session = pytest.importorskip("onnxruntime").InferenceSession(file)
    given = {"obs_mover": obs["mover_0"][None], "obs_caller": np.eye(3, dtype="f")}
    called = session.run(["action_caller"], given)[0]
    assert called.tolist() == [policy({"caller": light})["caller"] for light in np.eye(3)]
