"""J_train and J_cv against a setting of the model, or against the number of examples."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinygrad_nn.diagnose.errors import METRICS, Predictor
from tinygrad_nn.diagnose.splitting import Examples, count_rows, generator
from tinygrad_nn.diagnose.sweeps import Result, Trial, sweep
from tinygrad_nn.diagnose.verdict import Verdict, bias_variance
from tinygrad_nn.nn.component import whole_number
from tinygrad_nn.support.text import table
from tinygrad_nn.viz import plots

CURE = "Lower the learning rate, or scale the data."


class Curve:
    """`train` and `cv` are means over the repeats, with the spread in `train_std` and `cv_std`.

    `train_runs` and `cv_runs` have a row per value and a column per repeat. A fit that diverged
    is NaN there, is left out of the means, and is counted in `diverged`.
    """

    def __init__(self, name: str, values: list[Any], results: list[Result]) -> None:
        self.name, self.values = name, values
        errors = np.array([(result.train, result.cv) for result in results])
        runs = errors.T.reshape(2, len(values), -1)
        self.train_runs, self.cv_runs = runs
        finite = np.ma.masked_invalid(runs)
        self.train, self.cv = finite.mean(axis=-1).filled(np.nan)
        with np.errstate(over="ignore"):
            self.train_std, self.cv_std = finite.std(axis=-1).filled(np.nan)
        self.diverged = np.isnan(self.cv_runs).sum(axis=-1)
        self.epochs = [result.epochs for result in results[:: runs.shape[-1]]]
        self.metric, *others = {r.metric for r in results if r.cv >= 0} or {results[0].metric}
        if others:
            raise ValueError(f"Only some models seem to classify. Pass a metric=: {list(METRICS)}.")

    def _plot(self, **options: Any) -> plots.Axes:
        spread = (self.train_std, self.cv_std) if self.cv_runs.shape[1] > 1 else None
        options = {"xlabel": self.name, "ylabel": METRICS[self.metric], "spread": spread} | options
        return plots.curves(self.values, self.train, self.cv, **options)

    def __repr__(self) -> str:
        layout = "{:.4g} +/- {:.2g}" if self.cv_runs.shape[1] > 1 else "{:.4g}"
        columns: dict[str, Iterable[object]] = {
            self.name: self.values,
            "J_train": map(layout.format, self.train, self.train_std.round(15)),
            "J_cv": map(layout.format, self.cv, self.cv_std.round(15)),
        }
        if any(self.epochs):
            columns["epochs"] = self.epochs
        if self.diverged.any():
            columns["diverged"] = self.diverged
        return table(list(columns), zip(*columns.values(), strict=True))


class ValidationCurve(Curve):
    @property
    def best(self) -> Any:
        """The first value with the lowest J_cv, among those whose fits diverged least often."""
        if np.isnan(self.cv).all():
            raise ValueError(f"Every fit diverged. {CURE}")
        return self.values[np.lexsort([self.cv, self.diverged])[0]]

    def plot(self, **options: Any) -> plots.Axes:
        """Draw both errors, and mark the best value. The options are those of `plots.curves`."""
        return self._plot(best=self.best, **options)

    def __repr__(self) -> str:
        ending = "Every fit diverged." if np.isnan(self.cv).all() else f"Best: {self.best}"
        return f"{super().__repr__()}\n{ending}"


class LearningCurve(Curve):
    def __init__(self, sizes: list[int], results: list[Result], baseline: float | None) -> None:
        super().__init__("training examples", sizes, results)
        self.sizes, self.baseline = sizes, baseline

    def verdict(self, baseline: float | None = None, **thresholds: Any) -> Verdict:
        """`bias_variance` at the largest size."""
        last = np.argmax(self.sizes)
        if np.isnan(self.cv[last]):
            raise ValueError(f"The largest fit diverged. {CURE}")
        baseline = self.baseline if baseline is None else baseline
        errors = self.train[last], self.cv[last]
        return bias_variance(*errors, baseline, metric=self.metric, **thresholds)

    @property
    def more_data_helps(self) -> bool:
        return self.verdict().more_data_helps

    @property
    def advice(self) -> str:
        if self.more_data_helps:
            return "More data is likely to help: J_cv is still well above J_train."
        return "More data is unlikely to help much: J_cv can fall no further than J_train."

    def plot(self, **options: Any) -> plots.Axes:
        """Draw both errors and the baseline. The options are those of `plots.curves`."""
        return self._plot(**{"baseline": self.baseline} | options)

    def __repr__(self) -> str:
        has_verdict = np.isfinite(self.cv[np.argmax(self.sizes)])
        ending = self.advice if has_verdict else "The largest fit diverged."
        return f"{super().__repr__()}\n{ending}"


def validation_curve(
    make_model: Callable[..., Predictor],
    values: Iterable[object],
    train: Examples,
    cv: Examples,
    *,
    name: str = "value",
    repeats: int = 1,
    seed: int | None = None,
    **options: Any,
) -> ValidationCurve:
    """Fit `make_model(value)` for each value, such as a λ, a degree or a width.

    The options are `metric`, `n_jobs` and `verbose`; any others, such as `epochs`, go to `fit`.
    Without `epochs`, a network gets at least 100 epochs and at least 2,000 steps.

    >>> train, cv = ([0, 1, 2], [0, 1, 4]), ([3], [9])
    >>> validation_curve(tn.diagnose.PolynomialRegression, [1, 2], train, cv, verbose=0).best
    2
    """
    values, seeds = list(values), _seeds(repeats, seed)
    if not values:
        raise ValueError("There are no values to try.")
    # Every value meets the same seeds, so that luck explains less of their difference.
    trials = [Trial((value,), seed) for value in values for seed in seeds]
    return ValidationCurve(name, values, sweep(make_model, trials, train, cv, **options))


def learning_curve(
    make_model: Callable[[], Predictor],
    train: Examples,
    cv: Examples,
    sizes: Iterable[float] | None = None,
    *,
    baseline: float | None = None,
    in_order: bool = False,
    repeats: int = 1,
    seed: int | None = None,
    **options: Any,
) -> LearningCurve:
    """Fit `make_model()` on more and more of the training set. J_train is on the rows used.

    `sizes` are counts or fractions. Rows are drawn at random, since data is often sorted by label;
    `in_order` takes the first ones. The other options are those of `validation_curve`.

    >>> train, cv = ([0, 1, 2, 3], [1, 3, 5, 7]), ([4], [9])
    >>> curve = learning_curve(tn.diagnose.PolynomialRegression, train, cv, [2, 4], verbose=0)
    >>> curve.more_data_helps
    False
    """
    rows, seeds = count_rows(train), _seeds(repeats, seed)
    counts = _counts([0.1, 0.25, 0.5, 0.75, 1.0] if sizes is None else list(sizes), rows)
    orders = {s: np.arange(rows) if in_order else generator(s).permutation(rows) for s in seeds}
    trials = [Trial((), s, np.sort(orders[s][:count])) for count in counts for s in seeds]
    return LearningCurve(counts, sweep(make_model, trials, train, cv, **options), baseline)


def _seeds(repeats: int, seed: int | None) -> list[int]:
    return generator(seed).integers(2**32, size=whole_number("repeats", repeats)).tolist()


def _counts(sizes: list[float], rows: int) -> list[int]:
    if not sizes or not all(0 < size <= rows for size in sizes):
        raise ValueError(f"sizes must be fractions, or counts up to the {rows} rows, not {sizes}.")
    if max(sizes) <= 1 and any(isinstance(size, float | np.floating) for size in sizes):
        return list(dict.fromkeys(max(1, round(size * rows)) for size in sizes))
    if any(size != int(size) for size in sizes):
        raise ValueError(f"sizes must be all fractions or all counts, not {sizes}.")
    return [int(size) for size in sizes]
