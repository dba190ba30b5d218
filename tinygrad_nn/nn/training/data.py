"""Check a whole data set against a model before the first step, and put it in the steps' form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinygrad_nn.autograd import Tensor, no_grad
from tinygrad_nn.data.checks import refuse
from tinygrad_nn.data.reading import read
from tinygrad_nn.nn import metrics
from tinygrad_nn.nn.layers import Embedding

if TYPE_CHECKING:
    from tinygrad_nn.nn.model import Model


Rows = np.ndarray | range


class Data(NamedTuple):
    """X, then perhaps y, then perhaps a weight for each row; and the dtype each has in a batch."""

    arrays: list[np.ndarray]
    dtypes: list[np.dtype]

    @property
    def rows(self) -> int:
        return len(self.arrays[0])

    def part(self, rows: slice) -> Data:
        return Data([array[rows] for array in self.arrays], self.dtypes)

    def batch(self, rows: Rows) -> list[np.ndarray]:
        batch = [np.empty((len(rows), *x.shape[1:]), dtype) for x, dtype in zip(*self, strict=True)]
        self.fill(batch, rows)
        return batch

    def fill(self, batch: list[np.ndarray], rows: Rows) -> None:
        """Copy these rows into the start of each array in `batch`."""
        for x, out in zip(self.arrays, batch, strict=True):
            if isinstance(rows, range):
                out[: len(rows)] = x[rows.start : rows.stop]
            elif x.dtype == out.dtype:
                x.take(rows, 0, out[: len(rows)], "clip")  # unlike "raise", it makes no extra copy
            else:
                out[: len(rows)] = x[rows]

    def for_many_epochs(self) -> Data:
        """Convert once, not in each epoch, unless that takes more memory (as with pixels)."""
        arrays = [
            np.ascontiguousarray(x, dtype if dtype.itemsize <= x.itemsize else None)
            for x, dtype in zip(*self, strict=True)
        ]
        return Data(arrays, self.dtypes)


def features(model: Model, X: Any, rows: int | None = None) -> Data:
    """X alone. `rows` is how many examples there should be, where that is known."""
    dtype, first = np.dtype(model.dtype), model.first_layer
    x = read(X, "X", dtype, model.columns or getattr(first, "columns", None))
    expected = model.input_shape[1:] if model.built else None
    if isinstance(first, Embedding):
        first.check_tokens(x)
    if expected is None:
        x = x[:, None] if x.ndim == 1 and not isinstance(first, Embedding) else x
    elif x.shape[1:] + (1,) == expected:
        x = x[..., None]
    elif x.ndim == len(expected) and rows in (None, 1):
        x = x[None]  # a single example
    elif x.ndim != len(expected) + 1:
        raise ValueError(f"X has shape {x.shape}, but the model takes {model.input_shape}.")
    if model.declared_input and not _fits(x.shape, model.declared_input.shape):
        raise ValueError(f"X has shape {x.shape}, but the model takes {model.input_shape}.")
    keeps_integers = x.dtype.kind in "iu" and first.takes_integers
    return Data([x], [np.dtype(np.int64) if keeps_integers else dtype])


def _fits(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    return all(wanted in (None, n) for n, wanted in zip(shape, declared, strict=True))


def labelled(
    model: Model, X: Any, y: Any, sample_weight: Any = None, class_weight: Any = None
) -> Data:
    """X with its targets, and their weights if there are any."""
    y = read(y, "y", np.dtype(model.dtype), model.target_columns)
    data = features(model, X, len(y))
    if data.rows != len(y):
        raise ValueError(f"X has {data.rows} rows, but y has {len(y)}. Each row is one example.")
    output = first_output(model, data)
    y = model.loss.prepare(y, (len(y), *output.shape[1:]), output.dtype)
    with no_grad():
        model.loss(y[: len(output)], output)  # does this kind of output suit this loss?
    for metric in model.metrics:
        metric.check(y, output, model.loss)

    arrays = [*data.arrays, y]
    if sample_weight is not None or class_weight is not None:
        by_class = 1 if class_weight is None else _by_class(model, y, output, class_weight)
        arrays.append(_checked_weights(sample_weight, y, by_class).astype(output.dtype))
    return Data(arrays, [*data.dtypes, *(array.dtype for array in arrays[1:])])


def for_validation(model: Model, parts: Any) -> Data:
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise TypeError("validation_data is (X, y) or (X, y, sample_weight).")
    try:
        return labelled(model, *parts)
    except ValueError as error:
        raise ValueError(f"In validation_data: {error}") from None


def first_output(model: Model, data: Data) -> Tensor:
    """The output for the first rows. Computing it builds the model, and tries it on the data."""
    (x, *_), dtype = data.batch(range(min(2, data.rows))), np.dtype(model.dtype)
    with no_grad():
        output = model(Tensor.holding(x, dtype), training=False)
    if not isinstance(output, Tensor) or output.shape[:1] != x.shape[:1]:
        raise TypeError(f"A model must return one Tensor with a row per example, not {output!r}.")
    return output


def validation_cut(model: Model, data: Data, fraction: float) -> int:
    """Where Keras's `validation_split` cuts: it holds out the last rows, before any shuffling."""
    cut = int(data.rows * (1 - fraction))
    if not 0 < cut < data.rows:
        raise ValueError(f"validation_split={fraction} of {data.rows} rows leaves a side empty.")
    output, y = first_output(model, data), data.arrays[1]
    has_classes = model.loss.is_classifier or np.isin(y, (0, 1)).all()
    if has_classes and len(lost := _classes_only_after(cut, _labels(model, y, output), output)):
        raise ValueError(
            f"validation_split holds out the last rows, which leaves class {lost[0]:g} out of "
            "training. Shuffle X and y first, or pass validation_data."
        )
    return cut


def _classes_only_after(cut: int, labels: np.ndarray, output: Tensor) -> Any:
    if labels.ndim == 1:
        return np.setdiff1d(labels[cut:], labels[:cut])
    if output.ndim == 2:  # a yes or no for each class
        return np.flatnonzero((labels[cut:] > 0).any(0) & ~(labels[:cut] > 0).any(0))
    return []  # in sequences, a rare token is no sign of sorted rows


def _labels(model: Model, y: np.ndarray, output: Tensor) -> np.ndarray:
    if y.ndim == output.ndim and metrics.picks_one_class(output, model.loss):
        return y.argmax(axis=-1)
    labels = np.round(y).astype(np.int64)
    return labels[..., 0] if y.ndim > 1 and y.shape[-1] == 1 else labels


def _by_class(model: Model, y: np.ndarray, output: Tensor, class_weight: Any) -> np.ndarray:
    if not isinstance(class_weight, Mapping):
        raise TypeError(f"class_weight is a dict such as {{0: 1, 1: 5}}, not {class_weight!r}.")
    if not model.loss.is_classifier:
        refuse(y != np.round(y), y, "y", "class_weight needs classes. Use sample_weight.")
    labels = _labels(model, y, output)
    known = {*np.unique(labels).tolist(), *range(max(2, output.shape[-1]))}
    if unknown := [label for label in class_weight if label not in known]:
        raise ValueError(f"class_weight names {unknown}, but the classes are {sorted(known)}.")
    weights = np.ones(labels.shape)
    for label, weight in class_weight.items():
        weights[labels == label] = weight
    return weights


def _checked_weights(sample_weight: Any, y: np.ndarray, by_class: Any) -> np.ndarray:
    weights = np.ones(len(y))
    if sample_weight is not None:
        weights = read(sample_weight, "sample_weight", np.dtype(np.float64))
    weights = weights[:, 0] if weights.shape[1:] == (1,) else weights
    if weights.shape != y.shape[: weights.ndim]:
        raise ValueError(f"sample_weight has shape {weights.shape}, but y has {y.shape}.")
    weights = (weights.T * np.transpose(by_class)).T  # transposed, so that rows line up
    is_fine = np.isfinite(weights) & (weights >= 0)
    refuse(~is_fine, weights, "The weight", "weights must be finite, and cannot be negative.")
    return weights
