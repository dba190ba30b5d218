"""A grown tree as flat arrays, so that nothing recurses however deep it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinygrad_nn.trees.features import Feature, in_precision_of, of_kind

BLOCK = 32_768  # rows that walk down together


class Stop:
    """Why a node is a leaf. Saved files hold these numbers."""

    NONE, PURE, MAX_DEPTH, PURE_ENOUGH, TOO_FEW, NO_SPLIT, SMALL_GAIN = range(7)
    AFTER_SEARCH = NONE, NO_SPLIT, SMALL_GAIN
    WORDS = {
        NONE: None,
        PURE: "pure",
        MAX_DEPTH: "maximum depth",
        PURE_ENOUGH: "pure enough",
        TOO_FEW: "too few examples",
        NO_SPLIT: "no split possible",
        SMALL_GAIN: "gain too small",
    }


@dataclass(eq=False)
class Structure:
    """Everything that `fit` learns."""

    features: list[Feature]
    named: bool  # whether the features' names came with the data
    classes: np.ndarray | None  # None for a regression tree
    impurity_name: str

    # An entry per node, level by level: split number k has the children 2k + 1 and 2k + 2.
    depth: np.ndarray
    stop: np.ndarray
    feature: np.ndarray  # the one with the best split
    samples: np.ndarray
    impurity: np.ndarray
    values: np.ndarray  # (nodes, classes) counts, or (nodes, 1) means
    # These two have a line for each node that was searched, and a column for each feature.
    gains: np.ndarray  # the feature's best gain, or NaN if it has no split
    thresholds: np.ndarray  # what that split compares with: a number, or a category's code

    @cached_property
    def left(self) -> np.ndarray:
        """Each node's left child, or -1 at a leaf. The right child is the next node."""
        splits = self.stop == Stop.NONE
        return np.where(splits, 2 * np.cumsum(splits) - 1, -1)

    @cached_property
    def line(self) -> np.ndarray:
        """Each node's line in `gains` and `thresholds`, or -1 if it was not searched."""
        searched = np.isin(self.stop, Stop.AFTER_SEARCH)
        return np.where(searched, np.cumsum(searched) - 1, -1)

    def of_splits(self, table: np.ndarray) -> np.ndarray:
        """The entry of `gains` or `thresholds` for each split that was made."""
        splits = self.left >= 0
        return table[self.line[splits], self.feature[splits]]

    @cached_property
    def commonest(self) -> np.ndarray:
        """The number of each node's commonest class, the first among equals."""
        return self.values.argmax(axis=1)

    @cached_property
    def has_categories(self) -> bool:
        return any(feature.categories for feature in self.features)

    def leaves(self, codes: np.ndarray) -> np.ndarray:
        """The leaf that each row of `codes` reaches."""
        reached = np.empty(len(codes), dtype=np.intp)
        for start in range(0, len(codes), BLOCK):
            block = slice(start, start + BLOCK)
            self._walk(np.ascontiguousarray(codes[block]), reached[block])
        return reached

    def _walk(self, codes: np.ndarray, reached: np.ndarray) -> None:
        """All the rows step down a level together. Every few steps, those at leaves drop out."""
        after, feature, threshold, is_category, is_split = self._steps
        rows, places = np.arange(len(codes)), np.zeros_like(reached)
        while len(rows):
            offsets = rows * codes.shape[1]
            for _ in range(4):  # every index is in range, and "wrap" is the quickest mode
                code = codes.take(feature.take(places, mode="wrap") + offsets, mode="wrap")
                cut = in_precision_of(codes, threshold.take(places, mode="wrap"))
                fails = code > cut
                if self.has_categories:
                    fails |= (code < cut) & is_category.take(places)
                places = after.take(places + fails, mode="wrap")
            reached[rows] = places >> 1
            moving = is_split.take(places).nonzero()[0]
            rows, places = rows.take(moving), places.take(moving)

    @cached_property
    def _steps(self) -> list[np.ndarray]:
        """Tables in which node k has the places 2k and 2k + 1, one for each way out of it."""
        is_split = self.left >= 0
        threshold = np.zeros(len(is_split))
        threshold[is_split] = self.of_splits(self.thresholds)
        is_binary = of_kind(self.features, "binary")[self.feature]  # its 1s go left
        children = self.left[:, None] + np.column_stack([is_binary, ~is_binary])
        after = np.where(is_split[:, None], children, np.arange(len(is_split))[:, None])
        is_category = of_kind(self.features, "categorical")[self.feature]
        per_node = self.feature, threshold, is_category, is_split
        return [2 * after.ravel(), *(table.repeat(2) for table in per_node)]
