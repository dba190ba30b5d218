"""Activation functions, by Keras's names. Each takes numbers, arrays or Tensors; gives a Tensor."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops import neural
from tinygrad_nn.nn.component import choose

Function = Callable[..., Any]


def as_tensor(x: Any) -> Tensor:
    return (
        x if isinstance(x, Tensor) or hasattr(x, "defer_call") else Tensor(x, requires_grad=False)
    )


def linear(x: ArrayLike) -> Tensor:
    """g(z) = z: no activation.

    >>> linear([-1.0, 2.0]).numpy()
    array([-1.,  2.])
    """
    return as_tensor(x)


def tanh(x: ArrayLike) -> Tensor:
    """g(z) = (eᶻ − e⁻ᶻ) / (eᶻ + e⁻ᶻ).

    >>> tanh([0.0, 1000.0]).numpy()
    array([0., 1.])
    """
    return np.tanh(as_tensor(x))  # type: ignore[return-value]


def _on_tensors(function: Function) -> Function:
    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def activation(x: ArrayLike, *args: Any, **options: Any) -> Tensor:
        return function(as_tensor(x), *args, **options)

    activation.__doc__ = f"`tn.{function.__name__}`, always giving a Tensor."
    return activation


relu, leaky_relu, elu = map(_on_tensors, (neural.relu, neural.leaky_relu, neural.elu))
sigmoid, softplus = map(_on_tensors, (neural.sigmoid, neural.softplus))
silu, gelu = map(_on_tensors, (neural.silu, neural.gelu))
softmax, log_softmax = map(_on_tensors, (neural.softmax, neural.log_softmax))

ALL = (linear, relu, leaky_relu, elu, sigmoid, tanh, softplus, silu, gelu, softmax, log_softmax)
BY_NAME: dict[str, Function] = {function.__name__: function for function in ALL}


def get(activation: Any) -> Function:
    """The function for a name, a function, or None (linear)."""
    name = getattr(activation, "__name__", "")
    if activation is None or activation is np.tanh or activation is getattr(neural, name, None):
        activation = name or "linear"
    activation = choose("activation", activation, BY_NAME | {"swish": silu})
    if not callable(activation):
        raise TypeError(
            f"An activation is a name or a function, not {activation!r}. A layer takes only its "
            "own size, as in Dense(4, activation='relu'): its input size comes from the data."
        )
    return activation
