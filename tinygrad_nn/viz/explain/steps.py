"""Backpropagation as a list of steps, one for each edge of the graph."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from tinygrad_nn.autograd.edges import edges
from tinygrad_nn.viz.diagram import Row
from tinygrad_nn.viz.graph.formulas import Working, definition, local_rule
from tinygrad_nn.viz.graph.vertices import Vertex
from tinygrad_nn.viz.numbers import Value, inline, show


@dataclass(eq=False, repr=False)
class Step:
    """One use of the chain rule, from `node` back to its `input` at `position`."""

    node: Vertex
    input: Vertex
    position: int
    upstream: Value  # d(loss)/d(node)
    rule: Working
    raw: Value  # what the rule gave
    contribution: Value  # the same, with any broadcast summed away
    before: Value | None  # the input's gradient before this step; None if this is its first path
    total: Value  # and after it
    paths_left: int  # how many later steps add to the same input

    @property
    def title(self) -> str:
        return f"{definition(self.node)}, back to {self.input.symbol}"

    @property
    def summed_axes(self) -> tuple[int, ...]:
        """The axes of `raw` along which the input was broadcast."""
        wide, narrow = np.shape(self.raw), np.shape(self.contribution)
        padded = (None,) * (len(wide) - len(narrow)) + narrow
        return tuple(axis for axis, length in enumerate(wide) if length != padded[axis])

    def rows(self) -> list[Row]:
        """The working, line by line."""
        target = f"{self.input.symbol}.grad"
        upstream = f"{self.node.symbol}.grad"
        rows = [
            Row("upstream", equation(upstream, self.upstream)),
            Row("local rule", self.rule.formula),
        ]
        operands = [equation(*item) for item in self.rule.operands.items() if item[0] != upstream]
        if operands:
            rows.append(Row("where", "\n".join(operands)))
        if self.rule.with_numbers not in (None, inline(self.raw)):
            rows.append(Row("in numbers", str(self.rule.with_numbers)))
        if self._is_overruled():
            rows.append(Row("0 * inf", "A zero upstream gradient cancels the infinite slope."))
        if axes := self.summed_axes:
            rows.append(Row("rule gives", show(self.raw)))
            stretch = f"from {np.shape(self.contribution)} to {np.shape(self.raw)}"
            along = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
            rows.append(
                Row(
                    "broadcast",
                    f"{self.input.symbol} was stretched {stretch},\nso sum over {along}.",
                )
            )
        rows.append(Row("contribution", show(self.contribution)))
        if self.before is None:
            rows.append(Row("running sum", equation(target, self.total)))
        else:
            terms = inline(self.before), inline(self.contribution)
            working = f"{terms[0]} + {terms[1]}" if terms[0] else "earlier paths + this one"
            total = equation(" " * len(target), self.total)
            rows.append(Row("running sum", f"{target} = {working}\n{total}"))
        return [*rows, Row("", self._outlook(target))]

    @np.errstate(all="ignore")
    def _is_overruled(self) -> bool:
        """Whether the engine put a 0 where the rule itself gives NaN."""
        node = self.node.source
        rule = node.op.rules[self.position]
        plain = rule(self.upstream, self.node.value, *node.input_values, **node.options)
        return np.isnan(plain).sum() > np.isnan(self.raw).sum()

    def _outlook(self, target: str) -> str:
        if not self.paths_left:
            return f"{target} is complete."
        paths = "1 more path" if self.paths_left == 1 else f"{self.paths_left} more paths"
        waits = ",\nso it cannot be passed on yet." if self.input.inputs else "."
        return f"{target} waits for {paths}{waits}"

    def __repr__(self) -> str:
        return f"<Step: {self.title}>"


def record_steps(vertices: list[Vertex]) -> list[Step]:
    """Watch the engine's own backward walk from the last vertex. No `.grad` is written."""
    vertex_of = {id(vertex.source): vertex for vertex in vertices}
    paths_left = Counter(x for vertex in vertices for x in vertex.inputs)
    totals: dict[Vertex, Value] = {}
    steps = []
    for edge in edges(vertices[-1].source):
        node = vertex_of[id(edge.node)]
        target = node.inputs[edge.position]
        paths_left[target] -= 1
        step = Step(
            node=node,
            input=target,
            position=edge.position,
            upstream=edge.upstream,
            rule=local_rule(node, edge),
            raw=edge.raw,
            contribution=edge.contribution,
            before=totals.get(target),
            total=edge.total,
            paths_left=paths_left[target],
        )
        totals[target] = edge.total
        steps.append(step)
    return steps


def equation(name: str, value: Value) -> str:
    """`name = value`, with the later lines of the value under its first."""
    return f"{name} = " + show(value).replace("\n", "\n" + " " * (len(name) + 3))
