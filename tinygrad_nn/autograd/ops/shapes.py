"""Ops that rearrange entries. The gradient is the same rearrangement, undone."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from tinygrad_nn.autograd.ops.table import built_in, implements, primitive, refuse_out
from tinygrad_nn.autograd.tensor import Formula
from tinygrad_nn.dispatch import Array, Shape, value_of

FAN = 16  # long lists are joined and split in groups, which keeps the backward pass near linear

reshaped = primitive(
    "reshape",
    "moves",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
)
transposed = primitive(
    "transpose",
    "moves",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose([axes.index(a) for a in range(x.ndim)]),
)
stretched = primitive("broadcast_to", "moves", np.broadcast_to, lambda g, out, x, shape: g)

implements(np.broadcast_to)(lambda array, shape: stretched(array, shape=shape))
implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.zeros_like, np.empty_like)(
    lambda a, *args, **kw: np.zeros_like(value_of(a), *args, **kw)
)
implements(np.ones_like)(lambda a, *args, **kw: np.ones_like(value_of(a), *args, **kw))


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: DTypeLike | None = None) -> Array:
    return (np.ones_like(a) * fill_value).astype(dtype or a.dtype)


@implements(np.reshape)
def reshape(a: Array, shape: int | Shape, order: str = "C") -> Array:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}.")
    if order == "F":
        return reshaped(a.T, shape=tuple(np.atleast_1d(shape).tolist()[::-1])).T
    return reshaped(a, shape=shape)


implements(np.ravel)(lambda a, order="C": reshape(a, -1, order))


@implements(np.transpose)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    order = range(a.ndim)[::-1] if axes is None else axes
    return transposed(a, axes=normalize_axis_tuple(order, a.ndim))


def as_reshape(function: Formula) -> Formula:
    """Let NumPy work out the new shape, on a stand-in that takes no memory."""
    return lambda a, *args, **options: np.reshape(
        a, function(np.broadcast_to(0, np.shape(a)), *args, **options).shape
    )


def as_transpose(function: Formula) -> Formula:
    """Let NumPy work out the order of axes, on an empty stand-in whose axis i has length i."""
    return lambda a, *args, **options: np.transpose(
        a, function(np.empty(range(a.ndim)), *args, **options).shape
    )


def on_each(function: Formula) -> Callable[..., Array | tuple[Array, ...]]:
    return lambda first, *rest: tuple(map(function, (first, *rest))) if rest else function(first)


for function in (np.squeeze, np.expand_dims):
    implements(function)(as_reshape(function))
for padder in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(padder)(on_each(as_reshape(padder)))
for mover in (np.swapaxes, np.moveaxis, np.matrix_transpose):
    implements(mover)(as_transpose(mover))


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis: `x[along(2, i)]` is `x[:, :, i]`."""
    return (slice(None),) * axis + (index,)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0, out: None = None) -> Array:
    refuse_out(out)
    arrays = [np.ravel(x) for x in arrays] if axis is None else list(arrays)
    axis = normalize_axis_index(axis or 0, np.ndim(arrays[0]))
    while len(arrays) > FAN:
        arrays = [np.concatenate(arrays[i : i + FAN], axis) for i in range(0, len(arrays), FAN)]

    def own_part(position: int) -> Formula:
        def rule(g: Array, out: Array, *parts: Array, axis: int) -> Array:
            start = sum(part.shape[axis] for part in parts[:position])
            return g[along(axis, slice(start, start + parts[position].shape[axis]))]

        return rule

    rules = map(own_part, range(len(arrays)))
    join = built_in("concatenate", "moves", lambda *xs, axis: np.concatenate(xs, axis), *rules)
    return join(*arrays, axis=axis)


def same_precision(arrays: Sequence[Array]) -> list[Array]:
    """Plain numbers among Tensors, which must not widen float32 when they become arrays."""
    arrays = list(arrays)
    precision = np.result_type(*{x.precision for x in arrays if hasattr(x, "precision")} or [float])
    return [precision.type(x) if isinstance(x, float) else x for x in arrays]


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0, out: None = None) -> Array:
    return concatenate([np.expand_dims(x, axis) for x in same_precision(arrays)], axis, out)


@implements(np.hstack)
def hstack(tup: Sequence[Array]) -> Array:
    arrays = [np.atleast_1d(x) for x in same_precision(tup)]
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate(same_precision([arr, values]), axis)


implements(np.vstack)(lambda tup: concatenate([np.atleast_2d(x) for x in same_precision(tup)], 0))
implements(np.dstack)(lambda tup: concatenate([np.atleast_3d(x) for x in same_precision(tup)], 2))


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return hstack([x if np.ndim(x) > 1 else np.reshape(x, (-1, 1)) for x in same_precision(tup)])


@implements(iter, getattr(np, "unstack", iter))  # NumPy has it from 2.1
def unstack(x: Array, axis: int = 0) -> list[Array]:
    """[x[0], x[1], ...] along `axis`."""
    if x.ndim == 0:
        raise TypeError("A single number cannot be iterated over.")
    axis = normalize_axis_index(axis, x.ndim)
    if x.shape[axis] <= FAN:
        return [x[along(axis, i)] for i in range(x.shape[axis])]
    groups = np.array_split(x, min(FAN, math.ceil(x.shape[axis] / FAN)), axis)
    return [part for group in groups for part in unstack(group, axis)]


def splitter(function: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    def split(ary: Array, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
        axis = normalize_axis_index(axis, ary.ndim)
        runs = function(np.arange(ary.shape[axis]), indices_or_sections)
        slices = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
        return [ary[along(axis, part)] for part in slices]

    return split


for divider in (np.split, np.array_split):
    implements(divider)(splitter(divider))
implements(np.vsplit)(lambda ary, sections: np.split(ary, sections, 0))
implements(np.hsplit)(lambda ary, sections: np.split(ary, sections, min(1, ary.ndim - 1)))
implements(np.dsplit)(lambda ary, sections: np.split(ary, sections, 2))
