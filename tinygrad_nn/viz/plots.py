"""The course's plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tinygrad_nn.data.classes import all_classes, predicted_labels, true_labels
from tinygrad_nn.data.reading import check_paired
from tinygrad_nn.dispatch import value_of
from tinygrad_nn.support.advice import require
from tinygrad_nn.support.text import suggest
from tinygrad_nn.viz import colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

MAX_IMAGES = 1024


def history(history: Any, metric: str = "loss", *, ax: Axes | None = None) -> Axes:
    """A metric by epoch, in training and validation, from what `fit` returned or from a dict.

    >>> history({"loss": [0.9, 0.5], "val_loss": [1.0, 0.7]}).get_ylabel()
    'loss'
    """
    records = getattr(history, "history", history)
    if metric not in records:
        raise ValueError(f"The history has no {metric!r}. {suggest(metric, records)}")
    ax = _axes(ax)
    first = (getattr(history, "epoch", None) or [0])[0] + 1  # a resumed run starts later
    series = {"training": records[metric], "validation": records.get(f"val_{metric}", [])}
    for (label, values), color in zip(series.items(), colors.CLASSES, strict=False):
        if len(values):
            epochs = first + np.arange(len(values))
            marker = "." if len(values) <= 30 else ""
            ax.plot(epochs, list(map(value_of, values)), color=color, marker=marker, label=label)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return _finish(ax, "epoch", metric)


def curves(
    x: Iterable[object],
    train: Sequence[float],
    cv: Sequence[float],
    xlabel: str = "training examples",
    baseline: float | None = None,
    best: object = None,
    *,
    spread: tuple[Sequence[float], Sequence[float]] | None = None,
    ylabel: str = "error",
    ax: Axes | None = None,
) -> Axes:
    """J_train and J_cv against x, with the `baseline` error and the `best` value of x marked.

    `spread` is a pair, for J_train and J_cv: how far to shade on either side of each point.
    A ladder such as 0, 0.01, 0.02, 0.04, ... and values that are not numbers are spaced evenly.

    >>> curves([0, 0.1, 1, 10], [1, 2, 3, 6], [9, 5, 4, 7], "L2", best=1).get_xlabel()
    'L2'
    """
    values = list(x)
    if not len(values) == len(train) == len(cv):
        raise ValueError(f"x, train and cv have {len(values)}, {len(train)} and {len(cv)} entries.")
    if spread is not None and np.shape(spread) != (2, len(values)):
        raise ValueError(
            f"spread needs two rows of {len(values)}, for train and cv, but has shape "
            f"{np.shape(spread)}."
        )
    if best is not None and best not in values:
        raise ValueError(f"best={best!r} is not among the values of x, {values}.")
    ax = _axes(ax)
    places = _lay_out_x(ax, values)
    order = np.argsort(places)
    for row, (label, errors) in enumerate({"training": train, "cross-validation": cv}.items()):
        across, up, color = places[order], np.array(errors)[order], colors.CLASSES[row]
        ax.plot(across, up, "o-", ms=4, color=color, label=label)
        if spread is not None:
            margin = np.array(spread[row])[order]
            low = np.maximum(up - margin, np.minimum(up, 0))  # the band takes no error below zero
            ax.fill_between(across, low, up + margin, color=color, alpha=0.15, linewidth=0)
    if baseline is not None:
        ax.axhline(baseline, color=colors.FAINT, linestyle="--", label="baseline")
    if best is not None:
        place = places[values.index(best)]
        ax.axvline(place, color=colors.CLASSES[2], linestyle=":", label=f"best: {_label(best)}")
    return _finish(ax, xlabel, ylabel)


def decision_regions(
    model: Any, X: Any, y: ArrayLike, *, resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """The class that `model` predicts at each point of the plane, under the examples (X, y).

    >>> from tinygrad_nn import datasets, trees
    >>> X, y = datasets.moons()
    >>> ax = decision_regions(trees.DecisionTreeClassifier().fit(X, y), X, y)
    """
    check_paired(X, y)
    points, labels = np.asarray(value_of(X), float), true_labels(y)
    if points.shape != (len(labels), 2) or not len(labels):
        raise ValueError(
            f"X needs two features and a row for each of the {len(labels)} labels, but has shape "
            f"{points.shape}. Fit the model on two features to see its regions."
        )
    across, up = axes_around(points, resolution)
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(across, up)])
    if hasattr(X, "columns"):  # a model that was fitted on a data frame knows columns by name
        grid = type(X)(grid, columns=X.columns)
    # A network knows whether its outputs are logits. Their range alone could mislead.
    predict = model.predict_classes if hasattr(model, "predict_classes") else model.predict
    predicted = predicted_labels(predict(grid), labels)
    classes = all_classes(labels, predicted)

    ax = _axes(ax)
    palette = [colors.tint(colors.of_class(index), 0.25) for index in range(len(classes))]
    regions = np.searchsorted(classes, predicted).reshape(resolution, resolution)
    pixels = require("matplotlib.colors", "plot").to_rgba_array(palette)[regions]
    ax.imshow(pixels, origin="lower", aspect="auto", extent=(*across[[0, -1]], *up[[0, -1]]))
    for index, name in enumerate(classes):
        x0, x1 = points[labels == name].T
        ax.scatter(x0, x1, 24, colors.of_class(index), ec="white", lw=0.5, label=_label(name))
    return _finish(ax, *getattr(X, "columns", ("first feature", "second feature")))


def confusion_matrix(y_true: ArrayLike, y_pred: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """How often each true class (row) was predicted as each class (column).

    `y_pred` holds labels, a column of probabilities or logits, or a column for each class. A column
    that stays within 0 to 1 is read as probabilities, so prefer `model.predict_classes(X)`.

    >>> confusion_matrix([0, 0, 1], [0, 1, 1]).images[0].get_array().tolist()
    [[1, 1], [0, 1]]
    """
    check_paired(y_true, y_pred)
    true = true_labels(y_true)
    predicted = predicted_labels(y_pred, true)
    if len(true) != len(predicted) or not len(true):
        raise ValueError(f"y_true has {len(true)} rows and y_pred has {len(predicted)}.")
    classes = all_classes(true, predicted)
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (np.searchsorted(classes, true), np.searchsorted(classes, predicted)), 1)

    ax = _axes(ax)
    # The square root keeps a few mistakes visible beside a large diagonal.
    shade = require("matplotlib.colors", "plot").PowerNorm(0.5, vmin=0, vmax=counts.max())
    ax.imshow(counts, cmap="Blues", norm=shade)
    if len(classes) <= 20:  # beyond that the counts would not fit their cells
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shade(count) > 0.55 else colors.INK if count else colors.LINE
            size = min(12, 90 / len(classes))
            ax.text(column, row, count, ha="center", va="center", color=ink, fontsize=size)
    ticks = np.arange(0, len(classes), math.ceil(len(classes) / 20))
    names = [_label(name) for name in classes[ticks]]
    ax.set_xticks(ticks, names, rotation=90 if len("".join(names)) > 40 else 0)
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted", ylabel="true", title=f"accuracy {counts.trace() / len(true):.1%}")
    return ax


def images(
    rows: Any,
    labels: ArrayLike | None = None,
    *,
    shape: tuple[int, int] | None = None,
    order: Literal["C", "F"] | None = None,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A grid with an image for each row, or for each unit of a Dense layer.

    Flat rows are squares unless `shape` says otherwise. Rows of 400 are read column by column
    (`order="F"`), like the course's digits, and others row by row (`order="C"`). Data with both
    signs, such as weights, is blue above zero and orange below.

    >>> from tinygrad_nn import datasets
    >>> X, y = datasets.digits()
    >>> ax = images(X[::250], y[::250])
    """
    if hasattr(rows, "kernel"):
        rows = value_of(rows.kernel).T
    stack = np.asarray(value_of(rows), float)
    if stack.ndim <= 2:
        stack = unflatten(np.atleast_2d(stack), shape, order)
    elif stack.shape[3:] == (1,):
        stack = stack[..., 0]
    if stack.ndim != 3 or not 0 < len(stack) <= MAX_IMAGES:
        raise ValueError(
            f"Expected 1 to {MAX_IMAGES} images of one channel, but got shape {stack.shape}. Pass "
            "a selection, such as X[:100]."
        )
    count, height, width = stack.shape
    captions = np.ravel([] if labels is None else value_of(labels))
    if labels is not None and len(captions) != count:
        raise ValueError(f"There are {count} images but {len(captions)} labels.")

    columns = columns or math.ceil(math.sqrt(count))
    top = math.ceil(height * 0.4) if len(captions) else 1  # the gap above each image
    sheet = np.full((math.ceil(count / columns) * (top + height), columns * (width + 1)), np.nan)
    ax = _axes(ax)
    for index, image in enumerate(stack):
        y, x = index // columns * (top + height) + top, index % columns * (width + 1)
        sheet[y : y + height, x : x + width] = image
        if len(captions):
            size = min(11, 60 / math.sqrt(count))
            ax.text(x + width / 2, y - 1, _label(captions[index]), ha="center", fontsize=size)
    peak = np.nanmax(np.abs(stack))
    if np.nanmin(stack) < -0.25 * peak:  # resized digits dip a little below zero
        shades = [colors.NEGATIVE, "#f4f4f4", colors.POSITIVE]
        cmap = require("matplotlib.colors", "plot").LinearSegmentedColormap.from_list("", shades)
        ax.imshow(sheet, cmap=cmap, vmin=-peak, vmax=peak, interpolation="nearest")
    else:
        ax.imshow(sheet, cmap="gray", vmin=0, vmax=peak, interpolation="nearest")
    ax.set_axis_off()
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")
    return ax


def _finish(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend()
    return ax


def _label(value: object) -> str:
    """Text as typed: matplotlib would read what lies between two dollar signs as a formula."""
    text = f"{value:g}" if isinstance(value, float | np.floating) else value
    return str(getattr(value, "__name__", text)).replace("$", r"\$")


def _lay_out_x(ax: Axes, values: list[Any]) -> np.ndarray:
    """Set the ticks of the x axis, and return the place of each value on it."""
    is_numeric = all(isinstance(v, Real) and math.isfinite(v) for v in values)
    if is_numeric and not _is_ladder(np.sort(np.array(values, float))):
        places = np.array(values)
        ax.locator_params(axis="x", integer=places.dtype.kind in "iu")
        return places

    order = np.argsort(values) if is_numeric else np.arange(len(values))
    ranks = np.argsort(order)
    ticks = order[:: math.ceil(len(order) / 16)]
    labels = [_label(values[i]) for i in ticks]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len("".join(labels)) > 32 else {}
    ax.set_xticks(ranks[ticks], labels, **slant)
    return ranks


def _is_ladder(ascending: np.ndarray) -> bool:
    """Whether half of the values would crowd into the first eighth of a linear axis."""
    return len(ascending) > 2 and np.median(ascending) - ascending[0] < np.ptp(ascending) / 8


def axes_around(points: np.ndarray, count: int) -> np.ndarray:
    """For each column, `count` evenly spaced values that span it with a margin."""
    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    margin = np.where(high > low, 0.08 * (high - low), 0.5)
    return np.linspace(low - margin, high + margin, count).T


def unflatten(
    rows: np.ndarray, shape: tuple[int, int] | None = None, order: Literal["C", "F"] | None = None
) -> np.ndarray:
    """Flat rows as images, in the way that `images` describes."""
    pixels = rows.shape[1]
    height, width = shape or (math.isqrt(pixels), math.isqrt(pixels))
    if height * width != pixels:
        raise ValueError(
            f"A row of {pixels} numbers is no {height} x {width} image. Pass "
            "shape=(height, width), or transpose if the images are the columns."
        )
    return rows.reshape(len(rows), height, width, order=order or ("F" if pixels == 400 else "C"))
