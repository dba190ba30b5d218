"""Backpropagation as a list of steps, one for each edge of the graph."""

from collections import Counter

import numpy as np

from tinygrad_nn.autograd.edges import Edge, edges
from tinygrad_nn.viz.diagram import Row
from tinygrad_nn.viz.graph.formulas import definition, forward, local_rule
from tinygrad_nn.viz.graph.vertices import Vertex
from tinygrad_nn.viz.numbers import DIGITS, Value, as_shown, digits_needed, inline, is_small, show

MAX_WIDTH = 44  # characters, which fit a phone


class Step:
    """An `Edge` with its working: one use of the chain rule, from `node` back to its `input`.

    `earlier` are the steps that added to that input's gradient before; `paths_left` follow.
    """

    def __init__(self, edge: Edge, node: Vertex, earlier: list["Step"], paths_left: int) -> None:
        self.node, self.position, self.input = node, edge.position, node.inputs[edge.position]
        self.upstream, self.raw = edge.upstream, edge.raw
        self.contribution, self.total = edge.contribution, edge.total
        self.earlier, self.paths_left = earlier, paths_left
        self.before: np.ndarray | None = earlier[-1].total if earlier else None

        # From the last line of the working to the first, find the digits that each must show.
        terms = [self.contribution] if self.before is None else [self.before, self.contribution]
        self._term_digits, self._sum_rounding = digits_needed(
            lambda digits: np.sum(as_shown(np.array(terms), digits), 0), terms, self.total
        )
        self._raw_digits, self._raw_rounding = digits_needed(
            self._summed_as_shown, [self.raw], self.contribution, self._term_digits
        )
        self.rule = local_rule(self.node, self.position, self.upstream, self.raw, self._raw_digits)

    def _summed_as_shown(self, digits: int) -> Value:
        summed = np.sum(as_shown(self.raw, digits), self.summed_axes)
        return summed.reshape(np.shape(self.contribution))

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
        rule, upstream = self.rule, f"{self.node.symbol}.grad"
        operands = {name: value for name, value in rule.operands.items() if name != upstream}
        is_obvious = rule.with_numbers == inline(self.raw, rule.digits)
        lines = [
            ("upstream", equation(upstream, self.upstream, rule.digits)),
            ("local rule", rule.formula),
            ("where", _equations(operands, rule.digits)),
            ("in numbers", None if is_obvious else rule.with_numbers),
            ("rounding", rule.rounding),
        ]
        if self._is_overruled():
            lines[-1] = "0 * inf", "A zero upstream gradient cancels the infinite slope."
        if axes := self.summed_axes:
            stretch = f"from {np.shape(self.contribution)} to {np.shape(self.raw)}"
            along = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
            why = f"{self.input.symbol} was stretched {stretch},\nso sum over {along}."
            lines += [
                ("rule gives", _spelled(self.raw, self._raw_digits)),
                ("broadcast", why),
                ("rounding", self._raw_rounding),
            ]
        lines.append(("contribution", _spelled(self.contribution, self._term_digits)))
        lines += [*self._running_sum(), ("rounding", self._sum_rounding), ("", self._outlook())]
        return [Row(label, text) for label, text in lines if text]

    def _running_sum(self) -> list[tuple[str, str]]:
        target, digits = f"{self.input.symbol}.grad", self._term_digits
        if self.before is None:
            return [("running sum", equation(target, self.total))]
        paths = ", ".join(step.node.symbol for step in self.earlier[:4])
        paths += f" and {len(self.earlier) - 4} more" * (len(self.earlier) > 4)
        terms = inline(self.before, digits), inline(self.contribution, digits)
        working = f"{terms[0]} + {terms[1]}" if terms[0] else "earlier paths + contribution"
        return [
            ("earlier paths", f"through {paths}:\n{_spelled(self.before, digits)}"),
            ("running sum", f"{target} = {working}\n{equation(' ' * len(target), self.total)}"),
        ]

    @np.errstate(all="ignore")
    def _is_overruled(self) -> bool:
        """Whether the engine put a 0 where the rule itself gives NaN."""
        node = self.node.source
        rule = node.op.rules[self.position]
        plain = rule(self.upstream, self.node.value, *node.input_values, **node.options)
        return np.isnan(plain).sum() > np.isnan(self.raw).sum()

    def _outlook(self) -> str:
        target = f"{self.input.symbol}.grad"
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
    paths = Counter(x for vertex in vertices for x in vertex.inputs)
    into: dict[Vertex, list[Step]] = {vertex: [] for vertex in vertices}
    steps = []
    for edge in edges(vertices[-1].source):
        node = vertex_of[id(edge.node)]
        target = node.inputs[edge.position]
        earlier = into[target]
        steps.append(Step(edge, node, earlier, paths_left=paths[target] - len(earlier) - 1))
        into[target] = [*earlier, steps[-1]]
    return steps


def forward_rows(vertex: Vertex) -> tuple[str, list[Row]]:
    """The title and the working of one step of the forward pass."""
    op = forward(vertex)
    lines = [
        ("where", _equations(op.operands, op.digits)),
        ("in numbers", op.with_numbers),
        ("result", equation(vertex.symbol, vertex.value)),
        ("rounding", op.rounding),
    ]
    return f"{vertex.name} = {op.formula}", [Row(label, text) for label, text in lines if text]


def _equations(values: dict[str, Value], digits: int) -> str:
    return "\n".join(equation(name, value, digits) for name, value in values.items())


def equation(name: str, value: Value, digits: int = DIGITS) -> str:
    """`name = value`. An array that would not fit beside its name goes under it."""
    lines = _spelled(value, digits).split("\n")
    if np.ndim(value) and len(name) + 3 + max(map(len, lines)) > MAX_WIDTH:
        return "\n".join([f"{name} =", *lines])
    return f"{name} = " + ("\n" + " " * (len(name) + 3)).join(lines)


def _spelled(value: Value, digits: int) -> str:
    return show(value, digits) if is_small(value) else f"shape {np.shape(value)}\n{show(value)}"
