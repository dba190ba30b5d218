"""The course's layer, a = g(x·W + b)."""

from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn import activations, initializers, regularizers
from tinygrad_nn.nn.component import Choice, whole_number
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.inputs import shape_of


class Affine(Layer):
    """A layer with a kernel, a bias and an activation."""

    takes_integers = False

    def __init__(
        self,
        activation: Choice | None = None,
        use_bias: bool = True,
        kernel_initializer: Choice = "glorot_uniform",
        bias_initializer: Choice = "zeros",
        kernel_regularizer: Choice | None = None,
        bias_regularizer: Choice | None = None,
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

    def __init__(self, units: int, activation: Choice | None = None, **options: Any) -> None:
        super().__init__(activation, **options)
        self.units = whole_number("units", units)

    def _shape_to_build_for(self, x: Tensor) -> Shape:
        return shape_of(x[None] if x.ndim == 1 else x)  # a vector is one example, as in lectures

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), self.kernel_initializer)
        self.bias = self.add_bias(self.units)

    def call(self, x: Tensor) -> Tensor:
        self.check_input(x)
        if self.bias is None:
            return self.activation(x @ self.kernel)
        return self.activation(x @ self.kernel + self.bias)
