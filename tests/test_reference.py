"""The generated references match the code, and say what a run would really have."""

import re
import runpy
from pathlib import Path

import pytest
from support import ROOT

from magail.base.options import flag, read_value
from magail.config.run import FIELDS
from magail.training.settings import Request, resolve, unread_options


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    return runpy.run_path(str(ROOT / "docs/generate.py"))


@pytest.mark.slow
def test_the_generated_pages_are_current(generator):
    stale = [str(page.relative_to(ROOT)) for page in generator["stale_pages"]()]
    assert not stale, f"{', '.join(stale)} must be updated. Run: python docs/generate.py"


def test_a_link_follows_its_function_and_one_to_a_lost_name_is_refused(generator):
    current = generator["links"].with_current_lines
    Path("code.py").write_text("x = 1\n\nclass A:\n    def f(self):\n        pass\n")
    page = Path("page.md")
    page.write_text('[f](code.py#L1 "A.f") and [all](code.py#L1)')
    assert current(page) == '[f](code.py#L4-L5 "A.f") and [all](code.py#L1)'
    page.write_text('[g](code.py "A.g")')
    with pytest.raises(LookupError, match="A.g"):
        current(page)


def value_by_the_page(section, env, method, size):
    """An option's value as a reader would look it up, or None if the page gives none."""
    rows = re.findall(r"^\| (.+) \| (.+) \| `(.+)` \|$", section, re.MULTILINE)
    for wanted_size, wanted_env in [(size, env), (size, "any"), ("cpu", env), ("cpu", "any")]:
        for where, who, value in rows:
            envs, _, preset = where.partition(", with `--preset ")
            is_meant = (f"`{method}`" in who) != who.startswith("all")
            in_place = wanted_env in envs.split(", ") and (preset[:-1] or "cpu") == wanted_size
            if is_meant and in_place:
                return value
    default = re.search(r"^- Default: `(.+)`$", section, re.MULTILINE)
    return default and default[1]


@pytest.mark.parametrize(
    ("env", "method", "size"),
    [
        ("Humanoid", "magail", "cpu"),
        ("Humanoid", "bc", "cpu"),
        ("Walker2d", "airl", "cpu"),
        ("Hopper", "gail", "paper"),
        ("Pendulum", "dac", "cpu"),
        ("CharacterTarget", "iccgan", "published"),
    ],
)
def test_the_page_of_options_gives_the_values_of_a_real_run(env, method, size):
    settings = resolve(Request(env=env, algo=method, preset=size))
    values = settings.config.flat()
    text = (ROOT / "docs/reference/options.md").read_text("utf-8")
    sections = {section.split("`")[0]: section for section in text.split("### `")}
    for name in FIELDS.keys() - unread_options(settings.method) - {"env", "algo", "preset"}:
        shown = value_by_the_page(sections[flag(name)], env, method, size)
        if shown is None:
            assert not values[name], name
        else:
            assert read_value(FIELDS[name], shown) == values[name], name
