"""The classifier and the regressor, with scikit-learn's conventions but no need for it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.data.reading import Data, check_paired, read_column
from tinygrad_nn.support import storage
from tinygrad_nn.support.estimator import Estimator, not_fitted, r_squared
from tinygrad_nn.support.text import suggest
from tinygrad_nn.trees import saving
from tinygrad_nn.trees.criteria import Entropy, Gini, Level, Variance
from tinygrad_nn.trees.features import encode_rows, learn_features
from tinygrad_nn.trees.growing import Settings, grow
from tinygrad_nn.trees.nodes import Node
from tinygrad_nn.trees.picture import describe_tree
from tinygrad_nn.trees.structure import Structure
from tinygrad_nn.viz.diagram import Diagram

MAX_CLASSES = 1000  # every node keeps a count of each
MAX_TARGET = 1e150  # its square must fit in a float64


class DecisionTree(Settings, Estimator, ABC):
    """What both kinds of tree share. Printing a fitted tree shows its rules."""

    _criteria: ClassVar[dict[str, type[Level]]]

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Grow the tree. X is an array, a list of rows, a dict of columns or a data frame."""
        if self.criterion not in self._criteria:
            hint = suggest(str(self.criterion), self._criteria)
            raise ValueError(f"Unknown criterion {self.criterion!r}. {hint}")
        criterion = self._criteria[self.criterion]
        features, named, codes = learn_features(X)
        targets, classes = self._targets(_read_y(X, y, rows=len(codes)))
        arrays = grow(codes, features, targets, criterion, self)
        self.fitted_ = Structure(features, named, classes, criterion.__name__.lower(), **arrays)
        return self

    def apply(self, X: Data) -> np.ndarray:
        """The number of the leaf that each row reaches: look it up with `node`."""
        return self._tree.leaves(encode_rows(X, self._tree.features, self._tree.named))

    def node(self, index: int) -> Node:
        """The node with this number. They count from 0 at the root, level by level."""
        if not 0 <= index < self.node_count:
            raise IndexError(f"There is no node {index}: they run from 0 to {self.node_count - 1}.")
        return Node(self._tree, int(index))

    @property
    def root(self) -> Node:
        return self.node(0)

    @property
    def node_count(self) -> int:
        return len(self._tree.depth)

    def rules(self, max_depth: int | None = 20) -> str:
        """The tree as nested if and else, cut below `max_depth`."""
        return self.root.rules(max_depth)

    def describe(self, max_depth: int | None = 4) -> Diagram:
        """What `tn.draw(tree)` shows, cut below `max_depth`."""
        return describe_tree(self.root, max_depth)

    def get_depth(self) -> int:
        return int(self._tree.depth.max())

    def get_n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of Σ rows · gain over all the splits; zeros if nothing is gained."""
        tree, splits = self._tree, self._tree.left >= 0
        gained = tree.samples[splits] * tree.of_splits(tree.gains)
        totals = np.bincount(tree.feature[splits], gained, minlength=self.n_features_in_)
        return totals / (totals.sum() or 1)

    @property
    def n_features_in_(self) -> int:
        return len(self._tree.features)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._tree.named:
            raise AttributeError("The columns given to fit had no names.")
        return np.array([feature.name for feature in self._tree.features], dtype=object)

    def save(self, path: storage.FilePath) -> None:
        """Write one safetensors file, for `load_tree`. A failed save keeps the old file."""
        description, arrays = saving.pack(self._tree)
        description["params"] = self.get_params() | {"random_state": None}
        storage.write(path, "tree", description, arrays)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def __str__(self) -> str:
        return self.rules() if hasattr(self, "fitted_") else repr(self)

    @property
    def _tree(self) -> Structure:
        if not hasattr(self, "fitted_"):
            raise not_fitted(self)
        return self.fitted_

    @abstractmethod
    def _targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """y as the criterion takes it, and the classes if there are any."""


@dataclass(kw_only=True, eq=False)
class DecisionTreeClassifier(DecisionTree):
    """At each node, takes the test with the highest gain = H(node) - Σ share · H(child).

    >>> animals = {"ears": ["pointy", "floppy", "pointy", "pointy"], "kg": [4, 5, 3, 12]}
    >>> tree = DecisionTreeClassifier().fit(animals, ["cat", "dog", "cat", "dog"])
    >>> tree.root.test, tree.root.gain
    ('kg <= 4.5', 1.0)
    >>> tree.predict({"ears": "oval", "kg": 3.5}).tolist()
    ['cat']
    """

    criterion: str = "entropy"
    _criteria = {"entropy": Entropy, "log_loss": Entropy, "gini": Gini}
    _estimator_type = "classifier"

    @property
    def classes_(self) -> np.ndarray:
        """The labels seen in `fit`, sorted."""
        return np.asarray(self._tree.classes)

    def predict(self, X: Data) -> np.ndarray:
        """The commonest class in each row's leaf."""
        return self.classes_[self._tree.commonest[self.apply(X)]]

    def predict_proba(self, X: Data) -> np.ndarray:
        """Each class's share of each row's leaf, with columns in the order of `classes_`."""
        counts = self._tree.values[self.apply(X)]
        return counts / counts.sum(axis=1, keepdims=True)

    def score(self, X: Data, y: ArrayLike) -> float:
        """Accuracy: the share of rows that are predicted right."""
        predicted = self.predict(X)
        labels = _read_y(X, y, rows=len(predicted))
        if (labels.dtype == object) != (predicted.dtype == object):
            raise ValueError(f"y has labels like {labels[0]!r}, but fit saw {self.classes_}.")
        return float(np.mean(predicted == labels))

    def _targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes, targets = np.unique(y, return_inverse=True)
        fix = "To predict a quantity, use DecisionTreeRegressor."
        if y.dtype.kind == "f" and (y % 1).any():
            row = np.flatnonzero(y % 1)[0]
            raise ValueError(f"y has {y[row]} in row {row}, which is not a class label. {fix}")
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"y has {len(classes)} classes, and the limit is {MAX_CLASSES}. {fix}")
        # NumPy sorts small integers in linear time.
        return targets.astype(np.min_scalar_type(len(classes))), classes


@dataclass(kw_only=True, eq=False)
class DecisionTreeRegressor(DecisionTree):
    """At each node, takes the test with the highest gain = Var(node) - Σ share · Var(child).

    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 12, 30, 34])
    >>> tree.predict([[0], [7]]).tolist()
    [11.0, 32.0]
    """

    criterion: str = "squared_error"
    _criteria = {"squared_error": Variance}
    _estimator_type = "regressor"

    def predict(self, X: Data) -> np.ndarray:
        """The mean target in each row's leaf."""
        return self._tree.values[self.apply(X), 0]

    def score(self, X: Data, y: ArrayLike) -> float:
        """R² = 1 - mean((y - prediction)²) / Var(y). For a constant y: 1 if exact, or else 0."""
        predicted = self.predict(X)
        targets, _ = self._targets(_read_y(X, y, rows=len(predicted)))
        return r_squared(targets, predicted)

    def _targets(self, y: np.ndarray) -> tuple[np.ndarray, None]:
        if y.dtype == object:
            raise ValueError(f"y holds text, like {y[0]!r}. For labels use DecisionTreeClassifier.")
        targets = y.astype(np.float64)
        if np.abs(targets).max() > MAX_TARGET:
            raise ValueError(
                f"y goes beyond +/-{MAX_TARGET:g}, too large to square. Scale it down."
            )
        return targets, None


def load_tree(path: storage.FilePath) -> DecisionTreeClassifier | DecisionTreeRegressor:
    """The tree that `tree.save(path)` wrote. A damaged file gives a ValueError that names it."""
    description, arrays = storage.read(path, "tree")
    with storage.reading(path):
        fitted = saving.unpack(description, arrays)
        kind = DecisionTreeRegressor if fitted.classes is None else DecisionTreeClassifier
        tree = kind(**description["params"])
    tree.fitted_ = fitted
    return tree


def _read_y(X: Data, y: ArrayLike, rows: int) -> np.ndarray:
    check_paired(X, y)
    column = read_column(y, "y")
    if len(column) != rows or rows == 0:
        raise ValueError(
            f"X has {rows} rows and y has {len(column)}. They need the same number, at least one."
        )
    return column
