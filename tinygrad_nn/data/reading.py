"""Read data as users hold it (lists, arrays, data frames) into an array of finite numbers."""

from typing import Any

import numpy as np

from tinygrad_nn.data.checks import refuse
from tinygrad_nn.dispatch import value_of

NOT_REAL_NUMBERS = (np.complexfloating, np.datetime64, np.timedelta64, str, bytes)


def column_names(data: Any) -> list[str] | None:
    return [str(name) for name in data.columns] if hasattr(data, "columns") else None


def check_paired(*parts: Any) -> None:
    """Rows are paired by position, so refuse pandas objects with one index in different orders."""
    indexes = [part.index for part in parts if hasattr(part, "iloc")]
    for index in indexes[1:]:
        first = indexes[0]
        if not index.equals(first) and len(index) == len(first) and index.isin(first).all():
            raise ValueError(
                "X and y have the same index in different orders, so their rows would be "
                "mismatched. Line them up with y.loc[X.index], or pass y.to_numpy()."
            )


def read(data: Any, name: str, dtype: np.dtype, columns: list[str] | None = None) -> np.ndarray:
    """`data` as an array. An array of numbers is not copied; other fractions become `dtype`.

    A data frame's columns are put in the order of `columns`.
    """
    if columns and hasattr(data, "iloc") and _is_row_of_frame(data, columns):
        data = data.to_frame().T
    with np.errstate(over="ignore"):
        if hasattr(data, "columns"):
            array = _read_frame(data, name, dtype, columns)
        else:
            array = _as_numbers(value_of(data), name, dtype)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has no rows of numbers: its shape is {array.shape}.")
    largest = np.finfo(dtype).max
    if array.dtype.kind == "f" and not -largest <= array.min() <= array.max() <= largest:
        rule = f"every value must be finite in {dtype}. Drop or fill missing values first."
        refuse(~(abs(array) <= largest), array, name, rule)
    return array


def _is_row_of_frame(series: Any, columns: list[str]) -> bool:
    """A series is a row if it has the columns' names, and these are not just row numbers."""
    if series.ndim != 1 or (series.index.dtype.kind in "iu" and len(series) != len(columns)):
        return False
    return set(columns) <= set(map(str, series.index))


def _read_frame(frame: Any, name: str, dtype: np.dtype, columns: list[str] | None) -> np.ndarray:
    labels = {str(label): label for label in frame.columns}
    if len(labels) < len(frame.columns):
        raise ValueError(f"{name} has two columns of the same name: {list(frame.columns)}.")
    if missing := [column for column in columns or [] if column not in labels]:
        raise ValueError(f"{name} lacks the columns {missing}, which the model was given before.")
    array = np.empty((len(frame), len(columns or labels)), dtype)
    for position, column in enumerate(columns or labels):
        array[:, position] = read(frame[labels[column]], f"Column {column!r} of {name}", dtype)
    return array


def _as_numbers(data: Any, name: str, dtype: np.dtype) -> np.ndarray:
    if data is None or isinstance(data, dict) or hasattr(data, "toarray"):
        raise TypeError(f"{name} must be a dense array, a list or a data frame, not {type(data)}.")
    try:
        array = np.asarray(data)
        if array.dtype == object and array.size and np.ndim(array.flat[0]):
            array = np.array(array.tolist())  # a column in which each entry is an example
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length. {error}") from None
    if np.any(getattr(data, "_mask", False)):
        raise ValueError(f"{name} has masked entries. Drop or fill them first.")
    if array.dtype.kind in "biuf":
        return array
    for position, entry in np.ndenumerate(array):
        if isinstance(entry, NOT_REAL_NUMBERS) or not hasattr(entry, "__float__"):
            raise TypeError(
                f"{name} holds {str(entry)!r} in row {position[0] if position else 0}, which is "
                "not a number. Fill missing values, turn text columns into numbers with "
                "pandas.get_dummies, and text labels with np.unique(y, return_inverse=True)."
            )
    return array.astype(dtype)
