"""run.py, with the programs that it starts replaced by a record of their commands."""

import ast
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "run.py"


def commands_of(monkeypatch, failing):
    """The commands of `run.py digits` that succeed, if those with a word in `failing` do not."""
    done = []

    def call(command, **options):
        fails = any(word in command for word in failing)
        done.extend([] if fails else [" ".join(command[1:])])
        return int(fails)

    monkeypatch.setattr(subprocess, "call", call)
    monkeypatch.setattr(subprocess, "run", lambda c, **_: subprocess.CompletedProcess(c, call(c)))
    monkeypatch.setattr(sys, "argv", ["run.py", "digits"])
    runpy.run_path(str(SCRIPT))
    return done


def test_an_old_python_is_told_so_at_once(monkeypatch):
    ast.parse(SCRIPT.read_text(encoding="utf-8"), feature_version=(3, 7))
    monkeypatch.setattr(sys, "version_info", (3, 9, 18))
    with pytest.raises(SystemExit, match="needs Python 3.11"):
        commands_of(monkeypatch, [])


@pytest.mark.parametrize(("failing", "is_made"), [(["-c"], True), ([], False)])
def test_only_an_unusable_environment_is_made_again(monkeypatch, failing, is_made):
    assert any("-m venv --clear" in line for line in commands_of(monkeypatch, failing)) == is_made


@pytest.mark.parametrize(
    ("failing", "installed"),
    [
        ([], [".[plot]", ".[fast]"]),
        ([".[plot]"], [".[fast]"]),
        ([".[fast]"], [".[plot]"]),
        ([".[plot]", ".[fast]"], ["."]),
    ],
)
def test_digits_runs_with_whichever_extras_have_wheels(monkeypatch, failing, installed):
    *setup, job = commands_of(monkeypatch, failing)
    assert [
        line.split("--editable ")[1].split()[0] for line in setup if "install" in line
    ] == installed
    assert job == "examples/digits.py"
