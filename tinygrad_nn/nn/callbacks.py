"""Callbacks: code that `fit` runs between steps. Whatever one changes holds from the next step."""

import inspect
import math
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.support.advice import spellchecked
from tinygrad_nn.support.text import suggest

Logs = dict[str, float]


class History:
    """What `fit` returns. `history` has each figure by epoch; `engine` is the engine that ran.

    >>> model = nn.MLP([1, 1]); model.compile(loss="mse", metrics=["mae"])
    >>> model.fit([1], [2], epochs=3, verbose=0)
    <History of 3 epochs: loss, mae>
    """

    def __init__(self) -> None:
        self.history: dict[str, list[float]] = {"loss": []}
        self.epoch: list[int] = []
        self.engine = "eager"
        self.why_eager: str | None = None  # what kept "auto" from compiling the model
        self.diverged = False  # whether training stopped at a loss that was not finite

    def add(self, epoch: int, logs: Logs) -> None:
        if not self.epoch and "loss" not in logs:  # a step of the user's may report none
            self.history.pop("loss", None)
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)

    def __repr__(self) -> str:
        return f"<History of {len(self.epoch)} epochs: {', '.join(self.history)}>"


class Callback:
    """Subclass this and write any of its methods. Set `self.model.stop_training` to end the run.

    >>> class HalveTheRate(Callback):
    ...     def on_epoch_end(self, epoch, logs=None):
    ...         self.model.optimizer.learning_rate *= 0.5
    """

    model: Any  # the model in training

    def see_data(self, train: Dataset, validation: Dataset | None = None) -> None:
        """Called before training, with the examples as `fit` has read and split them."""

    def on_train_begin(self, logs: Logs) -> None: ...

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None: ...

    def on_train_batch_end(self, batch: int, logs: Logs) -> None: ...

    def on_epoch_end(self, epoch: int, logs: Logs) -> None: ...

    def on_train_end(self, logs: Logs) -> None: ...


EVENTS = [name for name in vars(Callback) if name.startswith("on_")]
OLDER_NAMES = {"on_batch_begin": "on_train_batch_begin", "on_batch_end": "on_train_batch_end"}


class Callbacks:
    """The callbacks of one `fit`. They are told of each event while training is `paused`."""

    def __init__(
        self,
        given: Iterable[Callback] | Callback | None,
        model: Any,
        data: list[Dataset],
        paused: Callable[[], AbstractContextManager],
    ) -> None:
        self._listeners: dict[str, list[Callable[..., None]]] = {event: [] for event in EVENTS}
        for callback in [given] if isinstance(given, Callback) else given or []:
            if not isinstance(callback, Callback):
                raise TypeError(f"A callback is an instance of nn.Callback, not {callback!r}.")
            callback.model = model
            callback.see_data(*data)
            for name in dir(callback):
                if name.startswith("on_") and callable(method := getattr(callback, name)):
                    if (event := OLDER_NAMES.get(name, name)) not in EVENTS:
                        raise TypeError(f"fit never calls {name}. {suggest(name, EVENTS)}")
                    if getattr(method, "__func__", method) is not vars(Callback)[event]:
                        self._listeners[event].append(method)
        self.hear_batches = any(self._listeners[event] for event in OLDER_NAMES.values())
        self._paused = paused

    def tell(self, event: str, *details: object) -> None:
        if self._listeners[event]:
            with self._paused():
                for listener in self._listeners[event]:
                    listener(*details)


class LearningRateScheduler(Callback):
    """Sets the learning rate to `schedule(epoch, rate)` or `schedule(epoch)` before each epoch.

    >>> halve = LearningRateScheduler(lambda epoch, rate: rate / 2)
    """

    def __init__(self, schedule: Callable[..., float]) -> None:
        self.schedule = schedule

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        arguments = [epoch, self.model.optimizer.learning_rate.item()]
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments.pop()
        self.model.optimizer.learning_rate = self.schedule(*arguments)


class Watcher(Callback):
    """A callback that follows one figure. Losses should fall; accuracy and the like, rise."""

    def __init__(self, monitor: str, mode: str, min_delta: float = 0.0) -> None:
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"Unknown mode {mode!r}. {suggest(mode, ('auto', 'min', 'max'))}")
        self.monitor, self.mode, self.min_delta = monitor, mode, abs(min_delta)
        self.best: float | None = None

    def has_improved(self, logs: Logs) -> bool:
        if self.monitor not in logs:
            advice = suggest(self.monitor, logs)
            if self.monitor.startswith("val_") and "val_loss" not in logs:
                advice = "Give fit some validation_data."
            raise ValueError(f"There is no {self.monitor!r} to monitor. {advice}")
        value, sign = logs[self.monitor], 1 if self._should_rise() else -1
        gain = math.inf if self.best is None else sign * (value - self.best)
        if improved := math.isfinite(value) and gain > self.min_delta:
            self.best = value
        return improved

    def _should_rise(self) -> bool:
        name = self.monitor.removeprefix("val_")
        rises = {"loss": False} | {m.name: m.higher_is_better for m in self.model.metrics}
        if self.mode == "auto" and rises.get(name) is None:
            raise ValueError(f"Is a higher {name} better? Say so with mode='max' or mode='min'.")
        return bool(rises[name]) if self.mode == "auto" else self.mode == "max"


class EarlyStopping(Watcher):
    """Ends training once `monitor` has not improved by `min_delta` for `patience` epochs.

    >>> stop = EarlyStopping("val_loss", patience=5, restore_best_weights=True)
    """

    @spellchecked
    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0.0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        *,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience, self.verbose = whole_number("patience", patience, least=0), verbose
        self.restore_best_weights = restore_best_weights

    def on_train_begin(self, logs: Logs) -> None:
        self.best, self.best_epoch, self.stopped_epoch, self._waited = None, 0, 0, 0
        self.best_weights: list[np.ndarray] | None = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self._waited += 1
        if self.has_improved(logs):
            self.best_epoch, self._waited = epoch, 0
            self.best_weights = self.model.get_weights() if self.restore_best_weights else None
        elif self._waited >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.verbose:
                print(f"Epoch {epoch + 1}: stopping. The best was epoch {self.best_epoch + 1}.")

    def on_train_end(self, logs: Logs) -> None:
        if self.best_weights is not None:
            self.model.set_weights(self.best_weights)


class ModelCheckpoint(Watcher):
    """Saves the model after each epoch, or each best one. `filepath` may hold {epoch} or {loss}.

    >>> keep = ModelCheckpoint("best.safetensors", monitor="val_loss", save_best_only=True)
    """

    @spellchecked
    def __init__(
        self,
        filepath: str | os.PathLike[str],
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        *,
        mode: str = "auto",
    ) -> None:
        super().__init__(monitor, mode)
        self.filepath, self.verbose = os.fspath(filepath), verbose
        self.save_best_only = save_best_only

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if not self.save_best_only or self.has_improved(logs):
            fields = logs | {"epoch": epoch + 1}
            try:
                path = self.filepath.format(**fields)
            except LookupError:
                raise ValueError(f"{self.filepath!r} can name only {list(fields)}.") from None
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            self.model.save(path)
            if self.verbose:
                print(f"Epoch {epoch + 1}: saved {path}")
