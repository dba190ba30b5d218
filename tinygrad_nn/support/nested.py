"""Nests: values inside lists, tuples and dicts, to any depth."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

Nest = Any  # one value; or a list, tuple or dict of nests
Path = tuple[Any, ...]  # the keys and positions that lead to a value
Kind = type | tuple[type, ...]

CONTAINERS = (list, tuple, dict, deque)


class Whole(tuple[Any, ...]):
    """A tuple that counts as one value, as a shape does."""


def paths(nest: Nest, kind: Kind = object) -> list[tuple[Path, Any]]:
    """Each value of this `kind` in `nest`, in order, with its place.

    >>> paths({"w": [-1, "x"], "b": 3}, int)
    [(('w', 0), -1), (('b',), 3)]
    """
    if not isinstance(nest, CONTAINERS) or isinstance(nest, Whole):
        return [((), nest)] if isinstance(nest, kind) else []
    found: list[tuple[Path, Any]] = []
    _search(nest, kind, (), found)
    return found


def _search(nest: Nest, kind: Kind, place: Path, found: list[tuple[Path, Any]]) -> None:
    for key, item in nest.items() if isinstance(nest, dict) else enumerate(nest):
        if issubclass(cls := type(item), CONTAINERS) and not issubclass(cls, Whole):
            _search(item, kind, (*place, key), found)
        elif issubclass(cls, kind):
            found.append(((*place, key), item))


def map_leaves(function: Callable[..., Any], nest: Nest, *others: Nest) -> Nest:
    """The same nesting, with `function` applied to each value, and to its partners in `others`.

    >>> map_leaves(pow, {"w": [-1, 2], "b": 3}, {"b": 2, "w": [2, 3]})
    {'w': [1, 8], 'b': 9}
    """
    if not isinstance(nest, CONTAINERS) or isinstance(nest, Whole):
        return function(nest, *others)
    keys, items = nest if isinstance(nest, dict) else range(len(nest)), []
    for key in keys:
        partners = [other[key] for other in others] if others else ()
        items.append(map_leaves(function, nest[key], *partners))
    if isinstance(nest, dict):
        return dict(zip(nest, items, strict=True))
    return getattr(nest, "_make", type(nest))(items)  # named tuples are built by _make


def leaves(nest: Nest) -> list[Any]:
    """The values in `nest`, in order."""
    return [leaf for _, leaf in paths(nest)]


def with_leaves(nest: Nest, values: Iterable[Any]) -> Nest:
    """The nesting of `nest`, filled with `values` in order."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), nest)


def in_order_of(model: Nest, nest: Nest) -> list[Any]:
    """The leaves of `nest`, with its dicts read in the key order of `model`'s."""
    found: list[Any] = []
    map_leaves(lambda _, partner: found.append(partner), model, nest)
    return found
