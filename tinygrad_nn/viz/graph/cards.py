"""The picture of a graph: a card for each value, with its formula and its gradient."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.support.text import suggest
from tinygrad_nn.viz import colors
from tinygrad_nn.viz.diagram import Box, Diagram, Row
from tinygrad_nn.viz.graph import layout
from tinygrad_nn.viz.graph.formulas import definition
from tinygrad_nn.viz.graph.vertices import Scope, Vertex, read_graph
from tinygrad_nn.viz.numbers import Value, evenly, is_small, number, shape_of, show, size_of

FOLD_ABOVE = 40  # tensors
MAX_MAPPED = 100  # cards; with more, heat maps would take megabytes
HEAT_MAP = 8, 12  # the most rows and columns
SIGNS = [(colors.WHITE, "entries:"), (colors.NEGATIVE, "< 0"), (colors.POSITIVE, "> 0")]
FILLS = {"parameter": colors.PARAMETER, "input": colors.INPUT, "operation": colors.OPERATION}

Fold = bool | str | Iterable[str]  # all the layers, none, or those of these names


def describe_graph(
    root: Tensor,
    *,
    names: Mapping[str, object] | None = None,
    fold: Fold | None = None,
    max_nodes: int = 200,
    direction: str | None = None,
) -> Diagram:
    """The graph behind `root`, with the gradients that `backward` has left in it.

    `names`: names for the values that have none, such as `locals()`.
    `fold`: the layers to draw as one box each: True, False or their names. Large graphs fold.
    `max_nodes`: the most boxes to draw. The oldest part of the graph is left out, with a note.
    `direction`: "right" or "down".
    """
    tensors = topological_order(root)
    operations = [tensor for tensor in tensors if tensor.op]
    folded = _folded_scopes(operations, len(tensors) > FOLD_ABOVE if fold is None else fold)
    vertices = read_graph(root, operations, names, folded, max_nodes)
    tracked = (vertex for vertex in vertices if vertex.kind in ("operation", "parameter"))
    gradients = {v: grad for v in tracked if (grad := v.source.grad) is not None}
    diagram = describe_vertices(vertices, gradients, folded)
    diagram.direction = direction or layout.arrange(diagram, vertices)
    if left_out := len(operations) - sum(bool(vertex.inputs) for vertex in vertices):
        diagram.caption = f"Cut at max_nodes={max_nodes}: {left_out:,} earlier ops are not drawn."
    return diagram


def describe_vertices(
    vertices: list[Vertex], gradients: Mapping[Vertex, Value], folded: Mapping[Scope, Scope]
) -> Diagram:
    """Where nothing is folded, box i is vertex i, and arrows follow the order of the inputs."""
    groups: dict[Scope | Vertex, list[Vertex]] = {}
    for vertex in vertices:
        groups.setdefault(folded.get(vertex.scope, vertex), []).append(vertex)

    diagram, shading, places = Diagram(), _Shading(gradients), {}
    for key, members in groups.items():
        box = _card(key, shading) if isinstance(key, Vertex) else _layer(key, members, shading)
        places.update(dict.fromkeys(members, diagram.add(box)))
    links = [(places[x], places[vertex]) for vertex in vertices for x in vertex.inputs]
    if len(groups) < len(vertices):
        links = [(tail, head) for tail, head in dict.fromkeys(links) if tail != head]
    layout.connect(diagram, links)
    diagram.legend = shading.legend()
    if len(groups) > MAX_MAPPED:
        for box in diagram.boxes:
            box.rows = [row._replace(heat_map=()) for row in box.rows]
    elif any(row.heat_map for box in diagram.boxes for row in box.rows):
        diagram.legend += SIGNS
    return diagram


class _Shading:
    """Colours each gradient by its largest entry, on a log scale across the whole graph."""

    def __init__(self, gradients: Mapping[Vertex, Value]) -> None:
        self.gradients = gradients
        sizes = [size for size in map(size_of, gradients.values()) if 0 < size < math.inf]
        self.high = math.ceil(math.log10(max(sizes, default=1)))
        self.low = min(math.floor(math.log10(min(sizes, default=1))), self.high - 2)

    def color(self, size: float) -> str:
        if not math.isfinite(size):
            return colors.NOT_FINITE
        return self._tint(math.log10(size)) if size else colors.WHITE

    def rows(self, vertex: Vertex, label: str = "grad") -> list[Row]:
        """One row for the gradient, or none if no backward pass has reached the vertex."""
        if vertex not in self.gradients:
            return []
        gradient = self.gradients[vertex]
        return [_row(label, gradient, self.color(size_of(gradient)))]

    def legend(self) -> list[tuple[str, str]]:
        powers = range(self.high, self.low - 1, -math.ceil((self.high - self.low) / 4))[::-1]
        entries = [(self._tint(power), number(float(f"1e{power}"))) for power in powers]
        return [(colors.WHITE, "largest |grad|:"), *entries] if self.gradients else []

    def _tint(self, power: float) -> str:
        return colors.tint(colors.GRADIENT, 0.1 + 0.9 * (power - self.low) / (self.high - self.low))


def _row(label: str, value: Value, fill: str = colors.WHITE) -> Row:
    return Row(label, show(value), fill, () if is_small(value) else _heat_map(value))


def _heat_map(value: Value) -> list[list[str]]:
    """Evenly spaced entries: blue above zero, orange below. The last axis runs across."""
    matrix = np.reshape(value, (-1, np.shape(value)[-1]))
    kept = map(evenly, map(range, matrix.shape), HEAT_MAP)
    sample = matrix[np.ix_(*kept)].astype(float)
    peak = size_of(sample[np.isfinite(sample)]) or 1

    def color(x: float) -> str:
        hue = colors.POSITIVE if x > 0 else colors.NEGATIVE
        return colors.tint(hue, abs(x) / peak) if math.isfinite(x) else colors.NOT_FINITE

    return [list(map(color, row)) for row in sample.tolist()]


def _card(vertex: Vertex, shading: _Shading) -> Box:
    if vertex.kind == "constant":
        return Box(number(vertex.value), fill=colors.WHITE, shape="pill", cluster=vertex.scope)
    title, note = vertex.name, f"{vertex.kind} {shape_of(vertex.value)}".strip()
    if vertex.kind == "operation":
        title, note = definition(vertex), shape_of(vertex.value)
    rows = [_row("value", vertex.value), *shading.rows(vertex)]
    return Box(title, note, rows, FILLS[vertex.kind], cluster=vertex.scope)


def _layer(scope: Scope, members: list[Vertex], shading: _Shading) -> Box:
    """A folded layer shows its result, and the gradients of its first few parameters."""
    operations = [vertex for vertex in members if vertex.kind == "operation"]
    used = {x for vertex in operations for x in vertex.inputs}
    # Its result is the first that it does not use itself. A penalty's would come later.
    result = next((vertex for vertex in operations if vertex not in used), members[-1])
    name = result.name.removeprefix(f"{scope[-1]}.")
    rows = [_row(name, result.value), *shading.rows(result, f"{name}.grad")]
    for vertex in [vertex for vertex in members if vertex.kind == "parameter"][:4]:
        rows += shading.rows(vertex, f"{vertex.name.rpartition('/')[2]}.grad")
    steps = [vertex.source.op.name for vertex in operations]
    summary = ", ".join(steps) if len(steps) <= 4 else f"{len(steps):,} ops"
    note = f"{summary} -> {np.shape(result.value)}"
    return Box(scope[-1], note, rows, colors.LAYER, cluster=scope[:-1])


def _folded_scopes(operations: list[Tensor], fold: Fold) -> dict[Scope, Scope]:
    """For each scope that is folded away, the layer whose box stands for it."""
    scopes = {node.scope for node in operations if node.scope}
    if isinstance(fold, bool):
        outer = {scope[:depth] for scope in scopes for depth in range(len(scope))}
        return {scope: scope for scope in scopes - outer if fold}
    chosen = {fold} if isinstance(fold, str) else set(fold)
    layers = {name for scope in scopes for name in scope}
    for name in chosen - layers:
        hint = suggest(str(name), layers) if layers else "It has no layers."
        raise ValueError(f"This graph has no layer named {name!r} to fold. {hint}")
    return {
        scope: scope[:depth]
        for scope in scopes
        for depth in range(len(scope), 0, -1)  # the outermost comes last, and wins
        if scope[depth - 1] in chosen
    }
