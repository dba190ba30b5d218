"""The functions that docs/how-it-works.md lists are those that run, in that order."""

import re
import sys
from pathlib import Path

import tinygrad_nn as tn
from tinygrad_nn import nn

PAGE = (Path(__file__).parents[1] / "docs/how-it-works.md").read_text(encoding="utf-8")


def listed(heading):
    section = PAGE.partition(f"## {heading}")[2].partition("\n## ")[0]
    return re.findall(r"^\| \d+ \| `([\w.]+)` \|", section, re.M)


def calls(work):
    names = []
    sys.setprofile(
        lambda frame, event, _: event == "call" and names.append(frame.f_code.co_qualname)
    )
    try:
        work()
    finally:
        sys.setprofile(None)
    return names


def test_one_expression():
    a, b = tn.Tensor(2.0), tn.Tensor(-3.0)
    ran, rows = calls(lambda: (a * b + 10).relu().backward()), listed("One expression")
    assert len(rows) == 11 and [name for name in dict.fromkeys(ran) if name in rows] == rows
    assert [ran.count(name) for name in ("Op.__call__", "walk", "chain_rule")] == [3, 1, 4]


def test_one_step_of_fit():
    model = nn.Sequential([nn.Dense(4, "relu"), nn.Dense(2)])
    model.compile("adam", nn.SparseCategoricalCrossentropy(from_logits=True), engine="eager")
    ran = calls(lambda: model.fit([[0.5, -1.0], [2.0, 1.0]], [0, 1], verbose=0))
    step, rows = ran[ran.index("Runner.run") :], listed("One step of `fit`")
    assert len(rows) == 12 and [name for name in dict.fromkeys(step) if name in rows] == rows
    assert all(weight.grad is None for weight in model.weights)
