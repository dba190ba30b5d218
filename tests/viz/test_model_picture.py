import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.viz import colors


def facts(box):
    return {row.label: row.text for row in box.rows}


def neurons(diagram):
    return [box.title for box in diagram.boxes if box.shape == "circle"]


def digits_network(**options):
    hidden = nn.Dense(25, "relu", name="hidden", **options)
    return nn.Sequential([nn.Input(shape=(400,)), hidden, nn.Dense(10, name="output")])


def test_edges_are_shaded_by_weight(svg_texts):
    model = nn.Sequential([nn.Input(shape=(2,)), nn.Dense(1, "sigmoid", name="<and>")])
    model.set_weights([[[20], [-10]], [-40]])
    assert neurons(tn.draw(model).diagram) == ["x₁", "x₂", "a₁"]
    picture = tn.draw(model, bias=True)
    edges = {picture.diagram.boxes[arrow.tail].title: arrow for arrow in picture.diagram.arrows}
    assert edges["+1"].width > edges["x₁"].width > edges["x₂"].width
    assert edges["+1"].color == colors.NEGATIVE + "ff" and edges["+1"].dashed
    assert edges["x₁"].color.startswith(colors.POSITIVE)
    assert {"<and>", "1 unit, sigmoid"} <= set(svg_texts(picture))
    assert picture.diagram.legend[1] == (edges["+1"].color, "-40")
    assert "3 parameters" in str(picture)


@pytest.mark.parametrize("weight", [0.0, np.nan])
def test_weights_with_no_scale_are_drawn(weight, svg_texts):
    model = nn.Sequential([nn.Input(shape=(1,)), nn.Dense(2, use_bias=False)])
    model.layers[0].kernel.data = weight
    assert "+1" not in svg_texts(tn.draw(model, bias=True))


def test_a_large_model_is_blocks_unless_neurons_are_asked_for():
    model = digits_network()
    _, hidden, _ = tn.draw(model).diagram.boxes
    assert facts(hidden)["parameters"] == f"{400 * 25 + 25:,}"
    assert facts(hidden)["output"] == "(None, 25)"
    shown = neurons(tn.draw(model, neurons=True).diagram)
    assert len(shown) == 30 and {"x₁", "x₄₀₀", "a₂₅"} <= set(shown)


def test_an_unbuilt_model_is_blocks():
    model = nn.Sequential([nn.Dense(3), nn.Dense(1)])
    assert "not built" in str(tn.draw(model))
    with pytest.raises(ValueError, match="start it with an Input"):
        tn.draw(model, neurons=True)


def test_a_model_with_its_own_call_is_not_drawn_as_a_chain():
    class Residual(nn.Model):
        def __init__(self):
            super().__init__()
            self.second, self.first = nn.Dense(2), nn.Dense(2)

        def call(self, x):
            return x + self.second(self.first(x))

    model = Residual()
    model(np.ones((1, 2)))
    diagram = tn.draw(model).diagram
    assert not neurons(diagram) and [arrow.tail for arrow in diagram.arrows] == [0, 0]


def test_a_folded_layer_holds_its_weights_and_shows_its_output():
    model = digits_network(kernel_regularizer=nn.L2(0.1))
    model.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True))
    loss = model.compute_loss(np.ones((4, 400)), [0, 1, 2, 3])
    loss.backward()
    cards = {box.title: box for box in tn.draw(loss, fold=True).diagram.boxes}
    assert cards["hidden"].note.endswith("(4, 25)") and "hidden/kernel" not in cards
    assert {"kernel.grad", "bias.grad"} <= set(facts(cards["hidden"]))
    steps = tn.explain(loss).steps
    assert not any(".rules[" in step.rule.formula for step in steps)
    totals = {step.input.name: step.total for step in steps}
    for weight in model.weights:
        np.testing.assert_allclose(totals[weight.name], weight.grad)
