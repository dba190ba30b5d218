"""To Keras, `predict` means a network's outputs; to scikit-learn, a classifier's classes."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.data.reading import Data
from tinygrad_nn.nn.activations import sigmoid, softmax
from tinygrad_nn.support.estimator import Estimator


class Classifier:
    """What scikit-learn's `clone` makes of a classifier. The network itself is in `model`."""

    _estimator_type = "classifier"
    __sklearn_tags__ = Estimator.__sklearn_tags__

    def __init__(self, model: Any) -> None:
        self.model, self._has_columns = model, False

    def fit(self, x: Data, y: ArrayLike, **options: Any) -> Self:
        self.model.fit(x, y, **options)
        self.classes_ = np.arange(max(2, self.model.output_shape[-1]))
        self._has_columns = np.shape(y)[1:] == self.classes_.shape
        return self

    def predict(self, x: Data) -> np.ndarray:
        """The classes, one-hot if y was."""
        classes = self.model.predict_classes(x)
        is_one_hot = self._has_columns and classes.ndim == 1
        return np.equal.outer(classes, self.classes_).astype(int) if is_one_hot else classes

    def predict_proba(self, x: Data) -> np.ndarray:
        """A column for each class."""
        answers, p = self.model.answers_for(x), self.model.predict(x)
        if answers.are_logits:
            p = np.asarray(softmax(p) if answers.one_class else sigmoid(p))
        return np.column_stack([1 - p, p]) if p.size == len(p) else p

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("model"), name)  # a copy has no model at first
