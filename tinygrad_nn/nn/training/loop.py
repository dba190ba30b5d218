"""The loop over epochs and batches."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_nn import random
from tinygrad_nn.nn.callbacks import Callback, History, listeners
from tinygrad_nn.nn.training import steps
from tinygrad_nn.nn.training.runners import Job, runner_for
from tinygrad_nn.support.progress import Report, progress
from tinygrad_nn.support.warning import warn

if TYPE_CHECKING:
    from tinygrad_nn.nn.model import Model

STEPS_BETWEEN_FLUSHES = 1024


class Training:
    """One call of `fit`."""

    def __init__(
        self, model: Model, train: Job, validate: Job | None, callbacks: list[Callback]
    ) -> None:
        self.model, self.train, self.validate = model, train, validate
        self.listeners = listeners(callbacks)
        self.history = model.history = History()
        self.iterations = int(model.optimizer.iterations.item())
        model.stop_training = False
        for callback in callbacks:
            callback.model = model
        self._start_runner()

    def _start_runner(self) -> None:
        self.runner = runner_for(self.model, [job for job in (self.train, self.validate) if job])
        self.history.engine = self.runner.engine

    def run(self, epochs: range, shuffle: bool, verbose: int) -> History:
        logs: dict[str, float] = {}
        try:
            with progress(epochs.stop, "Epoch", verbose) as report:
                self._tell("on_train_begin", logs)
                for epoch in epochs:
                    if self.model.stop_training:
                        break
                    self._tell("on_epoch_begin", epoch, {})
                    self.runner.remember()
                    scores = self._train_once(epoch, shuffle, report if verbose == 1 else None)
                    if not (math.isfinite(scores[0]) and self.runner.is_finite()):
                        self._give_up(epoch)
                        break
                    logs = steps.figures(self.model, scores)
                    if self.validate:
                        batches = self.runner.results(self.validate)
                        logs |= steps.figures(self.model, steps.total(batches), "val_")
                    self._tell("on_epoch_end", epoch, logs)
                    self.history.add(epoch, logs)
                    if verbose:
                        report(epoch + 1, described(logs))
                self._tell("on_train_end", logs)
            if verbose and self.model.stop_training and self.history.epoch:
                print(f"Stopped after epoch {self.history.epoch[-1] + 1}  {described(logs)}")
        except KeyboardInterrupt:
            if not self.runner.is_finite():
                self.runner.go_back()
            raise
        finally:
            self.runner.publish()
        return self.history

    def _train_once(self, epoch: int, shuffle: bool, report: Report | None) -> np.ndarray:
        """One epoch. Gives the sum of its batches' scores."""
        job, rows = self.train, self.train.data.rows
        is_shuffled = shuffle and job.batch_size < rows  # within a batch, order does not matter
        order = random.generator().permutation(rows) if is_shuffled else range(rows)
        by_batch = self.listeners["on_train_batch_begin"] or self.listeners["on_train_batch_end"]
        totals: Any = 0.0
        done = 0
        while done < rows:
            size, batch = min(job.batch_size, rows - done), done // job.batch_size
            if by_batch:
                self._tell("on_train_batch_begin", batch, {})
            scores = self.runner.run(job, order[done : done + size if by_batch else rows], size)
            totals += np.add.reduce(scores, 0, np.float64)
            done += size * len(scores)
            self.iterations += len(scores)
            if self.iterations % STEPS_BETWEEN_FLUSHES < len(scores):
                self.runner.flush_denormals()
            if not math.isfinite(totals[0]):
                break
            if by_batch:
                self._tell("on_train_batch_end", batch, steps.figures(self.model, totals))
                if self.model.stop_training:
                    break
            if report and done < rows:
                report(epoch + done / rows, "")
        return totals

    def _tell(self, event: str, *details: Any) -> None:
        """Callbacks see the model as it is now, and what they change holds from the next step."""
        if self.listeners[event]:
            self.runner.publish()
            for listener in self.listeners[event]:
                listener(*details)
            if not self.runner.is_current():
                self._start_runner()
                self.runner.remember()

    def _give_up(self, epoch: int) -> None:
        self.runner.go_back()
        self.history.diverged = True
        rate = self.model.optimizer.learning_rate.item()
        warn(
            f"Training stopped: the loss became NaN or inf in epoch {epoch + 1}. The weights are "
            f"back to those from before it. Most likely the learning rate ({rate:g}) is too high, "
            "or the data needs scaling (see nn.Normalization).",
            RuntimeWarning,
        )


def described(figures: dict[str, float]) -> str:
    return ", ".join(f"{name}: {value:.4g}" for name, value in figures.items())
