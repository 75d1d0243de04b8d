"""The figures over envs and seeds, against SciPy's and a bootstrap written out."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from magail.reporting import papers
from magail.reporting.runs import Run, grouped
from magail.reporting.statistics import interquartile_mean, probability_of_improvement, study_of

RANDOM = np.random.default_rng(0)
OURS, THEIRS = RANDOM.normal([[0], [1], [5]], 1, (2, 3, 7)).round(1)


def test_the_interquartile_mean_and_its_stratified_interval():
    found = interquartile_mean(list(OURS))
    assert found.value == pytest.approx(stats.trim_mean(OURS, 0.25, axis=None))
    drawn = np.concatenate([RANDOM.choice(env, (20_000, 7)) for env in OURS], axis=1)
    wanted = np.percentile(stats.trim_mean(drawn, 0.25, axis=1), [2.5, 97.5])
    assert [found.low, found.high] == pytest.approx(wanted, abs=0.03)
    assert np.isnan(interquartile_mean([np.ones(1), np.ones(3)]).low)


def test_the_probability_of_improvement_is_mann_and_whitneys():
    found = probability_of_improvement(list(OURS), list(THEIRS[:, :5]))
    wanted = stats.mannwhitneyu(OURS, THEIRS[:, :5], axis=1).statistic.mean() / 35
    assert found.value == pytest.approx(wanted) and found.low < wanted < found.high


def run(env, algo, seed, score, **options):
    config = {"env": env, "algo": algo, "seed": seed} | options
    scores = {"return_mean": 100 * score, "score": score}
    return Run(Path("run"), {"config": config, "data": [], "steps": 1}, [], [], "", scores)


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
    results, comparisons = papers.tables(study)
    assert results.rows[1][:2] == ["gail lr_disc=0.1", "0.250 (0.200, 0.300)"]
    assert results.rows[3] == ["bc", "0.500", "", ""]
    assert comparisons.rows[1:3] == [
        ["gail lr_disc=0.01", "gail lr_disc=0.1", "2", "1.000 [1.000, 1.000]"],
        ["gail lr_disc=0.01", "bc", "1", "1.000"],
    ]


def test_names_stay_text_in_every_table():
    study = study_of(grouped([run("=a|b\n<i>", r"[x](y) \input{z}_50%", 0, 1.0)]))
    assert r"| =a\|b \<i\> |" in papers.as_markdown(study)
    assert r"| [x\](y) \\input{z}\_50% |" in papers.as_markdown(study)
    assert r"{[}x{]}(y) \textbackslash{}input\{z\}\_50\% &" in papers.as_latex(study)
    assert "\"'=a|b" in papers.more_csv(study)["runs"]
