"""Metrics: figures to watch while training. They take no gradient and include no penalty."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.modes import differentiating
from tinygrad_nn.autograd.ops.neural import one_hot, softmax
from tinygrad_nn.data import checks
from tinygrad_nn.data.classes import decide
from tinygrad_nn.data.numbers import as_numbers
from tinygrad_nn.dispatch import Array, as_data, value_of
from tinygrad_nn.nn import losses
from tinygrad_nn.nn.activations import as_tensor
from tinygrad_nn.nn.component import Choice, Component, by_name, choose, number, snake_case
from tinygrad_nn.nn.losses import Loss
from tinygrad_nn.nn.outputs import Answers, remembered_as
from tinygrad_nn.support.advice import OF_METRICS, missing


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
    from_logits = False

    def __init__(self, *, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        """The figure for these targets and predicted probabilities."""
        outputs = as_tensor(as_data(y_pred) if differentiating.get() else y_pred)
        y = Loss().prepare(as_numbers(value_of(y_true)), outputs.shape, outputs.dtype)
        loss = losses.MeanSquaredError()  # with no model to ask, read the outputs as this does
        are_several, _, squash = loss.answers(outputs)
        are_labels = y.shape != outputs.shape
        is_each = squash == "sigmoid" and not are_labels and np.any(y.sum(-1) != 1)
        are_logits = self.from_logits and are_labels and not squash
        answers = Answers(are_several and not is_each, are_logits, squash)
        self.check(y, outputs, loss, answers)
        if self.has_threshold(answers):
            checks.check_probabilities(outputs, "y_pred", "For logits, pass tn.sigmoid(logits).")
        return self.figure([self.score(y, outputs, answers)], answers)

    def __getattr__(self, name: str) -> NoReturn:
        raise missing(type(self).__name__, name, OF_METRICS.get(name, ""))

    def has_threshold(self, answers: Answers) -> bool:
        """Whether it compares the outputs with a probability."""
        return bool(self.higher_is_better) and not answers.one_class

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        """One batch's share of the figure."""
        raise NotImplementedError(f"{type(self).__name__} needs a score method.")

    def figure(self, scores: Sequence[Score], answers: Answers) -> float:
        """The figure of all these batches together."""
        top, bottom = 0.0, 0.0
        for score in scores:
            top, bottom = top + float(score[0]), bottom + float(score[1])
        return top / bottom if bottom else 0.0

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss, answers: Answers) -> None:
        """Raise an error if the figure would mean nothing for these targets."""


class Mean(Metric):
    """The mean of a loss; or of any function of (y_true, y_pred), which sees the whole set at once.

    >>> Mean(losses.mae)([0, 0], [1, 3])
    2.0
    """

    def __init__(self, of: Choice | None = None, name: str | None = None) -> None:
        if of is None or isinstance(of, str):  # Keras's Mean is a running mean of numbers
            raise TypeError(
                "Mean takes a loss or a function, as in Mean(losses.mae). To average a number over "
                "the batches, return it from train_step, or keep a list and take its np.mean."
            )
        self.of = losses.get(of)
        if self.of.reduction == "sum":
            raise ValueError(f"A metric is a mean: leave reduction='sum' out of {self.of.name}.")
        super().__init__(name=name or self.of.name)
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


class MeanOfLoss(Mean):
    """A built-in loss as a metric.

    >>> MeanAbsoluteError("mae")([0, 0], [1, 3])
    2.0
    """

    loss: type[Loss]

    def __init__(self, name: str | None = None) -> None:
        super().__init__(self.loss, name)


class MeanOfCrossentropy(MeanOfLoss):
    """A cross-entropy as a metric.

    >>> BinaryCrossentropy("bce", from_logits=True)([0], [1000.0])
    1000.0
    """

    loss: type[losses.Crossentropy]

    def __init__(self, name: str | None = None, *, from_logits: bool = False) -> None:
        super().__init__(name)
        self.of, self.from_logits = self.loss(from_logits), from_logits


def _as_metric(loss: type[Loss]) -> type[MeanOfLoss]:
    """A class for this loss. Saved files know it by a longer name, to tell the two apart."""
    base = MeanOfCrossentropy if issubclass(loss, losses.Crossentropy) else MeanOfLoss
    names = {"__module__": __name__, "__qualname__": loss.__name__, "__doc__": base.__doc__}
    return type(f"{loss.__name__}Metric", (base,), names | {"loss": loss})


MeanSquaredError = _as_metric(losses.MeanSquaredError)
MeanAbsoluteError = _as_metric(losses.MeanAbsoluteError)
Hinge = _as_metric(losses.Hinge)
BinaryCrossentropy = _as_metric(losses.BinaryCrossentropy)
CategoricalCrossentropy = _as_metric(losses.CategoricalCrossentropy)
SparseCategoricalCrossentropy = _as_metric(losses.SparseCategoricalCrossentropy)


class Accuracy(Metric):
    """Right answers / all answers. The loss tells what an answer is: a class, or a yes or no.

    `one_class` overrules it: True compares the largest output, False each output's yes or no.

    >>> Accuracy()([1, 0], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """

    def __init__(self, name: str | None = None, *, one_class: bool | None = None) -> None:
        super().__init__(name=name)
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


class BinaryAccuracy(Accuracy):
    """The share of outputs whose yes or no is right. `threshold` is as for `Precision`.

    >>> BinaryAccuracy(threshold=0.7)([1, 0], [0.9, 0.6])
    1.0
    """

    def __init__(self, name: str | None = None, *, threshold: float = 0.5) -> None:
        super().__init__(name, one_class=False)
        self.threshold = number("threshold", threshold, below=1)

    def has_threshold(self, answers: Answers) -> bool:
        return self.threshold > 0

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        is_right = _true_yeses(y_true, y_pred) == _said_yeses(y_pred, answers, self.threshold)
        return Fraction(_count(is_right, y_pred), y_pred.size)


class CategoricalAccuracy(Accuracy):
    """The share of rows whose largest output is the true class.

    >>> CategoricalAccuracy()([[0, 1], [1, 0]], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name, one_class=True)


class SparseCategoricalAccuracy(CategoricalAccuracy):
    """The same, by its name for labels such as 0, 1, 2.

    >>> SparseCategoricalAccuracy()([1, 0], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """


class YesRate(Metric):
    """The share of true yeses among some answers. With many classes, `class_id` is the "yes".

    `thresholds` is the probability above which the model says yes. As in Keras's recipe for
    logits, 0 means that any output above 0 does.
    """

    def __init__(
        self, thresholds: float = 0.5, *, class_id: int | None = None, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self.thresholds, self.class_id = number("thresholds", thresholds, below=1), class_id

    def has_threshold(self, answers: Answers) -> bool:
        return self.thresholds > 0

    def yeses(self, y_true: Array, y_pred: Tensor, answers: Answers) -> tuple[Array, Array]:
        """Where the truth is yes, and where the model says yes."""
        truth, said = _true_yeses(y_true, y_pred), _said_yeses(y_pred, answers, self.thresholds)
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


class F1Score(Metric):
    """2 · precision · recall / (precision + recall), which is high only if both are.

    For several classes, `average` is "macro" (the mean of their scores), "weighted" (by their true
    counts) or "micro" (one score of all answers). With no `threshold`, answers are as in accuracy.

    >>> F1Score()([1, 0, 0, 0], [0.9, 0.8, 0.7, 0.1])
    0.5
    """

    def __init__(
        self, average: str | None = None, threshold: float | None = None, name: str = "f1_score"
    ) -> None:
        super().__init__(name=name)
        if average not in (None, "macro", "weighted", "micro"):
            raise ValueError(f"average is 'macro', 'weighted' or 'micro', not {average!r}.")
        self.average, self.threshold = average, threshold and number("threshold", threshold, 1)

    def has_threshold(self, answers: Answers) -> bool:
        return super().has_threshold(answers) if self.threshold is None else self.threshold > 0

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        if self.threshold is not None:
            said = _said_yeses(y_pred, answers, self.threshold)
        else:
            said = decide(y_pred.value, answers.one_class, answers.cut)
            said = one_hot(said, y_pred) if answers.one_class else said
        return Pairs(_true_yeses(y_true, y_pred), said)

    def figure(self, scores: Sequence[Score], answers: Answers) -> float:
        truth, said = map(np.concatenate, zip(*scores, strict=True))
        classes = truth.shape[-1] if truth.ndim > 1 and self.average != "micro" else 1
        both, real, claimed = (x.reshape(-1, classes).sum(0) for x in (truth & said, truth, said))
        weights = real if self.average == "weighted" and real.any() else None
        return float(np.average(2 * both / np.maximum(real + claimed, 1), weights=weights))

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss, answers: Answers) -> None:
        is_each = self.threshold is not None and y_true.shape[1:] == y_pred.shape[1:]
        one_class = False if is_each else None
        Accuracy(self.name, one_class=one_class).check(y_true, y_pred, loss, answers)
        if self.average is None and y_pred.ndim > 1 and y_pred.shape[-1] > 1:
            raise ValueError("Each class has an F1 score. Combine them: F1Score(average='macro').")


class AUC(Metric):
    """The area under the ROC curve: how often a true yes gets a higher score than a true no.

    Only the order counts, so logits serve with or without `from_logits`. It is exact, and is NaN
    if the labels are all the same. Several outputs are pooled.

    >>> AUC()([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.8])
    0.75
    """

    def __init__(self, *, name: str | None = None, from_logits: bool = False) -> None:
        super().__init__(name=name)
        self.from_logits = from_logits

    def has_threshold(self, answers: Answers) -> bool:
        return False

    def score(self, y_true: Array, y_pred: Tensor, answers: Answers) -> Score:
        are_rivals = answers.are_logits and answers.one_class  # then only a softmax compares rows
        return Pairs(
            _true_yeses(y_true, y_pred), value_of(softmax(y_pred) if are_rivals else y_pred)
        )

    def figure(self, scores: Sequence[Score], answers: Answers) -> float:
        truth, outputs = map(np.concatenate, zip(*scores, strict=True))
        yeses, noes = outputs[truth], np.sort(outputs[~truth])
        wins = sum(np.searchsorted(noes, yeses, side).sum() for side in ("left", "right")) / 2
        return float(wins / (yeses.size * noes.size)) if yeses.size and noes.size else math.nan

    def check(self, y_true: Array, y_pred: Tensor, loss: Loss, answers: Answers) -> None:
        one_class = False if y_true.shape[1:] == y_pred.shape[1:] else None
        Accuracy(self.name, one_class=one_class).check(y_true, y_pred, loss, answers)


def _true_yeses(y_true: Array, y_pred: Tensor) -> Array:
    if y_true.shape == y_pred.shape:
        return decide(y_true, False)
    return one_hot(y_true.reshape(y_pred.shape[:-1]), y_pred)


def _said_yeses(y_pred: Tensor, answers: Answers, threshold: float) -> Array:
    outputs = y_pred.value
    if threshold and answers.are_logits and answers.one_class:
        outputs = softmax(outputs)
    elif threshold and answers.are_logits:
        threshold = math.log(threshold / (1 - threshold))
    return decide(outputs, False, threshold)


def _count(mask: Array, like: Tensor) -> Array:
    return mask.astype(like.dtype).sum()


def as_scores(logs: StepLogs, rows: int) -> dict[str, Score]:
    """A step's results, with each plain number weighed by the size of its batch."""
    if not isinstance(logs, Mapping):
        raise TypeError(f"A step must return a dict such as {{'loss': loss}}, not {logs!r:.60}.")
    return {
        name: x if isinstance(x, Score) else Fraction(_one_number(value_of(x)) * rows, rows)
        for name, x in logs.items()
    }


def _one_number(x: Array | float) -> Array | float:
    return np.reshape(x, ()) if getattr(x, "shape", None) != () else x


class Totals:
    """The scores of many batches, and the figures that they give."""

    def __init__(self, metrics: Sequence[Metric], answers: Answers | None) -> None:
        self._metrics = {metric.name: metric for metric in metrics}
        self._answers = answers or Answers(one_class=False)
        self._scores: dict[str, list[Score]] = {}

    def add(self, logs: StepLogs, rows: int) -> None:
        for name, score in as_scores(logs, rows).items():
            kept = self._scores.setdefault(name, [])
            if isinstance(score, Fraction):
                top, bottom = kept.pop() if kept else (0.0, 0.0)
                score = Fraction(top + float(score.top), bottom + float(score.bottom))
            kept.append(score)

    def is_finite(self) -> bool:
        return "loss" not in self._scores or math.isfinite(self._scores["loss"][0][0])

    def figures(self, prefix: str = "", so_far: bool = False) -> dict[str, float]:
        """Each figure by name. `so_far` gives one that needs the whole set for the last batch."""
        return {
            prefix + name: self._metrics.get(name, _ANY_FRACTION).figure(
                scores[-1:] if so_far else scores, self._answers
            )
            for name, scores in self._scores.items()
        }


_ANY_FRACTION = Metric()

BY_NAME = by_name(Accuracy, BinaryAccuracy, CategoricalAccuracy, SparseCategoricalAccuracy)
BY_NAME |= by_name(Precision, Recall, AUC, acc=Accuracy, f1_score=F1Score, f1score=F1Score)


def get(metric: Choice) -> Metric:
    """The metric for a name such as "accuracy", a class, an instance, a loss or a function."""
    chosen = choose("metric", metric, BY_NAME | losses.BY_NAME)
    chosen = chosen if isinstance(chosen, Metric) else Mean(chosen)
    chosen.name = metric if isinstance(metric, str) else chosen.name  # the history's key, as typed
    return chosen
