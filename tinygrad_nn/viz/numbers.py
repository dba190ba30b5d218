"""Numbers for people: small arrays in full, large ones summarised."""

from typing import Any

import numpy as np

Value = np.ndarray | np.generic | float

MAX_ROWS, MAX_COLUMNS = 6, 6  # of an array that is shown in full


def number(x: Any, digits: int = 4) -> str:
    """So many significant digits, or a whole number of up to seven.

    >>> number(2 / 3), number(-0.0), number(12345)
    ('0.6667', '0', '12345')
    """
    if isinstance(x, bool | np.bool_):
        return str(x)
    return str(int(x)) if abs(float(x)) < 1e7 and x == int(x) else f"{x:.{digits}g}"


def is_small(value: Value) -> bool:
    columns = np.atleast_1d(value).shape[-1]
    return columns <= MAX_COLUMNS and np.size(value) <= MAX_ROWS * columns


def size_of(value: Value) -> float:
    """The largest magnitude among the entries."""
    return float(np.max(np.abs(value), initial=0))


def shape_of(value: Value) -> str:
    return str(np.shape(value)) if np.ndim(value) else ""


@np.errstate(all="ignore")
def show(value: Value) -> str:
    """All the entries in aligned columns, or else their range, mean and spread.

    >>> print(show(np.array([[1, -0.5], [10, 2]])))
    [[   1 -0.5]
     [  10    2]]
    >>> print(show(np.arange(101)))
    from 0 to 100
    mean 50, std 29.15
    """
    array = np.asarray(value)
    if array.size and not is_small(array):
        array = array.astype(float)
        low, high, mean, std = map(number, (array.min(), array.max(), array.mean(), array.std()))
        return f"all {low}" if low == high else f"from {low} to {high}\nmean {mean}, std {std}"
    width = max(map(len, map(number, array.flat)), default=0) if array.ndim > 1 else 0
    return _entries(array, " ", width).replace("\n\n", "\n")


def inline(value: Value) -> str | None:
    """The value as it would stand in a formula, or None if it is too large for that."""
    array = np.asarray(value)
    fits = array.size <= (MAX_COLUMNS if array.ndim == 1 else 4)
    return " ".join(_entries(array, ", ", 0).split()) if fits else None


def _entries(array: np.ndarray, separator: str, width: int) -> str:
    return np.array2string(
        array,
        separator=separator,
        formatter={"all": lambda x: number(x).rjust(width)},
        max_line_width=200,
        threshold=array.size,
    )
