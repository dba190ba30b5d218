"""A fitted tree to and from the description and arrays of a saved file."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from tinygrad_nn.data.reading import read_column
from tinygrad_nn.trees.features import KINDS, Feature, of_kind, threshold_between
from tinygrad_nn.trees.nodes import Fitted
from tinygrad_nn.trees.structure import Stop, Structure


def pack(tree: Fitted) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    description = {
        "features": [asdict(feature) for feature in tree.structure.features],
        "named": tree.named,
        "classes": None if tree.classes is None else tree.classes.tolist(),
        "impurity": tree.impurity_name,
    }
    names = [field.name for field in fields(Structure) if field.name != "features"]
    return description, {name: getattr(tree.structure, name) for name in names}


def unpack(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
    """The reverse of `pack`. It trusts nothing, so a damaged file fails here and not later."""
    features = [Feature(**feature) for feature in description["features"]]
    for feature in features:
        texts = [feature.name] + feature.categories
        if feature.kind not in KINDS or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"the feature {feature.name!r} is malformed")
    if "below" in arrays:
        arrays = _from_format_1(dict(arrays), features)
    structure = Structure(**arrays, features=features)
    classes = description["classes"]
    structure.check(outputs=1 if classes is None else len(classes))
    if classes is not None:
        classes = read_column(list(classes), "The list of classes")
        if (structure.values < 0).any() or (structure.values.sum(1) != structure.samples).any():
            raise ValueError("it is damaged: its class counts do not add up.")
    named, impurity_name = bool(description["named"]), str(description["impurity"])
    return Fitted(structure, named, classes, impurity_name)


def _from_format_1(arrays: dict[str, np.ndarray], features: list[Feature]) -> dict[str, np.ndarray]:
    """It has a line for every node, and the codes either side of each threshold."""
    searched = np.isin(arrays["stop"], Stop.AFTER_SEARCH)
    gains, below, above = (arrays.pop(name)[searched] for name in ("gains", "below", "above"))
    thresholds = np.where(of_kind(features, "categorical"), below, threshold_between(below, above))
    return arrays | {"gains": gains, "thresholds": thresholds}
