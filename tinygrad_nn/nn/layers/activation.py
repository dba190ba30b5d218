"""Activations as layers."""

from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn import activations
from tinygrad_nn.nn.component import Choice, number
from tinygrad_nn.nn.layers.base import Layer


class Activation(Layer):
    """An activation by itself.

    >>> Activation("sigmoid")([[0.0]]).item()
    0.5
    """

    takes_integers = False

    def __init__(self, activation: Choice, **options: Any) -> None:
        super().__init__(**options)
        self.activation = activations.get(activation)

    def call(self, x: Tensor) -> Tensor:
        return self.activation(x)


class ReLU(Layer):
    """max(0, x).

    >>> ReLU()([[-1, 2]]).tolist()
    [[0.0, 2.0]]
    """

    takes_integers = False

    def call(self, x: Tensor) -> Tensor:
        return activations.relu(x)


class Softmax(Layer):
    """exp(x) / Σ exp(x), along the last axis.

    >>> Softmax()([[7, 7]]).tolist()
    [[0.5, 0.5]]
    """

    takes_integers = False

    def call(self, x: Tensor) -> Tensor:
        return activations.softmax(x)


class LeakyReLU(Layer):
    """x if x > 0, else negative_slope · x. `alpha` is the slope's older name.

    >>> LeakyReLU(0.25)([[-1, 2]]).tolist()
    [[-0.25, 2.0]]
    """

    takes_integers = False

    def __init__(
        self, negative_slope: float = 0.3, *, alpha: float | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.negative_slope = number("negative_slope", negative_slope if alpha is None else alpha)

    def call(self, x: Tensor) -> Tensor:
        return activations.leaky_relu(x, self.negative_slope)
