"""The places that a step can read, and what they held: to notice a change, and to undo one."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import call, is_
from typing import NamedTuple

import numpy as np

from tinygrad_nn.dispatch import Shape

MISSING = object()
Container = list | dict | set | deque
Content = tuple[Shape, np.dtype, bytes]  # of an array


class NotReplayable(Exception):
    """Why a step must run eagerly."""


class Site(NamedTuple):
    """Where something is used, and what it is called there."""

    line: str = "The step"
    name: str = "a value"

    def refusal(self, reason: str) -> NotReplayable:
        return NotReplayable(f"{self.line} {reason}")


class Watch:
    """Each method that adds a place returns what is there now."""

    def __init__(self) -> None:
        # Single variables, by their owner's id and their name; how to read them; what they held.
        self._sites: dict[tuple[int, str], Site] = {}
        self._readers: list[Callable[[], object]] = []
        self._values: list[object] = []
        # Whole containers and namespaces, each with a copy.
        self._containers: list[tuple[Container, Container, Site]] = []
        self._namespaces: list[tuple[object, dict[str, object], Site, bool]] = []
        self._arrays: list[tuple[np.ndarray, Content, Site]] = []
        # Those two again as flat lists, so that `holds` takes microseconds.
        self._views: list[Collection[object]] = []
        self._sizes: list[int] = []
        self._items: list[object] = []

    def entry(self, space: Mapping[str, object], name: str, site: Site) -> object:
        return self._variable(space, name, partial(space.get, name, MISSING), site)

    def attribute(self, owner: object, name: str, site: Site) -> object:
        with suppress(ValueError):  # a variable that has no value yet
            return self._variable(owner, name, partial(getattr, owner, name), site)
        raise site.refusal(f"reads {site.name}, which has no value yet.")

    def items(self, container: Collection[object], site: Site) -> list[object]:
        views = _views_of(container)
        if isinstance(container, Container):  # the others cannot change
            self._containers.append((container, container.copy(), site))
            self._flatten(views)
        return list(chain(*views))

    def namespace(self, owner: object, site: Site, with_values: bool) -> None:
        """Without the values, it watches only which attributes there are."""
        space = vars(owner)
        for name in ["__bases__"] if isinstance(owner, type) else ["__class__", "__dict__"]:
            self.attribute(owner, name, site)
        self._namespaces.append((owner, dict(space), site, with_values))
        self._flatten([space, space.values()] if with_values else [space])

    def array(self, array: np.ndarray, site: Site) -> Content:
        self._arrays.append((array, content := (array.shape, array.dtype, array.tobytes()), site))
        return content

    def _variable(self, owner: object, name: str, read: Callable[[], object], site: Site) -> object:
        value = read()
        if (id(owner), name) not in self._sites:
            self._sites[id(owner), name] = site
            self._readers.append(read)
            self._values.append(value)
        return value

    def _flatten(self, views: list[Collection[object]]) -> None:
        self._views += views
        self._sizes += map(len, views)
        self._items += chain(*views)

    def holds(self) -> bool:
        """Whether every place still holds the very same object, and every array the same bytes."""
        try:
            return (
                list(map(len, self._views)) == self._sizes
                and all(map(is_, chain(*self._views), self._items))
                and all(map(is_, map(call, self._readers), self._values))
                and all((x.shape, x.dtype, x.tobytes()) == old for x, old, _ in self._arrays)
            )
        except ValueError:  # a variable was deleted
            return False

    def changes(self) -> Iterator[tuple[Site, Callable[[], None]]]:
        """Each place that has changed, with a function that puts back what a step can change."""
        for owner, old, site, with_values in self._namespaces:
            now = vars(owner)
            for name in {**old, **now}:
                is_watched = with_values or name not in old or (id(now), name) in self._sites
                if is_watched and now.get(name, MISSING) is not old.get(name, MISSING):
                    undo = partial(_set_attribute, owner, name, old.get(name, MISSING))
                    yield self._sites.get((id(now), name), Site(site.line, name)), undo
        for site, read, seen in zip(self._sites.values(), self._readers, self._values, strict=True):
            with suppress(ValueError):
                if read() is not seen:
                    yield site, lambda: None
        for container, copy, site in self._containers:
            if not _has_same_items(container, copy):
                yield site, partial(_refill, container, copy)
        for array, (_, _, content), site in self._arrays:
            if array.tobytes() != content:
                yield site, partial(_rewrite, array, content)


def _views_of(x: Collection[object]) -> list[Collection[object]]:
    return [x, x.values()] if isinstance(x, dict) else [x]


def _has_same_items(a: Container, b: Container) -> bool:
    ids = [list(map(id, chain(*_views_of(x)))) for x in (a, b)]
    return set(ids[0]) == set(ids[1]) if isinstance(a, set) else ids[0] == ids[1]


def _refill(container: Container, items: Container) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)


def _rewrite(array: np.ndarray, content: bytes) -> None:
    if array.flags.writeable:  # or else it is a view of the array that was written to
        array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)


def _set_attribute(owner: object, name: str, value: object) -> None:
    """An object's own `__setattr__` must not run."""
    if isinstance(owner, type):
        delattr(owner, name) if value is MISSING else setattr(owner, name, value)
    elif value is MISSING:
        del vars(owner)[name]
    else:
        vars(owner)[name] = value
