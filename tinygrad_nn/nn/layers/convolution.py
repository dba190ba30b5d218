"""Layers that slide a window over an image, or along a sequence."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops.table import built_in
from tinygrad_nn.dispatch import Array, Shape, scatter_add
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.dense import Affine
from tinygrad_nn.nn.layers.reshaping import Sizes, check_axes, per_axis


def _slide(x: Array, size: Shape, strides: Shape) -> Array:
    every_window = sliding_window_view(x, size, axis=(1, 2))
    return every_window[:, :: strides[0], :: strides[1]].transpose(0, 1, 2, 4, 5, 3)


def _overlap(patches: Array, strides: Shape, shape: Shape) -> Array:
    """The reverse of sliding: each pixel is the sum over all the windows that hold it."""
    (_, rows, columns, height, width, _), (down, across) = patches.shape, strides
    shares = (
        scatter_add(
            patches[:, :, :, i, j],
            np.s_[:, i : i + rows * down : down, j : j + columns * across : across],
            shape,
        )
        for i, j in np.ndindex(height, width)
    )
    return functools.reduce(operator.add, shares)


def _slide_rule(g: Array, out: Array, x: Array, size: Shape, strides: Shape) -> Array:
    return overlap(g, strides=strides, shape=x.shape)


def _overlap_rule(g: Array, out: Array, patches: Array, strides: Shape, shape: Shape) -> Array:
    return slide(g, size=patches.shape[3:5], strides=strides)


slide = built_in("windows", "moves", _slide, _slide_rule)
overlap = built_in("overlap", "mixes", _overlap, _overlap_rule)


class Sliding(Layer):
    """A layer with a window: over images if its `rank` is 2, and along sequences if it is 1."""

    takes_integers = False
    rank = 2
    paddings: tuple[str, ...] = ("valid", "same")

    def set_steps(self, strides: Sizes, padding: str) -> None:
        self.strides, self.padding = per_axis("strides", strides, self.rank), str(padding).lower()
        if self.padding not in self.paddings:
            raise ValueError(f"padding must be one of {self.paddings}, not {padding!r}.")

    def windows(self, x: Array, size: Shape, border: Any = "constant") -> Array:
        """Every window of x, as (batch, rows, columns, window height, window width, channels).

        A sequence has no rows, and windows of height 1. `border` is a mode of `np.pad`.
        """
        check_axes(self, x.shape, self.rank)
        if self.padding == "same":
            axes = zip(x.shape[1:-1], size, self.strides, strict=True)
            missing = [max(k - (n % stride or stride), 0) for n, k, stride in axes]
            x = np.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in missing), (0, 0)], border)
        elif self.padding == "causal":
            x = np.pad(x, [(0, 0), (size[0] - 1, 0), (0, 0)])
        if np.less(x.shape[1:-1], size).any():
            raise ValueError(f"{self.name} has a window of {size}, too large for {x.shape}.")
        if self.rank == 2:
            return _windows(x, size, self.strides)
        return _windows(np.expand_dims(x, 1), (1, *size), (1, *self.strides)).squeeze(1)


def _windows(x: Array, size: Shape, strides: Shape) -> Array:
    if size != strides:
        return slide(x, size=size, strides=strides)
    batch, height, width, channels = x.shape
    rows, columns = height // size[0], width // size[1]  # tiles, for which a reshape is enough
    if (height, width) != (rows * size[0], columns * size[1]):
        x = x[:, : rows * size[0], : columns * size[1]]
    return x.reshape(batch, rows, size[0], columns, size[1], channels).transpose(0, 1, 3, 2, 4, 5)


class Convolution(Affine, Sliding):
    """One Dense layer applied to every window."""

    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.filters = whole_number("filters", filters)
        self.kernel_size = per_axis("kernel_size", kernel_size, self.rank)
        self.set_steps(strides, padding)

    def build(self, input_shape: Shape) -> None:
        check_axes(self, input_shape, self.rank)
        self.kernel = self.add_weight(self.kernel_shape(input_shape[-1]), self.kernel_initializer)
        self.bias = self.add_bias(self.filters)

    def kernel_shape(self, channels: int) -> Shape:
        return *self.kernel_size, channels, self.filters

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x, ndim=self.rank + 2)
        patches = self.windows(x, self.kernel_size)
        kernel = self.kernel.reshape(-1, self.filters)
        z = patches.reshape(-1, len(kernel)) @ kernel  # a row for each window
        z = z + self.bias if self.use_bias else z
        return self.activation(z.reshape(*patches.shape[:-3], -1))


class Conv2D(Convolution):
    """One Dense layer applied to every window. The kernel is (height, width, channels, filters).

    >>> Conv2D(8, 3, strides=2, padding="same")(np.zeros((1, 28, 28, 1))).shape
    (1, 14, 14, 8)
    """


class Conv1D(Convolution):
    """The same along a sequence. With padding="causal", no output depends on a later time.

    >>> Conv1D(8, 3)(np.zeros((1, 10, 2))).shape
    (1, 8, 8)
    """

    rank = 1
    paddings = ("valid", "same", "causal")


class Conv2DTranspose(Convolution):
    """Conv2D in reverse: each pixel paints a window, and where windows overlap they add up.

    The image grows by `strides`. The kernel is (height, width, filters, channels).

    >>> Conv2DTranspose(8, 3, strides=2, padding="same")(np.zeros((1, 14, 14, 1))).shape
    (1, 28, 28, 8)
    """

    def kernel_shape(self, channels: int) -> Shape:
        return *self.kernel_size, self.filters, channels

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x, ndim=4)
        patches = x.reshape(-1, x.shape[-1]) @ self.kernel.reshape(-1, x.shape[-1]).T
        patches = patches.reshape(*x.shape[:3], *self.kernel.shape[:3])
        height, width = np.multiply(x.shape[1:3], self.strides).tolist()
        down, across = np.subtract(self.kernel_size, self.strides).clip(0).tolist()  # the overhang
        shape = len(x), height + down, width + across, self.filters
        z = overlap(patches, strides=self.strides, shape=shape)
        if self.padding == "same":
            z = z[:, down // 2 : down // 2 + height, across // 2 : across // 2 + width]
        return self.activation(z + self.bias if self.use_bias else z)


class Pooling(Sliding):
    """Sums up each window in one number per channel. By default the windows do not overlap."""

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: str = "valid",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.pool_size = per_axis("pool_size", pool_size, self.rank)
        self.set_steps(pool_size if strides is None else strides, padding)


class MaxPooling2D(Pooling):
    """The largest value in each window.

    >>> MaxPooling2D(2)(np.arange(4).reshape(1, 2, 2, 1)).item()
    3.0
    """

    def call(self, x: Tensor) -> Array:
        return self.windows(x, self.pool_size, "edge").max(axis=(-3, -2))  # copies change no max


class MaxPooling1D(MaxPooling2D):
    """The largest value in each window of a sequence.

    >>> MaxPooling1D(2)([[[1.0], [3.0]]]).item()
    3.0
    """

    rank = 1


class AveragePooling2D(Pooling):
    """The mean of each window, not counting any padding.

    >>> AveragePooling2D(2)(np.arange(4).reshape(1, 2, 2, 1)).item()
    1.5
    """

    def call(self, x: Tensor) -> Array:
        ones = np.ones((1, *x.shape[1:-1], 1), x.dtype)
        totals, counts = (self.windows(a, self.pool_size).sum(axis=(-3, -2)) for a in (x, ones))
        return totals / counts


class AveragePooling1D(AveragePooling2D):
    """The mean of each window of a sequence.

    >>> AveragePooling1D(2)([[[1.0], [3.0]]]).item()
    2.0
    """

    rank = 1


class GlobalPooling(Layer):
    """Sums up a whole image or sequence in one number per channel."""

    takes_integers = False
    axes: Shape
    summary: Callable[..., Array]

    def __init__(self, *, keepdims: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.keepdims = keepdims

    def call(self, x: Tensor) -> Array:
        check_axes(self, x.shape, len(self.axes))
        return type(self).summary(x, self.axes, keepdims=self.keepdims)


class GlobalAveragePooling2D(GlobalPooling):
    """The mean of each channel over the whole image.

    >>> GlobalAveragePooling2D()(np.zeros((5, 7, 7, 16))).shape
    (5, 16)
    """

    summary, axes = np.mean, (1, 2)


class GlobalAveragePooling1D(GlobalPooling):
    """The mean of each feature over a sequence.

    >>> GlobalAveragePooling1D()([[[1.0], [3.0]]]).item()
    2.0
    """

    summary, axes = np.mean, (1,)


class GlobalMaxPooling2D(GlobalPooling):
    """The largest value of each channel in the whole image.

    >>> GlobalMaxPooling2D()(np.zeros((5, 7, 7, 16))).shape
    (5, 16)
    """

    summary, axes = np.max, (1, 2)


class GlobalMaxPooling1D(GlobalPooling):
    """The largest value of each feature in a sequence.

    >>> GlobalMaxPooling1D()([[[1.0], [3.0]]]).item()
    3.0
    """

    summary, axes = np.max, (1,)
