"""Formulas as text. A rule's formula is found by running it on the compiler's tracers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn import dispatch
from tinygrad_nn.autograd import Op, Tensor, modes
from tinygrad_nn.autograd.ops.table import OPS
from tinygrad_nn.compiler.trace.program import Node
from tinygrad_nn.compiler.trace.tracer import Recorder, Tracer
from tinygrad_nn.support import notation
from tinygrad_nn.support.nested import Nest, map_leaves
from tinygrad_nn.support.notation import Formula
from tinygrad_nn.viz.graph.vertices import Vertex
from tinygrad_nn.viz.numbers import DIGITS, Value, as_shown, digits_needed, inline

MAX_LENGTH = 300  # characters: a longer formula explains nothing

Function = Callable[..., object]
Options = Mapping[str, object]


class Working(NamedTuple):
    """An op or a derivative rule, as it was used at one place in the graph."""

    formula: str
    operands: dict[str, Value]  # the values of the names in the formula
    with_numbers: str | None  # the formula with those put in, unless one is too large
    digits: int  # how many of theirs must be shown for the formula to give its result
    rounding: str  # a remark, if no number of digits does


def definition(vertex: Vertex) -> str:
    """How an op's result was computed, such as `z = x @ W`."""
    if not vertex.inputs:
        return f"{vertex.name} = {vertex.source.op.name}(...)"
    sheet = _Sheet()
    return f"{vertex.name} = {sheet.write(sheet.op_of(vertex))}"


def forward(vertex: Vertex) -> Working:
    """The op that made `vertex`."""
    sheet = _Sheet()
    return sheet.work(sheet.op_of(vertex), vertex.value)


def local_rule(vertex: Vertex, position: int, upstream: Value, raw: Value, shown: int) -> Working:
    """The rule that turned `upstream` into `raw`, which is to be shown to `shown` digits."""
    sheet, op, options = _Sheet(), vertex.source.op, dict(vertex.source.options)
    for key, option in options.items():
        if isinstance(option, np.ndarray) and option.dtype != bool:  # the tracer refuses a mask
            options[key] = sheet.named(key, option).value
    g = sheet.named(f"{vertex.symbol}.grad", upstream)
    out = sheet.named(vertex.symbol, vertex.value)
    arguments = g, out, *sheet.inputs(vertex)
    try:
        with modes.setting(modes.recording, True), np.errstate(all="ignore"):
            calculation = op.rules[position](*arguments, **options)
        sheet.write(calculation, max_length=MAX_LENGTH)
    except Exception:  # the rule ran on arrays, but may use anything that needs real ones
        rule: Any = partial(op.rules[position])
        rule.__name__ = f"{op.name}.rules[{position}]"
        sheet.operands.clear()
        return sheet.work(Node((), out.dtype, rule, arguments, options), raw, shown)
    return sheet.work(calculation, raw, shown)


class _Sheet(Recorder):
    """Records a calculation on named values.

    Each is a Tensor around a tracer. The Tensors record ops, so sigmoid(z) keeps its name; the
    tracers record what takes no gradient, such as x > 0.
    """

    def __init__(self) -> None:
        super().__init__()
        self.names: dict[Node, str] = {}
        self.operands: dict[str, Value] = {}  # those that `write` has met

    def named(self, name: str, value: Value) -> Tensor:
        node = self.input(np.asarray(value)).node
        self.names[node] = name
        tensor = Tensor.holding(_Branching(self, node))
        tensor.requires_grad = node.dtype.kind == "f"
        return tensor

    def inputs(self, vertex: Vertex) -> tuple[Tensor | Value, ...]:
        return tuple(
            x.value if x.kind == "constant" else self.named(x.symbol, x.value)
            for x in vertex.inputs
        )

    def record(self, function: Function, args: Nest, options: dict[str, Nest]) -> Tracer:
        return _Branching(self, super().record(function, args, options).node)

    def op_of(self, vertex: Vertex) -> Node:
        node = vertex.source
        return Node(node.shape, node.dtype, node.op, self.inputs(vertex), node.options)

    def work(self, calculation: object, result: Value, shown: int = DIGITS) -> Working:
        def redo(digits: int) -> Value:
            return self._fold(calculation, lambda value, _: as_shown(value, digits), _run)

        self.write(calculation)
        digits, rounding = digits_needed(redo, [*self.operands.values()], result, shown)
        numbers = self._fold(calculation, lambda value, _: _written(value, digits), _call)
        text = notation.literal(numbers).text
        with_numbers = None if "<array" in text or len(text) > MAX_LENGTH else text
        formula = self.write(calculation, digits)
        return Working(formula, self.operands, with_numbers, digits, rounding)

    def write(self, calculation: object, digits: int = DIGITS, max_length: float = np.inf) -> str:
        def leaf(value: Value, name: str | None) -> object:
            if name is None:
                return _written(value, digits)
            self.operands[name] = value
            return Formula(name)

        def call(function: Function, args: Sequence[object], options: Options) -> Formula:
            formula = _call(function, args, options)
            if len(formula.text) > max_length:
                raise OverflowError("The formula is too long to read.")
            return formula

        return notation.literal(self._fold(calculation, leaf, call)).text

    def _fold(self, x: object, leaf: Function, call: Function) -> Any:
        """Go through the calculation of `x`, with `leaf(value, name)` for each value that it starts
        from and `call(function, args, options)` for each step."""
        if isinstance(x, Tensor):
            x = Node(x.shape, x.dtype, x.op, x.inputs, x.options) if x.op else x.value
        x = x.node if isinstance(x, Tracer) else x
        if not isinstance(x, Node):
            return leaf(x, None)
        if x.function is None:
            return leaf(self._examples[x], self.names.get(x))
        parts = map_leaves(lambda part: self._fold(part, leaf, call), (x.args, x.options))
        return call(x.function, *parts)


class _Branching(Tracer):
    def __bool__(self) -> bool:  # type: ignore[override]
        """A rule's `if` takes the branch that it really took."""
        return bool(self.recorder._examples[self.node])


def _run(function: Function, args: Sequence[object], options: Options) -> object:
    return function(*args, **options)


def _call(function: Function, args: Sequence[object], options: Options) -> Formula:
    if not isinstance(function, Op):
        name = "getitem" if function is dispatch.take else function.__name__
        return notation.call(name, args, options, prefix="")
    if OPS.get(function.name) is function:
        return notation.call(function.name, args, options, prefix="")
    return notation.call("", args, options, prefix=function.name)  # a user's "add" may be no sum


def _written(value: object, digits: int) -> object:
    """Floats are rounded, and large arrays stand as their shapes."""
    if not isinstance(value, Value):
        return value
    text = inline(value, digits) or f"<array {np.shape(value)}>"
    return Formula(text, notation.UNARY if text.startswith("-") else notation.ATOM)
