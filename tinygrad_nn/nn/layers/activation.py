"""Activations as layers, and the note on each layer's output that tells a loss what made it."""

from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn import activations
from tinygrad_nn.nn.component import number
from tinygrad_nn.nn.layers.base import Layer


class Activation(Layer):
    """An activation by itself.

    >>> Activation("sigmoid")([[0.0]]).item()
    0.5
    """

    takes_integers = False

    def __init__(self, activation: Any, **options: Any) -> None:
        super().__init__(**options)
        self.activation = activations.get(activation)

    def call(self, x: Tensor) -> Tensor:
        return activate(self.activation, x)


class ReLU(Layer):
    """max(0, x).

    >>> ReLU()([[-1, 2]]).tolist()
    [[0.0, 2.0]]
    """

    takes_integers = False

    def call(self, x: Tensor) -> Tensor:
        return activate(activations.relu, x)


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
        self, negative_slope: float = 0.3, alpha: float | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.negative_slope = number("negative_slope", negative_slope if alpha is None else alpha)

    def call(self, x: Tensor) -> Tensor:
        return marked(activations.leaky_relu(x, self.negative_slope), "leaky_relu")


def activate(activation: Any, z: Tensor) -> Tensor:
    out = activation(z)
    return marked(out, activation.__name__) if activation in activations.ALL else out


def marked(out: Any, made_by: str | None = "linear") -> Tensor:
    """Note what made `out`, so that a loss can tell that it holds no probabilities."""
    out.activation = out.activation or made_by
    return out


def same_range(out: Any, x: Tensor) -> Tensor:
    """Label a result, such as a mean of x, that has the range of x but none of its logits."""
    return marked(out, None if x.activation in ("sigmoid", "softmax") else x.activation)
