"""A grown tree as flat arrays, so that nothing recurses however deep it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinygrad_nn.trees.features import Feature, midpoint


class Stop:
    """Why a node is a leaf. Saved files hold these numbers."""

    NONE, PURE, MAX_DEPTH, PURE_ENOUGH, TOO_FEW, NO_SPLIT, SMALL_GAIN = range(7)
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
    gains: np.ndarray  # (nodes, features): each feature's best gain, or NaN if it has no split
    below: np.ndarray  # (nodes, features): the last code on the left of that split
    above: np.ndarray  # (nodes, features): the code after it
    is_categorical: np.ndarray  # (features,)

    @cached_property
    def left(self) -> np.ndarray:
        """Each node's left child, or -1 at a leaf. The right child is the next node."""
        splits = self.stop == Stop.NONE
        return np.where(splits, 2 * np.cumsum(splits) - 1, -1)

    @cached_property
    def threshold(self) -> np.ndarray:
        return thresholds(self.feature, self.below, self.above, self.is_categorical)

    @cached_property
    def commonest(self) -> np.ndarray:
        """The number of each node's commonest class, the first among equals."""
        return self.values.argmax(axis=1)

    def leaves(self, codes: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches. All the rows step down a level together."""
        reached = np.zeros(codes.shape[1], dtype=np.intp)
        rows, nodes = np.arange(len(reached)), reached.copy()
        while len(rows):
            children = self.left.take(nodes)
            if children.min() < 0:
                reached[rows] = nodes
                moving = np.flatnonzero(children >= 0)
                rows, nodes, children = rows[moving], nodes[moving], children[moving]
            feature, threshold = self.feature[nodes], self.threshold[nodes]
            nodes = children + ~goes_left(codes, self.is_categorical, rows, feature, threshold)
        return reached

    def check(self, features: list[Feature], outputs: int) -> None:
        """Refuse arrays from a file unless they are a tree over `features`."""
        count = len(self.stop)
        per_feature = (count, len(features))
        whole = self.depth, self.stop, self.feature, self.samples
        _need("nodes", count > 0 and all(a.shape == (count,) for a in (*whole, self.impurity)))
        _need("nodes", all(array.dtype == np.int64 for array in whole))
        _need("splits", self.gains.shape == self.below.shape == self.above.shape == per_feature)
        _need("splits", np.isfinite(self.below).all() and np.isfinite(self.above).all())
        _need("values", self.values.shape == (count, outputs) and np.isfinite(self.values).all())
        _need("row counts", self.samples > 0)
        _need("stopping reasons", (self.stop >= 0) & (self.stop < len(Stop.WORDS)))
        _need("features", (self.feature >= 0) & (self.feature < len(features)))
        parents = np.flatnonzero(self.stop == Stop.NONE)
        _need("children", count == 2 * len(parents) + 1 and self.depth[0] == 0)
        _need("children", self.depth[1:] == self.depth[parents].repeat(2) + 1)  # so, no loops
        _need("gains", np.isfinite(self.gains[parents, self.feature[parents]]))
        for feature, codes, gains in zip(features, self.below.T, self.gains.T, strict=True):
            if feature.kind == "categorical":
                _need(
                    "categories", np.isin(codes[~np.isnan(gains)], range(len(feature.categories)))
                )


def thresholds(
    feature: np.ndarray, below: np.ndarray, above: np.ndarray, is_categorical: np.ndarray
) -> np.ndarray:
    """What each node compares its `feature` with: a midpoint, or a category's code."""
    chosen = np.arange(len(feature)), feature
    return np.where(is_categorical[feature], below[chosen], midpoint(below[chosen], above[chosen]))


def goes_left(
    codes: np.ndarray,
    is_categorical: np.ndarray,
    rows: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
) -> np.ndarray:
    """Whether each of `rows` passes its own test."""
    code = codes.take(feature * codes.shape[1] + rows)
    return (code == threshold) | ((code < threshold) & ~is_categorical[feature])


def _need(part: str, holds: object) -> None:
    if not np.all(np.asarray(holds)):
        raise ValueError(f"it is damaged: its {part} do not form a tree.")
