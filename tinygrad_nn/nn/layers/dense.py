"""The course's layer, a = g(x·W + b), and activations as layers of their own."""

from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn import activations, initializers, regularizers
from tinygrad_nn.nn.component import number, whole_number
from tinygrad_nn.nn.layers.base import Layer


class Affine(Layer):
    """A layer with a kernel, a bias and an activation."""

    takes_integers = False

    def __init__(
        self,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.activation, self.use_bias = activations.get(activation), use_bias
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)

    def add_bias(self, units: int) -> Tensor | None:
        return self.add_weight((units,), self.bias_initializer) if self.use_bias else None


class Dense(Affine):
    """activation(x @ kernel + bias): each of `units` neurons sees every input.

    >>> layer = Dense(1, activation="relu")
    >>> layer.build((None, 2))
    >>> layer.set_weights([[[1], [2]], [-3]])
    >>> layer([[1, 2], [0, 1]]).numpy()
    array([[2.],
           [0.]], dtype=float32)
    """

    def __init__(self, units: int, activation: Any = None, **options: Any) -> None:
        super().__init__(activation, **options)
        self.units = whole_number("units", units)

    def __call__(self, x: Any, *args: Any, **options: Any) -> Any:
        if not self.built and len(shape := np.shape(x)) == 1:
            self.build((None, *shape))  # one example, as in the lectures
        return super().__call__(x, *args, **options)

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), self.kernel_initializer)
        self.bias = self.add_bias(self.units)

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x)
        return activate(self.activation, affine(x, self.kernel, self.bias))


class Activation(Layer):
    """An activation by itself, as in `Activation("relu")`."""

    takes_integers = False

    def __init__(self, activation: Any, **options: Any) -> None:
        super().__init__(**options)
        self.activation = activations.get(activation)

    def call(self, x: Tensor) -> Tensor:
        return activate(self.activation, x)


class ReLU(Layer):
    """max(0, x)."""

    def call(self, x: Tensor) -> Tensor:
        return activate(activations.relu, x)


class Softmax(Layer):
    """exp(x) / Σ exp(x), along the last axis."""

    def call(self, x: Tensor) -> Tensor:
        return activations.softmax(x)


class LeakyReLU(Layer):
    """x if x > 0, else negative_slope · x. `alpha` is the slope's older name."""

    def __init__(
        self, negative_slope: float = 0.3, alpha: float | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.negative_slope = number("negative_slope", negative_slope if alpha is None else alpha)

    def call(self, x: Tensor) -> Tensor:
        return activations.leaky_relu(x, self.negative_slope)


def affine(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """x @ kernel + bias along the last axis of x, as a single matrix product."""
    if x.ndim > 2:
        return affine(x.reshape(-1, x.shape[-1]), kernel, bias).reshape(*x.shape[:-1], -1)
    return x @ kernel if bias is None else x @ kernel + bias


def activate(activation: Any, z: Tensor) -> Tensor:
    """activation(z), labelled so that a loss can tell that it holds no probabilities."""
    out = activation(z)
    if activation in activations.BY_NAME.values() and out.activation is None:
        out.activation = activation.__name__
    return out
