"""Layers that read a sequence of shape (batch, time, features), carrying a state along."""

from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Shape
from tinygrad_nn.nn import activations, initializers, regularizers
from tinygrad_nn.nn.component import Choice, whole_number
from tinygrad_nn.nn.layers.dense import Affine
from tinygrad_nn.nn.layers.inputs import as_input


class Recurrent(Affine):
    """Computes z = x[t] @ kernel + h @ recurrent_kernel + bias at each time, for `step` to use.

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
        **options: Any,
    ) -> None:
        super().__init__(activation, **options)
        self.units = whole_number("units", units)
        self.recurrent_initializer = initializers.get(recurrent_initializer)
        self.recurrent_kernel_regularizer = regularizers.get(recurrent_regularizer)
        self.return_sequences, self.return_state = return_sequences, return_state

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
        inputs = x.transpose(1, 0, 2) @ self.kernel  # for all times at once
        for from_input in inputs + self.bias if self.use_bias else inputs:
            state = self.step(from_input + state[0] @ self.recurrent_kernel, *state)
            outputs.append(state[0])
        out = np.stack(outputs).transpose(1, 0, 2) if self.return_sequences else outputs[-1]
        return [out, *state] if self.return_state else out

    def step(self, z: Tensor, *state: Tensor) -> list[Tensor]:
        """The next state, starting with h."""
        raise NotImplementedError


class SimpleRNN(Recurrent):
    """h = tanh(x[t] @ kernel + h @ recurrent_kernel + bias).

    >>> SimpleRNN(4, return_sequences=True)(np.zeros((2, 7, 3))).shape
    (2, 7, 4)
    """

    def step(self, z: Tensor, *state: Tensor) -> list[Tensor]:
        return [self.activation(z)]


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
        (_, c), gate, n = state, self.recurrent_activation, self.units
        write, forget, candidate, show = (z[:, i * n : (i + 1) * n] for i in range(4))
        c = gate(forget) * c + gate(write) * self.activation(candidate)
        return [gate(show) * self.activation(c), c]
