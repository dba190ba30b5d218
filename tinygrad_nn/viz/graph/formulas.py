"""Formulas as text. A rule's formula is found by running it on named Tensors."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn import dispatch
from tinygrad_nn.autograd import Op, Tensor, modes
from tinygrad_nn.autograd.edges import Edge
from tinygrad_nn.autograd.ops.table import OPS
from tinygrad_nn.dispatch import value_of
from tinygrad_nn.support import notation
from tinygrad_nn.support.notation import Formula
from tinygrad_nn.viz.graph.symbols import Symbol
from tinygrad_nn.viz.graph.vertices import Vertex
from tinygrad_nn.viz.numbers import inline

MAX_LENGTH = 300  # characters: a longer formula explains nothing


class Rule(NamedTuple):
    """A derivative rule as it was used on one edge."""

    formula: str
    operands: dict[str, Any]  # the values of the names in the formula
    with_numbers: str | None  # the formula with those put in, unless one is too large
    is_overruled: bool = False  # whether the engine replaced a 0 × ∞ in its result by 0


def definition(vertex: Vertex) -> str:
    """How an op's result was computed, such as `z = x @ W`."""
    op = vertex.source.op
    if not vertex.inputs:
        return f"{vertex.name} = {op.name}(…)"
    inputs = [x.value if x.kind == "constant" else Formula(x.symbol) for x in vertex.inputs]
    return f"{vertex.name} = {_apply(op, inputs, vertex.source.options, _plain).text}"


def forward_in_numbers(vertex: Vertex) -> str | None:
    """The right side of `definition` with the values put in, unless one is too large."""
    values = [x.value for x in vertex.inputs]
    if not all(map(inline, values)):
        return None
    return _apply(vertex.source.op, values, vertex.source.options, _plain).text


def local_rule(vertex: Vertex, edge: Edge) -> Rule:
    """The rule that carried `edge` back from `vertex`."""
    op, options = vertex.source.op, dict(vertex.source.options)
    for key, option in options.items():
        if isinstance(option, np.ndarray):  # such as a loss's labels
            options[key] = _named(key, option).detach()
    arguments = [
        _named(f"{vertex.symbol}.grad", edge.upstream),
        _named(vertex.symbol, vertex.value),
    ]
    arguments += [
        x.value if x.kind == "constant" else _named(x.symbol, x.value) for x in vertex.inputs
    ]
    operands: dict[str, Any] = {}

    def by_name(symbol: Symbol) -> Formula:
        operands[symbol.name] = symbol.array
        return Formula(symbol.name)

    try:
        with modes.setting(modes.recording, True), np.errstate(all="ignore"):
            result = op.rules[edge.position](*arguments, **options)
        formula = notation.literal(_write(result, by_name)).text
    except Exception:  # the rule ran on arrays, but may use anything that needs real ones
        written, options = _each(lambda x: _write(x, by_name), (arguments, options))
        return Rule(
            _call(f"{op.name}.rules[{edge.position}]", written, options).text, operands, None
        )

    with_numbers = None
    if all(map(inline, operands.values())):
        with suppress(OverflowError):
            with_numbers = notation.literal(_write(result, lambda x: _plain(x.array))).text
    computed: Any = getattr(value_of(result), "array", value_of(result))
    is_overruled = np.isnan(computed).sum() > np.isnan(edge.raw).sum()
    return Rule(formula, operands, with_numbers, bool(is_overruled))


def _named(name: str, value: Any) -> Tensor:
    tensor = Tensor.holding(Symbol(np.asarray(value), name))
    tensor.requires_grad = tensor.dtype.kind == "f"
    return tensor


def _write(x: Any, write_name: Callable[[Symbol], Formula]) -> Any:
    """The formula of `x`, down to the named values."""

    def write(part: Any) -> Any:
        return _write(part, write_name)

    if isinstance(x, Tensor):
        # A Tensor's op is the better record: sigmoid(z), where its Symbol has 1 / (1 + exp(-z)).
        return _checked(_apply(x.op, x.inputs, x.options, write)) if x.op else write(x.value)
    if not isinstance(x, Symbol):
        return _plain(x)
    if x.name:
        return write_name(x)
    function, args, options = x.call
    name = "getitem" if function is dispatch.take else function.__name__
    return _checked(notation.call(name, _each(write, args), _each(write, options), prefix=""))


def _apply(op: Op, inputs: Sequence[Any], options: Any, write: Callable[[Any], Any]) -> Formula:
    args, options = _each(write, inputs), _each(write, options)
    if OPS.get(op.name) is op:
        return notation.call(op.name, args, options, prefix="")
    return _call(op.name, args, options)


def _call(name: str, args: Sequence[Any], options: Any) -> Formula:
    """Always `name(...)`: a user's op called "add" need not be a sum."""
    return notation.call("", args, options, prefix=name)


def _each(write: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, Formula):  # a tuple too, but already written
        return nest
    if isinstance(nest, dict):
        return {key: _each(write, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return (list if isinstance(nest, list) else tuple)(_each(write, item) for item in nest)
    return write(nest)


def _plain(value: Any) -> Any:
    """Floats are rounded, and large arrays stand as their shapes."""
    if not isinstance(value, float | np.generic | np.ndarray):
        return value
    text = inline(value) or f"<array {np.shape(value)}>"
    return Formula(text, notation.UNARY if text.startswith("-") else notation.ATOM)


def _checked(formula: Formula) -> Formula:
    if len(formula.text) > MAX_LENGTH:
        raise OverflowError("The formula is too long to read.")
    return formula
