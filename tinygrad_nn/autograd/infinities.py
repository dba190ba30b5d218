"""When 0 × ∞ means 0.

`np.where(x <= 0, np.exp(x), 1 + x)` at x = 1000 sends a gradient of 0 into `exp`, whose slope there
is infinite. Floating point calls the product NaN, but the branch was not used, so it is 0.

A zero gradient alone proves nothing: `np.cbrt(x)**3` at 0 meets 0 × ∞ too, and its slope is 1. So
beside each gradient we keep a mask of the entries that the result uses, and clear only the others.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from tinygrad_nn.autograd.protocols import Node
from tinygrad_nn.dispatch import Array, DuckArray, Shape, every_value, value_of
from tinygrad_nn.support.warning import warn

Mask = Array | None  # None stands for every entry

# Which entries of each input an op lets through. A tie counts as used: that is a kink, not a flat.
CHOICES: dict[str, Callable[..., Array]] = {
    "where": lambda i, condition, x, y: (condition != 0) if i == 1 else (condition == 0),
    "relu": lambda i, x: x >= 0,
    "maximum": lambda i, *pair: ~(pair[i] < pair[1 - i]),
    "minimum": lambda i, *pair: ~(pair[i] > pair[1 - i]),
}
PICKING = {"getitem", "max", "min"}
NO_SLOPE_TO_CANCEL = {"add", "subtract", "negative", "sum", "mean", "scatter_add", *CHOICES}
OVERFLOWING = {"exp", "exp2", "expm1", "sinh", "cosh"}
STEEP = {"sqrt", "cbrt", "power", "arcsin", "arccos", "arccosh"}
POLES = {"divide", "log", "log2", "log10", "log1p", "arctanh"}
SATURATING = {"divide", "power", "exp", "tanh", "arctan", "sigmoid"}  # can turn ∞ into a number

# Is shown the gradients of each traced walk, so that a printed program can name them.
observer: ContextVar[Callable[[dict[Node, Array]], None] | None] = ContextVar("", default=None)


class CarefulRule:
    """A chain rule that gives exactly 0 for the entries that the result does not use."""

    def __init__(self, rule: Callable[..., Array], nodes: list[Node], seed: Array) -> None:
        self.rule, self.root = rule, nodes[-1]
        is_fixed = seed.size > 1 and not getattr(seed, "requires_grad", False)
        self.used = {self.root: _unless_all(value_of(seed) != 0) if is_fixed else None}
        self.blamed: dict[Node, Node] = {}  # for a spoiled gradient, the node where that began
        self.readers = Counter(x for node in nodes for x in _tracked(node))
        self.uncleared: set[Node] = set()
        self.behind: dict[Node, set[str]] = {}  # the risks of the ops behind each node
        self.overflowed: dict[Node, Array] = {}  # where a finite number was too large to hold
        for node in (node for node in nodes if node.op and node.op.kind != "mixes"):
            name, inputs = node.op.name, _tracked(node)
            self.behind[node] = _risk(node).union(*(self.behind.get(x, ()) for x in inputs))
            masks = [self.overflowed[x] for x in inputs if x in self.overflowed]
            if name in OVERFLOWING:
                masks.append(np.isinf(node.value) & np.isfinite(node.input_values[0]))
            if masks and node.op.kind == "entrywise" and name not in ("tanh", "sigmoid"):
                self.overflowed[node] = functools.reduce(operator.or_, masks)

    def __call__(self, node: Node, position: int, g: Array) -> Array:
        share, x = self.rule(node, position, g), node.inputs[position]
        used = self._used_of_input(node, position)
        if used is not None and (node in self.uncleared or _has_slope(node, position)):
            is_chain = x.op and x.op.kind == "entrywise" and self.readers[x] == 1
            if is_chain and x.shape == share.shape and not _is_known(share):
                self.uncleared.add(x)  # in a printed program, one `where` for a chain is enough
            else:
                share = np.where(used, share, 0)
        elif node.op.kind == "unknown" and self.used[node] is not None and x.shape == node.shape:
            share = np.where(self.used[node] | ~np.isnan(share), share, 0)  # an op of the user's
        used = None if used is None or not x.op else _any_copy(used, share.shape, x.shape)
        if x in self.used:
            used = None if used is None or self.used[x] is None else used | self.used[x]
        self.used[x] = _unless_all(used)
        if _is_known(share) and not np.isfinite(every_value(share)).all():
            self.blamed.setdefault(x, self.blamed.get(node, node))
        return share

    def _used_of_input(self, node: Node, position: int) -> Mask:
        op, used, values = node.op, self.used[node], node.input_values
        if op.kind == "entrywise":
            masks, x = [] if used is None else [used], node.inputs[position]
            # A program gets only the masks that could matter. Values need no such thrift.
            risks = {"slope", "value"} if _is_known(node) else self.behind.get(x, set())
            if op.name == "where" or (op.name in CHOICES and risks):
                masks.append(CHOICES[op.name](position, *values))
            if op.name == "multiply" and len(_tracked(node)) == 1 and "slope" in risks:  # a mask
                masks.append(values[1 - position] != 0)
            if op.name in SATURATING and x in self.overflowed:
                flat = self.overflowed[x] & np.isinf(values[position]) & np.isfinite(node.value)
                masks.append(~flat)
            masks = [mask for mask in map(_unless_all, masks) if mask is not None]
            return functools.reduce(operator.and_, masks) if masks else None
        if op.kind in ("moves", "collects") and (used is not None or op.name in PICKING):
            ones = np.ones(node.shape, node.dtype)
            marks = ones if used is None else np.where(used, ones, 0)
            return _unless_all(op.rules[position](marks, node.value, *values, **node.options) != 0)
        if op.kind == "mixes" and used is not None and _is_known(used):
            # A NaN sent back from each used entry shows which of the input's entries it depends on.
            marks = np.where(np.broadcast_to(used, node.shape), np.nan, 0)
            tame = [np.ones(np.shape(x), x.dtype) for x in (node.value, *values)]
            return _unless_all(np.isnan(op.rules[position](marks, *tame, **node.options)))
        return None

    def report(self, grads: dict[Node, Array]) -> None:
        """Warn of a gradient that is still not finite, and say where it starts."""
        if watch := observer.get():
            watch(grads)
        for x, grad in grads.items():
            if _is_end(x) and _is_known(grad) and not np.isfinite(every_value(grad)).all():
                node = self.blamed.get(x, self.root)
                values = map(every_value, node.input_values)
                shown = [np.array2string(np.asarray(v), threshold=8) for v in values]
                source = f"{node.op.name}({', '.join(shown)})" if node.op else "the seed"
                warn(f"A gradient is not finite. It starts at {source}.", RuntimeWarning)
                break


def may_have_spoiled(grads: dict[Node, Array]) -> bool:
    """Whether a leaf's gradient is not finite; or is a tracer, and so could turn out not to be."""
    for x, grad in grads.items():
        if x.op is None or x.op.name == "argument":
            if isinstance(grad, DuckArray) and not _is_known(grad := every_value(grad)):
                return True
            if not (math.isfinite(np.vdot(grad, grad)) or np.isfinite(grad).all()):
                return True
    return False


def _is_end(x: Node) -> bool:
    return x.op is None or x.op.name == "argument"


def _is_known(x: Array) -> bool:
    return not isinstance(every_value(x), DuckArray)


def _tracked(node: Node) -> list[Node]:
    return [x for x in node.inputs if getattr(x, "requires_grad", False)]


def _unless_all(mask: Mask) -> Mask:
    return None if mask is None or (_is_known(mask) and np.all(every_value(mask))) else mask


def _risk(node: Node) -> set[str]:
    """Whether an op's slope can be infinite where its value is not, or the value itself can be."""
    name, last = node.op.name, node.input_values[-1]
    if name in ("power", "divide") and isinstance(last, int | float) and last >= 1:
        return set()
    if name in STEEP or node.op.kind == "unknown":
        return {"slope", "value"}
    return {"value"} if name in OVERFLOWING or name in POLES else set()


def _has_slope(node: Node, position: int) -> bool:
    """Whether the rule multiplies g by something that could be infinite."""
    if node.op.name == "multiply" and type(other := node.input_values[1 - position]) is float:
        return other == 0 or not math.isfinite(other)
    return node.op.kind != "moves" and node.op.name not in NO_SLOPE_TO_CANCEL


def _any_copy(mask: Array, wide: Shape, shape: Shape) -> Array:
    """An entry that was broadcast is used if any of its copies is."""
    if wide == shape:
        return mask
    padded = (1,) * (len(wide) - len(shape)) + shape
    axes = tuple(axis for axis, n in enumerate(padded) if n == 1)
    return np.reshape(np.broadcast_to(mask, wide).sum(axis=axes) > 0, shape)
