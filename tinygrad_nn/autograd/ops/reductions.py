"""Ops that combine the entries along some axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from tinygrad_nn.autograd.ops.table import implements, primitive, refuse_out
from tinygrad_nn.autograd.tensor import Op
from tinygrad_nn.dispatch import Array, Shape

Axis = int | tuple[int, ...] | None
Dtype = DTypeLike | None


def axes_of(x: Array, axis: Axis) -> Shape:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def count(x: Array, axis: Axis) -> int:
    return x.size if axis is None else math.prod(x.shape[a] for a in axes_of(x, axis))


def reduced_shape(x: Array, axis: Axis, keepdims: bool) -> Shape:
    axes = axes_of(x, axis)
    return tuple(1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes)


def aligned(reduced: Array, x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """Put back the axes that a reduction of `x` removed, so that the two broadcast."""
    if keepdims or axis is None or x.ndim == 0:
        return reduced
    return reduced.reshape(reduced_shape(x, axis, True))


def sum_rule(g: Array, out: Array, x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    return np.broadcast_to(aligned(g, x, axis, keepdims), x.shape)


def mean_rule(g: Array, out: Array, x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    return sum_rule(g / count(x, axis), out, x, axis, keepdims)


def extreme_rule(g: Array, out: Array, x: Array, **along: Any) -> Array:
    """The entries that equal the maximum (or minimum) share the gradient."""
    winners = (x == aligned(out, x, **along)).astype(x.dtype)
    return winners * aligned(g / winners.sum(**along), x, **along)


total = primitive("sum", "collects", lambda x, **along: x.sum(**along), sum_rule)
average = primitive(
    "mean", "collects", lambda x, **along: x.sum(**along) / count(x, along.get("axis")), mean_rule
)
largest = primitive("max", "collects", lambda x, **along: x.max(**along), extreme_rule)
smallest = primitive("min", "collects", lambda x, **along: x.min(**along), extreme_rule)
running_total = primitive(
    "cumsum",
    "collects",
    np.cumsum,
    lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis),
)


def prepared(a: Array, dtype: Dtype, out: None) -> Array:
    refuse_out(out)
    return a if dtype is None else a.astype(dtype)


def reduce(op: Op, a: Array, axis: Axis, keepdims: bool) -> Array:
    along: dict[str, Any] = {} if axis is None else {"axis": axis}
    return op(a, **along, keepdims=True) if keepdims else op(a, **along)


@implements(np.sum)
def sum(
    a: Array, axis: Axis = None, dtype: Dtype = None, out: None = None, keepdims: bool = False
) -> Array:
    return reduce(total, prepared(a, dtype, out), axis, keepdims)


@implements(np.mean)
def mean(
    a: Array, axis: Axis = None, dtype: Dtype = None, out: None = None, keepdims: bool = False
) -> Array:
    return reduce(average, prepared(a, dtype, out), axis, keepdims)


@implements(np.average)
def weighted_mean(
    a: Array, axis: int | None = None, weights: Array | None = None, keepdims: bool = False
) -> Array:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    if np.shape(weights) != np.shape(a):
        if axis is None or np.shape(weights) != (np.shape(a)[axis],):
            raise ValueError(
                "weights must have the data's shape, or one entry for each along axis."
            )
        weights = np.expand_dims(weights, tuple(range(1, np.ndim(a) - axis % np.ndim(a))))
        weights = np.broadcast_to(weights, np.shape(a))
    weighted = np.sum(np.multiply(a, weights), axis, keepdims=keepdims)
    return weighted / np.sum(weights, axis, keepdims=keepdims)


@implements(np.max, np.amax)
def max(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    return reduce(largest, prepared(a, None, out), axis, keepdims)


@implements(np.min, np.amin)
def min(a: Array, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    return reduce(smallest, prepared(a, None, out), axis, keepdims)


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Dtype = None, out: None = None) -> Array:
    a = prepared(a, dtype, out)
    return running_total(a.ravel() if axis is None or not a.ndim else a, axis=axis or 0)


@implements(np.prod)
def prod(
    a: Array, axis: Axis = None, dtype: Dtype = None, out: None = None, keepdims: bool = False
) -> Array:
    """Multiply the two halves until one row is left. Unlike out / x, this is right at zeros."""
    a, axes, shape = prepared(a, dtype, out), axes_of(a, axis), reduced_shape(a, axis, keepdims)
    if a.size == 0:
        return a.sum(axis, keepdims=keepdims) + 1
    rows = np.moveaxis(a, axes, range(len(axes))).reshape(-1, *shape)
    while len(rows) > 1:
        half = len(rows) // 2
        rows = np.concatenate([rows[:half] * rows[half : 2 * half], rows[2 * half :]])
    return rows.reshape(shape)


@implements(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Dtype = None, out: None = None) -> Array:
    """Each round doubles the run of entries in each product. No division, so right at zeros."""
    a, run = prepared(a, dtype, out), 1
    rows = np.moveaxis(a.ravel() if axis is None or not a.ndim else a, axis or 0, 0)
    while run < len(rows):
        rows, run = np.concatenate([rows[:run], rows[run:] * rows[:-run]]), 2 * run
    return np.moveaxis(rows, 0, axis or 0)


@implements(np.var)
def var(
    a: Array,
    axis: Axis = None,
    dtype: Dtype = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    a = prepared(a, dtype, out)
    squares = np.square(a - a.mean(axis, keepdims=True))
    return squares.sum(axis, keepdims=keepdims) / np.maximum(count(a, axis) - ddof, 0)


@implements(np.std)
def std(*args: Any, **options: Any) -> Array:
    return root(var(*args, **options))


def root(x: Array, degree: float = 2) -> Array:
    """x^(1/degree), with slope 0 at 0: there a norm has a corner, not a cliff."""
    is_zero = x == 0
    safe = np.where(is_zero, 1, x)
    return np.where(is_zero, 0, np.sqrt(safe) if degree == 2 else safe ** (1 / degree))


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    axes = axes_of(x, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return root(np.square(x).sum(axes, keepdims=keepdims))
    if len(axes) == 1 and abs(ord) == np.inf:
        return (max if ord > 0 else min)(abs(x), axes, keepdims=keepdims)
    if len(axes) == 1:
        powers = (abs(x) ** ord if ord else np.sign(abs(x))).sum(axes, keepdims=keepdims)
        return powers if ord in (0, 1) else root(powers, ord)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        sums = abs(x).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        return (max if ord > 0 else min)(sums, axes, keepdims=keepdims)
    raise TypeError(f"norm(ord={ord!r}) over {len(axes)} axes has no rule. Define one with tn.Op.")
