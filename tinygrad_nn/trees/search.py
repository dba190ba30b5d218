"""Find every feature's best split, in all the nodes of a level at once."""

from collections.abc import Iterator

import numpy as np

from tinygrad_nn.trees.criteria import Level, Scorer
from tinygrad_nn.trees.runs import Runs

TIE = 1e-11  # gains closer than this share of a node's impurity differ only by rounding
BLOCK = 32_768  # numbers handled at a time: few enough to stay in the processor's cache


class Search:
    """Each column is sorted once. After that, splitting a node keeps its rows in order."""

    def __init__(self, codes: np.ndarray, is_categorical: np.ndarray, min_leaf: int) -> None:
        self.codes = codes
        self.is_categorical = is_categorical
        self.min_leaf = min_leaf
        # A line per feature: the rows still in play, node by node, sorted within each node.
        self.order = codes.argsort(axis=1)

    def regroup(self, rows: np.ndarray, went_left: np.ndarray) -> None:
        """Keep only `rows`, with those in left children before those in right children."""
        side = np.zeros(self.codes.shape[1], dtype=np.int8)
        side[rows] = np.where(went_left, 1, 2)
        for block in self._blocks(np.arange(len(self.order))):
            lines = self.order[block]
            sides = side.take(lines).ravel()
            halves = [lines.compress(sides == which).reshape(len(block), -1) for which in (1, 2)]
            self.order[block, : len(rows)] = np.concatenate(halves, axis=1)
        self.order = self.order[:, : len(rows)]

    def best_splits(self, level: Level, node_of_row: np.ndarray) -> np.ndarray:
        """Three (nodes, features) tables: the best score, and the codes either side of its split.

        The score is -1 where a feature offers no split.
        """
        found = np.full((3, len(level.samples), len(self.order)), -1.0)
        rows = self.order[0]
        if len(rows) == 0:
            return found
        nodes = node_of_row[rows]
        by_node = Runs(nodes)
        size = level.samples[nodes]
        searched = nodes[by_node.starts, None]

        # A threshold sends left a node's first rows; a category sends left its own run of rows.
        scorer = level.scorer(rows, nodes, by_node)
        allowed = np.minimum(by_node.rank, size - by_node.rank) >= self.min_leaf
        for block in self._blocks(np.flatnonzero(~self.is_categorical)):
            found[:, searched, block] = self._best(block, scorer, allowed, by_node)
        for block in np.flatnonzero(self.is_categorical)[:, None]:
            rows = self.order[block[0]]
            runs = Runs(nodes, self.codes[block[0], rows])
            allowed = np.minimum(runs.rank, size - runs.rank) >= self.min_leaf
            scorer = level.scorer(rows, nodes, runs)
            found[:, searched, block] = self._best(block, scorer, allowed, by_node)
        return found

    def _best(
        self, block: np.ndarray, scorer: Scorer, allowed: np.ndarray, by_node: Runs
    ) -> np.ndarray:
        lines = self.order[block]
        offsets = np.arange(len(block))[:, None] * lines.shape[1]
        codes = self.codes.take(lines + block[:, None] * self.codes.shape[1])
        scores = scorer(lines)
        # No test can part equal values. A node's last row is not compared with the next node.
        inside_tie = np.zeros(lines.shape, dtype=bool)
        np.equal(codes[:, :-1], codes[:, 1:], out=inside_tie[:, :-1])
        inside_tie[:, by_node.starts - 1] = False
        np.putmask(scores, inside_tie | ~allowed, -1)

        best = np.maximum.reduceat(scores, by_node.starts, axis=1)
        winners = np.flatnonzero(scores >= (best - TIE).repeat(by_node.sizes, axis=1))
        first = winners[winners.searchsorted(offsets + by_node.starts)]  # the lowest threshold
        best[np.abs(best) < TIE] = 0
        return np.array([best.T, codes.take(first).T, codes.take(first + 1, mode="clip").T])

    def _blocks(self, features: np.ndarray) -> Iterator[np.ndarray]:
        count = max(1, BLOCK // self.order.shape[1])
        for start in range(0, len(features), count):
            yield features[start : start + count]
