"""Automatic layer names, as in Keras: dense, dense_1, dense_2 and so on."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_names_used: Counter[str] = Counter()


def next_name(stem: str) -> str:
    number = _names_used[stem]
    _names_used[stem] += 1
    return f"{stem}_{number}" if number else stem


def reserve_name(name: str) -> None:
    """Keep new layers from being given the name of one that was made elsewhere."""
    stem, _, count = name.rpartition("_")
    stem, number = (stem, int(count)) if count.isdecimal() else (name, 0)
    _names_used[stem] = max(_names_used[stem], number + 1)


@contextmanager
def on_trial() -> Iterator[None]:
    """Layers that are made in this block and thrown away use up no names."""
    global _names_used
    before = _names_used.copy()
    try:
        yield
    finally:
        _names_used = before
