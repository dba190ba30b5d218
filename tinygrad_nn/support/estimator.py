"""scikit-learn's conventions, so that its pipelines and searches take our models."""

import sys
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from tinygrad_nn.support.text import suggest


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


@dataclass(eq=False)
class Estimator:
    """A dataclass whose fields are its settings. What `fit` learns has names that end in `_`."""

    _estimator_type: ClassVar[str]  # "classifier" or "regressor"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: object) -> Self:
        known = self.get_params()
        for name in params:
            if name not in known:
                raise ValueError(f"Unknown parameter {name!r}. {suggest(name, known)}")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # only scikit-learn calls this method

        tags = utils.Tags(self._estimator_type, utils.TargetTags(required=True))
        if self._estimator_type == "classifier":
            tags.classifier_tags = utils.ClassifierTags()
        else:
            tags.regressor_tags = utils.RegressorTags()
        return tags


def not_fitted(model: object) -> Exception:
    """scikit-learn's own error if it is loaded, as it is in any program that catches that error."""
    kind = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    return kind(f"This {type(model).__name__} is not fitted yet: call fit(X, y) first.")


def r_squared(y: np.ndarray, predicted: np.ndarray) -> float:
    """1 - mean((y - predicted)²) / Var(y), averaged over columns. A constant y gives 1 or 0."""
    error, varies = np.mean((y - predicted) ** 2, axis=0), np.ptp(y, axis=0) > 0
    return float(np.mean(np.where(varies, 1 - error / np.where(varies, y.var(0), 1), error == 0)))
