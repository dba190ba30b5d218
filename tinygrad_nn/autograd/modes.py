"""Settings that hold inside a `with` block, separately in each thread."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

recording = ContextVar("recording", default=True)

# The names of the layers that are running, outermost first. Pictures group nodes by them.
scope: ContextVar[tuple[str, ...] | None] = ContextVar("scope", default=None)


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def no_grad() -> AbstractContextManager[None]:
    """Compute values without recording a graph.

    >>> with tn.no_grad():
    ...     (Tensor(2.0) * 3).requires_grad
    False
    """
    return setting(recording, False)
