"""The figures over envs and seeds, and what methods are ranked by."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from magail.reporting import papers, spreadsheets, tables
from magail.reporting.groups import grouped
from magail.reporting.runs import Run
from magail.reporting.statistics import interquartile_mean, probability_of_improvement
from magail.reporting.study import study_of
from magail.training.identity import Identity

RANDOM = np.random.default_rng(0)
OURS, THEIRS = RANDOM.normal([[0], [1], [5]], 1, (2, 3, 7)).round(1)


def test_the_interquartile_mean_and_its_stratified_interval():
    found = interquartile_mean(list(OURS))
    assert found.value == pytest.approx(np.sort(OURS, axis=None)[5:-5].mean())
    drawn = np.concatenate([RANDOM.choice(env, (20_000, 7)) for env in OURS], axis=1)
    wanted = np.percentile(stats.trim_mean(drawn, 0.25, axis=1), [2.5, 97.5])
    assert [found.low, found.high] == pytest.approx(wanted, abs=0.03)
    assert np.isnan(interquartile_mean([np.ones(1), np.ones(3)]).low)


def test_the_probability_of_improvement_counts_the_pairs_that_are_won():
    found = probability_of_improvement(list(OURS), list(THEIRS[:, :5]))
    wanted = (np.sign(OURS[:, :, None] - THEIRS[:, None, :5]).mean() + 1) / 2
    assert found.value == pytest.approx(wanted) and found.low < wanted < found.high


def scored(env, algo, seed, scores, **options):
    saved = {"config": {"env": env, "algo": algo, "seed": seed} | options, "data": [], "steps": 1}
    return Run(Path(f"{algo}/{seed}"), saved, Identity.of(saved, {}), scores=scores)


def run(env, algo, seed, score, **options):
    return scored(env, algo, seed, {"return_mean": 100 * score, "score": score}, **options)


def results(*runs):
    return tables.results_table(study_of(grouped(runs)))


def test_methods_are_named_by_what_was_varied_and_not_by_each_envs_preset():
    runs = [
        run(env, "gail", seed, score + seed / 10, gamma=gamma, lr_disc=lr)
        for env, gamma in (("A", 0.9), ("B", 0.99))
        for lr, score in ((0.1, 0.2), (0.01, 0.7))
        for seed in (1, 0)
    ]
    study = study_of(grouped([*runs, run("A", "bc", 0, 0.5)]))
    assert {name: mean.value for name, mean in study.means.items()} == pytest.approx(
        {"gail lr_disc=0.1": 0.25, "gail lr_disc=0.01": 0.75}
    )
    results, comparisons = tables.study_tables(study)
    assert results.rows[0][:2] == ["gail lr_disc=0.1", "0.250 (0.200, 0.300)"]
    assert results.rows[2] == ["bc", "0.500", "", ""]
    assert comparisons.rows[:2] == [
        ["gail lr_disc=0.01", "gail lr_disc=0.1", "2", "1.000 [1.000, 1.000]"],
        ["gail lr_disc=0.01", "bc", "1", "1.000"],
    ]


def test_names_stay_text_in_every_table():
    study = study_of(grouped([run("=a|b\n<i>", r"[x](y) \input{z}_50%", 0, 1.0)]))
    assert r"| =a\|b \<i\> |" in papers.as_markdown(study)
    assert r"| [x\](y) \\input{z}\_50% |" in papers.as_markdown(study)
    assert r"{[}x{]}(y) \textbackslash{}input\{z\}\_50\% &" in papers.as_latex(study)
    assert "\"'=a|b" in spreadsheets.companion_csvs(study)["runs"]


TRACKER = {"success_rate": 1.0, "link_error_standing": 0.2, "return_mean": 1.0}
CHARACTER = {"pose_error_standing/arms": 0.1, "pose_error_standing/legs": 0.3}
CROWD = {"recorded_close_rate": 0.01, "displacement_error": 1.0}


@pytest.mark.parametrize(
    ("env", "still", "moving", "wanted"),
    [
        (
            "Robot-v0",
            {"turn_error": 0.5, "success_rate": 1.0, "command_score": 0.0},
            {"turn_error": 0.1, "success_rate": 0.9, "command_score": 0.7},
            "0.700",
        ),
        (
            "Robot-v0",
            TRACKER | {"link_error": 0.2, "fall_rate": 0.0},
            TRACKER | {"link_error": 0.05, "fall_rate": 0.2, "success_rate": 0.8},
            "0.600",
        ),
        (
            "Character-v0",
            CHARACTER | {"pose_error/arms": 0.1, "pose_error/legs": 0.3, "fall_rate": 0.0},
            CHARACTER | {"pose_error/arms": 0.1, "pose_error/legs": 0.1, "fall_rate": 0.5},
            "0.250",
        ),
        (
            "Crowd",
            CROWD | {"return_mean": 0.0, "arrival_rate": 0.0, "close_rate": 0.0},
            CROWD | {"return_mean": -3.0, "arrival_rate": 1.0, "close_rate": 0.01},
            "0.500",
        ),
    ],
)
def test_standing_still_scores_nothing(env, still, moving, wanted):
    study = study_of(grouped([scored(env, "still", 0, still), scored(env, "moving", 0, moving)]))
    assert [row[1] for row in tables.results_table(study).rows] == ["0.000", wanted]
    assert [(one.method, one.probability.value) for one in study.comparisons] == [("moving", 1)]


def test_survival_alone_ranks_nothing_and_an_envs_tasks_are_kept_apart():
    study = study_of(
        grouped([scored("Character-v0", algo, 0, {"return_mean": 9}) for algo in "ab"])
    )
    assert not study.means and not study.comparisons
    tracker = scored("Robot-v0", "track", 0, TRACKER | {"link_error": 0.1, "fall_rate": 0.0})
    stored_earlier = {"turn_error": 0.5, "success_rate": 1.0, "return_mean": 200.0}
    table = results(tracker, scored("Robot-v0", "ppo", 0, stored_earlier))
    assert table.heading[1:] == ["Robot-v0 tracking: Motion score", "Robot-v0 joystick: Return"]
    assert table.rows == [["track", "0.500", ""], ["ppo", "", "200"]]


def test_a_method_without_an_expert_is_scored_against_the_others():
    def imitator(algo, expert):  # random actions earn 20
        scores = {"return_mean": 60, "expert_return": expert, "score": 40 / (expert - 20)}
        return scored("A", algo, 0, scores)

    table = results(imitator("gail", 100), scored("A", "ppo", 0, {"return_mean": 40}))
    assert [row[1] for row in table.rows] == ["0.500", "0.250"]
    ppo = scored("A", "ppo", 0, {"return_mean": 40})
    table = results(imitator("gail", 100), imitator("airl", 200), ppo)
    assert [row[1] for row in table.rows] == ["60.0", "60.0", "40.0"] and "Return" in table.caption


def test_one_seed_counts_once_unless_the_machine_is_what_varies():
    (row,) = results(run("A", "ppo", 0, 0.1), run("A", "ppo", 0, 0.1), run("A", "ppo", 1, 0.4)).rows
    assert row[1] == "0.250 (0.100, 0.400), 1 left out"
    assert len(results(*(run("A", "ppo", n, 0.1, threads=n) for n in (1, 2))).rows) == 1
    rows = results(*(run("A", "ppo", 0, 0.1, threads=n) for n in (1, 2))).rows
    assert [row[0] for row in rows] == ["ppo threads=1", "ppo threads=2"]
