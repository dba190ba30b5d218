"""Polynomial features, and the lecture's regularised linear regression on them."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from tinygrad_nn.data.reading import Data, column_names, read
from tinygrad_nn.diagnose.errors import FLOAT, quantities
from tinygrad_nn.diagnose.splitting import count_rows
from tinygrad_nn.nn.component import number, whole_number
from tinygrad_nn.support.estimator import Estimator, not_fitted, r_squared

MAX_COLUMNS, MAX_NUMBERS = 100_000, 200_000_000


def polynomial_features(X: Any, degree: int) -> Any:
    """Every product of 1 to `degree` features. A pandas frame gives one with named columns.

    >>> polynomial_features([[2, 3]], 2)  # a, b, a², ab, b²
    array([[2., 3., 4., 6., 9.]])
    """
    x, degree = read(X, "X", FLOAT).astype(FLOAT), whole_number("degree", degree)
    x = x.reshape(len(x), -1)
    count = math.comb(x.shape[1] + degree, degree) - 1
    if count > MAX_COLUMNS or count * len(x) > MAX_NUMBERS:
        raise ValueError(
            f"Degree {degree} makes {count:,} columns of {len(x):,} rows. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_NUMBERS:,} numbers. Use a lower degree."
        )
    terms = [
        Counter(factors)  # each column's power
        for n in range(1, degree + 1)
        for factors in combinations_with_replacement(range(x.shape[1]), n)
    ]
    features = np.column_stack([math.prod(x[:, j] ** p for j, p in t.items()) for t in terms])
    if not hasattr(X, "iloc") or X.ndim == 1:
        return features
    names = [" ".join(f"{X.columns[j]}" + f"^{p}" * (p > 1) for j, p in t.items()) for t in terms]
    return type(X)(features, index=X.index, columns=names)


@dataclass(eq=False)
class PolynomialRegression(Estimator):
    """The exact minimum of 1/2m · Σ(ŷ − y)² + λ/2m · Σw², on scaled polynomial features.

    Each feature is scaled by its mean and sample deviation (ddof = 1) in the training set.

    >>> PolynomialRegression(degree=2).fit([0, 1, 2], [0, 1, 4]).predict([5]).round(6)
    array([25.])
    """

    degree: int = 1
    lam: float = 0.0
    _estimator_type = "regressor"

    def fit(self, X: Data, y: Data, scale_by: Data | None = None) -> Self:
        """`scale_by` gives the deviations in place of X: the whole set, when X is a small part."""
        count_rows((X, y))
        self.columns, lam = column_names(X), number("lam", self.lam)
        features, y = self._features(X), read(y, "y", FLOAT).astype(FLOAT)
        self.mean, self.b = features.mean(axis=0), y.mean(axis=0)
        measured = features if scale_by is None else self._features(scale_by)
        deviation = measured.std(axis=0, ddof=min(1, len(measured) - 1))
        varies = np.ptp(features, axis=0) > 0
        self.deviation = np.where(varies, deviation, np.inf)  # a constant feature is ignored
        u, s, vt = np.linalg.svd((features - self.mean) / self.deviation, full_matrices=False)
        kept = s > s[0] * max(features.shape) * np.finfo(FLOAT).eps  # the rest is rounding
        shrink = s[kept] / (s[kept] ** 2 + lam)
        self.w = (vt[kept].T * shrink) @ (u[:, kept].T @ (y - self.b))
        return self

    def predict(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            raise not_fitted(self)
        features = self._features(X)
        if features.shape[1] != len(self.w):
            raise ValueError(f"X has shape {np.shape(X)}: not the features that fit was given.")
        return (features - self.mean) / self.deviation @ self.w + self.b

    def score(self, X: Data, y: Data) -> float:
        """R² = 1 - mean((y - prediction)²) / Var(y)."""
        count_rows((X, y))
        predicted = self.predict(X)
        return r_squared(quantities(y, predicted), predicted)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "w")

    def _features(self, X: Data) -> np.ndarray:
        return polynomial_features(read(X, "X", FLOAT, self.columns), self.degree)
