"""Losses: `loss(y_true, y_pred)` is the mean, over examples, of how wrong the prediction is."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops import neural
from tinygrad_nn.autograd.protocols import is_tracked
from tinygrad_nn.data import checks
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import Array, DuckArray, Shape, value_of
from tinygrad_nn.nn.activations import as_tensor
from tinygrad_nn.nn.component import Component, by_name, choose, number, snake_case

EPSILON = 1e-7  # plain probabilities are kept this far from 0 and 1, as in Keras
WHOLE = np.dtype(np.int64)


class Loss(Component):
    """Subclass this and write `call`, or give `compile` a function of (y_true, y_pred).

    >>> class Quartic(Loss):
    ...     def call(self, y_true, y_pred):
    ...         return (y_pred - y_true) ** 4
    >>> Quartic()([0, 0], [0.0, 2.0]).item()
    8.0
    """

    is_classifier = False

    @property
    def name(self) -> str:
        return snake_case(type(self).__name__)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        if is_tracked(y_true) and not is_tracked(y_pred):
            raise TypeError("The targets come first: write loss(y_true, y_pred).")
        y_pred = as_tensor(y_pred)
        if y_pred.activation == "softmax" and y_pred.shape[-1] == 1:
            raise ValueError(
                "A softmax over one unit is always 1. For two classes use Dense(1, 'sigmoid') "
                "with BinaryCrossentropy, or two units."
            )
        y_true = self.prepare(_as_array(y_true), y_pred.shape, y_pred.dtype)
        if sample_weight is None:
            return self._mean(y_true, y_pred)
        return _weighted(as_tensor(self.call(y_true, y_pred)), sample_weight).mean()

    def _mean(self, y_true: Array, y_pred: Tensor) -> Tensor:
        return as_tensor(self.call(y_true, y_pred)).mean()

    def prepare(self, y: Array, outputs: Shape, dtype: np.dtype) -> Array:
        """The targets in the form that `call` takes, for outputs of this shape and dtype."""
        y = y.reshape(outputs) if checks.is_alignable(y.shape, outputs) else y
        if y.shape[:1] != outputs[:1] and y.ndim:
            raise ValueError(f"The targets have shape {y.shape}, but the outputs have {outputs}.")
        # Whole numbers can still index, but are widened: in uint8, 0 − 1 is 255.
        return _cast(y, dtype if y.dtype.kind == "f" else WHOLE)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        """The loss of each example, or of each output."""
        raise NotImplementedError(f"{type(self).__name__} needs a call(y_true, y_pred) method.")

    def sees_logits(self, y_pred: Tensor) -> bool:
        """Whether these outputs mean "yes" above 0, where probabilities would above 0.5."""
        return False


class FunctionLoss(Loss):
    """What `compile` makes of a function of (y_true, y_pred)."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return self.function(y_true, y_pred)


class PerOutputLoss(Loss):
    """A loss with one target for each output."""

    advice = ""

    def prepare(self, y: Array, outputs: Shape, dtype: np.dtype) -> Array:
        y = checks.aligned(y, outputs, outputs, self.advice)
        self.check(y)
        return _cast(y, dtype)

    def check(self, y: Array) -> None:
        """Raise an error for targets that make no sense for this loss."""


class MeanSquaredError(PerOutputLoss):
    """(ŷ − y)². The lecture's cost is half of this.

    >>> MeanSquaredError()([0, 0], [1, 3]).item()
    5.0
    """

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return np.square(y_pred - y_true)


class MeanAbsoluteError(PerOutputLoss):
    """|ŷ − y|.

    >>> MeanAbsoluteError()([0, 0], [1, 3]).item()
    2.0
    """

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return abs(y_pred - y_true)


class Huber(PerOutputLoss):
    """e²/2 for an error |e| up to delta, and delta · (|e| − delta/2) beyond: outliers pull less.

    >>> Huber(delta=1.0)([0, 0], [1, 3]).item()
    1.5
    """

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = number("delta", delta)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        error = abs(y_pred - y_true)
        return np.where(error <= self.delta, error**2 / 2, self.delta * (error - self.delta / 2))


class Hinge(PerOutputLoss):
    """max(0, 1 − y·ŷ) for y = ±1. A label of 0 stands for −1.

    >>> Hinge()([1, 0], [2.0, 0.5]).item()
    0.75
    """

    is_classifier = True

    def check(self, y: Array) -> None:
        checks.check_among(y, (-1, 0, 1), "the hinge loss takes labels of ±1, or of 0 and 1.")

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return neural.relu(1 - np.where(y_true > 0, y_pred, -y_pred))

    def sees_logits(self, y_pred: Tensor) -> bool:
        return y_pred.activation not in ("sigmoid", "softmax")


class Crossentropy(PerOutputLoss):
    """−log of the probability given to the truth, computed from the logits wherever they are known.

    Rounding a probability to 0 or 1 loses its logarithm; the logits z still have it.
    """

    is_classifier = True
    squash = "softmax"  # the activation that turns this loss's logits into probabilities

    def __init__(self, from_logits: bool = False) -> None:
        self.from_logits = bool(from_logits)

    def sees_logits(self, y_pred: Tensor) -> bool:
        return self.from_logits and y_pred.activation not in ("sigmoid", "softmax")

    def logits(self, y_pred: Tensor) -> Tensor | None:
        """The logits behind `y_pred`, or None if it holds plain probabilities."""
        made_by = y_pred.activation
        if made_by == self.squash:
            return y_pred.logits
        if self.sees_logits(y_pred):
            return y_pred
        if made_by == "sigmoid" or (made_by == "softmax" and self.from_logits):
            raise ValueError(
                f"{type(self).__name__} is for {self.squash} outputs, but these are {made_by}. Use "
                "softmax with a categorical loss for one class per row, and sigmoid with "
                "BinaryCrossentropy for independent yes/no labels."
            )
        fix = f"Pass from_logits=True to {type(self).__name__}, or end with a {self.squash}."
        if made_by not in (None, "softmax"):
            raise ValueError(f"The output is {made_by}, so it holds no probabilities. {fix}")
        checks.check_probabilities(y_pred, "y_pred", fix)
        return None


class BinaryCrossentropy(Crossentropy):
    """−y·log(p) − (1 − y)·log(1 − p), where p = sigmoid(z). Several outputs make it multi-label.

    >>> BinaryCrossentropy(from_logits=True)([1, 0], [1000.0, 1000.0]).item()
    500.0
    """

    squash = "sigmoid"
    advice = "For one label out of several classes, use SparseCategoricalCrossentropy."

    def check(self, y: Array) -> None:
        advice = "If labels are 1 and 2, these look 1-based: pass y - 1. For ±1, pass y > 0. "
        checks.check_probabilities(y, "y", advice + self.advice)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        if (z := self.logits(y_pred)) is not None:
            return neural.sigmoid_cross_entropy(z, y_true)
        p = y_pred.clip(EPSILON, 1 - EPSILON)
        return -y_true * np.log(p) - (1 - y_true) * np.log(1 - p)


class CategoricalCrossentropy(Crossentropy):
    """−Σ y·log(p), where p = softmax(z) and each row of y is one-hot.

    >>> CategoricalCrossentropy(from_logits=True)([[0, 1]], [[1000.0, 0.0]]).item()
    1000.0
    """

    advice = "For class labels such as 0, 1, 2, use SparseCategoricalCrossentropy."

    def check(self, y: Array) -> None:
        checks.check_distributions(y)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        if (z := self.logits(y_pred)) is not None:
            return neural.softmax_cross_entropy(z, y_true)
        return -(y_true * _log_probabilities(y_pred)).sum(axis=-1)


class SparseCategoricalCrossentropy(Crossentropy):
    """−log(p[y]), where p = softmax(z) and y is a class label from 0 to K − 1.

    >>> SparseCategoricalCrossentropy(from_logits=True)([1], [[1000.0, 0.0]]).item()
    1000.0
    """

    advice = "For one-hot rows, use CategoricalCrossentropy."

    def prepare(self, y: Array, outputs: Shape, dtype: np.dtype) -> Array:
        if outputs[-1:] in ((), (1,)):
            raise ValueError(
                "A softmax over one unit is always 1. Give the last layer one unit per class, or "
                "use one sigmoid unit with BinaryCrossentropy."
            )
        y = checks.aligned(y, outputs[:-1], outputs, self.advice)
        checks.check_labels(y, outputs[-1])
        return _cast(value_of(y), WHOLE)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        one_hot = y_true[..., None] == np.arange(y_pred.shape[-1])
        if (z := self.logits(y_pred)) is not None:
            return neural.softmax_cross_entropy(z, one_hot.astype(z.dtype))
        return -np.where(one_hot, _log_probabilities(y_pred), 0).sum(axis=-1)

    def _mean(self, y_true: Array, y_pred: Tensor) -> Tensor:
        if self.has_built_in("call") and (z := self.logits(y_pred)) is not None:
            return neural.mean_cross_entropy(z, y_true)
        return super()._mean(y_true, y_pred)


def _weighted(losses: Tensor, sample_weight: Any) -> Tensor:
    weights = _as_array(sample_weight).astype(losses.dtype)
    weights = weights[:, 0] if weights.shape[1:] == (1,) else weights
    if weights.shape != losses.shape[: weights.ndim]:
        raise ValueError(
            f"Got weights of shape {weights.shape} for losses of shape {losses.shape}. Give one "
            "weight per example, and let a loss of your own return one value per example."
        )
    if (values := checks.numbers_in(weights)) is not None:
        checks.refuse(~(values >= 0), values, "sample_weight", "a weight must be at least 0.")
    return losses * weights.reshape(weights.shape + (1,) * (losses.ndim - weights.ndim))


def _log_probabilities(p: Tensor) -> Array:
    return np.log((p / p.sum(axis=-1, keepdims=True)).clip(EPSILON, 1 - EPSILON))


def _as_array(y: Any) -> Array:
    return y if isinstance(y, DuckArray) else as_numbers(y)


def _cast(y: Array, dtype: np.dtype) -> Array:
    return y if y.dtype == dtype else y.astype(dtype)


BY_NAME = by_name(
    MeanSquaredError,
    MeanAbsoluteError,
    Huber,
    Hinge,
    BinaryCrossentropy,
    CategoricalCrossentropy,
    SparseCategoricalCrossentropy,
    mse=MeanSquaredError,
    mae=MeanAbsoluteError,
)


def get(loss: Any) -> Loss:
    """The loss for a name such as "mse", a class, an instance or a function."""
    loss = choose("loss", loss, BY_NAME)
    if not callable(loss):
        raise TypeError(f"compile needs a loss, such as loss='mse', but got {loss!r}.")
    return loss if isinstance(loss, Loss) else FunctionLoss(loss)
