"""What lets one line of NumPy run on arrays, Tensors and tracers alike.

NumPy hands a call such as `np.exp(x)` to `x` when `x` is not an array. `DuckArray` turns operators
and methods into such calls, and the functions here cover what NumPy does not hand over.
"""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_nn.support.advice import spellchecked
from tinygrad_nn.support.nested import leaves

Array = np.ndarray  # or whatever acts like one: a NumPy scalar, a Tensor or a tracer
Shape = tuple[int, ...]

if TYPE_CHECKING:  # formulas are written for arrays, so let mypy check them as such
    from numpy import ndarray as Operators
else:
    from numpy.lib.mixins import NDArrayOperatorsMixin as Operators


_method: Any = spellchecked  # gives a plain function, which a class binds as a method


class DuckArray(Operators):
    """An object that acts like an array, given `__array_ufunc__` and `__array_function__`."""

    shape: Shape
    dtype: np.dtype
    doubts: list[Any] | None = None  # in a recording: the masks that data/checks.py would refuse
    __hash__ = object.__hash__  # type: ignore[assignment]  # == compares the entries

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.matrix_transpose(self))

    sum, mean, prod, var, std = map(_method, (np.sum, np.mean, np.prod, np.var, np.std))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))
    any, all, argsort, nonzero = map(_method, (np.any, np.all, np.argsort, np.nonzero))
    cumsum, round, dot = map(_method, (np.cumsum, np.round, np.dot))
    trace, diagonal, repeat, take = map(_method, (np.trace, np.diagonal, np.repeat, np.take))
    ravel, flatten, squeeze, swapaxes = map(_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes))
    astype, copy, abs = map(_method, (np.astype, np.copy, np.abs))

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def __getitem__(self, index: Any) -> Any:
        return take(self, index)

    def as_data(self) -> Array:
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single number has no length and cannot be iterated over.")
        return self.shape[0]


def value_of(x: Any) -> Any:
    """A Tensor's value; anything else as it is."""
    return getattr(x, "value", x) if isinstance(x, DuckArray) else x


def every_value(x: Any) -> Any:
    """`value_of`, with all the rows that it stands for under `vmap`. For looking, as checks do."""
    x = value_of(x)
    return every_value(x.rows) if isinstance(x, DuckArray) and hasattr(x, "rows") else x


def as_data(x: Any) -> Any:
    """`value_of`, for code that passes no gradient on. Inside `tn.grad`, a tracked x is refused."""
    return x.as_data() if isinstance(x, DuckArray) else x


def dispatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hand a call of `function` to the duck arrays among its arguments, as NumPy would."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        for argument in leaves([args, options]):
            if isinstance(argument, DuckArray):
                result = argument.__array_function__(call, (), args, options)
                if result is not NotImplemented:
                    return result
        return function(*args, **options)

    return call


@dispatched
def take(array: Array, index: Any) -> Array:
    """`array[index]`, also where only the index is a Tensor or a tracer."""
    return array[index]


@dispatched
def scatter_add(values: Array, index: Any, shape: Shape) -> Array:
    """Zeros of `shape` with `values` added at `index`: the reverse of `take`.

    >>> scatter_add(np.array([1.0, 2.0, 4.0]), [0, 2, 0], (3,))
    array([5., 0., 2.])
    """
    total = np.zeros(shape, values.dtype)
    if is_basic(index):
        total[index] = values
    else:  # an entry may be named twice; add.at is quick only with flat positions
        positions = np.arange(total.size).reshape(shape)[index]
        np.add.at(total.reshape(-1), np.ravel(positions), np.ravel(values))
    return total


@dispatched
def uniform(like: Array, generator: np.random.Generator) -> Array:
    """Random float32 numbers in [0, 1), in the shape of `like`."""
    return generator.random(np.shape(like), dtype=np.float32)


@dispatched
def normal(like: Array, generator: np.random.Generator) -> Array:
    """Random float32 numbers with mean 0 and deviation 1, in the shape of `like`."""
    return generator.standard_normal(np.shape(like), dtype=np.float32)


def is_basic(index: Any) -> bool:
    """Whether `index` holds no arrays, so that it selects a view."""
    parts = np.index_exp[index]
    return all(part is None or part is ... or type(part) in (int, slice) for part in parts)


# The functions that draw float32 random numbers, each as `draw(like, generator)`. A recording
# treats their results as inputs, which are drawn afresh for every replay.
DRAWS = (uniform, normal)
