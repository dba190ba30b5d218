"""A model with several outputs has a head for each: a loss, a weight and metrics of its own."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd import Tensor
from tinygrad_nn.data.reading import check_paired, read
from tinygrad_nn.dispatch import DuckArray, value_of
from tinygrad_nn.nn.losses import Loss
from tinygrad_nn.nn.metrics import BinaryAccuracy, Fraction, Metric, Score
from tinygrad_nn.nn.outputs import Answers, unaided
from tinygrad_nn.nn.reading.features import parts_of
from tinygrad_nn.support.nested import Nest, leaves, paths


class Figure(NamedTuple):
    """One head's metric, under its name in the history."""

    name: str
    metric: Metric
    answers: Answers

    @property
    def higher_is_better(self) -> bool | None:
        return self.metric.higher_is_better

    def figure(self, scores: Sequence[Score], answers: Answers) -> float:
        return self.metric.figure(scores, self.answers)


class Head(NamedTuple):
    name: str
    loss: Loss | None
    weight: float
    metrics: list[Metric]
    answers: Answers


class Heads(NamedTuple):
    """`names` are those of all the outputs; `judged` has the heads with a loss or a metric."""

    names: list[str]
    is_dict: bool  # if so, positions mean nothing
    judged: list[Head]

    def split(self, given: Any, what: str, is_shared: bool = False) -> dict[str, Any]:
        """What is `given` for each output: by name, by position, or else the same for all."""
        names = self.names
        if isinstance(given, Mapping) and (names[1:] or names[0] in given or what != "y"):
            if unknown := [name for name in given if name not in names]:
                raise ValueError(f"{what} names {unknown}, but the outputs are {names}.")
            return {name: given.get(name) for name in names}
        is_listed = isinstance(given, list | tuple) and not is_shared
        if is_listed and len(given) == len(names) and not (self.is_dict and names[1:]):
            return dict(zip(names, given, strict=True))
        if names[1:] and (is_listed or what == "y"):
            form = "a dict" if self.is_dict else "a list or dict"
            raise ValueError(f"{what} must be {form} with an entry for each output: {names}.")
        return dict.fromkeys(names, given)

    def paired(self, y: Nest, outputs: Nest, weights: Nest = None) -> list[tuple[Any, ...]]:
        """Each head with its targets, its output and its sample weights."""
        if not self.judged:
            return []
        is_wrapped = isinstance(y, list | tuple) and np.shape(y[0])[:1] > (1,) and len(y) == 1
        is_wrapped = is_wrapped and len(leaves(outputs)[0]) > 1  # [Y], and not a single row
        targets = self.split(y, "y", is_shared=not (self.names[1:] or is_wrapped))
        is_shared = isinstance(weights, list | tuple) and all(map(np.isscalar, weights))
        weights = self.split(weights, "sample_weight", is_shared)
        if absent := [head.name for head in self.judged if targets[head.name] is None]:
            raise ValueError(f"y lacks the targets for the outputs {absent}.")
        outputs = dict(zip(self.names, leaves(outputs), strict=True))
        return [(h, targets[h.name], outputs[h.name], weights[h.name]) for h in self.judged]

    def losses(self, model: Any, y: Nest, y_pred: Nest, sample_weight: Nest) -> list[Tensor]:
        """The terms of the total loss."""
        terms = []
        for head, targets, output, weights in self.paired(y, y_pred, sample_weight):
            if head.loss:
                is_ready = isinstance(targets, (np.ndarray, DuckArray))
                targets = targets if is_ready else self.read(model, head, targets)
                terms.append(head.weight * head.loss(targets, output, weights))
        return terms

    def read(self, model: Any, head: Head, targets: Any) -> np.ndarray:
        """One head's targets as an array, with a frame's columns in the order that was learned."""
        name = self.name_of_targets(head.name)
        columns = model.part_columns.get(name) if self.names[1:] else model.target_columns
        return read(targets, name, np.dtype(model.dtype), columns)

    def name_of_targets(self, output: str) -> str:
        return f"y for {output}" if self.names[1:] else "y"

    def figures(self) -> list[Figure]:
        """In Keras's order and by its names: each head's loss, then the metrics by name."""
        if not self.names[1:]:
            return [Figure(m.name, m, head.answers) for head in self.judged for m in head.metrics]
        losses = [Figure(f"{h.name}_loss", _LOSS, h.answers) for h in self.judged if h.loss]
        named = {self.called(h, m): (m, h.answers) for h in self.judged for m in h.metrics}
        return losses + [Figure(name, *named[name]) for name in sorted(named)]

    def called(self, head: Head, metric: Metric) -> str:
        return f"{head.name}_{metric.name}" if self.names[1:] else metric.name

    def scores(self, y: Nest, y_pred: Nest, sample_weight: Nest) -> dict[str, Score]:
        scores: dict[str, Score] = {}
        for head, targets, output, weights in self.paired(y, y_pred, sample_weight):
            if head.loss and self.names[1:]:
                mean = head.loss(targets, output, weights).value
                scores[f"{head.name}_loss"] = Fraction(mean * len(output), len(output))
            for m in head.metrics:
                scores[self.called(head, m)] = m.score(value_of(targets), output, head.answers)
        return {figure.name: scores[figure.name] for figure in self.figures()}


def has_heads(model: Any, y_pred: Nest) -> bool:
    """Whether there is more to it than one loss on one output."""
    is_simple = isinstance(model.loss, Loss) and isinstance(y_pred, Tensor)
    return not is_simple or model.weights_of_losses is not None or model.output_heads is not None


def total_loss(model: Any, x: Nest, y: Nest, y_pred: Nest, sample_weight: Nest) -> Tensor:
    """Each head's loss times its weight, plus the penalties."""
    check_paired(*parts_of(x, y, sample_weight))
    heads = model.output_heads or heads_for(model, y_pred)
    if not (terms := [*heads.losses(model, y, y_pred, sample_weight), *model.losses]):
        raise ValueError("There is no loss. Give one to compile, or use add_loss in call.")
    return sum(terms[1:], terms[0])


def heads_for(model: Any, outputs: Nest) -> Heads:
    """What `compile` was given, by output. `outputs` is None for a model with no `call`."""
    if model.layer_graph:
        names = model.layer_graph.names(model.layer_graph.outputs)
    elif model.chain and not isinstance(outputs, list | tuple | dict):
        names = [model.chain[-1].name]
    else:
        names = ["_".join(map(str, path)) for path, _ in paths(outputs)]
        if not isinstance(outputs, dict):
            names = [f"output_{n + 1}" for n in range(len(names))]
    heads = Heads(names, isinstance(outputs, dict), [])
    is_simple = not (names[1:] or model.output_heads or isinstance(model.output_metrics, dict))
    chosen = list(model.metrics) if is_simple else model.output_metrics
    metrics = heads.split(chosen or None, "metrics", is_shared=not names[1:])
    losses = heads.split(model.loss, "loss")
    weights = heads.split(model.weights_of_losses, "loss_weights")
    for name, output in zip(names, leaves(outputs), strict=True):
        loss, own = losses[name], leaves(metrics[name] or [])
        if loss or own:
            answers = Answers(False)
            if own and output is not None:
                answers = loss.answers(output) if loss else unaided(output)
            if not loss and any(isinstance(metric, BinaryAccuracy) for metric in own):
                answers = answers._replace(one_class=False)
            if len(set(called := ["loss", *(metric.name for metric in own)])) < len(called):
                raise ValueError(f"Two of {called} share a name. Tell them apart with name=.")
            weight = 1.0 if weights[name] is None else weights[name]
            heads.judged.append(Head(name, loss, weight, own, answers))
    order = [*model.loss, *names] if isinstance(model.loss, dict) else names  # as in Keras
    heads.judged.sort(key=lambda head: order.index(head.name))
    return heads


_LOSS = Metric(name="loss")
_LOSS.higher_is_better = False
