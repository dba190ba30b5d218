"""The loop over epochs and batches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.data.dataset import Dataset, Rows, batches
from tinygrad_nn.nn.callbacks import Callbacks, Logs
from tinygrad_nn.nn.metrics import Totals
from tinygrad_nn.nn.steps import Learner
from tinygrad_nn.support.nested import Nest, leaves
from tinygrad_nn.support.progress import Report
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

    engine = "eager"
    why_eager: str | None = None

    def __init__(self, model: Learner) -> None:
        self.model = model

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


def fit(
    runner: Runner,
    train: Job,
    validate: Job | None,
    epochs: range,
    shuffle: bool,
    callbacks: Callbacks,
    report: Report,
) -> None:
    """Train for these epochs, or until a callback stops it or the loss is not finite."""
    model, data, history, logs = runner.model, train.data, callbacks.history, Logs()
    callbacks.tell("on_train_begin", logs)
    last_good = runner.snapshot()
    try:
        for epoch in epochs:
            if model.stop_training:
                break
            callbacks.tell("on_epoch_begin", epoch, {})
            order = random.generator().permutation(len(data)) if shuffle else range(len(data))
            pieces = runner.batches(train, order, one_by_one=callbacks.hear_batches)
            totals = Totals(model.metrics, model.answers)

            for batch, rows in enumerate(pieces):
                callbacks.tell("on_train_batch_begin", batch, {})
                totals.add(runner.run(model.train_step, data, rows), len(rows))
                if callbacks.hear_batches and totals.is_finite():
                    callbacks.tell("on_train_batch_end", batch, totals.figures(so_far=True))
                if model.stop_training or not totals.is_finite():
                    break
                report(epoch + (batch + 0.5) / len(pieces), "")

            latest = runner.snapshot()
            if not (totals.is_finite() and latest.is_finite()):
                history.diverged = True
                last_good.restore()
                _warn_of_divergence(epoch, model.optimizer.learning_rate.item())
                break
            last_good = latest
            logs = totals.figures() | (figures(runner, validate, "val_") if validate else {})
            callbacks.tell("on_epoch_end", epoch, logs)
            history.add(epoch, logs)
            report(epoch + 1, described(logs))
        callbacks.tell("on_train_end", logs)
    except KeyboardInterrupt:
        if not runner.snapshot().is_finite():
            last_good.restore()
        raise
    finally:
        runner.give_state()
        history.engine, history.why_eager = runner.engine, runner.why_eager


def figures(runner: Runner, job: Job, prefix: str = "") -> Logs:
    """The loss and the metrics over all the rows, with no training."""
    model = runner.model
    totals = Totals(model.metrics, model.answers)
    for rows in runner.batches(job, range(len(job.data))):
        totals.add(runner.run(model.test_step, job.data, rows), len(rows))
    return totals.figures(prefix)


def described(figures: Logs) -> str:
    return ", ".join(f"{name}: {value:.4g}" for name, value in figures.items())


def _warn_of_divergence(epoch: int, rate: float) -> None:
    warn(
        f"Training stopped: the loss became NaN or inf in epoch {epoch + 1}. The weights are back "
        f"to those from before it. Most likely the learning rate ({rate:g}) is too high, or the "
        "data needs scaling (see nn.Normalization).",
        RuntimeWarning,
    )
