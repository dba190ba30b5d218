"""A stand-in for an array that remembers the NumPy call that made it.

A Tensor's graph has no record of a comparison such as `x > 0`, since no gradient flows through it.
A Tensor that holds a `Symbol` has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.support.nested import leaves, map_leaves


class Symbol(DuckArray):
    """Real numbers with a `name`, or with the `call` (function, arguments, options) behind them."""

    def __init__(self, array: Any, name: str = "", call: Any = None) -> None:
        self.array, self.name, self.call = array, name, call
        self.shape, self.dtype = array.shape, array.dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _record(ufunc, inputs, options) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _record(function, args, options)

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("A plain array would forget its formula.")

    def __bool__(self) -> bool:
        return bool(self.array)  # a rule's `if` takes the branch that it really took


def _record(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    ducks = [x for x in leaves([args, options]) if isinstance(x, DuckArray)]
    if options.get("out") is not None or not all(isinstance(x, Symbol) for x in ducks):
        return NotImplemented
    values, settings = map_leaves(
        lambda x: x.array if isinstance(x, Symbol) else x, [args, options]
    )
    result = function(*values, **settings)
    if isinstance(result, np.ndarray | np.generic):
        return Symbol(result, call=(function, args, options))
    return result
