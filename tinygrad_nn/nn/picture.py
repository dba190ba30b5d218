"""A model as a diagram, for `tn.draw`: the lecture's neurons, or a block for each layer."""

import itertools
from dataclasses import replace

import numpy as np

from tinygrad_nn.nn.graph import InputLayer
from tinygrad_nn.nn.layers import Dense, Dropout, Layer, Normalization
from tinygrad_nn.nn.layers.activation import Activation, LeakyReLU, ReLU, Softmax
from tinygrad_nn.nn.layers.placeholders import name_of
from tinygrad_nn.support.nested import leaves
from tinygrad_nn.support.text import table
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
    layers = _chain(model)
    dense = [layer for layer in layers if isinstance(layer, Dense)]
    is_dense = bool(dense) and all(isinstance(layer, (Dense, *EDGELESS)) for layer in layers)
    has_neurons = is_dense and all(layer.built for layer in dense)
    if neurons and not has_neurons:
        raise ValueError(
            "Neurons can be drawn only for a Sequential of Dense layers that is built (start it "
            "with an Input, or fit it). Leave out neurons=True for a block diagram."
        )
    if neurons is None:
        neurons = has_neurons and max(max(layer.kernel.shape) for layer in dense) <= MAX_NEURONS
    blocks = _blocks(model)
    return replace(_neurons(layers, dense, bias), text=str(blocks)) if neurons else blocks


def _chain(layer: Layer) -> list[Layer]:
    """The layers in running order, with inner Sequentials opened up."""
    return [layer] if layer.chain is None else [x for inner in layer.chain for x in _chain(inner)]


def _blocks(model: Layer) -> Diagram:
    diagram = Diagram(caption=f"{model.name}: {model.count_params():,} parameters")
    if not model.built:
        diagram.caption = f"{model.name} is not built yet"
    if model.chain is None and not model.layer_graph:
        diagram.boxes = [_block(layer, ()) for layer in [model, *model.layers]]
        diagram.arrows = [Arrow(0, i, dashed=True) for i in range(1, len(diagram.boxes))]
        diagram.caption += "\nArrows mean 'holds'. To see the flow: tn.draw(model(X), fold=True)"
        return diagram
    if model.layer_graph:
        _flow(diagram, model, [], ())
    else:
        shape = [Row("shape", str(model.input_shape))] if model.input_shape else []
        _flow(diagram, model, [diagram.add(Box("input", rows=shape, fill=colors.INPUT))], ())
    diagram.direction = "right" if len(diagram.boxes) <= 5 else "down"
    return diagram


def _flow(diagram: Diagram, part: object, tails: list[int], path: tuple[str, ...]) -> list[int]:
    """Draw a layer or function, fed by the boxes `tails`. Gives the boxes that it ends in."""
    inside = (*path, name_of(part))
    if isinstance(part, Layer) and part.chain is not None:
        for layer in part.chain:
            tails = _flow(diagram, layer, tails, inside)
        return tails
    if isinstance(part, Layer) and (graph := part.layer_graph):
        boxes = dict(zip(leaves(graph.inputs), itertools.cycle(tails))) if tails else {}
        for step in graph.steps:
            if not (tails and isinstance(step.operation, InputLayer)):
                fed_by = [boxes[number] for number in step.reads if number in boxes]
                ends = _flow(diagram, step.function, fed_by, inside)
                boxes.update(zip(leaves(step.results), itertools.cycle(ends)))
        return [boxes[number] for number in leaves(graph.outputs)]
    if isinstance(part, Layer):
        box = _block(part, path[1:])
    else:
        box = Box(name_of(part), shape="pill", cluster=path[1:])
    for twin in diagram.boxes:
        if box.rows and twin.title == box.title and twin.cluster == box.cluster:
            twin.note = box.note = f"{type(part).__name__}, shared"
    place = diagram.add(box)
    diagram.arrows += [Arrow(tail, place) for tail in tails]
    return [place]


def table_of_layers(model: Layer) -> str:
    """For `summary`. In a graph, each call has a row, and weights are counted at the first."""

    def row(layer: object, shape: object, is_new: bool = True) -> list[object]:
        if not isinstance(layer, Layer):
            return [name_of(layer), shape, "0"]
        count = f"{layer.count_params():,}" if layer.built else "not built"
        return [f"{layer.name} ({type(layer).__name__})", shape, count if is_new else "shared"]

    headings, graph = ["Layer (type)", "Output Shape", "Param #"], model.layer_graph
    if not graph:
        return table(headings, [row(layer, layer.output_shape or "?") for layer in model.layers])
    rows, seen = [], set()
    for step in graph.steps:
        shapes = ", ".join(str(graph.kinds[number][0]) for number in leaves(step.results))
        sources = ", ".join(graph.kinds[n][2] for n in step.reads if n != step.results)
        rows.append([*row(step.function, shapes, step.function not in seen), sources or "-"])
        seen.add(step.function)
    return table([*headings, "Connected to"], rows)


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
    fill = colors.INPUT if isinstance(layer, InputLayer) else fill
    return Box(layer.name, type(layer).__name__, rows, fill, cluster=path)


def _activation(layer: Layer) -> str:
    function = getattr(layer, "activation", layer)
    return getattr(function, "__name__", type(function).__name__)


def _neurons(layers: list[Layer], dense: list[Dense], bias: bool) -> Diagram:
    columns = [_units_shown(len(dense[0].kernel)), *(_units_shown(layer.units) for layer in dense)]
    top = (max(map(len, columns)) + 1.3 + 2 * bias) / 2 * NEURON_GAP
    diagram = Diagram()
    places: list[dict[int, int]] = [{} for _ in columns]  # each unit's box; unit -1 is the bias
    for depth, (name, notes) in enumerate(_headings(layers, len(dense[0].kernel))):
        x, units = depth * max(COLUMN_GAP, 0.7 * top), columns[depth]
        diagram.add(Box(name, ", ".join(notes), shape="text", position=(x, top)))
        for row, unit in enumerate(units):
            position = x, ((len(units) - 1) / 2 - row) * NEURON_GAP
            if unit is None:
                diagram.add(Box("⋮", shape="text", position=position))
            else:
                places[depth][unit] = diagram.add(_neuron(depth, unit, position))
        if bias and depth < len(dense) and dense[depth].bias is not None:
            above = x, (len(units) + 1.2) / 2 * NEURON_GAP
            one = Box("+1", fill=colors.WHITE, shape="circle", position=above)
            places[depth][-1] = diagram.add(one)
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
    ends = [*range(KEPT), None, *range(size - KEPT, size)]
    return [*range(size)] if size <= MAX_NEURONS else ends


def _headings(layers: list[Layer], features: int) -> list[tuple[str, list[str]]]:
    """Each column's name, and the notes under it."""
    headings = [("input", [f"{features} feature" + "s" * (features > 1)])]
    for layer in layers:
        if isinstance(layer, Dense):
            headings.append((layer.name, [f"{layer.units} unit" + "s" * (layer.units > 1)]))
        headings[-1][1].append(_activation(layer))
    return headings


def _neuron(depth: int, unit: int, position: tuple[float, float]) -> Box:
    letter, fill = ("a", colors.LAYER) if depth else ("x", colors.INPUT)
    title = letter + str(unit + 1).translate(SUBSCRIPTS)
    return Box(title, fill=fill, shape="circle", position=position)


def _stroke(share: float) -> tuple[str, float]:
    """The colour and width of an edge whose weight is `share` of the largest."""
    if not np.isfinite(share):
        return colors.NOT_FINITE, 3.0
    hue = colors.POSITIVE if share > 0 else colors.NEGATIVE if share < 0 else colors.FAINT
    opacity = round(255 * (0.2 + 0.8 * abs(share)))
    return f"{hue}{opacity:02x}", 0.6 + 2.6 * abs(share)
