"""An explanation as one HTML page: `page.html`, filled with the graph and a frame for each step."""

import json
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from tinygrad_nn.viz.diagram import Row
from tinygrad_nn.viz.explain.steps import Step, equation
from tinygrad_nn.viz.graph.cards import describe_vertices
from tinygrad_nn.viz.graph.formulas import definition, forward_in_numbers
from tinygrad_nn.viz.graph.vertices import Vertex
from tinygrad_nn.viz.numbers import show
from tinygrad_nn.viz.picture import Picture


def page(vertices: list[Vertex], steps: list[Step]) -> str:
    root = vertices[-1]
    seed = np.ones_like(root.value)
    gradients = {root: seed} | {step.input: step.total for step in steps}
    diagram = describe_vertices(vertices, gradients.get)
    box = {vertex: index for index, vertex in enumerate(vertices)}
    edges = [(vertex, position) for vertex in vertices for position in range(len(vertex.inputs))]
    arrow = {edge: index for index, edge in enumerate(edges)}

    def frame(phase: str, title: str, rows: list[Row], vertex: Vertex, **more: Any) -> Any:
        """`vertex` is the one that this frame gives a value or, with `grad=`, a gradient."""
        working = [(row.label, row.text) for row in rows]
        return {"phase": phase, "title": title, "rows": working, "box": box[vertex], **more}

    frames = []
    operations = [vertex for vertex in vertices if vertex.inputs]
    for count, vertex in enumerate(operations, 1):
        phase = f"Forward {count} of {len(operations)}"
        arrows = [arrow[vertex, position] for position in range(len(vertex.inputs))]
        frames.append(
            frame(phase, definition(vertex), _forward_rows(vertex), vertex, arrows=arrows)
        )

    start = Row("", "Backpropagation starts at the result,\nwhose derivative by itself is 1.")
    title = f"{root.symbol}.grad = 1"
    frames.append(frame("Backward", title, [start], root, arrows=[], grad=show(seed)))
    for count, step in enumerate(steps, 1):
        phase, arrows = f"Backward {count} of {len(steps)}", [arrow[step.node, step.position]]
        total = show(step.total)
        shown = {"arrows": arrows, "grad": total, "partial": step.paths_left > 0}
        frames.append(frame(phase, step.title, step.rows(), step.input, **shown))
        _make_room(diagram.boxes[box[step.input]].rows, total)

    data = json.dumps({"graph": Picture(diagram).svg(), "frames": frames})
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return template.replace("{{data}}", data.replace("<", "\\u003c"))  # no name can end the script


def _forward_rows(vertex: Vertex) -> list[Row]:
    named = {x.symbol: x.value for x in vertex.inputs if x.kind != "constant"}
    rows = [Row("where", "\n".join(equation(*item) for item in named.items()))]
    if in_numbers := forward_in_numbers(vertex):
        rows.append(Row("in numbers", in_numbers))
    return [*rows, Row("result", equation(vertex.symbol, vertex.value))]


def _make_room(rows: list[Row], partial_sum: str) -> None:
    """Enlarge a card's last row, since the page writes each running sum into it."""
    pairs = zip_longest(rows[-1].text.split("\n"), partial_sum.split("\n"), fillvalue="")
    rows[-1] = rows[-1]._replace(text="\n".join(line.ljust(len(other)) for line, other in pairs))
