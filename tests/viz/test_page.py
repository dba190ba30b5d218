import re
import shutil

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("There is no Chromium on the PATH.")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, either_layout):
    """A tab in which a script error or a use of the network fails the test."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith("file:") or faults.append(sent.url))
    yield page
    page.close()
    assert not faults


def numbers(text):
    return [float(found) for found in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", text)]


def working(page, label):
    return page.locator(f'tr[data-label="{label}"] td').text_content()


def cell(page, name, row):
    """The numbers that can be seen on a card: row 0 is its value, row 1 its gradient."""
    title = page.locator("text[font-weight=bold]", has_text=re.compile(rf"^{name}( = |$)"))
    texts = page.locator("g.node", has=title).locator(f"[id$=row{row}] text:visible")
    return numbers(" ".join(texts.all_text_contents()))


def close(shown, array):
    return shown == pytest.approx(np.ravel(array).tolist(), rel=1e-3)


def test_stepping_shows_the_numbers_of_backward(page, tmp_path):
    x = np.array([[1.0, 2.0], [-1.0, 0.5], [0.3, -2.0]])
    W, b = Tensor([[0.5, -0.3], [0.2, 0.8]]), Tensor([0.1, -0.2])
    product = x @ W
    z = product + b
    h = np.tanh(z)
    gated = h * z
    loss = gated.sum()
    named = {name: tensor for name, tensor in locals().items() if isinstance(tensor, Tensor)}
    explanation = tn.explain(loss, names=named)
    page.goto(explanation.save(tmp_path / "steps.html").as_uri())
    loss.backward()

    for name in ("product", "z", "h", "gated", "loss"):
        assert page.text_content("#title").startswith(f"{name} = ")
        assert close(cell(page, name, 0), named[name].data)
        assert bool(cell(page, "loss", 0)) == (name == "loss")
        assert cell(page, name, 1) == []
        page.click("#next")

    sums = {}
    for step in explanation.steps:
        page.keyboard.press("ArrowRight")
        name = step.input.name
        upstream = working(page, "upstream").partition("=")[2]
        assert close(numbers(upstream), named[step.node.name].grad)
        sums[name] = sums.get(name, 0) + np.array(numbers(working(page, "contribution")))
        assert cell(page, name, 1) == pytest.approx(sums[name].tolist(), abs=2e-3)
        lit_edge = page.locator("g.edge.lit title").text_content()
        ends = [page.locator(f"#{end} text").first.text_content() for end in lit_edge.split("->")]
        assert [end.split()[0] for end in ends] == [name, step.node.name]
    for name, tensor in named.items():
        assert close(cell(page, name, 1), tensor.grad)

    page.keyboard.press("ArrowRight")
    assert page.text_content("#phase") == "Backward 7 of 7"
    page.click("#back")
    assert cell(page, "W", 1) == []
    page.locator("#slider").fill("8")  # only the first of z's two paths has arrived
    assert close(cell(page, "z", 1), h.data)
    page.keyboard.press("Home")
    assert page.text_content("#phase") == "Forward 1 of 5"
    assert cell(page, "z", 0) == cell(page, "z", 1) == []


def test_names_stay_text_in_a_notebook(page, awkward_names):
    loss = sum(Tensor(1.0, name=name) for name in awkward_names)
    page.set_content(tn.explain(loss)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#last").click()
    assert set(awkward_names) <= set(frame.locator("#graph text").all_text_contents())
    assert frame.locator("#title").text_content().endswith("back to (<lambda>)")


def test_a_lone_leaf_has_a_page(page):
    page.set_content(tn.explain(Tensor(2.0, name="w")).html())
    assert page.text_content("#title") == "w.grad = 1"
