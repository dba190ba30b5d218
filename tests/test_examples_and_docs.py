"""Every example and every Python block in the docs runs, each in an empty folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def run(script, folder, *options):
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONIOENCODING": "cp1252"}  # as on Windows
    command = [sys.executable, script, *options]
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="cp1252"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example(example, tmp_path):
    is_long = "--quick" in example.read_text(encoding="utf-8")
    output = run(example, tmp_path, *["--quick"] * is_long)
    assert output.strip()
    if example.name == "digits.py":
        assert float(re.search(r"numba engine. Held-out accuracy: (.*)%", output)[1]) >= 90
        assert "Gradient check passed" in output
        assert "layer2" in Path(re.search("drawn in (.*)", output)[1]).read_text(encoding="utf-8")


RECORD_PRINTS = """
import builtins, inspect, io, json
_printed = {}
def print(*values, **options):
    builtins.print(*values, **options, file=(text := io.StringIO()))
    builtins.print(text.getvalue(), end="")
    _printed[inspect.stack()[1].lineno] = text.getvalue().strip()
"""
CLAIM = re.compile(r"^\s*print\(.*\)  # (.*)$")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda path: path.name)
def test_code_in_docs_prints_what_the_page_says(page, tmp_path):
    """A comment after `print(...)` is its output, or quotes part of it. So is a `text` block."""
    source = "\n".join([RECORD_PRINTS, *blocks(page), "builtins.print(json.dumps(_printed))"])
    (tmp_path / "page.py").write_text(source, encoding="utf-8")
    printed = json.loads(run(tmp_path / "page.py", tmp_path).splitlines()[-1])
    for number, line in enumerate(source.splitlines(), 1):
        if (claim := CLAIM.match(line)) and claim[1].startswith('"'):
            assert claim[1].strip('"') in printed[str(number)], line
        elif claim:
            assert printed[str(number)] == claim[1], line
    for shown in re.findall(r"^```text\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M):
        assert any(shown.strip() in text for text in printed.values()), shown


def test_links_in_docs_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for prose in [re.sub(r"`[^`]+`", "", page.read_text(encoding="utf-8"))]
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    ]
    assert links
    assert [(page.name, x) for page, x in links if not (page.parent / x).exists()] == []
