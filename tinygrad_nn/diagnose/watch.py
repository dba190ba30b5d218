"""`Watch`: record a network as it learns, and play it back on one page."""

import json
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tinygrad_nn import nn, random
from tinygrad_nn.data.dataset import Dataset
from tinygrad_nn.data.reading import Data, check_paired, column_names, read
from tinygrad_nn.diagnose import views
from tinygrad_nn.diagnose.errors import METRICS, measure
from tinygrad_nn.diagnose.splitting import count_rows
from tinygrad_nn.diagnose.verdict import ASSUMED_ZERO, bias_variance
from tinygrad_nn.diagnose.views import LETTERS, Sample, View
from tinygrad_nn.nn.callbacks import Logs
from tinygrad_nn.nn.component import number, on_trial
from tinygrad_nn.nn.reading.features import read_features
from tinygrad_nn.support.progress import is_notebook
from tinygrad_nn.support.storage import FilePath
from tinygrad_nn.viz import colors
from tinygrad_nn.viz.numbers import evenly
from tinygrad_nn.viz.pages import filled, in_notebook, save

ROWS = 1000  # a larger data set is sampled
GROWTH = 1.2  # learning slows down, so each frame comes this many times as late as the one before
FRAMES, FRAME_BYTES, CURVE_POINTS = 60, 3_000_000, 1000
DIVERGED = "Training diverged: it reached NaN or inf. Lower the learning rate, or scale X."


class Watch(nn.Callback):
    """Shows how a network learns from (X, y). It works on copies, so it changes no result.

    Validation data comes from `fit`, unless you give it here. `baseline` is as in `bias_variance`.

    >>> model = nn.MLP([1, 1]); model.compile(nn.SGD(0.1), "mse")
    >>> watch = Watch([0, 1, 2], [1, 3, 5])
    >>> history = model.fit([0, 1, 2], [1, 3, 5], epochs=3, callbacks=[watch], verbose=0)
    >>> [frame["epoch"] for frame in watch.frames]
    [0, 1, 2, 3]
    """

    def __init__(
        self,
        X: Data,
        y: Data,
        *,
        validation_data: tuple[Data, Data] | None = None,
        baseline: float | None = None,
        class_names: Sequence[object] = (),
    ) -> None:
        self.given, self.given_validation = (X, y), validation_data
        self.baseline = baseline and number("baseline", baseline)
        self.class_names, self.epoch = list(class_names), 0
        self._followed: nn.Model | None = None
        self._validation: Sample | None = None
        self._frames: list[dict[str, Any]] = []
        self._logs: dict[int, Logs] = {}
        self._weights: list[list[np.ndarray]] = []  # at the last two epochs
        self._start = self._due = 0
        self._diverged = False
        self._fixed: View = {}  # what is the same in every frame

    def record(self, model: nn.Model) -> None:
        """In a training loop of your own, call this after each epoch."""
        self._follow(model)
        self._note(self.epoch + 1, {})

    def save(self, path: FilePath) -> Path:
        """Write the page to an .html file, and return its path."""
        return save(path, {"html": self.html})

    def html(self) -> str:
        """One page that needs no network and no other file."""
        return self._page(self.diagnosis)

    @property
    def frames(self) -> list[dict[str, Any]]:
        """What the page shows at each epoch that it keeps, from the first to the latest."""
        if not self._frames:
            raise ValueError("Nothing is recorded yet. Pass callbacks=[watch] to fit.")
        return self._frames + ([self._frame()] if self._frames[-1]["epoch"] < self.epoch else [])

    @property
    def diagnosis(self) -> str:
        """The verdict on the latest epoch, and any reason to doubt it."""
        if not self._frames:
            return "Nothing is recorded yet."
        if self._diverged or not self._is_finite():
            return DIVERGED
        with _twin(self.model, self._weights[-1]) as twin:
            try:
                return " ".join(filter(None, self._verdict(twin))).replace(" \n", "\n")
            except ValueError as reason:
                return f"Bias and variance cannot be judged. {str(reason)[:500]}"

    def __repr__(self) -> str:
        return f"After epoch {self.epoch}: {self.diagnosis}"

    def _repr_html_(self) -> str | None:
        words = self.diagnosis
        return in_notebook(self._page(words), 860, "The diagnosis", words) if self._frames else None

    # What `fit` calls.

    def see_data(self, train: Dataset, validation: Dataset | None = None) -> None:
        self._follow(self.model)
        self._train = _sample(train)
        if self.given_validation is None:
            self._validation = _sample(validation) if validation else None

    def on_train_begin(self, logs: Logs) -> None:
        self._start = self._due = self.epoch
        now = [self.model.get_weights()]
        self._weights = self._weights or now
        self._keep_frame()
        self._weights, self._diverged = now, False  # they may have been set since the last fit
        self._display: Any = None
        self._show_at = time.monotonic() + 1

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.epoch == 0:  # `initial_epoch` may be later
            self.epoch = self._start = self._frames[0]["epoch"] = epoch
        self._note(self.epoch + 1, dict(logs))
        if time.monotonic() > self._show_at:
            self._show()

    def on_train_end(self, logs: Logs) -> None:
        self._diverged = self.model.history.diverged
        self._keep_frame()
        self._show()

    def _show(self) -> None:
        """Redraw in a notebook, seldom enough to take a tenth of the time at most."""
        began = time.monotonic()
        if is_notebook():
            from IPython.display import HTML, display

            page = HTML(self._repr_html_())
            if self._display:
                self._display.update(page)
            else:
                self._display = display(page, display_id=True)
        self._show_at = time.monotonic() + max(1.5, 10 * (time.monotonic() - began))

    # Recording.

    def _follow(self, model: nn.Model) -> None:
        if model is self._followed:
            return
        if self._followed:
            raise ValueError(f"This Watch follows {self._followed.name}. Make one for each model.")
        if not isinstance(model, nn.Model) or not model.weights:
            raise TypeError("Watch needs an nn.Model with weights. Train it for a step first.")
        self._data = self._train = _read(model, *self.given)  # `fit` may train on other rows
        self._validation = self.given_validation and _read(model, *self.given_validation)
        self._followed = self.model = model

    def _note(self, epoch: int, logs: Logs) -> None:
        self.epoch, self._logs[epoch] = epoch, logs
        self._weights = [*self._weights[-1:], self.model.get_weights()]
        if epoch >= self._due:
            self._keep_frame()

    def _keep_frame(self) -> None:
        if self._frames and self._frames[-1]["epoch"] == self.epoch:
            return
        self._due = self._start + round((self.epoch - self._start) * GROWTH)
        frame = self._frame()
        self._frames.append(frame | {"size": len(json.dumps(frame))})
        while len(self._frames) > FRAMES or sum(f["size"] for f in self._frames) > FRAME_BYTES:
            places = np.sqrt([frame["epoch"] for frame in self._frames])
            del self._frames[1 + np.argmin(places[2:] - places[:-2])]  # the one least missed

    def _is_finite(self) -> bool:
        return all(np.isfinite(weight).all() for weight in self._weights[-1])

    def _frame(self) -> dict[str, Any]:
        logs, figures = self._logs.get(self.epoch, {}), Logs()
        if not self._is_finite():
            return {"epoch": self.epoch}
        with _twin(self.model, self._weights[-1]) as twin:
            for prefix, data in {"": self._train, "val_": self._validation}.items():
                if data and f"{prefix}loss" not in logs:  # `fit` has not measured these
                    figures |= {prefix + name: x for name, x in _figures(twin, *data).items()}
            steps = zip(twin.weights, *self._weights, strict=True) if self._weights[1:] else ()
            changes = {weight: now.astype(float) - before for weight, before, now in steps}
            self._fixed, frame = views.pictures(twin, self._data, self._validation)
            frame |= views.layers(twin, self._data, changes)
        return frame | {"epoch": self.epoch, "figures": figures}

    # The words and the page.

    def _verdict(self, twin: nn.Model) -> list[str]:
        X, y = self._train[:2]
        if not isinstance(y, np.ndarray):
            return [self._trend(), "Bias and variance are judged only for a single output."]
        train, metric = measure(twin, X, y, None)
        if not math.isfinite(train):
            return [DIVERGED]
        if metric == "squared" and not hasattr(twin, "loss"):  # the outputs may be logits
            return ["For a verdict, compile the model with its loss."]
        words = [f"J_train, the {METRICS[metric]}, is {train:.3g} on {len(y):,} examples."]
        if not self._validation:
            return [*words, self._trend(), "To tell bias from variance, give validation_data."]
        X_cv, y_cv = self._validation[:2]
        cv, count = measure(twin, X_cv, y_cv, metric)[0], len(y_cv)
        verdict = bias_variance(train, cv, self.baseline, metric=metric)
        advice, assumes, _ = verdict.advice.partition(f" {ASSUMED_ZERO}")  # an "if" goes first
        condition = "If an error of 0 is possible (if not, pass baseline=): " if assumes else ""
        words += [f"J_cv is {cv:.3g} on {count:,}.", self._trend(), f"\n{condition}{advice}"]
        if metric == "misclassification":
            standard_error = math.sqrt(train * (1 - train) / len(y) + cv * (1 - cv) / count)
            if abs(verdict.variance - verdict.variance_threshold) < 2 * standard_error:
                words.append("With so few examples, the verdict on variance could be chance.")
        return words

    def _trend(self) -> str:
        """Compare means over fifths of the run, since one epoch's loss is noisy."""
        curves = self._curves(self._frames)
        train, cv = (
            [np.mean([loss for _, loss in part]) for part in np.array_split(points, 5) if len(part)]
            for points in (curves.get("loss", []), curves.get("val_loss", []))
        )
        if len(train) < 2:
            return ""
        if cv and cv[-1] > 1.1 * min(cv) > 0 and train[-1] < min(train[:-1]) * 1.02:
            return "Only the validation loss has risen, which is a sign of overfitting."
        drops = -np.diff(train)
        is_falling = drops.min() > 0 and drops[-1] > 0.05 * drops.sum()
        return "The loss is still falling, so more epochs may help." if is_falling else ""

    def _curves(self, frames: list[dict[str, Any]]) -> dict[str, list[tuple[int, float]]]:
        """The points of the loss and of the first two metrics, in training and validation."""
        logs = self._logs | {
            frame["epoch"]: frame.get("figures", {}) | self._logs.get(frame["epoch"], {})
            for frame in frames
        }
        names = [*self.model.metrics_names[:3], *METRICS.values()]
        return {
            name: [(epoch, float(logs[epoch][name])) for epoch in evenly(kept, CURVE_POINTS)]
            for name in [*names, *(f"val_{name}" for name in names)]
            if (kept := sorted(epoch for epoch in logs if name in logs[epoch]))
        }

    def _page(self, diagnosis: str) -> str:
        frames, model = self.frames, self.model
        features = model.columns or model.first_layer.columns or column_names(self.given[0])
        names = {"features": features, "outputs": model.target_columns, "classes": self.class_names}
        data = {key: [str(x)[:LETTERS] for x in some or []][:1000] for key, some in names.items()}
        page = {"frames": frames, "curves": list(self._curves(frames).items()), "words": diagnosis}
        more = {"palette": colors.CLASSES, "heldOut": bool(self._validation)}
        return filled(Path(__file__).with_name("watch.html"), data | page | more | self._fixed)


@contextmanager
def _twin(model: nn.Model, weights: list[np.ndarray]) -> Iterator[nn.Model]:
    """A copy of the model with these weights. It uses up no random numbers and no layer names."""
    state = np.random.get_state()
    with random.using(0), on_trial(), warnings.catch_warnings(action="ignore"):
        twin = model.copy_with({})
        twin.engine = "eager"
        for weight, value in zip(twin.weights, weights, strict=True):
            weight.value = value
        yield twin
    np.random.set_state(state)


def _read(model: nn.Model, X: Data, y: Data) -> Sample:
    if hasattr(model, "loss") and y is not None:
        with _twin(model, model.get_weights()) as twin:
            return _sample(twin.read_examples(X, y))
    check_paired(X, y)
    targets = read(y, "y", np.dtype(model.dtype), model.target_columns)
    x = read_features(model, X, len(targets))
    count_rows((x.arrays[0], targets))
    return _sample(Dataset((x.nest, targets), [x.dtypes, targets.dtype]))


def _sample(data: Dataset) -> Sample:
    """Rows in a fixed random order, since a data set may be sorted by class."""
    return data[np.random.default_rng(0).choice(len(data), min(len(data), ROWS), replace=False)]


def _figures(twin: nn.Model, X: Data, y: Data, sample_weight: Data | None = None) -> Logs:
    if hasattr(twin, "loss"):
        return twin.evaluate(X, y, sample_weight=sample_weight, return_dict=True)
    error, metric = measure(twin, X, y, None)
    return {METRICS[metric]: error}
