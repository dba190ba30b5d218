"""The three kinds of feature: how each is coded as numbers, and how its tests read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from tinygrad_nn.data.numbers import DataError, as_array
from tinygrad_nn.data.reading import (
    Data,
    is_categorical,
    named_columns,
    odd_text,
    read_cells,
    read_column,
)
from tinygrad_nn.dispatch import value_of

KINDS = ("continuous", "binary", "categorical")
POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])
FEW = 20  # distinct values
# Numbers as spreadsheets write them: 3,738.95, $12, (4), 1e-3, 7%, 3.5 kg.
NUMBER = re.compile(r"\W*\d[\d.,'’\s]*([eE][-+]?\d+)?(\s[^\W\d]{1,3})?\W*")
CODE = re.compile(r"-?\d+(\.0)?")


@dataclass
class Feature:
    """One column of X. A category is coded as its position, so k of them need no k columns."""

    name: str
    kind: str
    categories: list[str] = field(default_factory=list)

    def encode(self, column: np.ndarray) -> np.ndarray:
        """The column as the numbers that the tree's tests compare."""
        where, is_text = f"X's column {self.name!r}", column.dtype == object
        if self.kind != "categorical":
            try:
                return read_cells(column.astype(float), where) if is_text else column
            except ValueError:
                raise DataError(f"{where} held numbers in fit, not {odd_text(column)}.") from None
        keys: Sequence[str | float] = self.categories
        if len(column) and not is_text:
            with suppress(ValueError):  # categories such as 1, 2 and 3 may come as numbers
                keys = [float({"False": 0, "True": 1}.get(key, key)) for key in self.categories]
            if keys is self.categories or len(set(keys)) < len(keys):
                raise DataError(f"{where} held text in fit, but now holds numbers.")
        cells, known = column.tolist(), {_trimmed(key): code for code, key in enumerate(keys)}
        known |= {key: code for code, key in enumerate(keys)}  # an exact match comes first
        codes = {cell: known.get(cell, known.get(_trimmed(cell), -1)) for cell in set(cells)}
        return np.fromiter(map(codes.get, cells), np.int32)  # an unseen one's -1 passes no test

    def test(self, threshold: float) -> str:
        """The words for a split. They give the threshold exactly."""
        if self.kind == "categorical":
            return f"{self.name} = {self.categories[int(threshold)]}"
        if self.kind == "binary":
            return f"{self.name} = 1"
        texts = (f"{threshold:.{digits}g}" for digits in range(6, 18))  # 17 give any float64
        return f"{self.name} <= {next(text for text in texts if float(text) == threshold)}"


@np.errstate(all="ignore")
def threshold_between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The midpoint, rounded so that it prints exactly, with `below <= threshold < above`.

    It keeps six digits, or more if that would move it by a thousandth of half the gap.

    >>> threshold_between(np.array([7.8]), np.array([8.1])).tolist()
    [7.95]
    """
    thresholds = np.array(below, float, order="C")  # it stays so between neighbouring floats
    places = np.flatnonzero(below < above)
    below, above = below.take(places), above.take(places)
    for digits in range(6, 18):
        low, high = below.astype(float) / 2, above.astype(float) / 2  # halves cannot overflow
        middle = low + high
        decimals = digits - 1 - np.floor(np.log10(abs(middle) + (middle == 0))).astype(np.intp)
        up, down = (POWERS_OF_TEN.take(power, mode="clip") for power in (decimals, -decimals))
        short = np.rint(middle * up / down) * down / up  # one of the two is 1
        compared = in_precision_of(below, short)
        fits = (
            (below <= compared) & (compared < above) & (abs(short - middle) <= (high - low) / 1000)
        )
        thresholds.put(places[fits], short[fits])
        if fits.all():
            break
        places, below, above = places[~fits], below[~fits], above[~fits]
    return thresholds


@np.errstate(over="ignore")
def in_precision_of(codes: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """As NumPy reads `x <= 0.15`: for a float32 x, it is true of float32's 0.15."""
    return thresholds.astype(codes.dtype, copy=False) if codes.dtype.kind == "f" else thresholds


def of_kind(features: list[Feature], kind: str) -> np.ndarray:
    return np.array([feature.kind == kind for feature in features])


def learn_features(X: Data) -> tuple[list[Feature], bool, np.ndarray]:
    """The features of X, whether X named them, and its codes as a (rows, features) table."""
    named = named_columns(X, "X")
    table = _unnamed(X, None) if named is None else named
    if isinstance(table, np.ndarray):
        features, codes = [Feature(f"x{i}", "continuous") for i in range(table.shape[1])], table
    else:
        columns = list(map(_read, table, table.values()))
        features = list(map(_learn, table, columns, map(is_categorical, table.values())))
        codes = _encode(features, columns)
    if not features:
        raise DataError("X needs one or more columns.")
    for column in np.flatnonzero(((codes == 0) | (codes == 1)).all(axis=0)):
        if features[column].kind == "continuous":
            features[column].kind = "binary"
    return features, named is not None, np.ascontiguousarray(codes)


def encode_rows(X: Data, features: list[Feature], named: bool) -> np.ndarray:
    """The codes of new rows. Names are matched if fit saw names; a dict has nothing else."""
    names = [feature.name for feature in features]
    columns = named_columns(X, "X", names if named or isinstance(X, Mapping) else None)
    table = _unnamed(X, len(names)) if columns is None else columns
    width = len(table) if isinstance(table, dict) else table.shape[1]
    if width != len(names):
        raise DataError(f"X has {width} features, but the tree was fitted on {len(names)}.")
    if isinstance(table, dict):
        return _encode(features, list(map(_read, names, table.values())))
    return _encode(features, table.T) if any(f.categories for f in features) else table


def _unnamed(X: Data, width: int | None) -> np.ndarray | dict[str, Data]:
    """A checked table of numbers, or else the columns one by one.

    A 1-D X is one column, unless the tree is known to have a `width` of more: then it is one row.
    """
    table = as_array(value_of(X), "X")
    if table.ndim == 1:
        if is_categorical(X) and width is None:
            return {"x0": X}
        table = table[None, :] if width and width > 1 else table[:, None]
    if table.ndim != 2:
        raise DataError(f"X must be a (rows, features) table, but has shape {table.shape}.")
    if table.dtype != object:
        return read_cells(table, "X")
    is_stringified = width is None and isinstance(X, np.ndarray) and X.dtype.kind == "U"
    return {f"x{i}": _restored(x) if is_stringified else x for i, x in enumerate(table.T)}


def _restored(column: np.ndarray) -> np.ndarray:
    """Undo what `np.array([["pointy", 7.2]])` does to its numbers, and to NaN."""
    with suppress(ValueError):
        return column.astype(float)
    return np.where(column == "nan", np.nan, column)


def _read(name: str, column: Data) -> np.ndarray:
    return read_column(column, f"X's column {name!r}")


def _encode(features: list[Feature], columns: Iterable[np.ndarray]) -> np.ndarray:
    return np.array(list(map(Feature.encode, features, columns))).T


def _learn(name: str, column: np.ndarray, is_declared: bool) -> Feature:
    """Text makes a column categorical; so does declaring it, with pandas's `category`."""
    if column.dtype != object and not is_declared:
        return Feature(name, "continuous")
    categories = [str(value) for value in sorted(set(map(_trimmed, set(column.tolist()))))]
    if not is_declared and _are_quantities(categories):
        raise DataError(
            f"X's column {name!r} looks like numbers or dates, but is text, such as "
            f"{odd_text(column)}. Mend the cell and convert the column, as with pandas.to_numeric. "
            "If each value is a category, say so with .astype('category'), or use trees.one_hot."
        )
    return Feature(name, "categorical", categories)


def _trimmed(cell: str | float) -> str | float:
    """Files often have a space after each comma, which is no part of the category."""
    return cell.strip() if isinstance(cell, str) else cell


def _are_quantities(texts: list[str]) -> bool:
    """One stray cell in a file makes its whole column text, and each number a category."""
    is_few = len(texts) <= FEW
    if all(map(CODE.fullmatch, texts)) and (is_few or len(set(map(len, texts))) == 1):
        return False  # such as postcodes
    numbers = [
        text for text in texts if NUMBER.fullmatch(text) or not is_few and text[:1].isdigit()
    ]
    return 2 * len(numbers) >= len(texts)
