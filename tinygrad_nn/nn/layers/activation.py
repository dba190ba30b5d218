"""Activations, and other functions with no weights, as layers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.modes import setting
from tinygrad_nn.autograd.recipes import keeps_all
from tinygrad_nn.nn import activations
from tinygrad_nn.nn.component import Choice, number, takes
from tinygrad_nn.nn.layers.base import Layer
from tinygrad_nn.support.nested import Nest, leaves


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


class Lambda(Layer):
    """function(x, **arguments), for a function with no weights. It may take `training` too.

    >>> Lambda(lambda x: x**2)([[3.0]]).item()
    9.0
    """

    def __init__(
        self,
        function: Callable[..., Nest],
        *,
        arguments: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not callable(function):
            raise TypeError(f"Lambda takes a function, such as lambda x: x / 2, not {function!r}.")
        self.function, self.arguments = function, dict(arguments or {})

    def call(self, x: Nest, *, training: bool = False) -> Nest:
        is_told = inspect.isfunction(self.function) and takes(self.function, "training")
        arguments = self.arguments | ({"training": training} if is_told else {})
        if self.output_shape is not None and not keeps_all.get():
            return self.function(x, **arguments)
        with setting(keeps_all, True):  # a first or trial call: see what the function uses
            out = self.function(x, **arguments)
        for used in tensors_behind(out, leaves(x)) - set(self.weights):
            if used.trainable and not (used.op or used.recipe):
                raise not_held(self.name, used)
        return out


def not_held(user: str, weight: Tensor) -> ValueError:
    return ValueError(
        f"{user} uses {weight.name or 'a Tensor'} of shape {weight.shape}, but does not hold it, "
        "so cannot train and save it. Keep the weight or its layer in an attribute of an nn.Layer "
        "of your own, from __init__ or build. For a constant, use an array or trainable=False."
    )


def tensors_behind(outputs: Nest, inputs: Sequence[Any] = ()) -> set[Tensor]:
    """All that went into `outputs` under `keeps_all`, back to the `inputs` but without them."""
    given = {x for x in inputs if isinstance(x, Tensor)}
    found, unvisited = set(given), leaves(outputs)
    while unvisited:
        if isinstance(x := unvisited.pop(), Tensor) and x not in found:
            found.add(x)
            unvisited += (x.recipe or x).inputs
    return found - given
