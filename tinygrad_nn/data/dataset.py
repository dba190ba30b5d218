"""A data set is a nest of arrays that all have one row per example."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from tinygrad_nn.support.nested import Nest, leaves, map_leaves, with_leaves

Rows = np.ndarray | range  # row numbers


class Dataset:
    """`data[rows]` is a batch: the same nest, of copies of those rows, in the nest of `dtypes`.

    >>> Dataset((np.array([5, 6, 7]), {"y": np.ones(3)}), (float, {"y": int}))[range(2)]
    (array([5., 6.]), {'y': array([1, 1])})
    """

    def __init__(self, nest: Nest, dtypes: Nest) -> None:
        self.nest, self.arrays = nest, leaves(nest)
        self.dtypes = [np.dtype(dtype) for dtype in leaves(dtypes)]

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: Rows) -> Nest:
        pairs = zip(self.arrays, self.dtypes, strict=True)
        batch = [np.empty((len(rows), *x.shape[1:]), dtype) for x, dtype in pairs]
        self.fill(batch, rows)
        return with_leaves(self.nest, batch)

    def fill(self, batch: list[np.ndarray], rows: Rows) -> None:
        """Copy these rows into the start of each array in `batch`."""
        for x, out in zip(self.arrays, batch, strict=True):
            if isinstance(rows, range):
                out[: len(rows)] = x[rows.start : rows.stop]
            elif x.dtype == out.dtype:
                x.take(rows, 0, out[: len(rows)], "clip")  # unlike "raise", it makes no extra copy
            else:
                out[: len(rows)] = x[rows]

    def part(self, rows: slice) -> Dataset:
        return Dataset(map_leaves(lambda x: x[rows], self.nest), self.dtypes)

    def for_many_epochs(self) -> Dataset:
        """Convert once, not in each epoch, unless that takes more memory (as with pixels)."""
        arrays = [
            np.ascontiguousarray(x, dtype if dtype.itemsize <= x.itemsize else None)
            for x, dtype in zip(self.arrays, self.dtypes, strict=True)
        ]
        return Dataset(with_leaves(self.nest, arrays), self.dtypes)


def batches(order: Rows, size: int, at_once: int = 1, fewest: int = 1) -> list[Rows]:
    """`order` cut into batches, `at_once` to a piece.

    A short last batch is a piece by itself. With under `fewest` rows, it joins the one before.

    >>> batches(range(7), size=3)
    [range(0, 3), range(3, 6), range(6, 7)]
    """
    count, left_over = divmod(len(order), size)
    whole = (count - (count and 0 < left_over < fewest)) * size
    cuts = [*range(0, whole, size * at_once), whole, len(order)]
    return [order[start:end] for start, end in pairwise(cuts) if start < end]
