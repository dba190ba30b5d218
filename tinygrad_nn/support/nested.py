"""Values nested in lists, tuples and dicts."""

from collections.abc import Callable
from typing import Any


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nesting, with `function` applied to each value in it.

    >>> map_leaves(abs, {"w": [-1, 2], "b": -3})
    {'w': [1, 2], 'b': 3}
    """
    if isinstance(nest, dict):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        items = [map_leaves(function, item) for item in nest]
        return getattr(nest, "_make", type(nest))(items)  # named tuples are built by _make
    return function(nest)


def leaves(nest: Any) -> list[Any]:
    """The values in `nest`, in order."""
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def with_leaves(nest: Any, values: Any) -> Any:
    """The nesting of `nest`, filled with `values` in order."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), nest)


def in_order_of(model: Any, nest: Any) -> list[Any]:
    """The leaves of `nest`, with its dicts read in the key order of `model`'s."""
    if isinstance(model, dict | list | tuple):
        keys = model if isinstance(model, dict) else range(len(model))
        return [leaf for key in keys for leaf in in_order_of(model[key], nest[key])]
    return [nest]
