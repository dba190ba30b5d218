"""What happens to one batch. Every engine runs these same methods: eagerly, or recorded once."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.autograd.walk import backpropagate, unit_seed
from tinygrad_nn.data.reading import check_paired, read
from tinygrad_nn.dispatch import DuckArray, value_of
from tinygrad_nn.nn.component import takes
from tinygrad_nn.nn.layers import Layer
from tinygrad_nn.nn.layers.inputs import as_input
from tinygrad_nn.nn.metrics import Score, StepLogs
from tinygrad_nn.nn.optimizers import Optimizer
from tinygrad_nn.nn.outputs import Answers
from tinygrad_nn.nn.reading.features import parts_of, with_batch_axis
from tinygrad_nn.nn.reading.heads import Heads, has_heads, heads_for, total_loss
from tinygrad_nn.support.nested import Nest, map_leaves


class Learner(Layer):
    """A layer with a loss, an optimiser and metrics. `Model` adds `compile`, `fit` and the rest."""

    # What `compile` chose.
    loss: Nest  # a Loss; or a list or dict, with one for each output; or None
    optimizer: Optimizer
    metrics: Sequence[Any] = ()  # Metrics; or with several outputs, their `Figure`s
    engine = "auto"

    def train_step(self, data: Nest) -> StepLogs:
        """Forward, backward and update, on x, (x, y) or (x, y, sample_weight). Yours to replace."""
        x, y, *sample_weight = data if isinstance(data, tuple) else (data, None)
        y_pred = self(x, training=True)
        loss = self.compute_loss(x, y, y_pred, *sample_weight)

        grads = backpropagate(loss, unit_seed(loss))  # as `backward`, but it writes no `.grad`
        self.optimizer.apply_gradients((grads.get(w), w) for w in self.trainable_weights)
        return {"loss": loss, **self.compute_metrics(x, y, y_pred, *sample_weight)}

    @no_grad()
    def test_step(self, data: Nest) -> StepLogs:
        """The same figures, with no update."""
        x, y, *sample_weight = data if isinstance(data, tuple) else (data, None)
        y_pred = self(x, training=False)
        mode = {"training": False} if takes(type(self).compute_loss, "training") else {}
        loss = self.compute_loss(x, y, y_pred, *sample_weight, **mode)
        return {"loss": loss, **self.compute_metrics(x, y, y_pred, *sample_weight)}

    @no_grad()
    def predict_step(self, x: Nest) -> Nest:
        return map_leaves(value_of, self(x, training=False))

    def compute_loss(
        self,
        x: Nest = None,
        y: Nest = None,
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
        if y_pred is None:
            y_pred = self(with_batch_axis(self, x, y), training=training)
        if has_heads(self, y_pred):  # several outputs, each with its own loss
            return total_loss(self, x, y, y_pred, sample_weight)
        if not isinstance(y, (np.ndarray, DuckArray)):  # a list or a data frame
            check_paired(*parts_of(x, y, sample_weight))
            y = read(y, "y", np.dtype(self.dtype), self.target_columns)
        return sum(self.losses, self.loss(y, y_pred, sample_weight))  # the loss, plus each penalty

    def compute_metrics(
        self, x: Nest, y: Nest, y_pred: Nest, sample_weight: Nest = None
    ) -> dict[str, Score]:
        """Each metric's share for one batch, by name. Sample weights do not count in metrics."""
        with no_grad():
            if has_heads(self, y_pred) or self.answers is None:
                heads = self.output_heads or heads_for(self, y_pred)
                return heads.scores(y, y_pred, sample_weight)
            return {m.name: m.score(value_of(y), y_pred, self.answers) for m in self.metrics}

    # The rest is for the plumbing in `reading/`, `saving/` and `compiled/`.

    is_model = has_call = True  # a model with a `train_step` of its own can do without a `call`
    stop_training = False
    answers: Answers | None = None  # how the metrics read the outputs, once data has been seen
    # For several outputs: what `compile` was given, and that sorted by output.
    weights_of_losses: Nest = None
    output_metrics: Nest = None
    output_heads: Heads | None = None
    target_columns: list[str] | None = None
    # Shuffling and dropout have a stream of their own, saved so that training can resume.
    generator: np.random.Generator | None = None
    generator_origin: np.random.Generator | None = None

    def __init_subclass__(cls) -> None:
        for name in {"train_step", "test_step"} & vars(cls).keys():
            setattr(cls, name, _given_tensors(vars(cls)[name]))
        super().__init_subclass__()


def _given_tensors(step: Callable[..., StepLogs]) -> Callable[..., StepLogs]:
    """A step of the user's gets Tensors, as in Keras, so that a tape can watch them."""

    @functools.wraps(step)
    def own_step(self: Learner, data: Nest) -> StepLogs:
        return step(self, map_leaves(lambda x: as_input(x, self.dtype, True), data))

    return own_step
