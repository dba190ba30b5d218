import shutil
import sys
from xml.etree import ElementTree

import pytest


@pytest.fixture(params=["pygraphviz", "dot"])
def either_layout(request, monkeypatch, tmp_path):
    """Runs a test with each Graphviz alone. Their versions differ: Debian's `dot` is 2.42."""
    if request.param == "pygraphviz":
        pytest.importorskip("pygraphviz")
        monkeypatch.setenv("PATH", str(tmp_path))
    elif shutil.which("dot"):
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    else:
        pytest.skip("There is no dot on the PATH.")


@pytest.fixture
def svg_texts(either_layout):
    """The strings that a picture shows, once Graphviz has laid it out."""

    def texts(picture):
        root = ElementTree.fromstring(picture.svg())
        return [text.text for text in root.iter("{http://www.w3.org/2000/svg}text")]

    return texts


@pytest.fixture
def awkward_names():
    return [
        *("<lambda>", r"\nabla", r"\N\G", "x<0", "权重", "a|b", 'say "hi"', "it's", "end\\"),
        *("&amp;", "{a}", "</script>", "<b>bold</b>", "{{data}}", "<!--"),
    ]
