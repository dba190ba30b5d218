"""Numbers for people: small arrays in full, large ones summarised."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

Value = np.ndarray | np.generic | float
T = TypeVar("T")

DIGITS = 4  # significant ones
MAX_ROWS, MAX_COLUMNS = 6, 6  # of an array that is shown in full


def number(x: Any, digits: int = DIGITS) -> str:
    """So many significant digits, or up to seven to tell whether the number is whole.

    >>> number(2 / 3), number(-0.0), number(12345), number(1000.4), number(-0.9999877)
    ('0.6667', '0', '12345', '1000.4', '-0.99999')
    """
    if isinstance(x, bool | np.bool_):
        return str(x)
    x = float(x)
    if abs(x) < 1e7 and x.is_integer():
        return str(int(x))
    for more in range(digits, 8) if digits >= DIGITS else ():  # fewer asks for a round number
        if not float(text := f"{x:.{more}g}").is_integer():
            return text
    return f"{x:.{digits}g}"


def is_small(value: Value) -> bool:
    columns = np.atleast_1d(value).shape[-1]
    return not np.size(value) or (columns <= MAX_COLUMNS and np.size(value) <= MAX_ROWS * columns)


def size_of(value: Value) -> float:
    """The largest magnitude among the entries."""
    return float(np.max(np.abs(value), initial=0))


def shape_of(value: Value) -> str:
    return str(np.shape(value)) if np.ndim(value) else ""


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most this many, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items)))
    return [items[round(place)] for place in places.tolist()]


@np.errstate(all="ignore")
def show(value: Value, digits: int = DIGITS) -> str:
    """All the entries in aligned columns, or else their range, mean and spread.

    >>> print(show(np.array([[1, -0.5], [10, 2]])))
    [[   1 -0.5]
     [  10    2]]
    >>> print(show(np.arange(101)))
    from 0 to 100
    mean 50, std 29.15
    """
    array = np.asarray(value)
    if not is_small(array):
        array = array.astype(float)
        low, high, mean, std = map(number, (array.min(), array.max(), array.mean(), array.std()))
        return f"all {low}" if low == high else f"from {low} to {high}\nmean {mean}, std {std}"
    width = max((len(number(x, digits)) for x in array.flat), default=0) if array.ndim > 1 else 0
    return _entries(array, " ", width, digits).replace("\n\n", "\n")


def inline(value: Value, digits: int = DIGITS) -> str | None:
    """The value as it would stand in a formula, or None if it is too large for that."""
    array = np.asarray(value)
    fits = array.size <= (MAX_COLUMNS if array.ndim == 1 else 4)
    return " ".join(_entries(array, ", ", 0, digits).split()) if fits else None


def as_shown(value: Value, digits: int) -> Value:
    """What a reader copies from the page: floats lose the digits that are not shown."""
    if not isinstance(value, Value) or np.asarray(value).dtype.kind != "f":
        return value
    return np.reshape([float(number(x, digits)) for x in np.ravel(value)], np.shape(value))[()]


@np.errstate(all="ignore")
def digits_needed(
    redo: Callable[[int], Value], operands: Sequence[Value], result: Value, shown: int = DIGITS
) -> tuple[int, str]:
    """The fewest digits of the operands from which a reader gets `result`, to `shown` digits.

    `redo(digits)` is the reader's calculation. If no digits are enough, a remark says why.

    >>> digits_needed(lambda digits: as_shown(0.123456, digits) - 0.12, [0.123456], 0.003456)
    (6, '')
    """
    dtype = np.asarray(result).dtype
    if dtype.kind != "f" or not all(map(is_small, [*operands, result])):
        return DIGITS, ""
    slack = 0 if inline(result) else 0.5 * 10.0 ** (1 - shown)  # a matrix's last digits may differ
    tried: dict[int, Value] = {}
    for digits in range(DIGITS, 18):  # 17 tell any two float64s apart, and 9 any two float32s
        with suppress(Exception):  # rounding may have left the domain of a user's op
            again = tried[digits] = as_shown(redo(digits), shown)
            if np.allclose(again, as_shown(result, shown), slack, 0, equal_nan=True):
                return digits, ""
    if dtype == np.float64 or 9 not in tried:
        return DIGITS, ""
    return 9, f"{dtype} rounds at each step. Exact arithmetic gives\n{show(tried[9], shown)}"


def _entries(array: np.ndarray, separator: str, width: int, digits: int) -> str:
    return np.array2string(
        array,
        separator=separator,
        formatter={"all": lambda x: number(x, digits).rjust(width)},
        max_line_width=200,
        threshold=array.size,
    )
