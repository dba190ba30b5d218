"""A fitted tree to and from the description and arrays of a saved file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tinygrad_nn.data.reading import read_column
from tinygrad_nn.trees.features import KINDS, Feature, of_kind, threshold_between
from tinygrad_nn.trees.structure import Stop, Structure

ARRAYS = "depth", "stop", "feature", "samples", "impurity", "values", "gains", "thresholds"


def pack(tree: Structure) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    description = {
        "features": [asdict(feature) for feature in tree.features],
        "named": tree.named,
        "classes": None if tree.classes is None else tree.classes.tolist(),
        "impurity": tree.impurity_name,
    }
    return description, {name: getattr(tree, name) for name in ARRAYS}


def unpack(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Structure:
    """The reverse of `pack`. It trusts nothing, so a damaged file fails here and not later."""
    features = [Feature(**feature) for feature in description["features"]]
    for feature in features:
        texts = [feature.name] + feature.categories
        if feature.kind not in KINDS or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"the feature {feature.name!r} is malformed")
    if "below" in arrays:
        arrays = _from_format_1(dict(arrays), features)
    if (classes := description["classes"]) is not None:
        classes = read_column(list(classes), "The list of classes")
    named, impurity_name = bool(description["named"]), str(description["impurity"])
    tree = Structure(features, named, classes, impurity_name, **arrays)
    _check(tree)
    return tree


def _from_format_1(arrays: dict[str, np.ndarray], features: list[Feature]) -> dict[str, np.ndarray]:
    """It has a line for every node, and the codes either side of each threshold."""
    searched = np.isin(arrays["stop"], Stop.AFTER_SEARCH)
    gains, below, above = (arrays.pop(name)[searched] for name in ("gains", "below", "above"))
    thresholds = np.where(of_kind(features, "categorical"), below, threshold_between(below, above))
    return arrays | {"gains": gains, "thresholds": thresholds}


def _check(tree: Structure) -> None:
    count, width = len(tree.stop), len(tree.features)
    outputs = 1 if tree.classes is None else len(tree.classes)
    whole = tree.depth, tree.stop, tree.feature, tree.samples
    _need("nodes", count > 0 and all(a.shape == (count,) for a in (*whole, tree.impurity)))
    _need("nodes", all(array.dtype == np.int64 for array in whole))
    _need("splits", tree.gains.shape == tree.thresholds.shape == (tree.line.max() + 1, width))
    _need("splits", tree.thresholds.dtype == float and np.isfinite(tree.thresholds).all())
    _need("values", tree.values.shape == (count, outputs) and np.isfinite(tree.values).all())
    _need("row counts", tree.samples > 0)
    _need("stopping reasons", (tree.stop >= 0) & (tree.stop < len(Stop.WORDS)))
    _need("features", (tree.feature >= 0) & (tree.feature < width))
    parents = np.flatnonzero(tree.stop == Stop.NONE)
    _need("children", count == 2 * len(parents) + 1 and tree.depth[0] == 0)
    _need("children", tree.depth[1:] == tree.depth[parents].repeat(2) + 1)  # so, no loops
    _need("gains", np.isfinite(tree.of_splits(tree.gains)))
    for column in np.flatnonzero(of_kind(tree.features, "categorical")):
        codes = tree.thresholds[~np.isnan(tree.gains[:, column]), column]
        _need("categories", np.isin(codes, range(len(tree.features[column].categories))))
    if tree.classes is not None:
        _need("class counts", (tree.values >= 0).all(1) & (tree.values.sum(1) == tree.samples))


def _need(part: str, holds: bool | np.bool_ | np.ndarray) -> None:
    if not np.all(holds):
        raise ValueError(f"it is damaged: its {part} do not form a tree.")
