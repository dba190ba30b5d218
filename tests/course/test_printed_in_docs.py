"""Where these pages show what a block of code prints, it does."""

import re
from pathlib import Path

import pytest

SHOWN = re.compile(r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```", re.S)


@pytest.mark.parametrize("page", ["trees", "diagnosis", "gradient-checking"])
def test_the_output_shown_is_the_output(page, capsys):
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text(encoding="utf-8")
    names, blocks = {}, SHOWN.findall(text)
    assert blocks
    for code, shown in blocks:
        exec(code, names)
        assert capsys.readouterr().out == shown
