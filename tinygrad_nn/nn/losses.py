"""Losses: `loss(y_true, y_pred)` is the mean, over examples, of how wrong the prediction is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.autograd.ops import neural
from tinygrad_nn.autograd.protocols import is_tracked
from tinygrad_nn.data import checks
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.data.reading import check_paired
from tinygrad_nn.dispatch import Array, DuckArray, Shape, value_of
from tinygrad_nn.nn.activations import as_tensor
from tinygrad_nn.nn.component import Choice, Component, by_name, choose, number, snake_case
from tinygrad_nn.nn.outputs import (
    Answers,
    Range,
    by_trial,
    is_lone_softmax,
    logits_of,
    range_of,
    unaided,
)

EPSILON = 1e-7  # plain probabilities are kept this far from 0 and 1, as in Keras
WHOLE = np.dtype(np.int64)
MEANS = ("sum_over_batch_size", "mean")
ONE_UNIT = (
    "A softmax over one unit is always 1. Give the last layer one unit per class, or use "
    "Dense(1, 'sigmoid') with BinaryCrossentropy."
)


class Loss(Component):
    """Subclass this and write `call`, or give `compile` a function of (y_true, y_pred).

    `reduction` is "sum_over_batch_size" or "mean" for the mean, "sum", or None for each row's loss.

    >>> class Quartic(Loss):
    ...     def call(self, y_true, y_pred):
    ...         return (y_pred - y_true) ** 4
    >>> Quartic()([0, 0], [0.0, 2.0]).item()
    8.0
    """

    name, reduction = "loss", MEANS[0]  # for a subclass that never calls `super().__init__()`
    is_classifier = False

    def __init__(self, *, name: str | None = None, reduction: str | None = MEANS[0]) -> None:
        if name:
            self.name = name
        self.reduction = reduction or "none"
        if self.reduction not in (known := (*MEANS, "sum", "none")):
            raise ValueError(f"reduction must be one of {known}, not {reduction!r}.")

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", snake_case(cls.__name__))
        super().__init_subclass__()

    def __call__(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Tensor:
        if is_tracked(y_true) and not is_tracked(y_pred):
            raise TypeError("The targets come first: write loss(y_true, y_pred).")
        if not isinstance(y_true, np.ndarray):
            check_paired(y_true, y_pred, sample_weight)
        outputs = as_tensor(y_pred)
        if outputs.shape[-1:] == (1,) and is_lone_softmax(outputs):
            raise ValueError(ONE_UNIT)
        targets = self.prepare(_as_array(y_true), outputs.shape, outputs.dtype)
        if isinstance(self, PerOutputLoss) and not isinstance(targets, Tensor):
            targets = Tensor.holding(targets, outputs.precision)
            targets.name = "y"  # for pictures
        losses = as_tensor(self.call(targets, outputs))
        losses = losses if sample_weight is None else _weighted(losses, sample_weight)
        if self.reduction in MEANS:
            return losses.mean()
        if isinstance(self, PerOutputLoss) and losses.shape == outputs.shape:
            if losses.ndim < 2:
                raise ValueError(f"Is {losses.shape} one row or many? Give y_pred two axes.")
            losses = losses.mean(axis=-1)  # a row's loss is the mean over its outputs
        return losses.sum() if self.reduction == "sum" else losses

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

    def answers(self, y_pred: Tensor) -> Answers:
        """How this loss reads such outputs as classes. For one of your own, a trial tells."""
        return by_trial(self, y_pred)


class FunctionLoss(Loss):
    """What `compile` makes of a function of (y_true, y_pred)."""

    def __init__(self, function: Callable[[Array, Tensor], Array]) -> None:
        self.function, self.name = function, getattr(function, "__name__", type(function).__name__)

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

    def answers(self, y_pred: Tensor) -> Answers:
        are_several = y_pred.ndim > 1 and y_pred.shape[-1] > 1
        return Answers(are_several, squash=unaided(y_pred).squash)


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

    def __init__(self, delta: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.delta = number("delta", delta)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        error, delta = y_pred - y_true, self.delta
        return np.where(abs(error) <= delta, error**2 / 2, delta * (abs(error) - delta / 2))


class Hinge(PerOutputLoss):
    """max(0, 1 − y·ŷ) for y = ±1. A label of 0 stands for −1.

    >>> Hinge()([1, 0], [2.0, 0.5]).item()
    0.75
    """

    is_classifier = True

    def check(self, y: Array) -> None:
        checks.check_among(y, (-1, 0, 1), "the hinge loss takes labels of -1 and 1, or 0 and 1.")

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return neural.relu(1 - np.where(y_true > 0, y_pred, -y_pred))

    def answers(self, y_pred: Tensor) -> Answers:
        return unaided(y_pred)._replace(one_class=False)


class Crossentropy(PerOutputLoss):
    """−log of the probability given to the truth, computed from the logits wherever they are known.

    Rounding a probability to 0 or 1 loses its logarithm; the logits z still have it.
    """

    is_classifier = True
    squash = "softmax"  # the activation that turns this loss's logits into probabilities

    def __init__(self, from_logits: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.from_logits = bool(from_logits)

    @property
    def fix(self) -> str:
        return f"Pass from_logits=True to {type(self).__name__}, or end with a {self.squash}."

    def answers(self, y_pred: Tensor) -> Answers:
        plain = unaided(y_pred)
        return Answers(
            self.squash == "softmax", self.from_logits and plain.are_logits, plain.squash
        )

    def logits(self, y_pred: Tensor) -> Array:
        """The logits: `y_pred` itself, or those behind it, or else those of its probabilities."""
        known = range_of(y_pred)
        if self.from_logits and not (known.is_probability or (known.squash and known.low >= 0)):
            return y_pred
        behind = logits_of(y_pred) if known.squash else None
        if behind is not None and known.squash == self.squash:
            return behind
        self._check_are_probabilities(y_pred, known, is_just_squashed=behind is not None)
        if self.squash == "softmax":
            return np.log((y_pred / y_pred.sum(axis=-1, keepdims=True)).clip(EPSILON, 1 - EPSILON))
        p = y_pred.clip(EPSILON, 1 - EPSILON)
        return np.log(p) - np.log(1 - p)

    def _check_are_probabilities(
        self, y_pred: Tensor, known: Range, is_just_squashed: bool
    ) -> None:
        name = type(self).__name__
        if not known.is_probability and (self.from_logits or (known.squash and known.is_masked)):
            raise ValueError(
                f"The output was scaled or summed after its {known.squash}, so it holds neither "
                f"probabilities nor logits. Put any Dropout earlier, and end with a {self.squash}."
            )
        if self.from_logits and not known.squash:
            raise ValueError(f"The output is within [0, 1], so leave from_logits out of {name}.")
        is_misfit = self.from_logits or (known.squash == "sigmoid" and is_just_squashed)
        if is_misfit and known.squash != self.squash:
            raise ValueError(
                f"{name} is for {self.squash} outputs, but these are {known.squash}. Use softmax "
                "with a categorical loss for one class per row, and sigmoid with "
                "BinaryCrossentropy for independent yes/no labels."
            )
        checks.check_probabilities(y_pred, "y_pred", self.fix)


class BinaryCrossentropy(Crossentropy):
    """−y·log(p) − (1 − y)·log(1 − p), where p = sigmoid(z). Several outputs make it multi-label.

    >>> BinaryCrossentropy(from_logits=True)([1, 0], [1000.0, 1000.0]).item()
    500.0
    """

    squash = "sigmoid"
    advice = "For one label out of several classes, use SparseCategoricalCrossentropy."

    def check(self, y: Array) -> None:
        advice = "Scale y into that range. Labels 1 and 2 are 1-based: pass y - 1. For -1 and 1, "
        advice += "pass y > 0. "
        checks.check_probabilities(y, "y", advice + self.advice)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return neural.sigmoid_cross_entropy(self.logits(y_pred), y_true)


class CategoricalCrossentropy(Crossentropy):
    """−Σ y·log(p), where p = softmax(z) and each row of y is one-hot.

    >>> CategoricalCrossentropy(from_logits=True)([[0, 1]], [[1000.0, 0.0]]).item()
    1000.0
    """

    advice = "For class labels such as 0, 1, 2, use SparseCategoricalCrossentropy."

    def check(self, y: Array) -> None:
        checks.check_distributions(y)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return neural.softmax_cross_entropy(self.logits(y_pred), y_true)


class SparseCategoricalCrossentropy(Crossentropy):
    """−log(p[y]), where p = softmax(z) and y is a class label from 0 to K − 1.

    >>> SparseCategoricalCrossentropy(from_logits=True)([1], [[1000.0, 0.0]]).item()
    1000.0
    """

    advice = "For one-hot rows, use CategoricalCrossentropy."

    def prepare(self, y: Array, outputs: Shape, dtype: np.dtype) -> Array:
        if outputs[-1:] in ((), (1,)):
            raise ValueError(ONE_UNIT)
        y = checks.aligned(y, outputs[:-1], outputs, self.advice)
        checks.check_labels(y, outputs[-1])
        return _cast(value_of(y), WHOLE)

    def call(self, y_true: Array, y_pred: Tensor) -> Array:
        return neural.sparse_cross_entropy(self.logits(y_pred), y_true)


def _weighted(losses: Tensor, sample_weight: ArrayLike) -> Tensor:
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


def _as_array(y: ArrayLike) -> Array:
    return y if isinstance(y, DuckArray) else as_numbers(y)


def _cast(y: Array, dtype: np.dtype) -> Array:
    return y if y.dtype == dtype else y.astype(dtype)


FUNCTIONS: dict[Callable[..., Tensor], type[Loss]] = {}


def _as_function(loss: type[Loss]) -> Callable[..., Tensor]:
    def function(y_true: ArrayLike, y_pred: ArrayLike, *settings: Any, **options: Any) -> Tensor:
        reduction = None if np.ndim(y_pred) > 1 else "mean"  # a vector is one row
        return loss(*settings, reduction=reduction, **options)(y_true, y_pred)

    function.__name__ = function.__qualname__ = loss.name
    function.__doc__ = f"`{loss.__name__}` for each row. Its settings follow y_true and y_pred."
    FUNCTIONS[function] = loss
    return function


mean_squared_error = MSE = mse = _as_function(MeanSquaredError)
mean_absolute_error = MAE = mae = _as_function(MeanAbsoluteError)
huber, hinge = _as_function(Huber), _as_function(Hinge)
binary_crossentropy = _as_function(BinaryCrossentropy)
categorical_crossentropy = _as_function(CategoricalCrossentropy)
sparse_categorical_crossentropy = _as_function(SparseCategoricalCrossentropy)

BY_NAME = by_name(*FUNCTIONS.values(), mse=MeanSquaredError, mae=MeanAbsoluteError)


def get(loss: Choice | None) -> Loss:
    """The loss for a name such as "mse", a class, an instance or a function."""
    loss = next((cls for function, cls in FUNCTIONS.items() if function is loss), loss)
    loss = choose("loss", loss, BY_NAME)
    if not callable(loss):
        raise TypeError(f"compile needs a loss, such as loss='mse', but got {loss!r}.")
    if hasattr(loss, "higher_is_better"):
        raise TypeError(f"{loss!r} is a metric, which has no gradient. Take the loss of nn.losses.")
    if isinstance(loss, Loss) and loss.reduction == "none":
        raise ValueError(f"compile needs one number from {loss.name}: leave out reduction=None.")
    return loss if isinstance(loss, Loss) else FunctionLoss(loss)
