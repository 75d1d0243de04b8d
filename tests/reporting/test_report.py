"""The report and its table."""

import csv
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, TINY, Slider, random_episodes, slider_expert

import magail
from magail.buffers import read_demonstrations

pytest.importorskip("matplotlib")
NASTY = "=1+1 <img src=x onerror=alert(1)> $_$"
REPORT = ["--episodes", 2, "--no-video"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_runs_are_grouped_by_config_with_intervals_and_names_stay_text(cli):
    episodes = [
        {key: one[key] for key in ("obs", "next_obs")} for one in random_episodes("Hopper-v5")
    ]
    read_demonstrations(episodes).save(data := "<b>demos.pth")
    shared = TINY | {"env": "Hopper", "expert": data, "steps": 128}
    folders = [f"{NASTY}/{seed}" for seed in range(3)]
    for seed, folder in enumerate(folders):
        magail.train(seed=seed, out=folder, save_seconds=seed, **shared)
    magail.train(out="other", log_std=-6, episode_steps=0, **shared | {"steps": 64 * 21})
    cli("report", NASTY, "other", "--csv", "t.csv", *REPORT)

    three, one = csv.DictReader(Path("t.csv").read_text().splitlines())
    returns = [magail.evaluate(folder, episodes=2)["return_mean"] for folder in folders]
    assert float(three["return_mean"]) == pytest.approx(np.mean(returns))
    assert float(three["return_mean_ci95"]) == pytest.approx(
        4.3027 * np.std(returns, ddof=1) / 3**0.5, rel=1e-4
    )
    assert (three["seeds"], one["return_mean_ci95"], one["warnings"]) == (
        "0 1 2",
        "",
        "collapsed-deviation",
    )
    assert three["folders"].startswith(f"'{NASTY}") and "log_std=-6" in one["config"]

    page = Page("report.html")
    assert NASTY in page.text and data in page.text and "no longer explores" in page.text
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 4 and all(source.startswith("data:image/svg") for source in sources)
    assert not {tag for tag, _ in page.tags} & {"script", "link", "a"}


@pytest.mark.slow
def test_a_run_whose_env_or_data_is_missing_is_reported_as_far_as_it_goes(cli):
    magail.train(Slider, slider_expert(), out="own", steps=1, **TINY)
    shutil.copytree(ROOT / "tests/stored/v1", "old")
    Path("old/progress.csv").write_text("steps,seconds\n64,1\n")
    shutil.copy("old/last.pth", "old/model.pth")
    cli("report", "own", "old", "--out", "r.html", "--csv", *REPORT)
    assert re.search("never causes an import", Page("r.html").text) and Path("r.csv").exists()


def test_what_is_not_a_run_is_refused(cli):
    Path("empty").mkdir()
    assert "holds no run" in cli.refuses("report", "empty")
    assert "does not exist" in cli.refuses("report", "nowhere")
