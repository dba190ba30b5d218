"""Measures of impurity, each able to score every split of a whole level of nodes at once.

Line a node's rows up by a feature, and move them to the left side one at a time. Each move changes
the impurity by a small step, so a running sum of the steps scores every threshold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tinygrad_nn.trees.measures import entropy_of_shares
from tinygrad_nn.trees.runs import Runs

Pair = tuple[np.ndarray, np.ndarray]
Scorer = Callable[[np.ndarray], np.ndarray]
INTEGER_ROOM = 2.0**60  # steps are scaled to integers whose sums stay inside an int64


class Level(ABC):
    """The nodes at one depth, where `rows[i]` has reached node number `nodes[i]`."""

    values: np.ndarray  # a line per node: its class counts, or its mean
    impurity: np.ndarray
    is_pure: np.ndarray

    def __init__(self, targets: np.ndarray, rows: np.ndarray, nodes: np.ndarray) -> None:
        self.targets, self.samples = targets, np.bincount(nodes)

    @abstractmethod
    def scorer(self, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Scorer:
        """A function from lines of `rows`, each reordered within the runs, to their scores.

        The score at a position is the share of its node's impurity that is removed by sending left
        the rows from the start of its run up to that position.
        """

    @abstractmethod
    def score_bits(self, bits: np.ndarray, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Pair:
        """For each node and yes/no column: its number of ones, and the score of that split."""


class ClassLevel(Level):
    """Nodes that count classes. The targets are class numbers."""

    def __init__(self, targets: np.ndarray, rows: np.ndarray, nodes: np.ndarray) -> None:
        super().__init__(targets, rows, nodes)
        width = int(targets.max()) + 1
        cells = nodes * width + targets.take(rows)
        self.values = np.bincount(cells, minlength=len(self.samples) * width).reshape(-1, width)
        self.is_pure = self.values.max(axis=1) == self.samples
        self.impurity = self.of_shares(self.values / self.samples[:, None])

    @abstractmethod
    def of_shares(self, shares: np.ndarray) -> np.ndarray:
        """The impurity of each line of class shares."""

    @abstractmethod
    def of_sides(self, sizes: Pair, counts: Pair, starts: np.ndarray) -> np.ndarray:
        """Σ size · impurity over two sides. `counts` has a line for each class of each node."""

    def score_bits(self, bits: np.ndarray, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Pair:
        classes = Runs(nodes, self.targets.take(rows))
        starts, ones = classes.starts.searchsorted(runs.starts), classes.count_ones(bits)
        n, left = runs.sizes[:, None], np.add.reduceat(ones, starts)
        after = self.of_sides((left, n - left), (ones, classes.sizes[:, None] - ones), starts)
        return left, 1 - after / (n * self.impurity[nodes[runs.starts], None])

    def moves(self, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Pair:
        """How many of a row's class are on the left and on the right, once it has moved.

        Listed class by class, these counts are the same for every feature. So the work does not
        grow with the number of classes.
        """
        by_class = self.targets[rows].argsort(kind="stable")
        labels = self.targets[rows[by_class]]
        left = Runs(labels, runs.start_of[by_class]).rank
        return left, self.values[nodes[by_class], labels] - left

    def add_up(self, steps: np.ndarray, lines: np.ndarray, runs: Runs) -> np.ndarray:
        """The running sum of `steps`, listed as in `moves`, in the order of each line."""
        by_class = self.targets.take(lines).argsort(axis=1, kind="stable")
        ordered = np.empty(lines.shape, dtype=np.int64)
        for line, places in zip(ordered, by_class, strict=True):
            line[places] = steps
        return runs.running_sum(ordered)


class Entropy(ClassLevel):
    """n · H = f(n) - Σ f(count), with f(n) = n · log₂(n) looked up in a table."""

    def of_shares(self, shares: np.ndarray) -> np.ndarray:
        return entropy_of_shares(shares)

    def of_sides(self, sizes: Pair, counts: Pair, starts: np.ndarray) -> np.ndarray:
        f, scale = self.table
        of_counts = np.add.reduceat(f.take(counts[0]) + f.take(counts[1]), starts)
        return (f.take(sizes[0]) + f.take(sizes[1]) - of_counts) / scale

    def scorer(self, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Scorer:
        n, (f, scale) = self.samples[nodes], self.table
        left, right = self.moves(rows, nodes, runs)
        steps = (f[left] - f[left - 1]) + (f[right] - f[right + 1])
        from_sizes = f[n] - f[runs.rank] - f[n - runs.rank]
        whole = scale * n * self.impurity[nodes]
        return lambda lines: (self.add_up(steps, lines, runs) + from_sizes) / whole

    @cached_property
    def table(self) -> tuple[np.ndarray, float]:
        """f(n) for every count that can occur, as integers, and the scale that made them so."""
        counts = np.arange(self.samples.max() + 1)
        table = counts * np.log2(np.maximum(counts, 1))
        scale = INTEGER_ROOM / 2 ** np.ceil(np.log2(table[-1]))
        return np.rint(table * scale).astype(np.int64), scale


class Gini(ClassLevel):
    """n · G = n - Σ count² / n."""

    def of_shares(self, shares: np.ndarray) -> np.ndarray:
        return np.sum(shares * (1 - shares), axis=1)

    def of_sides(self, sizes: Pair, counts: Pair, starts: np.ndarray) -> np.ndarray:
        sides = zip(sizes, counts, strict=True)
        left, right = (n - np.add.reduceat(c**2, starts) / np.maximum(n, 1) for n, c in sides)
        return left + right

    def scorer(self, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Scorer:
        n = self.samples[nodes]
        left, right = self.moves(rows, nodes, runs)
        squares = np.sum(self.values**2, axis=1)[nodes]

        def score(lines: np.ndarray) -> np.ndarray:
            left_squares = self.add_up(2 * left - 1, lines, runs)
            right_squares = squares - self.add_up(2 * right + 1, lines, runs)
            after = left_squares / runs.rank + right_squares / np.maximum(n - runs.rank, 1)
            return (after - squares / n) / (n * self.impurity[nodes])

        return score


class Variance(Level):
    """With y standardised in its node, a split removes (Σ_left y)² / (n_left · n_right) of it."""

    def __init__(self, targets: np.ndarray, rows: np.ndarray, nodes: np.ndarray) -> None:
        super().__init__(targets, rows, nodes)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(nodes, values) / self.samples

        y = targets[rows]
        low, high = np.full(len(self.samples), np.inf), np.full(len(self.samples), -np.inf)
        np.minimum.at(low, nodes, y)
        np.maximum.at(high, nodes, y)
        self.is_pure = low == high
        # On a scale of 0 to 1 in each node, neither a large offset nor a tiny spread loses digits.
        spread = np.where(self.is_pure, 1, high - low)
        scaled = (y - low[nodes]) / spread[nodes]
        centre = mean(scaled)
        residuals = scaled - centre[nodes]
        variance = mean(residuals**2)
        self.values = (low + centre * spread)[:, None]
        self.impurity = variance * spread**2
        standardised = residuals / np.sqrt(np.where(self.is_pure, 1, variance))[nodes]
        self.scale = INTEGER_ROOM / self.samples.max()
        self.steps = np.empty(len(targets), dtype=np.int64)
        self.steps[rows] = np.rint(standardised * self.scale)

    def scorer(self, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Scorer:
        whole = self.scale**2 * runs.rank * np.maximum(self.samples[nodes] - runs.rank, 1)
        return lambda lines: runs.running_sum(self.steps.take(lines)).astype(float) ** 2 / whole

    def score_bits(self, bits: np.ndarray, rows: np.ndarray, nodes: np.ndarray, runs: Runs) -> Pair:
        left, steps = runs.count_ones(bits), self.steps.take(rows)
        sums = [np.add.reduceat(column * steps, runs.starts) for column in bits.T.copy()]
        pairs = np.maximum(left * (runs.sizes[:, None] - left), 1)
        return left, (np.array(sums).T / self.scale) ** 2 / pairs
