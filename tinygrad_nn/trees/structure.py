"""A grown tree as flat arrays, so that nothing recurses however deep it is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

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
    """An entry per node, level by level: split number k has the children 2k + 1 and 2k + 2."""

    depth: np.ndarray
    stop: np.ndarray
    feature: np.ndarray  # the one with the best split
    samples: np.ndarray
    impurity: np.ndarray
    values: np.ndarray  # (nodes, classes) counts, or (nodes, 1) means
    # These two have a line for each node that was searched, and a column for each feature.
    gains: np.ndarray  # the feature's best gain, or NaN if it has no split
    thresholds: np.ndarray  # what that split compares with: a number, or a category's code
    features: list[Feature]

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

    def leaves(self, codes: np.ndarray) -> np.ndarray:
        """The leaf that each row of `codes` reaches."""
        reached = np.empty(len(codes), dtype=np.intp)
        for start in range(0, len(codes), BLOCK):
            block = slice(start, start + BLOCK)
            self._walk(np.ascontiguousarray(codes[block]), reached[block])
        return reached

    def _walk(self, codes: np.ndarray, reached: np.ndarray) -> None:
        """All the rows step down a level together. Every few steps, those at leaves drop out."""
        feature, threshold, is_category, after, is_split = self._steps
        rows, places = np.arange(len(codes)), np.zeros_like(reached)
        while len(rows):
            offsets = rows * codes.shape[1]
            for _ in range(4):  # every index is in range, and "wrap" is the quickest mode
                code = codes.take(feature.take(places, mode="wrap") + offsets, mode="wrap")
                cut = in_precision_of(codes, threshold.take(places, mode="wrap"))
                fails = code > cut
                if is_category is not None:
                    fails |= (code < cut) & is_category.take(places)
                places = after.take(places + fails, mode="wrap")
            reached[rows] = places >> 1
            moving = is_split.take(places).nonzero()[0]
            rows, places = rows.take(moving), places.take(moving)

    @cached_property
    def _steps(self) -> tuple[Any, ...]:
        """Tables in which node k has the places 2k and 2k + 1, one for each way out of it."""
        is_split = self.left >= 0
        threshold = np.zeros(len(is_split))
        threshold[is_split] = self.of_splits(self.thresholds)
        is_binary = of_kind(self.features, "binary")[self.feature]  # its 1s go left
        children = self.left[:, None] + np.column_stack([is_binary, ~is_binary])
        after = np.where(is_split[:, None], children, np.arange(len(is_split))[:, None])
        is_category = of_kind(self.features, "categorical")[self.feature].repeat(2)
        categories = is_category if is_category.any() else None
        return (
            self.feature.repeat(2),
            threshold.repeat(2),
            categories,
            2 * after.ravel(),
            is_split.repeat(2),
        )

    def check(self, outputs: int) -> None:
        """Refuse arrays from a file unless they are a tree."""
        count = len(self.stop)
        features = self.features
        whole = self.depth, self.stop, self.feature, self.samples
        _need("nodes", count > 0 and all(a.shape == (count,) for a in (*whole, self.impurity)))
        _need("nodes", all(array.dtype == np.int64 for array in whole))
        per_feature = (self.line.max() + 1, len(features))
        _need("splits", self.gains.shape == self.thresholds.shape == per_feature)
        _need("splits", self.thresholds.dtype == float and np.isfinite(self.thresholds).all())
        _need("values", self.values.shape == (count, outputs) and np.isfinite(self.values).all())
        _need("row counts", self.samples > 0)
        _need("stopping reasons", (self.stop >= 0) & (self.stop < len(Stop.WORDS)))
        _need("features", (self.feature >= 0) & (self.feature < len(features)))
        parents = np.flatnonzero(self.stop == Stop.NONE)
        _need("children", count == 2 * len(parents) + 1 and self.depth[0] == 0)
        _need("children", self.depth[1:] == self.depth[parents].repeat(2) + 1)  # so, no loops
        _need("gains", np.isfinite(self.of_splits(self.gains)))
        for feature, codes, gains in zip(features, self.thresholds.T, self.gains.T, strict=True):
            if feature.kind == "categorical":
                _need(
                    "categories", np.isin(codes[~np.isnan(gains)], range(len(feature.categories)))
                )


def _need(part: str, holds: object) -> None:
    if not np.all(np.asarray(holds)):
        raise ValueError(f"it is damaged: its {part} do not form a tree.")
