"""One array that stands for many: what `vmap` hands to a function in place of a single row.

Each rule below makes one NumPy call on all the rows. A function without a rule is taken apart as it
is for Tensors, or else is called row by row.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeGuard

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn import dispatch
from tinygrad_nn.autograd.ops.linalg import spelled_out
from tinygrad_nn.autograd.ops.reductions import Axis
from tinygrad_nn.autograd.protocols import NUMPY, Node
from tinygrad_nn.autograd.tensor import Formula, Op, next_serial
from tinygrad_nn.dispatch import Array, DuckArray, Shape
from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves


class Batched(DuckArray):
    """Poses as one row of `rows`, which may be an array, a tracer, or an outer vmap's Batched."""

    def __init__(self, batch: "Batch", rows: Array) -> None:
        self.batch, self.rows, self.shape, self.dtype = batch, rows, rows.shape[1:], rows.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Array, **options: Any) -> Nest:
        if options.get("out", [None])[0] is self and not self.shape:
            del options["out"]  # `total += x` makes a new number, in NumPy too
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), args, options)

    def __array_function__(self, f: Formula, types: object, args: Nest, options: Nest) -> Nest:
        batch = self.batch
        for x in args if type(f) is np.ufunc else leaves([args, options]):
            if isinstance(x, Node):
                return NotImplemented
            if type(x) is Batched and x.batch.since > batch.since:
                batch = x.batch  # the innermost vmap goes first
        if not batch.is_open or options.get("out") is not None:
            self.__setitem__()
        return batch.call(f, *args, **options)

    def __setitem__(self, *args: object) -> NoReturn:
        raise TypeError(
            "A function under vmap can only return its results. It cannot write into an array "
            "(use `a = a + b` or np.where), keep a value for later, or call backward (use tn.grad)."
        )

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(
            "Under vmap a value stands for all the rows, so it cannot decide an `if` or a shape, "
            "or become a plain number or array. Use np.where in place of `if` and x[mask], and "
            "Tensor(table, requires_grad=False)[i] in place of table[i]."
        )

    __bool__ = __float__ = __int__ = __index__ = __array__ = item = tolist = as_data = _refuse

    def __iter__(self) -> Iterator["Batched"]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"<each row of {self.rows!r}>"


class Batch:
    """The hidden axis of one call of `vmap`. To an inner call, an outer one's values are fixed."""

    def __init__(self, size: int) -> None:
        self.size, self.is_open = size, True
        self.since = next_serial()  # what is older has no such axis

    def owns(self, x: object) -> TypeGuard[Batched]:
        return type(x) is Batched and x.batch is self

    def hide(self, results: Nest) -> Nest:
        return map_leaves(lambda rows: Batched(self, rows), results)

    def rows(self, x: Array) -> Array:
        """All the rows of `x`. What is the same in each is repeated."""
        return x.rows if self.owns(x) else np.broadcast_to(x, (self.size, *np.shape(x)))

    def padded(self, x: Array, ndim: int) -> Array:
        """`x`, ready to broadcast against others, where the longest row shape has `ndim` axes."""
        if not self.owns(x):
            return x
        padding = (1,) * (ndim - x.ndim)
        return x.rows.reshape(self.size, *padding, *x.shape) if padding else x.rows

    def call(self, f: Formula, *args: Nest, **options: Nest) -> Nest:
        """`f` of each row, where `f` is a NumPy function or an Op."""
        if any(self.owns(x) for key, x in options.items() if key != "index"):
            return self.one_by_one(f, *args, **options)
        is_ufunc = isinstance(f, np.ufunc) and not f.signature  # matmul has one
        if is_ufunc or (isinstance(f, Op) and f.kind == "entrywise"):
            return self.entrywise(f, *args, **options)
        if rule := RULES.get(f.name if isinstance(f, Op) and f.kind != "unknown" else f):
            return rule(self, f, *args, **options)
        return NUMPY[f](*args, **options) if f in NUMPY else self.one_by_one(f, *args, **options)

    def one_by_one(self, f: Formula, *args: Nest, **options: Nest) -> Nest:
        given = args, options
        columns = [list(x.rows) if self.owns(x) else [x] * self.size for x in leaves(given)]
        calls = [with_leaves(given, row) for row in zip(*columns, strict=True)]
        return self.hide(map_leaves(lambda *ys: np.stack(ys), *[f(*a, **o) for a, o in calls]))

    def entrywise(self, f: Formula, *args: Array, **options: object) -> Nest:
        ndim = max(x.ndim if hasattr(x, "ndim") else np.ndim(x) for x in args)
        return self.hide(f(*[self.padded(x, ndim) for x in args], **options))

    def of_matrices(self, f: Formula, a: Array, *args: Array, **options: object) -> Nest:
        if np.ndim(a) < 2:
            raise np.linalg.LinAlgError(f"Expected a matrix, but got shape {np.shape(a)}.")
        if f is np.linalg.solve and np.ndim(args[0]) == 1:
            return NUMPY[f](a, *args)
        return self.entrywise(f, a, *args, **options)

    def along(self, f: Formula, x: Batched, axis: Axis = None, *rest: Any, **kw: Any) -> Array:
        """A function that takes any number of axes."""
        if rest:
            return self.one_by_one(f, x, axis, *rest, **kw)
        axes = range(x.ndim) if axis is None or not x.ndim else axis
        shifted = tuple(1 + a for a in normalize_axis_tuple(axes, x.ndim))
        return self.hide(f(x.rows, axis=shifted[0] if len(shifted) == 1 else shifted, **kw))

    def along_one(self, f: Formula, x: Batched, axis: Axis = None, *rest: Any, **kw: Any) -> Array:
        if rest or (axis is None and kw.get("keepdims")):
            return self.one_by_one(f, x, axis, *rest, **kw)
        return self.along(f, x.ravel() if axis is None or not x.ndim else x, axis, **kw)

    def filled(self, f: Formula, x: Batched, *args: object, **options: object) -> Array:
        return f(np.empty(x.shape, x.dtype), *args, **options)

    def reshape(self, f: Formula, x: Batched, shape: Shape, order: str = "C") -> Array:
        if order != "C":
            return NUMPY[np.reshape](x, shape, order)
        return self.hide(x.rows.reshape(self.size, *np.empty(x.shape, bool).reshape(shape).shape))

    def transpose(self, f: Formula, x: Batched, axes: Sequence[int] | None = None) -> Array:
        order = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
        return self.hide(x.rows.transpose(0, *[1 + a for a in order]) if x.ndim else x.rows)

    def broadcast_to(self, f: Formula, x: Batched, shape: Shape) -> Array:
        shape = np.broadcast_shapes(shape)
        return self.hide(np.broadcast_to(self.padded(x, len(shape)), (self.size, *shape)))

    def concatenate(self, f: Formula, arrays: Sequence[Array], axis: int | None = 0) -> Array:
        parts = [self.rows(np.ravel(x) if axis is None else x) for x in arrays]
        axis = normalize_axis_index(axis or 0, parts[0].ndim - 1)
        return self.hide(np.concatenate(parts, 1 + axis))

    def matmul(self, f: Formula, a: Array, b: Array) -> Array:
        m, n = np.ndim(a), np.ndim(b)
        if not m or not n or np.shape(a)[-1] != np.shape(b)[-min(n, 2)]:
            raise ValueError(f"matmul cannot multiply shapes {np.shape(a)} and {np.shape(b)}.")
        if not self.owns(b) and n <= 2:  # all the rows meet one matrix: that is one large product
            tall = self.rows(a).reshape(self.size * math.prod(a.shape[:-1]), a.shape[-1])
            return self.hide((tall @ b).reshape(self.size, *a.shape[:-1], *np.shape(b)[1:]))
        if not self.owns(a) and m <= 2 and n == 1:
            return self.hide(self.rows(b) @ np.transpose(a))
        a = np.expand_dims(a, 0) if m == 1 else a  # a vector is a row on the left,
        b = np.expand_dims(b, 1) if n == 1 else b  # and a column on the right
        outer = functools.partial(np.einsum, "...ij,...jk")  # far quicker than matmul where j is 1
        out = self.entrywise(outer if a.shape[-1] == 1 else np.matmul, a, b)
        rows, columns = out.shape[-2:-1] * (m > 1), out.shape[-1:] * (n > 1)
        return self.reshape(f, out, out.shape[:-2] + rows + columns)

    def einsum(self, f: Formula, subscripts: str, *xs: Array, **options: Any) -> Array:
        terms, result = spelled_out(subscripts, [np.ndim(x) for x in xs])
        terms = ["..." * self.owns(x) + term for x, term in zip(xs, terms, strict=True)]
        operands = [self.padded(x, 0) for x in xs]
        return self.hide(np.einsum(f"{','.join(terms)}->...{result}", *operands, **options))

    def searchsorted(self, f: Formula, a: Array, v: Array, *rest: object, **kw: object) -> Array:
        if any(map(self.owns, (a, *rest))):
            return self.one_by_one(f, a, v, *rest, **kw)
        return self.hide(f(a, self.rows(v), *rest, **kw))

    def take_along_axis(self, f: Formula, x: Array, indices: Array, axis: int | None = -1) -> Array:
        x, axis = (np.ravel(x), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
        return self.hide(np.take_along_axis(self.rows(x), self.rows(indices), 1 + axis))

    def take(self, f: Formula, x: Array, index: Any) -> Array:
        parts = np.index_exp[index]
        if dispatch.is_basic(index):
            return self.hide(self.rows(x)[:, *parts])
        if self.owns(x):
            return self.hide(dispatch.take(x.rows.ravel(), self._positions(x.shape, index)))
        # Only the index differs from row to row.
        masks = [p for p in parts if getattr(p, "dtype", None) == np.dtype(bool)]
        for mask in filter(self.owns, masks):
            mask._refuse()
        ndim = max(1 if any(p is mask for mask in masks) else np.ndim(p) for p in parts)
        out = dispatch.take(x, tuple(self.padded(p, ndim) for p in parts))
        # NumPy puts the index arrays' axes where they stood if they are neighbours, or else first.
        at = [i for i, p in enumerate(parts) if not (p is None or p is ... or type(p) is slice)]
        has_dots = any(p is ... for p in parts[: at[0]])
        axis = out.ndim - ndim - (len(parts) - at[-1]) if has_dots else at[0]
        return self.hide(np.moveaxis(out, axis if at[-1] - at[0] < len(at) else 0, 0))

    def scatter_add(self, f: Formula, values: Array, index: Any, shape: Shape) -> Array:
        rows, whole = self.rows(values), (self.size, *shape)
        if dispatch.is_basic(index):
            return self.hide(dispatch.scatter_add(rows, (slice(None), *np.index_exp[index]), whole))
        flat = dispatch.scatter_add(rows, self._positions(shape, index), (math.prod(whole),))
        return self.hide(flat.reshape(whole))

    def _positions(self, shape: Shape, index: Any) -> Array:
        """Where `index` points in each row, counted through all the rows laid end to end."""
        size = math.prod(shape)
        in_row = dispatch.take(np.arange(size).reshape(shape), index)
        return self.entrywise(np.add, self.hide(np.arange(self.size) * size), in_row).rows


def _rule_for(rule: Callable[..., Nest], *functions: object) -> None:
    """Each function's rule also serves the built-in Op of the same name."""
    RULES.update({key: rule for f in functions for key in (f, getattr(f, "__name__", f))})


# A rule is given the batch and the function, and then the function's own arguments.
RULES: dict[object, Callable[..., Nest]] = {}
_rule_for(Batch.entrywise, np.isclose, np.round, "argument", "astype", "softmax_cross_entropy")
_rule_for(Batch.filled, np.zeros_like, np.ones_like)
_rule_for(Batch.along, np.sum, np.max, np.min, np.any, np.all)
_rule_for(Batch.along, "mean", "softmax", "log_softmax", "logsumexp")
_rule_for(Batch.along_one, np.argmax, np.argmin, np.cumsum)
_rule_for(Batch.of_matrices, np.linalg.solve, np.linalg.inv, np.linalg.det, np.linalg.slogdet)
_rule_for(Batch.of_matrices, np.linalg.cholesky, np.linalg.eigh, np.linalg.svd, np.linalg.pinv)
_rule_for(Batch.of_matrices, np.linalg.eigvalsh, np.linalg.svdvals, "svd_u", "svd_vh")
_rule_for(Batch.one_by_one, np.delete, np.insert, np.tile)
_rule_for(Batch.take, dispatch.take, "getitem")
_rule_for(Batch.scatter_add, dispatch.scatter_add)
_rule_for(Batch.searchsorted, np.searchsorted)
_rule_for(Batch.take_along_axis, np.take_along_axis)
for function in (np.reshape, np.transpose, np.broadcast_to, np.concatenate, np.matmul, np.einsum):
    _rule_for(getattr(Batch, function.__name__), function)
RULES |= {
    np.size: lambda b, f, x, axis=None: x.size if axis is None else x.shape[axis],
    np.where: lambda b, f, *xs: b.entrywise(f, *xs) if xs[1:] else xs[0]._refuse(),
    np.astype: lambda b, f, x, dtype, copy=True: b.hide(x.rows.astype(dtype)),
    np.argsort: lambda b, f, x, axis=-1, *rest, **kw: b.along_one(f, x, axis, *rest, **kw),
    sliding_window_view: lambda b, f, x, window_shape, axis=None: b.along(
        f, x, axis, window_shape=window_shape
    ),
    dispatch.uniform: lambda b, f, like, generator: f(like.rows[0], generator),  # vmap refuses it
    "concatenate": lambda b, f, *parts, axis: b.concatenate(f, parts, axis),
    "einsum": lambda b, f, *xs, subscripts: b.einsum(f, subscripts, *xs),
    "sparse_cross_entropy": lambda b, f, z, y: b.hide(f(b.rows(z), b.rows(y))),
}
