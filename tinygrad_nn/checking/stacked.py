"""Run a function on many nudged copies of an array at once, to pay Python's overhead only once."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.dispatch import DuckArray
from tinygrad_nn.support.nested import leaves, map_leaves


class Stacked(DuckArray):
    """Poses as one array, but holds several along a hidden first axis. It cannot be branched on."""

    def __init__(self, copies: np.ndarray) -> None:
        self.copies, self.shape, self.dtype = copies, copies.shape[1:], copies.dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        return self._call(ufunc if method == "__call__" else getattr(ufunc, method), args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._call(function, args, options)

    def _call(self, function: Any, args: Any, options: Any) -> Any:
        if any(isinstance(x, DuckArray) and type(x) is not Stacked for x in leaves(args)):
            return NotImplemented
        if function in (np.shape, np.ndim, np.size):
            return function(self.copies[0], *args[1:])
        if "out" in options:
            raise TypeError("A stack cannot be written into one array.")
        if function in (np.sum, np.max, np.min) and len(args) == 1:
            axis = range(self.ndim) if options.get("axis") is None else options["axis"]
            axes = tuple(1 + a for a in normalize_axis_tuple(axis, self.ndim))
            return Stacked(function(self.copies, **options | {"axis": axes}))
        if function is np.ravel and len(args) == 1 and not options:
            return Stacked(self.copies.reshape(len(self.copies), self.size))
        is_plain_ufunc = isinstance(function, np.ufunc) and function.signature is None
        is_entrywise = is_plain_ufunc or function is np.where
        if is_entrywise or (function is np.matmul and min(map(np.ndim, args)) > 1):
            ndim = max(map(np.ndim, args))
            return Stacked(function(*(_broadcastable(x, ndim) for x in args), **options))
        return Stacked(
            np.stack([_on_copy(i, function, args, options) for i in range(len(self.copies))])
        )

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("A stack has no single value.")

    __bool__ = __array__ = _refuse


def _broadcastable(x: Any, ndim: int) -> Any:
    """Pad a stack's visible shape to `ndim` axes, so that the hidden axes line up."""
    if type(x) is not Stacked:
        return x
    return np.expand_dims(x.copies, tuple(range(1, 1 + ndim - x.ndim)))


def _on_copy(i: int, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    args, options = map_leaves(lambda x: x.copies[i] if type(x) is Stacked else x, (args, options))
    return function(*args, **options)
