"""A graph as people see it: every value that took part, with a kind and a name of its own."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.viz.numbers import Value

PREFIXES = {"operation": "t", "parameter": "p", "input": "x"}  # for values that have no name

Scope = tuple[str, ...]  # the layers around a value, outermost first


@dataclass(eq=False, slots=True)
class Vertex:
    source: Any  # a Tensor, an array or a number
    value: Value  # as the forward pass saw it, whatever has happened to `source` since
    kind: Literal["operation", "parameter", "input", "constant"]
    scope: Scope
    inputs: list["Vertex"] = field(default_factory=list)  # empty where the graph was cut
    name: str = ""

    @property
    def is_penalty(self) -> bool:
        """Whether it is a single number that a layer made, as from its weights."""
        return bool(self.scope and self.inputs) and not np.ndim(self.value)

    @property
    def symbol(self) -> str:
        """The name as it stands in a formula, where hidden/kernel would read as a division."""
        is_weight = self.scope and self.name.startswith(f"{self.scope[-1]}/")
        name = self.name.replace("/", ".") if is_weight else self.name
        return name if re.fullmatch(r"[^\W\d]\w*(\.\w+)*(#\d+)?", name) else f"({self.name})"


def read_graph(
    root: Tensor,
    operations: list[Tensor],
    names: Mapping[str, object] | None,
    folded: Mapping[Scope, Scope],
    max_boxes: float = np.inf,
) -> list[Vertex]:
    """The vertices of `operations`, each after its inputs, from `root` back until they would fill
    more than `max_boxes`. Those of a `folded` layer share one box."""
    homes, last = _homes_of_weights(operations), _vertex(root, root.value, ())
    known: dict[Hashable, Vertex] = {id(root): last}
    boxes = {folded.get(last.scope, last)}
    backward = [last]
    for node in reversed(operations):
        inputs = []
        for x, value in zip(node.inputs, node.input_values, strict=True):
            new = _vertex(x, value, node.scope)
            new.scope = homes.get(id(x), new.scope)
            inputs.append(known.setdefault(_identity(new), new))
        boxes.update(folded.get(x.scope, x) for x in inputs)
        if len(boxes) > max_boxes:
            break
        known[id(node)].inputs = inputs
        backward += [known[id(node)], *reversed(inputs)]

    vertices = list(dict.fromkeys(reversed(backward)))
    _give_names(vertices, names or {})
    return vertices


def _vertex(source: object, value: Value, scope_of_user: Scope) -> Vertex:
    if isinstance(source, int | float | np.number):
        return Vertex(source, value, "constant", scope_of_user)
    if not isinstance(source, Tensor):
        return Vertex(source, value, "input", ())
    if source.op or source.requires_grad:
        return Vertex(source, value, "operation" if source.op else "parameter", source.scope)
    if scope_of_user and not source.name and not source.shape:  # a setting, such as L2's strength
        return Vertex(source, value, "constant", scope_of_user)
    return Vertex(source, value, "input", source.scope)


def _homes_of_weights(operations: list[Tensor]) -> dict[int, Scope]:
    """A weight called hidden/kernel belongs in the layer called hidden that first uses it."""
    homes: dict[int, Scope] = {}
    for node in operations:
        for x in node.inputs if node.scope else ():
            if isinstance(x, Tensor) and str(x.name).startswith(f"{node.scope[-1]}/"):
                homes.setdefault(id(x), node.scope)
    return homes


def _identity(vertex: Vertex) -> Hashable:
    if vertex.kind == "constant":  # each use gets its own, beside its op
        return id(vertex)
    if vertex.kind == "input":  # one buffer may have been refilled between two uses
        return id(vertex.source), hash(np.asarray(vertex.value).tobytes())
    return id(vertex.source)


def _give_names(vertices: list[Vertex], names: Mapping[str, object]) -> None:
    # A notebook keeps its results in variables such as _ and _12.
    given = {id(x): name for name, x in names.items() if not name.startswith("_")}
    named = [vertex for vertex in vertices if vertex.kind != "constant"]
    uses: Counter[str] = Counter()

    def give(vertex: Vertex, name: str) -> None:
        if name and not vertex.name:
            vertex.name = f"{name}#{uses[name] + 1}" if name in uses else name
            uses[name] += 1

    for vertex in named:
        own = vertex.source.name if isinstance(vertex.source, Tensor) else None
        give(vertex, str(own or given.get(id(vertex.source), "")))
    for vertex, name in _course_names(vertices):
        give(vertex, name)
    if (root := vertices[-1]).inputs and np.size(root.value) == 1 and "loss" not in uses:
        give(root, "loss")

    counts: Counter[str] = Counter()
    for vertex in named:
        stem = ".".join([*vertex.scope[-1:], PREFIXES[vertex.kind]])
        while not vertex.name:
            counts[stem] += 1
            give(vertex, "" if (name := f"{stem}{counts[stem]}") in uses else name)


def _course_names(vertices: list[Vertex]) -> Iterator[tuple[Vertex, str]]:
    """A network reads x, and each of its layers computes xW, then z = xW + b, then a = g(z)."""
    results = {x for v in vertices for x in v.inputs if v.scope[: len(x.scope)] != x.scope}
    for vertex in (vertex for vertex in vertices if vertex.inputs and vertex.scope):
        layer, step = vertex.scope[-1], (vertex.source.op.name, vertex.inputs[-1].name)
        if vertex.inputs[0] is vertices[0] and vertices[0].kind == "input":
            yield vertices[0], "x"
        if role := {("matmul", f"{layer}/kernel"): "xW", ("add", f"{layer}/bias"): "z"}.get(step):
            yield vertex, f"{layer}.{role}"
        elif vertex in results or vertex is vertices[-1]:
            yield vertex, f"{layer}.{'penalty' if vertex.is_penalty else 'a'}"
