"""Which way a graph's cards should run, judged from their text. Graphviz does the rest."""

from tinygrad_nn.viz.diagram import Arrow, Box, Diagram
from tinygrad_nn.viz.graph.vertices import Vertex

MAX_WIDTH = 130  # characters; a wider picture is drawn downwards, as pages scroll that way
MAX_SPAN = 2500  # levels crossed by all the arrows; a weight reused in a loop crosses many
SLIDE = 26, 14  # inches; a larger picture could not be read once it was shrunk to a slide


def connect(diagram: Diagram, links: list[tuple[int, int]]) -> None:
    """Add an arrow for each pair of boxes."""
    for tail, head in links:
        # Between layers, leave a level for the second's weights, or the layers form a staircase.
        left, entered = diagram.boxes[tail].cluster, diagram.boxes[head].cluster
        span = 2 if left and entered and left != entered else 1
        diagram.arrows.append(Arrow(tail, head, span=span))
    levels = _levels(diagram)
    diagram.is_tangled = sum(levels[tail] - levels[head] for tail, head in links) > MAX_SPAN


def arrange(diagram: Diagram, vertices: list[Vertex]) -> str:
    """The direction: right if that is narrow enough, or else down, in columns if possible."""
    if _width_sideways(diagram) <= MAX_WIDTH:
        return "right"
    if len(diagram.boxes) == len(vertices):  # nothing is folded
        _try_columns(diagram, vertices)
    return "down"


def _try_columns(diagram: Diagram, vertices: list[Vertex]) -> None:
    """Give each layer of a small network a column, so that the picture has a slide's shape."""
    column = {vertices[-1]: 0}  # counted back from the loss, whose column also has the penalties
    for vertex in reversed(vertices):
        for x in vertex.inputs:
            is_new = bool(x.inputs) and x.scope != vertex.scope and not x.is_penalty
            column[x] = max(column.get(x, 0), column[vertex] + is_new)
    layers = {(x.scope, column[x]) for x in vertices if x.scope and column[x]}
    if not 2 <= len(layers) == len(dict(layers)) or any(len(scope) > 1 for scope, _ in layers):
        return  # too few layers, or one that is used twice or lies inside another
    left, places = 0.0, {}
    for count in range(max(column.values()), -1, -1):
        members = {i: _size(diagram.boxes[i]) for i, x in enumerate(vertices) if column[x] == count}
        top = 1.19 if 0 in members or not count else 0  # x, and the loss's column, start higher
        width = max(width for width, _ in members.values()) / 11 + 0.6  # in inches
        for index, (_, lines) in members.items():
            height = 0.17 * lines + 0.13 * len(diagram.boxes[index].rows) + 0.55
            places[index], top = (left + width / 2, top - height / 2), top - height
        left += width
        if left > SLIDE[0] or -top > SLIDE[1]:
            return
    for index, box in enumerate(diagram.boxes):
        box.position = places[index]


def _size(box: Box) -> tuple[int, int]:
    """Roughly how many characters wide a card is, and how many lines high."""
    lines = [box.title + box.note]
    for row in box.rows:
        lines += [row.label + " " * 9 * bool(row.heat_map) + x for x in row.text.split("\n")]
    return max(map(len, lines)), len(lines)


def _width_sideways(diagram: Diagram) -> int:
    """Roughly how many characters wide the picture would be, running to the right."""
    widest: dict[int, int] = {}
    for box, level in zip(diagram.boxes, _levels(diagram), strict=True):
        widest[level] = max(widest.get(level, 0), _size(box)[0])
    return sum(width + 6 for width in widest.values())  # with the margins and an arrow


def _levels(diagram: Diagram) -> list[int]:
    """The length of the longest path from each box to the result."""
    levels = [0] * len(diagram.boxes)
    for arrow in reversed(diagram.arrows):
        levels[arrow.tail] = max(levels[arrow.tail], levels[arrow.head] + 1)
    return levels
