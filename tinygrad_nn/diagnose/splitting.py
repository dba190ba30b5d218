"""Cut examples into training, cross-validation and test sets."""

from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.data.reading import Data, check_paired, read_cells
from tinygrad_nn.nn.component import number

Examples = tuple[Data, Data]  # (X, y)


class Sets(NamedTuple):
    train: Examples
    cv: Examples
    test: Examples


def split(
    X: Data,
    y: Data,
    cv: float = 0.2,
    test: float = 0.2,
    *,
    seed: int | None = None,
    stratify: Data | None = None,
) -> Sets:
    """Shuffle the rows into three pairs (X, y): 60% to train, 20% to choose, 20% to report.

    Data frames stay data frames, and lists stay lists. With `stratify=y`, or any other label for
    each row, each set gets its share of every class.

    >>> [len(y) for X, y in split(np.eye(10), np.arange(10))]
    [6, 2, 2]
    """
    rows = count_rows((X, y))
    n_cv, n_test = round(rows * number("cv", cv, 1)), round(rows * number("test", test, 1))
    if n_cv + n_test >= rows or (cv and not n_cv) or (test and not n_test):
        raise ValueError(f"cv={cv} and test={test} of {rows} rows leave a set empty.")
    order = generator(seed).permutation(rows)
    if stratify is not None and stratify is not False:
        labels = y if stratify is True else stratify
        count_rows((X, labels))
        order = _stratified(order, _class_numbers(labels), n_cv, n_test)
    parts = np.split(order, [rows - n_cv - n_test, rows - n_test])
    return Sets(*((take(X, part), take(y, part)) for part in parts))


def _stratified(order: np.ndarray, classes: np.ndarray, n_cv: int, n_test: int) -> np.ndarray:
    """`order` with the training rows first and the test rows last, each set still shuffled."""
    left = order[classes[order].argsort(kind="stable")]
    set_of_row = np.zeros(len(order), int)
    for which, count in (2, n_test), (1, n_cv):  # even steps through the rows, lined up by class
        picks = ((np.arange(count) + 0.5) * len(left) / max(count, 1)).astype(int)
        set_of_row[left[picks]] = which
        left = np.delete(left, picks)
    return order[set_of_row[order].argsort(kind="stable")]


def _class_numbers(labels: Data) -> np.ndarray:
    """From labels, or from one-hot rows."""
    cells = read_cells(labels, "stratify")
    if cells.dtype.kind == "f" and (cells % 1).any():
        raise ValueError("stratify needs classes, not fractions. Bin them first with np.digitize.")
    codes = np.unique(cells, return_inverse=True)[1].reshape(len(cells), -1)
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


def generator(seed: int | None) -> np.random.Generator:
    return random.generator() if seed is None else np.random.default_rng(seed)


def count_rows(examples: Examples) -> int:
    if not isinstance(examples, tuple | list) or len(examples) != 2:
        raise TypeError(f"A set of examples is a pair (X, y), not a {type(examples).__name__}.")
    check_paired(*examples)
    rows, labels = map(_length, examples)
    if rows != labels or not rows:
        raise ValueError(f"X has {rows} rows, and y has {labels}. Each row is one example.")
    return rows


def _length(data: Any) -> int:
    if isinstance(data, dict):  # of columns
        lengths = set(map(len, data.values()))
        if len(lengths) != 1:
            raise ValueError(f"The columns must have one length, not {sorted(lengths)}.")
        return lengths.pop()
    return data.shape[0] if hasattr(data, "shape") else len(data)


def take(data: Any, rows: np.ndarray) -> Any:
    """These rows by position, in the same kind of container."""
    if isinstance(data, dict):
        return {name: take(column, rows) for name, column in data.items()}
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]
