"""Fit many models, here or through joblib. Each fit has its own seed, so the place is no matter."""

import copy
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn import nn, random
from tinygrad_nn.data.reading import Data
from tinygrad_nn.diagnose.errors import Predictor, measure
from tinygrad_nn.diagnose.splitting import Examples, count_rows, take
from tinygrad_nn.support.advice import require
from tinygrad_nn.support.progress import progress

# Keras's one epoch would judge an untrained network. Small sets need more epochs for their steps.
LEAST_EPOCHS, LEAST_STEPS = 100, 2000


class Trial(NamedTuple):
    """One fit: the arguments of `make_model`, its seed, and its rows if it does not use all."""

    arguments: tuple[object, ...]
    seed: int
    rows: np.ndarray | None = None


class Result(NamedTuple):
    train: float  # both errors are NaN if the fit diverged
    cv: float
    metric: str
    epochs: int | None


def sweep(
    make_model: Callable[..., Predictor],
    trials: list[Trial],
    train: Examples,
    cv: Examples,
    *,
    metric: str | None = None,
    n_jobs: int | None = None,
    verbose: int = 1,
    **fit_options: object,
) -> list[Result]:
    """The result of each trial, in order."""
    if not callable(make_model) or (hasattr(make_model, "fit") and not inspect.isclass(make_model)):
        raise TypeError("make_model is a function that returns a new model, not a model itself.")
    count_rows(train), count_rows(cv)
    shared = (make_model, *train, *cv, metric, fit_options, nn.floatx())
    if n_jobs in (None, 1):
        running = (_run(trial, *shared) for trial in trials)
    else:
        joblib = require("joblib", "fast")
        jobs = (joblib.delayed(_run)(trial, *shared) for trial in trials)
        running = joblib.Parallel(n_jobs, return_as="generator")(jobs)
    results = []
    with progress(len(trials), "Fit", verbose) as report:
        for result in running:
            results.append(result)
            report(len(results), f"J_train: {result.train:.4g}, J_cv: {result.cv:.4g}")
    return results


def _run(
    trial: Trial,
    make_model: Callable[..., Predictor],
    X: Data,
    y: Data,
    X_cv: Data,
    y_cv: Data,
    metric: str | None,
    fit_options: dict[str, Any],
    floatx: str,
) -> Result:
    nn.set_floatx(floatx)  # another process would start from the default
    options = copy.deepcopy(fit_options)  # callbacks have state
    whole_X = X
    if trial.rows is not None:
        X, y = take(X, trial.rows), take(y, trial.rows)
        if options.get("sample_weight") is not None:
            options["sample_weight"] = take(options["sample_weight"], trial.rows)
    with random.using(trial.seed):
        model = make_model(*trial.arguments)
        if not hasattr(model, "fit") or isinstance(getattr(model, "history", None), nn.History):
            raise TypeError(f"make_model must return a new, unfitted model, but gave {model!r}.")
        _seed_estimator(model, trial.seed)
        options = _defaults(model, count_rows((X, y)), options.get("batch_size"), whole_X) | options
        history = model.fit(X, y, **options)
        cv_error, metric = measure(model, X_cv, y_cv, metric)
        train_error, _ = measure(model, X, y, metric)
    if getattr(history, "diverged", False) or not math.isfinite(train_error + cv_error):
        train_error = cv_error = math.nan
    return Result(train_error, cv_error, metric, options.get("epochs"))


def _seed_estimator(model: Any, seed: int) -> None:
    """Unseeded, scikit-learn's estimators draw from a stream that differs in each process."""
    for name, value in getattr(model, "get_params", dict)().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: seed})


def _defaults(model: Any, rows: int, batch_size: int | None, whole_X: Data) -> dict[str, Any]:
    """Our options for its `fit`, where the user gave none."""
    parameters = inspect.signature(model.fit).parameters
    # A few rows would give a wild scale.
    defaults: dict[str, object] = {"scale_by": whole_X} if "scale_by" in parameters else {}
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    if {"epochs", "verbose"} <= set(parameters) or (takes_any and isinstance(model, nn.Model)):
        batches = math.ceil(rows / (batch_size or 32))
        defaults.update(epochs=max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / batches)), verbose=0)
    return defaults
