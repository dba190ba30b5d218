"""The graph behind a network's loss."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import datasets, nn

SVG = "{http://www.w3.org/2000/svg}"


def digits_loss():
    """As in examples/digits.py."""
    tn.random.set_seed(0)
    first = nn.Dense(25, "relu", kernel_regularizer=nn.L2(0.002), name="layer1")
    rest = [nn.Dense(15, "relu", name="layer2"), nn.Dense(10, name="logits")]
    model = nn.Sequential([nn.Input((400,)), first, *rest])
    model.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True))
    X, y = (part[::625] for part in datasets.digits())
    loss = model.compute_loss(X, y)
    loss.backward()
    return model, X, y, loss


def outlines(svg, kind):
    """The points of each card's border, or of each arrow's or frame's curve."""
    tag, key = ("polygon", "points") if kind == "node" else ("path", "d")
    for group in ElementTree.fromstring(svg).iterfind(f".//{SVG}g[@class='{kind}']"):
        for shape in group.findall(SVG + tag)[-1:]:
            yield np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", shape.get(key)), float)


def test_values_have_the_courses_names():
    model, X, y, loss = digits_loss()
    values = {vertex.name: vertex.value for vertex in tn.explain(loss).vertices}
    W1, b1, W2, b2, W3, b3 = model.get_weights()
    a1 = np.maximum(X @ W1 + b1, 0)
    z2 = a1 @ W2 + b2
    expected = {
        "x": X,
        "layer1.xW": X @ W1,
        "layer1.a": a1,
        "layer1.penalty": 0.002 * np.sum(W1**2),
        "layer2.z": z2,
        "logits.z": np.maximum(z2, 0) @ W3 + b3,
        "y": y,
    }
    for name, value in expected.items():
        np.testing.assert_allclose(values[name], value, atol=1e-5, err_msg=name)


def test_a_layer_used_twice_and_a_users_names():
    layer = nn.Dense(2, "tanh", name="twice")
    h = layer(np.ones((1, 2)))
    names = [vertex.name for vertex in tn.explain(layer(h).sum(), names={"h": h}).vertices]
    assert {"twice.z", "h", "twice.z#2", "twice.a"} <= set(names) and len(set(names)) == len(names)


def test_a_models_single_output_is_no_loss():
    model = nn.Sequential([nn.Dense(1, "sigmoid", name="out")])
    assert "out.a = sigmoid(out.z)" in str(tn.draw(model(np.ones((1, 2)))))


def test_the_digits_graph_fits_a_slide(either_layout):
    svg = tn.draw(digits_loss()[-1]).svg()
    width, height = map(float, ElementTree.fromstring(svg).get("viewBox").split()[2:])
    assert (
        11 * min(960 / width, 540 / height) > 7
    )  # points of text, on a slide of 13.3 x 7.5 inches
    cards = [(points.min(0), points.max(0)) for points in outlines(svg, "node")]
    assert sum(np.prod(high - low) for low, high in cards) > 0.35 * width * height
    for (low, high), (other_low, other_high) in itertools.combinations(cards, 2):
        assert np.any(high < other_low) or np.any(other_high < low)
    for curve in outlines(svg, "edge"):  # no arrow passes under a card
        for start in range(0, len(curve) - 1, 3):
            middle = np.array([1, 3, 3, 1]) / 8 @ curve[start : start + 4]
            assert not any(
                np.all(low + 1 < middle) and np.all(middle < high - 1) for low, high in cards
            )


def test_layers_drawn_downwards_stand_under_each_other(either_layout):
    svg = tn.draw(digits_loss()[-1], direction="down").svg()
    heights = sorted((frame[:, 1].min(), frame[:, 1].max()) for frame in outlines(svg, "cluster"))
    assert len(heights) == 3 and np.all(np.diff(np.ravel(heights)) > 0)


@pytest.mark.parametrize("depth, in_columns", [(2, True), (7, False)])
def test_only_a_small_network_gets_columns(depth, in_columns):
    model = nn.Sequential([nn.Dense(8, "tanh") for _ in range(depth)])
    diagram = tn.draw(model(np.ones((8, 8))).sum(), fold=False).diagram
    assert {bool(box.position) for box in diagram.boxes} == {in_columns}
