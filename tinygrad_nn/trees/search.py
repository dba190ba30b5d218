"""Find every feature's best split, in all the nodes of a level at once."""

from collections.abc import Iterator

import numpy as np

from tinygrad_nn.trees.criteria import Level, Scorer
from tinygrad_nn.trees.features import Feature, of_kind, threshold_between
from tinygrad_nn.trees.runs import Runs

TIE = 1e-11  # gains closer than this share of a node's impurity differ only by rounding
BLOCK = 32_768  # numbers handled at a time: few enough to stay in the processor's cache


class Search:
    """A yes/no column has one split, found by counting. Each other column is sorted once.

    After that, splitting a node keeps its rows in order.
    """

    def __init__(self, codes: np.ndarray, features: list[Feature], min_leaf: int) -> None:
        self.codes, self.min_leaf = codes, min_leaf
        self.binary, self.continuous, self.categorical = (
            of_kind(features, kind).nonzero()[0] for kind in ("binary", "continuous", "categorical")
        )
        self.bits = np.zeros((len(codes), -(-len(self.binary) // 8) * 8), np.uint8)
        if len(self.binary):
            self.bits[:, : len(self.binary)] = (codes == 1).take(self.binary, axis=1)

        # A line per sorted feature: the rows still in play, node by node, sorted within each node.
        self.sorted = np.concatenate([self.continuous, self.categorical])
        self.order = np.empty((len(self.sorted), len(codes)), np.min_scalar_type(len(codes)))
        self.ranks = np.empty_like(self.order)  # equal values have equal ranks
        self.has_ties = np.empty(len(self.sorted), dtype=bool)
        for line, feature in enumerate(self.sorted):
            column = codes[:, feature].astype(float)
            self.order[line] = rows = column.argsort()
            equals = Runs(column[rows])
            self.ranks[line, rows] = equals.start_of
            self.has_ties[line] = len(equals.starts) < len(rows)

    def regroup(self, left: np.ndarray, right: np.ndarray) -> None:
        """Keep only these rows, with those in left children before those in right children."""
        if not len(self.sorted):
            return
        side, kept = np.zeros(len(self.codes), dtype=np.int8), len(left) + len(right)
        side[left], side[right] = 1, 2
        for block in _blocks(*self.order.shape):
            lines = np.ascontiguousarray(self.order[block])
            sides = side.take(lines).ravel()
            halves = [lines.compress(sides == k).reshape(len(lines), -1) for k in (1, 2)]
            self.order[block, :kept] = np.concatenate(halves, axis=1)
        self.order = self.order[:, :kept]

    def best_splits(
        self, level: Level, rows: np.ndarray, nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best score (-1 for none) and its threshold, in (nodes, features) tables.

        `rows[i]` is in node `nodes[i]`. They come node by node, and by target within a node.
        """
        by_node = Runs(nodes)
        scores = np.empty((len(by_node.starts), self.codes.shape[1]))
        thresholds = np.full(scores.shape, 0.5)
        if count := len(self.binary):
            ones, score = level.score_bits(self.bits.take(rows, axis=0), rows, nodes, by_node)
            score[np.minimum(ones, by_node.sizes[:, None] - ones) < self.min_leaf] = -1
            scores[:, self.binary if len(self.sorted) else slice(None)] = score[:, :count]

        # A threshold sends left a node's first rows; a category sends left its own run of rows.
        if count := len(self.continuous):
            scorer = level.scorer(rows, nodes, by_node)
            barred = self._too_small(by_node, by_node)
            found = [self._best(b, scorer, barred, by_node) for b in _blocks(count, len(rows))]
            score, last, following = (np.concatenate(part).T for part in zip(*found, strict=True))
            scores[:, self.continuous] = score
            for block in _blocks(count, len(scores)):
                columns = self.continuous[block]
                below, above = (self.codes[row[:, block], columns] for row in (last, following))
                thresholds[:, columns] = threshold_between(below, above)
        for line, feature in enumerate(self.categorical, start=len(self.continuous)):
            rows = self.order[line].astype(np.intp)
            runs = Runs(nodes, self.ranks[line, rows])
            scorer, barred = level.scorer(rows, nodes, runs), self._too_small(runs, by_node)
            score, last, _ = self._best(slice(line, line + 1), scorer, barred, by_node)
            scores[:, feature], thresholds[:, feature] = score[0], self.codes[last[0], feature]
        scores[np.abs(scores) < TIE] = 0
        in_order = nodes[by_node.starts].argsort()
        return scores.take(in_order, axis=0), thresholds.take(in_order, axis=0)

    def _too_small(self, runs: Runs, by_node: Runs) -> np.ndarray:
        """The positions at which a split would leave a side too few rows."""
        size = by_node.sizes.repeat(by_node.sizes)
        return (np.minimum(runs.rank, size - runs.rank) < self.min_leaf).nonzero()[0]

    def _best(
        self, block: slice, scorer: Scorer, barred: np.ndarray, by_node: Runs
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each line and node: the best score, the last row on its left, and the next row."""
        lines = self.order[block].astype(np.intp)
        line_numbers = np.arange(len(lines))[:, None]
        scores = scorer(lines)
        scores[:, barred] = -1
        if self.has_ties[block].any():
            # No test can part equal values. A node's last row is not compared with the next node.
            ranks = self.ranks[block].take(lines + line_numbers * len(self.codes))
            inside_tie = np.zeros(lines.shape, dtype=bool)
            np.equal(ranks[:, :-1], ranks[:, 1:], out=inside_tie[:, :-1])
            inside_tie[:, by_node.ends - 1] = False
            np.putmask(scores, inside_tie, -1)

        best = np.maximum.reduceat(scores, by_node.starts, axis=1)
        winners = np.flatnonzero(scores >= (best - TIE).repeat(by_node.sizes, axis=1))
        starts = line_numbers * lines.shape[1] + by_node.starts
        first = winners[winners.searchsorted(starts)]  # the lowest threshold
        return best, lines.take(first), lines.take(first + 1, mode="clip")


def _blocks(lines: int, length: int) -> Iterator[slice]:
    count = max(1, BLOCK // length)
    return (slice(start, min(start + count, lines)) for start in range(0, lines, count))
