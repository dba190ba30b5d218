"""With Colab's versions: a long default fit, and the explanation page under Graphviz 2.42."""

import importlib.util
import shutil

import numba  # as in a notebook that uses it: it shares llvmlite with us
from playwright.sync_api import sync_playwright

import tinygrad_nn as tn
from tinygrad_nn import nn

assert "site-packages" in tn.__file__ and not importlib.util.find_spec("pygraphviz")
assert numba.njit(lambda x: x + 1)(1) == 2

tn.random.set_seed(0)  # late in a run, Adam now and then loses an epoch to a spike
X, y = tn.datasets.digits()
model = nn.MLP([400, 25, 15, 10])
model.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
history = model.fit(X, y, epochs=700, verbose=0)  # over 100,000 steps
assert history.engine == "numba" and history.history["accuracy"][-1] > 0.99

w = tn.Tensor(0.5, name="w")
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.goto(tn.explain(w * 3 + w).save("steps.html").resolve().as_uri())
    page.keyboard.press("End")
    assert "w.grad" in page.inner_text("body") and page.locator("svg .node").count() >= 3
print("It works with Colab's versions.")
