"""Turn data as people hold it (arrays, lists, dicts, frames) into checked columns."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

NUMBERS = (Real, np.bool_, Decimal)


def read_column(data: Any, name: str) -> np.ndarray:
    """One value per row, none missing: an array of numbers, or an object array of strings."""
    column = np.atleast_1d(_as_array(data))
    if column.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have one value per row, but has shape {column.shape}.")
    column = column.ravel()
    if column.dtype.kind not in "biuf":
        if column.dtype.kind not in "OUT":
            raise ValueError(f"{name} holds {column.dtype}. Convert it to real numbers or text.")
        column = column.astype(object)
        types = set(map(type, column))
        if not all(issubclass(kind, NUMBERS) for kind in types):
            if not all(issubclass(kind, str) for kind in types):
                raise ValueError(_odd_value(column, name))
            return column
        column = np.array(column.tolist())  # whole numbers stay whole
        if column.dtype == object:  # decimals, or integers too large for 64 bits
            column = column.astype(np.float64)
    if not np.isfinite(column).all():
        row = np.argmin(np.isfinite(column))
        raise ValueError(_missing(name, column[row], int(row)))
    return column


def split_columns(X: Any, width: int | None = None) -> tuple[list[str] | None, list[Any]]:
    """The column names of X, if it has any, and its columns.

    A 1-D X is one column, unless the tree is known to have a `width` of more: then it is one row.
    """
    is_row = width is not None and width > 1
    if is_row and getattr(X, "ndim", None) == 1 and hasattr(X, "to_dict"):
        is_named = all(isinstance(key, str) for key in X.index)  # such as `frame.iloc[0]`
        X = X.to_dict() if is_named else X
    if isinstance(X, Mapping) or hasattr(X, "columns"):
        keys = list(X if isinstance(X, Mapping) else X.columns)
        names = [str(key) for key in keys]
        if len(set(names)) < len(names):
            raise ValueError(f"X must name each column once, but has {names}.")
        return names, [X[key] for key in keys]
    table = _as_array(X)
    if table.ndim == 1:
        table = table[None, :] if is_row else table[:, None]
    if table.ndim != 2:
        raise ValueError(f"X must be a dense (rows, features) table, but has shape {table.shape}.")
    if table.dtype.kind == "U" and width is None:
        return None, [_restore_numbers(column) for column in table.T]
    return None, list(table.T)


def _as_array(data: Any) -> np.ndarray:
    # Left to itself, NumPy turns a list's numbers into text if the list holds any text.
    return np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)


def _restore_numbers(column: np.ndarray) -> np.ndarray:
    """Undo what `np.array([["pointy", 7.2]])` does to its numbers, and to NaN."""
    with suppress(ValueError):
        return column.astype(np.float64)
    return np.where(column == "nan", np.nan, column.astype(object))


def _odd_value(column: np.ndarray, name: str) -> str:
    """Say why a column is neither all numbers nor all text."""
    for row, value in enumerate(column):
        if isinstance(value, str):
            text = f"{value!r} in row {row}"
        elif str(value) in ("None", "nan", "<NA>", "NaT"):
            return _missing(name, value, row)
        elif not isinstance(value, NUMBERS):
            return f"{name} has {value!r} in row {row}, where one number or string was expected."
    return f"{name} mixes numbers with text, such as {text}. Make it all one or the other."


def _missing(name: str, value: object, row: int) -> str:
    return f"{name} has a missing or infinite value ({value}) in row {row}. Fill it in or drop it."
