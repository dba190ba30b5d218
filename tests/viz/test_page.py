import io
import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn


@pytest.fixture
def page(tab, either_layout):
    return tab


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


def test_a_notebook_that_strips_the_frame_keeps_the_text(page, awkward_names):
    explanation = tn.explain(sum(Tensor(1.0, name=name) for name in awkward_names))
    page.set_content(re.sub("<iframe.*</iframe>", "", explanation._repr_html_(), flags=re.S))
    page.click("summary")
    assert page.inner_text("pre") == str(explanation)


def network():
    tn.random.set_seed(0)
    hidden = [nn.Dense(6, "tanh", kernel_regularizer=nn.L2(0.01)), nn.Dense(8, "relu")]
    model = nn.Sequential([nn.Input((3,)), *hidden, nn.Dense(1)])
    model.compile(loss="mse")
    data = np.random.default_rng(0).normal(size=(4, 4))
    return tn.explain(model.compute_loss(data[:, :3], data[:, 3:]))


# Steps through the whole page, and lists what a reader would stumble over.
INSPECT = """() => {
  const $ = (selector) => document.querySelector(selector), faults = [];
  const inside = (inner, outer) => {
    const [a, b] = [inner.getBoundingClientRect(), outer.getBoundingClientRect()];
    return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  };
  let rows = 0;
  for (let step = 0; step <= $("#slider").max; step++) {
    const check = (holds, fault) => holds || faults.push(`${$("#phase").textContent}: ${fault}`);
    for (const end of $(".edge.lit title")?.textContent.split("->") ?? [])
      check(inside($(`#${end}`), $("#graph")), "a card is off screen");
    check(inside($("#title"), $("aside")), "the title is hidden");
    for (const part of ["html", "aside"])
      check($(part).scrollWidth <= $(part).clientWidth, `${part} is too wide`);
    const texts = document.createTreeWalker($("#working"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const row of texts.currentNode.data.matchAll(/\\[[-\\d .,e]+\\]/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, row.index);
        range.setEnd(texts.currentNode, row.index + row[0].length);
        check(range.getBoundingClientRect().height < 20, `${row[0]} wraps`);
        rows++;
      }
    }
    $("aside").scrollTop = 1e4;
    $("#next").click();
  }
  return { faults, rows };
}"""


@pytest.mark.parametrize("width", [390, 1024, 1280])
def test_every_step_can_be_read(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    vector = Tensor(np.linspace(-1, 1, 6) / 7000)
    for explanation in network(), tn.explain(np.sum(np.tanh(vector) * vector)):
        page.goto("about:blank")
        page.set_content(explanation.html())
        found = page.evaluate(INSPECT)
        assert found["faults"] == [] and found["rows"] > 20


def test_a_heat_map_is_blank_until_its_step(page):
    page.set_content(tn.explain(np.sum(np.exp(Tensor(np.ones((9, 9)))) * 2)).html())

    def is_coloured(row):
        pixel = page.locator(f"#a_box3-map{row} polygon").last  # of the product
        return pixel.evaluate("e => getComputedStyle(e).fill") != "rgb(255, 255, 255)"

    seen = []
    for _ in range(5):
        seen.append((is_coloured(0), is_coloured(1)))
        page.click("#next")
    assert seen == [(False, False), *[(True, False)] * 3, (True, True)]


def test_the_end_of_each_pass_is_announced(page):
    page.set_content(tn.explain(np.sin(Tensor(1.0) * 2)).html())
    said = []
    for _ in range(5):
        said.append(page.inner_text("#end").partition(" is over")[0])
        page.click("#next")
    assert said == ["", "The forward pass", "", "", "The backward pass"]


def test_the_slider_agrees_with_the_page_after_the_browsers_back_button(page, tmp_path):
    explanation = tn.explain(np.sin(Tensor(1.0) * 2))
    page.goto(explanation.save(tmp_path / "first.html").as_uri())
    page.locator("#slider").fill("3")
    page.goto(explanation.save(tmp_path / "second.html").as_uri())
    page.go_back()
    page.wait_for_timeout(100)  # the browser restores a form after the page has loaded
    state = page.input_value("#slider"), page.text_content("#phase")
    assert state in [("0", "Forward 1 of 2"), ("3", "Backward 1 of 2")]


@pytest.mark.parametrize("scheme, low, high", [("light", 200, 255), ("dark", 0, 70)])
def test_the_page_follows_the_readers_theme(page, scheme, low, high):
    image = pytest.importorskip("PIL.Image")
    page.emulate_media(color_scheme=scheme)
    page.set_content(tn.explain(np.sin(Tensor(1.0) * 2)).html())
    for part in ("nav", "aside", "g.node.lit"):
        pixels = np.array(image.open(io.BytesIO(page.locator(part).screenshot())).convert("L"))
        assert low <= np.median(pixels) <= high and np.ptp(pixels) > 150


def test_a_lone_leaf_has_a_page(page):
    page.set_content(tn.explain(Tensor(2.0, name="w")).html())
    assert page.text_content("#title") == "w.grad = 1"
