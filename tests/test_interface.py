"""The commands' help, and the functions' signatures."""

import inspect
import re
import shlex
import subprocess
import sys

import pytest

import popstrata
from popstrata.cli import main
from popstrata.cli.arguments import COMMANDS, parse
from popstrata.cli.fields import Groups


def options_of(command):
    groups = Groups()
    COMMANDS[command].add_arguments(groups)
    return set(groups._arguments)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_a_keyword_and_every_example_parses(command):
    function = getattr(popstrata, "import_" if command == "import" else command)
    assert options_of(command) <= set(inspect.signature(function).parameters)
    for example in COMMANDS[command].examples.values():
        assert parse([command, *shlex.split(example)])["command"] == command


@pytest.mark.parametrize(
    ("option", "commands"),
    [("no_report", {"demo", "run", "resume", "pairs"}), ("scheduler", {"run", "resume", "pairs"})],
)
def test_options_are_offered_only_where_they_apply(option, commands):
    assert {command for command in COMMANDS if option in options_of(command)} == commands
    functions = {name: getattr(popstrata, name) for name in popstrata.__all__ if name.islower()}
    assert {
        name for name, own in functions.items() if option in inspect.signature(own).parameters
    } == commands


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"]])
def test_help_loads_no_library(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "popstrata", *words], capture_output=True, text=True
    )
    assert "popstrata run cohort.bed" in done.stdout
    assert not re.search(r"\| +(numpy|numba|pandas|h5py|matplotlib)$", done.stderr, re.MULTILINE)


def test_help_in_python_describes_each_option():
    assert "max_set_size\n    most loci in a causal set (default: 3)" in popstrata.run.__doc__


def test_a_misspelt_option_gets_a_guess(capsys):
    with pytest.raises(popstrata.InputError, match="Did you mean sweeps"):
        popstrata.run("absent.bed", sweep=3)
    assert main(["run", "absent.bed", "--out", "absent", "--method", "bays"]) == 2
    assert "'bayes'" in capsys.readouterr().err
