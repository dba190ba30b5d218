"""Protect the graph from the code in a user's `Op`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.autograd.protocols import ActsLikeArray, is_tracked
from tinygrad_nn.dispatch import value_of


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a user's forward function or rule safe for the graph, whose arrays are shared.

    It gets copies, so a habit such as `g[x < 0] = 0` spoils no other node's value or gradient.
    """

    def own(x: Any) -> Any:
        return x.copy() if isinstance(x, np.ndarray) else x

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        result = function(*map(own, args), **options)
        if result is None:
            raise TypeError("An Op's function or rule returned None. Is its `return` missing?")
        if not hasattr(result, "dtype"):
            result = np.array(result)[()]
        if any(isinstance(x, ActsLikeArray) for x in args):  # a rule, in a higher derivative
            return result
        if is_tracked(result):
            raise TypeError(
                "An Op used a tracked Tensor that is not one of its inputs, so that Tensor would "
                "get no gradient. Pass it as an input, with a rule of its own."
            )
        return own(value_of(result))

    return call
