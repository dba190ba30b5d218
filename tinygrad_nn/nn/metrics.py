"""Metrics: figures to watch while training. They take no gradient and include no penalty."""

import math
from typing import Any

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.data import checks
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.nn import losses
from tinygrad_nn.nn.activations import as_tensor, softmax
from tinygrad_nn.nn.component import Component, by_name, choose, number, snake_case
from tinygrad_nn.nn.losses import Loss

Fraction = tuple[Array, Array]


class Metric(Component):
    """A fraction. Over an epoch, the batches' numerators add up, and so do their denominators."""

    name: str
    higher_is_better: bool | None = True

    def __init__(self, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)

    def __call__(self, y_true: Any, y_pred: Any) -> float:
        """The figure for these targets and predicted probabilities."""
        y_pred, loss = as_tensor(y_pred), Loss()
        y_true = loss.prepare(as_numbers(value_of(y_true)), y_pred.shape, y_pred.dtype)
        self.check(y_true, y_pred, loss)
        if self.higher_is_better and y_pred.size == len(y_pred):
            checks.check_probabilities(y_pred, "y_pred", "For logits, pass tn.sigmoid(logits).")
        top, bottom = self.fraction(y_true, y_pred, loss)
        return float(top) / float(bottom) if bottom else 0.0

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        """One batch's numerator and denominator."""
        raise NotImplementedError

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        """Raise an error if the figure would mean nothing for these targets."""


class Mean(Metric):
    """The mean of a loss, or of any function of (y_true, y_pred).

    >>> Mean("mae")([0, 0], [1, 3])
    2.0
    """

    def __init__(self, of: Any, name: str | None = None) -> None:
        self.of = losses.get(of)
        super().__init__(name or (of if isinstance(of, str) else self.of.name))
        self.higher_is_better = None if isinstance(self.of, losses.FunctionLoss) else False

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        return self.of(y_true, y_pred).value * len(y_pred), len(y_pred)

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        self.of.prepare(y_true, (len(y_true), *y_pred.shape[1:]), y_pred.dtype)


class Accuracy(Metric):
    """Right answers / all answers. The loss tells what an answer is: a class, or a yes or no.

    `one_class` overrules it: True compares the largest output, False each output's yes or no.

    >>> Accuracy()([1, 0], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """

    def __init__(self, name: str | None = None, one_class: bool | None = None) -> None:
        super().__init__(name)
        self.one_class = one_class

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        if picks_one_class(y_pred, loss) if self.one_class is None else self.one_class:
            predicted = y_pred.value.argmax(axis=-1)
            truth = y_true.argmax(axis=-1) if y_true.shape == y_pred.shape else y_true
        else:
            predicted, truth = _says_yes(y_pred, loss, 0.5), y_true > 0.5
        return _count(predicted == truth.reshape(predicted.shape), y_pred), predicted.size

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        are_labels = y_true.shape[1:] != y_pred.shape[1:]
        is_yes_or_no = y_pred.shape[1:] in ((), (1,))
        if (self.one_class and is_yes_or_no) or (self.one_class is False and are_labels):
            raise ValueError(f"{self.name} does not suit these targets. Use 'accuracy'.")
        if are_labels:
            checks.check_labels(y_true, y_pred.shape[-1])
        elif not loss.is_classifier:
            rule = f"{self.name} needs targets of 0 and 1. For regression, use the metric 'mae'."
            checks.check_among(y_true, (0, 1), rule)
            if self.one_class is None and not is_yes_or_no:
                rule = "it must be 1 to pick a class. For several labels, use 'binary_accuracy'."
                sums = y_true.sum(axis=-1)
                checks.refuse(sums != 1, sums, "The sum of y", rule)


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
            p = softmax(y_pred).value if loss.sees_logits(y_pred) else y_pred.value
            said = p > self.thresholds
        else:
            said = _says_yes(y_pred, loss, self.thresholds)
        if y_true.shape == y_pred.shape:
            truth = y_true > 0.5
        else:
            truth = y_true.reshape(*y_pred.shape[:-1], 1) == np.arange(y_pred.shape[-1])
        if self.class_id is None:
            return truth, said
        return truth[..., self.class_id], said[..., self.class_id]

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss) -> None:
        Accuracy(self.name).check(y_true, y_pred, loss)
        if self.class_id is None and picks_one_class(y_pred, loss):
            raise ValueError(f"Say which class is the yes: {type(self).__name__}(class_id=1).")
        outputs = y_pred.shape[-1] if y_pred.ndim > 1 else 0
        if self.class_id not in (None, *range(outputs)):
            raise ValueError(f"class_id is {self.class_id}, but there are {outputs} output(s).")


class Precision(YesRate):
    """True positives / predicted positives: when the model says yes, how often is it right?

    >>> Precision()([1, 0, 0], [0.9, 0.8, 0.1])
    0.5
    """

    def fraction(self, y_true: Array, y_pred: Tensor, loss: Loss) -> Fraction:
        truth, said = self.answers(y_true, y_pred, loss)
        return _count(truth & said, y_pred), _count(said, y_pred)


class Recall(YesRate):
    """True positives / actual positives: how many of the real yeses does the model find?

    >>> Recall()([1, 0, 0], [0.9, 0.8, 0.1])
    1.0
    """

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
    if not loss.sees_logits(y_pred):
        return y_pred.value > probability
    logit = math.log(probability / (1 - probability)) if probability else -np.inf
    return y_pred.value > logit


def _count(mask: Array, like: Tensor) -> Array:
    return mask.astype(like.dtype).sum()


ACCURACIES = {  # each name's `one_class`
    "accuracy": None,
    "acc": None,
    "binary_accuracy": False,
    "categorical_accuracy": True,
    "sparse_categorical_accuracy": True,
}


def get(metric: Any) -> Metric:
    """The metric for a name such as "accuracy", a class, an instance, a loss or a function."""
    if isinstance(metric, str) and metric.lower() in ACCURACIES:
        return Accuracy(metric, ACCURACIES[metric.lower()])
    chosen = choose("metric", metric, by_name(Accuracy, Precision, Recall) | losses.BY_NAME)
    return chosen if isinstance(chosen, Metric) else Mean(metric)
