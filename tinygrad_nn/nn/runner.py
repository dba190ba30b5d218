"""What runs the steps of `fit`, `evaluate` and `predict`, and keeps the weights finite."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from tinygrad_nn.data.dataset import Dataset, Rows, batches
from tinygrad_nn.nn.callbacks import History
from tinygrad_nn.nn.reading.examples import read_examples
from tinygrad_nn.nn.reading.features import arguments_for
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, leaves
from tinygrad_nn.support.warning import warn

Step = Callable[[Nest], Nest]  # a model's train_step, test_step or predict_step


class Job(NamedTuple):
    """Going `passes` times through `data`."""

    step: str  # the name of the model's method
    data: Dataset
    batch_size: int
    passes: int = 1
    fewest_rows: int = 1  # that a batch may have


class Snapshot(NamedTuple):
    """The weights and the optimiser's memory at one moment, and a way to go back to it."""

    arrays: list[np.ndarray]
    restore: Callable[[], None]

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays)


class Runner:
    """Runs steps as they are written. Its subclass in `compiled/` replays a recording of them."""

    def __init__(self, model: Learner, jobs: list[Job]) -> None:
        self.model, self.jobs, self.history = model, jobs, History()

    @np.errstate(all="ignore")  # the loop looks at the result
    def run(self, step: Step, data: Dataset, rows: Rows) -> Nest:
        return step(data[rows])

    def batches(self, job: Job, order: Rows, one_by_one: bool = False) -> list[Rows]:
        """The rows for each call of `run`."""
        return batches(order, job.batch_size, 1, job.fewest_rows)

    def snapshot(self) -> Snapshot:
        optimizer = self.model.optimizer
        memory = [optimizer.memory_of(weight) for weight in self.model.trainable_weights]
        values = {x: x.value for x in leaves([self.model.weights, optimizer.iterations, memory])}

        def restore() -> None:
            for tensor, value in values.items():
                tensor.value = value

        return Snapshot(list(values.values()), restore)

    def give_state(self) -> None:
        """Bring the model's Tensors up to date. Here they always are."""

    def take_state(self) -> None:
        """Take in whatever has been changed in the model."""

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Callbacks see the model as it is, and what they change holds from the next step."""
        model = self.model
        self.give_state()
        judges = model.loss, list(model.metrics), model.answers
        yield
        if judges != (model.loss, list(model.metrics), model.answers):
            for job in self.jobs:  # do the targets suit the new ones?
                read_examples(model, *arguments_for(job.data))
        self.take_state()


class SafetyNet:
    """Around the epochs: the model comes out with finite weights, even after Ctrl-C."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._last_good = runner, runner.snapshot()

    def has_caught(self, epoch: int, loss_is_finite: bool) -> bool:
        """Whether this epoch diverged, and so was undone."""
        latest, runner = self._runner.snapshot(), self._runner
        if loss_is_finite and latest.is_finite():
            self._last_good = latest
            return False
        runner.history.diverged = True
        self._last_good.restore()
        rate = runner.model.optimizer.learning_rate.item()
        warn(
            f"Training stopped: the loss became NaN or inf in epoch {epoch + 1}. The weights are "
            f"back to those from before it. Most likely the learning rate ({rate:g}) is too high, "
            "or the data needs scaling (see nn.Normalization).",
            RuntimeWarning,
        )
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        if kind is KeyboardInterrupt and not self._runner.snapshot().is_finite():
            self._last_good.restore()
        self._runner.give_state()
