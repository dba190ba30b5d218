"""The course's layer, a = g(x·W + b), and activations as layers of their own."""

from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn import activations, initializers, regularizers
from tinygrad_nn.nn.component import number, whole_number
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.inputs import shape_of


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

    def _shape_to_build_for(self, x: Any) -> Any:
        return shape_of(x[None] if x.ndim == 1 else x)  # a vector is one example, as in lectures

    def build(self, input_shape: Any) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), self.kernel_initializer)
        self.bias = self.add_bias(self.units)

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x)
        return activate(self.activation, affine(x, self.kernel, self.bias))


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
        return labelled(activations.leaky_relu(x, self.negative_slope), "leaky_relu")


def affine(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """x @ kernel + bias along the last axis of x, as a single matrix product."""
    if x.ndim > 2:
        return affine(x.reshape(-1, x.shape[-1]), kernel, bias).reshape(*x.shape[:-1], -1)
    return x @ kernel if bias is None else x @ kernel + bias


def activate(activation: Any, z: Tensor) -> Tensor:
    out = activation(z)
    return labelled(out, activation.__name__) if activation in activations.ALL else out


def labelled(out: Any, made_by: str | None = "linear") -> Tensor:
    """Note what made `out`, so that a loss can tell that it holds no probabilities."""
    out.activation = out.activation or made_by
    return out


def same_range(out: Any, x: Tensor) -> Tensor:
    """Label a result, such as a mean of x, that has the range of x but none of its logits."""
    return labelled(out, None if x.activation in ("sigmoid", "softmax") else x.activation)
