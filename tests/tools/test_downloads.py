"""`magail data`, against a server on loopback."""

import contextlib
import functools
import hashlib
import http.server
import os
import re
import shutil
import tarfile
import threading
from pathlib import Path

import pytest

from magail.buffers.formats.acclaim import FETCHED_FROM_CMU
from magail.envs import EnvSource
from magail.tools import downloads


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder, kind=QuietHandler):
    handler = functools.partial(kind, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_files_are_checked_and_never_overwritten(cli, monkeypatch, tmp_path):
    with serving(tmp_path) as url:
        sources = {url: {"a.bvh": hashlib.sha256(b"clip").hexdigest()}}
        monkeypatch.setattr(
            downloads,
            "catalogue",
            lambda: {"ours": {"credit": "Us", "licence": "CC0", "sources": sources}},
        )
        assert "404" in cli.refuses("data", "ours")
        Path("a.bvh").write_bytes(b"tampered")
        assert "checksum" in cli.refuses("data", "ours") and not os.listdir("data/ours")
        Path("a.bvh").write_bytes(b"clip")
        assert "CC0" in cli("data", "ours") and Path("data/ours/a.bvh").read_bytes() == b"clip"
        Path("a.bvh").unlink()
        cli("data", "ours")
        Path("data/ours/a.bvh").write_bytes(b"edited")
        assert "not the published file" in cli.refuses("data", "ours")
        assert "Did you mean ours?" in cli.refuses("data", "oars")


def test_every_source_is_pinned_to_a_commit():
    sources = [source for about in downloads.catalogue().values() for source in about["sources"]]
    assert len(sources) == 13 and all(
        re.match("https://.*/[0-9a-f]{40}(/|$)", source) for source in sources
    )


@pytest.mark.parametrize(
    ("name", "count", "licence"),
    [("accad", 22, "CC BY"), ("cmu", 6, "resell"), ("deepmimic", 6, "MIT")],
)
def test_the_checksums_are_those_of_the_real_files(cli, data, name, count, licence):
    with serving(data / "motion") as url:
        assert licence in cli("data", name, "--base-url", url)
    assert len(os.listdir(f"data/{name}")) == count


def test_so_are_those_of_the_trackers_clips_which_it_is_not_tested_on(cli, data, monkeypatch):
    published = {}
    for name in ("robots/g1/moves.tar.xz", "motion/accad_more.tar.xz"):
        with tarfile.open(data / name) as archive:
            files = [member for member in archive if member.isfile()]
            published |= {Path(one.name).name: archive.extractfile(one).read() for one in files}
    asked = []
    monkeypatch.setattr(
        downloads, "_get", lambda url: asked.append(url) or published[Path(url).name]
    )
    for name, count in (("g1-moves", 42), ("g1-moves-test", 7), ("accad-more", 42)):
        cli("data", name)
        assert len(list(Path("data", name).glob("*.*"))) == count
    assert len(set(asked)) == 91
    assert asked[0].endswith("/karate/B_AttackKarate/retarget/B_AttackKarate.csv")


def test_a_busy_server_is_asked_again_and_the_file_gets_the_usual_mode(cli, monkeypatch, tmp_path):
    answers = [503, 429]

    class Busy(QuietHandler):
        def do_GET(self):
            self.send_error(answers.pop()) if answers else super().do_GET()

    Path("a.bvh").write_bytes(b"clip")
    monkeypatch.setattr("time.sleep", lambda _: None)
    with serving(tmp_path, Busy) as url:
        about = {"credit": "", "licence": ""}
        about["sources"] = {url: {"a.bvh": hashlib.sha256(b"clip").hexdigest()}}
        monkeypatch.setattr(downloads, "catalogue", lambda: {"ours": about})
        cli("data", "ours")
    assert not answers and os.stat("data/ours/a.bvh").st_mode == os.stat("a.bvh").st_mode


@pytest.mark.parametrize("name", ["g1", "go2"])
@pytest.mark.slow
def test_a_downloaded_robot_has_its_makers_gains(cli, data, name, tmp_path):
    for part in ("clips", "with_meshes" if name == "g1" else ""):
        shutil.copytree(data / "robots" / name / part, f"mirror/{name}", dirs_exist_ok=True)
    with serving(tmp_path / "mirror") as url:
        cli("data", name, "--base-url", url)
    bodies = (f"data/{name}/{name}.yaml", data / f"robots/{name}/{name}_primitives.xml")
    ours, theirs = (EnvSource("Robot", {"body": body}).robot for body in bodies)
    assert ours.joint_names == theirs.joint_names
    assert ours.stiffness == pytest.approx(theirs.stiffness, rel=1e-3)
    assert ours.damping == pytest.approx(theirs.damping, rel=1e-3)


def test_the_rate_of_each_amc_file_that_is_fetched_is_known():
    collections = downloads.catalogue().values()
    sources = [files for about in collections for files in about["sources"].values()]
    digests = {digest for files in sources for name, digest in files.items() if ".amc" in name}
    assert digests == FETCHED_FROM_CMU
