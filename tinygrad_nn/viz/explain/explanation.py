"""`tn.explain`: why each gradient has its value."""

import html
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.walk import topological_order
from tinygrad_nn.viz.diagram import Box, Diagram
from tinygrad_nn.viz.dot import NoLayoutError
from tinygrad_nn.viz.explain.page import page
from tinygrad_nn.viz.explain.steps import Step, equation, record_steps
from tinygrad_nn.viz.graph.formulas import definition
from tinygrad_nn.viz.graph.vertices import Vertex, read_graph
from tinygrad_nn.viz.picture import format_of, write

MAX_TENSORS = 500


class Explanation:
    """Prints as text. In a notebook, or saved as HTML, it is a page to step through."""

    def __init__(self, vertices: list[Vertex]) -> None:
        self.vertices = vertices
        self.steps: list[Step] = record_steps(vertices)

    def html(self) -> str:
        """One page that needs no network and no other file."""
        return page(self.vertices, self.steps)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .html or .txt file, and return its path."""
        content = self.html() if format_of(path, ("html", "txt")) == "html" else f"{self}\n"
        return write(path, content.encode())

    def __repr__(self) -> str:
        forward = [
            equation(definition(vertex) if vertex.inputs else vertex.symbol, vertex.value)
            for vertex in self.vertices
            if vertex.kind != "constant"
        ]
        parts = ["\n".join(["Forward", *forward]).replace("\n", "\n  ")]
        parts.append(f"Backward, from {self.vertices[-1].symbol}.grad = 1")
        for count, step in enumerate(self.steps, 1):
            parts.append(str(Diagram([Box(f"Step {count}: {step.title}", rows=step.rows())])))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str | None:
        try:
            document = html.escape(self.html())
        except NoLayoutError:
            return None  # the notebook then shows the text
        # A frame keeps the page's keys, styles and ids apart from the notebook's.
        style = "width: 100%; height: 640px; border: 1px solid #c9d0d9"
        return f'<iframe srcdoc="{document}" sandbox="allow-scripts" style="{style}"></iframe>'


def explain(loss: Tensor, *, names: Mapping[str, Any] | None = None) -> Explanation:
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
    return Explanation(read_graph(loss, [tensor for tensor in tensors if tensor.op], names))
