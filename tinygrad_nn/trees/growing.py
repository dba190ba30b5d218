"""Grow a tree one level at a time: stop where a rule says so, and split the rest."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from tinygrad_nn.trees.criteria import Level
from tinygrad_nn.trees.features import Feature, in_precision_of
from tinygrad_nn.trees.search import TIE, Search
from tinygrad_nn.trees.structure import Stop, Structure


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
    features: list[Feature],
    targets: np.ndarray,
    criterion: type[Level],
    limits: Limits,
) -> Structure:
    """The tree for a (rows, features) table of `codes`, and one target per row."""
    search = Search(codes, features, limits.min_samples_leaf)
    kinds = np.array([feature.kind for feature in features])
    rows = targets.argsort(kind="stable")  # those that have not reached a leaf
    nodes = np.zeros_like(rows)  # the node of each; they are numbered from 0 in each level
    went_left = np.ones(len(rows), dtype=bool)
    levels = []
    gains, thresholds = bytearray(), bytearray()  # the two large tables, which grow in place
    for depth in count():
        level = criterion(targets, rows, nodes)
        stop = np.zeros(len(level.samples), dtype=np.int64)
        _stop(stop, Stop.PURE, level.is_pure)
        _stop(stop, Stop.MAX_DEPTH, depth >= limits.max_depth)
        _stop(stop, Stop.PURE_ENOUGH, level.impurity < limits.min_impurity_split)
        _stop(stop, Stop.TOO_FEW, level.samples < limits.min_samples_split)

        feature = np.zeros_like(stop)
        levels.append(  # `stop` and `feature` are completed below
            {"depth": np.full(len(stop), depth), "stop": stop, "feature": feature}
            | {"samples": level.samples, "impurity": level.impurity, "values": level.values}
        )
        searched = np.flatnonzero(stop == Stop.NONE)
        if not len(searched):
            break

        is_open = (stop == Stop.NONE).take(nodes)
        left, right = np.flatnonzero(is_open & went_left), np.flatnonzero(is_open & ~went_left)
        kept = np.concatenate([left, right])
        rows, nodes = rows.take(kept), nodes.take(kept)
        search.regroup(rows[: len(left)], rows[len(left) :])
        scores, cuts = search.best_splits(level, rows, nodes)
        gains += np.where(scores < 0, np.nan, scores * level.impurity[searched, None]).data
        thresholds += cuts.data

        best, cut = np.zeros((2, len(stop)))
        best[searched] = scores.max(axis=1)
        feature[searched] = np.argmax(scores >= best[searched, None] - TIE, axis=1)  # the first
        cut[searched] = cuts[np.arange(len(cuts)), feature[searched]]
        gain = (best + TIE) * level.impurity
        weighted_gain = gain * level.samples / len(targets)
        _stop(stop, Stop.NO_SPLIT, best < 0)
        _stop(stop, Stop.SMALL_GAIN, gain < limits.min_gain)
        _stop(stop, Stop.SMALL_GAIN, weighted_gain < limits.min_impurity_decrease)

        splits = stop == Stop.NONE
        if not splits.any():
            break
        if not splits[searched].all():
            kept = np.flatnonzero(splits.take(nodes))
            rows, nodes = rows.take(kept), nodes.take(kept)
        went_left = _goes_left(codes, rows, nodes, feature, cut, kinds[feature])
        nodes = (2 * np.cumsum(splits) - 1).take(nodes) - went_left
    arrays = {name: np.concatenate([part[name] for part in levels]) for name in levels[0]}
    for name, table in ("gains", gains), ("thresholds", thresholds):
        arrays[name] = np.frombuffer(table).reshape(-1, len(features))
    return Structure(**arrays, features=features)


def _goes_left(
    codes: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    feature: np.ndarray,
    cut: np.ndarray,
    kind: np.ndarray,
) -> np.ndarray:
    """Whether each row passes its node's test. The last three arrays have an entry per node."""
    code = codes.take(rows * codes.shape[1] + feature.take(nodes))
    if (kind == "binary").all():
        return code == 1
    cut = in_precision_of(codes, np.where(kind == "binary", 1, cut)).take(nodes)
    return (code == cut) | ((code < cut) & (kind == "continuous").take(nodes))


def _stop(stop: np.ndarray, reason: int, applies: np.ndarray | bool) -> None:
    """Give `reason` to the nodes that it applies to, unless an earlier rule stopped them."""
    stop[(stop == Stop.NONE) & applies] = reason
