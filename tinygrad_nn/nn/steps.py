"""What happens to one batch. Every engine runs these same methods: eagerly, or recorded once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.walk import backpropagate, unit_seed
from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.data.reading import check_paired, read
from tinygrad_nn.dispatch import Array, DuckArray, value_of
from tinygrad_nn.nn import examples
from tinygrad_nn.nn.component import takes
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.losses import Loss
from tinygrad_nn.nn.metrics import Metric, Score, StepLogs
from tinygrad_nn.nn.optimizers import Optimizer
from tinygrad_nn.nn.outputs import Answers
from tinygrad_nn.support.nested import Nest, map_leaves


class Learner(Layer):
    """A layer with a loss, an optimiser and metrics. `Model` adds `compile`, `fit` and the rest."""

    loss: Loss
    optimizer: Optimizer
    metrics: Sequence[Metric] = ()
    answers = Answers(one_class=False)  # how the metrics read the outputs; see `read_examples`
    engine = "auto"
    stop_training = False
    target_columns: list[str] | None = None
    is_model = True
    # Shuffling and dropout have a stream of their own, saved so that training can resume.
    generator: np.random.Generator | None = None
    generator_origin: np.random.Generator | None = None

    def train_step(self, data: tuple[Nest, ...]) -> StepLogs:
        """Forward, backward and update, on (x, y) or (x, y, sample_weight). You may replace it."""
        x, y, *sample_weight = data
        y_pred = self(x, training=True)
        loss = self.compute_loss(x, y, y_pred, *sample_weight)

        grads = backpropagate(loss, unit_seed(loss))  # as `backward`, but it writes no `.grad`
        self.optimizer.apply_gradients((grads.get(w), w) for w in self.trainable_weights)
        return {"loss": loss, **self.compute_metrics(x, y, y_pred)}

    @no_grad()
    def test_step(self, data: tuple[Nest, ...]) -> StepLogs:
        """The same figures, with no update."""
        x, y, *sample_weight = data
        y_pred = self(x, training=False)
        mode = {"training": False} if takes(type(self).compute_loss, "training") else {}
        loss = self.compute_loss(x, y, y_pred, *sample_weight, **mode)
        return {"loss": loss, **self.compute_metrics(x, y, y_pred)}

    @no_grad()
    def predict_step(self, x: Nest) -> Nest:
        return map_leaves(value_of, self(x, training=False))

    def compute_loss(
        self,
        x: Nest,
        y: Nest,
        y_pred: Nest = None,
        sample_weight: ArrayLike | None = None,
        training: bool = True,
    ) -> Tensor:
        """The loss plus the penalties, ready for `backward()` in a loop of your own.

        >>> model = nn.MLP([1, 1]); model.set_weights([[[2.0]], [0.0]])  # ŷ = 2x
        >>> model.compile(loss="mse")
        >>> model.compute_loss([[1]], [5]).backward()
        >>> model.layers[0].kernel.grad.item()  # 2 · (ŷ − y) · x
        -6.0
        """
        if not isinstance(y, (np.ndarray, DuckArray)):
            check_paired(x, y, sample_weight)
            y = read(y, "y", np.dtype(self.dtype), self.target_columns)
        if y_pred is None:
            y_pred = self(examples.with_batch_axis(self, x, y), training=training)
        return sum(self.losses, self.loss(y, y_pred, sample_weight))

    def compute_metrics(
        self, x: Nest, y: Array, y_pred: Tensor, sample_weight: Array | None = None
    ) -> dict[str, Score]:
        """Each metric's share for one batch, by name. Sample weights do not count in metrics."""
        with no_grad():
            return {m.name: m.score(value_of(y), y_pred, self.answers) for m in self.metrics}

    def read_examples(
        self, x: Any, y: Any, sample_weight: Any = None, class_weight: Any = None
    ) -> Dataset:
        """Check a whole data set against this model, its loss and its metrics, before any step."""
        check_paired(x, y, sample_weight)
        y = read(y, "y", np.dtype(self.dtype), self.target_columns)
        data, output = examples.labelled(self, self.loss, x, y)
        if self.metrics:
            self.answers = self.loss.answers(output)
        for metric in self.metrics:
            metric.check(data.nest[1], output, self.loss, self.answers)
        return examples.weighted(data, output, self.loss, sample_weight, class_weight)
