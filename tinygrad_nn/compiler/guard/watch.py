"""A flat list of the places that a step can read, so that checking them takes microseconds."""

import gc
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, repeat
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.compiler.guard.trusted import LIBRARY, Spaces

MISSING = object()


class NotReplayable(Exception):
    """Why a step must run eagerly."""


class Site(NamedTuple):
    """Where something is used, and what it is called there."""

    line: str = "The step"
    name: str = "a value"

    def refusal(self, reason: str) -> NotReplayable:
        return NotReplayable(f"{self.line} {reason}")


class Contents:
    """The values in some of the library's namespaces. Only `gc` lists so many quickly enough."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = tuple(spaces.values())
        self._values = gc.get_referents(*self._spaces)

    def holds(self) -> bool:
        try:
            return gc.get_referents(*self._spaces) == self._values
        except ValueError:  # one is now an array
            return False


class Watch:
    """Each method that adds a place returns what is there now."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, str], tuple[dict[str, Any], str, Site]] = {}
        self._attributes: list[tuple[object, str, Site]] = []
        self._views: list[tuple[Collection[Any], Site]] = []
        self._arrays: list[tuple[np.ndarray, bytes, Site]] = []
        self._copies: list[tuple[Any, Any]] = []  # for `undo`

    def entry(self, space: dict[str, Any], name: str, site: Site) -> Any:
        self._entries.setdefault((id(space), name), (space, name, site))
        return space.get(name, MISSING)

    def attribute(self, owner: object, name: str, site: Site) -> Any:
        with suppress(ValueError):  # a variable that has no value yet
            x = getattr(owner, name)
            self._attributes.append((owner, name, site))
            return x
        raise site.refusal(f"reads {site.name}, which has no value yet.")

    def items(self, container: Any, site: Site) -> list[Any]:
        views = [container, container.values()] if isinstance(container, dict) else [container]
        if not isinstance(container, tuple | frozenset):
            self._views += [(view, site) for view in views]
            self._copies.append((container, container.copy()))
        return list(chain(*views))

    def namespace(self, owner: Any, site: Site, with_values: bool) -> None:
        space = vars(owner)
        self._views.append((space.values() if with_values else space, Site(site.line, "")))
        self._copies.append((owner if isinstance(owner, type) else space, dict(space)))

    def array(self, array: np.ndarray, site: Site) -> bytes:
        self._arrays.append((array, array.tobytes(), site))
        return self._arrays[-1][1]

    def start(self) -> None:
        self._spaces, self._keys, _ = _columns(self._entries.values(), 3)
        self._owners, self._names, _ = _columns(self._attributes, 3)
        self._containers, _ = _columns(self._views, 2)
        self._seen, self._library = list(self._now()), Contents(LIBRARY.spaces)
        self._sizes = list(map(len, self._containers))
        self._shapes = [array.shape for array, _, _ in self._arrays]

    def _now(self) -> Iterator[Any]:
        entries = map(dict.get, self._spaces, self._keys, repeat(MISSING))
        return chain(entries, map(getattr, self._owners, self._names), *self._containers)

    def holds(self, with_library: bool = True) -> bool:
        """Whether every place still holds the very same object, and every array the same bytes."""
        try:
            return (
                list(map(len, self._containers)) == self._sizes
                and all(map(is_, self._now(), self._seen))
                and [x.shape for x, old, _ in self._arrays if x.tobytes() == old] == self._shapes
                and (not with_library or self._library.holds())
            )
        except ValueError:  # a variable was deleted
            return False

    def culprit(self) -> Site | None:
        """The first place that has changed, apart from any in the library."""
        sites = [place[-1] for place in (*self._entries.values(), *self._attributes)]
        with suppress(ValueError):
            for site, x, old in zip(sites, self._now(), self._seen, strict=False):
                if x is not old:
                    return site
        seen = iter(self._seen[len(sites) :])
        for (view, site), size in zip(self._views, self._sizes, strict=True):
            old = [next(seen) for _ in range(size)]
            if len(view) != size or not all(map(is_, view, old)):
                rows = zip(getattr(view, "mapping", view), view, [*old, MISSING], strict=False)
                names = (name for name, x, before in rows if x is not before)
                return Site(site.line, site.name or next(names, "an attribute"))
        return next((site for x, old, site in self._arrays if x.tobytes() != old), None)

    def undo(self) -> list[str]:
        """Put back what a recording has changed. Returns the names of the attributes among that."""
        names = []
        for array, old, _ in self._arrays:
            if array.tobytes() != old:
                array[...] = np.frombuffer(old, array.dtype).reshape(array.shape)
        for owner, old in self._copies:
            now: Any = vars(owner) if isinstance(owner, type) else owner
            if not isinstance(old, dict):
                owner.clear()
                (owner.update if isinstance(owner, set) else owner.extend)(old)
                continue
            changed = [k for k in {**now, **old} if now.get(k, MISSING) is not old.get(k, MISSING)]
            names += changed
            for name in changed if isinstance(owner, type) else ():
                setattr(owner, name, old[name]) if name in old else delattr(owner, name)
            if changed and owner is now:
                owner.clear()
                owner.update(old)
        return names


def _columns(rows: Collection[tuple[Any, ...]], count: int) -> list[tuple[Any, ...]]:
    return list(zip(*rows, strict=True)) or [()] * count
