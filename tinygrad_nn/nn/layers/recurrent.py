"""Layers that read a sequence of shape (batch, time, features), carrying a state along."""

import operator
from typing import Any, Self

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn import activations, initializers, regularizers
from tinygrad_nn.nn.component import Choice, whole_number
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.nn.layers.dense import Affine
from tinygrad_nn.nn.layers.inputs import as_input
from tinygrad_nn.support.nested import leaves


class Recurrent(Affine):
    """At each time, `step` makes the next state out of x[t] @ kernel + bias and the last state.

    It returns the last h, or with `return_sequences` every h. `return_state` adds the last state.
    """

    gates = 1
    states = 1

    def __init__(
        self,
        units: int,
        activation: Choice = "tanh",
        *,
        recurrent_initializer: Choice = "orthogonal",
        recurrent_regularizer: Choice | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(activation, **options)
        self.units = whole_number("units", units)
        self.recurrent_initializer = initializers.get(recurrent_initializer)
        self.recurrent_kernel_regularizer = regularizers.get(recurrent_regularizer)
        self.return_sequences, self.return_state = return_sequences, return_state
        self.go_backwards = go_backwards

    @property
    def recurrent_regularizer(self) -> Any:
        return self.recurrent_kernel_regularizer

    def build(self, input_shape: Shape) -> None:
        width = self.gates * self.units
        self.kernel = self.add_weight((input_shape[-1], width), self.kernel_initializer)
        self.recurrent_kernel = self.add_weight((self.units, width), self.recurrent_initializer)
        self.bias = self.add_bias(width)

    def call(self, x: Tensor, initial_state: Any = None) -> Any:
        if x.ndim == 2:
            raise ValueError(
                f"{self.name} expects (batch, time, features), but got {x.shape}. If a recurrent "
                "layer comes before it, give that one return_sequences=True."
            )
        self.check_input(x, ndim=3)
        if initial_state is None:
            initial_state = [np.zeros((len(x), self.units))] * self.states
        given = initial_state if isinstance(initial_state, list | tuple) else [initial_state]
        state, outputs = [as_input(part, self.dtype, False) for part in given], []
        wanted, shapes = [(len(x), self.units)] * self.states, [part.shape for part in state]
        if shapes != wanted:
            raise ValueError(f"{self.name} needs an initial_state of {wanted}, not {shapes}.")
        x = x[:, ::-1] if self.go_backwards else x
        for z in self.from_inputs(x.transpose(1, 0, 2)):
            state = self.step(z, *state)
            outputs.append(state[0])
        out = np.stack(outputs).transpose(1, 0, 2) if self.return_sequences else outputs[-1]
        return [out, *state] if self.return_state else out

    def from_inputs(self, x: Tensor) -> Tensor:
        """The part of the work that can be done for all times at once."""
        return x @ self.kernel if self.bias is None else x @ self.kernel + self.bias

    def step(self, z: Tensor, *state: Tensor) -> list[Tensor]:
        """The next state, starting with h."""
        raise NotImplementedError

    def remade(self, **changes: Any) -> Self:
        """A new layer with these settings, and weights of its own."""
        return type(self)(**self.get_config() | changes)


class SimpleRNN(Recurrent):
    """h = tanh(x[t] @ kernel + h @ recurrent_kernel + bias).

    >>> SimpleRNN(4, return_sequences=True)(np.zeros((2, 7, 3))).shape
    (2, 7, 4)
    """

    def step(self, z: Tensor, *state: Tensor) -> list[Tensor]:
        return [self.activation(z + state[0] @ self.recurrent_kernel)]


class LSTM(Recurrent):
    """c = forget · c + write · tanh(candidate), then h = show · tanh(c), with three sigmoid gates.

    The kernels hold four blocks side by side: write, forget, candidate and show.

    >>> LSTM(4)(np.zeros((2, 7, 3))).shape
    (2, 4)
    """

    gates = 4
    states = 2

    def __init__(
        self,
        units: int,
        activation: Choice = "tanh",
        recurrent_activation: Choice = "sigmoid",
        *,
        unit_forget_bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(units, activation, **options)
        self.recurrent_activation = activations.get(recurrent_activation)
        self.unit_forget_bias = unit_forget_bias

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if self.bias is not None and self.unit_forget_bias:  # start out remembering
            self.bias.data[self.units : 2 * self.units] = 1

    def step(self, z: Tensor, *state: Tensor) -> list[Tensor]:
        (h, c), gate, n = state, self.recurrent_activation, self.units
        z = z + h @ self.recurrent_kernel
        write, forget, candidate, show = (z[:, i * n : (i + 1) * n] for i in range(4))
        c = gate(forget) * c + gate(write) * self.activation(candidate)
        return [gate(show) * self.activation(c), c]


class GRU(Recurrent):
    """h = keep · h + (1 − keep) · tanh(from x + reset · from h), with two sigmoid gates.

    The kernels hold three blocks side by side: keep, reset and candidate. The bias has two rows,
    one for what comes from x and one for what comes from h.

    >>> GRU(4)(np.zeros((2, 7, 3))).shape
    (2, 4)
    """

    gates = 3

    def __init__(
        self,
        units: int,
        activation: Choice = "tanh",
        recurrent_activation: Choice = "sigmoid",
        **options: Any,
    ) -> None:
        super().__init__(units, activation, **options)
        self.recurrent_activation = activations.get(recurrent_activation)

    def add_bias(self, units: int) -> Tensor | None:
        return self.add_weight((2, units), self.bias_initializer) if self.use_bias else None

    def from_inputs(self, x: Tensor) -> Tensor:
        return x @ self.kernel if self.bias is None else x @ self.kernel + self.bias[0]

    def step(self, z: Tensor, *state: Tensor) -> list[Tensor]:
        (h,), n = state, self.units
        from_h = h @ self.recurrent_kernel
        from_h = from_h if self.bias is None else from_h + self.bias[1]
        gates = self.recurrent_activation(z[:, : 2 * n] + from_h[:, : 2 * n])
        keep, reset = gates[:, :n], gates[:, n:]
        candidate = self.activation(z[:, 2 * n :] + reset * from_h[:, 2 * n :])
        return [candidate + keep * (h - candidate)]


MERGE_MODES = {
    "concat": lambda a, b: np.concatenate([a, b], axis=-1),
    "sum": operator.add,
    "mul": operator.mul,
    "ave": lambda a, b: (a + b) / 2,
}


class Bidirectional(Layer):
    """Two copies of a recurrent layer read a sequence from either end. Their outputs are merged.

    >>> Bidirectional(LSTM(4, return_sequences=True))(np.zeros((2, 7, 3))).shape
    (2, 7, 8)
    """

    takes_integers = False
    forward_layer = property(lambda self: self.layer)

    def __init__(
        self,
        layer: Recurrent,
        merge_mode: str = "concat",
        *,
        backward_layer: Recurrent | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(layer, Recurrent) or merge_mode not in MERGE_MODES:
            raise ValueError(
                f"Bidirectional takes a layer like LSTM(8) and one of {list(MERGE_MODES)}, not "
                f"{layer!r} and {merge_mode!r}."
            )
        super().__init__(dtype=options.pop("dtype", layer.dtype), **options)
        if backward_layer is None:
            backward_layer = layer.remade(name=f"backward_{layer.name}", go_backwards=True)
            layer = layer.remade(name=f"forward_{layer.name}")
        if layer.go_backwards or not backward_layer.go_backwards:
            raise ValueError(f"In {self.name}, the backward_layer alone must have go_backwards.")
        if len({(x.return_sequences, x.return_state) for x in (layer, backward_layer)}) > 1:
            raise ValueError(f"In {self.name}, both layers must return the same kind of output.")
        self.layer, self.backward_layer, self.merge_mode = layer, backward_layer, merge_mode

    def build(self, input_shape: Shape) -> None:
        self.layer.build(input_shape)
        self.backward_layer.build(input_shape)

    def call(self, x: Tensor, initial_state: Any = None) -> Any:
        """States, given or returned, are the forward layer's and then the backward layer's."""
        n = self.layer.states
        first, second = (initial_state[:n], initial_state[n:]) if initial_state else (None, None)
        ahead, *states = leaves(self.layer(x, first))
        back, *more_states = leaves(self.backward_layer(x, second))
        back = back[:, ::-1] if self.layer.return_sequences else back
        out = MERGE_MODES[self.merge_mode](ahead, back)
        return [out, *states, *more_states] if states else out
