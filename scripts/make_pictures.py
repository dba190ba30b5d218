"""Make the pictures in docs/images. Screenshots need Playwright, and Chromium on the PATH."""

import contextlib
import runpy
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import tinygrad_nn as tn
from tinygrad_nn import Tensor, datasets, nn

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def screenshot(html: str, name: str, width: int, height: int, keys: Sequence[str] = ()) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        size = {"width": width, "height": height}
        page = browser.new_page(viewport=size, device_scale_factor=1.5)
        page.set_content(html)
        for key in keys:
            page.keyboard.press(key)
        page.screenshot(path=IMAGES / name, full_page=True)


def graph() -> None:
    w, b = Tensor(0.5, name="w"), Tensor(-1.0, name="b")
    x = Tensor(3.0, name="x", requires_grad=False)
    z = w * x + b
    loss = (tn.sigmoid(z) - 1) ** 2
    loss.backward()
    tn.draw(loss, names=locals()).save(IMAGES / "graph.png")


def digits() -> None:
    """The graph that examples/digits.py draws."""
    tn.random.set_seed(0)
    first = nn.Dense(25, "relu", kernel_regularizer=nn.L2(0.002), name="layer1")
    rest = [nn.Dense(15, "relu", name="layer2"), nn.Dense(10, name="logits")]
    model = nn.Sequential([nn.Input(shape=(400,)), first, *rest])
    model.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True), optimizer=nn.Adam())
    X, y = datasets.digits()
    model.fit(X, y, epochs=5, verbose=0)
    loss = model.compute_loss(X[::625], y[::625])
    loss.backward()
    tn.draw(loss).save(IMAGES / "digits.png")


def explanation() -> None:
    """The step at which the two paths into z meet."""
    w, x = Tensor(0.5, name="w"), Tensor(3.0, name="x", requires_grad=False)
    z = w * x
    h = np.tanh(z)
    loss = h * z
    page = tn.explain(loss, names=locals()).html()
    screenshot(page, "explain.png", 1000, 560, keys=["End", "ArrowLeft"])


def watch() -> None:
    """The page that examples/watch.py saves."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        watch = runpy.run_path(str(ROOT / "examples" / "watch.py"))["watch"]
    screenshot(watch.html(), "watch.png", 1100, 600)


def network() -> None:
    tn.random.set_seed(0)
    hidden = [nn.Dense(5, "tanh", name="layer 1"), nn.Dense(3, "tanh", name="layer 2")]
    model = nn.Sequential([nn.Input(shape=(2,)), *hidden, nn.Dense(1, "sigmoid", name="output")])
    model.compile(loss=nn.BinaryCrossentropy(), optimizer=nn.Adam(learning_rate=0.03))
    model.fit(*datasets.moons(), epochs=60, verbose=0)
    tn.draw(model, bias=True).save(IMAGES / "network.png")


if __name__ == "__main__":
    graph()
    digits()
    explanation()
    network()
    watch()
