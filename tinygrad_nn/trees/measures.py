"""The lecture's formulas, for working a split out by hand."""

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.data.reading import check_paired, read_column


def entropy_of_shares(shares: np.ndarray) -> np.ndarray:
    """H = Σ p · log₂(1/p) along the last axis, where a share of 0 adds nothing."""
    return 0.0 - np.sum(shares * np.log2(np.where(shares > 0, shares, 1)), axis=-1)


def binary_entropy(p: ArrayLike) -> np.ndarray:
    """H(p) = -p · log₂(p) - (1 - p) · log₂(1 - p), for a share p or an array of them.

    >>> binary_entropy([0, 0.5, 1]).tolist()
    [0.0, 1.0, 0.0]
    """
    p = np.asarray(p, dtype=np.float64)
    outside = ~((p >= 0) & (p <= 1))
    if outside.any():
        raise ValueError(f"p must be a share from 0 to 1, not {p[outside][0]}.")
    return entropy_of_shares(np.stack([p, 1 - p], axis=-1))


def entropy(y: ArrayLike) -> float:
    """H = -Σ p · log₂(p) in bits, where p is each label's share of `y`. No labels give 0.

    >>> entropy(["cat", "cat", "dog", "fox"])
    1.5
    """
    labels, counts = np.unique(read_column(y, "y"), return_counts=True)
    if labels.dtype.kind == "f" and np.any(labels != labels.round()):
        raise ValueError(
            "y must hold class labels, not fractions. For a share, use binary_entropy."
        )
    return float(entropy_of_shares(counts / counts.sum()))


def information_gain(y: ArrayLike, goes_left: ArrayLike) -> float:
    """H(y) - (w_left · H(left) + w_right · H(right)), where w is a side's share of the rows.

    >>> information_gain(["cat", "cat", "dog", "dog"], goes_left=[1, 1, 0, 0])
    1.0
    """
    check_paired(y, goes_left)
    labels, sides = read_column(y, "y"), read_column(goes_left, "goes_left")
    if len(sides) != len(labels) or not np.isin(sides, (0, 1)).all():
        raise ValueError(
            f"goes_left must be True or False for each of the {len(labels)} labels, "
            f"as `weight <= 9` is, but it has {len(sides)} entries, starting {sides[:5]}."
        )
    parts = labels[sides == 1], labels[sides == 0]
    remaining = sum(len(part) / len(labels) * entropy(part) for part in parts if len(part))
    return max(0.0, entropy(labels) - remaining)


def one_hot(column: ArrayLike) -> np.ndarray:
    """A column of k categories as k columns of 0 and 1, in the order of `np.unique(column)`.

    >>> one_hot(["pointy", "floppy", "oval", "pointy"]).tolist()
    [[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    """
    categories, codes = np.unique(read_column(column, "The column"), return_inverse=True)
    return (codes[:, None] == np.arange(len(categories))).astype(np.int64)
