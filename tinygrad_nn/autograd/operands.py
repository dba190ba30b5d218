"""The care taken over what goes into an op and what comes out: copies, dtypes and shapes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinygrad_nn.autograd.protocols import Node, is_tracked, plain, warn_of_column_against_row
from tinygrad_nn.data.numbers import as_floats
from tinygrad_nn.dispatch import Array, DuckArray, value_of
from tinygrad_nn.support.nested import map_leaves

Formula = Callable[..., Array]  # written in plain NumPy


def leaf_value(data: ArrayLike, dtype: DTypeLike | None, requires_grad: bool) -> Array:
    value = as_floats(plain(data), dtype)
    if requires_grad and value.dtype.kind != "f":
        raise TypeError(f"Only floats can have gradients, not {value.dtype}.")
    return value


def frozen(options: dict[str, Any]) -> dict[str, Any]:
    """A copy of an op's keywords, so that changing an index array later changes no gradient."""

    def copied(x: Any) -> Any:
        if isinstance(x, DuckArray):
            return plain(x)
        return x if isinstance(x, np.generic | type) or not hasattr(x, "__array__") else np.array(x)

    return map_leaves(copied, options)


def settle(
    out: Node, op: Any, inputs: Sequence[object], values: Sequence[Array], options: dict[str, Any]
) -> None:
    """Give a result the widest float type of its inputs, which masks and integers never widen."""
    value = out._value
    if value.ndim == 2 and len(value) == value.shape[1] and op.kind in ("entrywise", "unknown"):
        warn_of_column_against_row(op.name, values, value)
    if value.dtype is out.precision:
        return
    if value.dtype.kind not in "biuf":
        raise TypeError(f"Tensors hold real numbers, but this result is {value.dtype}.")
    pairs = zip(inputs, values, strict=True)
    arrays = [v for x, v in pairs if isinstance(x, Node) or getattr(v, "shape", None)]
    floats = [x.dtype for x in arrays if x.dtype.kind == "f"]  # nor do single numbers, if traced
    inherited = [x.precision for x in inputs if isinstance(x, Node) and x.precision.kind == "f"]
    out.precision = np.result_type(*floats or inherited or [np.dtype(float)])
    if value.dtype.kind == "f" and "dtype" in options:
        out.precision = value.dtype
    elif value.dtype.kind == "f" and value.dtype != out.precision:
        out._value = value.astype(out.precision)


def guarded(
    name: str, forward: Formula, rules: Sequence[Formula]
) -> tuple[Formula, tuple[Formula, ...]]:
    """Make a user's functions safe for the graph, whose arrays are shared.

    They get copies, so a habit such as `g[x < 0] = 0` spoils no other node's value or gradient.
    """

    def own(x: Array) -> Array:
        return x.copy() if isinstance(x, np.ndarray) else x

    def safe(function: Formula) -> Formula:
        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Array:
            if function is forward and len(args) != len(rules):
                raise TypeError(
                    f"{name} has {len(rules)} rule(s) but got {len(args)} input(s). Give one rule "
                    "per input, and pass options such as axis by keyword."
                )
            result = function(*map(own, args), **options)
            if result is None:
                raise TypeError("An Op's function or rule returned None. Is its `return` missing?")
            if not hasattr(result, "dtype"):
                result = np.array(result)[()]
            if any(isinstance(x, Node) for x in args):  # a rule, in a higher derivative
                return result
            if is_tracked(result):
                raise TypeError(
                    "An Op used a tracked Tensor that is not one of its inputs, so that Tensor "
                    "would get no gradient. Pass it as an input, with a rule of its own."
                )
            return own(value_of(result))

        return call

    return safe(forward), tuple(map(safe, rules))
