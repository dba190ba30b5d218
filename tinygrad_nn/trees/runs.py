"""Many groups of rows laid end to end in one array, so that one NumPy call serves them all."""

from functools import cached_property

import numpy as np


class Runs:
    """The stretches over which all the `keys` stay the same.

    >>> runs = Runs(np.array([7, 7, 7, 2, 2]))
    >>> runs.starts.tolist(), runs.sizes.tolist(), runs.rank.tolist()
    ([0, 3], [3, 2], [1, 2, 3, 1, 2])
    """

    def __init__(self, *keys: np.ndarray) -> None:
        self.is_edge = np.zeros(len(keys[0]) + 1, dtype=bool)
        self.is_edge[0] = self.is_edge[-1] = True
        for key in keys:
            self.is_edge[1:-1] |= key[1:] != key[:-1]
        edges = self.is_edge.nonzero()[0]
        self.starts, self.ends = edges[:-1], edges[1:]
        self.sizes = self.ends - self.starts

    @cached_property
    def start_of(self) -> np.ndarray:
        """For each position, where its run starts."""
        return self.starts.repeat(self.sizes)

    @cached_property
    def rank(self) -> np.ndarray:
        return np.arange(1, len(self.is_edge)) - self.start_of

    def running_sum(self, steps: np.ndarray) -> np.ndarray:
        """Sum along each line of `steps` in place, starting afresh at each run.

        The lines hold the same integers in each run, in different orders. Integers add exactly, so
        a run is untouched by those before it, and equal splits get equal gains.
        """
        totals = np.add.reduceat(steps[0], self.starts)
        steps[:, self.starts[1:]] -= totals[:-1]
        return steps.cumsum(axis=1, out=steps)

    def count_ones(self, bits: np.ndarray) -> np.ndarray:
        """The column sums in each run, of a table of bytes that are 0 or 1, 8·k to a row.

        Adding eight bytes as one integer adds eight columns at once. A byte counts to 255, so
        longer runs are summed in pieces.
        """
        is_cut = self.is_edge[:-1].copy()
        is_cut[::255] = True
        cuts = is_cut.nonzero()[0]
        pieces = np.add.reduceat(bits.view(np.uint64), cuts).view(np.uint8)
        return np.add.reduceat(pieces, cuts.searchsorted(self.starts), dtype=np.int64)
