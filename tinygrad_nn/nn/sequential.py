"""Models that are a list of layers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.autograd import no_grad
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.nn.layers import Dense, Input, Layer
from tinygrad_nn.nn.layers.base import blank_weights, is_training
from tinygrad_nn.nn.layers.inputs import LayerShape, as_input, shape_of
from tinygrad_nn.nn.model import Model


class Sequential(Model):
    """Each layer feeds the next. With an `Input` first, the weights are made at once.

    >>> model = Sequential([Input(shape=(2,)), Dense(3, "relu"), Dense(1)])
    >>> model.count_params()
    13
    """

    def __init__(self, layers: Iterable[Layer | Input] | None = None, **options: Any) -> None:
        super().__init__(**options)
        if isinstance(layers, Layer | Input):
            raise TypeError("Put the layers in a list: Sequential([layer_1, layer_2]).")
        self._layers: list[Layer] = []
        for layer in layers or []:
            self._append(layer)
        self._build_if_possible()

    def add(self, layer: Layer | Input) -> None:
        self._append(layer)
        self._build_if_possible()

    def call(self, x: Any) -> Any:
        for layer in self._layers:
            x = layer(x)
        return x

    def build(self, input_shape: Any) -> None:
        """Make every layer's weights, by running a blank example through them."""
        if blank_weights.get():  # a saved model notes each layer's shapes itself
            return
        shape = (1, *(n or self._trial_length() for n in input_shape[1:]))
        with no_grad(), setting(is_training, False):
            self.output_shape = shape_of(self.call(as_input(np.zeros(shape), self.dtype, False)))
        if None in input_shape[1:]:  # the lengths met in the trial mean nothing
            for layer in self.walk():
                if isinstance(out := layer.output_shape, LayerShape):
                    layer.output_shape = LayerShape((*[None] * (len(out) - 1), out[-1]))

    def _trial_length(self) -> int:
        """A length for an axis that may have any: room for some pooling, but no more than fits."""
        return min(getattr(layer, "sequence_length", 64) for layer in self.walk())

    @property
    def layers(self) -> list[Layer]:
        return list(self._layers)

    @property
    def first_layer(self) -> Layer:
        if not self._layers:
            raise ValueError(f"{self.name} has no layers. Give it some: Sequential([Dense(1)]).")
        return getattr(self._layers[0], "first_layer", self._layers[0])

    def _append(self, layer: Any) -> None:
        if isinstance(layer, Input) and not self._layers:
            self.declared_input = layer
        elif not isinstance(layer, Layer):
            raise TypeError(f"Expected a layer such as Dense(4), or first an Input, not {layer!r}.")
        elif any(other.name == layer.name and other is not layer for other in self._layers):
            raise ValueError(f"Two layers are named {layer.name!r}. Names must differ.")
        else:
            self._layers.append(layer)
            self.dtype = self._layers[0].dtype

    def _build_if_possible(self) -> None:
        declared = self.declared_input or (self._layers and self._layers[0].declared_input)
        shape = self.input_shape or (declared and declared.shape)
        if shape and self._layers:
            self.built_with = None
            self.build(shape)


class Residual(Sequential):
    """x + layers(x). The gradient has a path around the layers, so deep networks still learn.

    >>> Residual([Dense(4, "relu"), Dense(2)])(np.ones((1, 2))).shape
    (1, 2)
    """

    def call(self, x: Any) -> Any:
        change = super().call(x)
        if change.shape != x.shape:
            raise ValueError(
                f"{self.name} cannot add an output {change.shape} to its input {x.shape}."
            )
        return x + change

    @property
    def first_layer(self) -> Layer:
        return self


def MLP(
    sizes: Sequence[int], activation: Any = "relu", output_activation: Any = None, **dense: Any
) -> Sequential:
    """Dense layers of these sizes, the first being the input's. Other options go to each layer.

    >>> [layer.units for layer in MLP([400, 25, 10]).layers]
    [25, 10]
    """
    if np.ndim(sizes) != 1 or len(sizes) < 2:
        raise TypeError(f"MLP takes one list of sizes, as in MLP([2, 16, 1]), not {sizes!r}.")
    name, (inputs, *hidden, outputs) = dense.pop("name", None), sizes
    layers = [Dense(units, activation, **dense) for units in hidden]
    return Sequential(
        [Input((inputs,)), *layers, Dense(outputs, output_activation, **dense)], name=name
    )
