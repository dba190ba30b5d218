"""Grow a tree one level at a time: stop where a rule says so, and split the rest."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from tinygrad_nn.trees.criteria import Level
from tinygrad_nn.trees.search import TIE, Search
from tinygrad_nn.trees.structure import Stop, Structure, goes_left, thresholds


@dataclass
class Limits:
    """The stopping rules, with numbers of rows as whole numbers."""

    max_depth: float
    min_samples_split: int
    min_samples_leaf: int
    min_impurity_split: float
    min_gain: float
    min_impurity_decrease: float


def grow(
    codes: np.ndarray,
    is_categorical: np.ndarray,
    targets: np.ndarray,
    criterion: type[Level],
    limits: Limits,
) -> Structure:
    """The tree for `codes`, which has one line per feature, and one target per row."""
    search = Search(codes, is_categorical, limits.min_samples_leaf)
    rows = np.arange(len(targets))  # those that have not reached a leaf
    node_of_row = np.zeros_like(rows)  # nodes are numbered from 0 in each level
    levels = []
    for depth in count():
        nodes = node_of_row[rows]
        level = criterion(targets, rows, nodes)
        stop = np.zeros(len(level.samples), dtype=np.int64)
        _stop(stop, Stop.PURE, level.is_pure)
        _stop(stop, Stop.MAX_DEPTH, depth >= limits.max_depth)
        _stop(stop, Stop.PURE_ENOUGH, level.impurity < limits.min_impurity_split)
        _stop(stop, Stop.TOO_FEW, level.samples < limits.min_samples_split)

        is_open = stop[nodes] == Stop.NONE
        search.regroup(rows[is_open], went_left=nodes[is_open] % 2 == 0)
        scores, below, above = search.best_splits(level, node_of_row)
        best = scores.max(axis=1)
        feature = np.argmax(scores >= best[:, None] - TIE, axis=1)  # the first among equals

        gain = (best + TIE) * level.impurity
        weighted_gain = gain * level.samples / len(targets)
        _stop(stop, Stop.NO_SPLIT, best < 0)
        _stop(stop, Stop.SMALL_GAIN, gain < limits.min_gain)
        _stop(stop, Stop.SMALL_GAIN, weighted_gain < limits.min_impurity_decrease)
        gains = np.where(scores < 0, np.nan, scores * level.impurity[:, None])
        levels.append(
            {"depth": np.full(len(stop), depth), "stop": stop, "feature": feature}
            | {"samples": level.samples, "impurity": level.impurity, "values": level.values}
            | {"gains": gains, "below": below, "above": above}
        )

        splits = stop == Stop.NONE
        if not splits.any():
            break
        rows, nodes = rows[splits[nodes]], nodes[splits[nodes]]
        threshold = thresholds(feature, below, above, is_categorical)
        left = goes_left(codes, is_categorical, rows, feature[nodes], threshold[nodes])
        left_child = 2 * (np.cumsum(splits) - 1)
        node_of_row[rows] = left_child[nodes] + ~left
    arrays = {name: np.concatenate([part[name] for part in levels]) for name in levels[0]}
    return Structure(**arrays, is_categorical=is_categorical)


def _stop(stop: np.ndarray, reason: int, applies: np.ndarray | bool) -> None:
    """Give `reason` to the nodes that it applies to, unless an earlier rule stopped them."""
    stop[(stop == Stop.NONE) & applies] = reason
