"""`tn.draw`, and the picture that it returns."""

from functools import partial
from pathlib import Path
from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.viz import pages
from tinygrad_nn.viz.diagram import Diagram
from tinygrad_nn.viz.dot import NoLayoutError, render, to_dot
from tinygrad_nn.viz.graph.cards import describe_graph


class Picture:
    """Shows itself in a notebook, prints as text, and saves to a file. `source` is its DOT."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.source = to_dot(diagram)

    def svg(self) -> str:
        """The picture as one <svg> element."""
        document = render(self.source, "svg").decode()
        return document[document.index("<svg") :]

    def save(self, path: FilePath) -> Path:
        """Write a .svg, .png, .pdf, .dot or .txt file, and return its path."""
        drawn = {format: partial(render, self.source, format) for format in ("svg", "png", "pdf")}
        return pages.save(path, {**drawn, "dot": lambda: self.source, "txt": lambda: f"{self}\n"})

    def __repr__(self) -> str:
        return str(self.diagram)

    def _repr_svg_(self) -> str | None:
        try:
            return self.svg()
        except NoLayoutError:
            return None  # the notebook then shows the text


def draw(subject: object, **options: Any) -> Picture:
    """A picture of the graph behind a Tensor, of a model, or of a tree.

    A graph takes `names`, `fold`, `max_nodes` and `direction`; a model `neurons` and `bias`; a tree
    `max_depth`.

    >>> w = Tensor(3.0, name="w")
    >>> loss = w * w
    >>> loss.backward()
    >>> tn.draw(loss, names={"loss": loss})
    w  parameter
      value  3
      grad   6
    loss = w * w
      value  9
      grad   1
    """
    if isinstance(subject, Tensor):
        return Picture(describe_graph(subject, **options))
    # Data frames have a `describe` too, so look at what comes back.
    diagram = subject.describe(**options) if hasattr(subject, "describe") else subject
    if not isinstance(diagram, Diagram):
        raise TypeError(
            f"tn.draw takes a Tensor, a model or a tree, but got {type(subject).__name__}. For a "
            "function's graph, call the function on Tensors and draw its result."
        )
    return Picture(diagram)
