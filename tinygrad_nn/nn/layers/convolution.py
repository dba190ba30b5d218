"""Layers that slide a window over images of shape (batch, height, width, channels)."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops.table import built_in
from tinygrad_nn.dispatch import Array, Shape, scatter_add
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.dense import Affine

Pair = tuple[int, int]


def _slide(x: Array, size: Pair, strides: Pair) -> Array:
    every_window = sliding_window_view(x, size, axis=(1, 2))
    return every_window[:, :: strides[0], :: strides[1]].transpose(0, 1, 2, 4, 5, 3)


def _slide_rule(g: Array, out: Array, x: Array, size: Pair, strides: Pair) -> Array:
    """A pixel's gradient is the sum over all the windows that hold it."""
    (_, rows, columns, *_), (down, across) = g.shape, strides
    shares = (
        scatter_add(
            g[:, :, :, i, j],
            np.s_[:, i : i + rows * down : down, j : j + columns * across : across],
            x.shape,
        )
        for i, j in np.ndindex(size)
    )
    return functools.reduce(operator.add, shares)


slide = built_in("windows", "moves", _slide, _slide_rule)


def windows(x: Any, size: Pair, strides: Pair, padding: str, fill: float = 0.0) -> Any:
    """Every window of x, as (batch, rows, columns, window height, window width, channels)."""
    if x.ndim != 4:
        raise ValueError(f"Images must be (batch, height, width, channels), but got {x.shape}.")
    if padding == "same":
        axes = zip(x.shape[1:3], size, strides, strict=True)
        missing = [max(k - (n % stride or stride), 0) for n, k, stride in axes]
        border = [(0, 0), *((n // 2, n - n // 2) for n in missing), (0, 0)]
        x = np.pad(x, border, constant_values=fill) if fill else np.pad(x, border)
    batch, height, width, channels = x.shape
    if height < size[0] or width < size[1]:
        raise ValueError(f"A window of {size} does not fit in a {height} x {width} image.")
    if size != strides:
        return slide(x, size=size, strides=strides)
    rows, columns = height // size[0], width // size[1]  # tiles, for which a reshape is enough
    if (height, width) != (rows * size[0], columns * size[1]):
        x = x[:, : rows * size[0], : columns * size[1]]
    return x.reshape(batch, rows, size[0], columns, size[1], channels).transpose(0, 1, 3, 2, 4, 5)


class Conv2D(Affine):
    """One Dense layer applied to every window. The kernel is (height, width, channels, filters).

    >>> Conv2D(8, 3, strides=2, padding="same")(np.zeros((1, 28, 28, 1))).shape
    (1, 14, 14, 8)
    """

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.filters, self.padding = whole_number("filters", filters), _padding(padding)
        self.kernel_size = _pair("kernel_size", kernel_size)
        self.strides = _pair("strides", strides)

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) != 4:
            raise ValueError(
                f"{self.name} expects (batch, height, width, channels), but got {input_shape}. "
                "For grey images, add the last axis with X[..., None]."
            )
        shape = *self.kernel_size, input_shape[-1], self.filters
        self.kernel = self.add_weight(shape, self.kernel_initializer)
        self.bias = self.add_bias(self.filters)

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x, ndim=4)
        patches = windows(x, self.kernel_size, self.strides, self.padding)
        kernel = self.kernel.reshape(-1, self.filters)
        z = patches.reshape(-1, len(kernel)) @ kernel  # a row for each window
        z = z + self.bias if self.use_bias else z
        return self.activation(z.reshape(*patches.shape[:3], -1))


class Pooling2D(Layer):
    """Sums up each window in one number per channel. By default the windows do not overlap."""

    takes_integers = False

    def __init__(
        self, pool_size: Any = 2, strides: Any = None, padding: str = "valid", **options: Any
    ) -> None:
        super().__init__(**options)
        self.pool_size, self.padding = _pair("pool_size", pool_size), _padding(padding)
        self.strides = _pair("strides", pool_size if strides is None else strides)

    def windows(self, x: Any, fill: float = 0.0) -> Any:
        return windows(x, self.pool_size, self.strides, self.padding, fill)


class MaxPooling2D(Pooling2D):
    """The largest value in each window.

    >>> MaxPooling2D(2)(np.arange(4).reshape(1, 2, 2, 1)).item()
    3.0
    """

    def call(self, x: Tensor) -> Tensor:
        return self.windows(x, fill=-np.inf).max(axis=(3, 4))


class AveragePooling2D(Pooling2D):
    """The mean of each window, not counting any padding.

    >>> AveragePooling2D(2)(np.arange(4).reshape(1, 2, 2, 1)).item()
    1.5
    """

    def call(self, x: Tensor) -> Tensor:
        totals = self.windows(x).sum(axis=(3, 4))
        counts = self.windows(np.ones((1, *x.shape[1:3], 1), x.dtype)).sum(axis=(3, 4))
        return totals / counts


class GlobalAveragePooling2D(Layer):
    """The mean of each channel over the whole image.

    >>> GlobalAveragePooling2D()(np.zeros((5, 7, 7, 16))).shape
    (5, 16)
    """

    takes_integers = False
    axes: tuple[int, ...] = (1, 2)

    def __init__(self, *, keepdims: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.keepdims = keepdims

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x, ndim=len(self.axes) + 2)
        return x.mean(self.axes, keepdims=self.keepdims)


class GlobalAveragePooling1D(GlobalAveragePooling2D):
    """The mean of each feature over a sequence of shape (batch, time, features).

    >>> GlobalAveragePooling1D()([[[1.0], [3.0]]]).item()
    2.0
    """

    axes = (1,)


def _pair(name: str, value: Any) -> Pair:
    first, second = value if isinstance(value, tuple | list) else (value, value)
    return whole_number(name, first), whole_number(name, second)


def _padding(padding: Any) -> str:
    if str(padding).lower() not in ("valid", "same"):
        raise ValueError(f"padding must be 'valid' or 'same', not {padding!r}.")
    return padding.lower()
