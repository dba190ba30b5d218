"""Files of pictures, and web pages that need no network and no other file."""

import html
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.viz import colors


def save(path: FilePath, makers: Mapping[str, Callable[[], str | bytes]]) -> Path:
    """Write to `path` what the maker for its ending gives."""
    target = Path(path)
    make = makers.get(target.suffix.lower().removeprefix("."))
    if make is None:
        raise ValueError(f"Cannot save {path}: its name must end in .{', .'.join(makers)}.")
    content = make()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.encode() if isinstance(content, str) else content)
    return target


def filled(template: Path, data: object) -> str:
    """The template, with the pages' colours for its {{theme}}, and `data` for its {{data}}."""
    script = json.dumps(data).replace("<", "\\u003c")  # no name can end the script
    theme = Path(__file__).with_name("theme.css").read_text(encoding="utf-8")
    page = template.read_text(encoding="utf-8").replace("{{theme}}", theme)
    return page.replace("{{data}}", script)


def in_notebook(page: str, height: int, title: str, text: str) -> str:
    """A frame keeps the page's keys, styles and ids apart from the notebook's.

    GitHub, and Jupyter for a notebook that it does not trust, remove frames: `text` is for them.
    """
    style = f"width: 100%; height: {height}px; border: 1px solid {colors.LINE}"
    return (
        f'<iframe srcdoc="{html.escape(page)}" sandbox="allow-scripts" style="{style}"></iframe>'
        f"<details><summary>{title}</summary><pre>{html.escape(text)}</pre></details>"
    )
