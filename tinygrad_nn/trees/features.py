"""The three kinds of feature: how each is coded as numbers, and how its tests read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn.data.columns import read_column, split_columns

KINDS = ("continuous", "binary", "categorical")


@dataclass
class Feature:
    """One column of X. A category is coded as its position, so k of them need no k columns."""

    name: str
    kind: str
    categories: list[str]

    def encode(self, column: np.ndarray) -> Any:
        """Numbers for which a row goes left if `code <= threshold`, or `==` for a category."""
        is_text = column.dtype == object
        if self.kind == "categorical":
            if len(column) and not is_text:
                raise ValueError(f"Column {self.name!r} held text in fit, but now holds numbers.")
            codes = {category: code for code, category in enumerate(self.categories)}
            return [codes.get(value, -1) for value in column]  # an unseen one matches no test
        if is_text:
            try:
                column = column.astype(np.float64)
            except ValueError as error:
                raise ValueError(f"Column {self.name!r} held numbers in fit: {error}.") from None
            column = read_column(column, f"Column {self.name!r}")
        # A binary feature is flipped, so that its 1s go left as in the lecture.
        return column <= 0.5 if self.kind == "binary" else column

    def test(self, below: float, above: float) -> str:
        """The words for a split whose last code on the left is `below`; `above` is the next."""
        if self.kind == "categorical":
            return f"{self.name} = {self.categories[int(below)]}"
        if self.kind == "binary":
            return f"{self.name} = 1"
        exact = float(midpoint(below, above))
        slack = (above / 2 - below / 2) / 1000
        for digits in range(6, 18):  # 17 digits give any float64 exactly
            text = f"{exact:.{digits}g}"
            if below <= float(text) < above and abs(float(text) - exact) <= slack:
                break
        return f"{self.name} <= {text}"


def midpoint(below: Any, above: Any) -> np.ndarray:
    """A threshold with `below <= threshold < above`, even for huge or neighbouring floats."""
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def categorical(features: list[Feature]) -> np.ndarray:
    """Which features are tested with `==`."""
    return np.array([feature.kind == "categorical" for feature in features])


def learn_features(X: Any) -> tuple[list[Feature], bool, np.ndarray]:
    """The features of X, whether X named them, and its codes with one row per feature."""
    names, raw = split_columns(X)
    used_names = names or [f"x{index}" for index in range(len(raw))]
    columns = _read_columns(used_names, raw)
    features = list(map(_feature, used_names, columns))
    return features, names is not None, _encode(features, columns)


def encode_rows(X: Any, features: list[Feature], named: bool) -> np.ndarray:
    """The codes of new rows. Columns are matched by name if they have names now and had in fit."""
    names, raw = split_columns(X, width=len(features))
    wanted = [feature.name for feature in features]
    if named and names is not None:
        by_name = dict(zip(names, raw, strict=True))
        if absent := [name for name in wanted if name not in by_name]:
            raise ValueError(f"X lacks the columns {absent} that fit saw. It has {names}.")
        raw = [by_name[name] for name in wanted]
    if len(raw) != len(features):
        raise ValueError(f"X has {len(raw)} features, but the tree was fitted on {len(features)}.")
    return _encode(features, _read_columns(wanted, raw))


def _feature(name: str, column: np.ndarray) -> Feature:
    if column.dtype == object:
        return Feature(name, "categorical", sorted(map(str, set(column))))
    is_binary = ((column == 0) | (column == 1)).all()
    return Feature(name, "binary" if is_binary else "continuous", [])


def _read_columns(names: list[str], raw: list[Any]) -> list[np.ndarray]:
    columns = [read_column(data, f"Column {name!r}") for name, data in zip(names, raw, strict=True)]
    lengths = [len(column) for column in columns]
    if len(set(lengths)) != 1:
        raise ValueError(f"X needs one or more columns of equal length, but has lengths {lengths}.")
    return columns


def _encode(features: list[Feature], columns: list[np.ndarray]) -> np.ndarray:
    return np.array(list(map(Feature.encode, features, columns)), dtype=np.float64)
