"""Ops that pick entries. Each entry's gradient goes back to where the entry came from."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_nn import dispatch
from tinygrad_nn.autograd.ops.reductions import Axis, axes_of
from tinygrad_nn.autograd.ops.shapes import along
from tinygrad_nn.autograd.ops.table import implements, primitive
from tinygrad_nn.autograd.protocols import plain
from tinygrad_nn.autograd.tensor import Formula, Tensor
from tinygrad_nn.data.numbers import as_constant
from tinygrad_nn.dispatch import Array, DuckArray, value_of
from tinygrad_nn.support.nested import map_leaves

getitem = primitive(
    "getitem",
    "moves",
    dispatch.take,
    lambda g, out, x, index: dispatch.scatter_add(g, index, x.shape),
)
scatter = primitive(
    "scatter_add",
    "collects",
    dispatch.scatter_add,
    lambda g, out, x, index, shape: dispatch.take(g, index),
)


@implements(dispatch.take)
def subscript(array: Array, index: Any) -> Array:
    """array[index]. A Tensor holds whole numbers as floats, which serve as positions here."""
    for part in np.index_exp[index]:
        if hasattr(part, "defer_call"):  # an `nn.Input`, which has no value yet
            return part.defer_call(dispatch.take, (array, index), {})
    return getitem(array, index=map_leaves(_positions, index))


def _positions(index: Any) -> Any:
    if not isinstance(index, Tensor) or index.dtype.kind != "f":
        return index
    values = plain(index)
    if isinstance(values, DuckArray) or np.any(values % 1 != 0):
        raise IndexError(f"An index must hold whole numbers, but this is {index!r:.80}.")
    return values.astype(np.intp)


implements(dispatch.scatter_add)(
    lambda values, index, shape: scatter(values, index=index, shape=shape)
)


def as_gather(function: Formula) -> Formula:
    """For a function that only copies entries: run it on their positions, then fetch those."""

    def gather(a: Array, *args: object, **options: object) -> Array:
        positions = np.arange(np.size(a)).reshape(np.shape(a))
        return dispatch.take(
            np.ravel(a), function(positions, *[value_of(_positions(x)) for x in args], **options)
        )

    return gather


for copier in (np.tile, np.repeat, np.roll, np.diagonal, np.take_along_axis, np.delete, np.rot90):
    implements(copier)(as_gather(copier))


@implements(np.take)
def take(a: Array, indices: Array, axis: int | None = None) -> Array:
    if getattr(as_constant(indices), "dtype", None) == np.dtype(bool):
        indices = np.where(indices, 1, 0)  # here booleans are positions, not a mask
    return a.ravel()[indices,] if axis is None else a[along(axes_of(a, axis)[0], indices)]


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    old = np.arange(np.size(arr)).reshape(np.shape(arr))
    new = old.size + np.arange(np.size(values)).reshape(np.shape(values))
    return dispatch.take(np.append(arr, values), np.insert(old, value_of(obj), new, axis))


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Array:
    return np.take_along_axis(a, np.argsort(a, axis, kind="stable"), axis)


@implements(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Array | None = None, right: Array | None = None
) -> Array:
    """The straight line between the two points of (xp, fp) that x lies between."""
    x, xp, fp = map(as_constant, (x, xp, fp))
    if np.ndim(xp) != 1 or np.shape(xp) != np.shape(fp):
        raise ValueError(f"xp and fp must be equal vectors, not {np.shape(xp)} and {np.shape(fp)}.")
    after = np.minimum(np.maximum(np.searchsorted(xp, x, "right"), 1), len(xp) - 1)
    x0, x1, y0, y1 = (dispatch.take(v, i) for v in (xp, fp) for i in (after - 1, after))
    t = np.where(x1 > x0, (np.clip(x, x0, x1) - x0) / np.where(x1 > x0, x1 - x0, 1), 1)
    y = np.where(x < xp[0], fp[0] if left is None else left, y0 + t * (y1 - y0))
    return y if right is None else np.where(x > xp[-1], right, y)


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if a in axes else 1) for a in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))
implements(np.tril)(lambda m, k=0: np.where(np.tril(np.ones(m.shape[-2:], bool), k), m, 0))
implements(np.triu)(lambda m, k=0: np.where(np.triu(np.ones(m.shape[-2:], bool), k), m, 0))


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1) -> Array:
    axis = normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        a = a[along(axis, slice(1, None))] - a[along(axis, slice(-1))]
    return a


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim != 1:
        return as_gather(np.diag)(v, k)
    steps, size = np.arange(len(v)), len(v) + abs(k)
    return dispatch.scatter_add(v, (steps + max(-k, 0), steps + max(k, 0)), (size, size))


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    if mode in ("edge", "reflect", "symmetric", "wrap") and not options:
        return as_gather(np.pad)(array, pad_width, mode)
    if mode != "constant":
        raise TypeError(f"np.pad(mode={mode!r}, **{options}) has no rule. Define one with tn.Op.")
    border = np.pad(np.zeros(array.shape, array.dtype), pad_width, **options)
    starts = np.broadcast_to(pad_width, (array.ndim, 2))[:, 0].tolist()
    inside = tuple(slice(start, start + n) for start, n in zip(starts, array.shape, strict=True))
    padded = dispatch.scatter_add(array, inside, border.shape)
    return padded + border if options else padded
