import shutil
import sys
from xml.etree import ElementTree

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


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


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("There is no Chromium on the PATH.")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def tab(browser):
    """A tab in which a script error or a use of the network fails the test."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith("file:") or faults.append(sent.url))
    yield page
    page.close()
    assert not faults
