"""Settings that hold inside a `with` block, separately in each thread."""

from collections.abc import Iterator
from contextlib import _GeneratorContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

recording = ContextVar("recording", default=True)
differentiating = ContextVar("differentiating", default=False)  # inside `grad` or its relatives

# Labels for the part of the program that is running, outermost first. Pictures box nodes by them.
scope: ContextVar[tuple[str, ...]] = ContextVar("scope", default=())


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give `variable` this value inside a `with` block, or inside a decorated function."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def no_grad() -> "_GeneratorContextManager[None]":
    """Compute values without recording a graph.

    >>> with tn.no_grad():
    ...     (Tensor(2.0) * 3).requires_grad
    False
    """
    return setting(recording, False)
