"""The help, and what a newcomer's mistakes are answered with."""

import inspect
import re
import shlex

import pytest

import magail
from magail.base.options import flag
from magail.cli.arguments import parse
from magail.cli.catalogue import COMMANDS
from magail.cli.flags import parser_for
from magail.config.run import FIELDS

SCREEN = 40  # lines, of 80 characters


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(*words):
        with pytest.raises(SystemExit) as stop:
            parse(list(words))
        assert stop.value.code == 0
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_fits_a_screen_and_its_examples_parse(help_of, command):
    lines = help_of(command, "--help").splitlines()
    assert len(lines) <= SCREEN and max(map(len, lines)) <= 80
    examples = [line for line in lines if line.startswith(f"  magail {command} ")]
    assert examples
    for example in examples:
        assert parse(shlex.split(example)[1:])[0] == command


@pytest.mark.parametrize("command", COMMANDS)
def test_the_full_help_explains_every_flag(help_of, command):
    shown = set(re.findall(r"^  (--[\w-]+)", help_of(command, "--help-all"), re.MULTILINE))
    flags = set(parser_for(command).flags) - {"-h", "--help", "--help-all"}
    assert {name for name in flags - shown if name.replace("--no-", "--") not in shown} == set()
    for topic in parser_for(command).topics():
        assert all(entry.text.endswith(".") for entry in topic.entries)


def test_the_full_help_gives_defaults(help_of):
    text = " ".join(help_of("train", "--help-all").split())
    assert re.search(r"--gamma X [^-]* Default: 0.99\.", text)
    assert re.search(r"--hidden N \.\.\. [^-]* Default: 256 128\.", text)


def test_help_texts_name_only_flags_that_exist():
    known = {*map(flag, FIELDS), "--dry-run"}
    for field in FIELDS.values():
        assert set(re.findall(r"--[a-z][a-z-]*[a-z]", field.metadata["help"])) <= known


@pytest.mark.parametrize(
    ("command", "function"), [("eval", magail.evaluate), ("collect", magail.collect)]
)
def test_a_stated_default_is_that_of_the_function(command, function):
    entries = {entry.name: entry for entry in parser_for(command).topics()[0].entries}
    for name in ("episodes", "seed"):
        default = inspect.signature(function).parameters[name].default
        assert re.search(rf"By default it is {default}\b", entries[name].text)


def test_the_help_shows_the_options_of_ones_own_method(help_of):
    words = ["train", "--algo", "test_dry_run:Wide"]
    assert re.search(r"--margin X +A margin\.\n", help_of(*words, "--help"))
    assert "A depth. Default: 3." in help_of(*words, "--help-all")


def test_every_way_of_asking_for_help(help_of):
    assert help_of() == help_of("-h") == help_of("help")
    assert help_of("help", "eval") == help_of("eval", "--episodes", "many", "-h")
    assert help_of("--version") == f"{magail.__version__}\n"


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("trian", "Did you mean train?"),
        ("--env Hopper", "A command must come before --env"),
        ("train -env Hopper", "Did you mean --env?"),
        ("train --dry", "Did you mean --dry-run?"),
        ("train --video a.mp4", "It belongs to magail eval."),
        ("train Hopper", "Name an env as --env ENV"),
        ("train --seed 0 1", "use magail sweep"),
        ("train --lr 1", "Did you mean --lr-actor or --lr-actor-max or --lr-critic or --lr-disc?"),
        ("train --resume runs/first", "as --out DIR"),
        ("train --steps", "--steps: expected one argument"),
        ("eval", "needs --model. For example: magail eval --model "),
        ("eval model.pth", "needs --model."),
        ("inspect", "needs FILE."),
    ],
)
def test_a_mistake_is_answered_with_the_way_out(cli, words, answer):
    assert answer in cli.refuses(*words.split())
