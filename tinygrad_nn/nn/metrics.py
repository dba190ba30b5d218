"""Metrics: figures to watch while training. They take no gradient and include no penalty."""

import math
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.dispatch import Array
from tinygrad_nn.nn import losses, targets
from tinygrad_nn.nn.component import Component, by_name, choose, number, snake_case
from tinygrad_nn.nn.losses import Loss

Fraction = tuple[Array, Array]


class Metric(Component):
    """A fraction. Over an epoch, the batches' numerators add up, and so do their denominators."""

    name: str
    higher_is_better: bool | None = True

    def __init__(self, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        raise NotImplementedError

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        """Raise an error if the figure would mean nothing for these targets."""


class Mean(Metric):
    """The mean of a loss, or of any function of (y_true, y_pred)."""

    def __init__(self, of: Any, name: str | None = None) -> None:
        self.of = losses.get(of)
        super().__init__(name or (of if isinstance(of, str) else self.of.name))
        self.higher_is_better = None if isinstance(self.of, losses.FunctionLoss) else False

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        return self.of(y_true, y_pred).value * len(y_pred), len(y_pred)

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        self.of.prepare(y_true, (len(y_true), *y_pred.shape[1:]), y_pred.dtype)


class Accuracy(Metric):
    """Right answers / all answers. The loss tells what an answer is: a class, or a yes or no."""

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        predicted = decide(y_pred, loss)
        if not picks_one_class(y_pred, loss):
            y_true = y_true > 0.5
        elif y_true.shape == y_pred.shape:
            y_true = y_true.argmax(axis=-1)
        return _count(predicted == y_true.reshape(predicted.shape), y_pred), predicted.size

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        if not loss.is_classifier and y_true.shape[1:] == y_pred.shape[1:]:
            rule = f"{self.name} needs targets of 0 and 1. For regression, use the metric 'mae'."
            targets.check_among(y_true, (0, 1), rule)


class YesRate(Metric):
    """The share of true yeses among some answers. With many classes, `class_id` is the "yes"."""

    def __init__(
        self, thresholds: float = 0.5, class_id: int | None = None, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.thresholds, self.class_id = number("thresholds", thresholds, below=1), class_id

    def answers(self, y_true: Array, y_pred: Tensor, loss: Loss) -> tuple[Array, Array]:
        """Where the truth is yes, and where the model says yes."""
        if picks_one_class(y_pred, loss):
            p = y_pred.softmax().value if loss.sees_logits(y_pred) else y_pred.value  # type: ignore
            said = p > self.thresholds
        else:
            said = _says_yes(y_pred, loss, self.thresholds)
        is_sparse = y_true.shape != y_pred.shape
        truth = y_true[..., None] == np.arange(y_pred.shape[-1]) if is_sparse else y_true > 0.5
        if self.class_id is None:
            return truth, said
        return truth[..., self.class_id], said[..., self.class_id]

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        Accuracy(self.name).check(y_true, y_pred, loss)
        if self.class_id is None and picks_one_class(y_pred, loss):
            raise ValueError(f"Say which class is the yes: {type(self).__name__}(class_id=1).")


class Precision(YesRate):
    """True positives / predicted positives: when the model says yes, how often is it right?"""

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        truth, said = self.answers(y_true, y_pred, loss)
        return _count(truth & said, y_pred), _count(said, y_pred)


class Recall(YesRate):
    """True positives / actual positives: how many of the real yeses does the model find?"""

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        truth, said = self.answers(y_true, y_pred, loss)
        return _count(truth & said, y_pred), _count(truth, y_pred)


def picks_one_class(y_pred: Tensor, loss: Loss) -> bool:
    """Whether the outputs compete, as in a softmax, rather than each being a yes or no."""
    if isinstance(loss, losses.BinaryCrossentropy | losses.Hinge):
        return False
    return y_pred.ndim > 1 and y_pred.shape[-1] > 1


def decide(y_pred: Tensor, loss: Loss) -> Array:
    """The model's answers: the likeliest class, or a yes or no for each output."""
    if picks_one_class(y_pred, loss):
        return y_pred.value.argmax(axis=-1)
    return _says_yes(y_pred, loss, 0.5)


def _says_yes(y_pred: Tensor, loss: Loss, probability: float) -> Array:
    if loss.sees_logits(y_pred):
        return y_pred.value > (
            math.log(probability / (1 - probability)) if probability else -np.inf
        )
    return y_pred.value > probability


def _count(mask: Array, like: Tensor) -> Array:
    return mask.astype(like.dtype).sum()


ACCURACIES = (
    "accuracy",
    "acc",
    "binary_accuracy",
    "categorical_accuracy",
    "sparse_categorical_accuracy",
)


def get(metric: Any) -> Metric:
    if isinstance(metric, str) and metric.lower() in ACCURACIES:
        return Accuracy(metric)
    chosen = choose("metric", metric, by_name(Accuracy, Precision, Recall) | losses.BY_NAME)
    return chosen if isinstance(chosen, Metric) else Mean(metric)
