"""What happens to one batch. Every engine runs these same functions: eagerly, or recorded once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from tinygrad_nn.autograd import Tensor, no_grad, quick
from tinygrad_nn.autograd.infinities import backpropagate
from tinygrad_nn.autograd.modes import recording, setting
from tinygrad_nn.autograd.walk import unit_seed
from tinygrad_nn.dispatch import Array

if TYPE_CHECKING:
    from tinygrad_nn.nn.model import Model


def train(model: Model, x: Array, y: Array, weights: Array = None) -> Array:
    """Forward, backward, update. Returns the scores from before the update."""
    with setting(recording, True):
        y_pred = model(x, training=True)
        loss = model.compute_loss(x, y, y_pred, weights)
    grads = backpropagate(loss, unit_seed(loss))
    reached = {weight: grads[weight] for weight in model.trainable_weights if weight in grads}
    if not reached:
        raise ValueError("The loss depends on no trainable weight. Are all the layers frozen?")
    model.optimizer.apply(reached)
    return _scores(model, loss, y, y_pred)


def test(model: Model, x: Array, y: Array, weights: Array = None) -> Array:
    with no_grad():
        y_pred = model(x, training=False)
        return _scores(model, model.compute_loss(x, y, y_pred, weights), y, y_pred)


def predict(model: Model, x: Array) -> Array:
    with no_grad():
        return model(x, training=False).value


def _scores(model: Model, loss: Tensor, y: Array, y_pred: Tensor) -> Array:
    """A numerator and a denominator for the loss and for each metric, to add up over batches."""
    parts = [loss.value * len(y), len(y)]
    for metric in model.metrics:
        with no_grad():
            parts += metric.fraction(y, y_pred, model.loss)
    return quick.vector(parts, loss.dtype)


def total(batches: Iterable[np.ndarray]) -> Array:
    """The sum of scores that come a few rows at a time."""
    return sum(np.add.reduce(scores, 0, np.float64) for scores in batches)


def figures(model: Model, scores: np.ndarray, prefix: str = "") -> dict[str, float]:
    """The loss and the metrics by name, from the sum of many steps' scores."""
    totals = scores.tolist()
    fractions = zip(model.metrics_names, totals[::2], totals[1::2], strict=True)
    return {prefix + name: top / bottom if bottom else 0.0 for name, top, bottom in fractions}
