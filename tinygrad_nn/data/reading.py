"""The one reader of data sets as users hold them: arrays, lists, frames, series and dicts.

`read_cells` checks the values, and `named_columns` matches the names. Networks call them through
`read`, which wants numbers. Trees take text as well.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.data.checks import refuse
from tinygrad_nn.data.numbers import NUMBERS, DataError, all_of, as_array
from tinygrad_nn.dispatch import as_data

# An array, a list or a data frame; a dict of columns; or a list of dicts, one for each row.
Data = ArrayLike | Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]]


def read(data: Data, name: str, dtype: np.dtype, columns: list[str] | None = None) -> np.ndarray:
    """`data` as finite numbers. An array of numbers is not copied; named columns become `dtype`.

    Data that names its columns is put in the order of `columns`.
    """
    table = named_columns(data, name, columns) if columns or hasattr(data, "columns") else None
    if not table:
        if data is None or isinstance(data, Mapping):
            raise DataError(f"{name} must be an array, a list or a data frame, not {type(data)}.")
        return _read_numbers(data, name, dtype)
    parts = []
    for label, column in table.items():
        where = f"{name}'s column {label!r}"
        if len(table) > 1 and is_categorical(column) and len(column.dtype.categories) > 2:
            raise DataError(
                f"{where} holds categories. Give each its own column with pandas.get_dummies, "
                "or use .astype(float) if they are quantities."
            )
        parts.append(_read_numbers(as_column(column, where), where, dtype))
    return np.stack(parts, axis=1, dtype=dtype)


def read_cells(data: Data, name: str) -> np.ndarray:
    """An array with nothing missing: all finite numbers, or else all strings, held as objects."""
    array = as_array(as_data(data), name)
    if array.dtype.kind not in "biufO":
        raise DataError(f"{name} holds {array.dtype}, which is not a number or text. Convert it.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        place = np.unravel_index(np.isfinite(array).argmin(), array.shape)
        raise _missing(name, _cell(array, place))
    if array.dtype == object and not all_of(array, str):
        for place, cell in np.ndenumerate(array):
            if not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT"):
                raise _missing(name, _cell(array, place))
            if not isinstance(cell, (str, *NUMBERS)):
                raise DataError(f"{name} has {_cell(array, place)}, which is not a number or text.")
        raise DataError(
            f"{name} mixes numbers with text, such as {odd_text(array)}. Make it one or the other."
        )
    return array


def read_column(data: Data, name: str) -> np.ndarray:
    """One value per row, checked by `read_cells`."""
    return read_cells(as_column(data, name), name)


def as_column(data: Data, name: str) -> np.ndarray:
    column = as_array(as_data(data), name)
    if column.shape[1:] not in ((), (1,)):
        raise DataError(f"{name} must have one value per row, but has shape {column.shape}.")
    return column.reshape(-1)


def odd_text(cells: np.ndarray) -> str:
    """The first string that does not spell a number, or else the first string, with its row."""
    texts = [(place, cell) for place, cell in np.ndenumerate(cells) if isinstance(cell, str)]
    for place, text in texts:
        try:
            float(text)
        except ValueError:
            return _cell(cells, place)
    return _cell(cells, texts[0][0])


def column_names(data: object) -> list[str] | None:
    """A data frame's column names."""
    return [str(name) for name in data.columns] if hasattr(data, "columns") else None


def is_categorical(column: object) -> bool:
    return hasattr(getattr(column, "dtype", None), "categories")


def named_columns(data: Data, name: str, wanted: list[str] | None = None) -> dict[str, Any] | None:
    """The `wanted` columns of `data` in that order, or all of them. None if it names none."""
    pairs = _named_parts(data, wanted or [])
    if pairs is None:
        return None
    table = {str(label): column for label, column in pairs}
    if len(table) < len(pairs):
        raise DataError(f"{name} must name each column once, but has {[n for n, _ in pairs]}.")
    if absent := [label for label in wanted or [] if label not in table]:
        raise DataError(
            f"{name} lacks the columns {absent} that the model knows. It has {list(table)!s:.200}."
        )
    table = {label: table[label] for label in wanted or table}
    if not hasattr(data, "columns"):  # a frame's columns line up already
        check_paired(*table.values())
        lengths = {
            label: len(as_column(part, f"{name}[{label!r}]")) for label, part in table.items()
        }
        if len(set(lengths.values())) > 1:
            raise DataError(f"The columns of {name} must have one length, not {lengths}.")
    return table


def check_paired(*parts: Any) -> None:
    """Rows are paired by position, so refuse pandas objects with one index in different orders."""
    columns = [x for part in parts for x in (part.values() if isinstance(part, dict) else [part])]
    indexes: list[Any] = []
    for index in (column.index for column in columns if hasattr(column, "iloc")):
        if not any(map(index.equals, indexes)):
            indexes.append(index)
    for first, second in combinations(indexes, 2):
        if len(first) == len(second) and second.isin(first).all():
            raise DataError(
                "Two parts of the data, such as X and y, have the same index in different orders, "
                "so their rows would be mismatched. Line them up, as with y.loc[X.index], or pass "
                "y.to_numpy() to pair them by position."
            )


def _named_parts(data: Any, wanted: list[str]) -> list[tuple[object, Any]] | None:
    """The (name, column) pairs of anything that has names. In one row, a column is one value."""
    if isinstance(data, Mapping) or hasattr(data, "iloc") and data.ndim == 2:
        return list(data.items())
    if hasattr(data, "iloc"):
        return _series_parts(data, wanted)
    if hasattr(data, "_fields"):  # a named tuple
        return list(zip(data._fields, data, strict=True))
    if labels := getattr(getattr(data, "dtype", None), "names", None) or column_names(data):
        return [(label, data[label]) for label in labels]
    if isinstance(data, list | tuple) and data and (first := _named_parts(data[0], wanted)):
        rows = [dict(_named_parts(row, wanted) or []) for row in data]
        return [(label, [row.get(label) for row in rows]) for label, _ in first]
    return None


def _series_parts(series: Any, wanted: list[str]) -> list[tuple[object, Any]] | None:
    """A series is a column under its name, or a row whose index names the columns, or nameless."""
    if not wanted:
        return None
    if wanted == [str(series.name)]:
        return [(series.name, series)]
    if len(wanted) == 1 and series.index.dtype.kind != "O":
        return [(series.name, series)] if isinstance(series.name, str) else None
    is_numbered = list(series.index) == list(range(len(series)))
    if is_numbered and set(wanted) - set(map(str, series.index)):
        return None
    return list(series.items())


def _read_numbers(data: Data, name: str, dtype: np.dtype) -> np.ndarray:
    array = read_cells(data, name)
    if array.dtype == object and array.size:
        raise DataError(
            f"{name} holds {odd_text(array)}, which is not a number but text. Mend the cell and "
            "use pandas.to_numeric. For categories use pandas.get_dummies, and for class names "
            "np.unique(y, return_inverse=True)."
        )
    if array.ndim == 0 or array.size == 0:
        raise DataError(f"{name} has no rows of numbers: its shape is {array.shape}.")
    if array.dtype.kind == "f" and array.itemsize > dtype.itemsize:
        largest = np.finfo(dtype).max
        if not -largest <= array.min() <= array.max() <= largest:
            refuse(abs(array) > largest, array, name, f"that is too large for {dtype}.")
    return array


def _cell(array: np.ndarray, place: tuple[int | np.intp, ...]) -> str:
    shown = repr(str(array[place])) if array.dtype == object else array[place]
    column = f", column {place[1]}" if array.ndim == 2 and array.shape[1] > 1 else ""
    return f"{shown!s:.80} in row {place[0] if place else 0}{column}"


def _missing(name: str, cell: str) -> DataError:
    return DataError(f"{name} has a missing (NaN) or infinite value: {cell}. Fill or drop it.")
