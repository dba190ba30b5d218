"""Grow a tree one level at a time: stop where a rule says so, and split the rest."""

import math
from dataclasses import dataclass
from itertools import count
from numbers import Integral, Real

import numpy as np

from tinygrad_nn.trees.criteria import Level
from tinygrad_nn.trees.features import Feature, in_precision_of
from tinygrad_nn.trees.search import TIE, Search
from tinygrad_nn.trees.structure import Stop


@dataclass(kw_only=True, eq=False)
class Settings:
    """The measure of impurity, and the stopping rules."""

    criterion: str
    max_depth: int | None = None
    min_samples_split: int | float = 2  # a number of rows, or a share of them all
    min_samples_leaf: int | float = 1  # likewise
    min_impurity_split: float = 0.0
    min_gain: float = 0.0
    min_impurity_decrease: float = 0.0
    random_state: object = None  # for code written for scikit-learn: nothing here is random


def grow(
    codes: np.ndarray,
    features: list[Feature],
    targets: np.ndarray,
    criterion: type[Level],
    settings: Settings,
) -> dict[str, np.ndarray]:
    """The arrays of a `Structure`, for a (rows, features) table of `codes` and a target per row."""
    if settings.max_depth is not None:
        _check(settings, "max_depth", Integral)
    min_split = _row_count(settings, "min_samples_split", len(targets))
    min_leaf = _row_count(settings, "min_samples_leaf", len(targets))
    for name in "min_impurity_split", "min_gain", "min_impurity_decrease":
        _check(settings, name, Real)

    search = Search(codes, features, min_leaf)
    kinds = np.array([feature.kind for feature in features])
    rows = targets.argsort(kind="stable")  # those that have not reached a leaf
    nodes = np.zeros_like(rows)  # the node of each; they are numbered from 0 in each level
    went_left = np.ones(len(rows), dtype=bool)
    levels = []
    gains, thresholds = bytearray(), bytearray()  # the two large tables, which grow in place
    for depth in count():
        level = criterion(targets, rows, nodes)
        stop, feature = np.zeros((2, len(level.samples)), np.int64)  # these are filled in below
        depths = np.full(len(stop), depth)
        levels.append((depths, stop, feature, level.samples, level.impurity, level.values))

        # 1. Stop where no search is needed. If several reasons apply, the last one stays.
        stop[level.samples < min_split] = Stop.TOO_FEW
        stop[level.impurity < settings.min_impurity_split] = Stop.PURE_ENOUGH
        if depth == settings.max_depth:
            stop[:] = Stop.MAX_DEPTH
        stop[level.is_pure] = Stop.PURE
        is_open = stop == Stop.NONE
        searched = np.flatnonzero(is_open)
        if not len(searched):
            break

        # 2. Find the best split of each feature in each open node, and take the best of those.
        in_play = is_open.take(nodes)
        left, right = np.flatnonzero(in_play & went_left), np.flatnonzero(in_play & ~went_left)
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

        # 3. Stop where it is not worth making.
        gain = (best + TIE) * level.impurity
        weighted_gain = gain * level.samples / len(targets)
        is_small = (gain < settings.min_gain) | (weighted_gain < settings.min_impurity_decrease)
        stop[is_open & is_small] = Stop.SMALL_GAIN
        stop[best < 0] = Stop.NO_SPLIT
        splits = stop == Stop.NONE
        if not splits.any():
            break

        # 4. Send the other nodes' rows down to their children.
        if not splits[searched].all():
            kept = np.flatnonzero(splits.take(nodes))
            rows, nodes = rows.take(kept), nodes.take(kept)
        code = codes.take(rows * len(features) + feature.take(nodes))
        went_left = _passes(code, nodes, cut, kinds[feature])
        nodes = (2 * np.cumsum(splits) - 1).take(nodes) - went_left

    names = "depth", "stop", "feature", "samples", "impurity", "values"
    arrays = dict(zip(names, map(np.concatenate, zip(*levels, strict=True)), strict=True))
    for name, table in ("gains", gains), ("thresholds", thresholds):
        arrays[name] = np.frombuffer(table).reshape(-1, len(features))
    return arrays


def _passes(code: np.ndarray, nodes: np.ndarray, cut: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Whether each row's `code` passes its node's test. `cut` and `kind` have an entry per node."""
    if (kind == "binary").all():
        return code == 1
    cut = in_precision_of(code, np.where(kind == "binary", 1, cut)).take(nodes)
    return (code == cut) | ((code < cut) & (kind == "continuous").take(nodes))


def _check(settings: Settings, name: str, kind: type, least: int = 0) -> None:
    value = getattr(settings, name)
    if not (isinstance(value, kind) and value >= least):  # type: ignore[operator]
        what = "whole number" if kind is Integral else "number"
        raise ValueError(f"{name} must be a {what} of at least {least}, not {value!r}.")


def _row_count(settings: Settings, name: str, rows: int) -> int:
    value = getattr(settings, name)
    if isinstance(value, float | np.floating) and 0 < value <= 1:
        return math.ceil(value * rows)
    _check(settings, name, Integral, least=1)
    return value
