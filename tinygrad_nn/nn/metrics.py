"""Metrics: figures to watch while training. They take no gradient and include no penalty."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.ops.neural import one_hot, softmax
from tinygrad_nn.data import checks
from tinygrad_nn.data.classes import decide
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import Array, value_of
from tinygrad_nn.nn import losses
from tinygrad_nn.nn.activations import as_tensor
from tinygrad_nn.nn.component import Choice, Component, by_name, choose, number, snake_case
from tinygrad_nn.nn.losses import Loss
from tinygrad_nn.nn.outputs import Answers, remembered_as


class Fraction(NamedTuple):
    """One batch's share of a figure. Over an epoch the tops add up, and so do the bottoms."""

    top: Array | float
    bottom: Array | float


class Pairs(NamedTuple):
    """One batch's rows, for a figure that can only be worked out from the whole set."""

    y_true: Array
    y_pred: Array


Score = Fraction | Pairs
StepLogs = Mapping[str, Score | Array | float]  # what a step returns; a number is a batch's mean


class Metric(Component):
    """Subclass this and write `score`. Called directly, it gives the figure of those rows."""

    name: str
    higher_is_better: bool | None = True

    def __init__(self, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        """The figure for these targets and predicted probabilities."""
        outputs, loss = as_tensor(y_pred), losses.MeanSquaredError()
        y = Loss().prepare(as_numbers(value_of(y_true)), outputs.shape, outputs.dtype)
        answers = loss.answers(outputs)
        self.check(y, outputs, loss, answers)
        if self.needs_probabilities and not answers.one_class:
            checks.check_probabilities(outputs, "y_pred", "For logits, pass tn.sigmoid(logits).")
        return self.figure([self.score(y, outputs, answers)], answers)

    @property
    def needs_probabilities(self) -> bool:
        return bool(self.higher_is_better)

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        """One batch's share of the figure."""
        raise NotImplementedError(f"{type(self).__name__} needs a score method.")

    def figure(self, scores: Sequence[Score], answers: Answers) -> float:
        """The figure of all these batches together."""
        top, bottom = (sum(map(float, column)) for column in zip(*scores, strict=True))
        return top / bottom if bottom else 0.0

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss, answers: Answers) -> None:
        """Raise an error if the figure would mean nothing for these targets."""


class Mean(Metric):
    """The mean of a loss; or of any function of (y_true, y_pred), which sees the whole set at once.

    >>> Mean("mae")([0, 0], [1, 3])
    2.0
    """

    def __init__(self, of: Choice, name: str | None = None) -> None:
        self.of = losses.get(of)
        super().__init__(name or (of if isinstance(of, str) else self.of.name))
        self.higher_is_better = None if isinstance(self.of, losses.FunctionLoss) else False

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        if isinstance(self.of, losses.FunctionLoss):  # R², say, is no mean over batches
            return Pairs(y_true, y_pred.value)
        return Fraction(self.of(y_true, y_pred).value * len(y_pred), len(y_pred))

    @no_grad()
    def figure(self, scores: Sequence[Score], answers: Answers) -> float:
        if not isinstance(scores[0], Pairs):
            return super().figure(scores, answers)
        y_true, y_pred = map(np.concatenate, zip(*scores, strict=True))
        return self.of(y_true, remembered_as(y_pred, answers.squash)).item()

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss, answers: Answers) -> None:
        self.of.prepare(y_true, (len(y_true), *y_pred.shape[1:]), y_pred.dtype)


class Accuracy(Metric):
    """Right answers / all answers. The loss tells what an answer is: a class, or a yes or no.

    `one_class` overrules it: True compares the largest output, False each output's yes or no.

    >>> Accuracy()([1, 0], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """

    def __init__(self, name: str | None = None, *, one_class: bool | None = None) -> None:
        super().__init__(name)
        self.one_class = one_class

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        one_class = answers.one_class if self.one_class is None else self.one_class
        predicted = decide(y_pred.value, one_class, answers.cut)
        truth = decide(y_true, one_class) if y_true.shape == y_pred.shape else y_true
        return Fraction(_count(predicted == truth.reshape(predicted.shape), y_pred), predicted.size)

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss, answers: Answers) -> None:
        are_labels = y_true.shape[1:] != y_pred.shape[1:]
        one_class = answers.one_class if self.one_class is None else self.one_class
        if (one_class and y_pred.shape[1:] in ((), (1,))) or (are_labels and not one_class):
            raise ValueError(f"{self.name} does not suit these targets. Use 'accuracy'.")
        if are_labels:
            checks.check_labels(y_true, y_pred.shape[-1])
        elif not loss.is_classifier:
            rule = f"{self.name} needs targets of 0 and 1. For regression, use the metric 'mae'."
            checks.check_among(y_true, (-1, 0, 1) if answers.are_logits else (0, 1), rule)
            if self.one_class is None and one_class:
                rule = "it must be 1 to pick a class. For several labels, use 'binary_accuracy'."
                sums = y_true.sum(axis=-1)
                checks.refuse(sums != 1, sums, "The sum of y", rule)


class YesRate(Metric):
    """The share of true yeses among some answers. With many classes, `class_id` is the "yes".

    `thresholds` is the probability above which the model says yes. As in Keras's recipe for
    logits, 0 means that any output above 0 does.
    """

    def __init__(
        self, thresholds: float = 0.5, *, class_id: int | None = None, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.thresholds, self.class_id = number("thresholds", thresholds, below=1), class_id

    @property
    def needs_probabilities(self) -> bool:
        return self.thresholds > 0

    def yeses(self, y_true: Array, y_pred: Tensor, answers: Answers) -> tuple[Array, Array]:
        """Where the truth is yes, and where the model says yes."""
        outputs, cut = y_pred.value, self.thresholds
        if cut and answers.are_logits and answers.one_class:
            outputs = softmax(outputs)
        elif cut and answers.are_logits:
            cut = math.log(cut / (1 - cut))
        said = decide(outputs, False, cut)
        if y_true.shape == y_pred.shape:
            truth = decide(y_true, False)
        else:
            truth = one_hot(y_true.reshape(y_pred.shape[:-1]), y_pred)
        if self.class_id is None:
            return truth, said
        return truth[..., self.class_id], said[..., self.class_id]

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss, answers: Answers) -> None:
        Accuracy(self.name).check(y_true, y_pred, loss, answers)
        if self.class_id is None and answers.one_class:
            raise ValueError(f"Say which class is the yes: {type(self).__name__}(class_id=1).")
        outputs = y_pred.shape[-1] if y_pred.ndim > 1 else 0
        if self.class_id not in (None, *range(outputs)):
            raise ValueError(f"class_id is {self.class_id}, but there are {outputs} output(s).")


class Precision(YesRate):
    """True positives / predicted positives: when the model says yes, how often is it right?

    >>> Precision()([1, 0, 0], [0.9, 0.8, 0.1])
    0.5
    """

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        truth, said = self.yeses(y_true, y_pred, answers)
        return Fraction(_count(truth & said, y_pred), _count(said, y_pred))


class Recall(YesRate):
    """True positives / actual positives: how many of the real yeses does the model find?

    >>> Recall()([1, 0, 0], [0.9, 0.8, 0.1])
    1.0
    """

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        truth, said = self.yeses(y_true, y_pred, answers)
        return Fraction(_count(truth & said, y_pred), _count(truth, y_pred))


def _count(mask: Array, like: Tensor) -> Array:
    return mask.astype(like.dtype).sum()


def as_scores(logs: StepLogs, rows: int) -> dict[str, Score]:
    """A step's results, with each plain number weighed by the size of its batch."""
    if not isinstance(logs, Mapping):
        raise TypeError(f"A step must return a dict such as {{'loss': loss}}, not {logs!r:.60}.")
    return {
        name: x if isinstance(x, Score) else Fraction(np.reshape(value_of(x), ()) * rows, rows)
        for name, x in logs.items()
    }


class Totals:
    """The scores of many batches, and the figures that they give."""

    def __init__(self, metrics: Sequence[Metric], answers: Answers) -> None:
        self._metrics, self._answers = {metric.name: metric for metric in metrics}, answers
        self._scores: dict[str, list[Score]] = {}

    def add(self, logs: StepLogs, rows: int) -> None:
        for name, score in as_scores(logs, rows).items():
            kept = self._scores.setdefault(name, [])
            if isinstance(score, Fraction):
                top, bottom = kept.pop() if kept else (0.0, 0.0)
                score = Fraction(top + float(score.top), bottom + float(score.bottom))
            kept.append(score)

    def is_finite(self) -> bool:
        return all(math.isfinite(top) for top, _ in self._scores.get("loss", []))

    def figures(self, prefix: str = "", so_far: bool = False) -> dict[str, float]:
        """Each figure by name. `so_far` gives one that needs the whole set for the last batch."""
        return {
            prefix + name: self._metrics.get(name, _ANY_FRACTION).figure(
                scores[-1:] if so_far else scores, self._answers
            )
            for name, scores in self._scores.items()
        }


_ANY_FRACTION = Metric()

ACCURACIES = {  # each name's `one_class`
    "accuracy": None,
    "acc": None,
    "binary_accuracy": False,
    "categorical_accuracy": True,
    "sparse_categorical_accuracy": True,
}


def get(metric: Choice) -> Metric:
    """The metric for a name such as "accuracy", a class, an instance, a loss or a function."""
    if isinstance(metric, str) and metric.lower() in ACCURACIES:
        return Accuracy(metric, one_class=ACCURACIES[metric.lower()])
    chosen = choose("metric", metric, by_name(Accuracy, Precision, Recall) | losses.BY_NAME)
    if not isinstance(chosen, Metric):
        return Mean(metric)
    chosen.name = metric if isinstance(metric, str) else chosen.name  # the history's key, as typed
    return chosen
