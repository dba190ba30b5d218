"""A model as a diagram, for `tn.draw`: the lecture's neurons, or a block for each layer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinygrad_nn.nn.layers.activation import Activation, LeakyReLU, ReLU, Softmax
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.dense import Dense
from tinygrad_nn.nn.layers.dropout import Dropout
from tinygrad_nn.nn.layers.normalization import Normalization
from tinygrad_nn.viz import colors
from tinygrad_nn.viz.diagram import Arrow, Box, Diagram, Row
from tinygrad_nn.viz.numbers import number

MAX_NEURONS = 16  # in one column
KEPT = 5  # neurons at each end of a longer one
COLUMN_GAP, NEURON_GAP = 2.0, 0.62  # inches
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")

# These have no edges of their own, so they are only named above a column.
EDGELESS = (Activation, ReLU, LeakyReLU, Softmax, Dropout, Normalization)


def describe_model(model: Layer, *, neurons: bool | None = None, bias: bool = False) -> Diagram:
    """Neurons for a small chain of Dense layers, and otherwise blocks. `bias` adds the +1 units."""
    layers = [layer for _, layer in _chain(model)]
    dense = [layer for layer in layers if isinstance(layer, Dense)]
    has_neurons = bool(dense) and all(isinstance(x, (Dense, *EDGELESS)) for x in layers)
    has_neurons = has_neurons and all(layer.built for layer in dense)
    if neurons and not has_neurons:
        raise ValueError(
            "Neurons can be drawn only for a Sequential of Dense layers that is built (start it "
            "with an Input, or fit it). Leave out neurons=True for a block diagram."
        )
    if neurons is None:
        neurons = has_neurons and max(max(layer.kernel.shape) for layer in dense) <= MAX_NEURONS
    blocks = _blocks(model)
    if not neurons:
        return blocks
    diagram = _neurons(layers, dense, bias)
    diagram.text = str(blocks)
    return diagram


def _chain(layer: Layer, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Layer]]:
    """The layers in running order, each with the names of the inner Sequentials around it."""
    if layer.chain is None:
        yield path[1:], layer
        return
    for inner in layer.chain:
        yield from _chain(inner, (*path, layer.name))


def _blocks(model: Layer) -> Diagram:
    diagram = Diagram(caption=f"{model.name}: {model.count_params():,} parameters")
    if not model.built:
        diagram.caption = f"{model.name} is not built yet"
    if model.chain is None:
        diagram.boxes = [_block(layer, ()) for layer in [model, *model.layers]]
        diagram.arrows = [Arrow(0, i, dashed=True) for i in range(1, len(diagram.boxes))]
        diagram.caption += "\nArrows mean 'holds'. To see the flow: tn.draw(model(X), fold=True)"
        return diagram
    shape = [Row("shape", str(model.input_shape))] if model.input_shape else []
    diagram.add(Box("input", rows=shape, fill=colors.INPUT))
    for path, layer in _chain(model):
        place = diagram.add(_block(layer, path))
        diagram.arrows.append(Arrow(place - 1, place))
    diagram.direction = "right" if len(diagram.boxes) <= 5 else "down"
    return diagram


def _block(layer: Layer, path: tuple[str, ...]) -> Box:
    rows = [Row("activation", _activation(layer))] if hasattr(layer, "activation") else []
    if not layer.layers:
        for weight in layer.weights[:4]:
            rows.append(Row((weight.name or "weight").rpartition("/")[2], str(weight.shape)))
    if layer.weights:
        rows.append(Row("parameters", f"{layer.count_params():,}"))
    if layer.output_shape is not None:
        rows.append(Row("output", str(layer.output_shape)))
    fill = colors.LAYER if layer.weights else colors.OPERATION
    return Box(layer.name, type(layer).__name__, rows, fill, cluster=path)


def _activation(layer: Any) -> str:
    function = getattr(layer, "activation", layer)
    return getattr(function, "__name__", type(function).__name__)


def _neurons(layers: list[Layer], dense: list[Dense], bias: bool) -> Diagram:
    sizes = [dense[0].kernel.shape[0], *(layer.units for layer in dense)]
    columns = [_units_shown(size) for size in sizes]
    has_bias = [bias and layer.bias is not None for layer in dense] + [False]
    top = (max(map(len, columns)) + 1.3 + 2 * bias) / 2 * NEURON_GAP

    diagram = Diagram()
    places: list[dict[int, int]] = []  # by column, each unit's box; unit -1 is the bias
    for depth, (heading, units) in enumerate(zip(_headings(layers, sizes), columns, strict=True)):
        x = depth * max(COLUMN_GAP, 0.7 * top)
        diagram.add(Box(*heading, shape="text", position=(x, top)))
        places.append({})
        for row, unit in enumerate(units):
            box = Box("⋮", shape="text") if unit is None else _neuron(depth, unit)
            box.position = x, ((len(units) - 1) / 2 - row) * NEURON_GAP
            place = diagram.add(box)
            if unit is not None:
                places[depth][unit] = place
        if has_bias[depth]:
            above = x, (len(units) + 1.2) / 2 * NEURON_GAP
            places[depth][-1] = diagram.add(
                Box("+1", fill=colors.WHITE, shape="circle", position=above)
            )

    _connect(diagram, dense, places)
    return diagram


def _connect(diagram: Diagram, dense: list[Dense], places: list[dict[int, int]]) -> None:
    matrices = [np.vstack(layer.get_weights()) for layer in dense]  # row -1 is the bias
    edges = [
        (tail, head, float(matrix[i, j]), i < 0)
        for matrix, left, right in zip(matrices, places, places[1:], strict=False)
        for i, tail in left.items()
        for j, head in right.items()
        if j >= 0
    ]
    largest = max((abs(weight) for _, _, weight, _ in edges if np.isfinite(weight)), default=0)
    for tail, head, weight, is_bias in edges:
        color, width = _stroke(weight / (largest or 1))
        diagram.arrows.append(Arrow(tail, head, color=color, width=width, dashed=is_bias))
    shares = (-1, -0.5, 0, 0.5, 1) if largest else (0,)
    diagram.legend = [(colors.WHITE, "weight:")]
    diagram.legend += [(_stroke(share)[0], number(share * largest, 2)) for share in shares]


def _units_shown(size: int) -> list[int | None]:
    """None stands for those that are left out."""
    return (
        [*range(size)] if size <= MAX_NEURONS else [*range(KEPT), None, *range(size - KEPT, size)]
    )


def _headings(layers: list[Layer], sizes: list[int]) -> list[tuple[str, str]]:
    names, notes = ["input"], [[f"{sizes[0]} feature" + "s" * (sizes[0] > 1)]]
    for layer in layers:
        if isinstance(layer, Dense):
            names.append(layer.name)
            notes.append([f"{layer.units} unit" + "s" * (layer.units > 1)])
        notes[-1].append(_activation(layer))
    return [(name, ", ".join(note)) for name, note in zip(names, notes, strict=True)]


def _neuron(depth: int, unit: int) -> Box:
    letter, fill = ("a", colors.LAYER) if depth else ("x", colors.INPUT)
    return Box(letter + str(unit + 1).translate(SUBSCRIPTS), fill=fill, shape="circle")


def _stroke(share: float) -> tuple[str, float]:
    """The colour and width of an edge whose weight is `share` of the largest."""
    if not np.isfinite(share):
        return colors.NOT_FINITE, 3.0
    hue = colors.POSITIVE if share > 0 else colors.NEGATIVE if share < 0 else colors.FAINT
    opacity = round(255 * (0.2 + 0.8 * abs(share)))
    return f"{hue}{opacity:02x}", 0.6 + 2.6 * abs(share)
