"""Penalties on large weights, added to the loss."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.nn.activations import as_tensor
from tinygrad_nn.nn.component import Choice, Component, by_name, choose, number


class Regularizer(Component):
    """Called with a weight, gives its penalty."""

    # Kept in a Tensor, the strength is an input of a compiled step: a sweep over it compiles once.
    _strength: Tensor

    def _get(self) -> float:
        return self._strength.item()

    def _set(self, strength: float) -> None:
        self._strength = Tensor(number("A penalty's strength", strength), requires_grad=False)

    def _scaled(self, total: Tensor) -> Tensor:
        return Tensor.holding(self._strength.value.astype(total.dtype)) * total


class L1(Regularizer):
    """l1 · Σ|w|, which drives some weights to zero.

    >>> L1(0.5)([1.0, -2.0]).item()
    1.5
    """

    l1 = property(Regularizer._get, Regularizer._set)

    def __init__(self, l1: float = 0.01) -> None:
        self.l1 = l1

    def __call__(self, w: ArrayLike) -> Tensor:
        return self._scaled(abs(as_tensor(w)).sum())


class L2(Regularizer):
    """l2 · Σw². The lecture's penalty λ/2m · Σw² has l2 = λ/2m.

    >>> L2(0.5)([1.0, -2.0]).item()
    2.5
    """

    l2 = property(Regularizer._get, Regularizer._set)

    def __init__(self, l2: float = 0.01) -> None:
        self.l2 = l2

    def __call__(self, w: ArrayLike) -> Tensor:
        return self._scaled(np.square(as_tensor(w)).sum())


l1, l2 = L1, L2


def get(regularizer: Choice | None) -> Callable[[Tensor], Tensor] | None:
    """The regularizer for "l1", "l2", a class, an instance, a function or None."""
    regularizer = choose("regularizer", regularizer, by_name(L1, L2))
    if regularizer is not None and not callable(regularizer):
        raise TypeError(f"A regularizer is written like L2(0.01), not {regularizer!r}.")
    return regularizer
