"""Layers that only rearrange, repeat or pad the entries of each example."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Array, Shape
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.nn.layers.base import Layer

Sizes = int | Sequence[int]  # one for every axis, or one for each
LAYOUTS = "(batch, features)", "(batch, time, features)", "(batch, height, width, channels)"


class Reshape(Layer):
    """Gives each example the shape `target_shape`, in which one length may be -1.

    >>> Reshape((2, -1))(np.zeros((5, 6))).shape
    (5, 2, 3)
    """

    takes_integers = False

    def __init__(self, target_shape: Sequence[int], **options: Any) -> None:
        super().__init__(**options)
        self.target_shape = tuple(map(int, target_shape))

    def call(self, x: Tensor) -> Tensor:
        try:
            return x.reshape(len(x), *self.target_shape)
        except ValueError:
            shapes = f"examples of shape {x.shape[1:]} into {self.target_shape}"
            raise ValueError(f"{self.name} cannot turn {shapes}: the sizes differ.") from None


class Flatten(Reshape):
    """Makes each example a vector.

    >>> Flatten()(np.zeros((5, 28, 28))).shape
    (5, 784)
    """

    def __init__(self, **options: Any) -> None:
        super().__init__((-1,), **options)

    def get_config(self) -> dict[str, Any]:
        return {key: x for key, x in super().get_config().items() if key != "target_shape"}


class RepeatVector(Layer):
    """Makes a sequence out of `n` copies of each row.

    >>> RepeatVector(3)(np.zeros((5, 2))).shape
    (5, 3, 2)
    """

    takes_integers = False

    def __init__(self, n: int, **options: Any) -> None:
        super().__init__(**options)
        self.n = whole_number("n", n)

    def call(self, x: Tensor) -> Array:
        check_axes(self, x.shape, rank=0)
        return np.broadcast_to(x[:, None], (len(x), self.n, x.shape[1]))


class UpSampling2D(Layer):
    """Enlarges an image, by repeating each pixel `size` times down and across.

    >>> UpSampling2D(2)(np.zeros((5, 7, 7, 1))).shape
    (5, 14, 14, 1)
    """

    takes_integers = False

    def __init__(self, size: Sizes = 2, **options: Any) -> None:
        super().__init__(**options)
        self.size = per_axis("size", size, 2)

    def call(self, x: Tensor) -> Array:
        check_axes(self, x.shape, rank=2)
        (batch, height, width, channels), (down, across) = x.shape, self.size
        blocks = batch, height, down, width, across, channels
        copies = np.broadcast_to(np.expand_dims(x, (2, 4)), blocks)
        return copies.reshape(batch, height * down, width * across, channels)


class ZeroPadding2D(Layer):
    """A border of zeros: one width, (rows, columns), or ((top, bottom), (left, right)).

    >>> ZeroPadding2D((1, 2))(np.zeros((5, 7, 7, 1))).shape
    (5, 9, 11, 1)
    """

    takes_integers = False

    def __init__(self, padding: int | Sequence[Sizes] = 1, **options: Any) -> None:
        super().__init__(**options)
        down, across = padding if isinstance(padding, Sequence) else (padding, padding)
        self.padding = tuple(per_axis("padding", sides, 2, least=0) for sides in (down, across))

    def call(self, x: Tensor) -> Array:
        check_axes(self, x.shape, rank=2)
        return np.pad(x, [(0, 0), *self.padding, (0, 0)])


def per_axis(name: str, sizes: Sizes, rank: int, least: int = 1) -> Shape:
    each = sizes if isinstance(sizes, Sequence) else [sizes] * rank
    if len(each) != rank:
        raise ValueError(f"{name} is a whole number, or a tuple of {rank}, not {sizes!r}.")
    return tuple(whole_number(name, n, least) for n in each)


def check_axes(layer: Layer, shape: Shape, rank: int) -> None:
    """There must be `rank` axes between the rows and the features."""
    if len(shape) != rank + 2:
        advice = " For a single channel, add the last axis with X[..., None]."
        advice = advice if len(shape) == rank + 1 else ""
        raise ValueError(f"{layer.name} expects {LAYOUTS[rank]}, but got {shape}.{advice}")
