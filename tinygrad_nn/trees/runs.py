"""Many groups of rows laid end to end in one array, so that one NumPy call serves them all."""

import numpy as np


class Runs:
    """The stretches over which all the `keys` stay the same.

    >>> runs = Runs(np.array([7, 7, 7, 2, 2]))
    >>> runs.starts.tolist(), runs.sizes.tolist(), runs.rank.tolist()
    ([0, 3], [3, 2], [1, 2, 3, 1, 2])
    """

    def __init__(self, *keys: np.ndarray) -> None:
        length = len(keys[0])
        is_edge = np.zeros(length + 1, dtype=bool)
        is_edge[0] = is_edge[-1] = True
        for key in keys:
            is_edge[1:-1] |= key[1:] != key[:-1]
        edges = np.flatnonzero(is_edge)
        self.starts = edges[:-1]
        self.sizes = edges[1:] - self.starts
        self.start_of = self.starts.repeat(self.sizes)  # for each position, where its run starts
        self.rank = np.arange(1, length + 1) - self.start_of

    def running_sum(self, steps: np.ndarray) -> np.ndarray:
        """Sum along each line of `steps` in place, starting afresh at each run.

        The lines hold the same integers in each run, in different orders. Integers add exactly, so
        a run is untouched by those before it, and equal splits get equal gains.
        """
        totals = np.add.reduceat(steps[0], self.starts)
        steps[:, self.starts[1:]] -= totals[:-1]
        return np.cumsum(steps, axis=1, out=steps)
