"""Read true labels and a model's outputs as classes that can be compared."""

import numpy as np
from numpy.typing import ArrayLike

from tinygrad_nn.data.checks import MAX_CLASSES, refuse
from tinygrad_nn.data.reading import read, read_cells
from tinygrad_nn.dispatch import Array


def decide(outputs: Array, one_class: bool, cut: float = 0.5) -> Array:
    """The likeliest class of each row; or else, for each output, yes if it is above `cut`."""
    return outputs.argmax(axis=-1) if one_class else outputs > cut


def to_categorical(x: ArrayLike, num_classes: int | None = None) -> np.ndarray:
    """One-hot rows for labels from 0 to num_classes − 1, which by default is the largest label.

    >>> to_categorical([0, 2]).tolist()
    [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
    """
    labels = read(x if np.ndim(x) else np.ravel(x), "The labels", np.dtype(np.float64))
    classes = np.arange(num_classes or int(labels.max()) + 1)
    rule = f"a label is a whole number from 0 to {len(classes) - 1}."
    refuse(~np.isin(labels, classes), labels, "x", rule)
    is_column = labels.ndim > 1 and labels.shape[-1] == 1
    return ((labels if is_column or not np.ndim(x) else labels[..., None]) == classes).astype(float)


def true_labels(y: ArrayLike) -> np.ndarray:
    """A label per row, from labels or one-hot rows."""
    array = read_cells(y, "y")
    if array.dtype.kind == "f" and (fractions := array[array % 1 > 0]).size:
        raise ValueError(f"The true labels hold {fractions[0]:g}, which is not a class.")
    if not _has_many_columns(array):
        return array.ravel()
    if np.any(np.sum(array == 1, axis=1) != 1):
        raise ValueError(
            "The true labels have several columns, but are not one-hot. For several labels per "
            "row, plot one column at a time."
        )
    return decide(array, one_class=True)


def predicted_labels(output: ArrayLike, true: np.ndarray) -> np.ndarray:
    """A label per row, from labels, one column of probabilities or logits, or K columns."""
    array = read_cells(output, "The prediction")
    if _has_many_columns(array):
        return decide(array, one_class=True)
    labels = array.ravel()
    if labels.dtype.kind == "f" and not np.array_equal(labels, labels.round()):
        are_probabilities = labels.min() >= 0 and labels.max() <= 1
        labels = decide(labels, one_class=False, cut=0.5 if are_probabilities else 0).astype(int)
        if not (_among(true, 0, 1) or _among(true, -1, 1)):
            raise ValueError(
                "One column of scores says yes or no, so the true labels must be 0 and 1, or -1 "
                f"and 1, not {np.unique(true)[:5].tolist()}. Pass the predicted labels instead."
            )
    no_is_minus_one = _among(true, -1, 1) and not _among(true, 1)  # as with the hinge loss
    return np.where(labels, 1, -1) if no_is_minus_one and _among(labels, 0, 1) else labels


def all_classes(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The classes that occur in either, sorted."""
    if (true.dtype == object) != (predicted.dtype == object):
        raise ValueError(
            f"The labels are like {true.item(0)!r} but the predictions like {predicted.item(0)!r}. "
            "Give both as names, or both as class numbers."
        )
    classes = np.union1d(true, predicted)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"There are {len(classes)} classes, and the limit is {MAX_CLASSES}.")
    return classes


def _has_many_columns(array: np.ndarray) -> bool:
    return array.ndim == 2 and array.shape[1] > 1


def _among(labels: np.ndarray, *allowed: int) -> bool:
    return set(labels.tolist()) <= set(allowed)
