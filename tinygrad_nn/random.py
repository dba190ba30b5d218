"""The one source of randomness: initial weights, shuffling and dropout all come from here."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

_shared = np.random.default_rng()
_override: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


def set_seed(seed: int) -> None:
    """Make everything random from here on repeat exactly.

    >>> set_seed(1); first = generator().random()
    >>> set_seed(1); generator().random() == first
    True
    """
    global _shared
    if _override.get() is None:
        _shared = np.random.default_rng(seed)
    else:
        _override.set(np.random.default_rng(seed))


def generator() -> np.random.Generator:
    """The NumPy generator in force. It is a new object after each `set_seed`."""
    return _override.get() or _shared


@contextmanager
def using(seed: int | np.random.Generator) -> Iterator[None]:
    """Draw from `seed` inside a `with` block, in this thread only, and disturb nothing outside."""
    token = _override.set(np.random.default_rng(seed))
    try:
        yield
    finally:
        _override.reset(token)
