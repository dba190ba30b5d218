"""Quicker ways to make the NumPy calls of a training step. Each docstring gives the usual way.

On a small array, starting a call costs more than its arithmetic, and some calls start far sooner
than others. Tensors and tracers still get the usual call, which is the one to show and to compile.
"""

import functools
from typing import Any

import numpy as np
from numpy import ndarray

from tinygrad_nn.dispatch import Array, DuckArray

SMALL = 2**15  # entries; beyond this, a pass over the memory costs more than starting does
SHORT = 2**12  # terms; a longer sum needs the pairwise adding of `np.sum` to keep its digits

_BITS: dict[np.dtype, np.dtype] = {np.dtype(f"f{size}"): np.dtype(f"i{size}") for size in (4, 8)}
_ZEROS = {dtype: np.zeros((), dtype) for dtype in _BITS}
_kept: Any = functools.lru_cache(32)  # only for what is read, and never handed out as an array
_ones, _arange = _kept(np.ones), _kept(np.arange)
_eye = _kept(lambda size: np.eye(size, dtype=bool))
_one = _kept(lambda scalar_type: scalar_type(1))


def matmul(x: Array, y: Array) -> Array:
    """x @ y. `dot` takes a 1 × 1 matrix for a factor, and then a zero would hide any NaN."""
    if type(x) is type(y) is ndarray and x.ndim == y.ndim == 2 and x.size > 1 < y.size:
        return x.dot(y)
    return np.matmul(x, y)


def sum(x: Array, axis: Any, keepdims: bool = False) -> Array:
    """x.sum(axis), up to rounding: a short axis is summed by a product with ones."""
    if type(x) is ndarray and 0 < x.ndim <= 2 and x.dtype in _BITS:
        if axis == 0 and not keepdims and len(x) <= SHORT:
            return _ones(len(x), x.dtype).dot(x)
        if axis == -1 and x.shape[-1] <= SHORT:
            return x.dot(_ones((x.shape[-1], 1) if keepdims else x.shape[-1], x.dtype))
    return x.sum(axis=axis, keepdims=keepdims)


def peak(x: Array, axis: Any) -> Array:
    """x.max(axis, keepdims=True). The largest entry of a row is found sooner by its position."""
    if type(x) is ndarray and x.ndim == 2 and axis == -1 and x.size and len(x) <= SMALL:
        return x.take(_arange(0, x.size, x.shape[1]) + x.argmax(-1)).reshape(-1, 1)
    return x.max(axis=axis, keepdims=True)


def extremes(x: ndarray) -> tuple[float, float]:
    """x.min() and x.max(), likewise."""
    return x.item(x.argmin()), x.item(x.argmax())


def masked(mask: Array, x: Array) -> Array:
    """np.where(mask, x, 0), without a branch on each entry."""
    if type(mask) is type(x) is ndarray and mask.dtype.kind == "b" and x.dtype in _BITS:
        return (x.view(_BITS[x.dtype]) * mask).view(x.dtype)  # as integers, so that ∞ · 0 is 0
    return np.where(mask, x, 0)


def one_hot(labels: Array, classes: int) -> Array:
    """labels[..., None] == np.arange(classes), for labels that are known to be in range."""
    if type(labels) is ndarray and classes**2 <= SMALL:
        return _eye(classes).take(labels, 0)
    return labels[..., None] == np.arange(classes)


def picked(one_hot: Array, x: Array) -> Array:
    """np.where(one_hot, x, 0).sum(axis=-1), for exactly one True in each row."""
    if type(one_hot) is type(x) is ndarray:
        return x[one_hot].reshape(x.shape[:-1])
    return np.where(one_hot, x, 0).sum(axis=-1)


def spread(x: Array, like: Array) -> Array:
    """np.broadcast_to(x, like.shape)."""
    if isinstance(x, DuckArray) or like.size > SMALL:
        return np.broadcast_to(x, like.shape)
    filled = np.empty(like.shape, x.dtype)
    filled[...] = x
    return filled


def zero(like: Array) -> Array:
    """0, in a form that NumPy need not convert before it can use it with `like`."""
    return _ZEROS.get(like.dtype, 0) if type(like) is ndarray else 0


def ones_like(x: Array) -> Array:
    """np.ones_like(x), but a single number stays one."""
    return _one(type(x)) if isinstance(x, np.generic) else np.ones_like(x)


def number(x: Array, dtype: np.dtype) -> Array:
    """x.astype(dtype), for a single float."""
    return dtype.type(float(x)) if isinstance(x, np.generic) else x.astype(dtype)


def vector(numbers: list[Array], dtype: np.dtype) -> Array:
    """One vector of values that each hold one number."""
    if any(isinstance(x, DuckArray) for x in numbers):
        return np.concatenate([np.reshape(x, 1).astype(dtype) for x in numbers])
    return np.array([np.asarray(x).item() for x in numbers], dtype)
