"""Models that are a list of layers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn.component import Choice
from tinygrad_nn.nn.graph import check_names_differ
from tinygrad_nn.nn.layers import Dense, Input, Layer
from tinygrad_nn.nn.layers.base import blank_weights
from tinygrad_nn.nn.layers.inputs import LayerShape, floatx, shape_from, shape_of
from tinygrad_nn.nn.layers.placeholders import Call, only_shapes, placeholders_for, wire
from tinygrad_nn.nn.model import Model
from tinygrad_nn.support.nested import Nest


class Sequential(Model):
    """Each layer feeds the next. With an `Input` first, the weights are made at once.

    >>> model = Sequential([Input(shape=(2,)), Dense(3, "relu"), Dense(1)])
    >>> model.count_params()
    13
    """

    _layers: list[Layer]

    def __init__(self, layers: Iterable[Layer | Input] | None = None, **options: Any) -> None:
        super().__init__(**options)
        if isinstance(layers, Layer | Input):
            raise TypeError("Put the layers in a list: Sequential([layer_1, layer_2]).")
        self._layers = []
        self._extend(layers or [])
        if self.dtype != floatx(options.get("dtype") or self.dtype):
            raise ValueError(f"The layers are {self.dtype}. Give each a dtype, or use set_floatx.")

    def add(self, layer: Layer | Input) -> None:
        """Put one more layer at the end. One that does not fit leaves the model as it was."""
        before = vars(self) | {"_layers": self.layers}
        try:
            self._extend([layer])
        except Exception:
            vars(self).update(before)
            raise

    def call(self, x: Nest) -> Nest:
        for layer in self._layers:
            x = layer(x)
        return x

    def build(self, input_shape: Shape) -> None:
        """Make every layer's weights, by calling the layers on a placeholder."""
        if blank_weights.get():  # a saved model notes each layer's shapes itself
            return
        if len(input_shape) == 1 and isinstance(input_shape[0], int):
            raise ValueError(f"The shape starts with the rows: build((None, {input_shape[0]})).")
        start = getattr(self, "_wiring", [None])[0]
        shape = shape_from(input_shape)
        shape = LayerShape((None, *shape[1:])) if isinstance(shape, tuple) else shape
        x = start = placeholders_for(shape, self.dtype) if start is None else start
        with setting(only_shapes, True):
            for layer in self.chain or ():  # those from before `add` are wired already
                x = layer.output if getattr(layer, "_wiring", [None])[0] is x else layer(x)
            if not self.chain:
                x = wire(self.call, [x], {}, self.walk())
        self._wiring, self.output_shape = (start, x), shape_of(x)

    def rewire(self) -> None:
        if self.built and self.chain and all(layer.output_shape for layer in self.chain):
            x = start = placeholders_for(self.input_shape, self.dtype, self.input_name)
            for layer in self.chain:
                before, x = x, placeholders_for(layer.output_shape, layer.dtype)
                layer.note_wiring(before, Call(layer, ((before,), {}), x).results)
            self._wiring = start, x

    def _shape_to_build_for(self, x: Nest) -> Nest:
        first = self.first_layer
        return shape_of(x) if first is self else first._shape_to_build_for(x)

    @property
    def layers(self) -> list[Layer]:
        return list(self._layers)

    @property
    def first_layer(self) -> Layer:
        if not self._layers:
            raise ValueError(f"{self.name} has no layers. Give it some: Sequential([Dense(1)]).")
        return self._layers[0].first_layer

    @property
    def chain(self) -> list[Layer] | None:
        return self.layers if type(self).call is Sequential.call else None

    def inner_layers(self) -> dict[str, Layer]:
        """The listed layers go by their positions."""
        others = {k: x for k, x in super().inner_layers().items() if x not in self._layers}
        return others | {str(position): x for position, x in enumerate(self._layers)}

    def _extend(self, layers: Iterable[Layer | Input]) -> None:
        for layer in layers:
            if isinstance(layer, Input) and not self._layers:
                self.declared_input, self._wiring = layer.shape, (layer, layer)
                self.input_name = layer.name
            elif isinstance(layer, Layer):
                self._layers.append(layer)
            else:
                raise TypeError(
                    f"Expected a layer like Dense(4), or first an Input, not {layer!r}."
                )
        if not self._layers:
            return
        check_names_differ(set(self._layers))
        self.dtype = self._layers[0].dtype
        self.declared_input = self.declared_input or self._layers[0].declared_input
        if shape := self.input_shape or self.declared_input:
            self.built_with = None
            self.build(shape)


class Residual(Sequential):
    """x + layers(x). The gradient has a path around the layers, so deep networks still learn.

    >>> Residual([Dense(4, "relu"), Dense(2)])(np.ones((1, 2))).shape
    (1, 2)
    """

    def call(self, x: Tensor) -> Tensor:
        change = super().call(x)
        if change.shape != x.shape:
            raise ValueError(f"{self.name} cannot add an output {change.shape} to {x.shape}.")
        return x + change

    @property
    def first_layer(self) -> Layer:
        return self


def MLP(
    sizes: Sequence[int],
    activation: Choice = "relu",
    output_activation: Choice | None = None,
    **dense: Any,
) -> Sequential:
    """Dense layers of these sizes, the first being the input's. Other options go to each layer.

    >>> [layer.units for layer in MLP([400, 25, 10]).layers]
    [25, 10]
    """
    if np.ndim(sizes) != 1 or len(sizes) < 2:
        raise TypeError(f"MLP takes one list of sizes, as in MLP([2, 16, 1]), not {sizes!r}.")
    name, (inputs, *hidden, outputs) = dense.pop("name", None), sizes
    layers = [Dense(units, activation, **dense) for units in hidden]
    layers.append(Dense(outputs, output_activation, **dense))
    return Sequential([Input((inputs,)), *layers], name=name)
