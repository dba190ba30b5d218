"""TensorFlow's functions, spelled in NumPy. Each gives a Tensor, of TensorFlow's dtype."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tinygrad_nn import random
from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops.reductions import Axis
from tinygrad_nn.autograd.tensor import Formula
from tinygrad_nn.compiler.jit import jit
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import Array, DuckArray, Shape, take
from tinygrad_nn.nn.component import choose
from tinygrad_nn.nn.layers import Lambda
from tinygrad_nn.nn.layers.placeholders import Placeholder
from tinygrad_nn.support.advice import spellchecked
from tinygrad_nn.support.nested import leaves, map_leaves

ARRAY = (np.ndarray, np.generic, DuckArray)
Sizes = int | Sequence[int]  # a shape, or some axes


def convert_to_tensor(value: Any, dtype: DTypeLike | None = None, name: str | None = None) -> Any:
    """`value` as a Tensor. Python's numbers become float32 or int32; an array keeps its dtype.

    >>> convert_to_tensor([1.5, 2]).numpy()
    array([1.5, 2. ], dtype=float32)
    """
    typed = [x for x in leaves(value) if hasattr(x, "dtype") or hasattr(x, "__array__")]
    if isinstance(value, list | tuple) and any(isinstance(x, DuckArray) for x in typed):
        value = np.stack(_alike(*value))
    x = value if isinstance(value, DuckArray) else as_numbers(value)[()]
    if dtype is None and not typed and x.dtype.kind != "b":
        dtype = "float32" if x.dtype.kind == "f" else "int32" if np.all(abs(x) < 2**31) else None
    if dtype is not None and x.dtype != dtype:
        if x.dtype.kind == "f" and np.dtype(dtype).kind != "f":
            raise TypeError(f"Floats do not convert to {np.dtype(dtype)}. To round, use tf.cast.")
        x = x.astype(dtype)
    return x if isinstance(x, Tensor | Placeholder) else Tensor.holding(x)


_t = convert_to_tensor


def _alike(*values: ArrayLike) -> list[Array]:
    """As Tensors. Plain numbers take the float type of a Tensor or an array beside them."""
    typed = sorted(values, key=lambda x: (not isinstance(x, DuckArray), not hasattr(x, "dtype")))
    dtype = first.dtype if (first := _t(typed[0])).dtype.kind == "f" else None
    return [_t(x, None if isinstance(x, DuckArray) else dtype) for x in values]


def function(
    func: Any = None, *, jit_compile: object = None, reduce_retracing: object = None
) -> Any:
    """`tn.jit`, for a function that expects its arrays as Tensors. The keywords have no effect."""

    def on_tensors(*args: Any, **options: Any) -> Any:
        args, options = map_leaves(lambda x: _t(x) if isinstance(x, ARRAY) else x, (args, options))
        return func(*args, **options)

    return function if func is None else jit(functools.wraps(func)(on_tensors))


def _sizes(shape: Sizes) -> Shape:
    return tuple(map(int, shape if np.iterable(shape) else [shape]))


def _reduction(reduce: Formula) -> Formula:
    def reduction(input_tensor: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Array:
        x = _t(input_tensor)
        y = reduce(x, None if axis is None else _sizes(axis), keepdims=keepdims)
        return y if y.dtype == x.dtype else y.astype(x.dtype)

    return reduction


def _matmul(
    a: ArrayLike, b: ArrayLike, transpose_a: bool = False, transpose_b: bool = False
) -> Array:
    a, b = _alike(a, b)
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


def _l2_normalize(x: ArrayLike, axis: Axis = None, epsilon: float = 1e-12) -> Array:
    return (x := _t(x)) / np.sqrt(np.maximum(_reduction(np.sum)(x * x, axis, True), epsilon))


def _argsort(values: ArrayLike, axis: int = -1, direction: str = "ASCENDING") -> Array:
    sign = choose("direction", direction, {"ascending": 1, "descending": -1})
    return np.argsort(_t(values, np.float64) * sign, axis, kind="stable").astype(np.int32)


def _one_hot(indices: ArrayLike, depth: int, *, dtype: DTypeLike = np.float32) -> Array:
    x = _t(indices)[..., None]
    return (x == np.arange(int(depth)).reshape(*[1] * (x.ndim - 1), -1)).astype(dtype)


def _range(
    start: float, limit: float | None = None, delta: float = 1, dtype: DTypeLike | None = None
) -> Array:
    ends = _t([0, start, delta] if limit is None else [start, limit, delta], dtype)
    return np.arange(*ends.tolist()).astype(ends.dtype)


def _shape(input: ArrayLike) -> Array:
    x = _t(input)
    return np.array([len(x), *x.shape[1:]] if x.ndim else [], np.int32)  # a placeholder refuses len


def _gather_nd(params: ArrayLike, indices: ArrayLike) -> Array:
    x = _t(indices)
    return take(_t(params), tuple(x[..., axis] for axis in range(x.shape[-1])))


def _stop_gradient(input: ArrayLike) -> Array:
    return x.detach() if isinstance(x := _t(input), Tensor) else Lambda(Tensor.detach)(x)


def _constant(
    value: ArrayLike, dtype: DTypeLike | None = None, shape: Sizes | None = None
) -> Array:
    x = _t(value, dtype).detach()
    return x if shape is None else np.reshape(x, shape) if x.ndim else np.broadcast_to(x, shape)


def _normal(
    shape: Sizes, mean: float = 0.0, stddev: float = 1.0, dtype: DTypeLike = np.float32
) -> Array:
    return _t(random.normal(_sizes(shape)), dtype) * stddev + mean


def _uniform(
    shape: Sizes, minval: float = 0, maxval: float = 1, dtype: DTypeLike = np.float32
) -> Array:
    x = _t(random.uniform(_sizes(shape)), np.float64) * (maxval - minval) + minval
    return (x if np.dtype(dtype).kind == "f" else np.floor(x)).astype(dtype)


def _unary(function: np.ufunc) -> Formula:
    return lambda x: function(_t(x))


def _binary(function: np.ufunc) -> Formula:
    return lambda x, y: function(*_alike(x, y))


def as_functions(**formulas: Callable[..., ArrayLike]) -> dict[str, Callable[..., Tensor]]:
    """Each formula under its name, giving a Tensor, and taking TensorFlow's idle `name=`."""

    def named(key: str, formula: Callable[..., ArrayLike]) -> Callable[..., Tensor]:
        formula.__name__ = formula.__qualname__ = key
        checked = spellchecked(formula)
        return functools.wraps(formula)(lambda *args, name=None, **kw: _t(checked(*args, **kw)))

    return {key: named(key, formula) for key, formula in formulas.items()}


MATH = as_functions(
    **{f"reduce_{f.__name__}": _reduction(f) for f in (np.sum, np.mean, np.max, np.min)},
    **{x: _unary(getattr(np, x)) for x in ("abs", "exp", "log", "sqrt", "square")},
    **{x: _binary(getattr(np, x)) for x in ("add", "subtract", "multiply", "divide", "equal")},
    **{x: _binary(getattr(np, x)) for x in ("maximum", "minimum", "pow")},
    argmax=lambda input, axis=0: np.argmax(_t(input), axis or 0),
    l2_normalize=_l2_normalize,
)
RANDOM = as_functions(normal=_normal, uniform=_uniform)
ARRAYS = as_functions(
    constant=_constant,
    range=_range,
    one_hot=_one_hot,
    argsort=_argsort,
    matmul=_matmul,
    zeros=lambda shape, dtype=np.float32: np.zeros(_sizes(shape), dtype),
    ones=lambda shape, dtype=np.float32: np.ones(_sizes(shape), dtype),
    cast=lambda x, dtype: _t(x).astype(dtype),
    shape=_shape,
    reshape=lambda tensor, shape: np.reshape(_t(tensor), _sizes(shape)),
    transpose=lambda a, perm=None: np.transpose(_t(a), perm),
    expand_dims=lambda input, axis: np.expand_dims(_t(input), axis),
    squeeze=lambda input, axis=None: np.squeeze(_t(input), None if axis is None else _sizes(axis)),
    stack=lambda values, axis=0: np.stack(_alike(*values), axis),
    concat=lambda values, axis: np.concatenate(_alike(*values), axis),
    gather_nd=_gather_nd,
    stop_gradient=_stop_gradient,
)
