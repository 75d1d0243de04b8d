import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, TINY_FLAGS, start


@pytest.mark.slow
def test_the_wheel_installs_one_name_and_trains_anywhere(tmp_path):
    """Built from a copy without the symbolic links, as a clone on Windows has none."""
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "runs", "data", "build", "*.egg-info")
    shutil.copytree(ROOT, "clone", symlinks=True, ignore=unwanted)
    for link in filter(Path.is_symlink, list(Path("clone/magail").iterdir())):
        link.unlink()
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "clone"], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(Path("clone/dist").glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"magail"}
        wheel.extractall("site")
    sources = {
        path.name
        for folder in ("algo", "buffers", "envs")
        for path in (ROOT / folder).rglob("*.py")
    }
    assert sources <= {path.name for path in Path("site").rglob("*.py")}
    program = (
        "import sys; sys.path.insert(0, 'site'); import magail.cli, magail.envs;"
        "assert 'site/magail' in magail.envs.__file__; sys.exit(magail.cli.main())"
    )
    command = [
        sys.executable,
        "-c",
        program,
        "train",
        "--env",
        "Humanoid",
        "--steps",
        "1",
        *TINY_FLAGS,
    ]
    subprocess.run(command, check=True, capture_output=True)
    assert list(Path("runs").glob("*/model.pth"))


@pytest.mark.slow
def test_a_reader_that_leaves_early_gets_no_traceback():
    process = start("-m", "magail", "inspect", ROOT / "buffers/expert.pth")
    process.stdout.close()
    assert (process.communicate(timeout=100)[1], process.returncode) == ("", 1)
