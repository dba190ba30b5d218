"""Layers that join the branches of a model. Each is called on a list: `Add()([a, b])`."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Array
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.inputs import as_input
from tinygrad_nn.support.nested import Nest


class Merge(Layer):
    """A layer that makes one Tensor out of several with the same number of rows."""

    rule: str  # what the shapes must be like, for the error

    def __call__(self, x: Nest, *args: Any, **options: Any) -> Any:
        if args or not isinstance(x, list | tuple):
            raise TypeError(f"{self.name} is called on one list, as in layer([a, b]).")
        x = [as_input(a, self.dtype, False) if isinstance(a, np.ndarray | list) else a for a in x]
        return super().__call__(x, **options)

    def call(self, x: Sequence[Tensor]) -> Array:
        parts = [as_input(part, self.dtype, False) for part in x]
        problem = f"{self.name} cannot join the shapes {[part.shape for part in parts]}:"
        if len({part.shape[:1] for part in parts}) != 1:
            raise ValueError(f"{problem} they need the same number of rows.")
        try:
            return self.merge(parts)
        except ValueError:
            raise ValueError(f"{problem} {self.rule.format(**vars(self))}") from None

    def merge(self, parts: Sequence[Tensor]) -> Array:
        raise NotImplementedError


class Add(Merge):
    """a + b + ..., entry by entry. A row is only ever joined with the same row of the others.

    >>> Add()([[[1, 2]], [[10, 20]]]).tolist()
    [[11.0, 22.0]]
    """

    rule = "along each axis, the lengths must be equal, or 1."

    def merge(self, parts: Sequence[Tensor]) -> Array:
        return functools.reduce(operator.add, _with_equal_ndim(parts))


class Multiply(Merge):
    """a · b · ..., entry by entry.

    >>> Multiply()([[[1, 2]], [[10, 20]]]).tolist()
    [[10.0, 40.0]]
    """

    rule = Add.rule

    def merge(self, parts: Sequence[Tensor]) -> Array:
        return functools.reduce(operator.mul, _with_equal_ndim(parts))


class Concatenate(Merge):
    """The inputs side by side along `axis`.

    >>> Concatenate()([[[1, 2]], [[3]]]).tolist()
    [[1.0, 2.0, 3.0]]
    """

    rule = "they must have an axis {axis}, and be equal in every other."

    def __init__(self, axis: int = -1, **options: Any) -> None:
        super().__init__(**options)
        self.axis = operator.index(axis)

    def merge(self, parts: Sequence[Tensor]) -> Array:
        return np.concatenate(parts, self.axis)


def concatenate(inputs: Nest, axis: int = -1, **options: Any) -> Any:
    """Short for `Concatenate(axis)(inputs)`.

    >>> concatenate([np.ones((5, 2)), np.ones((5, 1))]).shape
    (5, 3)
    """
    return Concatenate(axis, **options)(inputs)


class Dot(Merge):
    """Σ a · b for each row, along `axes`: one axis, or one for each. `normalize` gives the cosine.

    >>> Dot(axes=1)([[[1, 2]], [[10, 20]]]).tolist()
    [[50.0]]
    """

    rule = "it takes two, of the same length along axes={axes}, which cannot be the rows' axis 0."

    def __init__(self, axes: int | Sequence[int], normalize: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.axes, self.normalize = axes, normalize

    def merge(self, parts: Sequence[Tensor]) -> Array:
        pairs = list(zip(parts, np.broadcast_to(self.axes, 2).tolist(), strict=True))
        a, b = (np.moveaxis(part, axis, -1) for part, axis in pairs)
        if a.shape[-1] != b.shape[-1] or any(axis % part.ndim == 0 for part, axis in pairs):
            raise ValueError
        if self.normalize:  # the floor keeps a vector of zeros at zero
            a, b = (v / np.sqrt(np.maximum((v * v).sum(-1, keepdims=True), 1e-14)) for v in (a, b))
        if a.ndim == b.ndim == 2:
            return (a * b).sum(-1, keepdims=True)
        products = a.reshape(len(a), -1, a.shape[-1]) @ b.reshape(len(b), -1, b.shape[-1]).mT
        return products.reshape(*a.shape[:-1], *b.shape[1:-1])


def _with_equal_ndim(parts: Sequence[Tensor]) -> list[Array]:
    """NumPy would add missing axes in front, and so mix up the rows. These go after the rows."""
    ndim = max(part.ndim for part in parts)
    return [x if x.ndim == ndim else x[:, *[None] * (ndim - x.ndim)] for x in parts]
