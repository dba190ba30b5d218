"""The picture of a graph: a card for each value, with its formula and its gradient."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.support.text import suggest
from tinygrad_nn.viz import colors
from tinygrad_nn.viz.diagram import Arrow, Box, Diagram, Row
from tinygrad_nn.viz.graph.formulas import definition
from tinygrad_nn.viz.graph.vertices import Vertex, read_graph
from tinygrad_nn.viz.numbers import Value, number, shape_of, show, size_of

FOLD_ABOVE = 40  # tensors
MAX_WIDTH = 130  # characters; a wider picture is drawn downwards, as pages scroll that way
MAX_SPAN = 2500  # levels crossed by all the arrows; a weight reused in a loop crosses many
FILLS = {
    "parameter": colors.PARAMETER,
    "input": colors.INPUT,
    "operation": colors.OPERATION,
}

Scope = tuple[str, ...]


def describe_graph(
    root: Tensor,
    *,
    names: Mapping[str, object] | None = None,
    fold: bool | str | Iterable[str] | None = None,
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

    def box_of(vertex: Vertex) -> Hashable:
        return folded.get(vertex.scope, vertex)

    vertices = read_graph(root, operations, names, max_nodes, box_of)
    diagram = describe_vertices(vertices, lambda vertex: vertex.source.grad, box_of)
    diagram.direction = direction or ("right" if _width_sideways(diagram) <= MAX_WIDTH else "down")
    if left_out := len(operations) - sum(bool(vertex.inputs) for vertex in vertices):
        diagram.caption = f"Cut at max_nodes={max_nodes}: {left_out:,} earlier ops are not drawn."
    return diagram


def describe_vertices(
    vertices: list[Vertex],
    gradient_of: Callable[[Vertex], Value | None],
    box_of: Callable[[Vertex], Hashable] = lambda vertex: vertex,
) -> Diagram:
    """Where nothing is folded, box i is vertex i, and arrows follow the order of the inputs."""
    tracked = (vertex for vertex in vertices if vertex.kind in ("operation", "parameter"))
    shading = _Shading({v: grad for v in tracked if (grad := gradient_of(v)) is not None})
    groups: dict[Hashable, list[Vertex]] = {}
    for vertex in vertices:
        groups.setdefault(box_of(vertex), []).append(vertex)

    diagram, places = Diagram(), {}
    for key, members in groups.items():
        box = (
            _layer(key, members, shading) if isinstance(key, tuple) else _card(members[0], shading)
        )
        places.update(dict.fromkeys(members, diagram.add(box)))
    links = [(places[x], places[vertex]) for vertex in vertices for x in vertex.inputs]
    if len(groups) < len(vertices):
        links = [(tail, head) for tail, head in dict.fromkeys(links) if tail != head]
    diagram.arrows = [Arrow(tail, head) for tail, head in links]
    diagram.legend = shading.legend()
    levels = _levels(diagram)
    diagram.is_tangled = sum(levels[tail] - levels[head] for tail, head in links) > MAX_SPAN
    return diagram


class _Shading:
    """Colours each gradient by its largest entry, on a log scale across the whole graph."""

    def __init__(self, gradients: dict[Vertex, Value]) -> None:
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
        return [Row(label, show(gradient), self.color(size_of(gradient)))]

    def legend(self) -> list[tuple[str, str]]:
        powers = range(self.high, self.low - 1, -math.ceil((self.high - self.low) / 4))[::-1]
        entries = [(self._tint(power), number(float(f"1e{power}"))) for power in powers]
        return [(colors.WHITE, "largest |grad|:"), *entries] if self.gradients else []

    def _tint(self, power: float) -> str:
        return colors.tint(colors.GRADIENT, 0.1 + 0.9 * (power - self.low) / (self.high - self.low))


def _card(vertex: Vertex, shading: _Shading) -> Box:
    if vertex.kind == "constant":
        return Box(number(vertex.value), fill=colors.WHITE, shape="pill", cluster=vertex.scope)
    title, note = vertex.name, f"{vertex.kind} {shape_of(vertex.value)}".strip()
    if vertex.kind == "operation":
        title, note = definition(vertex), shape_of(vertex.value)
    rows = [Row("value", show(vertex.value)), *shading.rows(vertex)]
    return Box(title, note, rows, FILLS[vertex.kind], cluster=vertex.scope)


def _layer(scope: Scope, members: list[Vertex], shading: _Shading) -> Box:
    """A folded layer shows its result, and the gradients of its first few parameters."""
    operations = [vertex for vertex in members if vertex.kind == "operation"]
    used = {x for vertex in operations for x in vertex.inputs}
    # Its result is the first that it does not use itself. A penalty's would come later.
    result = next((vertex for vertex in operations if vertex not in used), members[-1])
    rows = [Row(result.name, show(result.value)), *shading.rows(result, f"{result.name}.grad")]
    for vertex in [vertex for vertex in members if vertex.kind == "parameter"][:4]:
        rows += shading.rows(vertex, f"{vertex.name.rpartition('/')[2]}.grad")
    steps = [vertex.source.op.name for vertex in operations]
    summary = ", ".join(steps) if len(steps) <= 4 else f"{len(steps):,} ops"
    note = f"{summary} -> {np.shape(result.value)}"
    return Box(scope[-1], note, rows, colors.LAYER, cluster=scope[:-1])


def _folded_scopes(
    operations: list[Tensor], fold: bool | str | Iterable[str]
) -> dict[Scope, Scope]:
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


def _width_sideways(diagram: Diagram) -> int:
    """Roughly how many characters wide the picture would be, running to the right."""
    widest: dict[int, int] = {}
    for box, level in zip(diagram.boxes, _levels(diagram), strict=True):
        lines = [box.title + box.note]
        lines += [row.label + line for row in box.rows for line in row.text.split("\n")]
        widest[level] = max(widest.get(level, 0), *map(len, lines))
    return sum(width + 6 for width in widest.values())  # with the margins and an arrow


def _levels(diagram: Diagram) -> list[int]:
    """The length of the longest path from each box to the result."""
    levels = [0] * len(diagram.boxes)
    for arrow in reversed(diagram.arrows):
        levels[arrow.tail] = max(levels[arrow.tail], levels[arrow.head] + 1)
    return levels
