"""`tn.explain`: why each gradient has its value."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.viz.diagram import Box, Diagram, Row
from tinygrad_nn.viz.dot import NoLayoutError
from tinygrad_nn.viz.explain.steps import Step, equation, forward_rows, record_steps
from tinygrad_nn.viz.graph.cards import describe_vertices
from tinygrad_nn.viz.graph.formulas import forward
from tinygrad_nn.viz.graph.vertices import Vertex, read_graph
from tinygrad_nn.viz.numbers import DIGITS, show
from tinygrad_nn.viz.pages import filled, in_notebook, save
from tinygrad_nn.viz.picture import Picture

MAX_TENSORS = 500
FINISHED = "The backward pass is over: every gradient is complete."


class Explanation:
    """Prints as text. In a notebook, or saved as HTML, it is a page to step through."""

    def __init__(self, vertices: list[Vertex]) -> None:
        self.vertices, self.steps = vertices, record_steps(vertices)

    def html(self) -> str:
        """One page that needs no network and no other file."""
        return _page(self.vertices, self.steps)

    def save(self, path: FilePath) -> Path:
        """Write a .html or .txt file, and return its path."""
        return save(path, {"html": self.html, "txt": lambda: f"{self}\n"})

    def __repr__(self) -> str:
        values = [_forward_line(vertex) for vertex in self.vertices if vertex.kind != "constant"]
        parts = ["\n".join(["Forward", *values]).replace("\n", "\n  ")]
        parts.append(f"Backward, from {self.vertices[-1].symbol}.grad = 1")
        for count, step in enumerate(self.steps, 1):
            parts.append(str(Diagram([Box(f"Step {count}: {step.title}", rows=step.rows())])))
        return "\n\n".join([*parts, FINISHED])

    def _repr_html_(self) -> str | None:
        try:
            document = self.html()
        except NoLayoutError:
            return None  # the notebook then shows the text
        return in_notebook(document, 640, "Backpropagation, step by step, as text", str(self))


def explain(loss: Tensor, *, names: Mapping[str, object] | None = None) -> Explanation:
    """Backpropagation from `loss`, one edge at a time. It writes no `.grad`.

    `names`, such as `locals()`, names the values that have no name of their own.

    >>> x = Tensor(3.0, name="x")
    >>> for step in tn.explain(x * np.sin(x)).steps:
    ...     print(f"{step.input.name}.grad += {step.rule.formula}")
    x.grad += loss.grad * t1
    t1.grad += loss.grad * x
    x.grad += t1.grad * cos(x)
    """
    if not isinstance(loss, Tensor):
        raise TypeError(
            f"tn.explain takes a Tensor, but got {type(loss).__name__}. Pass the result of a "
            "computation on Tensors, such as model.compute_loss(X, y)."
        )
    loss.check_has_graph()
    tensors = topological_order(loss)
    if len(tensors) > MAX_TENSORS:
        raise ValueError(
            f"This graph has {len(tensors):,} tensors, and tn.explain takes {MAX_TENSORS:,}. Use "
            "fewer examples or arrays in place of loops, or see its outline with tn.draw."
        )
    return Explanation(read_graph(loss, [tensor for tensor in tensors if tensor.op], names, {}))


def _forward_line(vertex: Vertex) -> str:
    """With the numbers put in, if it takes more of their digits than their own lines show."""
    if not vertex.inputs:
        return equation(vertex.symbol, vertex.value)
    op = forward(vertex)
    numbers = f" = {op.with_numbers}" if op.with_numbers and op.digits > DIGITS else ""
    return equation(f"{vertex.name} = {op.formula}{numbers}", vertex.value)


def _page(vertices: list[Vertex], steps: list[Step]) -> str:
    """`page.html`, filled with the graph and a frame for each step."""
    root = vertices[-1]
    seed = np.ones_like(root.value)
    gradients = {root: seed} | {step.input: step.total for step in steps}
    diagram = describe_vertices(vertices, gradients, folded={})
    box = {vertex: index for index, vertex in enumerate(vertices)}
    edges = [(vertex, position) for vertex in vertices for position in range(len(vertex.inputs))]
    arrow = {edge: index for index, edge in enumerate(edges)}

    def frame(phase: str, title: str, rows: list[Row], vertex: Vertex) -> dict[str, object]:
        """`vertex` is the one that this frame gives a value or a gradient."""
        working = [(row.label, row.text) for row in rows]
        return {"phase": phase, "title": title, "rows": working, "box": box[vertex]}

    frames = []
    operations = [vertex for vertex in vertices if vertex.inputs]
    for count, vertex in enumerate(operations, 1):
        frames.append(frame(f"Forward {count} of {len(operations)}", *forward_rows(vertex), vertex))
        frames[-1]["arrows"] = [arrow[vertex, position] for position in range(len(vertex.inputs))]
        frames[-1]["sources"] = [box[x] for x in vertex.inputs]
    if frames:
        frames[-1]["end"] = "The forward pass is over. Next comes the backward pass."

    start = Row("", "Backpropagation starts at the result,\nwhose derivative by itself is 1.")
    frames.append(frame("Backward", f"{root.symbol}.grad = 1", [start], root))
    frames[-1]["grad"] = show(seed)
    for count, step in enumerate(steps, 1):
        phase, total = f"Backward {count} of {len(steps)}", show(step.total)
        frames.append(frame(phase, step.title, step.rows(), step.input))
        frames[-1].update(arrows=[arrow[step.node, step.position]], sources=[box[step.node]])
        frames[-1].update(grad=total, partial=step.paths_left > 0)
        _make_room(diagram.boxes[box[step.input]].rows, total)
    frames[-1]["end"] = FINISHED

    data = {"graph": Picture(diagram).svg(), "frames": frames}
    return filled(Path(__file__).with_name("page.html"), data)


def _make_room(rows: list[Row], partial_sum: str) -> None:
    """Enlarge a card's last row, since the page writes each running sum into it."""
    pairs = zip_longest(rows[-1].text.split("\n"), partial_sum.split("\n"), fillvalue="")
    rows[-1] = rows[-1]._replace(text="\n".join(line.ljust(len(other)) for line, other in pairs))
