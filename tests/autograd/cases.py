"""One or more calls for each entry of the engine's tables. Each runs on arrays and on Tensors."""

import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import tinygrad_nn as tn
from tinygrad_nn import dispatch
from tinygrad_nn.autograd.ops import neural
from tinygrad_nn.autograd.protocols import NUMPY


class Case(NamedTuple):
    function: Any  # the table's key
    call: Any
    shapes: list
    span: tuple = (-2, 2)  # where the inputs are drawn from


def on(shape, function, *args, **options):
    """function(x, *args, **options), for an x of this shape."""
    return Case(function, lambda x: function(x, *args, **options), [shape])


def of(function, *shapes, **options):
    """function(x, y, ..., **options)."""
    return Case(function, lambda *xs: function(*xs, **options), list(shapes))


def joining(function, *shapes, **options):
    """function([x, y, ...], **options)."""
    return Case(function, lambda *xs: function(xs, **options), list(shapes))


def einsum(subscripts, *shapes):
    return Case(np.einsum, lambda *xs: np.einsum(subscripts, *xs), list(shapes))


def invertible(function, *shapes):
    def call(a, *rest):
        return function(a + 7 * np.eye(a.shape[-1], dtype=a.dtype), *rest)

    return Case(function, call, list(shapes))


def positive(function, shape, **options):
    """Of a matrix that is not symmetric. Either triangle makes a positive definite one."""
    diagonal = 9 * np.diag(np.arange(1, 1 + shape[-1]))
    return Case(function, lambda a: function(a + diagonal.astype(a.dtype), **options), [shape])


def label(function):
    return function.__name__


POSITIVE = [np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt, np.power, np.float_power]
POSITIVE += [np.divide, np.reciprocal, np.remainder, np.floor_divide, np.hypot, np.arctan2]
SPANS = dict.fromkeys(POSITIVE, (0.5, 2)) | {np.arccosh: (1.5, 3)}
SPANS |= dict.fromkeys([np.arcsin, np.arccos, np.arctanh, np.tan], (-0.8, 0.8))
UFUNCS = sorted((f for f in NUMPY if isinstance(f, np.ufunc) and f is not np.matmul), key=label)
REDUCTIONS = [np.sum, np.mean, np.prod, np.max, np.amax, np.min, np.amin, np.var, np.std]
REDUCTIONS += [np.average, tn.logsumexp]
ACTIVATIONS = [tn.relu, tn.leaky_relu, tn.elu, tn.sigmoid, tn.softplus, tn.silu, tn.gelu]

V, M, S, C, EMPTY = (3,), (2, 3), (3, 3), (2, 3, 2), (0, 3)
INDICES = [1, -1, (0, 2), (..., None), np.s_[::-1, 1:], np.s_[:0], [0, 0, 1], ([0, 0], [2, 2])]
INDICES += [np.array([True, False]), np.s_[:, [2, 0, 2]], np.eye(2, 3) > 0, np.int64(1), (), True]
LABELS = np.array([2, 0])
PRODUCTS = [(V, V), (M, V), (S, V), (V, S), (M, S), (C, (2,)), (V, C), (C, M), (EMPTY, S)]
WHOLE = [np.ravel, np.transpose, np.squeeze, np.flip, np.copy, np.real, np.round, np.around]
WHOLE += [np.atleast_1d, np.atleast_2d, np.atleast_3d, np.cumsum, np.linalg.norm, np.shape, np.ndim]
WHOLE += [np.zeros_like, np.ones_like, np.sum, np.prod]

CASES = [
    *(Case(f, f, [M, V][: f.nin], SPANS.get(f, (-2, 2))) for f in UFUNCS),
    *(on(C, f, axis=(0, -1), keepdims=True) for f in REDUCTIONS),
    *(on(shape, f) for f in ACTIVATIONS + WHOLE for shape in [(), M, EMPTY]),
    *(Case(dispatch.take, operator.itemgetter(index), [M]) for index in INDICES),
    *(of(f, *shapes) for f in (np.matmul, np.dot) for shapes in PRODUCTS),
    *(on(M, f, axis=axis) for f in (tn.softmax, tn.log_softmax) for axis in (0, -1, None)),
    *(on(M, f, axis=axis) for f in (np.sort, np.cumsum, np.flip) for axis in (0, -1, None)),
    *(on(M, np.linalg.norm, order, 1) for order in (0, 1, 2, 3, -1, np.inf, -np.inf)),
    *(on(C, np.linalg.norm, order, (2, 0)) for order in ("fro", 1, -1, np.inf, -np.inf)),
    *(on(M, np.pad, ((1, 0), (2, 1)), mode) for mode in ("constant", "edge", "reflect", "wrap")),
    *(on(shape, f, k) for f in (np.tril, np.triu, np.diag) for shape in (V, M) for k in (-1, 0, 1)),
    *(joining(f, s, s) for f in (np.stack, np.hstack, np.vstack, np.dstack) for s in [(), V, M]),
    *(on((2, 2, 4), f, 2) for f in (np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit)),
    *(on(M, f) for f in (np.flipud, np.fliplr, np.rot90, np.matrix_transpose, np.diff, np.trace)),
    *(invertible(f, s) for f in (np.linalg.inv, np.linalg.det) for s in [(1, 1), S, (2, 2, 2)]),
    *(invertible(np.linalg.solve, a, b) for a in [S, (2, 3, 3)] for b in [V, (3, 2)]),
    Case(np.linalg.det, lambda a: np.linalg.det(a / 9 + np.eye(9, dtype=a.dtype)), [(9, 9)]),
    Case(np.linalg.det, lambda v: np.linalg.det(np.outer(v, v)[:2, :2]), [V]),
    Case(np.where, lambda x, y: np.where(x > y, x * y, y), [M, V]),
    Case(np.clip, lambda x, y: np.clip(x, y, 1), [M, V]),
    Case(np.clip, lambda x: x.clip(min=0) + x.clip(max=1), [M]),
    Case(np.average, lambda x, w: np.average(x, 1, w), [C, V], (0.5, 2)),
    Case(np.average, lambda x, w: np.average(x, weights=w), [M, M], (0.5, 2)),
    Case(np.astype, lambda x: np.astype(x, x.dtype), [M]),
    Case(np.full_like, lambda x: np.full_like(x, x[0, 0]), [M]),
    Case(np.empty_like, lambda x: np.shape(np.empty_like(x)), [M]),
    Case(np.insert, lambda x, v: np.insert(x, 1, v, axis=1), [M, (2,)]),
    Case(iter, list, [(40,)]),
    on(M, np.insert, 0, 1.0, axis=1),
    on(M, dispatch.take, [1, 1]),
    on(V, dispatch.scatter_add, [0, 3, 0], (4,)),
    on(M, tn.gelu, approximate=True),
    on((), np.sum, 0),
    on(EMPTY, np.prod, 0),
    on(M, np.var, 1, ddof=1),
    on(M, np.reshape, (3, -1)),
    on(C, np.reshape, (4, 3), order="F"),
    on(C, np.transpose, (1, -1, 0)),
    on(C, np.swapaxes, 0, -2),
    on(C, np.moveaxis, 0, -1),
    on(M, np.expand_dims, (0, -1)),
    on((1, 3, 1), np.squeeze, -1),
    on((3, 1), np.broadcast_to, C),
    on(M, np.tile, (2, 1, 2)),
    on(M, np.repeat, [2, 0, 1], axis=-1),
    on(M, np.roll, (1, -1), (0, 1)),
    on(C, np.diagonal, 1, 2, 1),
    on(C, np.trace, 0, 0, 2),
    on(M, np.delete, 1, axis=1),
    on(M, np.diff, 2),
    on(M, np.take, [5, 0, 5]),
    on(M, np.take, [[2], [0]], axis=-1),
    on(M, np.take_along_axis, np.array([[2, 2], [0, 1]]), 1),
    on(M, np.pad, 1, constant_values=2),
    on(M, np.split, [1, 1, 5], axis=-1),
    joining(np.concatenate, M, S, EMPTY),
    joining(np.concatenate, M, V, axis=None),
    joining(np.stack, *[()] * 20),
    joining(np.stack, M, M, axis=-1),
    joining(np.column_stack, S, V),
    of(np.append, M, V),
    of(np.matmul, (2, 1, 2, 3), (2, 3, 1)),
    of(np.dot, (), M),
    of(np.dot, M, C),
    of(np.outer, M, V),
    of(np.inner, M, S),
    of(np.vdot, M, (3, 2)),
    of(np.tensordot, C, (3, 2)),
    of(np.tensordot, C, M, axes=([1, 0], [1, 0])),
    of(np.tensordot, V, M, axes=0),
    of(neural.sigmoid_minus, M, M),
    of(neural.sigmoid_cross_entropy, M, M),
    of(neural.softmax_cross_entropy, M, M),
    Case(neural.sparse_cross_entropy, lambda z: neural.sparse_cross_entropy(z, LABELS), [M]),
    einsum("ij,jk", M, S),
    einsum("ii", S),
    einsum("iji->j", C),
    einsum("ij,k->i", M, V),
    einsum("...j,...j->...", (2, 1, 3), S),
    einsum("ij,ij->j", (1, 3), M),
    einsum("i,ij,j,->", V, S, V, ()),
]
SYMMETRIC = [np.linalg.cholesky, np.linalg.eigh, np.linalg.eigvalsh]
OF_ANY_MATRIX = [np.linalg.svd, np.linalg.svdvals, np.linalg.pinv, np.linalg.trace]
OF_ANY_MATRIX += [np.linalg.diagonal, np.linalg.matrix_transpose]
KNOTS = np.array([-1.5, -0.5, 1.0], np.float32)
CASES += [
    *(positive(f, s) for f in SYMMETRIC for s in [S, (2, 2, 2)]),
    *(on(s, f) for f in OF_ANY_MATRIX for s in [S, M, C]),
    *(on(s, np.linalg.svd, full_matrices=False) for s in [(4, 2), (2, 4)]),
    *(on(s, np.linalg.slogdet) for s in [S, (2, 2, 2)]),
    *(on(s, np.cumprod, axis) for s, axis in [((), None), (M, None), (C, 1), ((7,), -1)]),
    *(of(np.kron, *shapes) for shapes in [(M, S), (V, C), ((), V)]),
    *(Case(f, f, [M], (0.1, 0.9)) for f in (special.expit, special.logit, special.erf)),
    *(
        Case(f, f, [M], s)
        for f in (special.gammaln, special.digamma)
        for s in [(1, 5), (-0.8, -0.2)]
    ),
    Case(special.xlogy, special.xlogy, [M, V], (0.5, 2)),
    Case(np.interp, lambda x, d, y: np.interp(x, KNOTS + d / 9, y, right=2), [(7,), V, V]),
    positive(np.linalg.cholesky, S, upper=True),
    positive(np.linalg.eigvalsh, S, UPLO="U"),
    on(M, np.linalg.svd, compute_uv=False),
    on(M, np.interp, KNOTS, KNOTS**2),
    on(M, np.nan_to_num),
    of(np.linspace, (), (), num=4),
    of(np.linspace, V, M, num=2, endpoint=False),
    of(np.cross, M, V),
    of(np.linalg.cross, S, S, axis=0),
    of(np.linalg.matmul, M, V),
    of(np.linalg.outer, V, V),
    of(np.linalg.tensordot, M, S, axes=1),
    of(np.linalg.vecdot, M, V),
]
if hasattr(np, "unstack"):
    CASES.append(on(M, np.unstack, axis=1))
