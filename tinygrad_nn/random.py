"""The one source of randomness: initial weights, shuffling and dropout all come from here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from tinygrad_nn import dispatch

_shared, _is_seeded = np.random.default_rng(), False
# While a step is recorded, this holds a tracer, so that `dispatch` hands it each draw.
_override: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


def set_seed(seed: int) -> None:
    """Make everything random from here on repeat exactly.

    >>> set_seed(1); first = generator().random()
    >>> set_seed(1); generator().random() == first
    True
    """
    global _shared, _is_seeded
    if _override.get() is None:
        _shared, _is_seeded = np.random.default_rng(seed), seed is not None
    else:
        _override.set(np.random.default_rng(seed))


def generator() -> np.random.Generator:
    """The NumPy generator in force. It is a new object after each `set_seed`."""
    return _shared if (chosen := _override.get()) is None else chosen


def normal(shape: int | tuple[int, ...] = ()) -> np.ndarray:
    """Random float32 numbers with mean 0 and deviation 1. A compiled step draws them afresh.

    >>> normal((2, 3)).shape
    (2, 3)
    """
    return dispatch.normal(np.empty(shape, bool), generator())[()]


def uniform(shape: int | tuple[int, ...] = ()) -> np.ndarray:
    """Random float32 numbers in [0, 1). A compiled step draws them afresh.

    >>> bool(0 <= uniform() < 1)
    True
    """
    return dispatch.uniform(np.empty(shape, bool), generator())[()]


@contextmanager
def using(seed: int | np.random.Generator) -> Iterator[None]:
    """Draw from `seed` inside a `with` block, in this thread only, and disturb nothing outside."""
    token = _override.set(np.random.default_rng(seed))
    try:
        yield
    finally:
        _override.reset(token)


def _part_from_parent() -> None:
    """A forked process inherits the generator, so unseeded workers would all draw the same."""
    if not _is_seeded:
        _shared.bit_generator.state = np.random.default_rng().bit_generator.state


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_part_from_parent)
