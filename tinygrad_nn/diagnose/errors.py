"""J_train, J_cv and J_test: how wrong the predictions are, without any penalty."""

from typing import Protocol

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.data import checks
from tinygrad_nn.data.classes import decide
from tinygrad_nn.data.numbers import as_array
from tinygrad_nn.data.reading import Data, check_paired, read, read_cells
from tinygrad_nn.diagnose.splitting import count_rows
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.nn.outputs import Answers
from tinygrad_nn.support.text import suggest

METRICS = {"misclassification": "misclassification rate", "squared": "squared error / 2"}
FLOAT = np.dtype(np.float64)


class Predictor(Protocol):
    """A network, a tree, or a model from another library."""

    def predict(self, X: Data, /) -> object: ...


class SquaredError(float):
    """A number that remembers its kind, so that `bias_variance` never takes it for a rate."""


def error(model: Predictor, X: Data, y: Data, metric: str | None = None) -> float:
    """The share of wrong labels for a classifier, and 1/2m · Σ(ŷ − y)² for any other model.

    `metric` is "misclassification" or "squared", if the model's own kind is not what you want.
    Predictions that are not finite give NaN.

    >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
    >>> error(model, [1, 2], [2, 8])
    4.0
    """
    value, metric = measure(model, X, y, metric)
    return SquaredError(value) if metric == "squared" else value


def check_metric(metric: str | None) -> None:
    if metric is not None and metric not in METRICS:
        raise ValueError(f"Unknown metric {metric!r}. {suggest(str(metric), METRICS)}")


def measure(model: Predictor, X: Data, y: Data, metric: str | None) -> tuple[float, str]:
    """The error, and the name of the metric that was used."""
    check_metric(metric)
    check_paired(X, y)
    if isinstance(model, nn.Model):
        y = read(y, "y", FLOAT, model.target_columns)
    y, outputs = _columns(read_cells(y, "y")), _columns(as_array(value_of(model.predict(X))))
    count_rows((outputs, y))
    metric = metric or ("misclassification" if classifies(model, X, outputs, y) else "squared")
    if outputs.dtype.kind == "f" and not np.isfinite(outputs).all():
        return np.nan, metric
    if metric == "squared":
        if isinstance(getattr(model, "loss", None), nn.losses.Crossentropy):
            checks.check_probabilities(outputs, "The output", "Logits have no squared error.")
        y = quantities(y, outputs)
        with np.errstate(over="ignore"):
            return float(np.sum((outputs.astype(FLOAT) - y) ** 2) / (2 * len(y))), metric
    predicted, true = _labels(model, X, outputs, y)
    return float(np.mean(predicted != true)), metric


def quantities(y: Data, predicted: Array) -> Array:
    """`y` as float64, in the shape of the predictions."""
    y = read(y, "y", FLOAT).astype(FLOAT)
    return checks.aligned(y, predicted.shape, predicted.shape, "Check the columns of y.")


def _columns(array: Array) -> Array:
    """With a row per example, and at least one column."""
    return array[:, None] if array.ndim == 1 else array


def _is_whole(array: Array) -> bool:
    return array.dtype.kind != "f" or np.array_equal(array, array.round())


def classifies(model: Predictor, X: Data, outputs: Array, y: Array) -> bool:
    if outputs.size > y.size:  # a score for each class, against one label
        return True
    if isinstance(model, nn.Model):
        if isinstance(getattr(model, "loss", None), nn.losses.PerOutputLoss):
            return model.loss.is_classifier
        answers = model.answers_for(X)
        is_yes_or_no = hasattr(model, "loss") and answers.are_logits and not answers.one_class
        return bool(answers.squash or is_yes_or_no) and _is_whole(y)
    if any(hasattr(model, sign) for sign in ("classes_", "_estimator_type", "__sklearn_tags__")):
        return hasattr(model, "classes_") or getattr(model, "_estimator_type", "") == "classifier"
    if "O" in (outputs.dtype.kind, y.dtype.kind):
        return True
    # Prices can be whole numbers too, but a classifier's answers are among the labels.
    return _is_whole(outputs) and _is_whole(y) and bool(np.isin(outputs, y).mean() >= 0.5)


def _labels(model: Predictor, X: Data, outputs: Array, y: Array) -> tuple[Array, Array]:
    """The predicted and the true labels, in the same form."""
    if outputs.size > y.size:
        y = checks.aligned(read(y, "y", FLOAT), outputs.shape[:-1], outputs.shape)
        checks.check_labels(y, outputs.shape[-1])
        return decide(outputs, one_class=True), y
    y = checks.aligned(y, outputs.shape, outputs.shape, "Give y in the form that fit was given.")
    if isinstance(model, nn.Model):
        answers, lowest = model.answers_for(X), -1  # the hinge loss's no
    elif not _is_whole(outputs):
        answers, lowest = Answers(one_class=False), 0
    elif (y.dtype == object) != (outputs.dtype == object):
        raise ValueError(f"y is like {y.item(0)!r}, but the model predicts {outputs.item(0)!r}.")
    else:
        return outputs, y  # these are labels already

    if isinstance(model, nn.Model) and hasattr(model, "loss"):
        model.loss.prepare(y, y.shape, FLOAT)  # it knows which targets make sense
        one_class = answers.one_class
    else:
        one_class = y.shape[-1] > 1 and bool(np.all(y.sum(axis=-1) == 1))
    if not one_class:
        rule = "one output can only say yes or no. For quantities, pass metric='squared'."
        checks.refuse(~((lowest <= y) & (y <= 1)), y, "y", rule)
    return decide(outputs, one_class, answers.cut), decide(y, one_class)
